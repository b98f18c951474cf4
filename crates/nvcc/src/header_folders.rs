//! Tells the compilers' own headers from a project's.

use cudagen_base::files;
use cudagen_exec::is_of_microsoft;
use std::path::{Path, PathBuf};

/// The folders in which the compilers look for headers without being told on their command line.
pub struct HeaderFolders {
    /// The host compiler's default folders, including those from variables.
    pub defaults: Vec<PathBuf>,
    /// The folders that `CPATH` and its like name.
    from_variables: Vec<PathBuf>,
    /// The folders of the toolkit's headers and of the C and C++ standard libraries.
    system: Vec<PathBuf>,
}

impl HeaderFolders {
    /// `known` are the folders that hold system headers whichever the host compiler is, and `root` is the project's.
    ///
    /// A host compiler such as conda's keeps its standard libraries outside `/usr`. Its other default folders, such as
    /// `/usr/local/include` and those from `CPATH`, hold libraries that the user may edit.
    pub fn new(known: &[PathBuf], defaults: Vec<PathBuf>, from_variables: &[PathBuf], root: &Path) -> Self {
        let from_variables = Vec::from_iter(from_variables.iter().map(|folder| files::tidy(&root.join(folder))));
        let is_users =
            |folder: &Path| root.starts_with(folder) || from_variables.iter().any(|named| named.starts_with(folder));
        let is_standard =
            |folder: &Path| ["cstddef", "stddef.h", "stdio.h"].iter().any(|name| folder.join(name).is_file());
        let standard = defaults.iter().filter(|folder| folder.has_root() && is_standard(folder) && !is_users(folder));
        let system = known.iter().chain(standard).cloned().collect();
        Self { defaults, from_variables, system }
    }

    /// Whether a header comes with the toolkit or with the host compiler. A relative path is always the project's.
    pub fn is_system(&self, path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        path.has_root() && lies_in(&files::tidy(path), &self.system) || cfg!(windows) && is_of_microsoft(path)
    }

    /// Whether the host compiler would find a header without the user's flags and variables.
    pub fn is_installed(&self, path: &Path) -> bool {
        lies_in(path, &self.defaults) && !lies_in(path, &self.from_variables)
    }
}

fn lies_in(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| files::lies_in(path, folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_compilers_own_folders_hold_system_headers() {
        let top = tempfile::tempdir().unwrap();
        let names = ["cxx/cstddef", "gcc/stddef.h", "libc/stdio.h", "local/zlib.h", "shim/stdio.h", "app/stdio.h"];
        let headers = names.map(|name| top.path().join(name));
        let defaults = headers.iter().map(|header| {
            files::write(header, "").unwrap();
            header.parent().unwrap().to_owned()
        });
        let toolkit = top.path().join("cuda");
        let root = top.path().join("app");
        let folders =
            HeaderFolders::new(std::slice::from_ref(&toolkit), defaults.collect(), &["../shim".into()], &root);
        assert_eq!(headers.each_ref().map(|path| folders.is_system(path)), [true, true, true, false, false, false]);
        assert!(folders.is_system(toolkit.join("cuda.h")) && !folders.is_system("cuda/cuda.h"));
        assert!(folders.is_installed(&headers[3]) && !folders.is_installed(&headers[4]));
    }
}
