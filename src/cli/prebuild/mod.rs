//! `cargo cudagen prebuild`

mod draft;
mod faults;
mod linker_script;
mod publishing;
mod versions;

use super::{cargo, init, say, text};
use crate::pipeline::Mode;
use crate::script::request::{BuildRequest, Topic};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, Result};
use cudagen_base::text::join;
use cudagen_base::{distinct, files};
use cudagen_config::arch::{Dialect, Request};
use cudagen_link::pack::{self, Anchors, Index, MANIFEST, Pack};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub(super) const USUAL_FOLDER: &str = "prebuilt";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Compile nothing, and fail if a pack is missing, stale or would not be published
    #[arg(long)]
    check: bool,
    /// The architectures [default: those of a build, with `portable` in place of `auto`]; with `--check`, those
    /// that the packs must serve
    #[arg(long, value_name = "SPEC")]
    arch: Option<String>,
    #[command(flatten)]
    cargo: cargo::Options,
}

/// One folder of packs.
struct Shelf {
    package: PathBuf,
    folder: PathBuf,
    /// The modules of this build that keep their packs here, each with whether it has a `prebuilt-url`.
    modules: BTreeMap<String, bool>,
    /// The packs that no longer fit, each with the reason.
    stale: BTreeMap<String, String>,
    index: Index,
}

pub(super) fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    let wanted = arguments.arch.as_ref().map(|list| Request::parse(list, Dialect::Cudagen, "--arch")).transpose()?;
    // As a variable, the list also reaches the crates whose device code this one links.
    let env = &env.with([("CUDAGEN_ARCH", arguments.arch.clone())]);
    let mode = if arguments.check { Mode::CheckPacks } else { Mode::Prebuild };
    let outcome = arguments.cargo.send(env, &arguments.cargo.manifest(env)?, mode)?;
    outcome.failure.map_or(Ok(()), Err)?;
    let shelves = shelves(env, &outcome.request)?;
    if shelves.is_empty() {
        return Err(pack::failure("no module of this build can have packs")
            .fix("turn on the modules' features with `--features`; the package also needs cudagen 0.2 or later"));
    }
    let mut faults = Vec::new();
    for mut shelf in shelves {
        if !arguments.check {
            shelf.renew(env, &outcome.request)?;
            // The new key has changed the manifest, which a CMake project may have read.
            let read_manifest = shelf.index.packs.iter().any(|pack| pack.inputs.files.contains_key(MANIFEST));
            if shelf.name_in_manifest(&outcome.request)? && read_manifest {
                return run(env, arguments);
            }
        }
        let mut own = [faults::of_index(&shelf), publishing::faults(env, &shelf)].concat();
        if let Some(wanted) = wanted.as_ref().filter(|_| arguments.check) {
            own.extend(faults::of_architectures(&shelf, wanted)?);
        }
        match arguments.check {
            true if own.is_empty() => say(format_args!("{} is up to date", shown(env, &shelf.folder))),
            true => faults.extend(own),
            false => own.iter().for_each(|fault| say(format_args!("warning: {}", fault.in_one_line()))),
        }
    }
    if faults.is_empty() {
        return Ok(());
    }
    Err(pack::failure("the packs would not serve the crate's users")
        .list("because", faults.iter().map(Error::summary))
        .fix(join(distinct(faults.iter().filter_map(|fault| fault.parts().2)), "; ")))
}

fn shown(env: &Environment, path: &Path) -> String {
    files::relative(path, env.current_dir()).display().to_string()
}

/// Where no module of a package names a folder, all of them get the usual one.
fn shelves(env: &Environment, request: &BuildRequest) -> Result<Vec<Shelf>> {
    let answers = request.answers(Topic::Prebuilt);
    let mut shelves = Vec::<Shelf>::new();
    let is_empty = |path: &PathBuf| path.as_os_str().is_empty();
    for (module, paths) in &answers {
        let [package, folder, url, ..] = &paths[..] else { continue };
        let names_one = answers.iter().any(|(_, other)| other[0] == *package && !other.get(1).is_none_or(is_empty));
        let folder = match is_empty(folder) {
            true if names_one => continue,
            true => package.join(USUAL_FOLDER),
            false => files::tidy(folder),
        };
        let position = shelves.iter().position(|shelf| shelf.folder == folder).unwrap_or(shelves.len());
        if position == shelves.len() {
            let index = if Index::path(&folder).exists() { Index::read(&folder)? } else { Index::default() };
            shelves.push(Shelf {
                package: package.clone(),
                folder,
                modules: BTreeMap::new(),
                stale: BTreeMap::new(),
                index,
            });
        }
        let shelf = &mut shelves[position];
        shelf.modules.insert(module.clone(), !is_empty(url));
        for (_, fields) in
            request.answers(Topic::Stale).iter().filter(|(name, fields)| name == module && fields[0] == *package)
        {
            let text = |index: usize| fields.get(index).map(|field| field.display().to_string()).unwrap_or_default();
            shelf.stale.insert(text(1), text(2));
        }
        if !names_one {
            // No build has looked at these, so nothing is known to fit.
            let own = shelf.index.packs.iter().filter(|pack| pack.module == *module);
            shelf.stale.extend(own.map(|pack| (pack.file.clone(), "the manifest has no `prebuilt`".to_owned())));
        }
    }
    for shelf in &mut shelves {
        if let Some([.., target, features]) =
            answers.iter().map(|(_, paths)| &paths[..]).find(|paths| paths[0] == shelf.package)
        {
            shelf.compare_other_modules(env, &target.to_string_lossy(), &features.to_string_lossy());
        }
    }
    Ok(shelves)
}

impl Shelf {
    /// Finds the stale packs of modules that this build lacks. Other features or another target may still have them.
    fn compare_other_modules(&mut self, env: &Environment, target: &str, features: &str) {
        let anchors = Anchors::new(env, &self.package);
        for pack in self.index.packs.iter().filter(|pack| !self.modules.contains_key(&pack.module)) {
            let reason = match pack.target == target && pack.features.join(" ") == features {
                true => Some(format!("module `{}` is gone", pack.module)),
                false => pack.inputs.in_package().difference(&anchors),
            };
            self.stale.extend(reason.map(|reason| (pack.file.clone(), reason)));
        }
    }

    /// Writes the new packs and then the index, and last removes the packs that the index no longer lists.
    fn renew(&mut self, env: &Environment, request: &BuildRequest) -> Result<()> {
        let answers = request.answers(Topic::Pack);
        let own = answers
            .iter()
            .filter(|(module, paths)| self.modules.contains_key(module) && paths.get(1) == Some(&self.package));
        let drafts = own.map(|(module, paths)| {
            draft::read(env, &paths[0]).map_err(|error| error.within(format_args!("module `{module}`")))
        });
        let mut new = Vec::new();
        for draft in Error::gather(drafts)? {
            let pack = draft.write_into(&self.folder)?;
            let path = shown(env, &self.folder.join(&pack.file));
            let size = text::size(pack.pin.size);
            say(format_args!("wrote {path} ({size}; {})", pack.architectures));
            faults::limits(&pack).iter().for_each(|limit| say(format_args!("  {limit}")));
            new.push(pack);
        }
        let mut removed = BTreeSet::new();
        for old in std::mem::take(&mut self.index.packs) {
            let is_replaced = new.iter().any(|pack| replaces(pack, &old));
            match self.stale.get(&old.file) {
                None if !is_replaced => self.index.packs.push(old),
                Some(reason) if !is_replaced => {
                    let Pack { module, toolkit, target, architectures, .. } = &old;
                    say(format_args!(
                        "dropped the pack of `{module}` for CUDA {toolkit}, {target} and {architectures}: {reason}"
                    ));
                    if self.modules.contains_key(module) {
                        say(format_args!("  to make it again, {}", faults::remake(&old)));
                    }
                    removed.insert(old.file);
                }
                _ => drop(removed.insert(old.file)),
            }
        }
        self.stale.clear();
        self.index.packs.extend(new);
        self.index.packs.sort_by_key(|pack| {
            (pack.module.clone(), pack.target.clone(), pack.toolkit, pack.architectures.all(), pack.features.clone())
        });
        files::write(&Index::path(&self.folder), self.index.to_json().pretty(1) + "\n")?;
        for file in removed.iter().filter(|file| self.index.packs.iter().all(|pack| pack.file != **file)) {
            let _ = std::fs::remove_file(self.folder.join(file));
        }
        Ok(())
    }

    /// Adds the key `prebuilt` if no module of the package has it. Returns whether that changed the manifest.
    fn name_in_manifest(&self, request: &BuildRequest) -> Result<bool> {
        let answers = request.answers(Topic::Prebuilt);
        if answers.iter().any(|(_, paths)| paths[0] == self.package && !paths[1].as_os_str().is_empty()) {
            return Ok(false);
        }
        let manifest = self.package.join(MANIFEST);
        let before = files::read(&manifest)?;
        init::name_folder(&self.package, "prebuilt", USUAL_FOLDER)?;
        Ok(files::read(&manifest)? != before)
    }
}

/// Whether every build that could take the `old` pack can take the `new` one.
fn replaces(new: &Pack, old: &Pack) -> bool {
    let has = new.architectures.image_names();
    let had = old.architectures.image_names();
    let variables = |pack: &Pack| pack.settings.clone().into_iter().filter(|(key, _)| pack::settings::is_variable(key));
    // A longer list has its PTX for a higher architecture.
    let is_kept = |image: &String| has.contains(image) || image.starts_with("compute_") && had.len() > 1;
    (&new.module, &new.target, new.toolkit) == (&old.module, &old.target, old.toolkit)
        && variables(new).eq(variables(old))
        && new.conditions.variables.special().eq(old.conditions.variables.special())
        && (new.features == old.features || new.settings == old.settings && new.inputs == old.inputs)
        && had.iter().all(is_kept)
}
