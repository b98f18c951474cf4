//! The commands that nvcc would run for a source, read from `nvcc --dryrun`.
//!
//! The phases run these commands themselves. A script with anything unknown in it is refused as a whole.

use super::syntax;
use cudagen_base::codec::codec;
use cudagen_base::shell::Shell;
use std::collections::BTreeMap;

/// The source, the folder for intermediate files and the output that nvcc is asked about. None of them exists.
pub const SOURCE: &str = "cudagen-unit.cu";
pub(crate) const FOLDER: &str = "cudagen-kept";
pub(crate) const OUTPUT: &str = "cudagen-kept/output";

const LTO_ONLY: &str = "-lto";

/// The front ends' options that name a file. Each phase names its own.
const FILE_OPTIONS: &[&str] = &[
    "--orig_src_file_name",
    "--orig_src_path_name",
    "--include_file_name",
    "--module_id_file_name",
    "--gen_c_file_name",
    "--stub_file_name",
    "--gen_device_file_name",
    "-olto",
];

#[derive(Default)]
pub struct Script {
    /// The variables that nvcc sets for its tools.
    pub variables: BTreeMap<String, String>,
    /// What nvcc itself has to say, such as that an architecture is deprecated.
    pub remarks: String,
    /// The whole script, as `--verbose` prints it.
    pub listing: String,
    pub targets: Vec<Target>,
    pub bundle: Command,
    pub host: Option<HostSteps>,
    /// Whether the host compiler is cl.exe, with its own options and its own spelling of attributes.
    pub is_for_msvc: bool,
}
codec! { struct Script { variables, remarks, listing, targets, bundle, host, is_for_msvc } }

/// A command without its input and its outputs.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Command {
    pub program: String,
    pub arguments: Vec<String>,
}
codec! { struct Command { program, arguments } }

/// One virtual architecture.
#[derive(PartialEq)]
pub struct Target {
    /// The architecture, as in `90a`.
    pub name: String,
    pub preprocess: Command,
    pub compile: Command,
    pub assemblies: Vec<Assembly>,
    /// The PTX's place among the fatbin's parts, if it is one.
    pub part: Option<Part>,
    /// The place of the intermediate code for link-time optimisation, if the front end writes any.
    pub lto_part: Option<Part>,
}
codec! { struct Target { name, preprocess, compile, assemblies, part, lto_part } }

impl Target {
    /// Whether its code is left for a device link.
    pub fn is_relocatable(&self) -> bool {
        self.compile.has("--device-c")
    }

    /// Whether the front end writes intermediate code in place of PTX.
    pub fn lacks_ptx(&self) -> bool {
        self.compile.has(LTO_ONLY)
    }
}

/// A run of ptxas. One without a part only checks the PTX.
#[derive(PartialEq, Hash)]
pub struct Assembly {
    pub name: String,
    pub command: Command,
    pub part: Option<Part>,
}
codec! { struct Assembly { name, command, part } }

#[derive(PartialEq, Hash)]
pub struct Part {
    pub position: usize,
    /// fatbinary's argument, up to the name of the file.
    pub option: String,
}
codec! { struct Part { position, option } }

#[derive(PartialEq)]
pub struct HostSteps {
    pub preprocess: Command,
    /// cudafe++, which turns CUDA into C++.
    pub translate: Command,
    pub compile: Command,
    /// The index of the target whose front end writes the code that launches and registers the kernels.
    pub stub_target: usize,
}
codec! { struct HostSteps { preprocess, translate, compile, stub_target } }

/// One line of the script, with its files taken out.
#[derive(Default)]
struct Line {
    command: Command,
    input: String,
    output: String,
    named: BTreeMap<String, String>,
    /// fatbinary's inputs, each with its option.
    parts: Vec<(String, String)>,
}

impl Script {
    /// Whether any architecture's code is optimised only when it is linked.
    pub fn has_lto(&self) -> bool {
        self.targets.iter().any(|target| target.lto_part.is_some())
    }

    /// The error says what is unknown about the script.
    pub fn parse(printed: &str, source: &str, shell: Shell) -> Result<Self, String> {
        let is_for_msvc = shell == Shell::Windows;
        let printed = &if is_for_msvc { syntax::without_preamble(printed) } else { printed.to_owned() };
        let mut script = Self { listing: printed.clone(), is_for_msvc, ..Self::default() };
        let mut lines = Vec::new();
        for line in printed.lines().filter(|line| !line.trim().is_empty()) {
            let Some(text) = line.strip_prefix("#$ ") else {
                if !line.starts_with("nvcc ") {
                    return Err(format!("nvcc's list of its steps has the line `{line}`"));
                }
                script.remarks += &format!("{line}\n");
                continue;
            };
            match text.split_once('=').filter(|(name, _)| cudagen_base::identifier::is_identifier(name)) {
                Some((name, value)) => drop(script.variables.insert(name.to_owned(), value.to_owned())),
                None if text.starts_with("rm ") || text.starts_with("erase ") => {}
                None => lines.push(Line::parse(syntax::words(text, &script.variables, shell)?, source)?),
            }
        }
        script.connect(lines).ok_or("nvcc's steps are not the usual ones")?;
        Ok(script)
    }

    /// The release of nvcc, as in `13.0.88`. It is empty if the commands do not tell.
    pub fn release(&self) -> String {
        let arguments = self.targets.iter().take(1).flat_map(|target| &target.preprocess.arguments);
        let numbers = arguments.filter_map(|argument| argument.strip_prefix("-D__CUDACC_VER_")?.split('=').nth(1));
        cudagen_base::text::join(numbers, ".")
    }

    /// Follows each file from the command that writes it to those that read it.
    fn connect(&mut self, lines: Vec<Line>) -> Option<()> {
        let named = |name: &'static str| lines.iter().filter(move |line| line.tool() == name);
        let [bundle] = Vec::from_iter(named("fatbinary"))[..] else { return None };
        let part = |file: &str| {
            let position = bundle.parts.iter().position(|(_, listed)| listed == file)?;
            Some(Part { position, option: bundle.parts[position].0.clone() })
        };
        let preprocessing = |line: &Line| {
            let found = lines.iter().find(|other| other.output == line.input && other.input == SOURCE)?;
            found.command.arguments.iter().any(|argument| argument == "-E").then(|| found.command.clone())
        };
        let mut stubs = Vec::new();
        for front_end in named("cicc") {
            let assemble = |line: &Line| {
                let name = line.command.value("-arch")?.split('_').nth(1)?.to_owned();
                Some(Assembly { name, command: line.command.clone(), part: part(&line.output) })
            };
            let lacks_ptx = front_end.command.has(LTO_ONLY);
            let lto_file = if lacks_ptx { Some(&front_end.output) } else { front_end.named.get("-olto") };
            self.targets.push(Target {
                name: front_end.command.value("-arch")?.strip_prefix("compute_")?.to_owned(),
                preprocess: preprocessing(front_end)?,
                compile: front_end.command.clone(),
                assemblies: named("ptxas")
                    .filter(|line| line.input == front_end.output)
                    .map(assemble)
                    .collect::<Option<_>>()?,
                part: part(&front_end.output).filter(|_| !lacks_ptx),
                lto_part: lto_file.and_then(|file| part(file)),
            });
            stubs.push(front_end.named.get("--stub_file_name")?.rsplit('/').next());
        }
        if let Some(translate) = named("cudafe++").next() {
            let translated = translate.named.get("--gen_c_file_name")?;
            let stub = translate.named.get("--stub_file_name")?;
            self.host = Some(HostSteps {
                preprocess: preprocessing(translate)?,
                translate: translate.command.clone(),
                compile: lines.iter().find(|line| line.input == *translated && line.output == OUTPUT)?.command.clone(),
                stub_target: stubs.iter().position(|name| *name == Some(stub))?,
            });
        }
        self.bundle = bundle.command.clone();

        let assemblies = || self.targets.iter().flat_map(|target| &target.assemblies);
        let known_lines = 1 + 2 * self.targets.len() + assemblies().count() + 3 * self.host.iter().count();
        let parts = self
            .targets
            .iter()
            .flat_map(|target| [&target.part, &target.lto_part])
            .chain(assemblies().map(|one| &one.part));
        (known_lines == lines.len() && parts.flatten().count() == bundle.parts.len() && !bundle.parts.is_empty())
            .then_some(())
    }
}

impl Command {
    /// The value of an option, whether it follows `=` or is the next argument.
    pub fn value(&self, option: &str) -> Option<&str> {
        self.arguments.iter().enumerate().find_map(|(index, argument)| match argument.strip_prefix(option)? {
            "" => self.arguments.get(index + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        })
    }

    /// The options that define or undefine macros, with their values.
    pub fn macro_options(&self) -> Vec<&str> {
        let is_macro = |argument: &String| argument.starts_with("-D") || argument.starts_with("-U");
        let follows_bare_option =
            |index: usize| index > 0 && ["-D", "-U"].contains(&self.arguments[index - 1].as_str());
        let chosen = self
            .arguments
            .iter()
            .enumerate()
            .filter(|(index, argument)| is_macro(argument) || follows_bare_option(*index));
        chosen.map(|(_, argument)| argument.as_str()).collect()
    }

    pub fn has(&self, argument: &str) -> bool {
        self.arguments.iter().any(|given| given == argument)
    }
}

impl Line {
    fn parse(words: Vec<String>, source: &str) -> Result<Self, String> {
        let mut words = words.into_iter();
        let mut line = Self::default();
        line.command.program = words.next().unwrap_or_default();
        while let Some(word) = words.next() {
            match word.split_once(",file=").filter(|_| word.starts_with("--image")) {
                Some((option, file)) => line.parts.push((format!("{option},file="), file.to_owned())),
                None if word == "-o" => line.output = words.next().unwrap_or_default(),
                None if FILE_OPTIONS.contains(&word.as_str()) => {
                    drop(line.named.insert(word, words.next().unwrap_or_default()))
                }
                None if ["--gen_module_id_file", "--create=", "--embedded-fatbin="]
                    .iter()
                    .any(|start| word.starts_with(start)) => {}
                None if line.input.is_empty() && word.starts_with(FOLDER) => line.input = word,
                None if line.input.is_empty() && word == source => line.input = SOURCE.to_owned(),
                None if word.contains(FOLDER) => {
                    return Err(format!("nvcc gives one of its tools the unknown option `{word}`"));
                }
                None => line.command.arguments.push(word),
            }
        }
        Ok(line)
    }

    fn tool(&self) -> &str {
        self.command.program.rsplit(['/', '\\']).next().unwrap_or_default().trim_end_matches(".exe")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::captured;

    #[test]
    fn each_command_is_found_without_its_files() {
        check_commands(Script::parse(&captured("dryrun.txt"), SOURCE, Shell::Posix).unwrap(), "/cuda");
        check_commands(Script::parse(&captured("windows/dryrun.txt"), SOURCE, Shell::Windows).unwrap(), "C:/cuda");
    }

    #[test]
    fn of_visual_studios_variables_only_the_compilers_are_kept() {
        let preamble = "** Developer Command Prompt\r\n#$ TOKEN=secret\r\n#$ Include=C:\\inc\r\n";
        let script = Script::parse(&(preamble.to_owned() + &captured("windows/dryrun.txt")), SOURCE, Shell::Windows);
        let Script { listing, variables, .. } = script.unwrap();
        assert!(!listing.contains("secret") && !variables.contains_key("TOKEN"));
        assert_eq!(variables["INCLUDE"], r"C:\inc");
    }

    #[test]
    fn what_cmd_would_act_on_refuses_the_script() {
        for new in ["-m64 %OS%", "-m64 a&b", "-m64 \"open"] {
            let printed = captured("windows/dryrun.txt").replace("-m64", new);
            assert!(Script::parse(&printed, SOURCE, Shell::Windows).is_err(), "{new}");
        }
    }

    fn check_commands(script: Script, toolkit: &str) {
        let [older, newer] = &script.targets[..] else { panic!("two architectures were asked for") };
        assert_eq!((&*older.name, &newer.compile.program), ("80", &format!("{toolkit}/bin/../nvvm/bin/cicc")));
        assert_eq!(newer.preprocess.arguments.iter().filter(|one| one.ends_with("TEXT=\"a b\"")).count(), 1);
        assert!(older.part.is_none() && newer.assemblies[0].part.is_some());
        assert_eq!(newer.part.as_ref().unwrap().option, "--image3=kind=ptx,sm=90,file=");
        assert!(script.release().starts_with("13."));
        assert!(script.bundle.has("--compress-mode=size"));
        assert_eq!(script.host.unwrap().stub_target, 1);
    }

    #[test]
    fn anything_unknown_refuses_the_script() {
        let usual = captured("dryrun.txt");
        for (old, new) in [
            ("#$ ptxas", "#$ tileiras"),
            ("-m64", "-m64 \"$HOME\""),
            ("-tused", "--olto=cudagen-kept/x"),
            ("#$ TOP", "TOP"),
        ] {
            assert!(Script::parse(&usual.replace(old, new), SOURCE, Shell::Posix).is_err(), "{new}");
        }
        assert!(Script::parse(&usual.replace("-m64", "-m64 '$HOME'"), SOURCE, Shell::Posix).is_ok());
    }
}
