//! Finds a command's program, and knows it by its content.

use super::Compilers;
use super::script::{Command, Script};
use crate::attempt::{Attempt, declined};
use cudagen_base::error::Result;
use cudagen_base::{files, process};
use cudagen_config::variables::{CLOCK, OF_LOCALE, OF_PARTS_PLACES, READ_BY_HOST_COMPILER, READ_BY_TOOLKIT};
use cudagen_exec::{Digest, Key, PureAction, PureTool};
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

pub(super) const LIBDEVICE: &str = "libdevice.10.bc";
/// The options with which gcc names its other parts, and the name of each.
const PARTS_OF_HOST_COMPILER: [(&str, &str); 4] = [
    ("-print-prog-name", "cc1plus"),
    ("-print-prog-name", "cc1"),
    ("-print-prog-name", "as"),
    ("-print-file-name", "specs"),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Maker {
    Toolkit,
    HostCompiler,
}

/// A command's program on this machine.
pub(super) struct Program<'a> {
    pub compilers: &'a Compilers<'a>,
    /// This is `None` where the host compiler is called without nvcc.
    script: Option<&'a Script>,
    pub maker: Maker,
    pub path: PathBuf,
    /// The other files that it runs or reads, under the names by which it looks for them.
    pub parts: BTreeMap<&'static str, PathBuf>,
    pub locators: BTreeMap<String, String>,
}

impl<'a> Program<'a> {
    pub fn find(
        compilers: &'a Compilers,
        script: Option<&'a Script>,
        command: &Command,
        maker: Maker,
    ) -> Attempt<Self> {
        let path = PathBuf::new();
        let mut program = Self { compilers, script, maker, path, parts: BTreeMap::new(), locators: BTreeMap::new() };
        program.path =
            program.locate(&command.program).ok_or_else(|| declined(format!("`{}` was not found", command.program)))?;
        for name in OF_PARTS_PLACES.iter().chain(&["PATH", "LD_LIBRARY_PATH", "SYSTEMROOT"]) {
            program.locators.extend(program.variable(name).map(|value| (name.to_string(), value)));
        }
        match maker {
            Maker::Toolkit if files::program_name(&program.path) == "cicc" => {
                let beside = program.path.with_file_name("../libdevice");
                let file = program.variable("NVVMIR_LIBRARY_DIR").map_or(beside, PathBuf::from).join(LIBDEVICE);
                program.parts.extend(file.is_file().then_some((LIBDEVICE, file)));
            }
            Maker::Toolkit => {}
            Maker::HostCompiler => {
                for ((_, name), answer) in PARTS_OF_HOST_COMPILER.into_iter().zip(program.ask_for_parts(command)?) {
                    let named = Some(PathBuf::from(&answer)).filter(|path| path.is_absolute() && path.is_file());
                    let on_path = || program.locate(&answer).filter(|_| name != "specs");
                    program.parts.extend(named.or_else(on_path).map(|path| (name, path)));
                }
            }
        }
        Ok(program)
    }

    fn variable(&self, name: &str) -> Option<String> {
        let of_script = self.script.and_then(|script| script.variables.get(name).cloned());
        of_script.or_else(|| self.compilers.executor.env.unwatched(name))
    }

    fn locate(&self, name: &str) -> Option<PathBuf> {
        which::which_in(name, self.variable("PATH"), &self.compilers.executor.places.root).ok()
    }

    /// Each answer is a path, or a name to look for on `PATH`.
    fn ask_for_parts(&self, command: &Command) -> Result<Vec<String>> {
        let executor = self.compilers.executor;
        let ask = |(option, name): &(&str, &str)| {
            let mut question = executor.env.command(&self.path);
            question.envs(&self.locators).args(&command.arguments).arg(format!("{option}={name}"));
            Ok(process::capture(&mut question)?.stdout.trim_end().to_owned())
        };
        // Such an option's folder may be the next argument, and may be relative.
        let has_folders = command.arguments.iter().any(|argument| argument.starts_with("-B"));
        let folders = has_folders.then_some((&command.arguments, &executor.places.root));
        let inputs = (&self.compilers.nvcc.identity, &self.path, folders);
        executor.cache.memoize(&inputs, || PARTS_OF_HOST_COMPILER.iter().map(ask).collect())
    }

    /// Stands for all that the program is, and for nothing of where it lies.
    pub fn digest(&self) -> Result<Digest> {
        // The same file may act by the name under which it is called.
        let mut description = files::program_name(&self.path);
        if self.maker == Maker::HostCompiler {
            description += self.compilers.processor;
        }
        // Nobody can tell what a script runs or reads, so what is known of the real compiler counts too.
        if is_script(&self.path) {
            description += &match self.script.filter(|_| self.maker == Maker::Toolkit) {
                Some(script) => script.release(),
                None => Key::of(&self.compilers.nvcc.identity).hex(),
            };
        }
        for path in [&self.path].into_iter().chain(self.parts.values()) {
            description += &self.compilers.executor.digest_of(path)?.hex();
            // clang's own file is only a driver, and much of the assembler is in a library too.
            if self.maker == Maker::HostCompiler {
                for (_, library) in self.libraries_of(path)?.iter().filter(|(name, _)| shapes_code(name)) {
                    description += &self.compilers.executor.digest_of(library)?.hex();
                }
            }
        }
        Ok(Digest::of(description.as_bytes()))
    }

    /// An action with the variables that the program reads, and as yet without arguments.
    pub fn action<'i>(&self) -> Result<PureAction<'i>> {
        let executor = self.compilers.executor;
        let mut locators = self.locators.clone();
        if is_script(&self.path) {
            locators.extend(executor.env.names().filter_map(|name| Some((name.to_owned(), self.variable(name)?))));
        }
        let package = executor.has_executor().then(|| self.package());
        let tool = PureTool { program: self.path.clone(), digest: self.digest()?, locators, package };
        let mut action = PureAction::new(tool);
        let (read, of_locale) = match self.maker {
            Maker::Toolkit => (READ_BY_TOOLKIT.to_vec(), &[][..]),
            Maker::HostCompiler => ([READ_BY_HOST_COMPILER, &[CLOCK]].concat(), OF_LOCALE),
        };
        for name in read.iter().chain(of_locale) {
            action = match self.variable(name) {
                Some(value) if of_locale.contains(name) => action.locale_variable(name, value),
                Some(value) => action.variable(name, value),
                None => action,
            };
        }
        Ok(action)
    }
}

/// Each update of a common library would otherwise keep two machines with the same compiler from sharing.
fn shapes_code(library: &str) -> bool {
    let common =
        ["z.", "zstd.", "lzma.", "stdc++.", "gcc_s.", "tinfo", "edit.", "bsd.", "md.", "ffi.", "xml2.", "icu", "z3."];
    !common.iter().any(|name| library.strip_prefix("lib").is_some_and(|rest| rest.starts_with(name)))
}

pub(super) fn is_script(program: &Path) -> bool {
    let mut start = [0; 2];
    std::fs::File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}
