//! Finds the inputs of a program that something other than cudagen reads, so that only Cargo can deal with an edit to them.
//!
//! Cargo's list for the program does not say who reads a file, and a header may serve both a kernel and Rust.

use super::builds::Records;
use super::executable::{self, Executable};
use super::inputs::is_source;
use crate::cli::cargo;
use cargo_metadata::{Artifact, BuildScript, Metadata, Package};
use cudagen_base::files;
use cudagen_cpp::depfile;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const SETTINGS: &[&str] =
    &["Cargo.toml", "Cargo.lock", ".cargo/config.toml", ".cargo/config", "rust-toolchain.toml", "rust-toolchain"];

pub(super) fn local_packages(graph: &Metadata) -> impl Iterator<Item = &Package> {
    graph.packages.iter().filter(|package| package.source.is_none())
}

pub(super) fn folder_of(package: &Package) -> PathBuf {
    package.manifest_path.as_std_path().with_file_name("")
}

fn listed_in(depfile: &Path, base: &Path) -> Vec<PathBuf> {
    let listed = depfile::parse(&files::read_text(depfile).unwrap_or_default());
    listed.iter().map(|path| files::tidy(&base.join(path))).collect()
}

/// What rustc has read for any build of a crate.
fn read_by_rustc(artifact: &Artifact, root: &Path) -> Vec<PathBuf> {
    let start = format!("{}-", artifact.target.name.replace('-', "_"));
    let folders = artifact.filenames.iter().take(1).flat_map(|file| ["", "deps"].map(|name| file.with_file_name(name)));
    let all = folders.flat_map(|folder| files::children(folder.as_ref()));
    let own = all
        .filter(|path| path.extension().is_some_and(|ending| ending == "d") && files::name(path).starts_with(&start));
    own.flat_map(|path| listed_in(&path, root)).collect()
}

/// The values of one kind of directive among what a build script has printed.
pub(super) fn directives<'a>(printed: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let all = printed.lines().filter_map(|line| line.strip_prefix("cargo:"));
    all.filter_map(move |rest| rest.trim_start_matches(':').strip_prefix(name)?.strip_prefix('='))
}

/// What a script printed when Cargo ran it.
pub(super) fn output_of_script(out_dir: &Path) -> String {
    files::read_text(&out_dir.with_file_name("output")).unwrap_or_default()
}

fn named_by_script(script: &BuildScript, package: &Path) -> Vec<PathBuf> {
    let printed = output_of_script(script.out_dir.as_ref());
    match printed.contains("rerun-if-") {
        true => directives(&printed, "rerun-if-changed").map(|path| files::tidy(&package.join(path))).collect(),
        false => vec![package.to_owned()],
    }
}

/// `printed` is Cargo's JSON. Some of these files and folders are the build's own products.
pub(super) fn find(graph: &Metadata, printed: &str, program: &Executable, records: &Records) -> BTreeSet<PathBuf> {
    let root = graph.workspace_root.as_std_path();
    let package = |id| local_packages(graph).find(|package| package.id == id).map(folder_of);
    let listed = BTreeSet::from_iter(listed_in(&program.path.with_extension("d"), root));

    let of_modules = records.values().flat_map(|record| record.inputs.iter().chain(&record.other_watched));
    let of_modules = BTreeSet::from_iter(of_modules.map(|path| files::tidy(path)));
    let folders = Vec::from_iter(local_packages(graph).map(folder_of));
    let is_users = |path: &&PathBuf| is_source(path) || folders.iter().any(|folder| path.starts_with(folder));
    let mut all = BTreeSet::from_iter(listed.difference(&of_modules).filter(is_users).cloned());

    for artifact in executable::artifacts(printed).filter(|artifact| package(artifact.package_id.clone()).is_some()) {
        all.extend(read_by_rustc(&artifact, root).into_iter().filter(|path| listed.contains(path)));
    }
    for script in cargo::finished_scripts(printed) {
        let is_run_again = records.values().any(|record| record.out_dir() == script.out_dir);
        if let Some(folder) = package(script.package_id.clone()).filter(|_| !is_run_again) {
            all.extend(named_by_script(&script, &folder));
        }
    }
    all.extend(local_packages(graph).map(|package| package.manifest_path.clone().into()));
    all.extend(SETTINGS.iter().map(|name| root.join(name)));
    all
}
