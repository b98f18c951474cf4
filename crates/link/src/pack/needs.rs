//! Looks for the libraries that a pack needs on this machine, so that it is refused where it would not link or run.

use super::{Pack, failure};
use crate::driver_stub::DRIVER;
use crate::entries::Entry;
use crate::libraries::Libraries;
use crate::runtimes::compilers_file;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::{files, search};
use cudagen_binary::elf;
use cudagen_config::toolchain::{Target, Toolkit, Version};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A machine without a C++ compiler has the library only under this name.
pub const CXX_LIBRARY: &str = "libstdc++.so.6";

/// The need for a release of MSVC. Its libraries and its linker must be as new as the compiler that made the objects.
pub const MSVC: &str = "MSVC";

/// The libraries that the program's link would find.
pub struct System<'a> {
    pub env: &'a Environment,
    pub target: &'a Target,
    pub toolkit: Option<&'a Toolkit>,
}

/// The path of each library that a pack needs.
pub(crate) type Found = BTreeMap<String, PathBuf>;

impl System<'_> {
    /// The compiler that drives rustc's link.
    fn linker(&self) -> Option<PathBuf> {
        let of_cc = || Some(self.target.cc().try_get_compiler().ok()?.path().to_owned());
        match self.env.unwatched("RUSTC_LINKER") {
            Some(linker) => Some(linker.into()),
            None if self.target.is_cross() => of_cc(),
            None => Some("cc".into()),
        }
    }

    /// The release of the tools that Rust links with, which their folder is named after.
    pub fn msvc_version(&self) -> Result<Version> {
        let compiler = self.target.cc().try_get_compiler().ok().and_then(|tool| self.env.which(tool.path()));
        let compiler = compiler.unwrap_or_default();
        let folder = compiler.ancestors().find(|folder| folder.parent().is_some_and(|above| above.ends_with("MSVC")));
        folder.and_then(|folder| Version::parse(&files::name(folder))).ok_or_else(|| {
            failure("the release of MSVC is not known").fix("install Visual Studio's \"Desktop development with C++\"")
        })
    }

    /// `name` is a file's name, or one that follows `-l`, with that in front.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        if let Some(stem) = name.strip_prefix("-l") {
            return self.find(&format!("lib{stem}.so")).or_else(|| self.find(&format!("lib{stem}.a")));
        }
        let mut folders = self.toolkit.map(|toolkit| toolkit.library_dirs().to_vec()).unwrap_or_default();
        let version = Version::new(0, 0);
        if name == DRIVER {
            return Libraries { version, folders }.driver(self.target);
        }
        if self.target.is_windows() {
            let searched = std::env::split_paths(self.env.raw("PATH").unwrap_or_default());
            let on_path = searched.map(|folder| folder.join(name)).find(|path| path.is_file());
            return Libraries { version, folders }.dll_named(name).or(on_path);
        }
        if ["libcu", "libnv", "libnpp", "libnccl"].iter().any(|start| name.starts_with(start))
            && !self.target.is_cross()
        {
            // A runtime image has the toolkit's libraries and no compiler.
            folders.extend(std::env::split_paths(self.env.raw("LD_LIBRARY_PATH").unwrap_or_default()));
            let roots = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(|name| self.env.get(name));
            for root in roots.map(PathBuf::from).chain([self.env.system_path("/usr/local/cuda")]) {
                folders.extend([root.join("lib64"), root.join("lib")]);
            }
            if let Some(path) =
                folders.iter().map(|folder| folder.join(name)).find(|path| path.is_absolute() && path.is_file())
            {
                return Some(path);
            }
        }
        compilers_file(self.env, &self.linker()?, name).ok()?
    }

    /// Finds all that a pack needs, or says what is lacking.
    pub(super) fn provide(&self, pack: &Pack) -> Result<Found> {
        let mut found = Found::new();
        for (name, versions) in &pack.needs {
            if name == MSVC {
                let own = self.msvc_version()?;
                if Version::parse(versions).is_none_or(|needed| own < needed) {
                    return Err(failure(format!("it needs MSVC {versions}, and this machine has {own}")));
                }
                continue;
            }
            let path = match self.find(name) {
                Some(path) => path,
                // The link makes a stub of the driver, as it does for a build from source.
                None if name == DRIVER => continue,
                None => return Err(failure(format!("it needs {name}, which the linker does not find"))),
            };
            let symbols = pack.conditions.symbols.get(name).map_or("", String::as_str);
            let mut wanted = versions.split_whitespace().chain(symbols.split_whitespace()).peekable();
            // `-l` may lead to an archive or to a linker script, which have no such table.
            if wanted.peek().is_some()
                && let Some(names) = elf::dynamic_names(&path)
                // A linker stores `OMP_1.0` as the end of `GOMP_1.0`, so only the end of a name can be looked for.
                && let Some(lacking) = wanted.find(|name| search::find(&names, &format!("{name}\0")).is_none())
            {
                return Err(failure(format!("it needs {lacking}, and {} is older", path.display())));
            }
            found.insert(name.clone(), path);
        }
        Ok(found)
    }

    /// Points a pack's entries at the libraries that were found. Returns where the toolkit's are, beside those in `folder`.
    pub fn resolve(&self, pack: &Pack, found: &Found, entries: &mut [Entry], folder: &Path) -> Libraries {
        // Other modules of the program may need this toolkit's runtime, and a program has only one.
        let is_newer =
            |toolkit: &&Toolkit| toolkit.version().major == pack.toolkit.major && toolkit.version() >= pack.toolkit;
        let mut folders =
            self.toolkit.filter(is_newer).map(|toolkit| toolkit.library_dirs().to_vec()).unwrap_or_default();
        folders.push(folder.to_owned());
        for entry in entries {
            match entry {
                // With gcc-toolset, `-lstdc++` also brings an archive, which other code of the program may need.
                Entry::Shared(name) if name == Path::new(CXX_LIBRARY) && self.find("libstdc++.so").is_some() => {
                    *entry = Entry::Library("stdc++".into());
                }
                Entry::Shared(name) => *name = found.get(&files::name(name)).unwrap_or(name).clone(),
                Entry::Lazy(library) if !library.is_driver() => {
                    folders.extend(self.find(&library.file).map(|path| files::tidy(&path.with_file_name(""))));
                }
                Entry::Toolkit(name) => match found.iter().find(|(file, _)| file.starts_with(&format!("lib{name}.so")))
                {
                    Some((_, path)) if path.ends_with("stubs/libcuda.so") => {
                        folders.extend(path.ancestors().nth(2).map(Path::to_owned))
                    }
                    Some((file, path)) if file != DRIVER => folders.push(files::tidy(&path.with_file_name(""))),
                    _ => {}
                },
                _ => {}
            }
        }
        Libraries { version: pack.toolkit, folders }
    }
}
