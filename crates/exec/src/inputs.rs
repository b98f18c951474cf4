//! Tells whether the files that a compiler read, and those that it could have found instead, are still the same.
//!
//! Their content decides. Dates only show that a file changed while the compiler was running.

use super::Key;
use cudagen_base::codec::codec;
use cudagen_base::collections::Collect;
use cudagen_base::{distinct, files, locked};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

/// Size and time of the last change; `None` for a file that is not there.
pub type Stamp = Option<(u64, SystemTime)>;

type Names = Arc<BTreeSet<OsString>>;

/// The coarsest step in which a file system counts time. Two changes within one step can have the same stamp.
const CLOCK_STEP: Duration = Duration::from_secs(2);

/// What the commands of one build have read, by absolute path. An entry counts only while its stamp is the same.
#[derive(Default)]
struct Known {
    /// The key also says whether the file was taken for a system header.
    contents: Mutex<HashMap<(OsString, bool), Content>>,
    listings: Mutex<HashMap<PathBuf, (Stamp, Names)>>,
}

/// What one run read: each file with its hash, and a hash of what else it could have found.
#[derive(PartialEq, Hash)]
pub struct Run {
    files: Vec<(String, String)>,
    surroundings: Key,
    places: Vec<Place>,
}
codec! { struct Run { files, surroundings, places } }

#[derive(Clone)]
struct Content {
    hash: String,
    /// The names in the file's `#include` lines. System headers are not scanned.
    includes: Arc<[String]>,
    stamp: Stamp,
}

pub struct Inputs {
    root: PathBuf,
    /// Headers here come with the compiler, and nobody adds files beside them.
    pub system_dirs: Vec<PathBuf>,
    contents: Mutex<HashMap<String, Option<Content>>>,
    known: Arc<Known>,
}

/// A place where the preprocessor may have looked for a file.
#[derive(PartialEq, Hash)]
pub struct Place {
    pub path: String,
    pub exists: bool,
    /// The hash of the file, where it is embedded.
    pub content: Option<String>,
    /// Whether Cargo should look out for the file to appear. It would walk through all system headers on every build,
    /// so that is asked only for the names in the user's own conditions.
    pub is_awaited: bool,
}
codec! { struct Place { path, exists, content, is_awaited } }

impl Place {
    pub fn is_current(&self, inputs: &Inputs) -> bool {
        inputs.root().join(&self.path).is_file() == self.exists
            && self.content.as_ref().is_none_or(|hash| inputs.hash_of(&self.path) == *hash)
    }

    /// The file, or else the nearest folder above it, because Cargo takes a missing path for a changed one.
    pub fn watched(&self, root: &Path) -> Option<PathBuf> {
        if !self.exists && !self.is_awaited {
            return None;
        }
        root.join(&self.path).ancestors().find(|part| part.exists()).map(files::tidy)
    }
}

impl Inputs {
    pub fn new(root: PathBuf, toolkit_includes: &[PathBuf]) -> Self {
        let system_dirs = [&["/usr/include".into(), "/usr/lib".into()], toolkit_includes].concat();
        Self { root, system_dirs, contents: Mutex::default(), known: Arc::default() }
    }

    /// A new look at the files, from another folder. Only those that have changed are read again.
    pub fn in_folder(&self, root: PathBuf, toolkit_includes: &[PathBuf]) -> Self {
        Self { known: self.known.clone(), ..Self::new(root, toolkit_includes) }
    }

    pub fn is_system(&self, path: &Path) -> bool {
        self.system_dirs.iter().any(|folder| files::lies_in(path, folder)) || cfg!(windows) && is_of_microsoft(path)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The hash of a file's content, or nothing where it cannot be read.
    pub fn hash_of(&self, path: &str) -> String {
        self.content(path).map(|content| content.hash).unwrap_or_default()
    }

    /// The files that a run read and that have other content now. Each is named once, however the compiler spelled it.
    pub fn changed_files(&self, run: &Run) -> Vec<String> {
        let changed = run.files.iter().filter(|(path, hash)| self.hash_of(path) != *hash);
        let spell = |path: &str| files::relative(&files::tidy(&self.root.join(path)), &self.root).display().to_string();
        distinct(changed.map(|(path, _)| spell(path)))
    }

    /// The user's paths stay as the compiler spelled them, so that a copy of the project looks up its own files.
    pub fn portable(&self, paths: &[PathBuf]) -> BTreeSet<String> {
        let spell = |path: &PathBuf| {
            let tidied = files::tidy(path);
            (if self.is_system(&tidied) { &tidied } else { path }).to_string_lossy().into_owned()
        };
        paths.iter().map(spell).into_set()
    }

    pub fn is_current(&self, run: &Run, search: &[PathBuf]) -> bool {
        run.files.iter().all(|(path, hash)| self.content(path).is_some_and(|content| content.hash == *hash))
            && run.places.iter().all(|place| place.is_current(self))
            && self.fingerprint(&self.surroundings(&run.paths(), search)) == run.surroundings
    }

    /// Returns `None` if a file changed while the compiler ran, because nobody knows which content it saw.
    pub fn record(&self, paths: &[&str], search: &[PathBuf], places: Vec<Place>, started: SystemTime) -> Option<Run> {
        let entry = |path: &&str| {
            let whole = self.root.join(path);
            let content = self.content(path).filter(|content| content.stamp == stamp(&whole))?;
            let (_, changed) = content.stamp?;
            (changed < started || changed > SystemTime::now()).then(|| (path.to_string(), content.hash))
        };
        let files = paths.iter().map(entry).collect::<Option<Vec<_>>>().filter(|files| !files.is_empty())?;
        let around = self.surroundings(paths, search);
        let appeared = |path: &PathBuf| {
            stamp(&self.root.join(path)).is_some_and(|(_, changed)| (started..=SystemTime::now()).contains(&changed))
        };
        let found = places.iter().filter(|place| place.exists).map(|place| PathBuf::from(&place.path));
        let is_settled = !around.keys().cloned().chain(found).any(|path| appeared(&path));
        is_settled.then(|| Run { files, surroundings: self.fingerprint(&around), places })
    }

    fn content(&self, path: &str) -> Option<Content> {
        if let Some(known) = locked(&self.contents).get(path) {
            return known.clone();
        }
        let content = self.content_now(self.root.join(path));
        locked(&self.contents).insert(path.to_owned(), content.clone());
        content
    }

    fn content_now(&self, whole: PathBuf) -> Option<Content> {
        let stamp = stamp(&whole);
        let is_system = self.is_system(&whole);
        let name = (whole.into_os_string(), is_system);
        let is_settled = is_settled(stamp);
        if let Some(known) = locked(&self.known.contents).get(&name).filter(|known| known.stamp == stamp) {
            return Some(known.clone());
        }
        let content = std::fs::read(&name.0).ok().map(|bytes| {
            let hash = files::content_hash(&bytes);
            let text = if is_system { String::new() } else { searchable_text(bytes) };
            let lines = text
                .split("include")
                .skip(1)
                .filter_map(|rest| rest.trim_start_matches([' ', '\t']).strip_prefix(['"', '<']));
            Content {
                hash,
                includes: lines.filter_map(|rest| rest.split(['"', '>', '\n']).next()).map(str::to_owned).collect(),
                stamp,
            }
        })?;
        if is_settled {
            locked(&self.known.contents).insert(name, content.clone());
        }
        Some(content)
    }

    /// The include path, and the folders of the user's files, where `#include "…"` looks first.
    pub fn searched_folders(&self, paths: &[&str], search: &[PathBuf]) -> BTreeSet<PathBuf> {
        let own = paths.iter().map(Path::new).filter(|path| !self.is_system(path));
        own.filter_map(Path::parent).map(Path::to_owned).chain(search.iter().cloned()).into_set()
    }

    /// The names in the user's `#include` lines that seem to have led to system headers.
    pub fn system_includes(&self, paths: &[&str]) -> BTreeSet<String> {
        let (system, own): (Vec<&str>, Vec<&str>) = paths.iter().partition(|path| self.is_system(Path::new(path)));
        let last_part = |path: &str| path.rsplit(['/', '\\']).next().unwrap_or_default().to_owned();
        let names: BTreeSet<_> = system.into_iter().map(last_part).into_set();
        self.includes(&own).filter(|name| names.contains(&last_part(name))).into_set()
    }

    /// The names in these files' `#include` lines, apart from those in system headers.
    pub fn includes(&self, paths: &[&str]) -> impl Iterator<Item = String> {
        paths.iter().filter_map(|path| self.content(path)).flat_map(|file| file.includes.to_vec())
    }

    /// Everywhere that the user's `#include` lines could lead.
    fn candidates(&self, paths: &[&str], search: &[PathBuf]) -> BTreeSet<PathBuf> {
        let mut found = BTreeSet::new();
        let own = paths.iter().filter(|path| !self.is_system(Path::new(path)));
        for (path, content) in own.filter_map(|path| Some((Path::new(path), self.content(path)?))) {
            for folder in
                search.iter().map(PathBuf::as_path).chain(path.parent()).filter(|_| !content.includes.is_empty())
            {
                found.extend(content.includes.iter().map(|name| folder.join(name)));
            }
        }
        found
    }

    /// The files that could stand in for one that was read, and whether their content matters.
    ///
    /// The content matters for those that an `#include` names: gcc reports nothing of a `#pragma once` header
    /// that it skips because it looks just like another.
    fn surroundings(&self, paths: &[&str], search: &[PathBuf]) -> BTreeMap<PathBuf, bool> {
        let folded = Vec::from_iter(paths.iter().map(|path| files::folded(path.as_ref())));
        let names = parts_of(&folded);
        let mut found = BTreeMap::new();
        let mut folders: Vec<_> = self.searched_folders(paths, search).into_iter().map(|folder| (folder, 0)).collect();
        while let Some((folder, depth)) = folders.pop() {
            let listing = self.listing(&folder);
            // Either list can be long, so only the shorter one is walked.
            let in_both: Vec<&OsStr> = if listing.len() < names.len() {
                listing.iter().map(OsString::as_os_str).filter(|name| names.contains(name)).collect()
            } else {
                names.iter().copied().filter(|name| listing.contains(*name)).collect()
            };
            for name in in_both {
                let path = folder.join(name);
                let whole = self.root.join(&folder).join(name);
                if !whole.is_dir() {
                    found.insert(path, false);
                } else if depth < 8 && !files::name(&path).starts_with('.') && !whole.join("CACHEDIR.TAG").exists() {
                    folders.push((path, depth + 1));
                }
            }
        }
        found.extend(
            self.candidates(paths, search)
                .into_iter()
                .filter(|path| self.root.join(path).is_file())
                .map(|path| (path, true)),
        );
        found
    }

    /// A folder's entries. They are read once, or a folder of many sources would cost the square of their number.
    fn listing(&self, folder: &Path) -> Names {
        let whole = self.root.join(folder);
        let now = stamp(&whole);
        let mut known = locked(&self.known.listings);
        let is_settled = is_settled(now);
        match known.get(&whole).filter(|(then, _)| *then == now) {
            Some((_, names)) => names.clone(),
            None => {
                let entries = std::fs::read_dir(&whole).into_iter().flatten().flatten();
                let names = Names::new(entries.map(|entry| files::folded(&entry.file_name()).into_owned()).into_set());
                if is_settled {
                    known.insert(whole, (now, names.clone()));
                }
                names
            }
        }
    }

    fn fingerprint(&self, surroundings: &BTreeMap<PathBuf, bool>) -> Key {
        let describe = |(path, by_content): (&PathBuf, &bool)| {
            (path.clone(), by_content.then(|| self.hash_of(&path.to_string_lossy())))
        };
        Key::of(&Vec::from_iter(surroundings.iter().map(describe)))
    }

    /// The files that were read, and the user's folders in which a new header could hide one of them.
    pub fn watched(&self, paths: &[&str], search: &[PathBuf], places: &[Place]) -> Vec<PathBuf> {
        // Cargo watches folders whole, so only what lies outside the searched ones needs adding.
        let above = self.candidates(paths, search).into_iter().filter(|path| path.iter().any(|part| part == ".."));
        let nearest =
            above.filter_map(|path| self.root.join(path).ancestors().find(|part| part.exists()).map(Path::to_owned));
        let folders = self
            .searched_folders(paths, search)
            .into_iter()
            .map(|folder| self.root.join(folder))
            .filter(|folder| folder.is_dir());
        let all = paths.iter().map(|path| self.root.join(path)).chain(folders).chain(nearest);
        all.map(|path| files::tidy(&path)).chain(places.iter().filter_map(|place| place.watched(&self.root))).collect()
    }
}

/// Whether a path lies in Visual Studio's compiler or in the Windows SDK, wherever those are installed.
pub fn is_of_microsoft(path: &Path) -> bool {
    let path = path.to_string_lossy().to_lowercase().replace('\\', "/");
    path.contains("/vc/tools/msvc/") || path.contains("/windows kits/")
}

/// The names of these files and of their folders. Most paths follow one in the same folder, which is not taken apart again.
fn parts_of<'a>(paths: &'a [Cow<OsStr>]) -> BTreeSet<&'a OsStr> {
    let mut names = BTreeSet::new();
    let mut last_folder = None;
    for path in paths.iter().map(Path::new) {
        let folder = path.parent().map(Path::as_os_str);
        if folder != last_folder {
            names.extend(path.iter());
            last_folder = folder;
        }
        names.extend(path.file_name());
    }
    names
}

/// Whether any further change to a file would give it another stamp.
fn is_settled(stamp: Stamp) -> bool {
    stamp.is_some_and(|(_, changed)| changed.elapsed().map_or(true, |age| age > CLOCK_STEP))
}

/// A file's text, also from the UTF-16 that MSVC reads. Data, such as the assembler may read, has none to search.
pub(crate) fn searchable_text(bytes: Vec<u8>) -> String {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(rest.as_chunks().0.iter().copied().map(unit)))
    };
    match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ if bytes[..bytes.len().min(1024)].contains(&0) => String::new(),
        _ => files::text(bytes),
    }
}

impl Run {
    pub fn places(&self) -> &[Place] {
        &self.places
    }

    pub fn paths(&self) -> Vec<&str> {
        self.files.iter().map(|(path, _)| path.as_str()).collect()
    }
}

/// Size, and when the file last changed in a way that restoring its date does not hide.
pub fn stamp(path: &Path) -> Stamp {
    let file = std::fs::metadata(path).ok()?;
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        SystemTime::UNIX_EPOCH
            + std::time::Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?)
    };
    #[cfg(windows)]
    let changed = change_time(path).or(file.modified().ok())?;
    Some((file.len(), changed))
}

/// A copy on Windows keeps its original's date, but not this. FAT has none.
#[cfg(windows)]
fn change_time(path: &Path) -> Option<SystemTime> {
    use std::os::windows::{fs::OpenOptionsExt, io::AsRawHandle};
    use windows_sys::Win32::Storage::FileSystem::{
        FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS, FILE_READ_ATTRIBUTES, FileBasicInfo, GetFileInformationByHandleEx,
    };
    /// Windows counts steps of 100 ns from the year 1601.
    const STEPS_UNTIL_1970: i64 = 116_444_736_000_000_000;
    let mut options = std::fs::File::options();
    let file = options.access_mode(FILE_READ_ATTRIBUTES).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path).ok()?;
    let mut found = FILE_BASIC_INFO::default();
    let size = size_of::<FILE_BASIC_INFO>() as u32;
    // SAFETY: the handle is open, and the buffer has the stated size. A failure leaves it at zero.
    unsafe { GetFileInformationByHandleEx(file.as_raw_handle(), FileBasicInfo, (&raw mut found).cast(), size) };
    let steps = u64::try_from(found.ChangeTime - STEPS_UNTIL_1970).ok()?;
    Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(steps.checked_mul(100)?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_in_utf_16_is_searched_and_data_is_not() {
        let found = [&b"\xff\xfe#\0i\0"[..], b"\xfe\xff\0#\0i", b"#i", b"#\0i"]
            .map(|bytes| super::searchable_text(bytes.to_vec()));
        assert_eq!(found, ["#i", "#i", "#i", ""]);
    }
}
