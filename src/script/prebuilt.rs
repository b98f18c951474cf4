//! Takes modules from their packs.

use super::Script;
use super::job::{Job, Made, State, rust_file};
use super::uses::Used;
use crate::pipeline::{Resolver, cargo_folders};
use cudagen_base::collections::Collect;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, locked, switch};
use cudagen_link::entries::Entries;
use cudagen_link::libraries::Libraries;
use cudagen_link::pack::{self, Anchors, Choice, Fit, Index, Machine, Partner, Store, Wish};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The first module with host code that an earlier call of this script took from a pack.
static FIRST_LINKED: Mutex<Option<PackedLibrary>> = Mutex::new(None);

/// A module with host code that came from a pack.
#[derive(Clone)]
struct PackedLibrary {
    name: String,
    libraries: Libraries,
}

impl PackedLibrary {
    fn of(job: &Job) -> Option<Self> {
        let State::Made(made) = &job.state else { return None };
        job.module.product.library()?;
        Some(Self { name: format!("module `{}`", job.module.name), libraries: made.libraries.clone() })
    }

    fn as_partner(&self, fixes_runtime: bool) -> Partner {
        Partner { name: self.name.clone(), toolkit: self.libraries.version, fixes_runtime }
    }
}

fn has_static_runtime(libraries: &Libraries) -> bool {
    libraries.archive("cudart_static").is_some()
}

/// Has all the modules link the newest static runtime that one of them, or of the code that they use, has brought.
///
/// The linker takes the first runtime that it meets, and would add a second for the functions that the first lacks.
fn share_newest_runtime(jobs: &mut [Job], earlier: Option<PackedLibrary>) {
    let used = jobs.iter().flat_map(|job| &job.used).map(Used::libraries);
    let all =
        Vec::from_iter(jobs.iter().filter_map(PackedLibrary::of).chain(earlier).map(|one| one.libraries).chain(used));
    for job in jobs.iter_mut().filter(|job| job.module.product.library().is_some()) {
        let State::Made(made) = &mut job.state else { continue };
        let own = &mut made.libraries;
        let is_newer = |other: &&Libraries| other.version.major == own.version.major && other.version > own.version;
        let newer = all.iter().filter(is_newer).filter(|other| has_static_runtime(other));
        if let Some(newest) = newer.max_by_key(|other| other.version) {
            *own = Libraries { version: newest.version, folders: [&newest.folders[..], &own.folders].concat() };
        }
    }
}

/// The value of `CUDAGEN_PREBUILT`.
#[derive(Clone, Copy, PartialEq)]
enum Policy {
    On,
    Off,
    Require,
}

impl Policy {
    fn read(env: &Environment) -> Result<Self> {
        let Some(value) = env.get("CUDAGEN_PREBUILT") else { return Ok(Self::On) };
        match switch::parse(&value) {
            Some(true) => Ok(Self::On),
            Some(false) => Ok(Self::Off),
            None if value == "require" => Ok(Self::Require),
            None => Err(Error::new(ErrorKind::Config, format!("CUDAGEN_PREBUILT cannot be `{value}`"))
                .fix("use `on`, `off` or `require`")),
        }
    }
}

impl Script<'_> {
    /// Each open module that has packs ends up made or left out, or else stays open with the reason.
    pub(super) fn take_packs(&self, jobs: &mut [Job], folder: &Path) -> Result<()> {
        let Resolver { env, root, .. } = &self.resolver;
        let has_packs = |job: &Job| matches!(job.state, State::Open(_)) && job.module.common.prebuilt.is_some();
        let policy = if jobs.iter().any(has_packs) { Policy::read(env)? } else { Policy::Off };
        if policy == Policy::Off {
            return Ok(());
        }
        let open = jobs.iter().filter(|job| matches!(job.state, State::Open(_)));
        let wanted = self.resolver.wanted(&Vec::from_iter(open.map(|job| &job.module.common)))?;
        let machine = Machine::detect(env, &wanted);
        let anchors = Anchors::new(env, root);
        // With a toolkit, every module links its runtime. Without one, each pack brings its own.
        let packs_bring_runtimes = machine.toolkit.is_none();
        let earlier = locked(&FIRST_LINKED).clone();
        let mut first_linked =
            earlier.as_ref().map(|one| one.as_partner(packs_bring_runtimes && has_static_runtime(&one.libraries)));
        for job in jobs.iter_mut().filter(|job| has_packs(job)) {
            let module = &job.module;
            let mut partners = Vec::from_iter(job.used.iter().filter_map(|used| used.partner_of(module)));
            partners.extend(first_linked.clone().filter(|_| module.product.library().is_some()));
            let settings = &pack::settings::of(module, env, root, &anchors).map_err(|error| module.blame(error))?;
            let is_last_resort = machine.toolkit.is_none() || policy == Policy::Require;
            let wish = Wish { env, machine: &machine, anchors: &anchors, module, settings, partners, is_last_resort };
            job.state = match self.take(&wish, folder) {
                Ok(state) => state,
                Err(error) if error.kind() == ErrorKind::Architecture => return Err(module.blame(error)),
                Err(error) => {
                    let error = error
                        .of_kind(ErrorKind::Prebuilt)
                        .within(format_args!("module `{}` can take no prebuilt pack", module.name));
                    if policy == Policy::Require {
                        return Err(error.also("unset CUDAGEN_PREBUILT to build it from source"));
                    }
                    State::Open(Some(error))
                }
            };
            first_linked = first_linked.or(PackedLibrary::of(job).map(|one| one.as_partner(false)));
        }
        if packs_bring_runtimes {
            share_newest_runtime(jobs, earlier.clone());
        }
        *locked(&FIRST_LINKED) = earlier.or(jobs.iter().find_map(PackedLibrary::of));
        Ok(())
    }

    fn take(&self, wish: &Wish, folder: &Path) -> Result<State> {
        let Resolver { env, messages, root, .. } = &self.resolver;
        let common = &wish.module.common;
        let packs = root.join(common.prebuilt.clone().unwrap_or_default());
        let store = Store { env, folder: packs, url: common.prebuilt_url.as_deref() };
        self.watch(folder, [store.folder.clone(), Index::path(&store.folder)].into());
        let index = Index::read_for(&store.folder, &wish.module.name, wish.anchors)?;
        for pack in index.packs.iter().filter(|pack| pack.module == wish.module.name) {
            self.watch(folder, pack.inputs.paths(wish.anchors));
        }
        let fits = match wish.choose(&index)? {
            Choice::Among(fits) => fits,
            Choice::LeftOut { reason } => return Ok(State::LeftOut { reason }),
        };
        let mut failure = None::<Error>;
        for fit in &fits {
            // A server that has failed is not tried again.
            if failure.is_some() && store.local(fit.pack).is_none() {
                continue;
            }
            match self.install(wish, &store, fit, folder) {
                Ok(made) => {
                    let module = &wish.module.name;
                    messages.warn_all(
                        failure.map(|error| {
                            format!("module `{module}` takes its second-best pack: {}", error.in_one_line())
                        }),
                    );
                    messages.warn_all(
                        fit.shortfall.iter().map(|text| format!("module `{module}` is prebuilt, though {text}")),
                    );
                    messages.note(format!("module `{module}` is taken from {}", fit.pack.file));
                    messages.explain(&format!("module `{module}`"), format_args!("taken from {}", fit.pack.file));
                    return Ok(State::Made(Box::new(made)));
                }
                Err(error) => {
                    // An optional module is now left out, and the next build must try again.
                    if wish.machine.toolkit.is_none() && store.local(fit.pack).is_none() {
                        messages.watch(&store.folder.join(&fit.pack.file));
                    }
                    failure = failure.or(Some(error));
                }
            }
        }
        Err(failure.unwrap_or_else(|| pack::failure("the index lists no pack of it")))
    }

    fn install(&self, wish: &Wish, store: &Store, fit: &Fit, folder: &Path) -> Result<Made> {
        let Wish { module, anchors, .. } = wish;
        let pack = fit.pack;
        let own_folder = self.destination(module, folder).folder;
        let mut contents = store.unpack(pack, &own_folder)?;
        files::write(&rust_file(folder, module), files::read(&contents.rust)?)?;
        let libraries = wish.system().resolve(pack, &fit.libraries, &mut contents.link, &own_folder);
        let sources = contents.sources.iter().map(|spelled| anchors.find(spelled)).into_set();
        Ok(Made {
            architectures: pack.architectures.clone(),
            libraries,
            entries: Entries { all: contents.link, sources },
            options: pack.options.iter().map(|option| anchors.expanded(option)).collect(),
            relocatable: contents.relocatable,
            device_code: pack.device_code.clone(),
        })
    }

    /// Cargo would take a missing path for a changed one, and a folder that holds the build's own `work` too.
    fn watch(&self, work: &Path, paths: BTreeSet<PathBuf>) {
        let Resolver { env, messages, .. } = &self.resolver;
        let artifacts = cargo_folders::separate_artifacts(env).unwrap_or_default();
        let can_watch = |path: &Path| path.exists() && !work.starts_with(path) && !artifacts.starts_with(path);
        for path in &paths {
            let is_in_watched = || path.ancestors().any(|folder| paths.contains(folder) && can_watch(folder));
            if can_watch(path) {
                messages.watch(path);
            } else if !path.exists() && !is_in_watched() {
                messages.await_file(path.clone());
            }
        }
    }
}
