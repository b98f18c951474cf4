//! Turns CMake's link line into the entries of rustc's, and adds the device link that CMake leaves out.

use super::Project;
use super::architectures::{self, Form};
use super::reply::Description;
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_base::{distinct, files};
use cudagen_binary::archive;
use cudagen_config::arch::gencode;
use cudagen_config::flags::Flags;
use cudagen_config::plan::{DeviceLink, quoting};
use cudagen_config::{Cudart, Load};
use cudagen_link::entries::{Entries, Entry};
use cudagen_link::libraries::Libraries;
use cudagen_link::line::{self, Item};
use cudagen_link::{lazy, runtimes};
use cudagen_nvcc::{archiver, device_link};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub(crate) const DEVICE_LINK_ARCHIVE: &str = if cfg!(windows) { "device-link.lib" } else { "libdevice-link.a" };

/// Relocatable objects each define a wrapper, and the device link defines what registers them.
fn needs_device_link(archive: &Path) -> bool {
    let symbols = archive::symbols(archive);
    let defines = |start| symbols.iter().any(|symbol| symbol.starts_with(start));
    defines("__fatbinwrap_") && !defines("__cudaRegisterLinkedBinary_")
}

fn is_dll(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "dll")
}

/// The DLL of the project's that a file is the import library of.
fn dll_of<'d>(description: &'d Description, library: &Path) -> Option<&'d PathBuf> {
    let owner = description.targets.iter().find(|target| target.artifacts.iter().any(|own| own == library))?;
    owner.artifacts.iter().find(|path| is_dll(path))
}

fn archives(items: &[Item]) -> Vec<&Path> {
    distinct(items.iter().filter(|item| matches!(item, Item::Archive { .. })).filter_map(Item::file))
}

/// Leaves one mention of each whole archive, since a second would define all its symbols again.
fn without_repeated_wholes(items: Vec<Item>) -> Vec<Item> {
    let is_whole = |item: &&Item| matches!(item, Item::Archive { whole: true, .. });
    let wholes: BTreeSet<_> = items.iter().filter(is_whole).filter_map(Item::file).map(Path::to_owned).into_set();
    let mut seen = BTreeSet::new();
    let mut kept = Vec::new();
    for item in items {
        match item {
            Item::Archive { path, .. } if wholes.contains(&path) => {
                if seen.insert(path.clone()) {
                    kept.push(Item::Archive { path, whole: true });
                }
            }
            other => kept.push(other),
        }
    }
    kept
}

impl Project<'_> {
    pub fn link(&self, description: &Description) -> Result<Entries> {
        let sources = description.targets.iter().flat_map(|target| target.sources.clone()).into_set();
        let mut entries = Entries { all: Vec::new(), sources };
        let mut items = self.items(description)?;
        let device_link = self.device_link(description, &items)?;
        let device_linked = device_link.is_some();
        items.splice(0..0, device_link);

        let has_runtime = self.add_items(&items, &mut entries);
        let on_line = items.iter().filter_map(|item| if let Item::ForDriver(flag) = item { Some(flag) } else { None });
        let compiled_with =
            description.targets.iter().filter(|target| !target.is_shared).map(|target| &target.runtime_flags);
        let mut needed = Vec::new();
        // The targets may have flags that one command cannot have together, such as two sanitizers.
        for flags in distinct(compiled_with.cloned().chain([on_line.cloned().collect()])) {
            let nvcc = &self.nvcc;
            let flags = flags.iter().map(String::as_str);
            needed.extend(runtimes::needed(nvcc.executor.env, &nvcc.toolchain.target, nvcc.host.path(), flags)?);
        }
        entries.add_runtimes(needed);
        // `cargo run` looks for DLLs in the searched folders.
        for dll in description.targets.iter().flat_map(|target| &target.artifacts).filter(|path| is_dll(path)) {
            if self.library.load == Load::Lazy {
                lazy::refuse_eager_library(dll)?;
            }
            entries.add(Entry::Search(files::tidy(&dll.with_file_name(""))));
        }
        // CMake leaves the runtime out where CUDA is enabled only in a subfolder.
        let needs_runtime = !has_runtime
            && description.targets.iter().any(|target| target.cuda_arguments.is_some() && !target.is_shared);
        let cudart = if needs_runtime { self.library.cudart } else { Cudart::None };
        Ok(entries.finish(&self.library.link, cudart, device_linked))
    }

    /// The link line, with a file for every library that needs one, and with the loose objects in an archive.
    fn items(&self, description: &Description) -> Result<Vec<Item>> {
        let executor = self.nvcc.executor;
        let target = &self.nvcc.toolchain.target;
        let mut items = line::resolve(line::parse(&description.link_arguments, &self.build_dir()));
        for item in &mut items {
            match item {
                Item::Archive { path, .. } if dll_of(description, path).is_some() => {
                    *item = Item::Shared { path: path.clone(), is_forced: false };
                }
                Item::Archive { path, whole } => *whole |= self.library.whole_archive && path.starts_with(&self.folder),
                Item::Named { name, modes } if modes.whole && !target.is_msvc() => {
                    let find = |file: &str| runtimes::compilers_file(executor.env, self.nvcc.host.path(), file);
                    let is_shared = !modes.only_static && find(&format!("lib{name}.so"))?.is_some();
                    let file = name.strip_prefix(':').map_or(format!("lib{name}.a"), str::to_owned);
                    if let Some(path) = find(&file)?.filter(|_| !is_shared && file.ends_with(".a")) {
                        *item = Item::Archive { path, whole: true };
                    }
                }
                _ => {}
            }
        }
        let loose = items.iter().filter(|item| matches!(item, Item::Object(_))).filter_map(Item::file);
        let objects = distinct(description.objects.iter().map(PathBuf::as_path).chain(loose));
        if !objects.is_empty() {
            let path = self.folder.join(target.archive_name("objects"));
            archiver::create(executor, target, &objects, &path)?;
            items.insert(0, Item::Archive { path, whole: true });
        }
        Ok(without_repeated_wholes(items))
    }

    /// Returns whether the CUDA runtime is among the items.
    fn add_items(&self, items: &[Item], entries: &mut Entries) -> bool {
        let mut has_runtime = false;
        let mut files_named = BTreeSet::new();
        for item in items {
            if let Some(name) = self.toolkit_library(item) {
                has_runtime |= name.starts_with("cudart");
                entries.add(Entry::Toolkit(name));
                continue;
            }
            match item {
                Item::Archive { path, whole } => entries.add(Entry::Archive { path: path.clone(), whole: *whole }),
                Item::Shared { path, is_forced } => {
                    if path.starts_with(&self.folder) {
                        entries.add(Entry::Search(files::tidy(&path.with_file_name(""))));
                    }
                    entries.add(Entry::Shared(path.clone()));
                    if *is_forced {
                        entries.force(&path.to_string_lossy());
                    }
                }
                Item::Named { name, modes } => {
                    let file = name.strip_prefix(':').map(str::to_owned);
                    match file.or(modes.only_static.then(|| format!("lib{name}.a"))) {
                        // rustc refuses to hear of one library with modifiers twice.
                        Some(file) if !files_named.insert(file.clone()) => {}
                        Some(file) => entries.add(Entry::Library(format!("dylib:+verbatim={file}"))),
                        None => entries.add(Entry::Library(name.clone())),
                    }
                    if modes.is_forced && !modes.only_static && !modes.whole {
                        entries.force(&format!("-l{name}"));
                    }
                }
                Item::GroupStart => entries.add(Entry::GroupStart),
                Item::GroupEnd => entries.add(Entry::GroupEnd),
                Item::Folder(folder) if !self.is_in_toolkit(folder) => entries.add(Entry::Search(folder.clone())),
                Item::RunPath(folder) if !self.is_in_toolkit(folder) => entries.add(Entry::RunPath(folder.clone())),
                Item::ForLinker(word) => entries.add_linker_word(word),
                Item::ForDriver(flag) if flag == "-pthread" => entries.add(Entry::Library("pthread".into())),
                // OpenMP's library is linked by name, and rustc's driver may not know this spelling of the flag.
                Item::ForDriver(flag) if flag.starts_with("-fopenmp") => {}
                Item::ForDriver(flag) => entries.add(Entry::Argument(flag.clone())),
                Item::Folder(_) | Item::RunPath(_) | Item::Object(_) => {}
            }
        }
        // A linker ends an open group with the line.
        entries.add(Entry::GroupEnd);
        has_runtime
    }

    pub(crate) fn is_in_toolkit(&self, folder: &Path) -> bool {
        let folders = self.nvcc.toolchain.toolkit.library_dirs();
        folder.ends_with("stubs")
            || folder.starts_with(self.folder.join("cudagen/toolkit"))
            || folders.iter().any(|known| {
                known.canonicalize().ok() == folder.canonicalize().ok()
                    && known.join(self.nvcc.toolchain.target.archive_name("cudadevrt")).exists()
            })
    }

    /// The name of the toolkit's library that an item is, if it is one.
    fn toolkit_library(&self, item: &Item) -> Option<String> {
        let name = match item {
            Item::Named { name, .. } => name.clone(),
            Item::Archive { path, .. } | Item::Shared { path, .. } => {
                let name = files::name(path).trim_start_matches("lib").split('.').next()?.to_owned();
                (name == "cuda" || self.is_in_toolkit(path.parent()?)).then_some(name)?
            }
            _ => return None,
        };
        (["cu", "nv", "npp"].iter().any(|start| name.starts_with(start))
            && Libraries::of(&self.nvcc.toolchain.toolkit).has(&name))
        .then_some(name)
    }

    fn device_link(&self, description: &Description, items: &[Item]) -> Result<Option<Item>> {
        let target = &self.nvcc.toolchain.target;
        let mut archives = archives(items);
        archives
            .retain(|path| !path.parent().is_some_and(|folder| self.is_in_toolkit(folder)) && needs_device_link(path));
        if archives.is_empty() {
            return Ok(None);
        }
        // The link is for what the code was really compiled for, which the project may have chosen itself.
        let owners = description.targets.iter().filter(|target| {
            target.artifacts.iter().any(|path| archives.contains(&path.as_path()) || description.objects.contains(path))
        });
        let built: BTreeSet<_> = owners.flat_map(architectures::compiled_for).into_set();
        let mut architectures: BTreeSet<_> =
            built.iter().filter(|(form, _)| *form != Form::Ptx).map(|(_, arch)| *arch).into_set();
        if architectures.is_empty() {
            architectures.extend(self.architectures.all());
        }
        let flags = Flags::nvcc(["-dlink", &quoting::for_host_compiler(self.profile.object_flag(target))])
            .with(built.iter().any(|(form, _)| *form == Form::Lto).then_some("-dlto"))
            .with(architectures.into_iter().map(|arch| gencode(arch, "sm")));
        let output = self.folder.join(if target.is_msvc() { "device-link.obj" } else { "device-link.o" });
        let link = DeviceLink { flags, output };
        let path = self.folder.join(DEVICE_LINK_ARCHIVE);
        device_link::run(&self.nvcc, &link, &archives)?;
        archiver::create(self.nvcc.executor, target, &[&link.output], &path)?;
        // The archive is linked whole and first, because it and the objects that it registers refer to each other.
        Ok(Some(Item::Archive { path, whole: true }))
    }
}
