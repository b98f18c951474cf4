//! Says each library of a module in the form that rustc needs, and finds the toolkit's libraries.

use super::entries::Entry;
use super::lazy::{self, LazyLibrary, Stubs};
use super::options::Guard;
use super::{Directive, dlls, driver_stub, loading};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::text::nearest;
use cudagen_binary::archive;
use cudagen_binary::elf::write::Machine;
use cudagen_config::toolchain::{Target, Toolkit, Version};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Where the toolkit's libraries are.
#[derive(Clone)]
pub struct Libraries {
    pub version: Version,
    pub folders: Vec<PathBuf>,
}

impl Libraries {
    pub fn of(toolkit: &Toolkit) -> Self {
        Self { version: toolkit.version(), folders: toolkit.library_dirs().to_vec() }
    }

    fn files(&self) -> Vec<PathBuf> {
        self.folders.iter().flat_map(|folder| files::children(folder)).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        let is_it = |file: &str| file.strip_prefix("lib").unwrap_or(file).split('.').next() == Some(name);
        name == "cuda" || self.dll(name).is_some() || self.files().iter().any(|path| is_it(&files::name(path)))
    }

    pub fn shared(&self, name: &str) -> Option<PathBuf> {
        self.files().into_iter().find(|path| files::name(path).starts_with(&format!("lib{name}.so")))
    }

    pub fn archive(&self, name: &str) -> Option<PathBuf> {
        self.folders.iter().map(|folder| folder.join(format!("lib{name}.a"))).find(|path| path.is_file())
    }

    /// The library that a static one of the toolkit needs after it.
    pub fn companion(&self, name: &str) -> Option<&'static str> {
        let is_needed = name.ends_with("_static") && name != "cudart_static" && self.archive("culibos").is_some();
        is_needed.then_some("culibos")
    }

    /// The toolkit's stub of the driver library, or else the real one.
    pub fn driver(&self, target: &Target) -> Option<PathBuf> {
        let stubs = self.folders.iter().map(|folder| folder.join("stubs/libcuda.so"));
        let multiarch = format!("/usr/lib/{}-linux-gnu", target.cpu());
        let installed = [&multiarch, "/usr/lib64", "/usr/lib", "/usr/lib/wsl/lib"]
            .map(|folder| Path::new(folder).join(driver_stub::DRIVER));
        stubs.chain(installed).find(|path| path.is_file())
    }
}

/// A module's link line, with its symbols settled.
#[derive(Default)]
pub(crate) struct Line<'e> {
    pub entries: Vec<Entry>,
    pub archives: Archives<'e>,
    /// The objects that come before the entries.
    pub first: Vec<Vec<u8>>,
    pub last: Vec<Vec<u8>>,
    /// On Windows, the objects that are to be linked only where something needs their plain name.
    pub aliases: Vec<Vec<u8>>,
    pub guard: Option<Guard>,
    /// The names that its archives need from libraries.
    pub needed: BTreeSet<String>,
    pub lazy_loading: Option<LazyLoading>,
}

/// What the stubs of a module with `load = "lazy"` are made for.
pub(crate) struct LazyLoading {
    pub machine: Machine,
    pub suffix: String,
}

/// What is linked for each archive that the entries name.
pub(crate) type Archives<'e> = BTreeMap<&'e Path, Archive>;

pub struct Archive {
    pub path: PathBuf,
    /// Whether the module built it. It then becomes part of the crate's own library.
    pub is_own: bool,
    /// Whether all its objects must be linked, whatever its entry says.
    pub is_whole: bool,
}

/// Builds one module's link line.
pub(crate) struct Linker<'a> {
    env: &'a Environment,
    target: &'a Target,
    libraries: &'a Libraries,
    /// The folder that holds links to the toolkit's libraries. Searching the toolkit's own folder could shadow
    /// the system's libraries, wheels lack the names that linkers look for, and `cargo run`
    /// finds shared libraries only below the target folder.
    folder: PathBuf,
    /// A name that no other module of the program has.
    library: &'a str,
    needed: BTreeSet<String>,
    /// The libraries that get stubs. It is `None` unless the module loads them lazily.
    lazy: Option<Vec<LazyLibrary>>,
    archives_linked: usize,
    /// The names of the archives since the start of a group.
    group: Option<Vec<String>>,
    directives: Vec<Directive>,
}

impl<'a> Linker<'a> {
    /// `folder` is the module's own.
    pub fn new(
        env: &'a Environment,
        target: &'a Target,
        libraries: &'a Libraries,
        folder: &Path,
        library: &'a str,
    ) -> Result<Self> {
        let folder = folder.join("link");
        if target.is_windows() {
            libraries.remove_all_but_toolkit_links(&folder)?;
        } else {
            files::remove_dir(&folder)?;
        }
        files::create_dir(&folder)?;
        let directives = vec![Directive::LinkSearch(folder.clone())];
        Ok(Self {
            env,
            target,
            libraries,
            folder,
            library,
            needed: BTreeSet::new(),
            lazy: None,
            archives_linked: 0,
            group: None,
            directives,
        })
    }

    pub fn directives(mut self, line: Line) -> Result<Vec<Directive>> {
        self.needed = line.needed;
        self.lazy = line.lazy_loading.as_ref().map(|_| Vec::new());
        // rustc puts the bundled archives first, and GNU ld does not go back to them for what later objects need.
        let reads_once = !self.target.is_windows();
        let mut is_needed_again = !line.first.is_empty();
        self.objects(line.first)?;
        let mut seen = BTreeSet::new();
        for entry in &line.entries {
            match entry {
                Entry::Module { path, whole } | Entry::Archive { path, whole } => {
                    let archive = &line.archives[path.as_path()];
                    let is_first = seen.insert(path);
                    let is_bundled = is_first && archive.is_own;
                    let whole = *whole || is_first && archive.is_whole;
                    self.archive(&archive.path, is_bundled, whole)?;
                    if is_bundled && !whole && is_needed_again && reads_once {
                        self.archive(&archive.path, false, false)?;
                    }
                    is_needed_again |= whole;
                }
                Entry::Shared(path) => self.shared_file(path)?,
                Entry::Toolkit(name) => self.toolkit_library(name)?,
                Entry::Lazy(library) => self.lazy_library(library.clone())?,
                Entry::Library(name) => self.add(Directive::LinkLib(name.clone())),
                Entry::Argument(argument) => self.add(Directive::LinkArg(argument.clone())),
                Entry::Search(folder) => self.add(Directive::LinkSearch(folder.clone())),
                Entry::RunPath(folder) => self.run_path(folder),
                Entry::GroupStart => self.group = self.group.take().or(reads_once.then(Vec::new)),
                Entry::GroupEnd => self.end_group()?,
                Entry::Runtimes => self.system_runtimes(),
            }
        }
        if let Some(LazyLoading { machine, suffix }) = &line.lazy_loading {
            let libraries = &self.lazy.take().unwrap_or_default();
            let toolkit = self.libraries.version;
            let stubs = Stubs { machine: *machine, libraries, needed: &self.needed, toolkit, suffix };
            let object = stubs.compile(self.env, self.target, &self.folder.with_file_name("stubs"))?;
            self.objects(vec![object])?;
            self.directives.extend((!self.target.is_windows()).then(|| Directive::LinkLib("dl".into())));
        }
        self.archive_of(line.aliases, "static:+bundle")?;
        if let Some(Guard { demand, receipt, file }) = line.guard {
            self.objects(vec![demand])?;
            files::write(&self.folder.join(&file), receipt)?;
            self.add(Directive::LinkArg(format!("-Wl,-l:{file}")));
        }
        self.objects(line.last)?;
        Ok(self.directives)
    }

    fn add(&mut self, directive: Directive) {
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
    fn archive(&mut self, path: &Path, is_bundled: bool, whole: bool) -> Result<()> {
        let name = self.new_name("archive");
        if let Some(group) = self.group.as_mut().filter(|_| whole) {
            group.pop();
        }
        self.alias(path, &self.target.archive_name(&name))?;
        let sign = |is_on| if is_on { '+' } else { '-' };
        self.add(Directive::LinkLib(format!("static:{}bundle,{}whole-archive={name}", sign(is_bundled), sign(whole))));
        Ok(())
    }

    /// rustc has no groups, but a linker takes a script in a library's place, and that reaches dependent crates too.
    fn end_group(&mut self) -> Result<()> {
        let Some(members) = self.group.take().filter(|members| members.len() > 1) else { return Ok(()) };
        let name = self.new_name("group");
        let script = format!("GROUP({} )\n", members.iter().map(|member| format!(" -l{member}")).collect::<String>());
        files::write(&self.folder.join(format!("lib{name}.a")), script)?;
        self.add(Directive::LinkLib(format!("static:-bundle={name}")));
        Ok(())
    }

    /// Links objects, which rustc cannot. A script can name them, and brings them into a C program's link too.
    fn objects(&mut self, objects: Vec<Vec<u8>>) -> Result<()> {
        if self.target.is_windows() {
            return self.archive_of(objects, "static:+bundle,+whole-archive");
        }
        for object in objects {
            let name = self.new_name("object");
            files::write(&self.folder.join(format!("{name}.o")), object)?;
            files::write(&self.folder.join(format!("lib{name}.a")), format!("INPUT( -l:{name}.o )\n"))?;
            self.add(Directive::LinkLib(format!("static:-bundle={name}")));
        }
        Ok(())
    }

    /// Links objects through an archive of their own. `kind` is rustc's.
    fn archive_of(&mut self, objects: Vec<Vec<u8>>, kind: &str) -> Result<()> {
        if !objects.is_empty() {
            let name = self.new_name("objects");
            let path = self.folder.join(self.target.archive_name(&name));
            files::write(&path, archive::of_objects(&path, objects)?)?;
            self.add(Directive::LinkLib(format!("{kind}={name}")));
        }
        Ok(())
    }

    /// Links a shared library that is not the toolkit's. On Windows, the path is that of its import library.
    fn shared_file(&mut self, path: &Path) -> Result<()> {
        if self.target.is_windows() {
            let name = self.new_name("import");
            self.alias(path, &format!("{name}.lib"))?;
            self.add(Directive::LinkLib(format!("dylib={name}")));
            return Ok(());
        }
        if self.lazy.is_some() && self.folder.parent().is_some_and(|own| path.starts_with(own)) {
            lazy::refuse_eager_library(path)?;
        }
        let folder = files::tidy(&path.with_file_name(""));
        let name = files::name(path);
        let stem = name.strip_prefix("lib").unwrap_or(&name).split(".so").next().unwrap_or_default();
        self.alias(path, &format!("lib{stem}.so"))?;
        self.add(Directive::LinkLib(format!("dylib={stem}")));
        if !loading::is_searched_by_loader(&folder) {
            // A dependent crate's programs have no run path, and `cargo run` looks only below the target folder.
            for library in loading::with_dependencies(path) {
                self.alias(&library.path, &library.name)?;
                // nextest archives the files in the searched folders.
                let folder = files::tidy(&library.path.with_file_name(""));
                if self.folder.parent().is_some_and(|own| folder.starts_with(own)) {
                    self.add(Directive::LinkSearch(folder));
                }
            }
            self.run_path(&folder);
        }
        Ok(())
    }

    fn system_runtimes(&mut self) {
        let target = self.target;
        if !target.is_windows() {
            let chosen = target.variable(self.env, "CXXSTDLIB");
            for library in [chosen.as_deref().unwrap_or("stdc++"), "dl", "rt", "pthread"] {
                self.add(Directive::LinkLib(library.to_owned()));
            }
        }
    }

    fn toolkit_library(&mut self, name: &str) -> Result<()> {
        if self.lazy.is_some()
            && let Some(library) = LazyLibrary::find(self.libraries, self.target, name)?
        {
            return self.lazy_library(library);
        }
        if self.target.is_windows() {
            return self.toolkit_library_of_windows(name);
        }
        if name == "cuda" {
            return self.driver();
        }
        if let Some(path) = self.libraries.shared(name) {
            return self.shared(name, &path);
        }
        let archive = self.libraries.archive(name).ok_or_else(|| self.missing(name))?;
        let alias = self.new_name(name);
        self.alias(&archive, &format!("lib{alias}.a"))?;
        // It is not bundled, so that two crates in one program share one copy.
        self.add(Directive::LinkLib(format!("static:-bundle={alias}")));
        self.libraries.companion(name).map_or(Ok(()), |companion| self.toolkit_library(companion))
    }

    fn toolkit_library_of_windows(&mut self, name: &str) -> Result<()> {
        let file = format!("{name}.lib");
        let dll = self.libraries.dll(name);
        match (self.libraries.lib(name), &dll) {
            (Some(library), _) => self.alias(&library, &file)?,
            (None, Some(dll)) => dlls::write_import_library(self.env, self.target, dll, &self.folder.join(file))?,
            (None, None) => return Err(self.missing(name)),
        }
        self.add(Directive::LinkLib(name.to_owned()));
        dll.map_or(Ok(()), |dll| self.alias_dll(&dll))
    }

    /// Windows has no run path, and `cargo run` adds to `PATH` only what lies below the target folder.
    fn alias_dll(&self, dll: &Path) -> Result<()> {
        let mut searched = std::env::split_paths(self.env.raw("PATH").unwrap_or_default());
        if searched.any(|folder| files::lies_in(dll, &files::tidy(&folder.join(files::name(dll))))) {
            return Ok(());
        }
        dlls::with_dependencies(dll).iter().try_for_each(|path| self.alias(path, &files::name(path)))
    }

    fn shared(&mut self, name: &str, path: &Path) -> Result<()> {
        self.alias(path, &format!("lib{name}.so"))?;
        let folder = files::tidy(&path.with_file_name(""));
        self.alias_toolkit(&folder)?;
        self.add(Directive::LinkLib(format!("dylib={name}")));
        self.run_path(&folder);
        Ok(())
    }

    /// The toolkit's libraries load each other, and look beside the link and not beside the file.
    fn alias_toolkit(&self, folder: &Path) -> Result<()> {
        for sibling in files::children(folder) {
            let file = files::name(&sibling);
            if lazy::is_of_toolkit(&file) && file.contains(".so.") {
                self.alias(&sibling, &file)?;
            }
        }
        Ok(())
    }

    /// Gives a library stubs, and lets the programs that stay on this machine find it here.
    fn lazy_library(&mut self, library: LazyLibrary) -> Result<()> {
        let libraries = self.libraries;
        if let Some(dll) = libraries.dll_named(&library.file) {
            self.alias_dll(&dll)?;
            if let Some(home) =
                self.env.data_dir().filter(|_| self.env.unwatched("PROFILE").as_deref() != Some("debug"))
            {
                library.link_files_from_home(&home, libraries.version, &dlls::with_dependencies(&dll));
            }
        }
        let has_it = |folder: &&PathBuf| lazy::is_of_toolkit(&library.file) && folder.join(&library.file).is_file();
        if let Some(folder) = libraries.folders.iter().find(has_it).filter(|_| !self.target.is_cross()) {
            self.alias_toolkit(folder)?;
            if self.env.unwatched("PROFILE").as_deref() == Some("debug") {
                self.run_path(folder);
            } else if let Some(home) = self.env.data_dir() {
                // A release may be shipped, so it holds no path. Nothing tells a script that it runs for `cargo install`.
                library.link_from_home(&home, libraries.version, folder);
            }
        }
        if let Some(all) = self.lazy.as_mut().filter(|all| all.iter().all(|other| other.file != library.file)) {
            all.push(library);
        }
        Ok(())
    }

    /// Lets this package's own programs start outside `cargo run` too.
    fn run_path(&mut self, folder: &Path) {
        if !self.target.is_cross() && !self.target.is_windows() {
            // `-Wl,` would split the path at its commas.
            for argument in ["-Xlinker", "-rpath", "-Xlinker", &folder.to_string_lossy()] {
                self.add(Directive::LinkArg(argument.to_owned()));
            }
        }
    }

    /// A stub is for linking only, so it lies outside the target folder or has a name that no loader asks for.
    fn driver(&mut self) -> Result<()> {
        let mut name = "cuda".to_owned();
        match self.libraries.driver(self.target) {
            Some(stub) if stub.ends_with("stubs/libcuda.so") => {
                self.add(Directive::LinkSearch(stub.with_file_name("")))
            }
            Some(library) => self.alias(&library, "libcuda.so")?,
            None => {
                name = self.new_name("driver");
                driver_stub::write(
                    self.target,
                    &self.libraries.folders,
                    &self.needed,
                    &self.folder.join(format!("lib{name}.so")),
                )?;
            }
        }
        self.add(Directive::LinkLib(format!("dylib={name}")));
        Ok(())
    }

    fn alias(&self, original: &Path, name: &str) -> Result<()> {
        let alias = self.folder.join(name);
        if alias.is_symlink() || alias.exists() { Ok(()) } else { files::link(original, &alias) }
    }

    fn missing(&self, name: &str) -> Error {
        let files: Vec<_> = self.libraries.files().iter().map(|path| files::name(path)).collect();
        let names = files.iter().filter_map(|file| file.strip_prefix("lib")?.split('.').next());
        let guess = nearest(name, names).map(|other| format!("did you mean `{other}`? Otherwise ")).unwrap_or_default();
        let Libraries { version, folders } = self.libraries;
        let target = self.target;
        let with = if name.starts_with("cuda") { String::new() } else { format!(" --with {name}") };
        let (cross, platform) = match target.is_cross() {
            true => (format!(" --cross {}", target.cpu()), format!(" for {}", target.cpu())),
            false => Default::default(),
        };
        let error = Error::new(ErrorKind::Link, format!("CUDA {version} has no library `{name}`{platform}"))
            .list("looked in", folders.iter().map(|folder| folder.display()));
        if let Some(stem) = [".lib", ".dll", ".so", ".a"].iter().find_map(|ending| name.strip_suffix(ending)) {
            error.fix(format!("write its name without the file's ending, as `{stem}`"))
        } else if let Some((shared, _)) = name.split_once("_static").filter(|_| !name.starts_with("cudart")) {
            error.fix(format!(
                "{guess}link `{shared}` instead, or get the static library from NVIDIA's installer or from conda-forge's \
                 `lib{shared}-static`; NVIDIA's wheels have none"
            ))
        } else if ["cu", "nv", "npp"].iter().any(|start| name.starts_with(start)) {
            error.fix_by_command(format!("{guess}install it: `cargo cudagen toolkit install {version}{with}{cross}`"))
        } else {
            error.fix(format!(
                "`link` is for the toolkit's libraries; for others, print `cargo::rustc-link-lib={name}` from build.rs"
            ))
        }
    }
}
