//! Reads a compiler's command line into its sources, its outputs and the other flags.

use super::dependencies::Dependencies;
use super::option_files;
use cudagen_base::environment::Environment;
use cudagen_base::files;
use cudagen_config::flags::{Flag, Flags, Opt};
use cudagen_config::plan::Format;
use cudagen_cpp::depfile;
use cudagen_nvcc::attempt::{Attempt, declined};
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// A command that compiles some sources, and may link them.
pub struct CommandLine {
    pub(super) invocations: Vec<Invocation>,
    pub(super) link: Option<Link>,
}

pub(super) struct Link {
    /// nvcc's arguments, without those for the output.
    pub words: Vec<LinkWord>,
    pub output: String,
}

pub(super) enum LinkWord {
    Text(String),
    /// The object of the invocation with this index.
    Object(usize),
}

/// What a command does with one source.
#[derive(Clone)]
pub(super) struct Invocation {
    pub program: String,
    pub is_nvcc: bool,
    pub is_cuda: bool,
    pub format: Format,
    /// Every argument but the sources and those for the format, the output, a dependency file or the link.
    pub flags: Flags,
    pub source: String,
    /// For an object that is only linked, this is a name and no file.
    pub output: String,
    pub dependencies: Option<Dependencies>,
}

/// The options for a dependency file, as they are met.
#[derive(Clone, Default)]
struct Asked {
    has_system_headers: Option<bool>,
    path: Option<String>,
    targets: Vec<String>,
    has_phony_targets: bool,
}

struct Source {
    path: String,
    /// The language that the last `-x` before it names.
    language: Option<String>,
}

/// A command's arguments, sorted by what they are for.
#[derive(Default)]
struct Arguments {
    formats: Vec<Format>,
    outputs: Vec<String>,
    output_folder: Option<String>,
    sources: Vec<Source>,
    has_other_inputs: bool,
    language: Option<String>,
    asked: Asked,
    for_compiler: Vec<String>,
    for_link: Vec<LinkWord>,
}

impl CommandLine {
    pub(super) fn parse(env: &Environment, program: &OsStr, arguments: &[OsString]) -> Attempt<Self> {
        let text = |word: &OsStr| word.to_str().map(str::to_owned).ok_or_else(|| declined("an argument is not UTF-8"));
        let program = text(program)?;
        let folder = env.current_dir();
        let is_nvcc = is_nvcc(&files::program_name(program.as_ref()))?;
        let flags = option_files::parse(arguments.iter().map(|word| text(word)).collect::<Result<_, _>>()?, is_nvcc);
        let sorted = Arguments::sort(&option_files::expanded(flags, is_nvcc, folder)?, is_nvcc, folder)?;
        let format = sorted.format(is_nvcc)?;
        let mut flags = option_files::parse(sorted.for_compiler.clone(), is_nvcc);
        let is_library = flags.has(Opt::Lib);
        if format.is_none() {
            if flags.has(Opt::DeviceLto) || flags.has(Opt::Lto) {
                return Err(declined("it compiles and links with link-time optimisation"));
            }
            flags = Flags::nvcc(flags.iter().filter(|flag| !is_for_link(flag)).flat_map(|flag| &flag.arguments));
            // It may ask for another kind of output, for which nvcc would take the objects and do nothing.
            if let Some(unknown) = flags.iter().find(|flag| flag.option == Opt::Unknown) {
                return Err(declined(format!("it may link, and `{}` is not known", unknown.arguments[0])));
            }
        }

        let mut invocations = Vec::new();
        for Source { path, language } in &sorted.sources {
            // gcc applies `-x` only to the inputs after it.
            if !is_nvcc && *language != sorted.language {
                return Err(declined("`-x` comes after the source"));
            }
            let is_cuda = is_cuda(path, sorted.language.as_deref(), is_nvcc)?;
            if !is_cuda && format.is_some_and(|format| format != Format::Object) {
                return Err(declined("it asks for the device code of a source that is not CUDA"));
            }
            let output = sorted.output_of(path, format);
            let dependencies = sorted.asked.resolve(&output, is_nvcc)?;
            if dependencies.is_some()
                && (format.is_none() || sorted.sources.len() > 1 || sorted.output_folder.is_some())
            {
                return Err(declined("it writes a dependency file for more than one plain compilation"));
            }
            let paths = [format.and(Some(&output)), dependencies.as_ref().map(|wanted| &wanted.path)];
            if paths.into_iter().flatten().any(|path| is_special(folder, path)) {
                return Err(declined("an output is no plain file"));
            }
            invocations.push(Invocation {
                program: program.clone(),
                is_nvcc,
                is_cuda,
                format: format.unwrap_or(Format::Object),
                flags: flags.clone(),
                source: path.clone(),
                output,
                dependencies,
            });
        }
        let linked = sorted.outputs.first().map_or(if is_library { "a.a" } else { "a.out" }, String::as_str);
        if format.is_none() && is_special(folder, linked) {
            return Err(declined("an output is no plain file"));
        }
        Ok(Self { invocations, link: format.is_none().then(|| Link { words: sorted.for_link, output: linked.into() }) })
    }

    /// The file by which a user knows the command.
    pub fn output(&self) -> &str {
        &self.invocations[0].output
    }
}

impl Arguments {
    fn sort(flags: &Flags, is_nvcc: bool, folder: &Path) -> Attempt<Self> {
        let mut sorted = Self::default();
        let mut all = flags.iter();
        while let Some(flag) = all.next() {
            let lacking = || declined("an option lacks its value");
            let value = || flag.values.first().cloned().ok_or_else(lacking);
            let mut operand = || {
                let next = all.next().filter(|next| next.option == Opt::Operand);
                next.map(|next| next.arguments[0].clone()).ok_or_else(lacking)
            };
            let spelled = flag.arguments[0].as_str();
            let (name, joined) = spelled.split_once('=').map_or((spelled, None), |(name, value)| (name, Some(value)));
            let mut is_linked = false;
            match (flag.option, name) {
                (Opt::Compile, _) => sorted.formats.push(Format::Object),
                (Opt::Ptx, _) if is_nvcc => sorted.formats.push(Format::Ptx),
                (Opt::Cubin, _) if is_nvcc => sorted.formats.push(Format::Cubin),
                (Opt::Fatbin, _) if is_nvcc => sorted.formats.push(Format::Fatbin),
                (Opt::DeviceC, _) if is_nvcc => {
                    sorted.formats.push(Format::Object);
                    sorted.for_compiler.push("-rdc=true".to_owned());
                }
                (Opt::OutputFile, _) if is_nvcc || spelled == "-o" => sorted.outputs.push(value()?),
                (_, "-odir" | "--output-directory") if is_nvcc => {
                    sorted.output_folder = Some(joined.map_or_else(operand, |folder| Ok(folder.to_owned()))?);
                }
                (Opt::Dependencies, _) => sorted.asked.has_system_headers = Some(true),
                (Opt::NonsystemDependencies, _) => sorted.asked.has_system_headers = Some(false),
                (Opt::DependencyOutput, _) => sorted.asked.path = Some(value()?),
                (Opt::DependencyTargetName, _) => sorted.asked.targets.push(value()?),
                (_, "-MP" | "--generate-dependency-targets") => sorted.asked.has_phony_targets = true,
                (_, "-MQ") if !is_nvcc => sorted.asked.targets.push(depfile::quoted(&operand()?)),
                // Any other operand is the value of an option that is not in the table.
                (Opt::Operand | Opt::Unknown, _) if spelled == "-" || is_input(flag, folder) => {
                    is_linked = is_linker_input(spelled) && !flags.has(Opt::Language);
                    if is_linked {
                        sorted.has_other_inputs = true;
                    } else {
                        sorted.for_link.push(LinkWord::Object(sorted.sources.len()));
                        sorted.sources.push(Source { path: spelled.to_owned(), language: sorted.language.clone() });
                    }
                }
                (option, _) => {
                    if option == Opt::Language {
                        sorted.language = Some(value()?);
                    }
                    sorted.for_compiler.extend(flag.arguments.iter().cloned());
                    is_linked = option != Opt::Language;
                }
            }
            if is_linked {
                sorted.for_link.extend(flag.arguments.iter().cloned().map(LinkWord::Text));
            }
        }
        Ok(sorted)
    }

    /// Returns `None` for a command that links.
    fn format(&self, is_nvcc: bool) -> Attempt<Option<Format>> {
        let format = self.formats.first().copied();
        let objection = if self.sources.is_empty() && self.has_other_inputs {
            "it only links"
        } else if self.sources.is_empty() {
            "it has no source"
        } else if self.formats.iter().any(|other| Some(*other) != format) {
            "it asks for several kinds of output"
        } else if format.is_none() && (!is_nvcc || self.output_folder.is_some() || cfg!(windows)) {
            "it does not compile to an object"
        } else if format.is_some() && self.has_other_inputs {
            "it has inputs that it does not compile"
        } else if self.outputs.len() > 1 || format.is_some() && !self.outputs.is_empty() && self.sources.len() > 1 {
            "its outputs do not match its sources"
        } else if !self.outputs.is_empty() && self.output_folder.is_some() {
            "it names both a file and a folder for its output"
        } else {
            return Ok(format);
        };
        Err(declined(objection))
    }

    fn output_of(&self, source: &str, format: Option<Format>) -> String {
        let ending = match (format, self.outputs.first()) {
            (None, program) => return format!("{} from {source}", program.map_or("a.out", String::as_str)),
            (Some(_), Some(output)) => return output.clone(),
            (Some(Format::Object), None) if cfg!(windows) => "obj",
            (Some(Format::Object), None) => "o",
            (Some(format), None) => &format.option()[1..],
        };
        let name = files::name(&Path::new(source).with_extension(ending));
        self.output_folder.as_ref().map_or(name.clone(), |folder| format!("{folder}/{name}"))
    }
}

impl Asked {
    fn resolve(&self, output: &str, is_nvcc: bool) -> Attempt<Option<Dependencies>> {
        let Self { has_system_headers, path, mut targets, has_phony_targets } = self.clone();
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

fn is_special(folder: &Path, output: &str) -> bool {
    output == "-" || folder.join(output).symlink_metadata().is_ok_and(|found| !found.is_file())
}

fn is_for_link(flag: &Flag) -> bool {
    use Opt::*;
    let spelled = flag.arguments[0].as_str();
    matches!(flag.option, Lib | Link | Library | LibraryPath | LinkerOptions | NvlinkOptions | ArchiveOptions)
        || ["-shared", "--shared", "-rdynamic"].contains(&spelled)
        || spelled.starts_with("-Wl,")
}

fn is_linker_input(path: &str) -> bool {
    let name = files::name(path.as_ref());
    [".o", ".obj", ".a", ".lib", ".so", ".cubin", ".fatbin"].iter().any(|ending| name.ends_with(ending))
        || name.contains(".so.")
}

fn is_input(flag: &Flag, folder: &Path) -> bool {
    flag.option == Opt::Operand && folder.join(&flag.arguments[0]).is_file()
}

/// Tells nvcc from gcc and clang, which may be called as in `aarch64-linux-gnu-g++-12`. Other programs are refused.
fn is_nvcc(name: &str) -> Attempt<bool> {
    let has = |wanted: &[&str]| name.split('-').any(|part| wanted.contains(&part));
    match name {
        "nvcc" => Ok(true),
        _ if cfg!(windows) => Err(declined("on Windows, only nvcc's commands are served")),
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
        _ if cfg!(windows) => Err(declined("on Windows, only CUDA sources are served")),
        Some("c" | "cc" | "cpp" | "cxx" | "c++" | "C") => Ok(false),
        _ => Err(declined("its source is not C, C++, or CUDA for nvcc")),
    }
}
