//! `cargo cudagen bindings`

use super::{cargo, init, say};
use crate::arch::{Dialect, Request};
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::codegen::committed;
use crate::config::manifest;
use crate::pipeline::Mode;
use crate::script::request::Topic;
use std::path::Path;

const USUAL_FOLDER: &str = "bindings";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Write nothing, and fail if anything would change
    #[arg(long)]
    check: bool,
    /// The architectures whose kernels they cover
    #[arg(long, value_name = "SPEC", default_value = "all")]
    arch: String,
    #[command(flatten)]
    cargo: cargo::Options,
}

pub(super) fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    Request::parse(&arguments.arch, Dialect::Cudagen, "--arch")?;
    let outcome = arguments.cargo.send(
        env,
        &arguments.cargo.manifest(env)?,
        Mode::Bindings { architectures: arguments.arch.clone() },
    )?;
    outcome.failure.map_or(Ok(()), Err)?;
    let mut differing = Vec::new();
    for (module, paths) in outcome.request.answers(Topic::Draft) {
        let [draft, package, destination, ..] = &paths[..] else { continue };
        let (draft, is_named) = (files::read_text(draft)?, !destination.as_os_str().is_empty());
        let path = if is_named { destination.clone() } else { package.join(USUAL_FOLDER).join(format!("{module}.rs")) };
        let (old, shown) = (files::read_text(&path).ok(), files::relative(&path, env.current_dir()));
        if is_named && old.as_deref().map(committed::without_spacing) == Some(committed::without_spacing(&draft)) {
            say(format_args!("{} is up to date", shown.display()));
        } else if arguments.check {
            let covered = old
                .as_deref()
                .and_then(committed::coverage)
                .filter(|old| Some(old) != committed::coverage(&draft).as_ref());
            let why = covered.map(|list| format!(", which was written for `--arch \"{list}\"`"));
            differing.push(format!("{}{}", shown.display(), why.unwrap_or_default()));
        } else if old.is_some_and(|old| !committed::is_committed_file(&old)) {
            return Err(Error::new(
                ErrorKind::Config,
                format!("{} is a file of your own, and would be overwritten", shown.display()),
            )
            .fix("name another folder with `bindings = \"…\"` in [package.metadata.cudagen]"));
        } else {
            files::write(&path, draft)?;
            say(format_args!("wrote {}", shown.display()));
            if !is_named {
                name_folder(package)?;
            }
        }
    }
    if outcome.request.answers(Topic::Draft).is_empty() {
        say("no module that is built has declarations to commit; `--all-features` reaches those behind features");
    }
    match differing.is_empty() {
        true => Ok(()),
        false => Err(Error::new(ErrorKind::StaleBindings, "the committed bindings are missing or stale")
            .list("these would change", differing)
            .fix("run this without `--check`, and commit what it writes")),
    }
}

/// Builds look for committed bindings only where the manifest says that they are.
fn name_folder(package: &Path) -> Result<()> {
    let path = manifest::in_folder(package);
    let (original, mut manifest) = init::open(&path)?;
    let table = init::table_at(manifest.as_table_mut(), &["package", "metadata", "cudagen"]);
    if let Some(table) = table.filter(|table| !table.contains_key("bindings")) {
        table.insert("bindings", toml_edit::value(USUAL_FOLDER));
        init::save(&path, &original, &manifest)?;
        say(format_args!("added `bindings = \"{USUAL_FOLDER}\"` to {}", path.display()));
    }
    Ok(())
}
