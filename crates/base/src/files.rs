//! File operations whose errors name the path.

use crate::error::{Error, ErrorKind, Result};
use crate::lock::{self, Lock};
use std::borrow::Cow;
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// Starts the name of each temporary folder, so that one which was left behind is known to be ours.
pub const TEMPORARY_PREFIX: &str = "tmp-cudagen-";

pub fn failed(action: &str, path: &Path, error: io::Error) -> Error {
    let kind = error.kind();
    let summary = format!("could not {action} {}: {error}", path.display());
    let message = Error::new(ErrorKind::Io, summary).caused_by(error);
    match kind {
        io::ErrorKind::NotFound => message.fix("check the path"),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => message.fix("free some disk space"),
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
            message.fix("check the permissions, or choose another folder")
        }
        _ => message,
    }
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| failed("read", path, error))
}

/// Bytes that are not UTF-8 are replaced, or on Windows read in its code page, so this is for reading text and not for editing it.
pub fn read_text(path: &Path) -> Result<String> {
    Ok(text(read(path)?))
}

pub fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| {
        #[cfg(windows)]
        return crate::windows::decoded(error.as_bytes());
        #[cfg(not(windows))]
        String::from_utf8_lossy(error.as_bytes()).into_owned()
    })
}

pub fn create_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| failed("create the folder", path, error))
}

/// Replaces a file in one step, and leaves its date alone if it already has this content.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let content = content.as_ref();
    let same_size = fs::metadata(path).is_ok_and(|old| old.len() == content.len() as u64);
    if same_size && fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    replace(path, |file| file.write_all(content).map(|()| true))
}

/// As [`write()`], for content that may be too large to hold in memory.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut fs::File) -> io::Result<()>) -> Result<()> {
    let hash = |file: &fs::File| io::Result::Ok(blake3::Hasher::new().update_reader(file)?.finalize());
    replace(path, |new| {
        fill(new)?;
        let Ok(old) = fs::File::open(path) else { return Ok(true) };
        new.rewind()?;
        Ok(old.metadata()?.len() != new.metadata()?.len() || hash(&old)? != hash(new)?)
    })
}

/// Has `fill` write a new file, which takes the place of `path` if `fill` returns true.
fn replace(path: &Path, fill: impl FnOnce(&mut fs::File) -> io::Result<bool>) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_dir(folder)?;
    let attempt = || -> io::Result<()> {
        // `File::create`, unlike tempfile's own, gives the usual permissions.
        let mut file = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        if fill(file.as_file_mut())? {
            // On Windows, tempfile's own way takes no long path, and replaces no file that is being read.
            fs::rename(file.path(), path)?;
            file.disable_cleanup(true);
        }
        Ok(())
    };
    attempt().map_err(|error| failed("write", path, error))
}

/// Opens or creates a file, and keeps other processes that do the same waiting until it is closed.
pub fn open_locked(path: &Path) -> io::Result<fs::File> {
    let file = fs::File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    lock::take(&file, Lock::Exclusive);
    Ok(file)
}

pub fn remove_dir(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(failed("remove", path, error)),
        _ => Ok(()),
    }
}

pub fn temporary_dir(parent: &Path) -> Result<tempfile::TempDir> {
    create_dir(parent)?;
    let created = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempdir_in(parent);
    created.map_err(|error| failed("create a folder in", parent, error))
}

/// A folder's entries, sorted. A folder that cannot be read has none.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A symbolic link where the platform has them for everyone, else a hard link, and between two volumes a copy.
pub fn link(original: &Path, alias: &Path) -> Result<()> {
    #[cfg(unix)]
    let linked = std::os::unix::fs::symlink(original, alias);
    #[cfg(not(unix))]
    let linked = {
        let original = alias.with_file_name("").join(original);
        fs::hard_link(&original, alias).or_else(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => Err(error),
            _ => fs::copy(&original, alias).map(drop),
        })
    };
    linked.map_err(|error| failed("create the link", alias, error))
}

/// Drops `.` and doubled separators, and `name/..` where `name` is a real folder and not a link.
///
/// On Windows, it also spells out 8.3 names.
pub fn tidy(path: &Path) -> PathBuf {
    #[cfg(windows)]
    let long = (path.is_absolute() && path.to_string_lossy().contains('~')).then(|| crate::windows::long_path(path));
    #[cfg(windows)]
    let path = crate::windows::without_verbatim(long.as_ref().and_then(Option::as_deref).unwrap_or(path));
    let mut result = PathBuf::new();
    for component in path.components() {
        let cancels = component == Component::ParentDir
            && result.is_absolute()
            && result.file_name().is_some()
            && fs::symlink_metadata(&result).is_ok_and(|found| found.is_dir());
        if cancels {
            result.pop();
        } else if component != Component::CurDir {
            result.push(component);
        }
    }
    result
}

/// A name or a path in one spelling for all that this system takes for the same. Windows ignores letter case.
pub fn folded(name: &OsStr) -> Cow<'_, OsStr> {
    if cfg!(windows) { Cow::Owned(name.to_string_lossy().to_lowercase().into()) } else { Cow::Borrowed(name) }
}

/// As `Path::starts_with`, in any letter case where this system ignores that.
pub fn lies_in(path: &Path, folder: &Path) -> bool {
    Path::new(&folded(path.as_os_str())).starts_with(folded(folder.as_os_str()))
}

/// `path` relative to `root` where it lies inside it, else unchanged.
pub fn relative(path: &Path, root: &Path) -> PathBuf {
    if !lies_in(path, root) {
        return path.to_owned();
    }
    let mut rest = path.components();
    root.components().for_each(|_| _ = rest.next());
    if rest.as_path().as_os_str().is_empty() { ".".into() } else { rest.as_path().to_owned() }
}

/// A path with forward slashes, which Windows takes too, and which no C string or CMake list reads as escapes.
pub fn with_slashes(path: &Path) -> String {
    let text = path.to_string_lossy();
    if cfg!(windows) { text.replace('\\', "/") } else { text.into_owned() }
}

/// A program's name, without the ending that it has on Windows.
pub fn program_name(path: &Path) -> String {
    let name = folded(path.file_name().unwrap_or_default()).to_string_lossy().into_owned();
    name.strip_suffix(".exe").map_or(name.clone(), str::to_owned)
}

/// The way from a folder to a path, relative wherever there is such a way.
pub fn path_between(folder: &Path, path: &Path) -> PathBuf {
    if path.starts_with(folder) {
        return relative(path, folder);
    }
    // `..` leaves a linked folder on the far side of the link.
    let real = |folder: &Path| folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let from = real(folder);
    let to = real(&path.with_file_name("")).join(path.file_name().unwrap_or_default());
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    if shared == 0 { to } else { up.chain(to.components().skip(shared)).collect() }
}

/// A hash of a file's content, long enough that no two differing files share one.
pub fn content_hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].to_owned()
}

/// A tool's path, size and date, which are enough to notice that an installed tool was replaced.
pub fn tool_stamp(path: &Path) -> String {
    let found = fs::metadata(path).ok().map(|file| (file.len(), file.modified().ok()));
    format!("{} {found:?}", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_streamed_file_is_replaced_only_by_whole_and_different_content() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a");
        let long_ago = std::time::SystemTime::UNIX_EPOCH;
        let stream = |text: &str| write_with(&path, |file| file.write_all(text.as_bytes())).unwrap();
        stream("one");
        fs::File::options().write(true).open(&path).unwrap().set_modified(long_ago).unwrap();
        stream("one");
        let broken = write_with(&path, |file| file.write_all(b"half").and(Err(io::ErrorKind::StorageFull.into())));
        assert!(broken.is_err());
        assert_eq!(path.metadata().unwrap().modified().unwrap(), long_ago);
        for text in ["two", "tw", ""] {
            stream(text);
            assert_eq!(read_text(&path).unwrap(), text);
        }
        assert_eq!(children(folder.path()), [path]);
    }
}
