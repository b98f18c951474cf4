//! Runs Cargo for the commands that work on a package.

use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, process};
use crate::config::manifest;
use crate::pipeline::Mode;
use crate::script::request::{self, BuildRequest, Topic};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Cargo's options")]
pub(super) struct Options {
    /// The package, in a workspace
    #[arg(short, long, value_name = "NAME")]
    package: Option<String>,
    /// The features to turn on
    #[arg(short = 'F', long, value_name = "FEATURES")]
    features: Vec<String>,
    /// Turn on every feature
    #[arg(long)]
    all_features: bool,
    /// Turn off the default features
    #[arg(long)]
    no_default_features: bool,
    /// Use the release profile
    #[arg(short, long)]
    release: bool,
    /// The target triple
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// The package's Cargo.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,
}

pub(super) fn program(env: &Environment) -> Result<Command> {
    let cargo = env.unwatched("CARGO").map(PathBuf::from).or_else(|| env.which("cargo"));
    let cargo = cargo.ok_or_else(|| {
        Error::new(ErrorKind::Tool, "cargo was not found").fix("install Rust, or set CARGO to its cargo")
    })?;
    Ok(env.command(cargo))
}

/// What Cargo knows of a workspace without its dependencies. This builds nothing, and waits for no build.
pub(super) fn metadata(env: &Environment, manifest: &Path) -> Result<serde_json::Value> {
    let mut command = program(env)?;
    command.args(["metadata", "--no-deps", "--format-version=1", "--manifest-path"]).arg(manifest);
    let text = process::succeed(&mut command, "Cargo could not read the package")?.stdout;
    Ok(serde_json::from_str(&text).unwrap_or_default())
}

/// The package in this folder, as [`metadata`] describes it.
pub(super) fn package_in(env: &Environment, folder: &Path) -> Option<serde_json::Value> {
    let path = manifest::in_folder(folder);
    let all = metadata(env, &path).ok()?;
    all["packages"].as_array()?.iter().find(|one| one["manifest_path"].as_str().map(Path::new) == Some(&path)).cloned()
}

pub(super) fn may_be_published(package: &serde_json::Value) -> bool {
    !package["publish"].as_array().is_some_and(Vec::is_empty)
}

/// The files that `cargo package` takes from a package's folder. This warns if Cargo cannot tell.
pub(super) fn published_files(env: &Environment, folder: &Path) -> Option<BTreeSet<String>> {
    let mut command = program(env).ok()?;
    command.args(["package", "--list", "--allow-dirty", "--manifest-path"]).arg(manifest::in_folder(folder));
    match process::succeed(&mut command, "Cargo could not list the package's files") {
        Ok(listed) => Some(listed.stdout.lines().map(|line| line.replace('\\', "/")).collect()),
        Err(error) => {
            super::say(format_args!("warning: {}, so they are not checked", error.summary()));
            None
        }
    }
}

/// The error for a file that users need, and that is not among the [`published_files`].
pub(super) fn left_out(file: &str) -> Error {
    Error::new(ErrorKind::Config, format!("`cargo package` leaves out {file}"))
        .fix("change `include` or `exclude` in [package], or else .gitignore")
}

/// What the build scripts made of a request.
pub(super) struct Outcome {
    pub request: BuildRequest,
    /// Why Cargo failed, which some answers outlive.
    pub failure: Option<Error>,
    _folder: tempfile::TempDir,
}

impl Options {
    pub fn manifest(&self, env: &Environment) -> Result<PathBuf> {
        self.manifest_path
            .as_ref()
            .map(|path| env.absolute(path))
            .or_else(|| manifest::find(env.current_dir()))
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::Config,
                    format!("neither {} nor a folder above it has a Cargo.toml", env.current_dir().display()),
                )
                .fix("run this in a package, or give `--manifest-path`")
            })
    }

    pub fn command(&self, env: &Environment, verb: &str, manifest: &Path) -> Result<Command> {
        let mut command = program(env)?;
        command.arg(verb).arg("--manifest-path").arg(manifest);
        command.args(self.package.iter().map(|name| format!("--package={name}")));
        command.args(self.features.iter().map(|names| format!("--features={names}")));
        command.args(self.target.iter().map(|triple| format!("--target={triple}")));
        let switches = [
            ("--all-features", self.all_features),
            ("--no-default-features", self.no_default_features),
            ("--release", self.release),
        ];
        command.args(switches.iter().filter(|(_, on)| *on).map(|(name, _)| name));
        Ok(command)
    }

    /// Every package of the dependency graph, under these features. Cargo downloads those that it lacks.
    pub fn graph(&self, env: &Environment) -> Result<Vec<serde_json::Value>> {
        let only_features = Self { package: None, target: None, release: false, ..self.clone() };
        let mut command = only_features.command(env, "metadata", &self.manifest(env)?)?;
        command.arg("--format-version=1").args(self.target.iter().map(|triple| format!("--filter-platform={triple}")));
        let text = process::succeed(&mut command, "Cargo could not list the dependencies")?.stdout;
        let metadata: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        Ok(metadata["packages"].as_array().cloned().unwrap_or_default())
    }

    /// The folders of the packages that Cargo would build here.
    pub fn packages(&self, env: &Environment, manifest: &Path) -> Result<Vec<PathBuf>> {
        let metadata = metadata(env, manifest)?;
        let is_meant = |package: &&serde_json::Value| match &self.package {
            Some(name) => package["name"] == **name,
            None => metadata["workspace_default_members"].as_array().is_some_and(|ids| ids.contains(&package["id"])),
        };
        let meant = metadata["packages"].as_array().into_iter().flatten().filter(is_meant);
        Ok(meant
            .filter_map(|package| Some(Path::new(package["manifest_path"].as_str()?).parent()?.to_owned()))
            .collect())
    }

    /// Has `cargo check` run the build scripts.
    pub fn send(&self, env: &Environment, manifest: &Path, mode: Mode) -> Result<Outcome> {
        let folder = files::temporary_dir(&std::env::temp_dir())?;
        // Such a run has no declarations to give, so rustc's errors would mean nothing.
        let is_quiet = mode == Mode::CheckPacks;
        let request = BuildRequest::send(mode, &self.packages(env, manifest)?, folder.path())?;
        let mut command = self.command(env, "check", manifest)?;
        command
            .args(["--keep-going", "--message-format=json-render-diagnostics"])
            .env(request::VARIABLE, folder.path())
            .stderr(if is_quiet { Stdio::piped() } else { Stdio::inherit() });
        let finished = process::capture(&mut command)?;
        let messages = finished.stdout.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        let ended: Vec<_> = messages.filter_map(|message| message["out_dir"].as_str().map(PathBuf::from)).collect();
        let started = request.answers(Topic::Started);
        let all_ended = started.iter().all(|(_, out_dir)| out_dir.iter().all(|folder| ended.contains(folder)));
        if finished.status.success() && started.is_empty() {
            return Err(Error::new(
                ErrorKind::Config,
                format!("no build script of {} builds a module with cudagen", manifest.display()),
            )
            .fix("run `cargo cudagen init`, or name the package that has the CUDA code with `--package`"));
        }
        // Rust code that does not compile yet takes nothing from the answers.
        let failure = (started.is_empty() || !all_ended || request.answers(Topic::Finished).len() < started.len())
            .then(|| {
                if is_quiet {
                    super::say(finished.stderr.trim_end());
                }
                Error::new(
                    ErrorKind::Tool,
                    format!("Cargo could not build {}; its own words are above", manifest.display()),
                )
            });
        Ok(Outcome { request, failure, _folder: folder })
    }
}
