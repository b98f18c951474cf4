//! Reads a compiler's command line into its source, its outputs and the other flags.

use super::dependencies::Dependencies;
use cudagen_base::environment::Environment;
use cudagen_base::files;
use cudagen_config::flags::{Flag, Flags, Opt};
use cudagen_cpp::depfile;
use cudagen_nvcc::attempt::{Attempt, declined};
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// A command that compiles one source to one object.
pub struct Invocation {
    pub(super) program: String,
    pub(super) is_nvcc: bool,
    pub(super) is_cuda: bool,
    /// Every argument but `-c`, the source, `-o` and those for a dependency file, with option files spelled out.
    pub(super) flags: Flags,
    pub(super) source: String,
    pub(super) output: String,
    pub(super) dependencies: Option<Dependencies>,
}

/// The options for a dependency file, as they are met.
#[derive(Default)]
struct Asked {
    has_system_headers: Option<bool>,
    path: Option<String>,
    targets: Vec<String>,
    has_phony_targets: bool,
}

impl Invocation {
    pub(super) fn parse(env: &Environment, program: &OsStr, arguments: &[OsString]) -> Attempt<Self> {
        let text = |word: &OsStr| word.to_str().map(str::to_owned).ok_or_else(|| declined("an argument is not UTF-8"));
        let program = text(program)?;
        let folder = env.current_dir();
        let is_nvcc = is_nvcc(&files::name(program.as_ref()))?;
        let read = |words: Vec<String>| if is_nvcc { Flags::nvcc(words) } else { Flags::host(words) };
        let mut flags = read(arguments.iter().map(|word| text(word)).collect::<Result<_, _>>()?);
        // An option file may name itself.
        for depth in 0.. {
            match spelled_out(&flags, is_nvcc, folder)? {
                None => break,
                Some(_) if depth == 16 => return Err(declined("its option files are nested too deeply")),
                Some(words) => flags = read(words),
            }
        }

        let mut compiles = false;
        let mut outputs = Vec::new();
        let mut sources = Vec::new();
        let mut asked = Asked::default();
        let mut rest = Vec::new();
        let mut language = None;
        let mut all = flags.iter();
        while let Some(flag) = all.next() {
            let value = || flag.values.first().cloned().ok_or_else(|| declined("an option lacks its value"));
            match (flag.option, flag.arguments[0].as_str()) {
                (Opt::Compile, _) => compiles = true,
                (Opt::DeviceC, _) if is_nvcc => {
                    compiles = true;
                    rest.push("-rdc=true".to_owned());
                }
                (Opt::OutputFile, spelled) if is_nvcc || spelled == "-o" => outputs.push(value()?),
                (Opt::Dependencies, _) => asked.has_system_headers = Some(true),
                (Opt::NonsystemDependencies, _) => asked.has_system_headers = Some(false),
                (Opt::DependencyOutput, _) => asked.path = Some(value()?),
                (Opt::DependencyTargetName, _) => asked.targets.push(value()?),
                (_, "-MP" | "--generate-dependency-targets") => asked.has_phony_targets = true,
                (_, "-MQ") if !is_nvcc => {
                    let target = all
                        .next()
                        .filter(|next| next.option == Opt::Operand)
                        .ok_or_else(|| declined("-MQ lacks its value"))?;
                    asked.targets.push(depfile::quoted(&target.arguments[0]));
                }
                // Any other operand is the value of an option that is not in the table.
                (Opt::Operand | Opt::Unknown, word) if word == "-" || is_input(flag, folder) => {
                    sources.push((word.to_owned(), language.clone()));
                }
                (option, _) => {
                    if option == Opt::Language {
                        language = Some(value()?);
                    }
                    rest.extend(flag.arguments.iter().cloned());
                }
            }
        }
        if !compiles {
            return Err(declined("it does not compile to an object"));
        }
        let [(source, language_so_far)] = &sources[..] else {
            return Err(declined("it does not have exactly one input"));
        };
        // gcc applies `-x` only to the inputs after it.
        if !is_nvcc && *language_so_far != language {
            return Err(declined("`-x` comes after the source"));
        }
        let is_cuda = is_cuda(source, language.as_deref(), is_nvcc)?;
        let output = match &outputs[..] {
            [] => files::name(&Path::new(source).with_extension("o")),
            [output] => output.clone(),
            _ => return Err(declined("it has several outputs")),
        };
        let dependencies = asked.resolve(&output, is_nvcc)?;
        let paths = [Some(&output), dependencies.as_ref().map(|wanted| &wanted.path)];
        let is_special =
            |path: &String| path == "-" || folder.join(path).symlink_metadata().is_ok_and(|found| !found.is_file());
        if paths.into_iter().flatten().any(is_special) {
            return Err(declined("an output is no plain file"));
        }
        Ok(Self { program, is_nvcc, is_cuda, flags: read(rest), source: source.clone(), output, dependencies })
    }
}

impl Asked {
    fn resolve(self, output: &str, is_nvcc: bool) -> Attempt<Option<Dependencies>> {
        let Self { has_system_headers, path, mut targets, has_phony_targets } = self;
        let Some(has_system_headers) = has_system_headers else {
            let is_asked = path.is_some() || !targets.is_empty() || has_phony_targets;
            return if is_asked {
                Err(declined("it has options for a dependency file, but no `-MD`"))
            } else {
                Ok(None)
            };
        };
        if targets.is_empty() {
            targets.push(if is_nvcc { output.to_owned() } else { depfile::quoted(output) });
        } else if is_nvcc {
            targets.drain(..targets.len() - 1);
        }
        let path = path.unwrap_or_else(|| Path::new(output).with_extension("d").to_string_lossy().into_owned());
        Ok(Some(Dependencies { path, targets, has_system_headers, has_phony_targets }))
    }
}

fn is_input(flag: &Flag, folder: &Path) -> bool {
    flag.option == Opt::Operand && folder.join(&flag.arguments[0]).is_file()
}

/// Tells nvcc from gcc and clang, which may be called as in `aarch64-linux-gnu-g++-12`. Other programs are refused.
fn is_nvcc(name: &str) -> Attempt<bool> {
    let has = |wanted: &[&str]| name.split('-').any(|part| wanted.contains(&part));
    match name {
        "nvcc" => Ok(true),
        _ if has(&["cc", "c++", "gcc", "g++", "clang", "clang++"]) && !has(&["cl"]) => Ok(false),
        _ => Err(declined(format!("`{name}` is none of nvcc, gcc and clang"))),
    }
}

/// Tells CUDA from C and C++. Other languages are refused, and so is CUDA for clang.
fn is_cuda(source: &str, language: Option<&str>, is_nvcc: bool) -> Attempt<bool> {
    if source == "-" {
        return Err(declined("it reads standard input"));
    }
    match language.or_else(|| Path::new(source).extension()?.to_str()) {
        Some("cu") if is_nvcc => Ok(true),
        Some("c" | "cc" | "cpp" | "cxx" | "c++" | "C") => Ok(false),
        _ => Err(declined("its source is not C, C++, or CUDA for nvcc")),
    }
}

/// The arguments with each option file replaced by its content. Returns `None` if they name no such file.
fn spelled_out(flags: &Flags, is_nvcc: bool, folder: &Path) -> Attempt<Option<Vec<String>>> {
    let mut words = Vec::new();
    let mut has_file = false;
    for flag in flags.iter() {
        let names = match flag.arguments[0].strip_prefix('@') {
            Some(name) if !is_nvcc => vec![name.to_owned()],
            _ if is_nvcc && flag.option == Opt::OptionsFile && !flag.values.is_empty() => flag.values.clone(),
            _ => {
                words.extend(flag.arguments.iter().cloned());
                continue;
            }
        };
        has_file = true;
        for name in names {
            let text = String::from_utf8(files::read(&folder.join(&name))?).ok();
            let split = text.filter(|text| is_read_as_by_a_shell(text, is_nvcc)).and_then(|text| shlex::split(&text));
            words.extend(split.ok_or_else(|| declined(format!("the quoting in {name} is not understood")))?);
        }
    }
    Ok(has_file.then_some(words))
}

/// Each compiler has rules of its own for backslashes, and nvcc keeps the quotes in a macro's value or a list.
fn is_read_as_by_a_shell(text: &str, is_nvcc: bool) -> bool {
    let quotes_only_folders = || {
        let pieces: Vec<_> = text.split('"').collect();
        let is_folder =
            |before: &str| ["-I", "-isystem", "-isystem="].iter().any(|end| before.trim_end().ends_with(end));
        pieces.chunks_exact(2).all(|pair| is_folder(pair[0]) && !pair[1].contains(','))
    };
    !text.contains(['\\', '#', '\r']) && (!is_nvcc || !text.contains('\'') && quotes_only_folders())
}
