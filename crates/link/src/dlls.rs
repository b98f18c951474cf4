//! Finds the toolkit's DLLs, and makes the import libraries that NVIDIA's wheels lack.

use super::libraries::Libraries;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, process};
use cudagen_binary::dll;
use cudagen_binary::elf::Exports;
use cudagen_config::toolchain::Target;
use std::path::{Path, PathBuf};

/// The name by which a program on Windows asks for the driver.
pub const DRIVER: &str = "nvcuda.dll";

/// A DLL's name as `link` spells it: `cublas64_13.dll` is `cublas`, and `nvJitLink_130_0.dll` is `nvJitLink`.
fn library_name(dll: &Path) -> Option<String> {
    let file = files::name(dll);
    let (name, version) = file.strip_suffix(".dll")?.split_once('_')?;
    let is_version = version.chars().all(|character| character.is_ascii_digit() || character == '_');
    is_version.then(|| name.trim_end_matches("64").to_owned())
}

pub(crate) fn is_of_toolkit(file: &str) -> bool {
    library_name(file.as_ref()).is_some_and(|name| ["cu", "nv", "npp"].iter().any(|start| name.starts_with(start)))
}

impl Libraries {
    /// NVIDIA's installer, its wheels and conda each keep them in another place.
    fn dlls(&self) -> Vec<PathBuf> {
        let roots = self.folders.iter().filter_map(|folder| folder.ancestors().find(|above| above.ends_with("lib")));
        let folders = roots.flat_map(|lib| ["bin", "bin/x64", "bin/x86_64"].map(|name| lib.with_file_name(name)));
        let all = cudagen_base::distinct(folders).into_iter().flat_map(|folder| files::children(&files::tidy(&folder)));
        all.filter(|path| is_of_toolkit(&files::name(path))).collect()
    }

    pub fn dll(&self, name: &str) -> Option<PathBuf> {
        self.dlls().into_iter().find(|path| library_name(path).is_some_and(|own| own.eq_ignore_ascii_case(name)))
    }

    pub fn dll_named(&self, file: &str) -> Option<PathBuf> {
        self.dlls().into_iter().find(|path| path.ends_with(file))
    }

    /// A static library or an import library.
    pub fn lib(&self, name: &str) -> Option<PathBuf> {
        self.folders.iter().map(|folder| folder.join(format!("{name}.lib"))).find(|path| path.is_file())
    }

    /// Empties a folder, except for the hard links to this toolkit's current libraries.
    ///
    /// Windows refuses to remove such a link while any process has the library open, even another project's linker.
    pub(crate) fn remove_all_but_toolkit_links(&self, folder: &Path) -> Result<()> {
        let stamp = |path: &Path| path.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok();
        for path in files::children(folder) {
            let name = files::name(&path);
            let own = name.strip_suffix(".lib").map_or_else(|| self.dll_named(&name), |name| self.lib(name));
            if path.is_dir() {
                files::remove_dir(&path)?;
            } else if own.is_none_or(|own| stamp(&own) != stamp(&path)) {
                std::fs::remove_file(&path).map_err(|error| files::failed("remove", &path, error))?;
            }
        }
        Ok(())
    }

    /// Gives each DLL that has no import library one, in a toolkit that is ours to change.
    pub fn complete(&self, env: &Environment, target: &Target) -> Result<()> {
        let Some(folder) = self.folders.iter().find(|folder| folder.ends_with("x64")) else { return Ok(()) };
        for dll in self.dlls() {
            if let Some(name) = library_name(&dll).filter(|name| self.lib(name).is_none()) {
                write_import_library(env, target, &dll, &folder.join(format!("{name}.lib")))?;
            }
        }
        Ok(())
    }
}

pub(crate) fn exports(path: &Path) -> Result<Exports> {
    dll::exports(path).ok_or_else(|| {
        Error::new(ErrorKind::Link, format!("{} is no DLL that can be read", path.display()))
            .fix("install the toolkit again")
    })
}

/// The DLLs beside this one that it needs, each after those that it needs itself, and last the DLL itself.
pub(crate) fn with_dependencies(path: &Path) -> Vec<PathBuf> {
    fn add(path: PathBuf, seen: &mut Vec<PathBuf>, ordered: &mut Vec<PathBuf>) {
        if !seen.contains(&path) && path.is_file() {
            seen.push(path.clone());
            let needed = dll::exports(&path).unwrap_or_default().needed;
            for file in needed.iter().filter(|file| is_of_toolkit(file)) {
                add(path.with_file_name(file), seen, ordered);
            }
            ordered.push(path);
        }
    }
    let mut ordered = Vec::new();
    add(path.to_owned(), &mut Vec::new(), &mut ordered);
    ordered
}

pub(crate) fn write_import_library(env: &Environment, target: &Target, dll: &Path, output: &Path) -> Result<()> {
    let Exports { functions, variables, .. } = exports(dll)?;
    let mut text = format!("LIBRARY {}\nEXPORTS\n", files::name(dll));
    text.extend(functions.iter().map(|name| format!("{name}\n")));
    text.extend(variables.iter().map(|name| format!("{name} DATA\n")));
    // lib.exe takes no long path, and leaves a further file.
    let scratch = files::temporary_dir(&std::env::temp_dir())?;
    files::write(&scratch.path().join("exports.def"), text)?;
    let machine = if target.cpu() == "aarch64" { "-machine:arm64" } else { "-machine:x64" };
    let mut command = target.archiver(env)?;
    command.current_dir(scratch.path()).args(["-nologo", machine, "-def:exports.def", "-out:import.lib"]);
    process::succeed(&mut command, &format!("could not make an import library for {}", dll.display()))?;
    files::write(output, files::read(&scratch.path().join("import.lib"))?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_dll_is_known_by_its_name_without_the_version() {
        let name = |file: &str| super::library_name(file.as_ref());
        assert_eq!(name("cublasLt64_13.dll").unwrap(), "cublasLt");
        assert_eq!(name("nvJitLink_130_0.dll").unwrap(), "nvJitLink");
        assert_eq!([name("nvrtc64_130_0.alt.dll"), name("KERNEL32.dll"), name("cublas64_13.lib")], [None, None, None]);
    }
}
