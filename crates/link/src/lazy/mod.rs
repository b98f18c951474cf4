//! Has a program load the shared libraries of the driver and the toolkit at their first use.
//!
//! Each function of such a library gets a stub of its own name, so neither the C++ nor its Rust changes.

#[cfg(test)]
#[allow(dead_code)]
mod loader {
    #[cfg(not(windows))]
    include!("../../runtime/linux.rs");
    #[cfg(windows)]
    include!("../../runtime/windows.rs");
    include!("../../runtime/loader.rs");
}
mod stubs;

pub(crate) use stubs::{ENTRY, Stubs};

use crate::driver_stub::{self, DRIVER};
use crate::libraries::Libraries;
use crate::{dlls, symbols};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::identifier::is_identifier;
use cudagen_base::json;
use cudagen_binary::dll;
use cudagen_binary::elf::{self, Exports};
use cudagen_config::toolchain::Target;
use jzon::{JsonValue, object};
use std::path::Path;

#[derive(Clone, Debug, PartialEq)]
pub struct LazyLibrary {
    /// The name by which the loader knows it, such as `libcublas.so.13`.
    pub file: String,
    /// The toolkit's other libraries that it needs, each after those that it needs itself.
    dependencies: Vec<String>,
    functions: Vec<String>,
    /// No stub can stand in for these.
    variables: Vec<String>,
}

impl LazyLibrary {
    /// One of the libraries that `link` names. Returns `None` unless it is a shared one.
    pub fn find(libraries: &Libraries, target: &Target, name: &str) -> Result<Option<Self>> {
        if name == "cuda" {
            let functions = Vec::from_iter(driver_stub::declared_functions(&libraries.folders));
            if functions.is_empty() {
                return Err(Error::new(
                    ErrorKind::Link,
                    "the driver cannot be loaded lazily, because cuda.h is missing",
                )
                .list("looked beside", libraries.folders.iter().map(|folder| folder.display()))
                .fix("install the toolkit's headers"));
            }
            let file = if target.is_windows() { dlls::DRIVER } else { DRIVER }.into();
            return Ok(Some(Self { file, dependencies: Vec::new(), functions, variables: Vec::new() }));
        }
        let found = if target.is_windows() { libraries.dll(name) } else { libraries.shared(name) };
        let Some(path) = found else { return Ok(None) };
        let damaged = || {
            Error::new(ErrorKind::Link, format!("{} is no shared library that can be read", path.display()))
                .fix("install the toolkit again")
        };
        let Exports { soname, needed, mut functions, mut variables } =
            if target.is_windows() { dlls::exports(&path)? } else { elf::exports(&path).ok_or_else(damaged)? };
        let mut dependencies = Vec::new();
        if target.is_windows() {
            dependencies
                .extend(dlls::with_dependencies(&path).iter().filter(|it| **it != path).map(|it| files::name(it)));
        } else {
            add_dependencies(&path, &needed, &mut Vec::new(), &mut dependencies);
        }
        // A stub would also take the place of the C or C++ library's function of its name.
        let is_own = |name: &String| {
            is_identifier(name)
                && !symbols::is_standard(name)
                && !symbols::is_allocator(name)
                && !["_init", "_fini"].contains(&name.as_str())
        };
        for names in [&mut functions, &mut variables] {
            names.retain(is_own);
            names.sort();
            names.dedup();
        }
        let file = soname.unwrap_or_else(|| files::name(&path));
        Ok(Some(Self { file, dependencies, functions, variables }))
    }

    pub fn is_driver(&self) -> bool {
        [DRIVER, dlls::DRIVER].contains(&self.file.as_str())
    }

    /// The form in which a pack stores it.
    pub(crate) fn to_json(&self) -> JsonValue {
        object! {
            "file": &*self.file,
            "dependencies": json::of_texts(&self.dependencies),
            "functions": json::of_texts(&self.functions),
            "variables": json::of_texts(&self.variables),
        }
    }

    pub(crate) fn from_json(value: &JsonValue) -> Option<Self> {
        let file = json::text(&value["file"])?;
        let dependencies = json::texts(&value["dependencies"])?;
        let functions = json::texts(&value["functions"])?;
        let variables = json::texts(&value["variables"])?;
        let is_file_name = |name: &String| {
            (name.starts_with("lib") || name.ends_with(".dll")) && !name.contains(['/', '\\', ':', '\0'])
        };
        let is_valid =
            dependencies.iter().chain([&file]).all(is_file_name) && functions.iter().all(|name| is_identifier(name));
        is_valid.then_some(Self { file, dependencies, functions, variables })
    }
}

/// Whether a library's file is named as those of the toolkit are, and not as the driver's or the system's.
pub(crate) fn is_of_toolkit(file: &str) -> bool {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| file.starts_with(prefix));
    starts(&["libcu", "libnv", "libnpp", "libnccl"]) && !starts(&["libcuda.", "libnvidia", "libcurl", "libcups"])
}

fn add_dependencies(library: &Path, needed: &[String], seen: &mut Vec<String>, ordered: &mut Vec<String>) {
    for file in needed.iter().filter(|file| is_of_toolkit(file)) {
        let path = library.with_file_name(file);
        if !seen.contains(file)
            && let Some(exports) = elf::exports(&path)
        {
            seen.push(file.clone());
            add_dependencies(&path, &exports.needed, seen, ordered);
            ordered.push(file.clone());
        }
    }
}

/// Fails for a library that the module builds, and that the loader would not open on a machine without CUDA.
pub fn refuse_eager_library(path: &Path) -> Result<()> {
    let needed = elf::exports(path).or_else(|| dll::exports(path)).unwrap_or_default().needed;
    let is_cudas = |file: &&String| {
        [DRIVER, dlls::DRIVER].contains(&file.as_str()) || is_of_toolkit(file) || dlls::is_of_toolkit(file)
    };
    let Some(file) = needed.iter().find(is_cudas) else { return Ok(()) };
    let summary = format!("`load = \"lazy\"` cannot hold, because the project's {} needs {file}", files::name(path));
    Err(Error::new(ErrorKind::Link, summary)
        .fix("build static libraries, as with `cmake-defines = { BUILD_SHARED_LIBS = false }`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packs_text_is_read_back_and_never_becomes_code() {
        let text =
            r#"{"file":"libcublas.so.13","dependencies":["libcublasLt.so.13"],"functions":["f"],"variables":[]}"#;
        let read = |text: &str| LazyLibrary::from_json(&jzon::parse(text).unwrap());
        assert_eq!(read(text).unwrap().to_json().dump(), text);
        for (right, wrong) in
            [(r#""f""#, r#""f\n.byte""#), ("libcublas.", "lib/../x."), ("libcublasLt", "/etc/x"), ("variables", "x")]
        {
            assert_eq!(read(&text.replace(right, wrong)), None, "{wrong}");
        }
    }
}
