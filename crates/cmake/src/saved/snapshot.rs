//! The files of a configured build tree, as a value.

use super::notes::Doubt;
use super::relocation::Place;
use cudagen_base::codec::{Bytes, codec};
use cudagen_base::error::Result;
use cudagen_base::files;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A larger tree holds more than CMake's own files.
const LARGEST: usize = 64 << 20;
/// The logs of CMake, and Ninja's records, which hold dates. Ninja does not run CMake again for want of them.
const LOGS: &[&str] = &["CMakeConfigureLog.yaml", "CMakeOutput.log", "CMakeError.log", ".ninja_log", ".ninja_deps"];

pub(super) struct Snapshot {
    place: Place,
    entries: Vec<Entry>,
    /// Whether it holds something that the project worked out from the folder's path.
    pub is_tied: bool,
}
codec! { struct Snapshot { place, entries, is_tied } }

struct Entry {
    /// It starts at the module's folder.
    path: PathBuf,
    content: Content,
    /// The permissions of a file, where they are not the usual ones.
    mode: Option<u64>,
}
codec! { struct Entry { path, content, mode } }

enum Content {
    Folder,
    Text(String),
    Binary(Bytes),
}
codec! { enum Content { Folder, Text(text), Binary(bytes) } }

impl Snapshot {
    pub fn new(place: &Place) -> Self {
        Self { place: place.clone(), entries: Vec::new(), is_tied: false }
    }

    /// All that CMake has put into the module's folder.
    pub fn of_tree(place: &Place) -> Result<Self, Doubt> {
        let mut snapshot = Self::new(place);
        let is_ours =
            |path: &PathBuf| path.ends_with("cudagen") || files::name(path).starts_with(files::TEMPORARY_PREFIX);
        let mut pending = Vec::from_iter(files::children(&place.folder).into_iter().filter(|path| !is_ours(path)));
        let mut size = 0;
        while let Some(path) = pending.pop() {
            let unusable = |what: &str| Doubt(format!("{} {what}", path.display()));
            let file = fs::symlink_metadata(&path).map_err(|_| unusable("cannot be read"))?;
            let content = if file.is_dir() {
                let children = Vec::from_iter(files::children(&path).into_iter().filter(|child| !is_by_product(child)));
                // Its children imply it. Those of an object's path can be moved where the start of that path cannot.
                if !children.is_empty() {
                    pending.extend(children);
                    continue;
                }
                Content::Folder
            } else if file.is_file() && path.to_str().is_some() {
                size += file.len() as usize;
                if size > LARGEST {
                    return Err(Doubt("its build tree is too large".into()));
                }
                Content::of(fs::read(&path).map_err(|_| unusable("cannot be read"))?)
            } else {
                return Err(unusable("is not a plain file"));
            };
            snapshot.entries.push(Entry {
                path: files::relative(&path, &place.folder),
                content,
                mode: unusual_mode(&file),
            });
        }
        Ok(snapshot)
    }

    pub fn add_text(&mut self, path: &Path, text: String) {
        self.entries.push(Entry {
            path: files::relative(path, &self.place.folder),
            content: Content::Text(text),
            mode: None,
        });
    }

    /// The tree that CMake would have made in another place.
    pub fn moved_to(mut self, other: &Place) -> Result<Self, Doubt> {
        let place = std::mem::replace(&mut self.place, other.clone());
        if self.is_tied && place.folder != other.folder {
            return Err(Doubt("it examines the path of its build folder".into()));
        }
        for entry in &mut self.entries {
            let doubt = || Doubt(format!("{} names the folder in which it was made", entry.path.display()));
            match &mut entry.content {
                Content::Text(text) => *text = place.moved(text, other).ok_or_else(doubt)?,
                Content::Binary(Bytes(bytes)) if !place.can_share(bytes, other) => return Err(doubt()),
                Content::Binary(_) | Content::Folder => {}
            }
            // An object's path holds that of its source.
            entry.path = place.moved(&entry.path.to_string_lossy(), other).ok_or_else(doubt)?.into();
        }
        Ok(self)
    }

    /// All files get the date of the first, so that none looks older than another that it was made from.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let mut date = None;
        for entry in &self.entries {
            let path = folder.join(&entry.path);
            entry.write(&path, &mut date).map_err(|error| files::failed("write", &path, error))?;
        }
        Ok(())
    }
}

impl Entry {
    fn write(&self, path: &Path, date: &mut Option<SystemTime>) -> io::Result<()> {
        let bytes = match &self.content {
            Content::Folder => return fs::create_dir_all(path),
            Content::Text(text) => text.as_bytes(),
            Content::Binary(Bytes(bytes)) => bytes,
        };
        fs::create_dir_all(path.with_file_name(""))?;
        let mut file = fs::File::create(path)?;
        file.write_all(bytes)?;
        file.set_modified(*date.get_or_insert(file.metadata()?.modified()?))?;
        #[cfg(unix)]
        if let Some(mode) = self.mode {
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode as u32))?;
        }
        Ok(())
    }
}

impl Content {
    fn of(bytes: Vec<u8>) -> Self {
        match String::from_utf8(bytes) {
            Ok(text) if !cudagen_base::search::contains(&text, "\0") => Self::Text(text),
            Ok(text) => Self::Binary(Bytes(text.into_bytes())),
            Err(error) => Self::Binary(Bytes(error.into_bytes())),
        }
    }
}

#[cfg(unix)]
fn unusual_mode(file: &fs::Metadata) -> Option<u64> {
    let mode = std::os::unix::fs::MetadataExt::mode(file) & 0o777;
    (file.is_file() && mode & 0o700 != 0o600).then_some(mode.into())
}

#[cfg(not(unix))]
fn unusual_mode(_: &fs::Metadata) -> Option<u64> {
    None
}

/// What is left of CMake's own trial compilations is large, and nothing reads it again.
fn is_by_product(path: &Path) -> bool {
    let name = files::name(path);
    let is_of_trial = name.starts_with("CompilerId")
        || ["CMakeDetermineCompilerABI_", "ompver_"].iter().any(|start| name.starts_with(start))
            && name.ends_with(".bin");
    LOGS.contains(&name.as_str())
        || is_of_trial && path.ancestors().nth(2).is_some_and(|above| above.ends_with("CMakeFiles"))
}
