//! What the phases do in another way where the host compiler is cl.exe.
//!
//! Its headers and its own parts are not known one by one, so it runs on this machine, and is never a pure action.

use super::host_compiler::{CODE_FILE, Compiled, HostCode, STUB_FILE, UNKNOWN_FORM};
use super::job::Job;
use super::preprocess::Half;
use cudagen_base::environment::Environment;
use cudagen_base::files;
use cudagen_exec::{Scratch, spelling};
use cudagen_nvcc::attempt::{Attempt, declined};
use cudagen_nvcc::stage::Stage;
use cudagen_nvcc::tools::cicc::FATBIN_FILE;
use cudagen_nvcc::tools::script::Command;
use cudagen_nvcc::{diagnostics, implicit, tools};
use std::path::Path;

const OBJECT_FILE: &str = "unit.obj";

/// The options that take a value, which may be the next argument.
const WITH_VALUE: &[&str] = &["D", "U", "I", "FI", "external:I"];
/// Whole options that have cl.exe read and write nothing but its sources, a plain object and its debug information.
#[rustfmt::skip]
const KNOWN: &[&str] = &[
    "E", "TP", "nologo", "bigobj", "utf-8", "Z7", "Zi", "Zo", "Zo-", "Zf", "Zl", "FS", "FC", "J", "Brepro", "Gd", "Gm-",
    "GL-", "sdl", "sdl-", "X", "fPIC", "JMC", "JMC-", "analyze-", "experimental:external", "experimental:preprocessor",
];
/// The starts of more such options.
#[rustfmt::skip]
const KNOWN_STARTS: &[&str] = &[
    "EH", "MD", "MT", "MP", "O", "W", "w", "Zc:", "Zm", "Zp", "Fd", "GR", "GS", "GF", "Gy", "Gw", "RTC", "std:", "permissive",
    "fp:", "arch:", "favor:", "guard:", "volatile:", "vm", "openmp", "Qspectre", "external:", "diagnostics:",
    "errorReport", "source-charset:", "execution-charset:", "validate-charset", "constexpr:", "d2FH4",
];

/// Declines a command with any other option, be it in the variables that cl.exe reads.
pub(super) fn check(command: &Command, env: &Environment) -> Attempt<()> {
    let mut arguments = command.arguments.iter().cloned().chain(implicit::options_of_msvc(env));
    while let Some(argument) = arguments.next() {
        let name = argument.strip_prefix(['-', '/']).unwrap_or_default();
        if WITH_VALUE.contains(&name) {
            arguments.next();
        } else if !KNOWN.contains(&name) && !WITH_VALUE.iter().chain(KNOWN_STARTS).any(|start| name.starts_with(start))
        {
            return Err(declined(format!("cl.exe gets `{argument}`, which is not known to mean the same in phases")));
        }
    }
    Ok(())
}

/// nvcc's command for preprocessing, which writes to the file after `-Fi` in place of its standard output.
pub(super) fn to_file(mut command: Command) -> Command {
    // These change no text, and some name a file that differs between targets.
    let is_for_code = |name: &str| ["Z7", "Zi", "FS"].contains(&name) || name.starts_with("Fd");
    command.arguments.retain(|argument| !argument.strip_prefix(['-', '/']).is_some_and(is_for_code));
    for argument in command.arguments.iter_mut().filter(|argument| *argument == "-E") {
        *argument = "-P".into();
    }
    command
}

/// The text in gcc's form, with the project's files under relative names, as far as no code records them.
pub(super) fn normalised(job: &Job, text: &str, scratch: &Scratch, half: Half) -> String {
    let is_for_host = matches!(half, Half::Host);
    let records_places = !is_for_host && job.debug_info.records_places();
    cudagen_cpp::msvc::normalised(text, &|file: &Path| {
        let whole = files::tidy(&job.root().join(file));
        let name = match () {
            _ if scratch.holds(&whole) => job.root().join(files::name(&whole)),
            _ if records_places => whole.clone(),
            _ => files::relative(&whole, job.root()),
        };
        // cudafe++ garbles a name that is not ASCII, so the host's text gets the 8.3 form.
        let is_respelled = is_for_host && !name.as_os_str().is_ascii() && !job.is_system(&whole);
        files::with_slashes(&if is_respelled { spelling::of_path(&job.root().join(name)) } else { name })
    })
}

/// Compiles translated code, which includes its stub as nvcc's own does.
pub(super) fn compile(job: &Job, command: &Command, host: &HostCode) -> Attempt<Compiled> {
    let stub = host.stub.for_host().ok_or_else(|| declined(UNKNOWN_FORM))?;
    let tool = job.tools.local_tool(command);
    let action = (job.tools.local_action(&tool))
        .unlisted_input(FATBIN_FILE, host.stub.registration().into_bytes())
        .unlisted_input(STUB_FILE, host.named(&stub).into_bytes())
        .input(CODE_FILE, host.named(host.code).into_bytes())
        .scratch_arg("-Fo", OBJECT_FILE);
    let step = Stage::CompileHost.of(job.source());
    let outputs = tools::succeeded(job.executor.run(&action, &step), &step)?;
    Ok(Compiled { object: outputs.bytes(OBJECT_FILE)?, printed: diagnostics::without_echoes(&outputs.printed) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use cudagen_base::shell::Shell;

    fn verdict(line: &str, variable: &str) -> Attempt<()> {
        let command = Command { program: "cl.exe".into(), arguments: Shell::Windows.split(line).unwrap() };
        check(&command, &Environment::new([("_CL_", variable)], "/".into()))
    }

    #[test]
    fn only_options_that_are_known_pass() {
        verdict(r#"-nologo -E -TP -EHsc /MD /Z7 -O2 -I"in c" -D "A=b" -FI x.h /std:c++17 -Fda\b.pdb -FS"#, "/W4")
            .unwrap();
        for unknown in ["/GL", "/Yustdafx.h", "/FAs", "/showIncludes", "/fsanitize=address", "@more.rsp", "/ZI", "/EP"]
        {
            assert!(verdict(unknown, "").is_err() && verdict("-E", unknown).is_err(), "{unknown}");
        }
    }
}
