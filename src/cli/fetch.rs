//! `cargo cudagen fetch`

use super::prebuild::USUAL_FOLDER;
use super::{cargo, print, say, text};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, Result};
use cudagen_base::{files, secrets};
use cudagen_config::download::{Network, git};
use cudagen_config::manifest::Manifest;
use cudagen_config::toolchain::Target;
use cudagen_link::pack::{Index, Store};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A git repository [default: all that this package and its dependencies name]
    #[arg(requires = "commit")]
    url: Option<String>,
    /// The whole hash of its commit
    commit: Option<String>,
    #[command(flatten)]
    cargo: cargo::Options,
}

pub(super) fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    if let Some((url, commit)) = arguments.url.as_ref().zip(arguments.commit.as_ref()) {
        return print(fetch_commit(env, url, commit)?.display());
    }
    let triple = arguments.cargo.target.clone().unwrap_or_else(|| Target::detect(env).triple);
    let mut outcomes = Vec::new();
    for package in arguments.cargo.graph(env)?.packages.iter().filter(uses_cudagen) {
        let name = format!("{} {}", package.name, package.version);
        let path = package.manifest_path.as_std_path();
        let own = Manifest::read(path)
            .map_or_else(|error| vec![Err(error)], |manifest| fetch_package(env, &manifest, path, &triple));
        outcomes.extend(own.into_iter().map(|outcome| outcome.map_err(|error| error.within(&name))));
    }
    if outcomes.is_empty() {
        say("no package of the dependency graph has a git dependency or a pack to download in its manifest");
    }
    // One failure does not stop the rest, since a build may need only some of them.
    for path in cudagen_base::distinct(outcomes.iter().flatten()) {
        print(path.display())?;
    }
    Error::gather(outcomes).map(drop)
}

fn uses_cudagen(package: &&cargo_metadata::Package) -> bool {
    package.metadata["cudagen"].is_object()
        || package.dependencies.iter().any(|dependency| dependency.name == "cudagen")
}

fn fetch_commit(env: &Environment, url: &str, commit: &str) -> Result<PathBuf> {
    if let Some(folder) = git::checkout(env, commit)? {
        return Ok(folder);
    }
    say(format_args!("fetching {commit} from {}", secrets::masked(url)));
    git::fetch(env, &Network::online(env)?, url, commit)
}

fn fetch_package(env: &Environment, manifest: &Manifest, path: &Path, triple: &str) -> Vec<Result<PathBuf>> {
    let all = || manifest.modules.iter().chain([&manifest.shared]).map(|module| &module.common);
    let dependencies = all().flat_map(|module| module.dependencies.values());
    let commits: BTreeSet<_> = dependencies.filter_map(|one| one.git.as_ref().zip(one.rev.as_ref())).collect();
    let mut outcomes = Vec::from_iter(commits.into_iter().map(|(url, commit)| fetch_commit(env, url, commit)));

    // A script that names its packs in code most likely keeps them in the usual folder.
    let package = path.with_file_name("");
    let usual = Some(package.join(USUAL_FOLDER)).filter(|folder| Index::read(folder).is_ok());
    let named = all().filter_map(|module| Some(files::tidy(&package.join(module.prebuilt.as_ref()?))));
    for folder in BTreeSet::from_iter(named.filter(|folder| Index::path(folder).exists()).chain(usual)) {
        let packs = match Index::read(&folder) {
            Ok(index) => index.packs,
            Err(error) => {
                outcomes.push(Err(error));
                continue;
            }
        };
        // The machine that builds may have another GPU and another driver, so every pack for the target is fetched.
        for pack in packs.iter().filter(|pack| pack.target == triple) {
            let url = manifest.module(&pack.module).unwrap_or(&manifest.shared).common.prebuilt_url.as_deref();
            let store = Store { env, folder: folder.clone(), url: url.or(pack.url.as_deref()) };
            if store.in_crate(pack).is_some() {
                continue;
            }
            outcomes.push(store.local(pack).map(Ok).unwrap_or_else(|| {
                say(format_args!("fetching {} ({})", pack.file, text::size(pack.pin.size)));
                store.download(&Network::online(env)?, pack)
            }));
        }
    }
    outcomes
}
