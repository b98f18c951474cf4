//! Has the host compiler make an object of translated code, in a pure action.
//!
//! The code itself is preprocessed already. Only its stub includes headers, so the stub is preprocessed first.

use super::job::Job;
use super::stub::Stub;
use crate::attempt::{Attempt, declined};
use crate::stage::Stage;
use crate::tools::cicc::FATBIN_FILE;
use crate::tools::folders::Folders;
use crate::tools::script::Command;
use crate::{implicit, tools};
use cudagen_base::{files, search};
use cudagen_exec::{PureAction, WORKING_FOLDER};
use std::path::{Path, PathBuf};

pub(super) const STUB_FILE: &str = "unit.stub.c";
const CODE_FILE: &str = "unit.cpp";
const OBJECT_FILE: &str = "unit.o";
/// The options that lead to headers. Each takes a path, which may be the next argument.
const HEADER_OPTIONS: &[&str] =
    &["-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-isysroot", "--sysroot"];

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum StubSpeed {
    Optimised,
    QuickToCompile,
}

pub(super) struct HostCode<'a> {
    pub code: &'a str,
    pub stub: &'a Stub,
    pub speed: StubSpeed,
    /// The files that the code was made of.
    pub read: &'a [PathBuf],
    /// The folders for which the code has placeholders.
    pub hidden: &'a Folders,
}

pub(super) struct Compiled {
    pub object: Vec<u8>,
    pub printed: String,
}

pub(super) fn with_hidden_folders(command: &Command, hidden: &Folders) -> Command {
    Command {
        program: command.program.clone(),
        arguments: command.arguments.iter().map(|word| hidden.hidden(word)).collect(),
    }
}

pub(super) fn compile(job: &Job, command: &Command, host: &HostCode) -> Attempt<Compiled> {
    let stub = preprocess_stub(job, command, host)?;
    let mut own = with_hidden_folders(&without_header_options(command), host.hidden);
    own.arguments.push("-nostdinc".into());
    if command.arguments.iter().any(|argument| implicit::records_folder(argument)) {
        own.arguments.push(format!("-fdebug-prefix-map={WORKING_FOLDER}={}", recorded_folder(job, command)));
    }
    // The two files include each other as nvcc's own do, because that decides which of them get warnings.
    let action = (job.tools.host_compiler_action(&own)?)
        .unlisted_input(STUB_FILE, stub.into_bytes())
        .input(CODE_FILE, host.code.as_bytes())
        .output("-o", OBJECT_FILE);
    let mut result = job.tools.execute(&with_quoted_files(action, job, host), &Stage::CompileHost.of(job.source()))?;
    Ok(Compiled { object: result.take(OBJECT_FILE), printed: result.printed })
}

/// The stub with its headers, under the macros that the code defines before it includes the stub.
fn preprocess_stub(job: &Job, command: &Command, host: &HostCode) -> Attempt<String> {
    let unknown = || declined("nvcc's host code has an unknown form");
    let include = format!("#include \"{STUB_FILE}\"\n");
    let directives = directives(host.code);
    if directives.matches("#include").count() != 1 || !directives.contains(&include) {
        return Err(unknown());
    }
    let arguments = command.arguments.iter().filter(|word| !word.starts_with("-g") || word.starts_with("-gcc"));
    let arguments = arguments.map(|word| if word == "-c" { "-E".into() } else { word.clone() }).collect();
    let tool = job.tools.local_tool(&Command { program: command.program.clone(), arguments });
    let action = (job.tools.local_action(&tool))
        .args((host.speed == StubSpeed::QuickToCompile).then_some("-D__CUDAGEN_QUICK_STUBS"))
        .unlisted_input(FATBIN_FILE, host.stub.registration().into_bytes())
        .unlisted_input(STUB_FILE, host.stub.for_host().ok_or_else(unknown)?.into_bytes())
        .input(CODE_FILE, directives.into_bytes())
        .output("-o", "text");
    let step = Stage::PreprocessStub.of(job.source());
    let outputs = tools::succeeded(job.executor.run_unreported(&action), &step)?;
    let text = search::replace(&outputs.text("text")?, &outputs.scratch.argument(""), "");
    // The compiler numbers the stub's first line itself, and returns to the code after its last.
    let entry = format!("# 1 \"{STUB_FILE}\" 1\n");
    let inside = text.split_once(&entry).and_then(|(_, rest)| rest.rsplit_once(&format!(" \"{CODE_FILE}\" 2")));
    let (inside, _) = inside.and_then(|(inside, _)| inside.rsplit_once("# ")).ok_or_else(unknown)?;
    Ok(host.hidden.hidden_in_markers(inside.to_owned()))
}

/// The lines of translated code that define, test or include something.
fn directives(code: &str) -> String {
    let mut found = String::new();
    for start in search::matches(code, "\n#") {
        let rest = &code[start + 1..];
        if !matches!(rest.as_bytes(), [b'#', b' ' | b'p' | b'l', ..]) {
            found += rest.split_inclusive('\n').next().unwrap_or_default();
        }
    }
    found
}

fn without_header_options(command: &Command) -> Command {
    let mut kept = Vec::new();
    let mut arguments = command.arguments.iter();
    while let Some(argument) = arguments.next() {
        if HEADER_OPTIONS.contains(&argument.as_str()) {
            arguments.next();
        } else if !HEADER_OPTIONS.iter().any(|option| argument.starts_with(option)) {
            kept.push(argument.clone());
        }
    }
    Command { program: command.program.clone(), arguments: kept }
}

/// The folder that the compiler would record if it ran in the project's, with the user's own prefix maps applied.
fn recorded_folder(job: &Job, command: &Command) -> String {
    // The compilers prefer this variable to the real path.
    let given = job.executor.env.raw("PWD").map(Path::new);
    let given = given.filter(|path| path.is_absolute() && path.canonicalize().ok() == job.root().canonicalize().ok());
    let folder = given.unwrap_or(job.root()).to_string_lossy();
    let mapped = |argument: &String| {
        let map =
            argument.strip_prefix("-fdebug-prefix-map=").or_else(|| argument.strip_prefix("-ffile-prefix-map="))?;
        let (old, new) = map.split_once('=')?;
        Some(format!("{new}{}", folder.strip_prefix(old)?))
    };
    command.arguments.iter().rev().find_map(mapped).unwrap_or_else(|| folder.to_string())
}

/// Declares the project's files that the code names by relative paths, from which the compiler quotes in its warnings.
fn with_quoted_files<'a>(mut action: PureAction<'a>, job: &Job, host: &HostCode) -> PureAction<'a> {
    for path in cudagen_base::distinct(host.read.iter().filter(|path| !job.is_system(path))) {
        let name = host.hidden.hidden(&path.to_string_lossy());
        let is_own = [CODE_FILE, STUB_FILE, OBJECT_FILE].contains(&files::name(path).as_str());
        if let Some(content) =
            (Path::new(&name).is_relative() && !is_own).then(|| files::read(&job.root().join(path)).ok()).flatten()
        {
            action = action.unlisted_input(&name, content);
        }
    }
    action
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_option_leads_the_pure_action_to_a_header() {
        let arguments =
            "-c -I/a -I /b -isystem /c -O2 -include d.h --sysroot=/e -DI".split(' ').map(str::to_owned).collect();
        assert_eq!(
            without_header_options(&Command { program: "cc".into(), arguments }).arguments,
            ["-c", "-O2", "-DI"]
        );
    }

    #[test]
    fn the_stub_is_preprocessed_under_the_codes_own_macros() {
        let code = "# 1 \"k.cu\"\n#pragma once\n#define A 1\nint a;\n#ifdef A\n#endif\n# 1\n#include \"s\"\n";
        assert_eq!(directives(code), "#define A 1\n#ifdef A\n#endif\n#include \"s\"\n");
    }
}
