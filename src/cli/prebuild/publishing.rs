//! Checks that packs will still fit once their crate is published and built on another machine.

use super::Shelf;
use crate::cli::{cargo, inherit, say, text};
use cudagen_base::environment::Environment;
use cudagen_base::error::Error;
use cudagen_base::{distinct, files};
use cudagen_config::workspace::COPY;
use cudagen_link::pack::{Anchors, Index, failure};
use std::collections::BTreeSet;

/// The most bytes that crates.io takes for a crate.
const REGISTRY_LIMIT: u64 = 10 << 20;
/// By about this factor, Cargo's compression shrinks source code.
const COMPRESSION: u64 = 4;

/// Returns what keeps the packs from being taken, and warns of what may.
pub(super) fn faults(env: &Environment, shelf: &Shelf) -> Vec<Error> {
    let packs = &shelf.index.packs;
    let mut faults = Vec::new();
    let read: BTreeSet<_> = packs.iter().flat_map(|pack| pack.inputs.files.keys()).collect();
    let package = cargo::package_in(env, &shelf.package);
    let may_be_published = package.as_ref().is_none_or(cargo::may_be_published);
    let outside = Vec::from_iter(read.iter().filter(|spelled| Anchors::is_outside(spelled)));
    // A user may have the same library installed, but has no folder beside the published crate.
    let beside = outside.iter().find(|spelled| spelled.starts_with("..") && may_be_published);
    if let Some(first) = beside.or(outside.first()) {
        let more = if outside.len() == 1 { String::new() } else { format!(" and {} more", outside.len() - 1) };
        let summary = format!("a pack was made from {first}{more} outside the package");
        match beside {
            Some(_) => {
                faults.push(failure(summary).fix("move such files into the package, or into a crate that exports them"))
            }
            None => say(format_args!("warning: {summary}, and only a build that has the same there takes it")),
        }
    }
    if may_be_published && package.as_ref().is_some_and(inherit::is_heir) && !shelf.package.join(COPY).exists() {
        faults.push(
            failure(format!("the package has `workspace = true`, and no {COPY}")).fix("run `cargo cudagen inherit`"),
        );
    }
    let Some(published) = cargo::published_files(env, &shelf.package) else { return faults };

    let in_package =
        |path: &std::path::Path| files::relative(path, &shelf.package).to_string_lossy().replace('\\', "/");
    let mut needed =
        Vec::from_iter(read.into_iter().filter(|path| !Anchors::is_outside(path) && !path.starts_with('{')).cloned());
    let found = packs.iter().flat_map(|pack| pack.inputs.searches.found());
    needed.extend(found.filter(|path| !Anchors::is_outside(path) && shelf.package.join(path).is_file()).cloned());
    let needed_by_build = distinct(needed);
    let without_address = packs.iter().filter(|pack| shelf.modules.get(&pack.module) == Some(&false));
    let own = [Index::path(&shelf.folder), shelf.package.join(COPY)].into_iter();
    let own = own.chain(without_address.map(|pack| shelf.folder.join(&pack.file)));
    let needed = needed_by_build.into_iter().chain(own.filter(|path| path.exists()).map(|path| in_package(&path)));
    for path in needed.filter(|path| !published.contains(path)).take(10) {
        let fault = cargo::left_out(&path);
        faults.push(if path.ends_with(".pack") {
            fault.also("or give the packs' address in `prebuilt-url`")
        } else {
            fault
        });
    }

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
    faults
}
