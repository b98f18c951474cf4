//! `uses`: takes in what other crates export, and refuses code that cannot be in one program with theirs.

use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::identifier::macro_name;
use cudagen_base::text::{join, nearest};
use cudagen_base::{distinct, files, json};
use cudagen_config::arch::{Arch, Architectures};
use cudagen_config::dependency::Dependency;
use cudagen_config::toolchain::Version;
use cudagen_config::{Common, DeviceLinking, Module};
use cudagen_link::libraries::Libraries;
use cudagen_link::pack::Partner;
use jzon::JsonValue;
use std::path::{Path, PathBuf};

/// How the key starts under which a crate exports each of its modules.
pub(super) const MODULE_KEY: &str = "cudagen_module_";
/// The keys under which crates without cudagen name their headers.
const INCLUDE_KEYS: &[&str] =
    &["INCLUDE", "INCLUDES", "INCLUDE_DIR", "INCLUDE_DIRS", "INCLUDE_PATH", "INCLUDE_PATHS", "C_INCLUDE"];
/// The keys that count where none of those is set.
const ROOT_KEYS: &[&str] = &["ROOT", "C_SRC"];

/// Another crate's module that has been built.
pub(crate) struct Used {
    name: String,
    toolkit: Version,
    library_folders: Vec<PathBuf>,
    /// The files that list its symbols, and those of the modules that it uses in turn.
    offers: Vec<PathBuf>,
    architectures: Architectures,
    is_linked: bool,
    /// Whether it has a `requires`, and so is meant to serve only some GPUs.
    is_partial: bool,
    is_lto: bool,
    has_device_code: bool,
}

/// A `-D` or `-U` option that another crate's module exports.
pub(crate) struct ExportedMacro {
    pub option: String,
    /// That module, as messages name it.
    pub owner: String,
}

/// Adds the headers, macros and device code of the crates in `uses` to the module's own.
pub(crate) fn apply(env: &Environment, module: &mut Module) -> Result<Vec<Used>> {
    let mut all = Vec::new();
    let own_folders = module.common.include.len();
    let links_device_code = module.product.device_linking() != DeviceLinking::None;
    let mut macros = Vec::new();
    for links in distinct(module.common.uses.clone()) {
        let start = format!("DEP_{}_", links.to_uppercase().replace('-', "_"));
        let exports = env.starting_with(&format!("{start}{}", MODULE_KEY.to_uppercase()));
        if exports.is_empty() {
            module.common.include.extend(foreign_folders(env, &links, &start)?);
        }
        for (_, path) in exports {
            let document = jzon::parse(&files::read_text(Path::new(&path))?).unwrap_or(JsonValue::Null);
            let used = take(&document, &mut module.common, links_device_code, &mut macros).ok_or_else(|| {
                Error::new(ErrorKind::Input, format!("{path}, which `{links}` exports, cannot be read"))
                    .fix("run `cargo update cudagen` and `cargo clean`")
            })?;
            all.extend(used);
        }
    }
    add_macros(&mut module.common, &macros)?;
    let common = &mut module.common;
    let used_folders = common.include.split_off(own_folders);
    common.include.extend(distinct(used_folders));
    common.used_folders = common.include.len() - own_folders;
    common.device_libraries = distinct(std::mem::take(&mut common.device_libraries));
    Ok(all)
}

/// Returns `None` for a damaged export.
fn take(
    export: &JsonValue,
    common: &mut Common,
    links_device_code: bool,
    macros: &mut Vec<ExportedMacro>,
) -> Option<Option<Used>> {
    let name = json::text(&export["name"])?;
    common.include.extend(json::paths(&export["include"])?);
    macros.extend(
        json::texts(&export["macros"])?.into_iter().map(|option| ExportedMacro { option, owner: name.clone() }),
    );
    for (key, value) in export["dependencies"].entries() {
        common.dependencies.entry(key.to_owned()).or_insert(Dependency {
            git: json::text(&value["git"]),
            rev: json::text(&value["rev"]),
            download: value["download"] == true,
            path: value["path"].as_str().map(PathBuf::from),
            include: json::paths(&value["include"])?,
        });
    }
    let built = &export["built"];
    if built.is_null() {
        return Some(None);
    }
    let device_code = json::text(&built["device-code"])?;
    let has_device_code = links_device_code && !device_code.is_empty();
    if has_device_code {
        common.device_libraries.extend(json::paths(&built["relocatable"])?);
        common.device_libraries.extend(json::paths(&built["device-variables"]).unwrap_or_default());
        common.device_code_used.insert(name.clone(), device_code);
    }
    Some(Some(Used {
        toolkit: Version::parse(built["cuda"].as_str()?)?,
        library_folders: json::paths(&built["libraries"]).unwrap_or_default(),
        offers: json::paths(&built["symbols"]).unwrap_or_default(),
        architectures: Architectures::from_image_names(built["architectures"].as_str()?, &name)?,
        is_linked: built["is-linked"] == true,
        is_partial: built["is-partial"] == true,
        is_lto: built["is-lto"] == true,
        has_device_code,
        name,
    }))
}

/// The module's own macros win. Two crates that give one macro different values are an error.
pub(crate) fn add_macros(common: &mut Common, macros: &[ExportedMacro]) -> Result<()> {
    let name_of = |option: &str| macro_name(option.get(2..).unwrap_or_default()).to_owned();
    let own = Vec::from_iter(common.macro_options().map(|option| name_of(&option)));
    for ExportedMacro { option, owner } in macros.iter().filter(|one| !own.contains(&name_of(&one.option))) {
        let clashes = |other: &&ExportedMacro| {
            other.owner != *owner && other.option != *option && name_of(&other.option) == name_of(option)
        };
        if let Some(ExportedMacro { option: other, owner: its_owner }) = macros.iter().find(clashes) {
            return Err(Error::new(
                ErrorKind::Config,
                format!("{owner} exports `{option}`, but {its_owner} exports `{other}`"),
            )
            .fix(format!("give `{}` the value that this module needs in `defines`", name_of(option))));
        }
        match option
            .strip_prefix("-D")
            .map(|text| text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value))))
        {
            Some((name, value)) => drop(common.defines.insert(name.to_owned(), value.map(str::to_owned))),
            None => common.undefines.push(name_of(option)),
        }
    }
    Ok(())
}

/// The include folders of a crate that does not export through cudagen. Its variables begin with `start`.
fn foreign_folders(env: &Environment, links: &str, start: &str) -> Result<Vec<PathBuf>> {
    for keys in [INCLUDE_KEYS, ROOT_KEYS] {
        let mut folders = Vec::new();
        for list in keys.iter().filter_map(|key| env.unwatched(&format!("{start}{key}"))) {
            for folder in std::env::split_paths(&list).filter(|folder| folder.is_absolute()) {
                // A root is where a library was installed, or else its source.
                let below = Some(folder.join("include")).filter(|below| keys == ROOT_KEYS && below.is_dir());
                folders.push(below.unwrap_or(folder));
            }
        }
        if !folders.is_empty() {
            return Ok(folders);
        }
    }
    let fix = format!(
        "the crate with `links = {links:?}` must be among this package's own [dependencies], and must have a module \
         with `export = true` or print `cargo::metadata=include=FOLDER`"
    );
    let variables = env.starting_with("DEP_");
    let exporting = distinct(variables.iter().filter_map(|(name, _)| {
        let mut keys = INCLUDE_KEYS.iter().chain(ROOT_KEYS);
        Some(keys.find_map(|key| name["DEP_".len()..].strip_suffix(&format!("_{key}")))?.to_lowercase())
    }));
    let guess = nearest(links, exporting.iter().map(String::as_str)).map(|name| format!("did you mean `{name}`? "));
    Err(Error::new(ErrorKind::Input, format!("`{links}` in `uses` names no dependency that exports headers"))
        .list("the dependencies give", variables.iter().map(|(name, _)| name).take(20))
        .fix(guess.map_or(fix.clone(), |guess| format!("{guess}Otherwise, {fix}"))))
}

/// The files that list the symbols of all these modules.
pub(super) fn offers(all: &[Used]) -> Vec<PathBuf> {
    distinct(all.iter().flat_map(|used| used.offers.iter().cloned()))
}

/// Whether a dependency links a native library without exporting it through cudagen.
pub(super) fn has_foreign_links(env: &Environment) -> bool {
    let names = Vec::from_iter(env.names().filter(|name| name.starts_with("DEP_")));
    let ours = Vec::from_iter(names.iter().filter_map(|name| name.strip_suffix("CUDAGEN_PACKAGE")));
    names.iter().any(|name| !ours.iter().any(|start| name.starts_with(start)))
}

impl Used {
    /// The toolkit's libraries that it is linked with.
    pub fn libraries(&self) -> Libraries {
        Libraries { version: self.toolkit, folders: self.library_folders.clone() }
    }

    /// What it is to `module`, if the two must have the same major version.
    pub fn partner_of(&self, module: &Module) -> Option<Partner> {
        let is_bound = self.has_device_code || self.is_linked && module.product.library().is_some();
        is_bound.then(|| Partner { name: self.name.clone(), toolkit: self.toolkit, fixes_runtime: false })
    }
}

/// Refuses to compile a module with a toolkit or for architectures that do not go with those of the code that it uses.
pub(super) fn check(module: &Module, all: &[Used], toolkit: Version, selected: &Architectures) -> Result<()> {
    for used in all.iter().filter(|used| used.partner_of(module).is_some()) {
        let Used { name, architectures, has_device_code, .. } = used;
        let from_source = "if that one is prebuilt, set CUDAGEN_PREBUILT=off";
        // The device linker reads nothing that a later release has written.
        if used.toolkit.major != toolkit.major || *has_device_code && used.toolkit > toolkit {
            let summary =
                format!("it is built with CUDA {toolkit}, but {name}, which it uses, with CUDA {}", used.toolkit);
            return Err(Error::new(ErrorKind::Toolchain, summary)
                .fix(format!("name one toolkit for both in CUDAGEN_TOOLKIT; {from_source}")));
        }
        let lacking = match selected.without_ptx().filter(|_| *has_device_code) {
            Some(linked) => Vec::from_iter(linked.all().into_iter().filter(|arch| {
                !architectures.machine_code().iter().any(|theirs| theirs.code_runs_on(arch.capability))
            })),
            None => Vec::from_iter(selected.all().into_iter().filter(|arch| !architectures.run_on(arch.capability))),
        };
        if !lacking.is_empty() && (*has_device_code || !used.is_partial) {
            let summary = format!("it is built for {selected}, but {name}, which it uses, only for {architectures}");
            return Err(Error::new(ErrorKind::Architecture, summary)
                .detail(format!("That leaves out {}, chosen by {}.", join(lacking, ", "), selected.origin()))
                .fix(format!("give both the same `arch` and `requires`, or set CUDAGEN_ARCH; {from_source}")));
        }
        // The driver links a `static` module's PTX for a later GPU, and then needs the other crate's too.
        let lacks_ptx = |arch: &Arch| !architectures.ptx().iter().any(|theirs| theirs.capability <= arch.capability);
        let is_static = module.product.library().is_some();
        if let Some(arch) =
            selected.ptx().into_iter().find(lacks_ptx).filter(|_| *has_device_code && is_static && used.is_linked)
        {
            let summary =
                format!("it is built with PTX for {arch}, but {name}, which it uses, only for {architectures}");
            return Err(Error::new(ErrorKind::Architecture, summary)
                .fix(format!("give both the same `arch`, or set CUDAGEN_ARCH; {from_source}")));
        }
        if *has_device_code && used.is_lto && module.product.device_linking() != DeviceLinking::Optimised {
            return Err(Error::new(
                ErrorKind::Config,
                format!("{name}, which it uses, has `lto = true`, and so no machine code to link"),
            )
            .fix("set `lto = true` here too"));
        }
    }
    Ok(())
}
