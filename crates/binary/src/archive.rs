//! Reads the symbols and the members of static libraries, and writes them in the GNU format, which link.exe reads too.

use super::relocatable::Relocatable;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use object::ReadCache;
use object::archive::{Header, MAGIC};
use object::read::archive::ArchiveFile;
use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The longest name that fits a member's header, before the slash that ends it.
const LONGEST_SHORT_NAME: usize = 15;

/// One file in an archive.
pub struct Member<'a> {
    pub name: &'a [u8],
    pub content: &'a [u8],
}

/// The symbols that an archive defines. Only its index is read.
pub fn symbols(path: &Path) -> Vec<String> {
    let read = || {
        let file = ReadCache::new(File::open(path).ok()?);
        let mut names = Vec::new();
        for symbol in ArchiveFile::parse(&file).ok()?.symbols().ok()?? {
            names.push(String::from_utf8_lossy(symbol.ok()?.name()).into_owned());
        }
        Some(names)
    };
    read().unwrap_or_default()
}

/// Returns `None` for a thin archive, and for what is no archive.
pub fn members(bytes: &[u8]) -> Option<Vec<Member<'_>>> {
    let archive = ArchiveFile::parse(bytes).ok().filter(|archive| !archive.is_thin())?;
    // An archive that ends inside its index would otherwise pass for an empty one.
    archive.symbols().ok()?;
    let mut members = Vec::new();
    for member in archive.members() {
        let member = member.ok()?;
        members.push(Member { name: member.name(), content: member.data(bytes).ok()? });
    }
    Some(members)
}

/// The files that a thin archive names in place of holding them. Returns `None` for any other file.
pub fn thin_members(path: &Path) -> Option<Vec<PathBuf>> {
    let file = ReadCache::new(File::open(path).ok()?);
    let archive = ArchiveFile::parse(&file).ok().filter(ArchiveFile::is_thin)?;
    let folder = path.with_file_name("");
    archive.members().map(|member| Some(folder.join(str::from_utf8(member.ok()?.name()).ok()?))).collect()
}

/// An archive's bytes. Those of a thin archive are given its members, so that they can be put in any folder.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    match thin_members(path) {
        Some(members) => of_objects(path, members.iter().map(|member| files::read(member)).collect::<Result<_>>()?),
        None => files::read(path),
    }
}

/// The bytes of an archive of these objects, which are named by their numbers. `path` names it in the error.
pub fn of_objects(path: &Path, objects: Vec<Vec<u8>>) -> Result<Vec<u8>> {
    let names = Vec::from_iter((0..objects.len()).map(|number| format!("{number}.o")));
    let names = Vec::from_iter(names.iter().map(String::as_bytes));
    let content = |index: usize| Some(Cow::from(&objects[index]));
    let writer = Writer::new(&names, &content).ok_or_else(|| {
        Error::new(ErrorKind::Link, format!("{} holds more than 4 GB, or a file that is no object", path.display()))
            .fix("make it an ordinary archive, without `ar`'s `T` or `--thin`")
    })?;
    let mut bytes = Vec::new();
    writer.write_to(&mut bytes).map_err(|error| files::failed("read", path, error))?;
    Ok(bytes)
}

/// Gives the object at a place in an archive. It must give the same each time.
type Content<'a> = &'a dyn Fn(usize) -> Option<Cow<'a, [u8]>>;

/// An archive that is ready to be written.
///
/// Each object is asked for twice, for the index and to be written, so that only one has to be in memory at a time.
pub struct Writer<'a> {
    content: Content<'a>,
    /// What each member's header has for its name.
    labels: Vec<String>,
    index: Vec<u8>,
    long_names: Vec<u8>,
}

impl<'a> Writer<'a> {
    /// Returns `None` if an object is `None` or is neither ELF nor COFF, or if the archive would exceed the format's 4 GB.
    pub fn new(names: &[&[u8]], content: Content<'a>) -> Option<Self> {
        let mut long_names = Vec::new();
        let labels = names.iter().map(|name| label(name, &mut long_names)).collect();
        let index = index(names.len(), content, &long_names)?;
        Some(Self { content, labels, index, long_names })
    }

    pub fn write_to(&self, archive: &mut dyn Write) -> io::Result<()> {
        archive.write_all(&MAGIC)?;
        write_member(archive, "/", &self.index)?;
        if !self.long_names.is_empty() {
            write_member(archive, "//", &self.long_names)?;
        }
        for (place, label) in self.labels.iter().enumerate() {
            write_member(archive, label, &(self.content)(place).ok_or(io::ErrorKind::InvalidData)?)?;
        }
        Ok(())
    }
}

/// A name that does not fit a header goes into the table of long names, and the header gets its place there.
fn label(name: &[u8], long_names: &mut Vec<u8>) -> String {
    if (1..=LONGEST_SHORT_NAME).contains(&name.len()) && name.is_ascii() && !name.contains(&b'/') {
        return format!("{}/", String::from_utf8_lossy(name));
    }
    let place = long_names.len();
    long_names.extend_from_slice(name);
    long_names.extend_from_slice(b"/\n");
    format!("/{place}")
}

/// The number of symbols, then the offset of each one's member, then their names.
fn index(count: usize, content: Content, long_names: &[u8]) -> Option<Vec<u8>> {
    let mut offsets = Vec::new();
    let mut names = Vec::new();
    let mut offset = if long_names.is_empty() { 0 } else { stored_size(long_names.len()) };
    for place in 0..count {
        let object = content(place)?;
        for name in Relocatable::parse(&object)?.offered() {
            offsets.push(offset);
            names.extend_from_slice(name.as_bytes());
            names.push(0);
        }
        offset += stored_size(object.len());
    }
    names.resize(names.len().next_multiple_of(2), 0);
    let size = 4 + 4 * offsets.len() + names.len();
    let end_of_index = MAGIC.len() + stored_size(size);

    let mut index = Vec::with_capacity(size);
    for number in std::iter::once(offsets.len()).chain(offsets.iter().map(|offset| end_of_index + offset)) {
        index.extend_from_slice(&u32::try_from(number).ok()?.to_be_bytes());
    }
    index.extend_from_slice(&names);
    Some(index)
}

/// What a member with this many bytes takes in an archive.
fn stored_size(length: usize) -> usize {
    size_of::<Header>() + length.next_multiple_of(2)
}

/// The date and the owner are zero, so that the same objects give the same archive.
fn write_member(archive: &mut dyn Write, label: &str, content: &[u8]) -> io::Result<()> {
    let header = format!("{label:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", 0, 0, 0, 644, content.len());
    archive.write_all(header.as_bytes())?;
    archive.write_all(content)?;
    archive.write_all(&b"\n"[..content.len() % 2])
}
