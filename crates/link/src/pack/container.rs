//! The file of a pack.
//!
//! It starts with the line `cudagen pack FORMAT`, and the rest is one LZMA2 stream. That holds a line of JSON with the
//! [`Contents`] and the `sizes` of their files, and then those files one after another.

use super::{Contents, failure, is_file_name, newer_format};
use crate::entries::Entry;
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, Result};
use cudagen_base::files;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

const FORMAT: u32 = 1;
const MAGIC: &str = "cudagen pack ";
pub const DICTIONARY: u32 = 32 << 20;
/// No program links more than 2 GB of code, so these leave room for any module.
pub const MOST_BYTES: u64 = 2 << 30;
pub const MOST_UNPACKED_BYTES: u64 = 8 << 30;
const MOST_HEADER_BYTES: u64 = 16 << 20;

/// The first line of a pack.
pub fn signature() -> String {
    format!("{MAGIC}{FORMAT}\n")
}

fn damaged(how: impl std::fmt::Display) -> Error {
    failure(format!("it is damaged: {how}"))
}

/// Replaces `folder` with the pack's files. The folder stays as it is unless all of them could be written.
pub(super) fn unpack(pack: &Path, folder: &Path) -> Result<Contents> {
    let staging = files::temporary_dir(&folder.with_file_name(""))?;
    let new = staging.path().join("new");
    let file = File::open(pack).map_err(|error| files::failed("read", pack, error))?;
    files::create_dir(&new)?;
    let mut contents = read(&mut BufReader::new(file), &mut |name| Ok(Box::new(File::create_new(new.join(name))?)))?;
    files::remove_dir(folder)?;
    std::fs::rename(&new, folder).map_err(|error| files::failed("write", folder, error))?;
    for path in contents.paths_mut() {
        *path = folder.join(&path);
    }
    Ok(contents)
}

/// Gives the place to write the file of this name to.
pub(crate) type Create<'a> = &'a mut dyn FnMut(&Path) -> io::Result<Box<dyn Write>>;

pub fn read(input: &mut dyn BufRead, create: Create) -> Result<Contents> {
    match line(input, 64)?.strip_prefix(MAGIC).and_then(|number| number.parse::<u32>().ok()) {
        Some(FORMAT) => read_stream(&mut BufReader::new(lzma_rust2::Lzma2Reader::new(input, DICTIONARY, None)), create),
        Some(other) => Err(newer_format(other, FORMAT)),
        None => Err(failure("it is not a pack")),
    }
}

/// Reads what the compressed stream holds.
pub fn read_stream(input: &mut dyn BufRead, create: Create) -> Result<Contents> {
    let header = jzon::parse(&line(input, MOST_HEADER_BYTES)?).map_err(damaged)?;
    let sizes: Option<Vec<u64>> = header["sizes"].members().map(jzon::JsonValue::as_u64).collect();
    let (mut contents, sizes) = (Contents::from_json(&header).zip(sizes))
        .filter(|(contents, sizes)| contents.files.len() == sizes.len())
        .ok_or_else(|| damaged("its list of files cannot be read"))?;
    check_names(&mut contents)?;
    if sizes.iter().fold(0, |sum: u64, size| sum.saturating_add(*size)) > MOST_UNPACKED_BYTES {
        return Err(failure(format!("it would unpack to over {} GiB", MOST_UNPACKED_BYTES >> 30)));
    }
    let mut buffer = vec![0; 1 << 16];
    for (name, mut left) in contents.files.iter().zip(sizes) {
        let unwritable = |error| files::failed("unpack", name, error);
        let mut file = create(name).map_err(unwritable)?;
        while left > 0 {
            let piece = &mut buffer[..left.min(1 << 16) as usize];
            input.read_exact(piece).map_err(damaged)?;
            file.write_all(piece).map_err(unwritable)?;
            left -= piece.len() as u64;
        }
    }
    match input.read(&mut buffer).map_err(damaged)? {
        0 => Ok(contents),
        _ => Err(damaged("it holds more than it lists")),
    }
}

fn line(input: &mut dyn BufRead, most: u64) -> Result<String> {
    let mut bytes = Vec::new();
    input.take(most).read_until(b'\n', &mut bytes).map_err(damaged)?;
    Ok(files::text(bytes).trim_end().to_owned())
}

fn check_names(contents: &mut Contents) -> Result<()> {
    let refuse = |path: &Path| failure(format!("it names {path:?}, which is not a file in its own folder"));
    let listed = contents.files.iter().cloned().into_set();
    for path in contents.paths_mut() {
        if !path.to_str().is_some_and(is_file_name) || !listed.contains(path) {
            return Err(refuse(path));
        }
    }
    for entry in &contents.link {
        match entry {
            Entry::Search(path) | Entry::RunPath(path) => return Err(refuse(path)),
            Entry::Shared(path) if !path.to_str().is_some_and(is_file_name) => return Err(refuse(path)),
            Entry::Toolkit(name) if !is_file_name(name) => return Err(refuse(name.as_ref())),
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(name: &str, sizes: &str, data: &str) -> String {
        let header = format!(
            r#"{{"rust":{name:?},"files":[{name:?}],"link":[],"relocatable":[],"sources":[],"sizes":{sizes}}}"#
        );
        let read = read_stream(&mut format!("{header}\n{data}").as_bytes(), &mut |_| Ok(Box::new(io::sink())));
        read.map_or_else(|error| error.to_string(), |_| "whole".into())
    }

    #[test]
    fn a_stream_must_hold_what_it_lists_and_keep_to_its_folder() {
        assert_eq!(outcome("k.rs", "[2]", "ab"), "whole");
        for name in ["../k.rs", "/k.rs", "a/k.rs", r"a\k.rs", "C:k.rs", "..", ""] {
            assert!(outcome(name, "[2]", "ab").contains("not a file in its own folder"), "{name}");
        }
        assert!(outcome("k.rs", "[3]", "ab").contains("damaged"));
        assert!(outcome("k.rs", "[1]", "ab").contains("more than it lists"));
        assert!(outcome("k.rs", "[1, 1]", "ab").contains("list of files"));
        assert!(outcome("k.rs", "[9000000000]", "").contains("over 8 GiB"));
    }
}
