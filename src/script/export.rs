//! `export`: what a module offers to the crates that depend on its own, through Cargo's `links`.
//!
//! Each such module writes a JSON file, whose path is the metadata `cudagen_module_NAME`. The two crates may have
//! different versions of cudagen, so fields are only ever added to that file.

use super::job::{Job, State};
use super::{Script, uses};
use crate::pipeline::Resolver;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{distinct, files, json, locked, secrets};
use cudagen_config::sources::{self, Accept};
use cudagen_config::{DeviceLinking, Module, Product};
use cudagen_link::Directive;
use jzon::{JsonValue, object};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The include folders of all the modules that this script has exported.
static INCLUDE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

impl Script<'_> {
    pub(super) fn export(&mut self, Job { module, state, used }: &Job, folder: &Path) -> Result<()> {
        let Resolver { env, root, .. } = &self.resolver;
        let common = &module.common;
        let package = env.unwatched("CARGO_PKG_NAME").unwrap_or_default();
        if env.raw("CARGO_MANIFEST_LINKS").is_none() {
            return Err(Error::new(ErrorKind::Config, "`export = true` needs the key `links` in [package]")
                .fix(format!("add `links = {package:?}`; dependents then say `uses = [{package:?}]`")));
        }
        let made = if let State::Made(made) = state { Some(made) } else { None };
        let options = made.map(|made| made.options.as_slice()).unwrap_or_default();
        let mut include = own_folders(module, root);
        let mut macros = Vec::new();
        for option in options.iter().cloned().chain(common.macro_options()) {
            match option.strip_prefix("-I") {
                Some(folder) => include.push(folder.into()),
                None => macros.push(option),
            }
        }
        let include = distinct(include.iter().map(|folder| files::tidy(&root.join(folder))));
        let mut dependencies = JsonValue::new_object();
        for (name, dependency) in &common.dependencies {
            dependencies[name] = object! {
                git: dependency.git.as_deref().map(secrets::without_login),
                rev: dependency.rev.clone(),
                download: dependency.download,
                path: dependency.path.as_ref().map(|path| root.join(path).to_string_lossy().into_owned()),
                include: json::of_paths(&dependency.include),
            };
        }
        let mut document = object! {
            name: format!("module `{}` of {package}", module.name),
            include: json::of_paths(&include),
            macros: json::of_texts(&macros),
            dependencies: dependencies,
        };
        if let Some(made) = made {
            let own_offer = Some(self.destination(module, folder).folder.join(cudagen_link::module::OFFER))
                .filter(|path| path.is_file());
            let device_code = made.relocatable.iter().chain(&common.device_libraries).cloned();
            let (descriptions, fatbins): (Vec<_>, Vec<_>) =
                device_code.partition(|path| cudagen_link::is_description(path));
            document["built"] = object! {
                "symbols": json::of_paths(&Vec::from_iter(own_offer.into_iter().chain(uses::offers(used)))),
                "cuda": made.libraries.version.to_string(),
                "libraries": json::of_paths(&made.libraries.folders),
                "architectures": made.architectures.to_string(),
                "is-linked": module.product.library().is_some(),
                "is-partial": common.requires.is_some(),
                "is-lto": module.product.device_linking() == DeviceLinking::Optimised,
                "device-code": made.device_code.as_str(),
                "relocatable": json::of_paths(&fatbins),
                "device-variables": json::of_paths(&descriptions),
            };
        }
        let path = folder.join(format!(".{}.export", module.name));
        files::write(&path, document.dump())?;

        let mut all = locked(&INCLUDE);
        *all = distinct(all.iter().cloned().chain(include));
        let list = std::env::join_paths(all.iter()).unwrap_or_default();
        let metadata = [
            (format!("{}{}", uses::MODULE_KEY, module.name), path.as_os_str()),
            // A dependent's packs spell their paths by these two folders.
            ("cudagen_package".to_owned(), root.as_os_str()),
            ("cudagen_out".to_owned(), env.raw("OUT_DIR").unwrap_or_default()),
            // This is the usual key, for dependents that do not use cudagen.
            ("include".to_owned(), &list),
        ];
        self.directives
            .extend(metadata.map(|(key, value)| Directive::Metadata(key, value.to_string_lossy().into_owned())));
        Ok(())
    }
}

/// The module's `include`. Without one, its headers are taken to lie beside its `headers` or else its sources.
pub(crate) fn own_folders(module: &Module, root: &Path) -> Vec<PathBuf> {
    let mut folders = module.common.include.clone();
    if folders.len() > module.common.used_folders {
        return folders;
    }
    let headers = module.product.library().map(|library| library.headers.as_slice()).unwrap_or_default();
    let found = match &module.product {
        _ if !headers.is_empty() => sources::headers(headers, root),
        Product::Fatbin { sources, .. } | Product::Ptx { sources, .. } | Product::Static { sources, .. } => {
            sources::find(sources, Accept::AnyLanguage, root)
        }
        Product::Cmake { .. } => return folders,
    };
    // A module that is left out may lack its files, and one that is built has failed already.
    folders.splice(0..0, found.unwrap_or_default().files.iter().map(|path| path.with_file_name("")));
    folders
}
