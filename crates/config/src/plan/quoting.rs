//! Keeps users' text as text on its way through nvcc.
//!
//! nvcc splits values at commas, reads backslashes, and hands the result to a shell inside
//! double quotes, where `$` and backquotes still act.

use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::shell::Shell;
use std::path::Path;

/// Whether nvcc passes this on unchanged as an option's value.
pub fn survives_nvcc(text: &str) -> bool {
    let special: &[char] = if cfg!(windows) { &[',', '"', '%'] } else { &[',', '"', '\'', '\\', '$', '`'] };
    !text.contains(special) && !text.contains(char::is_control)
}

/// The nvcc argument that makes the host compiler get exactly `word`.
pub fn for_host_compiler(word: &str) -> String {
    let quoted = if cfg!(windows) { word.to_owned() } else { Shell::Posix.quote(word).replace('\\', r"\\") };
    let escaped = quoted.replace(',', r"\,").replace('"', "\\\"");
    if cfg!(windows) && word.contains(' ') {
        format!("-Xcompiler=\"{escaped}\"")
    } else {
        format!("-Xcompiler={escaped}")
    }
}

/// Preprocessor options in nvcc's own form where all survive it. Mixing forms would change their order.
pub fn for_preprocessor(options: Vec<String>) -> Vec<String> {
    if options.iter().all(|option| survives_nvcc(option)) {
        return options;
    }
    options.iter().map(|option| for_host_compiler(option)).collect()
}

/// A source's path as nvcc's input, for which there is no way to escape anything.
pub fn input(path: &Path, root: &Path) -> Result<String> {
    let text = path.to_str().unwrap_or("\0");
    let special: &[char] = if cfg!(windows) { &['"', '%'] } else { &['"', '\\', '$', '`'] };
    // nvcc also puts the absolute path in a command, but there only what the shell runs or rejects matters.
    let whole = root.join(path).to_string_lossy().into_owned();
    let runs_something = ["`", "$(", "${", "$["].iter().any(|text| whole.contains(text));
    if text.contains(special) || text.contains(char::is_control) || runs_something {
        return Err(Error::new(
            ErrorKind::Input,
            format!("nvcc cannot compile {whole:?}, because it hands the path to a shell"),
        )
        .fix("rename it, leaving out `$`, backquotes, double quotes, backslashes and bytes that are not UTF-8"));
    }
    Ok(if text.starts_with(['-', '@']) { format!("./{text}") } else { text.to_owned() })
}
