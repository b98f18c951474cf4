//! Stands in for cl.exe under Wine, with the clang in `zig.exe` beside it. As rc.exe and mt.exe, it does next to nothing.
//!
//! Where Microsoft's manual says that cl.exe is stricter than clang, or writes another form, this follows cl.exe.
#![allow(clippy::disallowed_methods)]

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf, absolute};
use std::process::{Command, Stdio, exit};
use std::{env, fs};

const BANNER: &str = "A stand-in for Version 19.44.35207 for x64\n\n";
const MAX_PATH: usize = 260;
const WITH_VALUE: &[&str] = &["D", "U", "I", "FI", "external:I"];
const FOR_CLANG: &str = "clang --driver-mode=cl --target=x86_64-pc-windows-msvc -fms-compatibility-version=19.44.35207 -w \
    -U__clang__ -X -Xclang -fuse-line-directives -Wno-invalid-token-paste -fno-caret-diagnostics -clang:-fno-show-column";
/// cl.exe does not know these, so they become unknown names.
const OF_GCC: &str = "__alignof__ __builtin_choose_expr __builtin_classify_type __builtin_types_compatible_p";
/// cl.exe keeps an unused variable that is put into a section, such as the one that registers an object's kernels.
const KEEPING_SECTIONS: &str = "-Dallocate(name)=allocate(name)) __attribute__((used)) __declspec(";

#[derive(Default)]
struct Call {
    options: Vec<String>,
    sources: Vec<String>,
    is_quiet: bool,
    preprocesses: bool,
    text_file: Option<String>,
    pdb: Option<String>,
    writes_pdb: bool,
    for_linker: Vec<String>,
}

fn main() {
    let own = env::current_exe().unwrap();
    let arguments = Vec::from_iter(env::args().skip(1).flat_map(expanded));
    match own.file_stem().unwrap().to_ascii_lowercase().to_str().unwrap() {
        "rc" => write_empty_resources(&arguments),
        "mt" => {}
        _ => {
            let call = Call::parse(arguments);
            call.compile(&own.with_file_name("zig.exe"));
            call.link(&own.with_file_name("link.exe"));
        }
    }
}

fn write_empty_resources(arguments: &[String]) {
    let output =
        arguments.iter().skip_while(|word| !word.starts_with("/fo")).map(|word| word.trim_start_matches("/fo"));
    let header = [0, 32, 0xffff, 0xffff, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
    output.filter(|word| !word.is_empty()).take(1).for_each(|path| fs::write(path, &header).unwrap());
}

/// A response file is in UTF-16 or UTF-8 if it has a byte-order mark, and otherwise in the code page.
fn expanded(argument: String) -> Vec<String> {
    let Some(path) = argument.strip_prefix('@') else { return vec![argument] };
    let text = match &fs::read(path).unwrap()[..] {
        [0xff, 0xfe, rest @ ..] => {
            String::from_utf16_lossy(&Vec::from_iter(rest.as_chunks().0.iter().copied().map(u16::from_le_bytes)))
        }
        [0xef, 0xbb, 0xbf, rest @ ..] => String::from_utf8_lossy(rest).into_owned(),
        bytes => bytes.iter().copied().map(char::from).collect(),
    };
    cudagen_base::shell::Shell::Windows.split(&text).unwrap()
}

fn say(mut stream: impl Write, text: &str) {
    stream.write_all(text.replace("\r\n", "\n").replace('\n', "\r\n").as_bytes()).unwrap();
}

fn fail(message: &str) -> ! {
    say(std::io::stdout(), &format!("{message}\n"));
    exit(2)
}

/// cl.exe opens no long path.
fn whole(path: &str) -> PathBuf {
    let whole = absolute(path).unwrap();
    if whole.to_string_lossy().encode_utf16().count() >= MAX_PATH {
        fail(&format!("c1xx: fatal error C1083: Cannot open source file: '{path}': No such file or directory"));
    }
    whole
}

impl Call {
    fn parse(arguments: Vec<String>) -> Self {
        let mut call = Self::default();
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            let Some(name) = argument.strip_prefix(['-', '/']) else {
                let is_compiled = [".obj", ".o", ".lib"].iter().any(|ending| argument.ends_with(ending));
                if is_compiled { &mut call.for_linker } else { &mut call.sources }.push(argument);
                continue;
            };
            call.is_quiet |= name == "nologo";
            call.writes_pdb |= name == "Zi";
            match name {
                "?" => exit(0),
                "E" | "P" => call.preprocesses = true,
                _ if name.starts_with("Fi") => call.text_file = Some(name[2..].to_owned()),
                _ if name.starts_with("Fd") => call.pdb = Some(name[2..].to_owned()),
                _ if WITH_VALUE.contains(&name) => call.options.push(format!("-{name}{}", arguments.next().unwrap())),
                _ if name.starts_with("Fe") => call.for_linker.push(format!("-out:{}", &name[2..])),
                "link" => call.for_linker.extend(arguments.by_ref()),
                _ => call.options.push(format!("-{name}")),
            }
        }
        call
    }

    fn compile(&self, zig: &Path) {
        if !self.is_quiet {
            say(std::io::stderr(), BANNER);
        }
        if self.sources.is_empty() {
            return;
        }
        self.sources.iter().for_each(|source| refuse_what_only_clang_takes(source));
        let mut clang = Command::new(zig);
        clang.args(FOR_CLANG.split_whitespace()).args(if self.preprocesses {
            &["-E"][..]
        } else {
            &["-c", KEEPING_SECTIONS]
        });
        clang.args(OF_GCC.split(' ').map(|name| format!("-D{name}=only_gcc_has_this")));
        for folder in env::split_paths(&env::var_os("INCLUDE").unwrap_or_default()) {
            clang.arg(format!("-imsvc{}", folder.display()));
        }
        let options = self.options.iter().map(|option| match option.strip_prefix("-FI") {
            // clang would look for this file in the current folder too.
            Some(file) if Path::new(file).is_relative() && Path::new(file).exists() && !self.is_beside_source(file) => {
                fail(&format!("c1xx: fatal error C1083: Cannot open include file: '{file}': No such file or directory"))
            }
            _ => option,
        });
        let output = clang.args(options).arg("--").args(&self.sources).stdin(Stdio::null()).output().unwrap();

        let names =
            String::from_iter(self.sources.iter().map(|it| format!("{}\n", it.rsplit(['/', '\\']).next().unwrap())));
        let said = String::from_iter(String::from_utf8_lossy(&output.stderr).lines().map(as_msvc_says_it));
        match (self.preprocesses, &self.text_file) {
            (true, Some(file)) => fs::write(whole(file), as_msvc_writes_it(&output.stdout)).unwrap(),
            (true, None) => std::io::stdout().write_all(&as_msvc_writes_it(&output.stdout)).unwrap(),
            (false, _) => say(std::io::stdout(), &(names.clone() + &String::from_utf8_lossy(&output.stdout) + &said)),
        }
        if self.preprocesses {
            say(std::io::stderr(), &(names + &said));
        } else if self.writes_pdb {
            let path = PathBuf::from(self.pdb.as_deref().unwrap_or("."));
            let _ = fs::write(if path.is_dir() { path.join("vc140.pdb") } else { path }, "types");
        }
        if !output.status.success() {
            exit(2)
        }
    }

    fn link(&self, linker: &Path) {
        let objects = self.sources.iter().map(|source| Path::new(source).with_extension("obj"));
        let objects = Vec::from_iter(objects.map(|path| path.file_name().unwrap().to_owned()));
        let has_inputs = !objects.is_empty() || !self.for_linker.is_empty();
        if has_inputs && !self.preprocesses && !self.options.contains(&"-c".into()) {
            exit(Command::new(linker).args(objects).args(&self.for_linker).status().unwrap().code().unwrap());
        }
    }

    fn is_beside_source(&self, file: &str) -> bool {
        let searched = self.options.iter().filter_map(|option| option.strip_prefix("-I")).map(PathBuf::from);
        let mut folders = searched.chain(self.sources.iter().map(|source| Path::new(source).with_file_name("")));
        folders.any(|folder| folder.join(file).exists())
    }
}

fn refuse_what_only_clang_takes(source: &str) {
    let text = fs::read(whole(source)).unwrap_or_default();
    if text.split(|byte| *byte == b'\n').any(|line| matches!(line, [b'#', b' ', b'0'..=b'9', ..])) {
        fail(&format!("{source}(1): error C2019: expected preprocessor directive, found a number"));
    }
}

fn as_msvc_says_it(line: &str) -> String {
    match line.strip_suffix(" file not found").and_then(|start| start.split_once("error: ")) {
        Some((place, name)) => {
            format!("{place}error C1083: Cannot open include file: {name}: No such file or directory\n")
        }
        None => line.replace("error: ", "error C2000: ") + "\n",
    }
}

/// Markers name headers by their whole paths, in a code page that has only ASCII.
fn as_msvc_writes_it(text: &[u8]) -> Vec<u8> {
    let mut result = Vec::new();
    let mut names = HashMap::new();
    let mut is_predefined = false;
    for line in text.split_inclusive(|byte| *byte == b'\n').map(|line| line.trim_ascii_end()) {
        let marker =
            str::from_utf8(line).ok().filter(|line| line.starts_with("#line ")).and_then(|it| it.split_once('"'));
        let marker = marker.map(|(start, name)| (start, name.trim_end_matches('"')));
        // cl.exe lists no macro of its own or of the command line.
        is_predefined = marker.map_or(is_predefined, |(_, name)| ["<built-in>", "<command line>"].contains(&name));
        match marker {
            _ if is_predefined => continue,
            Some((start, name)) if !result.is_empty() => {
                result
                    .extend([start, "\"", names.entry(name).or_insert_with(|| respelled(name)), "\""].concat().bytes());
            }
            _ => result.extend(line),
        }
        result.extend(b"\r\n");
    }
    result
}

fn respelled(name: &str) -> String {
    if !Path::new(&unescaped(name)).exists() {
        return name.to_owned();
    }
    let path = whole(&unescaped(name)).to_string_lossy().replace('\\', r"\\");
    path.chars().map(|character| if character.is_ascii() { character } else { '?' }).collect()
}

/// clang writes each byte beyond ASCII as three octal digits.
fn unescaped(name: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = name.as_bytes();
    loop {
        let (byte, later) = match rest {
            [b'\\', a @ b'0'..=b'3', b, c, later @ ..] => ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), later),
            [b'\\', byte, later @ ..] | [byte, later @ ..] => (*byte, later),
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
        bytes.push(byte);
        rest = later;
    }
}
