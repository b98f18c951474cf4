//! Acts as the tool whose name it is given, with the `key=value` lines of `NAME.settings` beside it.
//!
//! As `nvidia-smi`: `gpus`, `cuda`. As anything else it runs `real`, with these changes:
//! `version`, `release` and `codes` replace its answers about itself, `extra` is one more argument,
//! `log` gets a line when a compilation (with `log-all`, any work) starts and ends,
//! and `exit` ends compilations with that status.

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
    let Some(field) = arguments.iter().find_map(|argument| argument.strip_prefix("--query-gpu=")) else {
        return println!("| NVIDIA-SMI 550.54   Driver Version: 550.54   CUDA Version: {} |", settings["cuda"]);
    };
    for (index, capability) in settings["gpus"].split(',').enumerate() {
        match field {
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
    if let Some(codes) = settings.get("codes").filter(|_| given("--list-gpu-code")) {
        return println!("{}", codes.replace(' ', "\n"));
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
    let status = Command::new(settings["real"]).args(arguments).args(settings.get("extra")).status().unwrap();
    log("end");
    exit(status.code().unwrap_or(1));
}
