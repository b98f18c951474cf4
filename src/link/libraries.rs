//! What rustc needs on its link line for the toolkit's libraries.

use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::messages::{Directive, Messages};
use crate::base::text::nearest;
use crate::config::{Cudart, Module};
use crate::toolchain::Toolchain;
use std::cell::Cell;
use std::path::{Path, PathBuf};

pub(crate) struct Linker<'a> {
    env: &'a Environment,
    machine: &'a Toolchain,
    report: &'a Messages,
    /// Holds links to the toolkit's libraries. Searching the toolkit's own folder could shadow
    /// the system's libraries, wheels lack the names that linkers look for, and `cargo run`
    /// finds shared libraries only below the target folder.
    folder: PathBuf,
    /// The name of the module's own library.
    library: &'a str,
    linked: Cell<usize>,
}

impl<'a> Linker<'a> {
    pub fn new(
        env: &'a Environment,
        machine: &'a Toolchain,
        report: &'a Messages,
        folder: PathBuf,
        library: &'a str,
    ) -> Result<Self> {
        files::remove_dir(&folder)?;
        files::create_dir(&folder)?;
        report.direct(Directive::LinkSearch(folder.clone()));
        Ok(Self { env, machine, report, folder, library, linked: Cell::new(0) })
    }

    /// The libraries that follow a module's own: those it names, then the runtimes.
    pub fn dependencies(&self, module: &Module, device_linked: bool) -> Result<()> {
        module.link.iter().try_for_each(|name| self.toolkit_library(name))?;
        if device_linked {
            self.toolkit_library("cudadevrt")?;
        }
        match module.cudart {
            Cudart::Static => self.toolkit_library("cudart_static")?,
            Cudart::Shared => self.toolkit_library("cudart")?,
            Cudart::None => {}
        }
        self.system_runtimes();
        Ok(())
    }

    pub fn system_runtimes(&self) {
        let target = &self.machine.target;
        if !target.is_windows() {
            let chosen = target.variable(self.env, "CXXSTDLIB");
            for library in [chosen.as_deref().unwrap_or("stdc++"), "dl", "rt", "pthread"] {
                self.report.direct(Directive::LinkLib(library.to_owned()));
            }
        }
    }

    pub fn has_toolkit_library(&self, name: &str) -> bool {
        let is_it = |file: &str| file.strip_prefix("lib").unwrap_or(file).split('.').next() == Some(name);
        let all = self.machine.toolkit.library_dirs().iter().flat_map(|folder| files::children(folder));
        name == "cuda" || all.map(|path| files::name(&path)).any(|file| is_it(&file))
    }

    pub fn toolkit_library(&self, name: &str) -> Result<()> {
        let folders = self.machine.toolkit.library_dirs();
        let all: Vec<_> = folders.iter().flat_map(|folder| files::children(folder)).collect();
        let named = |file: String| all.iter().find(|path| files::name(path) == file);
        if let Some(path) = named(format!("{name}.lib")).filter(|_| self.machine.target.is_windows()) {
            self.report.direct(Directive::LinkSearch(path.with_file_name("")));
            self.report.direct(Directive::LinkLib(name.to_owned()));
            return Ok(());
        }
        if name == "cuda" {
            return self.driver();
        }
        if let Some(path) = all.iter().find(|path| files::name(path).starts_with(&format!("lib{name}.so"))) {
            return self.shared(name, path);
        }
        let archive = named(format!("lib{name}.a")).ok_or_else(|| self.missing(name, &all))?;
        // Under a new name each time, because rustc refuses to hear of one library with modifiers twice.
        let alias = format!("{}_{name}_{}", self.library, self.linked.replace(self.linked.get() + 1));
        self.alias(archive, &format!("lib{alias}.a"))?;
        // Not bundled, so that two crates in one program share one copy.
        self.report.direct(Directive::LinkLib(format!("static:-bundle={alias}")));
        if name.ends_with("_static") && name != "cudart_static" && named("libculibos.a".into()).is_some() {
            self.toolkit_library("culibos")?;
        }
        Ok(())
    }

    fn shared(&self, name: &str, path: &Path) -> Result<()> {
        self.alias(path, &format!("lib{name}.so"))?;
        // Toolkit libraries load each other, and look beside the link and not beside the file.
        let folder = files::tidy(&path.with_file_name(""));
        for sibling in files::children(&folder) {
            let file = files::name(&sibling);
            let of_toolkit = ["libcu", "libnv", "libnpp", "libnccl"].iter().any(|prefix| file.starts_with(prefix));
            let of_driver = file.starts_with("libcuda.") || file.starts_with("libnvidia");
            if of_toolkit && !of_driver && !file.starts_with("libcurl") && file.contains(".so.") {
                self.alias(&sibling, &file)?;
            }
        }
        self.report.direct(Directive::LinkLib(format!("dylib={name}")));
        self.run_path(&folder);
        Ok(())
    }

    /// Lets this package's own programs start outside `cargo run` too.
    pub fn run_path(&self, folder: &Path) {
        if !self.machine.target.is_cross() && !self.machine.target.is_windows() {
            // Not `-Wl,`, which splits at commas.
            for word in ["-Xlinker", "-rpath", "-Xlinker", &folder.to_string_lossy()] {
                self.report.direct(Directive::LinkArg(word.to_owned()));
            }
        }
    }

    /// The stub is for linking only. Outside the target folder, no loader will ever see it.
    fn driver(&self) -> Result<()> {
        let stubs = self.machine.toolkit.library_dirs().iter().map(|folder| folder.join("stubs/libcuda.so"));
        let multiarch = format!("/usr/lib/{}-linux-gnu", self.machine.target.cpu());
        let installed = [&multiarch, "/usr/lib64", "/usr/lib", "/usr/lib/wsl/lib"]
            .map(|folder| Path::new(folder).join("libcuda.so.1"));
        let candidates: Vec<_> = stubs.chain(installed).collect();
        match candidates.iter().find(|path| path.is_file()) {
            Some(stub) if stub.ends_with("stubs/libcuda.so") => {
                self.report.direct(Directive::LinkSearch(stub.with_file_name("")))
            }
            Some(library) => self.alias(library, "libcuda.so")?,
            None => {
                return Err(Error::new(
                    ErrorKind::Link,
                    "`cuda` in `link` needs the driver library or the toolkit's stub of it",
                )
                .list("tried", candidates.iter().map(|path| path.display()))
                .fix("install the driver, or use a toolkit that has the stub (NVIDIA's wheels do not)"));
            }
        }
        self.report.direct(Directive::LinkLib("dylib=cuda".into()));
        Ok(())
    }

    pub fn alias(&self, original: &Path, name: &str) -> Result<()> {
        let alias = self.folder.join(name);
        if alias.is_symlink() || alias.exists() { Ok(()) } else { files::link(original, &alias) }
    }

    fn missing(&self, name: &str, all: &[PathBuf]) -> Error {
        let files: Vec<_> = all.iter().map(|path| files::name(path)).collect();
        let names = files.iter().filter_map(|file| file.strip_prefix("lib")?.split('.').next());
        let guess = nearest(name, names).map(|other| format!("did you mean `{other}`? Otherwise ")).unwrap_or_default();
        let Toolchain { toolkit, target, .. } = self.machine;
        let with = if name.starts_with("cuda") { String::new() } else { format!(" --with {name}") };
        let (cross, platform) = match target.is_cross() {
            true => (format!(" --cross {}", target.cpu()), format!(" for {}", target.cpu())),
            false => Default::default(),
        };
        let fix = if ["cu", "nv", "npp"].iter().any(|start| name.starts_with(start)) {
            format!("{guess}install it: `cargo cudagen toolkit install {}{with}{cross}`", toolkit.version())
        } else {
            format!(
                "`link` is for the toolkit's libraries; for others, print `cargo::rustc-link-lib={name}` from build.rs"
            )
        };
        Error::new(ErrorKind::Link, format!("CUDA {} has no library `{name}`{platform}", toolkit.version()))
            .list("looked in", toolkit.library_dirs().iter().map(|folder| folder.display()))
            .fix(fix)
    }
}
