//! Checks that packs will still fit once their crate is published and built on another machine.

use super::{Shelf, cargo, say, text};
use crate::base::environment::Environment;
use crate::base::{files, process};
use crate::config::manifest;
use crate::config::workspace::COPY;
use crate::pack::{Anchors, Index, settings};
use std::collections::BTreeSet;

/// The most bytes that crates.io takes for a crate.
const REGISTRY_LIMIT: u64 = 10 << 20;
/// By about this factor, Cargo's compression shrinks source code.
const COMPRESSION: u64 = 4;

/// Returns what keeps the packs from being taken, and warns of what may.
pub(super) fn faults(env: &Environment, shelf: &Shelf) -> Vec<String> {
    let packs = &shelf.index.packs;
    let read: BTreeSet<_> = packs.iter().flat_map(|pack| pack.inputs.files.keys()).collect();
    for name in
        BTreeSet::from_iter(packs.iter().flat_map(|pack| pack.settings.keys()).filter(|key| settings::is_variable(key)))
    {
        say(format_args!("warning: a pack was made with {name} set, so only a build with the same value takes it"));
    }
    let outside = Vec::from_iter(read.iter().filter(|spelled| Anchors::is_outside(spelled)));
    if let [first, rest @ ..] = &outside[..] {
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        say(format_args!(
            "warning: a pack was made from {first}{more} outside the package, and only a build that has the same there takes it"
        ));
    }
    let Some(published) = published_files(env, shelf) else { return Vec::new() };

    let in_package =
        |path: &std::path::Path| files::relative(path, &shelf.package).to_string_lossy().replace('\\', "/");
    let mut needed =
        Vec::from_iter(read.into_iter().filter(|path| !Anchors::is_outside(path) && !path.starts_with('{')).cloned());
    needed.extend(
        [Index::path(&shelf.folder), shelf.package.join(COPY)]
            .iter()
            .filter(|path| path.exists())
            .map(|path| in_package(path)),
    );
    let without_address = packs.iter().filter(|pack| shelf.modules.get(&pack.module) == Some(&false));
    needed.extend(
        without_address
            .map(|pack| shelf.folder.join(&pack.file))
            .filter(|path| path.exists())
            .map(|path| in_package(&path)),
    );
    needed.retain(|path| !published.contains(path));

    let size = |path: &String| {
        let bytes = shelf.package.join(path).metadata().map_or(0, |file| file.len());
        if path.ends_with(".pack") { bytes } else { bytes / COMPRESSION }
    };
    let total: u64 = published.iter().map(size).sum();
    if total > REGISTRY_LIMIT {
        say(format_args!(
            "warning: the crate would have about {}, and the registry takes 10 MB; upload the packs to the address in \
             `prebuilt-url`, and put `exclude = [\"*.pack\"]` in [package]",
            text::size(total)
        ));
    }
    needed.iter().take(10).map(|path| format!("`cargo package` leaves out {path}")).collect()
}

/// Returns `None` for a package that Cargo would not publish.
fn published_files(env: &Environment, shelf: &Shelf) -> Option<BTreeSet<String>> {
    let mut command = cargo::program(env).ok()?;
    command.args(["package", "--list", "--allow-dirty", "--manifest-path"]).arg(manifest::in_folder(&shelf.package));
    match process::succeed(&mut command, "Cargo could not list the package's files") {
        Ok(listed) => Some(listed.stdout.lines().map(|line| line.replace('\\', "/")).collect()),
        Err(error) => {
            say(format_args!("warning: {}, so they are not checked", error.summary()));
            None
        }
    }
}
