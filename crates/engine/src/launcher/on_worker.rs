//! Has a worker compile a C or C++ source, in a copy of the files that the preprocessor read here.
//!
//! Preprocessed text would be simpler to send, but the compiler warns of other things in it. The copy could give another
//! text than the real files do, as through `__has_include`. So a worker also preprocesses it, and the texts are compared.

use super::job::Job;
use super::plain::Task;
use super::preprocessed::{Outline, Preprocessed};
use super::sharing::SEARCH_OPTIONS;
use crate::phases::object::Object;
use cudagen_base::{files, search};
use cudagen_config::flags::Flag;
use cudagen_config::variables::HEADER_VARIABLES;
use cudagen_cpp::marker::Marker;
use cudagen_exec::PureAction;
use cudagen_exec::remote::{Delegated, Refusal};
use cudagen_nvcc::attempt::{Attempt, declined};
use cudagen_nvcc::implicit;
use cudagen_nvcc::tools::script::Command;
use std::path::Path;

/// The folder that stands for this machine's root.
const ROOT: &str = "cudagen-root";
const OUTPUT: &str = "cudagen-output";
/// gcc reads this before every source, but not with `-nostdinc`.
const IMPLICIT_HEADER: &str = "stdc-predef.h";
/// The starts of the `-f` options that are known to write no further file, which would stay on the worker.
#[rustfmt::skip]
const KNOWN_FEATURES: &[&str] = &[
    "no-", "PIC", "pic", "PIE", "pie", "visibility", "exceptions", "rtti", "openmp", "permissive", "common", "lax-",
    "function-sections", "data-sections", "stack-protector", "stack-clash-", "cf-protection", "omit-frame-pointer",
    "fast-math", "finite-math", "fp-", "unsafe-math", "trapping-math", "math-errno", "wrapv", "strict-", "unroll-",
    "inline", "tree-", "vectorize", "align-", "signed-char", "unsigned-char", "sized-deallocation", "tls-model",
    "asynchronous-unwind-tables", "unwind-tables", "diagnostics-color", "color-diagnostics", "message-length",
    "max-errors", "error-limit", "template-", "constexpr-", "coroutines", "macro-prefix-map", "file-prefix-map",
    "debug-prefix-map", "abi-version", "builtin", "merge-", "plt", "semantic-interposition", "trivial-auto-var-init",
];
/// The bytes of a source, and of its text with all headers, that the compiler gets through in a millisecond, roughly.
const SOURCE_PER_MILLISECOND: u64 = 40;
const TEXT_PER_MILLISECOND: u64 = 1500;

pub(super) enum Outcome {
    Compiled(Object),
    /// The source is to be compiled here. If that succeeds after a refusal, the worker is to blame.
    Kept(Option<Refusal>),
}

pub(super) fn compile(job: &Job, preprocessed: &Preprocessed) -> Attempt<Outcome> {
    let executor = job.executor;
    let source = &job.invocation.source;
    let own_bytes = executor.places.root.join(source).metadata().map_or(0, |file| file.len());
    let [text] = &preprocessed.texts[..] else { return Ok(Outcome::Kept(None)) };
    let guess = own_bytes / SOURCE_PER_MILLISECOND + text.len() as u64 / TEXT_PER_MILLISECOND;
    let step = job.step(Task::Compile).guessed_at(guess);
    if !executor.is_for_worker(&step) {
        return Ok(Outcome::Kept(None));
    }
    if preprocessed.outline.hides_macros && job.compiler.host.is_clang() {
        return Err(declined("clang may expand a macro in one of its pragmas, which no text shows"));
    }
    // With this, the executor cannot serve an object that it made of another text, as with yesterday's `__DATE__`.
    let action = in_copy(job, preprocessed)?.variable("CUDAGEN_TEXT", files::content_hash(text));
    let run = |option, step| executor.delegate(&action.clone().arg(option).output("-o", OUTPUT), step);
    let checking = job.step(Task::Preprocess);
    let (compiled, checked) = executor.jobs.join(guess, || run("-c", &step), || run("-E", &checking));
    let mut checked = match checked? {
        Delegated::Done(checked) => checked,
        Delegated::Refused(refusal) if refusal.lacks_file() => {
            return Err(declined("it includes a file by its absolute path"));
        }
        Delegated::Refused(refusal) => return Ok(Outcome::Kept(Some(refusal))),
        Delegated::Kept => return Ok(Outcome::Kept(None)),
    };
    if !is_same_text(text, &Outline::default().add(&checked.take(OUTPUT))) {
        return Err(declined("a copy of its headers gives another text"));
    }
    match compiled? {
        Delegated::Done(mut result) => {
            let bytes = result.take(OUTPUT);
            if search::find(&bytes, ROOT).is_some() {
                return Err(declined("its object records a path"));
            }
            let printed = result.printed.replace(ROOT, "");
            Ok(Outcome::Compiled(Object { bytes, printed, read: preprocessed.read.clone() }))
        }
        Delegated::Refused(refusal) => Ok(Outcome::Kept(Some(refusal))),
        Delegated::Kept => Ok(Outcome::Kept(None)),
    }
}

/// Where a path of this machine is in the copy.
fn copied(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    format!("{}{}", if path.has_root() { ROOT } else { "" }, path.display())
}

/// The compiler with the source and all its flags, but for the kind of output and its name.
fn in_copy(job: &Job, preprocessed: &Preprocessed) -> Attempt<PureAction<'static>> {
    let Job { executor, invocation, setup, .. } = job;
    let is_unknown = |argument: &&str| {
        argument.strip_prefix("-f").is_some_and(|name| !KNOWN_FEATURES.iter().any(|known| name.starts_with(known)))
    };
    if let Some(argument) = invocation.flags.arguments().find(is_unknown) {
        return Err(declined(format!("`{argument}` is not known")));
    }
    // Of several maps that fit a path, the compiler takes the last.
    let mut arguments = vec![format!("-fmacro-prefix-map={ROOT}="), "-nostdinc".into()];
    if job.compiler.host.is_gcc() && preprocessed.read.iter().any(|path| path.ends_with(IMPLICIT_HEADER)) {
        arguments.extend(["-include".into(), IMPLICIT_HEADER.into()]);
    }
    arguments.extend(invocation.flags.iter().flat_map(with_copied_path));
    let from_variables = Vec::from_iter(implicit::folders_of_variables(executor.env).iter().map(|it| files::tidy(it)));
    for folder in setup.header_folders.defaults.iter().filter(|folder| !from_variables.contains(folder)) {
        arguments.extend(["-isystem".into(), copied(folder)]);
    }
    let command = Command { program: job.tool.program.to_string_lossy().into_owned(), arguments };
    let mut action = job.compilers().host_compiler_action(&command)?.arg(copied(&invocation.source));
    for name in HEADER_VARIABLES {
        if let Some(list) = executor.env.unwatched(name) {
            action = action.variable(name, Vec::from_iter(list.split(':').map(copied)).join(":"));
        }
    }
    for path in &preprocessed.read {
        let content = files::read(&executor.places.root.join(path))?;
        // The default folders are known without the `..` by which the compiler may have reached them.
        for name in cudagen_base::distinct([copied(path), copied(files::tidy(path))]) {
            action = action.unlisted_input(&name, content.clone());
        }
    }
    Ok(action)
}

fn with_copied_path(flag: &Flag) -> Vec<String> {
    let mut arguments = flag.arguments.clone();
    if let Some(last) = arguments.last_mut() {
        let start = match flag.values.first() {
            Some(value) if SEARCH_OPTIONS.contains(&flag.option) && last.ends_with(value) => {
                Some(last.len() - value.len())
            }
            _ if implicit::maps_paths(last) => last.find('=').map(|at| at + 1),
            _ => None,
        };
        if let Some(start) = start.filter(|start| last[*start..].starts_with('/')) {
            last.insert_str(start, ROOT);
        }
    }
    arguments
}

/// Markers may differ in the flag that only says whether a system header is C, which means nothing on Linux.
fn is_same_text(here: &[u8], there: &[u8]) -> bool {
    fn without_c_flag(line: &[u8]) -> &[u8] {
        line.strip_suffix(b" 4").filter(|_| Marker::parse_bytes(line).is_some()).unwrap_or(line)
    }
    let lines = |text| <[u8]>::split(text, |byte| *byte == b'\n').map(without_c_flag);
    here == there || lines(here).eq(lines(there))
}

#[cfg(test)]
mod tests {
    use super::*;
    use cudagen_config::flags::Flags;

    #[test]
    fn only_the_absolute_paths_of_headers_and_of_maps_lead_into_the_copy() {
        let flags = Flags::host("-I/a -I b -isystem /c -include /d.h -DE=/e -ffile-prefix-map=/f=/g -O2".split(' '));
        let expected = "-I@/a -I b -isystem @/c -include @/d.h -DE=/e -ffile-prefix-map=@/f=/g -O2".replace('@', ROOT);
        assert_eq!(Vec::from_iter(flags.iter().flat_map(with_copied_path)).join(" "), expected);
    }

    #[test]
    fn a_header_must_be_the_systems_in_both_texts() {
        assert!(is_same_text(b"# 1 \"a\" 1 3\nint a;", b"# 1 \"a\" 1 3 4\nint a;"));
        assert!(!is_same_text(b"# 1 \"a\" 1\nint a;", b"# 1 \"a\" 1 3 4\nint a;"));
        assert!(!is_same_text(b"a = 3", b"a = 3 4"));
    }
}
