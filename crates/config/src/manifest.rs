//! Reads `[package.metadata.cudagen]`.

pub use super::document::in_folder;

use super::document::{PACKAGE_TABLE, at, parse_toml};
use super::value::Value;
use super::workspace::Workspace;
use super::{Settings, keys};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::text::{join, nearest};
use std::path::{Path, PathBuf};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

#[derive(Debug, Default)]
pub struct Manifest {
    /// The keys that every module inherits.
    pub shared: Settings,
    /// The modules in the file's order, which is also their order on the link line.
    pub modules: Vec<Settings>,
    /// The other files that the settings depend on.
    pub inherited_from: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::read_text(path)?, path)
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let document = parse_toml(text, path)?;
        let mut manifest = Self::default();
        let crates = names_in(document.get_ref(), &["dependencies", "dev-dependencies"]);
        manifest.shared.bindings.crates = crates.iter().map(|name| name.replace('-', "_")).collect();
        let top = at(&document, PACKAGE_TABLE).map(|table| Value::new(text, path, PACKAGE_TABLE, table).children());
        let (modules, shared): (Vec<_>, Vec<_>) =
            top.transpose()?.unwrap_or_default().into_iter().partition(|child| child.key == "module");

        let workspace = Workspace::around(path, text, &document);
        match shared.iter().find(|value| value.key == "workspace") {
            Some(value) if value.boolean()? => {
                manifest.inherited_from = workspace.apply(value, &mut manifest.shared)?
            }
            Some(_) => {}
            None => manifest.warnings.extend(workspace.unused_table()),
        }
        for value in shared.iter().filter(|value| value.key != "workspace") {
            keys::apply(value, &mut manifest.shared)?;
        }
        let selection = &mut manifest.shared.bindings.selection;
        selection.inherited = [&selection.allow[..], &selection.block].concat();
        manifest.shared.bindings.inherited_types = manifest.shared.bindings.types.keys().cloned().collect();
        manifest.shared.budgets.inherited_spills = manifest.shared.budgets.allow_spills.clone();
        manifest.shared.bindings.inherited_constants = manifest.shared.bindings.constants.len();
        // The optional dependencies are features too.
        let features = names_in(document.get_ref(), &["features", "dependencies", "build-dependencies"]);
        for table in modules.first().map(Value::children).transpose()?.unwrap_or_default() {
            let mut module = Settings { name: table.key.to_owned(), ..manifest.shared.clone() };
            let values = table.children()?;
            for value in &values {
                keys::apply(value, &mut module)?;
            }
            if let Some(value) = values.iter().find(|value| !keys::kinds_that_use(value.key).contains(&module.kind)) {
                let kinds =
                    join(keys::kinds_that_use(value.key).iter().map(|kind| format!("\"{}\"", kind.name())), " or ");
                return Err(value
                    .error(format!("`{}` means nothing to a {} module", value.key, module.kind.name()))
                    .fix(format!("remove it, or set `kind` to {kinds}")));
            }
            let of_instances = module.sources.instances.iter().flat_map(|instances| &instances.required_features);
            let mut required = module.common.required_features.iter().chain(of_instances);
            if let Some(unknown) = required.find(|name| !features.contains(&name.as_str())) {
                let guess = nearest(unknown, features.iter().copied()).map(|name| format!("did you mean `{name}`?"));
                return Err(table
                    .error(format!("`{unknown}` in `required-features` is not a feature of this package"))
                    .fix(guess.unwrap_or("add it to [features]".into())));
            }
            manifest.modules.push(module);
        }
        for module in &manifest.modules {
            let is_sibling = |name: &&String| manifest.modules.iter().any(|other| other.name == **name);
            if let Some(name) =
                module.launchers.runtime.as_ref().filter(is_sibling).filter(|name| !crates.contains(&name.as_str()))
            {
                let summary = format!("`runtime = {name:?}` must be the Rust path of that module, and not its name");
                return Err(module
                    .blame(Error::new(ErrorKind::Config, summary).fix(format!("write it as in \"crate::{name}\""))));
            }
        }
        let has_budgets = |module: &&Settings| keys::kinds_that_use("allow-spills").contains(&module.kind);
        let count = manifest.modules.iter().filter(has_budgets).count();
        for module in &mut manifest.modules {
            module.budgets.modules_in_manifest = count;
        }
        Ok(manifest)
    }

    pub fn module(&self, name: &str) -> Result<&Settings> {
        self.modules.iter().find(|module| module.name == name).ok_or_else(|| {
            Error::new(ErrorKind::Config, format!("the manifest has no module `{name}`"))
                .list("it has", self.modules.iter().map(|module| &module.name))
                .fix(format!("name one that it has, or add [package.metadata.cudagen.module.{name}]"))
        })
    }
}

/// Whether the build script of the package in this folder has other crates than cudagen to build with, such as `cc`.
pub fn has_other_build_dependencies(folder: &Path) -> bool {
    let path = in_folder(folder);
    let text = files::read_text(&path).unwrap_or_default();
    parse_toml(text.trim_start_matches('\u{feff}'), &path).is_ok_and(|document| {
        names_in(document.get_ref(), &["build-dependencies"]).iter().any(|name| *name != "cudagen")
    })
}

/// The keys of these tables of a manifest, also where they are for one target.
fn names_in<'a>(document: &'a DeTable, tables: &[&str]) -> Vec<&'a str> {
    let table = |value: &'a Spanned<DeValue>| value.get_ref().as_table();
    let for_targets =
        document.get("target").and_then(table).into_iter().flat_map(|targets| targets.values().filter_map(table));
    let lists = for_targets.chain([document]).flat_map(|holder| tables.iter().map(|key| holder.get(*key)));
    lists.flatten().filter_map(table).flat_map(|list| list.keys().map(|name| name.get_ref().as_ref())).collect()
}

/// The manifest of the package that `folder` belongs to.
pub fn find(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().map(in_folder).find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Manifest> {
        Manifest::parse(&text.replace("[@", "[package.metadata.cudagen"), Path::new("Cargo.toml"))
    }

    #[test]
    fn lists_and_tables_are_extended_and_values_replaced() {
        let manifest = parse(
            "[@]\nflags = ['-a']\ndefines = { A = 1, B = 2 }\nstd = 'c++20'\nlink = ['cublas']\narch = [80, '90a']\n\
             [@.module.z]\nflags = '-b'\ndefines = { B = 0xf_f, C = 1.5, D = false }\nstd = 'c++14'\n[@.module.a]",
        );
        let [z, a] = &manifest.unwrap().modules[..] else { panic!("expected two modules") };
        assert_eq!((join(z.common.flags.arguments(), " "), z.common.std.as_deref()), ("-a -b".into(), Some("c++14")));
        assert_eq!(join(z.common.defines.values().flatten(), " "), "1 0xff 1.5 0");
        assert_eq!(
            (a.name.as_str(), a.common.std.as_deref(), a.common.arch.as_deref()),
            ("a", Some("c++20"), Some("80;90a"))
        );
    }

    #[test]
    fn mistakes_name_the_line_and_the_fix() {
        for (text, first_line, fix) in [
            ("[@.module.k]\nsource = []", "Cargo.toml:2: unknown key `source`", "did you mean `sources`?"),
            ("[@]\n\nhost_flags = []", "Cargo.toml:3: unknown key `host_flags`", "did you mean `host-flags`?"),
            ("[@.modules.k]", "Cargo.toml:1: unknown key `modules`", "did you mean `module`?"),
            ("[@.gpu]", "Cargo.toml:1: unknown key `gpu`", "[package.metadata.cudagen.module.gpu]"),
            ("[@.module.k]\nkind = 'lib'", "Cargo.toml:2: `kind` cannot be 'lib'", "\"fatbin\", \"ptx\""),
            ("[@.module.k]\nrdc = 'yes'", "Cargo.toml:2: `rdc` must be true or false", "`rdc = true`"),
            ("[@.module.k]\n[@.module.b]\nruntime = 'k'", "module `b`: `runtime = \"k\"` must be", "crate::k"),
            ("[@.module.k]\nlink = ['m']", "Cargo.toml:2: `link` means nothing to a fatbin module", "\"static\""),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.starts_with(first_line) && message.lines().last().unwrap().contains(fix), "{message}");
        }
    }
}
