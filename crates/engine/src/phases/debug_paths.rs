//! Keeps this machine's folders out of the host compiler's debug information, and writes them into the object afterwards.
//!
//! So checkouts and machines share their host code in the dev profile too. The compiler records each placeholder behind a
//! long filler, which leaves room for the real path in the same string, so that no offset changes.

use super::job::Job;
use cudagen_base::search;
use cudagen_binary::elf::edit;
use cudagen_exec::{Key, Step, WORKING_FOLDER};
use cudagen_nvcc::attempt::{Attempt, declined};
use cudagen_nvcc::tools::folders::{self, Folders};
use cudagen_nvcc::tools::script::Command;
use std::path::Path;

/// Longer paths are recorded as they are.
const ROOM: usize = 400;
const FILLER_START: &str = "/cudagen-room-for-a-path";
const OF_WORKING_FOLDER: &str = "@here@";
/// Only in these sections is a string reached by its offset, and so free to end early.
const STRING_SECTIONS: [&str; 2] = [".debug_str", ".debug_line_str"];

/// What a command's debug information says of paths.
pub(super) struct DebugPaths<'a> {
    /// The user's own prefix maps, each as its old and its new start. The last that fits counts.
    maps: Vec<(&'a str, &'a str)>,
    working_folder: String,
}

fn filler() -> String {
    format!("{FILLER_START:~<ROOM$}")
}

/// The options with which the compiler leaves room for each path.
pub(super) fn options() -> [String; 2] {
    let filler = filler();
    [
        format!("-fdebug-prefix-map={}={filler}{}", folders::MARK, folders::MARK),
        format!("-fdebug-prefix-map={WORKING_FOLDER}={filler}{OF_WORKING_FOLDER}"),
    ]
}

/// gcc notes the working folder in the second line of text that it preprocesses for debugging.
pub(super) fn without_working_folder(mut text: String) -> String {
    let start = text.find('\n').map_or(0, |end| end + 1);
    if let Some(line) = text[start..].split_inclusive('\n').next().filter(|line| line.ends_with("//\"\n")) {
        text.replace_range(start..start + line.len(), "");
    }
    text
}

impl<'a> DebugPaths<'a> {
    pub fn new(job: &Job, command: &'a Command) -> Self {
        // The compilers prefer this variable to the real path.
        let given = job.executor.env.raw("PWD").map(Path::new);
        let given =
            given.filter(|path| path.is_absolute() && path.canonicalize().ok() == job.root().canonicalize().ok());
        let map = |argument: &'a String| {
            let map =
                argument.strip_prefix("-fdebug-prefix-map=").or_else(|| argument.strip_prefix("-ffile-prefix-map="));
            map?.split_once('=')
        };
        let working_folder = given.unwrap_or(job.root()).to_string_lossy().into_owned();
        Self { maps: command.arguments.iter().filter_map(map).collect(), working_folder }
    }

    /// The folder that the compiler would record if it ran in the project's.
    pub fn recorded_folder(&self) -> String {
        let mapped = |(old, new): &(&str, &str)| Some(format!("{new}{}", self.working_folder.strip_prefix(old)?));
        self.maps.iter().rev().find_map(mapped).unwrap_or_else(|| self.working_folder.clone())
    }

    /// Whether the paths can be written in afterwards. Before DWARF 5, a line table holds them in a form that cannot shrink.
    pub fn can_be_restored(&self, job: &Job, command: &Command, hidden: &Folders) -> Attempt<bool> {
        // The compilers differ in how they apply the user's own maps, so that is left to them.
        if hidden.longest().max(self.working_folder.len()) >= ROOM || !self.maps.is_empty() {
            return Ok(false);
        }
        let arguments = command.arguments.iter().filter(|argument| argument.starts_with("-g")).cloned().collect();
        let command = Command { program: command.program.clone(), arguments };
        job.executor.cache.memoize_under(Key::of(&(&job.request.compilers.nvcc.identity, &command, ROOM)), || {
            let sample = format!("# 1 \"{}0@/sample.h\"\nint sample() {{ return 0; }}\n", folders::MARK);
            let action = job.tools.host_compiler_action(&command)?.args(options()).args(["-c", "-nostdinc"]);
            let action = action.input("sample.cpp", sample.into_bytes()).output("-o", "sample.o").without_package();
            let step = Step::new(job.source(), &ROOM, "preprocess a sample for the debug information".into());
            let mut object =
                job.tools.execute(&action, &step.in_phase("preprocess", None).guessed_at(0))?.take("sample.o");
            Ok(restore(&mut object, &|_| String::new()).is_some())
        })
    }

    pub fn restore(&self, object: &mut [u8], hidden: &Folders) -> Attempt<()> {
        let real =
            |text: &str| hidden.shown(&text.replace(&filler(), "")).replace(OF_WORKING_FOLDER, &self.working_folder);
        restore(object, &real).ok_or_else(|| declined("its debug information has paths in an unknown form"))
    }
}

/// Replaces each string that has a filler. Returns `None` if there is none to be seen, if one is elsewhere, or if a real
/// text is too long.
fn restore(object: &mut [u8], real: &dyn Fn(&str) -> String) -> Option<()> {
    search::find(object, FILLER_START)?;
    let ranges = Vec::from_iter(STRING_SECTIONS.iter().filter_map(|name| edit::section_range(object, name)));
    for range in ranges {
        let section = object.get_mut(range)?;
        let mut done = 0;
        while let Some(at) = search::find(&section[done..], FILLER_START) {
            let start = section[..done + at].iter().rposition(|byte| *byte == 0).map_or(0, |end| end + 1);
            done = start + search::find(&section[start..], "\0")?;
            let text = real(str::from_utf8(&section[start..done]).ok()?);
            section[start..done].fill(0);
            section[start..done].get_mut(..text.len())?.copy_from_slice(text.as_bytes());
        }
    }
    search::find(object, FILLER_START).is_none().then_some(())
}
