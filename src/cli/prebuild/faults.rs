//! What keeps a folder's packs from serving a build, each with its fix.

use super::Shelf;
use cudagen_base::error::{Error, Result};
use cudagen_base::text::join;
use cudagen_config::arch::{Arch, Architectures, Available, Request, Requirement};
use cudagen_link::pack::{Conditions, MANIFEST, Pack, failure, settings};
use std::collections::BTreeSet;

/// Says how a pack like this one is made.
pub(super) fn remake(pack: &Pack) -> String {
    let features = if pack.features.is_empty() { "" } else { " and the same features" };
    format!(
        "run `cargo cudagen prebuild --arch {}` with CUDA {}{features}",
        join(pack.architectures.all(), ","),
        pack.toolkit
    )
}

/// Says which builds will pass over a pack that its author may expect them to take.
pub(super) fn limits(pack: &Pack) -> Vec<String> {
    const WHO: &str = "a user who has a toolkit builds it from source";
    let Conditions { doubt, other_code_for, .. } = &pack.conditions;
    let mut limits = Vec::from_iter(doubt.iter().map(|doubt| format!("{WHO}, because {doubt}")));
    if pack.inputs.files.contains_key(MANIFEST) {
        limits.push(format!(
            "once it is published, {WHO}, because it reads {MANIFEST}, which `cargo package` rewrites; \
             CMake can read `$ENV{{CARGO_PKG_VERSION}}` instead"
        ));
    }
    if !other_code_for.is_empty() {
        let list = join(other_code_for, ", ");
        limits.push(format!(
            "it does not serve {list}, because the sources have other code there; `--arch` can add those"
        ));
    }
    limits
}

fn packs_of<'a>(shelf: &'a Shelf, module: &str) -> Vec<&'a Pack> {
    shelf.index.packs.iter().filter(|pack| pack.module == module).collect()
}

pub(super) fn of_index(shelf: &Shelf) -> Vec<Error> {
    let mut faults = Vec::new();
    for pack in &shelf.index.packs {
        let Pack { file, module, .. } = pack;
        let fix = if shelf.modules.contains_key(module) { remake(pack) } else { "run this without `--check`".into() };
        let path = shelf.folder.join(file);
        if let Some(reason) = shelf.stale.get(file) {
            faults.push(failure(format!("{file} is stale: {reason}")).fix(fix));
        } else if path.exists() {
            faults.extend(pack.pin.verify(&path, file).err().map(|error| error.fix(fix)));
        } else if shelf.modules.get(module) == Some(&false) {
            faults.push(failure(format!("{file} is missing, and there is no `prebuilt-url`")).fix(fix));
        }
    }
    for module in shelf.modules.keys() {
        let packs = packs_of(shelf, module);
        let variables = |pack: &&Pack| {
            let of_project = pack.conditions.variables.special().map(|(name, _)| name);
            Vec::from_iter(pack.settings.keys().filter(|key| settings::is_variable(key)).chain(of_project).cloned())
        };
        if packs.is_empty() {
            let fix = "run `cargo cudagen prebuild`, with an `--arch` that meets each module's `requires`";
            faults.push(failure(format!("module `{module}` has no pack")).fix(fix));
        } else if packs.iter().all(|pack| !variables(pack).is_empty()) {
            let names = join(BTreeSet::from_iter(packs.iter().flat_map(variables)), " or ");
            let summary =
                format!("each pack of `{module}` was made with {names} set, and serves only builds with that value");
            faults.push(failure(summary).fix("prebuild once more without that variable"));
        }
    }
    faults
}

/// A user has one GPU, so each of the `wanted` architectures may be served by another pack.
pub(super) fn of_architectures(shelf: &Shelf, wanted: &Request) -> Result<Vec<Error>> {
    let mut faults = Vec::new();
    for module in shelf.modules.keys() {
        let packs = packs_of(shelf, module);
        let Some(newest) = packs.iter().max_by_key(|pack| pack.toolkit) else { continue };
        let toolkit = format!("CUDA {}", newest.toolkit);
        let supported = &packs.iter().flat_map(|pack| pack.supported.iter().copied()).collect();
        let available = Available { toolkit, supported, gpus: Vec::new(), driver_fault: None };
        let mut selected = Some(Architectures::select(wanted, &available)?);
        if let (Some(all), Some(words)) =
            (&selected, newest.settings.get("requires").and_then(|text| shlex::split(text)))
        {
            selected = all.satisfying(&Requirement::parse(&words.join(" "))?, &available)?;
        }
        let Some(selected) = selected else { continue };
        let mut unserved = selected.all();
        for pack in &packs {
            let built = &pack.architectures;
            let is_ptx = pack.settings.get("kind").is_some_and(|kind| kind == "ptx");
            let lacking = selected.lacking_in(built, is_ptx);
            let is_unfit = |arch: &Arch| lacking.contains(arch) || pack.conditions.other_code_for.contains(arch);
            unserved.retain(|arch| is_unfit(arch) || is_ptx && arch.capability.major != built.minimum().major);
        }
        if !unserved.is_empty() {
            let summary = format!("module `{module}` has no pack for {}", join(unserved, ", "));
            faults.push(failure(summary).fix("run this without `--check`"));
        }
    }
    Ok(faults)
}
