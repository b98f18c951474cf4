//! Runs Cargo for the commands that work on a package.

use crate::pipeline::Mode;
use crate::script::request::{self, BuildRequest, Topic};
use cargo_metadata::{BuildScript, Message, Metadata, MetadataCommand, Package};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, process};
use cudagen_config::manifest;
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
pub(super) fn metadata(env: &Environment, manifest: &Path) -> Result<Metadata> {
    let mut command = program(env)?;
    command.args(["metadata", "--no-deps", "--manifest-path"]).arg(manifest);
    read_metadata(&mut command, "Cargo could not read the package")
}

/// Runs a `cargo metadata`. It is not left to [`MetadataCommand`], so that a failure shows the command and its output.
fn read_metadata(command: &mut Command, summary: &str) -> Result<Metadata> {
    let printed = process::succeed(command.arg("--format-version=1"), summary)?.stdout;
    MetadataCommand::parse(printed).map_err(|error| {
        Error::new(ErrorKind::Tool, format!("{summary}: {error}")).command(process::display(command)).caused_by(error)
    })
}

/// The messages in what Cargo printed for a `--message-format` of JSON.
pub(super) fn messages(printed: &str) -> impl Iterator<Item = Message> {
    Message::parse_stream(printed.as_bytes()).flatten()
}

/// The build scripts that have run to their end, from the same.
pub(super) fn finished_scripts(printed: &str) -> impl Iterator<Item = BuildScript> {
    messages(printed).filter_map(|message| match message {
        Message::BuildScriptExecuted(script) => Some(script),
        _ => None,
    })
}

/// The package in this folder.
pub(super) fn package_in(env: &Environment, folder: &Path) -> Option<Package> {
    let path = manifest::in_folder(folder);
    metadata(env, &path).ok()?.packages.into_iter().find(|package| package.manifest_path == path)
}

pub(super) fn may_be_published(package: &Package) -> bool {
    package.publish.as_ref().is_none_or(|registries| !registries.is_empty())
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
    /// The options for a package with every feature on.
    pub fn with_all_features(manifest: &Path) -> Self {
        Self { all_features: true, manifest_path: Some(manifest.to_owned()), ..Self::default() }
    }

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

    /// The whole dependency graph, under these features. Cargo downloads the packages that it lacks.
    pub fn graph(&self, env: &Environment) -> Result<Metadata> {
        let only_features = Self { package: None, target: None, release: false, ..self.clone() };
        let mut command = only_features.command(env, "metadata", &self.manifest(env)?)?;
        command.args(self.target.iter().map(|triple| format!("--filter-platform={triple}")));
        read_metadata(&mut command, "Cargo could not list the dependencies")
    }

    /// The folders of the packages that Cargo would build here.
    pub fn packages(&self, env: &Environment, manifest: &Path) -> Result<Vec<PathBuf>> {
        let Metadata { packages, workspace_default_members: defaults, .. } = metadata(env, manifest)?;
        let is_meant = |package: &&Package| match &self.package {
            Some(name) => package.name == name,
            None => defaults.is_available() && defaults.contains(&package.id),
        };
        Ok(packages
            .iter()
            .filter(is_meant)
            .filter_map(|package| Some(package.manifest_path.parent()?.into()))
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
        let ended = Vec::from_iter(finished_scripts(&finished.stdout).map(|script| PathBuf::from(script.out_dir)));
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
