//! Finds the files that the loader needs for a shared library.

use cudagen_base::files;
use cudagen_binary::elf::Elf;
use std::path::{Path, PathBuf};

/// A shared library, and the name by which the loader asks for it.
pub struct Library {
    pub name: String,
    pub path: PathBuf,
}

/// Whether the loader finds a library in this folder unaided. It searches `/usr/lib`, but not all the folders below it.
pub(crate) fn is_searched_by_loader(folder: &Path) -> bool {
    let is_multiarch = files::name(folder).contains("-linux-");
    let base = if is_multiarch { folder.parent().unwrap_or(folder) } else { folder };
    ["/lib", "/lib64", "/usr/lib", "/usr/lib64"].iter().any(|known| base == Path::new(known))
}

/// A library, and all that it needs from its own folder and from its run path, directly or through others.
pub fn with_dependencies(path: &Path) -> Vec<Library> {
    let mut all = vec![Library { name: files::name(path), path: path.to_owned() }];
    let mut next = 0;
    while let Some(path) = all.get(next).map(|library| library.path.clone()) {
        next += 1;
        let bytes = files::read(&path).unwrap_or_default();
        let loading = Elf::parse(&bytes).map(|library| library.loading()).unwrap_or_default();
        if let Some(soname) = loading.soname.filter(|_| next == 1) {
            all[0].name = soname.to_owned();
        }
        let origin = path.with_file_name("");
        let expand = |folder: &&str| {
            let origin = origin.to_string_lossy();
            PathBuf::from(folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin))
        };
        let folders = loading.folders.iter().map(expand).chain([origin.clone()]);
        // A stub of the driver must never be loaded.
        let folders = Vec::from_iter(folders.filter(|folder| folder.is_absolute() && !folder.ends_with("stubs")));
        for name in loading.needed {
            let found = folders.iter().map(|folder| files::tidy(&folder.join(name))).find(|path| path.is_file());
            let found = found.filter(|path| path.parent().is_some_and(|folder| !is_searched_by_loader(folder)));
            if let Some(path) = found.filter(|_| all.iter().all(|library| library.name != name)) {
                all.push(Library { name: name.to_owned(), path });
            }
        }
    }
    // A name with a slash is a path, which the loader opens as it is.
    all.retain(|library| !library.name.contains('/'));
    all
}
