//! Carries a module's `uses` over into a generated project.
//!
//! The modules that a crate exports in its manifest become targets of the project, which then needs no Cargo. What only
//! a crate's build script knows is asked of Cargo once, and written into the project as paths and macros.

use crate::cli::cargo;
use crate::script::{export, uses};
use cargo_metadata::{FeatureName, Metadata, Package};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::identifier::identifier;
use cudagen_base::{distinct, files, process};
use cudagen_config::manifest::Manifest;
use cudagen_config::{DeviceLinking, Kind, Settings};
use std::path::{Path, PathBuf};
use std::process::Stdio;

/// A module of the package or of a crate that it uses, with the headers and macros of its `uses` among its own.
#[derive(Clone)]
pub(super) struct Member {
    pub module: Settings,
    /// The folder of its package.
    pub root: PathBuf,
    /// The names of the members whose code it needs.
    pub links: Vec<String>,
}

/// A package that a module names in `uses`.
struct UsedCrate {
    package: Package,
    /// Those of its features that are on.
    features: Vec<FeatureName>,
}

pub(super) struct Crates<'a> {
    env: &'a Environment,
    manifest: &'a Path,
    /// Cargo's description of all dependencies. It is asked for only once a module has `uses`.
    graph: Option<Metadata>,
    /// The exported modules that have been met.
    exported: Vec<Member>,
    /// The names of those whose own `uses` are being looked up.
    unfinished: Vec<String>,
}

impl<'a> Crates<'a> {
    pub fn new(env: &'a Environment, manifest: &'a Path) -> Self {
        Self { env, manifest, graph: None, exported: Vec::new(), unfinished: Vec::new() }
    }

    /// Looks up the dependencies and the `uses` of a module whose package is in `root`.
    pub fn resolve(&mut self, module: &Settings, root: &Path) -> Result<Member> {
        let mut member = Member { module: module.clone(), root: root.to_owned(), links: Vec::new() };
        member.module.common.include_dependencies(self.env, root)?;
        let own_folders = member.module.common.include.len();
        let mut macros = Vec::new();
        for links in distinct(module.common.uses.clone()) {
            let used_crate = self.find(&links)?;
            let exported = self.exported_by(&used_crate)?;
            if exported.is_empty() {
                self.take_from_build_script(&used_crate.package, &links, &mut member.module)?;
            }
            for used in exported {
                let folders = export::own_folders(&used.module.to_module()?, &used.root);
                member.module.common.include.extend(folders.iter().map(|folder| files::tidy(&used.root.join(folder))));
                let owner = format!("module `{}`", used.module.name);
                macros.extend(
                    used.module
                        .common
                        .macro_options()
                        .map(|option| uses::ExportedMacro { option, owner: owner.clone() }),
                );
                let shares_device_code =
                    [module, &used.module].iter().all(|one| one.device_linking() != DeviceLinking::None);
                if used.module.kind == Kind::Static || used.module.kind == Kind::Fatbin && shares_device_code {
                    member.links.push(used.module.name);
                } else {
                    member.links.extend(used.links);
                }
            }
        }
        let common = &mut member.module.common;
        uses::add_macros(common, &macros)?;
        let used_folders = common.include.split_off(own_folders);
        common.include.extend(distinct(used_folders));
        common.used_folders = common.include.len() - own_folders;
        member.links = distinct(member.links);
        Ok(member)
    }

    /// The other crates' modules whose code these members need, at any depth.
    pub fn linked_by(self, own: &[Member]) -> Vec<Member> {
        let mut needed = Vec::from_iter(own.iter().flat_map(|member| member.links.clone()));
        let mut linked = Vec::new();
        // A module comes after those that it uses.
        for member in self.exported.into_iter().rev() {
            if needed.contains(&member.module.name) {
                needed.extend_from_slice(&member.links);
                linked.push(member);
            }
        }
        linked
    }

    /// The package with this `links`.
    fn find(&mut self, links: &str) -> Result<UsedCrate> {
        let graph = match &self.graph {
            Some(graph) => graph,
            None => self.graph.insert(cargo::Options::with_all_features(self.manifest).graph(self.env)?),
        };
        let is_meant =
            |package: &&Package| package.links.as_ref().is_some_and(|own| variable_part(own) == variable_part(links));
        let package = graph.packages.iter().find(is_meant).cloned().ok_or_else(|| {
            Error::new(ErrorKind::Input, format!("`{links}` in `uses` names no dependency"))
                .fix(format!("add the crate with `links = {links:?}` to this package's [dependencies]"))
        })?;
        let node = graph.resolve.iter().flat_map(|resolve| &resolve.nodes).find(|node| node.id == package.id);
        Ok(UsedCrate { package, features: node.map(|node| node.features.clone()).unwrap_or_default() })
    }

    /// The modules that a package exports. There are none where its manifest does not tell all about them.
    fn exported_by(&mut self, UsedCrate { package, features }: &UsedCrate) -> Result<Vec<Member>> {
        let path = package.manifest_path.as_std_path();
        let root = path.parent().unwrap_or(path);
        let is_on = |feature: &String| features.iter().any(|on| *on == feature);
        let mut modules = Manifest::read(path)?.modules;
        modules.retain(|module| module.common.export && module.common.required_features.iter().all(is_on));
        if modules.iter().any(|module| module.kind == Kind::Cmake) {
            return Ok(Vec::new());
        }
        let mut members = Vec::new();
        for mut module in modules {
            module.name = format!("{}_{}", identifier(&package.name), module.name);
            if let Some(known) = self.exported.iter().find(|known| known.module.name == module.name) {
                members.push(known.clone());
                continue;
            }
            if self.unfinished.contains(&module.name) {
                let summary = format!("`uses` leads back to module `{}`", module.name);
                return Err(Error::new(ErrorKind::Config, summary).fix("name only a package's dependencies in `uses`"));
            }
            self.unfinished.push(module.name.clone());
            module.sources.instances.retain(|instances| instances.required_features.iter().all(is_on));
            let member = self.resolve(&module, root).map_err(|error| module.blame(error))?;
            self.unfinished.pop();
            self.exported.push(member.clone());
            members.push(member);
        }
        Ok(members)
    }

    /// Has Cargo run a package's build script, and gives the module what a build would take from that.
    fn take_from_build_script(&self, package: &Package, links: &str, settings: &mut Settings) -> Result<()> {
        let mut command = cargo::program(self.env)?;
        command.args(["check", "--message-format=json-render-diagnostics", "--manifest-path"]).arg(self.manifest);
        command.arg("--package").arg(&package.id.repr).stderr(Stdio::inherit());
        let finished = process::capture(&mut command)?;
        let script = cargo::finished_scripts(&finished.stdout).find(|script| script.package_id == package.id);
        let out_dir = script.as_ref().map(|script| script.out_dir.as_std_path()).ok_or_else(|| {
            Error::new(
                ErrorKind::Tool,
                format!("Cargo could not run the build script of `{links}`; its own words are above"),
            )
            .command(process::display(&command))
        })?;
        // Cargo's messages leave the metadata out, but it keeps what the script printed.
        let printed = files::read_text(&out_dir.with_file_name("output"))?;
        let metadata = printed.lines().filter_map(|line| {
            line.strip_prefix("cargo::metadata=").or_else(|| line.strip_prefix("cargo:"))?.split_once('=')
        });
        let variables =
            metadata.map(|(key, value)| (format!("DEP_{}_{}", variable_part(links), variable_part(key)), value));

        let mut module = settings.to_module()?;
        module.common.uses = vec![links.to_owned()];
        uses::apply(&Environment::new(variables, self.env.current_dir().to_owned()), &mut module)?;
        if !module.common.device_libraries.is_empty() {
            let summary =
                format!("it links device code of `{links}`, which only that crate's build script can compile");
            return Err(Error::new(ErrorKind::Config, summary).fix(
                "describe the exported module in that crate's manifest, or link the package with cudagen_add_crate()",
            ));
        }
        module.common.dependencies.retain(|name, _| !settings.common.dependencies.contains_key(name));
        module.common.include_dependencies(self.env, out_dir)?;
        settings.common = module.common;
        Ok(())
    }
}

/// A name as Cargo spells it in `DEP_<LINKS>_<KEY>`.
fn variable_part(name: &str) -> String {
    name.to_uppercase().replace('-', "_")
}
