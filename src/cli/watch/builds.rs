//! Builds the program with Cargo, or runs only its build scripts.

use super::Arguments;
use super::program::tied;
use crate::cli::{cargo, say};
use crate::pipeline::Mode;
use crate::script::request::{self, BuildRequest};
use crate::script::watched::{self, Record};
use cargo_metadata::{Artifact, Message, Metadata, Package};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, process};
use cudagen_codegen::Reliance;
use cudagen_config::sources;
use cudagen_cpp::depfile;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Stdio;

/// What the build scripts have recorded of each module, by the record's file.
pub(super) type Records = BTreeMap<PathBuf, Record>;

pub(super) struct Builder<'a> {
    env: &'a Environment,
    arguments: &'a Arguments,
    manifest: PathBuf,
    pub graph: Metadata,
    /// The folder of the request.
    folder: &'a Path,
    /// The `OUT_DIR` of each script of the last build. An earlier one, with other features, may have left records too.
    out_dirs: Vec<PathBuf>,
}

/// A program that Cargo has built.
pub(super) struct Executable {
    pub path: PathBuf,
    /// Whether Cargo found it up to date.
    pub was_fresh: bool,
    /// What `cargo run` would set, apart from the loader's path.
    pub variables: Vec<(String, String)>,
    pub library_folders: Vec<PathBuf>,
    /// The files and folders of the local packages that it is built from.
    pub inputs: BTreeSet<PathBuf>,
}

impl<'a> Builder<'a> {
    pub fn new(env: &'a Environment, arguments: &'a Arguments, folder: &'a Path) -> Result<Self> {
        files::write(&folder.join(watched::INHERITED), watched::digests_of_variables(env))?;
        files::write(&folder.join(watched::OUTDATED), "")?;
        files::create_dir(&folder.join(watched::IMAGES))?;
        Ok(Self {
            env,
            arguments,
            manifest: arguments.cargo.manifest(env)?,
            graph: arguments.cargo.graph(env)?,
            folder,
            out_dirs: Vec::new(),
        })
    }

    fn local_packages(&self) -> impl Iterator<Item = &Package> {
        self.graph.packages.iter().filter(|package| package.source.is_none())
    }

    /// The folders of the packages that the user can edit.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.local_packages().filter_map(|package| Some(package.manifest_path.parent()?.into())).collect()
    }

    /// Returns `None` if Cargo has failed, and said why.
    pub fn build(&mut self) -> Result<Option<Executable>> {
        let Arguments { cargo: options, bin, example, .. } = self.arguments;
        // A manifest that cannot be read fails the build too.
        if let Ok(graph) = options.graph(self.env) {
            self.graph = graph;
        }
        BuildRequest::send(Mode::Watch, &self.folders(), self.folder)?;
        let mut command = options.command(self.env, "build", &self.manifest)?;
        command.args(bin.iter().map(|name| format!("--bin={name}")));
        command.args(example.iter().map(|name| format!("--example={name}")));
        command.arg("--message-format=json-render-diagnostics").env(request::VARIABLE, self.folder);
        let finished = process::capture(tied(&mut command).stderr(Stdio::inherit()))?;
        if !finished.status.success() {
            return Ok(None);
        }
        self.out_dirs = cargo::finished_scripts(&finished.stdout).map(|script| script.out_dir.into()).collect();
        self.executable(&finished.stdout).map(Some)
    }

    fn choose(&self, printed: &str) -> Result<Artifact> {
        let mut all = Vec::from_iter(cargo::messages(printed).filter_map(|message| match message {
            Message::CompilerArtifact(artifact) if artifact.executable.is_some() => Some(artifact),
            _ => None,
        }));
        let is_default = |artifact: &Artifact| {
            let mut own = self.graph.packages.iter().filter(|package| package.id == artifact.package_id);
            own.any(|package| package.default_run.as_ref() == Some(&artifact.target.name))
        };
        if all.iter().any(is_default) {
            all.retain(is_default);
        }
        if all.len() == 1 {
            return Ok(all.remove(0));
        }
        let summary = if all.is_empty() { "there is no program to run" } else { "there are several programs" };
        let mut names = Vec::from_iter(all.iter().map(|artifact| &artifact.target.name));
        names.sort();
        Err(Error::new(ErrorKind::Config, summary).list("they are", names).fix("name one with `--bin` or `--example`"))
    }

    fn executable(&self, printed: &str) -> Result<Executable> {
        let artifact = self.choose(printed)?;
        let path = PathBuf::from(artifact.executable.clone().unwrap_or_default());
        let package = artifact.manifest_path.parent().map(ToString::to_string).unwrap_or_default();
        let mut variables = vec![("CARGO_MANIFEST_DIR".to_owned(), package)];
        let mut library_folders = Vec::new();
        let built_in =
            [&[self.graph.target_directory.clone().into(), self.folder.to_owned()], &self.out_dirs[..]].concat();
        for script in cargo::finished_scripts(printed) {
            let searched = script
                .linked_paths
                .iter()
                .map(|path| path.as_str().split_once('=').map_or(path.as_str(), |pair| pair.1));
            // Another folder could hold a stub of the driver.
            library_folders
                .extend(searched.map(PathBuf::from).filter(|path| built_in.iter().any(|own| path.starts_with(own))));
            if script.package_id == artifact.package_id {
                variables.extend(script.env.into_iter().chain([("OUT_DIR".to_owned(), script.out_dir.into_string())]));
            }
        }

        let folders = self.folders();
        let listed = depfile::parse(&files::read_text(&path.with_extension("d")).unwrap_or_default());
        let is_users = |path: &PathBuf| {
            let is_local = is_rust(path) || folders.iter().any(|folder| path.starts_with(folder));
            is_local && !built_in.iter().any(|folder| path.starts_with(folder))
        };
        let mut inputs = BTreeSet::from_iter(listed.iter().map(|path| self.env.absolute(path)).filter(is_users));
        inputs.extend(self.local_packages().map(|package| package.manifest_path.clone().into()));
        inputs.insert(self.graph.workspace_root.join("Cargo.toml").into());
        Ok(Executable { path, was_fresh: artifact.fresh, variables, library_folders, inputs })
    }

    /// Runs the scripts of these records as Cargo did. Returns whether all succeeded, and shows what they said.
    pub fn run_scripts<'r>(&self, records: impl Iterator<Item = &'r Record>) -> Result<bool> {
        BuildRequest::send(Mode::Reload, &self.folders(), self.folder)?;
        self.outdate_scripts()?;
        let mut seen = BTreeSet::new();
        for Record { script, folder, variables, .. } in
            records.filter(|record| seen.insert(record.variables.get("OUT_DIR")))
        {
            let finished = process::capture(tied(self.env.command(script).current_dir(folder).envs(variables)))?;
            for line in finished.stdout.lines().filter_map(|line| line.strip_prefix("cargo:")) {
                line.trim_start_matches(':').strip_prefix("warning=").into_iter().for_each(say);
            }
            if !finished.status.success() {
                say(finished.stderr.trim_end());
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Cargo goes by dates, which an editor may set back, and it knows nothing of the runs in between.
    pub fn outdate_scripts(&self) -> Result<()> {
        files::write(&self.folder.join(watched::OUTDATED), format!("{:?}", std::time::SystemTime::now()))
    }

    pub fn records(&self) -> Records {
        let mut all = Records::new();
        for out_dir in &self.out_dirs {
            for (index, path) in
                files::children(&watched::folder_of_script(self.folder, out_dir)).into_iter().enumerate()
            {
                let Some(mut record) = Record::read(&path) else { continue };
                if index == 0 {
                    record.module.host_side.extend(own_outputs(out_dir));
                }
                all.insert(path, record);
            }
        }
        all
    }
}

pub(super) fn is_rust(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "rs") || path.ends_with("Cargo.toml")
}

/// The Rust and the libraries that a script writes by other means than cudagen, perhaps from the same headers.
fn own_outputs(out_dir: &Path) -> Vec<Reliance> {
    let entries = files::children(out_dir).into_iter().filter(|path| !path.ends_with("cudagen"));
    let all = entries
        .flat_map(|path| if path.is_dir() { sources::files_below(&path).unwrap_or_default() } else { vec![path] });
    let reliance = |path: PathBuf| Reliance {
        subject: format!("{}, which the build script writes,", files::name(&path)),
        value: files::content_hash(&files::read(&path).unwrap_or_default()),
    };
    all.filter(|path| path.extension().is_some_and(|ending| ending == "rs" || ending == "a")).map(reliance).collect()
}
