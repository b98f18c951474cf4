//! Keeps users' text as text on its way through nvcc.
//!
//! nvcc splits values at commas, reads backslashes, and hands the result to a shell inside
//! double quotes, where `$` and backquotes still act. nvcc.exe passes on what stands in quotes as it is.

use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::shell::Shell;
use std::path::Path;

/// Whether nvcc passes this on unchanged as an option's value.
pub fn survives_nvcc(text: &str) -> bool {
    let special: &[char] = if cfg!(windows) { &[',', '"', '%'] } else { &[',', '"', '\'', '\\', '$', '`'] };
    !text.contains(special) && !text.contains(char::is_control) && !text.ends_with('\\')
}

/// The nvcc argument that makes the host compiler get exactly `word`.
pub fn for_host_compiler(word: &str) -> String {
    let value = match Shell::HOST {
        Shell::Posix => Shell::Posix.quote(word).replace('\\', r"\\").replace(',', r"\,").replace('"', "\\\""),
        Shell::Windows if survives_nvcc(word) => Shell::Windows.quote(word),
        // nvcc.exe takes a quote after a backslash for an escaped one, however many backslashes there are.
        Shell::Windows if word.starts_with("-I") && word.ends_with('\\') => {
            Shell::Windows.in_quotes(&format!("{word}."))
        }
        Shell::Windows => Shell::Windows.in_quotes(word),
    };
    format!("-Xcompiler={value}")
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
    let runs_something = cfg!(unix) && ["`", "$(", "${", "$["].iter().any(|text| whole.contains(text));
    if text.contains(special) || text.contains(char::is_control) || runs_something {
        let summary = format!("nvcc cannot compile {whole:?}, because it hands the path to a shell");
        let characters = if cfg!(windows) { "`%`" } else { "`$`, backquotes, double quotes, backslashes" };
        return Err(Error::new(ErrorKind::Input, summary)
            .fix(format!("rename it, leaving out {characters} and bytes that are not UTF-8")));
    }
    // Bindings and packs record this text, and must be the same on every system. cl.exe takes `//host` for an option.
    let text = if path.is_relative() { files::with_slashes(path) } else { text.to_owned() };
    Ok(if text.starts_with(['-', '@']) { format!("./{text}") } else { text })
}
