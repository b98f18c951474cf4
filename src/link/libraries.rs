//! Says each library of a module in the form that rustc needs, and finds the toolkit's libraries.

use super::Directive;
use super::runtimes::Runtime;
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::text::nearest;
use crate::config::Cudart;
use crate::toolchain::Toolchain;
use std::path::{Path, PathBuf};

/// Builds one module's link line.
pub(crate) struct Linker<'a> {
    env: &'a Environment,
    toolchain: &'a Toolchain,
    /// The folder that holds links to the toolkit's libraries. Searching the toolkit's own folder could shadow
    /// the system's libraries, wheels lack the names that linkers look for, and `cargo run`
    /// finds shared libraries only below the target folder.
    folder: PathBuf,
    /// The name of the module's own library.
    library: &'a str,
    archives_linked: usize,
    /// The names of the archives since the start of a group.
    group: Option<Vec<String>>,
    directives: Vec<Directive>,
}

impl<'a> Linker<'a> {
    pub fn new(env: &'a Environment, toolchain: &'a Toolchain, folder: PathBuf, library: &'a str) -> Result<Self> {
        files::remove_dir(&folder)?;
        files::create_dir(&folder)?;
        let directives = vec![Directive::LinkSearch(folder.clone())];
        Ok(Self { env, toolchain, folder, library, archives_linked: 0, group: None, directives })
    }

    pub fn add(&mut self, directive: Directive) {
        self.directives.push(directive);
    }

    /// A name that no library has yet, not even another crate's or the system's.
    ///
    /// An archive gets a new one each time, because rustc refuses to hear of one library with modifiers twice.
    fn new_name(&mut self, label: &str) -> String {
        let name = format!("{}_{label}_{}", self.library, self.archives_linked);
        self.archives_linked += 1;
        if let Some(group) = &mut self.group {
            group.push(name.clone());
        }
        name
    }

    /// Links an archive. A bundled one becomes part of the crate's own library.
    pub fn archive(&mut self, path: &Path, is_bundled: bool, whole: bool) -> Result<()> {
        let name = self.new_name("archive");
        if let Some(group) = self.group.as_mut().filter(|_| whole) {
            group.pop();
        }
        self.alias(path, &self.toolchain.target.archive_name(&name))?;
        let sign = |is_on| if is_on { '+' } else { '-' };
        self.add(Directive::LinkLib(format!("static:{}bundle,{}whole-archive={name}", sign(is_bundled), sign(whole))));
        Ok(())
    }

    pub fn start_group(&mut self) {
        self.group.get_or_insert_default();
    }

    /// rustc has no groups, but a linker takes a script in a library's place, and that reaches dependent crates too.
    pub fn end_group(&mut self) -> Result<()> {
        let Some(members) = self.group.take().filter(|members| members.len() > 1) else { return Ok(()) };
        let name = self.new_name("group");
        let script = format!("GROUP({} )\n", members.iter().map(|member| format!(" -l{member}")).collect::<String>());
        files::write(&self.folder.join(format!("lib{name}.a")), script)?;
        self.add(Directive::LinkLib(format!("static:-bundle={name}")));
        Ok(())
    }

    /// Links a shared library that is not the toolkit's.
    pub fn shared_file(&mut self, path: &Path) -> Result<()> {
        let (folder, name) = (files::tidy(&path.with_file_name("")), files::name(path));
        let stem = name.strip_prefix("lib").unwrap_or(&name).split(".so").next().unwrap_or_default();
        self.alias(path, &format!("lib{stem}.so"))?;
        self.add(Directive::LinkLib(format!("dylib={stem}")));
        if folder.starts_with("/usr/lib") || folder.starts_with("/lib") {
            return Ok(());
        }
        // The loader looks for a name with a version, and a dependent crate's programs have no run path.
        let versioned = format!("{}.so", name.split(".so").next().unwrap_or_default());
        for sibling in files::children(&folder).iter().filter(|path| files::name(path).starts_with(&versioned)) {
            self.alias(sibling, &files::name(sibling))?;
        }
        self.run_path(&folder);
        Ok(())
    }

    /// Keeps a shared library that the program takes no symbol from. rustc's own `--as-needed` would drop it.
    pub fn force(&mut self, library: &str) {
        for word in ["--push-state", "--no-as-needed", library, "--pop-state"] {
            self.linker_word(word);
        }
    }

    pub fn linker_word(&mut self, word: &str) {
        // `-Wl,` would split the word at its commas.
        let arguments =
            if word.contains(',') { vec!["-Xlinker".into(), word.into()] } else { vec![format!("-Wl,{word}")] };
        self.directives.extend(arguments.into_iter().map(Directive::LinkArg));
    }

    /// Links the libraries that the host compiler's flags call for.
    pub fn runtimes(&mut self, runtimes: &[Runtime]) -> Result<()> {
        for runtime in runtimes {
            match runtime {
                Runtime::Named(name) => self.add(Directive::LinkLib(name.clone())),
                Runtime::Shared(path) => self.shared_file(path)?,
                Runtime::Archive(path) => self.archive(path, false, false)?,
            }
        }
        Ok(())
    }

    /// Ends the link line with the toolkit's libraries that the module names, and then the runtimes.
    pub fn finish(mut self, named: &[String], cudart: Cudart, device_linked: bool) -> Result<Vec<Directive>> {
        for name in named {
            self.toolkit_library(name)?;
        }
        if device_linked {
            self.toolkit_library("cudadevrt")?;
        }
        match cudart {
            Cudart::Static => self.toolkit_library("cudart_static")?,
            Cudart::Shared => self.toolkit_library("cudart")?,
            Cudart::None => {}
        }
        self.system_runtimes();
        Ok(self.directives)
    }

    fn system_runtimes(&mut self) {
        let target = &self.toolchain.target;
        if !target.is_windows() {
            let chosen = target.variable(self.env, "CXXSTDLIB");
            for library in [chosen.as_deref().unwrap_or("stdc++"), "dl", "rt", "pthread"] {
                self.add(Directive::LinkLib(library.to_owned()));
            }
        }
    }

    pub fn has_toolkit_library(&self, name: &str) -> bool {
        let is_it = |file: &str| file.strip_prefix("lib").unwrap_or(file).split('.').next() == Some(name);
        let all = self.toolchain.toolkit.library_dirs().iter().flat_map(|folder| files::children(folder));
        name == "cuda" || all.map(|path| files::name(&path)).any(|file| is_it(&file))
    }

    pub fn toolkit_library(&mut self, name: &str) -> Result<()> {
        let folders = self.toolchain.toolkit.library_dirs();
        let all: Vec<_> = folders.iter().flat_map(|folder| files::children(folder)).collect();
        let named = |file: String| all.iter().find(|path| files::name(path) == file);
        if let Some(path) = named(format!("{name}.lib")).filter(|_| self.toolchain.target.is_windows()) {
            self.add(Directive::LinkSearch(path.with_file_name("")));
            self.add(Directive::LinkLib(name.to_owned()));
            return Ok(());
        }
        if name == "cuda" {
            return self.driver();
        }
        if let Some(path) = all.iter().find(|path| files::name(path).starts_with(&format!("lib{name}.so"))) {
            return self.shared(name, path);
        }
        let archive = named(format!("lib{name}.a")).ok_or_else(|| self.missing(name, &all))?;
        let alias = self.new_name(name);
        self.alias(archive, &format!("lib{alias}.a"))?;
        // It is not bundled, so that two crates in one program share one copy.
        self.add(Directive::LinkLib(format!("static:-bundle={alias}")));
        if name.ends_with("_static") && name != "cudart_static" && named("libculibos.a".into()).is_some() {
            self.toolkit_library("culibos")?;
        }
        Ok(())
    }

    fn shared(&mut self, name: &str, path: &Path) -> Result<()> {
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
        self.add(Directive::LinkLib(format!("dylib={name}")));
        self.run_path(&folder);
        Ok(())
    }

    /// Lets this package's own programs start outside `cargo run` too.
    pub fn run_path(&mut self, folder: &Path) {
        if !self.toolchain.target.is_cross() && !self.toolchain.target.is_windows() {
            // `-Wl,` would split the path at its commas.
            for argument in ["-Xlinker", "-rpath", "-Xlinker", &folder.to_string_lossy()] {
                self.add(Directive::LinkArg(argument.to_owned()));
            }
        }
    }

    /// The stub is for linking only. Outside the target folder, no loader will ever see it.
    fn driver(&mut self) -> Result<()> {
        let stubs = self.toolchain.toolkit.library_dirs().iter().map(|folder| folder.join("stubs/libcuda.so"));
        let multiarch = format!("/usr/lib/{}-linux-gnu", self.toolchain.target.cpu());
        let installed = [&multiarch, "/usr/lib64", "/usr/lib", "/usr/lib/wsl/lib"]
            .map(|folder| Path::new(folder).join("libcuda.so.1"));
        let candidates: Vec<_> = stubs.chain(installed).collect();
        match candidates.iter().find(|path| path.is_file()) {
            Some(stub) if stub.ends_with("stubs/libcuda.so") => {
                self.add(Directive::LinkSearch(stub.with_file_name("")))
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
        self.add(Directive::LinkLib("dylib=cuda".into()));
        Ok(())
    }

    fn alias(&self, original: &Path, name: &str) -> Result<()> {
        let alias = self.folder.join(name);
        if alias.is_symlink() || alias.exists() { Ok(()) } else { files::link(original, &alias) }
    }

    fn missing(&self, name: &str, all: &[PathBuf]) -> Error {
        let files: Vec<_> = all.iter().map(|path| files::name(path)).collect();
        let names = files.iter().filter_map(|file| file.strip_prefix("lib")?.split('.').next());
        let guess = nearest(name, names).map(|other| format!("did you mean `{other}`? Otherwise ")).unwrap_or_default();
        let Toolchain { toolkit, target, .. } = self.toolchain;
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
