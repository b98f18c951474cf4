//! `cargo cudagen inherit`

use super::{cargo, init, say};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_config::Settings;
use cudagen_config::workspace::{self, COPY, TABLE};
use std::path::Path;
use toml_edit::DocumentMut;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Write nothing, and fail if anything would change
    #[arg(long)]
    check: bool,
}

/// Whether a package inherits its workspace's settings.
pub(super) fn is_heir(package: &cargo_metadata::Package) -> bool {
    package.metadata["cudagen"]["workspace"] == true
}

pub(super) fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    let metadata = cargo::metadata(env, &cargo::Options::default().manifest(env)?)?;
    let heirs = Vec::from_iter(metadata.packages.iter().filter(|package| is_heir(package)));
    if heirs.is_empty() {
        say("no package of this workspace has `workspace = true` in [package.metadata.cudagen]");
        return Ok(());
    }
    let text = copy_of(&metadata.workspace_root.as_std_path().join("Cargo.toml"))?;
    let mut differing = Vec::new();
    for package in heirs {
        let path = package.manifest_path.as_std_path().with_file_name(COPY);
        let shown = files::relative(&path, env.current_dir()).display().to_string();
        if !cargo::may_be_published(package) && !path.exists() {
            say(format_args!("{} is never published, and needs no copy", package.name));
        } else if files::read_text(&path).is_ok_and(|old| old.replace("\r\n", "\n") == text) {
            let is_checked = arguments.check && cargo::may_be_published(package);
            let published = is_checked.then(|| cargo::published_files(env, &path.with_file_name(""))).flatten();
            if published.is_some_and(|files| !files.contains(COPY)) {
                return Err(cargo::left_out(&shown));
            }
            say(format_args!("{shown} is up to date"));
        } else if arguments.check {
            differing.push(shown);
        } else {
            files::write(&path, &text)?;
            say(format_args!("wrote {shown}"));
        }
    }
    if differing.is_empty() {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Config, format!("the copies of [{TABLE}] are missing or stale"))
        .list("these would change", differing)
        .fix("run this without `--check`, and commit what it writes"))
}

fn copy_of(manifest: &Path) -> Result<String> {
    let (original, document) = init::open(manifest)?;
    let settings = workspace::settings_in(original.trim_start_matches('\u{feff}'), manifest, &Settings::default())?;
    let mut settings = settings.ok_or_else(|| {
        Error::new(ErrorKind::Config, format!("{} has no [{TABLE}]", manifest.display()))
            .fix("add that table, or remove `workspace = true`")
    })?;
    if let Some(path) = workspace::workspace_paths(&mut settings).next() {
        let summary = format!("[{TABLE}] names the path `{}`, which a published package would lack", path.display());
        return Err(Error::new(ErrorKind::Config, summary)
            .fix("move that key to each package; to share headers, put them in a crate with `export = true`"));
    }
    let mut copy = DocumentMut::new();
    if let Some(table) = init::table_at(copy.as_table_mut(), &["workspace", "metadata"]) {
        table.insert("cudagen", document["workspace"]["metadata"]["cudagen"].clone());
    }
    let body = copy.to_string().replace("\r\n", "\n");
    Ok(format!(
        "# Written by `cargo cudagen inherit`, because Cargo leaves this table out of a published package.\n{}",
        body.trim_start()
    ))
}
