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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Maker {
    Toolkit,
    HostCompiler,
}

/// An action of the command's program, with the variables that it reads, and as yet without arguments.
pub(super) fn action<'i>(
    compilers: &Compilers,
    script: &Script,
    command: &Command,
    maker: Maker,
) -> Attempt<PureAction<'i>> {
    let env = compilers.executor.env;
    let variable = |name: &str| script.variables.get(name).cloned().or_else(|| env.unwatched(name));
    let search_path = variable("PATH");
    let find = |name: &str| which::which_in(name, search_path.as_ref(), &compilers.executor.places.root).ok();
    let program = find(&command.program).ok_or_else(|| declined(format!("`{}` was not found", command.program)))?;

    let mut locators = BTreeMap::new();
    for name in OF_PARTS_PLACES.iter().chain(&["PATH", "LD_LIBRARY_PATH"]) {
        locators.extend(variable(name).map(|value| (name.to_string(), value)));
    }
    let mut parts = vec![program.clone()];
    // The same file may act by the name under which it is called.
    let mut description = files::name(&program);
    match maker {
        Maker::Toolkit if description == "cicc" => {
            let folder = variable("NVVMIR_LIBRARY_DIR").map_or(program.with_file_name("../libdevice"), PathBuf::from);
            parts.extend(Some(folder.join("libdevice.10.bc")).filter(|path| path.is_file()));
        }
        Maker::Toolkit => {}
        Maker::HostCompiler => {
            parts.extend(
                parts_of_host_compiler(compilers, &program, command, &locators)?.iter().filter_map(|name| find(name)),
            );
            description += compilers.processor;
        }
    }
    if is_script(&program) {
        // Nobody can tell what a script runs or reads, so it gets every variable, and what is known of the real compiler.
        locators.extend(env.names().filter_map(|name| Some((name.to_owned(), variable(name)?))));
        description += &match maker {
            Maker::Toolkit => script.release(),
            Maker::HostCompiler => Key::of(&compilers.nvcc.identity).hex(),
        };
    }
    for path in &parts {
        description += &compilers.executor.digest_of(path)?.hex();
    }

    let mut action = PureAction::new(PureTool { program, digest: Digest::of(description.as_bytes()), locators });
    let read = match maker {
        Maker::Toolkit => READ_BY_TOOLKIT.to_vec(),
        Maker::HostCompiler => [READ_BY_HOST_COMPILER, OF_LOCALE, &[CLOCK]].concat(),
    };
    for name in read {
        if let Some(value) = variable(name) {
            action = action.variable(name, value);
        }
    }
    Ok(action)
}

/// The compiler proper and the assembler, each as a path or as a name on `PATH`.
fn parts_of_host_compiler(
    compilers: &Compilers,
    program: &Path,
    command: &Command,
    locators: &BTreeMap<String, String>,
) -> Result<Vec<String>> {
    let executor = compilers.executor;
    let ask = |part: &str| {
        let mut question = executor.env.command(program);
        question.envs(locators).args(&command.arguments).arg(format!("-print-prog-name={part}"));
        Ok(process::capture(&mut question)?.stdout.trim_end().to_owned())
    };
    let folders = Vec::from_iter(command.arguments.iter().filter(|argument| argument.starts_with("-B")));
    executor.cache.memoize(&(&compilers.nvcc.identity, program, folders), || Ok(vec![ask("cc1plus")?, ask("as")?]))
}

fn is_script(program: &Path) -> bool {
    let mut start = [0; 2];
    std::fs::File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}
