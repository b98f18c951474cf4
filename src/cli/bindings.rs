//! `cargo cudagen bindings`

use super::{cargo, init, say};
use crate::pipeline::Mode;
use crate::script::request::Topic;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_codegen::committed::{Committed, Format, Stored};
use cudagen_config::arch::{Dialect, Request};
use cudagen_config::manifest::{self, Manifest};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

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
    let mut written = Vec::new();
    for (module, paths) in outcome.request.answers(Topic::Draft) {
        let [draft, package, destination, ..] = &paths[..] else { continue };
        let draft = files::read_text(draft)?;
        let is_named = !destination.as_os_str().is_empty();
        let path = if is_named { destination.clone() } else { package.join(USUAL_FOLDER).join(format!("{module}.rs")) };
        let old = files::read_text(&path).ok();
        let shown = files::relative(&path, env.current_dir());
        written.push(path.clone());
        let committed = old.as_deref().and_then(usable);
        let drafted = usable(&draft);
        let other_coverage = match (&committed, &drafted) {
            (Some(old), Some(new)) if old.architectures != new.architectures => {
                format!(", which was written for `--arch \"{}\"`", old.architectures.join(";"))
            }
            _ => String::new(),
        };
        let is_up_to_date = match (committed, drafted) {
            // Format 2 passes the check, and is brought up to date whenever files are written.
            (Some(old), Some(new)) => (arguments.check || old.format == Format::Current) && old.matches(new),
            // The build script may have a version of cudagen whose format this command does not read.
            _ => old.as_ref() == Some(&draft),
        };
        if is_named && is_up_to_date {
            say(format_args!("{} is up to date", shown.display()));
        } else if arguments.check {
            differing.push(format!("{}{other_coverage}", shown.display()));
        } else if old.is_some_and(|old| !Committed::is_ours(&old)) {
            return Err(Error::new(
                ErrorKind::Config,
                format!("{} is a file of your own, and would be overwritten", shown.display()),
            )
            .fix("name another folder with `bindings = \"…\"` in [package.metadata.cudagen]"));
        } else {
            files::write(&path, draft)?;
            say(format_args!("wrote {}", shown.display()));
            if !is_named {
                init::name_folder(package, "bindings", USUAL_FOLDER)?;
            }
        }
    }
    for package in arguments.cargo.packages(env, &arguments.cargo.manifest(env)?)? {
        report_orphans(env, &package, &written)?;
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

fn usable(text: &str) -> Option<Committed> {
    match Stored::parse(text) {
        Ok(Stored::Usable(committed)) => Some(*committed),
        Ok(Stored::Obsolete) | Err(_) => None,
    }
}

/// Names the committed files of a package that belong neither to a module that was built nor to one of its manifest.
fn report_orphans(env: &Environment, package: &Path, written: &[PathBuf]) -> Result<()> {
    let manifest = Manifest::read(&manifest::in_folder(package))?;
    let named = manifest.modules.iter().chain([&manifest.shared]).filter_map(|module| module.bindings.folder.as_ref());
    let of_drafts = written.iter().filter(|path| path.starts_with(package)).map(|path| path.with_file_name(""));
    let folders: BTreeSet<_> =
        named.map(|folder| package.join(folder)).chain(of_drafts).map(|folder| files::tidy(&folder)).collect();
    for path in folders.iter().flat_map(|folder| files::children(folder)) {
        let has_module = written.iter().any(|known| files::tidy(known) == path)
            || manifest.modules.iter().any(|module| files::name(&path) == format!("{}.rs", module.name));
        if !has_module && files::read_text(&path).is_ok_and(|text| Committed::is_ours(&text)) {
            say(format_args!(
                "warning: {} belongs to no module of this build; remove it, unless build.rs makes its module under other features",
                files::relative(&path, env.current_dir()).display()
            ));
        }
    }
    Ok(())
}
