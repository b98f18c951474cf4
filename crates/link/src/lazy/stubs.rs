//! Makes the object that holds the stubs and their loader.
//!
//! rustc compiles it, because every build has that for its target, even one from a pack.

use super::LazyLibrary;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::join;
use cudagen_base::{files, process};
use cudagen_binary::elf::write::Machine;
use cudagen_config::toolchain::{Target, Version};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The function that the module's Rust calls to load all libraries. Its symbol also has the module's suffix.
pub const ENTRY: &str = "cudagen_load_libraries";

const LOADER: &str = include_str!("../../runtime/loader.rs");
const ON_LINUX: &str = include_str!("../../runtime/linux.rs");
const ON_WINDOWS: &str = include_str!("../../runtime/windows.rs");
/// Objects call these before `main` and at the exit, whether or not the program uses the GPU.
const REGISTRATION: &[&str] = &["__cudaRegister", "__cudaUnregister"];

pub struct Stubs<'a> {
    pub machine: Machine,
    pub libraries: &'a [LazyLibrary],
    /// The names that the module's archives need from libraries.
    pub needed: &'a BTreeSet<String>,
    pub toolkit: Version,
    /// What ends the symbols that are the module's own.
    pub suffix: &'a str,
}

impl LazyLibrary {
    /// The name of the link, in cudagen's home, to the folder where a build with this toolkit found the library.
    fn link_in_home(&self, toolkit: Version) -> String {
        format!("libraries/{toolkit}/{}", self.file)
    }

    /// Points that link at the library's folder. A build must also succeed where the home is read-only.
    pub(crate) fn link_from_home(&self, home: &Path, toolkit: Version, folder: &Path) {
        let link = home.join(self.link_in_home(toolkit));
        let real = folder.join(&self.file).canonicalize().unwrap_or_default();
        if let Some(folder) = real.parent().filter(|real| link.read_link().ok().as_deref() != Some(real)) {
            let _ = std::fs::remove_file(&link);
            let _ = files::create_dir(&link.with_file_name("")).and_then(|()| files::link(folder, &link));
        }
    }

    /// As [`Self::link_from_home`], for Windows, which lets nobody link to a folder. `paths` are this library and its needs.
    pub(crate) fn link_files_from_home(&self, home: &Path, toolkit: Version, paths: &[PathBuf]) {
        let folder = home.join(self.link_in_home(toolkit));
        for path in paths.iter().filter(|path| !folder.join(files::name(path)).exists()) {
            let _ = files::create_dir(&folder).and_then(|()| files::link(path, &folder.join(files::name(path))));
        }
    }
}

impl Stubs<'_> {
    /// Returns the object. `folder` keeps it for as long as its source stays the same.
    pub fn compile(&self, env: &Environment, target: &Target, folder: &Path) -> Result<Vec<u8>> {
        self.refuse_variables()?;
        let source = self.source(target);
        let hash = files::content_hash(format!("{}{source}", target.triple).as_bytes());
        let object = folder.join(format!("{}.o", &hash[..16]));
        if !object.is_file() {
            files::remove_dir(folder)?;
            files::write(&folder.join("stubs.rs"), source)?;
            let mut rustc = env.command(env.raw("RUSTC").unwrap_or("rustc".as_ref()));
            rustc.args(["--edition=2024", "--crate-type=lib", "--emit=obj", "--cap-lints=allow", "-O"]);
            rustc.args(["-Cpanic=abort", "-Ccodegen-units=1", "--target", &target.triple]);
            // On Windows, the functions that the assembly calls are global, and must differ between modules.
            rustc.arg(format!("-Cmetadata={}", self.suffix));
            let fresh = folder.join("stubs.o");
            rustc.arg("-o").arg(&fresh).arg(folder.join("stubs.rs"));
            process::succeed(&mut rustc, "rustc could not compile the stubs for `load = \"lazy\"`")?;
            std::fs::rename(&fresh, &object).map_err(|error| files::failed("write", &object, error))?;
        }
        files::read(&object)
    }

    fn refuse_variables(&self) -> Result<()> {
        for LazyLibrary { file, variables, .. } in self.libraries {
            if let Some(name) = variables.iter().find(|name| self.needed.contains(*name)) {
                let summary = format!("{file} cannot be loaded lazily, because the code uses its variable `{name}`");
                return Err(Error::new(ErrorKind::Link, summary).fix("do without that variable, or remove `load`"));
            }
        }
        Ok(())
    }

    fn source(&self, target: &Target) -> String {
        let count = self.libraries.len();
        let libraries = join(self.libraries.iter().map(|library| self.description(library, target)), "");
        let assembly = self.assembly(target);
        let system = if target.is_windows() { ON_WINDOWS } else { ON_LINUX };
        format!(
            "#![no_std]\n{system}\n{LOADER}\nstatic LIBRARIES: [Library; {count}] = [\n{libraries}];\n\
             extern \"C\" fn on_first_call(slot: &Slot) -> *mut c_void {{ resolve(&LIBRARIES, slot) }}\n\
             extern \"C\" fn entry() -> *const c_char {{ load_all(&LIBRARIES) }}\n\
             core::arch::global_asm!(r#\"{assembly}\"#, resolve = sym on_first_call, entry = sym entry);\n"
        )
    }

    fn description(&self, library: &LazyLibrary, target: &Target) -> String {
        let toolkit = self.toolkit;
        let list = |names: &[&String]| join(names.iter().map(|name| format!("c{name:?}")), ", ");
        let needed = list(&Vec::from_iter(library.functions.iter().filter(|name| self.needed.contains(*name))));
        let dependencies = list(&Vec::from_iter(&library.dependencies));
        let is_driver = library.is_driver();
        let fix = match is_driver {
            true => format!("install an NVIDIA driver for CUDA {toolkit} or later"),
            false => format!(
                "put {} of CUDA {toolkit} beside the program, or add the toolkit's libraries to {}",
                cudagen_base::text::join([&library.file].into_iter().chain(&library.dependencies), " and "),
                if target.is_windows() { "PATH" } else { "LD_LIBRARY_PATH" },
            ),
        };
        let oldest_driver = if is_driver { toolkit.major * 1000 } else { 0 };
        format!(
            "Library {{ file: c{:?}, dependencies: &[{dependencies}], needed: &[{needed}], link_in_home: c{:?}, \
             oldest_driver: {oldest_driver}, fix: c{fix:?}, outcome: AtomicPtr::new(null_mut()) }},\n",
            library.file,
            library.link_in_home(toolkit),
        )
    }

    fn assembly(&self, target: &Target) -> String {
        let mut text = match self.machine {
            _ if target.is_windows() => include_str!("../../runtime/windows.s").to_owned(),
            Machine::X86_64 => [include_str!("../../runtime/stub.s"), include_str!("../../runtime/x86_64.s")].concat(),
            Machine::Aarch64 => {
                [include_str!("../../runtime/stub.s"), include_str!("../../runtime/aarch64.s")].concat()
            }
        };
        let end = if target.is_windows() { ".text" } else { ".popsection" };
        text += &format!("cudagen_function {ENTRY}{}\ncudagen_jump {{entry}}\n{end}\n", self.suffix);
        let mut seen = BTreeSet::new();
        for (index, library) in self.libraries.iter().enumerate() {
            for name in library.functions.iter().filter(|name| seen.insert(*name)) {
                let is_optional = REGISTRATION.iter().any(|start| name.starts_with(start));
                text += &format!("cudagen_stub {name}, {index}, {}\n", u8::from(is_optional));
            }
        }
        text
    }
}
