//! Acts as the tool whose name it is given, with the `key=value` lines of `NAME.settings` beside it.
//!
//! As `nvidia-smi`: `gpus`, `cuda`, `old`, `failure`. As anything else it runs `real`, with these changes:
//! `version`, `release`, `banner` and `codes` replace its answers about itself, `extra` is one more argument,
//! `log` gets a line when a compilation (with `log-all`, any work) starts and ends,
//! `drop` leaves out the arguments that start with one of its words, `exit` ends compilations with that
//! status, and `home` is the toolkit that `--dryrun` describes. Without `real`, it writes what `-out:` names.

use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, exit};

type Settings<'a> = HashMap<&'a str, &'a str>;

fn main() {
    let program = std::env::current_exe().unwrap();
    let text = std::fs::read_to_string(program.with_extension("settings")).unwrap();
    let settings: Settings = text.lines().filter_map(|line| line.split_once('=')).collect();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if program.ends_with("nvidia-smi") { smi(&settings, &arguments) } else { compiler(&settings, &arguments) }
}

fn smi(settings: &Settings, arguments: &[String]) {
    if let Some(failure) = settings.get("failure") {
        println!("{failure}");
        exit(18);
    }
    let Some(field) = arguments.iter().find_map(|argument| argument.strip_prefix("--query-gpu=")) else {
        return println!("| NVIDIA-SMI 550.54   Driver Version: 550.54   CUDA Version: {} |", settings["cuda"]);
    };
    for (index, capability) in settings["gpus"].split(',').enumerate() {
        match field {
            "compute_cap" if settings.contains_key("old") => exit(2),
            "compute_cap" => println!("{capability}"),
            "uuid" => println!("GPU-{index}{index}{index}{index}"),
            _ => println!("Stand-in GPU"),
        }
    }
}

fn compiler(settings: &Settings, arguments: &[String]) {
    let given = |option: &str| arguments.iter().any(|argument| argument == option);
    if let Some(release) = settings.get("release").filter(|_| given("--version")) {
        return println!("Cuda compilation tools, release {release}, V{release}.1");
    }
    if let Some(version) = settings.get("version").filter(|_| given("--version")) {
        return println!("{version}");
    }
    if let Some(banner) = settings.get("banner").filter(|_| arguments.is_empty()) {
        return eprintln!("{banner}");
    }
    if let Some(codes) = settings.get("codes").filter(|_| given("--list-gpu-code")) {
        return println!("{}", codes.replace(' ', "\n"));
    }
    if let Some(home) = settings.get("home").filter(|_| given("--dryrun") && given("-E")) {
        return println!("#$ _HERE_={home}/bin\n#$ INCLUDES=\"-I{home}/include\"\n#$ LIBRARIES= \"-L{home}/lib64\"");
    }
    let log = |event: &str| {
        if let Some(path) =
            settings.get("log").filter(|_| given("-o") || settings.contains_key("log-all") && !given("--version"))
        {
            let mut file = std::fs::File::options().create(true).append(true).open(path).unwrap();
            file.write_all(format!("{event} {}\n", arguments.join(" ")).as_bytes()).unwrap();
        }
    };
    log("start");
    if let Some(status) = settings.get("exit").filter(|_| given("-o")) {
        exit(status.parse().unwrap());
    }
    let Some(real) = settings.get("real") else {
        return arguments
            .iter()
            .filter_map(|word| word.strip_prefix("-out:"))
            .for_each(|path| std::fs::write(path, "").unwrap());
    };
    let dropped: Vec<_> = settings.get("drop").map(|words| words.split(' ').collect()).unwrap_or_default();
    let kept = arguments.iter().filter(|argument| !dropped.iter().any(|start| argument.starts_with(start)));
    let status = Command::new(real).args(kept).args(settings.get("extra")).status().unwrap();
    log("end");
    exit(status.code().unwrap_or(1));
}
