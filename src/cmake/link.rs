//! Turns CMake's link line into directives for rustc, and adds the device link that CMake leaves out.

use super::Project;
use super::reply::Description;
use crate::arch::{Arch, gencode};
use crate::base::error::Result;
use crate::base::files;
use crate::config::Cudart;
use crate::config::flags::{Flags, Opt};
use crate::link::libraries::Linker;
use crate::link::{Directive, archive};
use crate::nvcc::device_link;
use crate::plan::{DeviceLink, quoting};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub(super) const DEVICE_LINK_ARCHIVE: &str = "libdevice-link.a";

/// One thing on a link line.
#[derive(Debug, PartialEq)]
enum Item {
    Archive { path: PathBuf, whole: bool },
    Shared(PathBuf),
    Object(PathBuf),
    Named(String),
    Folder(PathBuf),
    RunPath(PathBuf),
    Argument(String),
}

fn parse(arguments: &[String], build: &Path) -> Vec<Item> {
    let (mut items, mut whole, mut statically) = (Vec::new(), false, false);
    for argument in arguments {
        let (path, name) = (files::tidy(&build.join(argument)), files::name(argument.as_ref()));
        let has =
            |options: &[&str]| argument.starts_with("-Wl,") && argument.split(',').any(|part| options.contains(&part));
        if has(&["--whole-archive", "--no-whole-archive", "--pop-state", "--push-state"]) {
            whole = has(&["--whole-archive"]);
            continue;
        }
        if let Some(list) = argument.strip_prefix("-Wl,-rpath,") {
            items
                .extend(list.split(':').filter(|folder| !folder.is_empty()).map(|folder| Item::RunPath(folder.into())));
            continue;
        }
        statically = has(&["-Bstatic"]) || statically && !has(&["-Bdynamic"]);
        items.push(match (argument.strip_prefix("-l"), argument.strip_prefix("-L")) {
            // The archives' own order and repeats stand in for groups.
            _ if has(&["-rpath-link", "--start-group", "--end-group", "-Bstatic", "-Bdynamic"]) => continue,
            _ if argument == "-pthread" => Item::Named("pthread".into()),
            _ if argument == "-fopenmp" => Item::Named("gomp".into()),
            (Some(library), _) if statically => Item::Named(format!(":lib{library}.a")),
            (Some(library), _) => Item::Named(library.into()),
            (_, Some(folder)) => Item::Folder(files::tidy(&build.join(folder))),
            _ if argument.starts_with('-') => Item::Argument(argument.clone()),
            _ if name.ends_with(".lib") && name == *argument && !path.exists() => {
                Item::Named(name.trim_end_matches(".lib").into())
            }
            _ if name.ends_with(".a") || name.ends_with(".lib") => Item::Archive { path, whole },
            _ if name.ends_with(".o") || name.ends_with(".obj") => Item::Object(path),
            _ if name.contains(".so") => Item::Shared(path),
            _ => Item::Argument(argument.clone()),
        });
    }
    items
}

/// The images that nvcc's flags ask for, each as `(sm | compute | lto, architecture)`.
pub(super) fn images(flags: &Flags) -> BTreeSet<(String, Arch)> {
    let image = |name: &str| name.split_once('_').and_then(|(form, arch)| Some((form.to_owned(), Arch::parse(arch)?)));
    let lists = flags.values(Opt::GenerateCode).flat_map(|value| value.split(",code=").skip(1));
    let mut images: BTreeSet<_> =
        lists.flat_map(|list| list.split(['[', ']', ',', '"', '\\'])).filter_map(image).collect();
    for (form, arch) in flags.values(Opt::GpuArchitecture).filter_map(image) {
        images.extend([(form, arch), ("compute".into(), arch)]);
    }
    images
}

/// Relocatable objects each define a wrapper, and the device link defines what registers them.
fn needs_device_link(archive: &Path) -> bool {
    let symbols = archive::symbols(archive);
    let defines = |start| symbols.iter().any(|symbol| symbol.starts_with(start));
    defines("__fatbinwrap_") && !defines("__cudaRegisterLinkedBinary_")
}

impl Project<'_> {
    pub(super) fn link(&self, description: &Description, library: &str) -> Result<Vec<Directive>> {
        let (executor, toolchain) = (self.nvcc.executor, self.nvcc.toolchain);
        let mut items = parse(&description.link_arguments, &self.build_dir());
        let loose = items.iter().filter_map(|item| if let Item::Object(path) = item { Some(path) } else { None });
        let objects: Vec<_> = description.objects.iter().chain(loose).map(PathBuf::as_path).collect();
        if !objects.is_empty() {
            let path = self.folder.join("libobjects.a");
            archive::create(executor, &toolchain.target, &objects, &path)?;
            items.insert(0, Item::Archive { path, whole: true });
        }
        let device_link = self.device_link(description, &items)?;
        let device_linked = device_link.is_some();
        items.splice(0..0, device_link);

        let mut linker = Linker::new(executor.env, toolchain, self.folder.join("link"), library)?;
        let (mut seen, mut has_runtime, mut files_named) = (BTreeSet::new(), false, BTreeSet::new());
        for (index, item) in items.iter().enumerate() {
            if let Some(name) = self.toolkit_library(item, &linker) {
                has_runtime |= name.starts_with("cudart");
                linker.toolkit_library(&name)?;
                continue;
            }
            match item {
                Item::Archive { path, whole } => {
                    // The archive gets a name of our own, so that no other crate's library or the system's is taken for it.
                    let name = format!("{library}_{index}");
                    linker.alias(path, &toolchain.target.archive_name(&name))?;
                    let bundled = seen.insert(path) && path.starts_with(&self.folder);
                    let modifiers = [
                        if bundled { "+bundle" } else { "-bundle" },
                        if *whole { "+whole-archive" } else { "-whole-archive" },
                    ];
                    linker.add(Directive::LinkLib(format!("static:{}={name}", modifiers.join(","))));
                }
                Item::Shared(path) => {
                    let (folder, name) = (files::tidy(&path.with_file_name("")), files::name(path));
                    let stem = name.strip_prefix("lib").unwrap_or(&name).split(".so").next().unwrap_or_default();
                    linker.alias(path, &format!("lib{stem}.so"))?;
                    linker.add(Directive::LinkLib(format!("dylib={stem}")));
                    if folder.starts_with(&self.folder) {
                        linker.add(Directive::LinkSearch(folder.clone()));
                    }
                    if !folder.starts_with("/usr/lib") && !folder.starts_with("/lib") {
                        linker.run_path(&folder);
                    }
                }
                // rustc refuses to hear of one library with modifiers twice.
                Item::Named(name) if name.starts_with(':') && !files_named.insert(name) => {}
                Item::Named(name) => linker.add(Directive::LinkLib(
                    name.strip_prefix(':').map_or(name.clone(), |file| format!("dylib:+verbatim={file}")),
                )),
                Item::Folder(folder) if !self.is_in_toolkit(folder) => {
                    linker.add(Directive::LinkSearch(folder.clone()))
                }
                Item::RunPath(folder) if !self.is_in_toolkit(folder) => linker.run_path(folder),
                Item::Argument(argument) => linker.add(Directive::LinkArg(argument.clone())),
                Item::Folder(_) | Item::RunPath(_) | Item::Object(_) => {}
            }
        }
        // CMake leaves the runtime out where CUDA is enabled only in a subfolder.
        let needs_runtime = !has_runtime
            && description.targets.iter().any(|target| target.cuda_arguments.is_some() && !target.is_shared);
        let cudart = if needs_runtime { self.library.cudart } else { Cudart::None };
        linker.finish(&self.library.link, cudart, device_linked)
    }

    fn is_in_toolkit(&self, folder: &Path) -> bool {
        let folders = self.nvcc.toolchain.toolkit.library_dirs();
        folder.ends_with("stubs")
            || folder.starts_with(self.folder.join("cudagen/toolkit"))
            || folders.iter().any(|known| {
                known.canonicalize().ok() == folder.canonicalize().ok() && known.join("libcudadevrt.a").exists()
            })
    }

    /// The name of the toolkit's library that an item is, if it is one.
    fn toolkit_library(&self, item: &Item, linker: &Linker) -> Option<String> {
        let name = match item {
            Item::Named(name) => name.clone(),
            Item::Archive { path, .. } | Item::Shared(path) => {
                let name = files::name(path).trim_start_matches("lib").split('.').next()?.to_owned();
                (name == "cuda" || self.is_in_toolkit(path.parent()?)).then_some(name)?
            }
            _ => return None,
        };
        (["cu", "nv", "npp"].iter().any(|start| name.starts_with(start)) && linker.has_toolkit_library(&name))
            .then_some(name)
    }

    fn device_link(&self, description: &Description, items: &[Item]) -> Result<Option<Item>> {
        let target = &self.nvcc.toolchain.target;
        let mut archives = crate::base::distinct(items.iter().filter_map(|item| match item {
            Item::Archive { path, .. } => Some(path.as_path()),
            _ => None,
        }));
        archives
            .retain(|path| !path.parent().is_some_and(|folder| self.is_in_toolkit(folder)) && needs_device_link(path));
        if archives.is_empty() {
            return Ok(None);
        }
        // The link is for what the code was really compiled for, which the project may have chosen itself.
        let owners = description.targets.iter().filter(|target| {
            target.artifacts.iter().any(|path| archives.contains(&path.as_path()) || description.objects.contains(path))
        });
        let built: BTreeSet<_> =
            owners.filter_map(|target| target.cuda_flags()).flat_map(|flags| images(&flags)).collect();
        let mut architectures: BTreeSet<_> =
            built.iter().filter(|(form, _)| form != "compute").map(|(_, arch)| *arch).collect();
        if architectures.is_empty() {
            architectures.extend(self.architectures.all());
        }
        let flags = Flags::nvcc(["-dlink", &quoting::for_host_compiler(self.profile.object_flag(target))])
            .with(built.iter().any(|(form, _)| form == "lto").then_some("-dlto"))
            .with(architectures.into_iter().map(|arch| gencode(arch, "sm")));
        let output = self.folder.join(if target.is_msvc() { "device-link.obj" } else { "device-link.o" });
        let (link, path) = (DeviceLink { flags, output }, self.folder.join(DEVICE_LINK_ARCHIVE));
        device_link::run(&self.nvcc, &link, &archives)?;
        archive::create(self.nvcc.executor, target, &[&link.output], &path)?;
        // The archive is linked whole and first, because it and the objects that it registers refer to each other.
        Ok(Some(Item::Archive { path, whole: true }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments(line: &str) -> Vec<String> {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn link_lines() {
        let line = "-L/opt -Wl,-rpath,/x a/liba.a -Wl,--push-state,--whole-archive libw.a -Wl,--pop-state /l/libs.so.1 liba.a -Wl,-Bstatic -lz -Wl,-Bdynamic -lm -pthread -Wl,-z,now";
        let archive = |path: &str, whole| Item::Archive { path: path.into(), whole };
        let expected = [
            Item::Folder("/opt".into()),
            Item::RunPath("/x".into()),
            archive("/b/a/liba.a", false),
            archive("/b/libw.a", true),
            Item::Shared("/l/libs.so.1".into()),
            archive("/b/liba.a", false),
            Item::Named(":libz.a".into()),
            Item::Named("m".into()),
            Item::Named("pthread".into()),
            Item::Argument("-Wl,-z,now".into()),
        ];
        assert_eq!(parse(&arguments(line), Path::new("/b")), expected);
    }

    #[test]
    fn images_in_any_spelling() {
        let found = images(&Flags::nvcc(arguments(
            "--generate-code=arch=compute_90a,code=[compute_90a,sm_90a] -gencode arch=compute_75,code=sm_75 -arch=sm_80",
        )));
        let names = found.iter().map(|(form, arch)| format!("{form}_{arch}"));
        assert_eq!(crate::base::text::join(names, " "), "compute_80 compute_90a sm_75 sm_80 sm_90a");
    }
}
