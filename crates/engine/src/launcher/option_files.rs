//! Spells out the files from which a compiler takes further arguments.

use cudagen_base::files;
use cudagen_config::flags::{Flags, Opt};
use cudagen_nvcc::attempt::{Attempt, declined};
use std::path::Path;

/// An option file may name itself.
const DEEPEST_NESTING: usize = 16;

pub(super) fn parse(words: Vec<String>, is_nvcc: bool) -> Flags {
    if is_nvcc { Flags::nvcc(words) } else { Flags::host(words) }
}

pub(super) fn expanded(mut flags: Flags, is_nvcc: bool, folder: &Path) -> Attempt<Flags> {
    for _ in 0..=DEEPEST_NESTING {
        match spelled_out(&flags, is_nvcc, folder)? {
            None => return Ok(flags),
            Some(words) => flags = parse(words, is_nvcc),
        }
    }
    Err(declined("its option files are nested too deeply"))
}

/// The arguments with each option file replaced by its content. Returns `None` if they name no such file.
fn spelled_out(flags: &Flags, is_nvcc: bool, folder: &Path) -> Attempt<Option<Vec<String>>> {
    let mut words = Vec::new();
    let mut has_file = false;
    for flag in flags.iter() {
        let names = match flag.arguments[0].strip_prefix('@') {
            Some(name) if !is_nvcc => vec![name.to_owned()],
            _ if is_nvcc && flag.option == Opt::OptionsFile && !flag.values.is_empty() => flag.values.clone(),
            _ => {
                words.extend(flag.arguments.iter().cloned());
                continue;
            }
        };
        has_file = true;
        for name in names {
            let text = String::from_utf8(files::read(&folder.join(&name))?).ok();
            let split = text
                .filter(|text| is_read_as_by_a_shell(text, is_nvcc))
                .and_then(|text| shlex::split(&text.replace('\r', "")));
            words.extend(split.ok_or_else(|| declined(format!("the quoting in {name} is not understood")))?);
        }
    }
    Ok(has_file.then_some(words))
}

/// Each compiler has rules of its own for backslashes, and nvcc keeps the quotes in a macro's value or a list.
fn is_read_as_by_a_shell(text: &str, is_nvcc: bool) -> bool {
    let quotes_only_folders = || {
        let pieces: Vec<_> = text.split('"').collect();
        let is_folder =
            |before: &str| ["-I", "-isystem", "-isystem="].iter().any(|end| before.trim_end().ends_with(end));
        pieces.chunks_exact(2).all(|pair| is_folder(pair[0]) && !pair[1].contains(','))
    };
    !text.contains(['\\', '#'])
        && (cfg!(windows) || !text.contains('\r'))
        && (!is_nvcc || !text.contains('\'') && quotes_only_folders())
}
