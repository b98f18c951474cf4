//! Has the host compiler make an object of translated code, in a pure action.
//!
//! The code itself is preprocessed already, but it includes its stub and a header of the runtime. Those are preprocessed
//! first, so that the action needs no other header.

use super::debug_paths::{self, DebugPaths};
use super::job::Job;
use super::stub::{Stub, UNNAMED_SUFFIX};
use cudagen_base::{files, search};
use cudagen_cpp::marker::Marker;
use cudagen_exec::{PureAction, WORKING_FOLDER};
use cudagen_nvcc::attempt::{Attempt, declined};
use cudagen_nvcc::stage::Stage;
use cudagen_nvcc::tools::cicc::FATBIN_FILE;
use cudagen_nvcc::tools::folders::Folders;
use cudagen_nvcc::tools::script::Command;
use cudagen_nvcc::{implicit, tools};
use std::path::{Path, PathBuf};

pub(super) const STUB_FILE: &str = "unit.stub.c";
pub(super) const CODE_FILE: &str = "unit.cpp";
const OBJECT_FILE: &str = "unit.o";
pub(super) const UNKNOWN_FORM: &str = "nvcc's host code has an unknown form";
/// Stands before and after each `#include`, so that its text can be found again.
const BOUNDARY: &str = "__cudagen_boundary\n";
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
    /// The end of the unnamed namespace's name, unless the object is to have a placeholder.
    pub namespace: Option<String>,
    /// The files that the code was made of.
    pub read: &'a [PathBuf],
    /// The folders for which the code has placeholders.
    pub hidden: &'a Folders,
    pub shows_paths: bool,
    pub leaves_room_for_paths: bool,
}

impl HostCode<'_> {
    /// Gives the unnamed namespace its name in a text, if the compiler is to know that.
    pub fn named(&self, text: &str) -> String {
        self.namespace.as_ref().map_or_else(|| text.to_owned(), |name| search::replace(text, UNNAMED_SUFFIX, name))
    }
}

pub(super) struct Compiled {
    pub object: Vec<u8>,
    pub printed: String,
}

/// The command without this checkout's folders. A map of paths has done its work unless the object still shows them.
pub(super) fn portable(command: &Command, hidden: &Folders, shows_paths: bool) -> Command {
    let kept = command.arguments.iter().filter(|word| shows_paths || !implicit::maps_paths(word));
    Command { program: command.program.clone(), arguments: kept.map(|word| hidden.hidden(word)).collect() }
}

pub(super) fn compile(job: &Job, command: &Command, host: &HostCode) -> Attempt<Compiled> {
    let included = preprocess_included(job, command, host)?;
    let mut own = portable(&without_header_options(command), host.hidden, host.shows_paths);
    own.arguments.push("-nostdinc".into());
    if host.leaves_room_for_paths {
        own.arguments.extend(debug_paths::options());
    } else if command.arguments.iter().any(|argument| implicit::records_folder(argument)) {
        let folder = DebugPaths::new(job, command).recorded_folder();
        own.arguments.push(format!("-fdebug-prefix-map={WORKING_FOLDER}={folder}"));
    }
    // The files include each other as nvcc's own do, because that decides which of them get warnings.
    let mut action = job.tools.host_compiler_action(&own)?;
    for Included { name, text } in included {
        action = action.unlisted_input(&name, host.named(&text).into_bytes());
    }
    let action = action.input(CODE_FILE, host.named(host.code).into_bytes()).output("-o", OBJECT_FILE);
    let step = Stage::CompileHost.of(job.source()).guessed_at(Stage::CompileHost.guess(&action));
    let mut result = job.tools.execute(&with_quoted_files(action, job, host), &step)?;
    Ok(Compiled { object: result.take(OBJECT_FILE), printed: result.printed })
}

/// A file that the code includes, with its own headers spelled out.
struct Included {
    name: String,
    text: String,
}

/// Each file is read under the macros that the code has defined by then, and keeps the definitions of its own.
fn preprocess_included(job: &Job, command: &Command, host: &HostCode) -> Attempt<Vec<Included>> {
    let unknown = || declined(UNKNOWN_FORM);
    let mut names = Vec::new();
    let mut directives = String::new();
    let lines = directives_of(host.code);
    for &line in &lines {
        match line.strip_prefix("#include") {
            Some(name) => {
                let name = name.trim().strip_prefix('"').and_then(|name| name.strip_suffix('"'));
                names.push(name.filter(|name| !names.contains(name)).ok_or_else(unknown)?);
                directives.extend([BOUNDARY, line, BOUNDARY]);
            }
            None => directives += line,
        }
    }
    let arguments = command.arguments.iter().filter(|word| !word.starts_with("-g") || word.starts_with("-gcc"));
    let arguments = arguments.map(|word| if word == "-c" { "-E".into() } else { word.clone() }).collect();
    let tool = job.tools.local_tool(&Command { program: command.program.clone(), arguments });
    let action = (job.tools.local_action(&tool))
        .arg("-dD")
        .args((host.speed == StubSpeed::QuickToCompile).then_some("-D__CUDAGEN_QUICK_STUBS"))
        .unlisted_input(FATBIN_FILE, host.stub.registration().into_bytes())
        .unlisted_input(STUB_FILE, host.stub.for_host().ok_or_else(unknown)?.into_bytes())
        .input(CODE_FILE, directives.into_bytes())
        .output("-o", "text");
    let step = Stage::PreprocessStub.of(job.source());
    let outputs = tools::succeeded(job.executor.run_unreported(&action), &step)?;
    let text = search::replace(&outputs.text("text")?, &outputs.scratch.argument(""), "");
    let pieces = Vec::from_iter(text.split(BOUNDARY).skip(1).step_by(2));
    if pieces.len() != names.len() || !names.contains(&STUB_FILE) {
        return Err(unknown());
    }
    let included = |(name, piece): (&str, &str)| {
        let mut text = as_own_file(piece).ok_or_else(unknown)?;
        if name == STUB_FILE {
            // Preprocessing has removed the tests of the code's own macros, which would now count as unused.
            for definition in lines.iter().filter_map(|line| line.strip_prefix("#define ")) {
                text.extend(["#ifdef ", definition.split(['(', ' ', '\n']).next().unwrap_or_default(), "\n#endif\n"]);
            }
        }
        Ok(Included { name: name.to_owned(), text: host.hidden.hidden_in_text(text) })
    };
    names.into_iter().zip(pieces).map(included).collect()
}

/// What the preprocessor made of one `#include`, without the markers that enter the file and leave it.
fn as_own_file(piece: &str) -> Option<String> {
    let lines = Vec::from_iter(piece.split_inclusive('\n'));
    let entry = lines.iter().position(|line| Marker::parse(line).is_some_and(|marker| marker.is_entry))?;
    let is_exit = |marker: Marker| marker.is_return && marker.file == Some(CODE_FILE);
    let exit = lines.iter().rposition(|line| Marker::parse(line).is_some_and(is_exit))?;
    Some(lines[entry].replacen("\" 1", "\"", 1) + &lines.get(entry + 1..exit)?.concat())
}

/// The lines of translated code that define, test or include something.
fn directives_of(code: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for start in search::matches(code, "\n#") {
        let rest = &code[start + 1..];
        if !matches!(rest.as_bytes(), [b'#', b' ' | b'p' | b'l', ..]) {
            found.extend(rest.split_inclusive('\n').next());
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
        assert_eq!(directives_of(code).concat(), "#define A 1\n#ifdef A\n#endif\n#include \"s\"\n");
    }

    #[test]
    fn an_included_file_keeps_its_name_and_its_own_includes() {
        let inside = "#define A 1\n# 1 \"/b.h\" 1\n# 2 \"/a.h\" 2 3\n";
        let piece = format!("# 4 \"unit.cpp\"\n# 1 \"/a.h\" 1 3\n{inside}# 5 \"unit.cpp\" 2\n");
        assert_eq!(as_own_file(&piece).unwrap(), format!("# 1 \"/a.h\" 3\n{inside}"));
    }
}
