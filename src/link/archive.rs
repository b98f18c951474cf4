//! Makes static libraries, and reads their symbols and members.

use super::elf::Elf;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::exec::{Action, Executor, Tool};
use crate::toolchain::Target;
use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

/// Makes the archive anew each time, so that a removed source leaves nothing behind in it.
pub(crate) fn create(executor: &Executor, target: &Target, objects: &[&Path], output: &Path) -> Result<()> {
    // The `cc` crate reads these itself. Reading them here has Cargo watch them.
    target.variable(executor.env, "AR");
    let archiver = target.cc().try_get_archiver().map_err(|error| {
        Error::new(ErrorKind::Tool, format!("found no archiver for {}: {error}", target.triple))
            .fix("install binutils, or name one in AR")
            .caused_by(error)
    })?;
    let tool = Tool::simple(archiver.get_program());
    let action = Action::new(&tool).args(archiver.get_args().map(|argument| argument.to_string_lossy()));
    let action = if target.is_msvc() {
        action.arg("-nologo").scratch_arg("-out:", "archive")
    } else {
        action.output("crsD", "archive")
    };
    let action = action.args(objects.iter().map(|path| path.to_string_lossy()));
    let made = executor.run_quick(&action, "could not make the static library")?;
    files::write_with(output, |file| io::copy(&mut std::fs::File::open(made.scratch.path("archive"))?, file).map(drop))
}

/// The symbols that an archive defines, from its index: a count, that many offsets, then the names.
pub(crate) fn symbols(archive: &Path) -> Vec<String> {
    let read = || {
        let (mut file, mut header) = (std::fs::File::open(archive).ok()?, [0; 68]);
        file.read_exact(&mut header).ok()?;
        if !header[8..].starts_with(b"/ ") {
            return None;
        }
        let mut index = Vec::new();
        file.take(decimal(&header[56..66])? as u64).read_to_end(&mut index).ok()?;
        let count = u32::from_be_bytes(*index.first_chunk()?) as usize;
        Some(String::from_utf8_lossy(index.get(4 + 4 * count..)?).split_terminator('\0').map(str::to_owned).collect())
    };
    read().unwrap_or_default()
}

const MAGIC: &[u8] = b"!<arch>\n";
const THIN_MAGIC: &[u8] = b"!<thin>\n";
const HEADER: usize = 60;

/// One file in an archive of the GNU format.
#[derive(Clone)]
pub(crate) struct Member<'a> {
    /// The start of its header, up to the size.
    header: Cow<'a, [u8]>,
    pub content: Cow<'a, [u8]>,
}

impl Member<'_> {
    /// A member that is known only by its number.
    pub(super) fn numbered(number: usize, content: Vec<u8>) -> Self {
        Self { header: header(&format!("{number}.o/")).into_bytes().into(), content: content.into() }
    }

    pub(super) fn with_content(&self, content: Vec<u8>) -> Self {
        Self { header: self.header.clone(), content: content.into() }
    }

    /// Whether it is a file, and not the archive's table of long names.
    pub fn is_file(&self) -> bool {
        !self.header.starts_with(b"// ")
    }

    /// Appends it to an archive that started with an [`index`] of the same members.
    pub(super) fn write_to(&self, archive: &mut impl Write) -> io::Result<()> {
        archive.write_all(&[&self.header[..], format!("{:<10}`\n", self.content.len()).as_bytes()].concat())?;
        archive.write_all(&self.content)?;
        archive.write_all(&b"\n"[..self.content.len() % 2])
    }
}

/// The members of an archive, without its index. Returns `None` for a thin archive, and for what is no archive.
pub(crate) fn members(archive: &[u8]) -> Option<Vec<Member<'_>>> {
    let (mut rest, mut members) = (archive.strip_prefix(MAGIC)?, Vec::new());
    while !rest.is_empty() {
        let (header, after) = rest.split_at_checked(HEADER)?;
        let size = decimal(&header[48..58])?;
        let content = after.get(..size)?.into();
        if !header.starts_with(b"/ ") && !header.starts_with(b"/SYM64/") {
            members.push(Member { header: header[..48].into(), content });
        }
        rest = after.get(size.next_multiple_of(2)..).unwrap_or_default();
    }
    Some(members)
}

fn decimal(field: &[u8]) -> Option<usize> {
    std::str::from_utf8(field).ok()?.trim().parse().ok()
}

fn header(name: &str) -> String {
    format!("{name:<16}{:<12}{:<6}{:<6}{:<8}", 0, 0, 0, 644)
}

/// The files that a thin archive names in place of holding them. Returns `None` for any other file.
pub(crate) fn thin_members(path: &Path) -> Option<Vec<PathBuf>> {
    let (mut file, mut magic) = (std::fs::File::open(path).ok()?, [0; THIN_MAGIC.len()]);
    file.read_exact(&mut magic).ok().filter(|()| magic == THIN_MAGIC)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    let (mut rest, mut names, mut paths) = (&bytes[..], &[][..], Vec::new());
    while let Some((header, after)) = rest.split_at_checked(HEADER) {
        rest = after;
        // Only the index and the table of names have their content in the archive.
        if let Some(start) = decimal(&header[1..15]) {
            let name = names.get(start..)?.split(|byte| *byte == b'\n').next()?.strip_suffix(b"/")?;
            paths.push(path.with_file_name("").join(std::str::from_utf8(name).ok()?));
        } else {
            let size = decimal(&header[48..58])?;
            names = after.get(..size)?;
            rest = after.get(size.next_multiple_of(2)..).unwrap_or_default();
        }
    }
    Some(paths)
}

/// An archive's bytes. Those of a thin archive are given its members, so that they can be put in any folder.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    match thin_members(path) {
        Some(members) => of_objects(path, members.iter().map(|member| files::read(member)).collect::<Result<_>>()?),
        None => files::read(path),
    }
}

/// The bytes of an archive of these ELF objects. `path` names it in the error.
pub(super) fn of_objects(path: &Path, objects: Vec<Vec<u8>>) -> Result<Vec<u8>> {
    let members =
        Vec::from_iter(objects.into_iter().enumerate().map(|(number, bytes)| Member::numbered(number, bytes)));
    let mut bytes = index(members.iter().cloned().map(Some)).ok_or_else(|| {
        Error::new(ErrorKind::Link, format!("{} holds more than 4 GB, or a file that is no ELF object", path.display()))
            .fix("make it an ordinary archive, without `ar`'s `T` or `--thin`")
    })?;
    members
        .iter()
        .try_for_each(|member| member.write_to(&mut bytes))
        .map_err(|error| files::failed("read", path, error))?;
    Ok(bytes)
}

/// The start of an archive of these ELF objects, up to its first member.
///
/// Returns `None` if a member is `None`, or if the archive would exceed the format's 4 GB.
pub(super) fn index<'a>(members: impl Iterator<Item = Option<Member<'a>>>) -> Option<Vec<u8>> {
    let (mut offsets, mut names, mut length) = (Vec::new(), Vec::new(), 0);
    for member in members {
        let member = member?;
        if member.is_file() {
            for symbol in Elf::parse(&member.content)?.symbols.iter().filter(|symbol| symbol.is_offered()) {
                offsets.push(length);
                names.extend_from_slice(symbol.name.as_bytes());
                names.push(0);
            }
        }
        length += HEADER + member.content.len().next_multiple_of(2);
    }
    names.resize(names.len().next_multiple_of(2), 0);
    let index_size = 4 + 4 * offsets.len() + names.len();
    let start = MAGIC.len() + HEADER + index_size;

    let mut archive = Vec::with_capacity(start);
    archive.extend_from_slice(MAGIC);
    archive.extend_from_slice(format!("{}{index_size:<10}`\n", header("/")).as_bytes());
    for number in std::iter::once(offsets.len()).chain(offsets.iter().map(|offset| start + offset)) {
        archive.extend_from_slice(&u32::try_from(number).ok()?.to_be_bytes());
    }
    archive.extend_from_slice(&names);
    Some(archive)
}
