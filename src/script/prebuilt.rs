//! Takes modules from their packs.

use super::Script;
use super::modules::{Job, Made, State, rust_file};
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, locked};
use crate::link::entries::Entries;
use crate::pack::{self, Anchors, Choice, Fit, Index, Machine, Store, Wish};
use crate::pipeline::{Resolver, cargo_folders};
use crate::toolchain::Version;
use std::path::Path;
use std::sync::Mutex;

/// The toolkit of the first linked module that this script took from a pack, with that module's name.
static FIRST_LINKED: Mutex<Option<(Version, String)>> = Mutex::new(None);

/// The value of `CUDAGEN_PREBUILT`.
#[derive(Clone, Copy, PartialEq)]
enum Policy {
    On,
    Off,
    Require,
}

impl Policy {
    fn read(env: &Environment) -> Result<Self> {
        match env.get("CUDAGEN_PREBUILT").as_deref() {
            None | Some("on" | "1") => Ok(Self::On),
            Some("off" | "0") => Ok(Self::Off),
            Some("require") => Ok(Self::Require),
            Some(other) => Err(Error::new(ErrorKind::Config, format!("CUDAGEN_PREBUILT cannot be `{other}`"))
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
        let (machine, anchors) = (Machine::detect(env, &wanted), Anchors::new(env, root));
        for job in jobs.iter_mut().filter(|job| has_packs(job)) {
            let module = &job.module;
            let mut partners = Vec::from_iter(job.used.iter().filter_map(|used| used.partner_of(module)));
            partners.extend(locked(&FIRST_LINKED).clone().filter(|_| module.product.library().is_some()));
            let settings = &pack::settings::of(module, env, root, &anchors).map_err(|error| module.blame(error))?;
            let is_last_resort = cfg!(packs_only) || machine.toolkit.is_none() || policy == Policy::Require;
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
        }
        Ok(())
    }

    fn take(&self, wish: &Wish, folder: &Path) -> Result<State> {
        let (Resolver { env, messages, root, .. }, common) = (&self.resolver, &wish.module.common);
        let packs = root.join(common.prebuilt.clone().unwrap_or_default());
        let store = Store { env, folder: packs, url: common.prebuilt_url.as_deref() };
        self.watch_existing(folder, &[store.folder.clone(), Index::path(&store.folder)]);
        let index = Index::read(&store.folder)?;
        for pack in index.packs.iter().filter(|pack| pack.module == wish.module.name) {
            self.watch_existing(folder, &pack.inputs.paths(wish.anchors));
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
        let (Wish { module, anchors, .. }, pack) = (wish, fit.pack);
        let own_folder = self.destination(module, folder).folder;
        let mut contents = store.unpack(pack, &own_folder)?;
        files::write(&rust_file(folder, module), files::read(&contents.rust)?)?;
        let libraries = wish.system().resolve(pack, &fit.libraries, &mut contents.link, &own_folder);
        if module.product.library().is_some() {
            locked(&FIRST_LINKED).get_or_insert((pack.toolkit, format!("module `{}`", module.name)));
        }
        let sources = contents.sources.iter().map(|spelled| anchors.find(spelled)).collect();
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
    fn watch_existing(&self, work: &Path, paths: &[std::path::PathBuf]) {
        let artifacts = cargo_folders::separate_artifacts(self.resolver.env).unwrap_or_default();
        for path in paths.iter().filter(|path| path.exists() && !work.starts_with(path) && !artifacts.starts_with(path))
        {
            self.resolver.messages.watch(path);
        }
    }
}
