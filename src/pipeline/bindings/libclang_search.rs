//! Remembers which libclang bindgen loads, because the search for it reads all of `/usr/lib` several times.

use super::libclang;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::{files, process};
use cudagen_exec::{Executor, Key};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

/// The folders that clang-sys searches on Linux: a parent, how its children's names start, and the levels below those.
const SYSTEM_FOLDERS: &[(&str, &str, usize)] =
    &[("/usr", "lib", 2), ("/usr/local", "lib", 2), ("/usr/local", "llvm", 1)];

/// All that decides which library the search finds.
#[derive(Debug, Hash, PartialEq)]
struct Surroundings {
    /// The files that may be libclang in the folders that the user names, in the order of the search. The folders' dates
    /// would not do, because Cargo names its own output folders in `LD_LIBRARY_PATH`.
    candidates: Vec<String>,
    /// A folder's date changes whenever a file in it is added, removed or renamed.
    system_folders: Vec<(PathBuf, Option<SystemTime>)>,
}

/// The library that bindgen loads. The search runs only if its surroundings have changed since it last ran.
pub(super) fn path(executor: &Executor) -> Result<PathBuf> {
    static KEY: OnceLock<Key> = OnceLock::new();
    if !cfg!(all(target_os = "linux", feature = "bindgen")) {
        return libclang::path();
    }
    let key = *KEY.get_or_init(|| Key::of(&Surroundings::read(executor.env, SYSTEM_FOLDERS)));
    if let Some(known) = executor.state.get::<PathBuf>(key).filter(|path| path.is_file()) {
        return Ok(known);
    }
    let found = libclang::path()?;
    executor.state.put(key, &found);
    Ok(found)
}

impl Surroundings {
    fn read(env: &Environment, system: &[(&str, &str, usize)]) -> Self {
        let mut system_folders = Vec::new();
        if let Some(named) = env.raw("LIBCLANG_PATH").map(Path::new) {
            let mut candidates = candidates_in(named);
            candidates.push(files::tool_stamp(named));
            return Self { candidates, system_folders };
        }
        let mut llvm_config = env.command(env.raw("LLVM_CONFIG_PATH").unwrap_or("llvm-config".as_ref()));
        let prefix = process::capture(llvm_config.arg("--prefix")).map(|finished| finished.stdout).unwrap_or_default();
        let of_llvm =
            prefix.lines().take(1).flat_map(|line| ["bin", "lib", "lib64"].map(|name| Path::new(line).join(name)));
        let listed = ["LD_LIBRARY_PATH", "LIBRARY_PATH"].into_iter().filter_map(|name| env.raw(name));
        let named = of_llvm.chain(listed.flat_map(std::env::split_paths));
        for (parent, start, levels) in system {
            for folder in files::children(parent.as_ref()) {
                if files::name(&folder).to_lowercase().starts_with(start) {
                    add_dates(folder, *levels, &mut system_folders);
                }
            }
        }
        Self { candidates: named.flat_map(|folder| candidates_in(&folder)).collect(), system_folders }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten()
}

fn candidates_in(folder: &Path) -> Vec<String> {
    let named = entries(folder).filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"libclang"));
    let shared = named.filter(|entry| entry.file_name().to_string_lossy().contains(".so"));
    let mut stamps: Vec<_> = shared.map(|entry| files::tool_stamp(&entry.path())).collect();
    stamps.sort();
    stamps
}

/// Adds a folder, and those that lie at most `levels` below it.
fn add_dates(folder: PathBuf, levels: usize, dates: &mut Vec<(PathBuf, Option<SystemTime>)>) {
    let Some(metadata) = folder.metadata().ok().filter(|metadata| metadata.is_dir()) else { return };
    if levels > 0 {
        for entry in entries(&folder).filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file())) {
            add_dates(entry.path(), levels - 1, dates);
        }
    }
    dates.push((folder, metadata.modified().ok()));
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_new_libclang_changes_the_surroundings_wherever_the_search_would_find_it() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let deep = folder.path().join("lib/llvm-20/lib");
        files::create_dir(&deep).unwrap();
        std::fs::File::open(&deep).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let read = |name| {
            let variables = [(name, root.join("named")), ("LLVM_CONFIG_PATH", root.join("missing"))];
            Surroundings::read(&Environment::new(variables, root.into()), &[(root.to_str().unwrap(), "lib", 2)])
        };
        for (variable, file, matters) in [
            ("LD_LIBRARY_PATH", "named/libother.so", false),
            ("LD_LIBRARY_PATH", "named/libclang.so.19", true),
            ("LIBRARY_PATH", "lib/llvm-20/lib/libclang.so.20", true),
            ("LIBCLANG_PATH", "named/libclang-21.so", true),
            ("LIBCLANG_PATH", "lib/libclang.so.22", false),
        ] {
            let before = read(variable);
            files::write(&root.join(file), "").unwrap();
            assert_eq!(read(variable) != before, matters, "{file}");
        }
    }
}
