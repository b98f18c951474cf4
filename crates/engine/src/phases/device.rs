//! The device half of a source: all its architectures, from text to images.

use super::edits::{Draft, History};
use super::front_end::Unit;
use super::image::{self, Bundled};
use super::job::{FrontEndInputs, Job};
use super::overlay::Overlay;
use super::pieces::{Origin, Pieces};
use super::preprocess::Text;
use super::stub::{MOST_IMAGES, Stub};
use cudagen_base::codec::{Bytes, codec};
use cudagen_base::locked;
use cudagen_config::arch::Arch;
use cudagen_config::plan::{Format, Strategy};
use cudagen_cpp::interface::Interface;
use cudagen_exec::{Key, Tool};
use cudagen_nvcc::attempt::{self, Attempt, declined, unless_declined};
use cudagen_nvcc::optix;
use cudagen_nvcc::signatures::{self, View};
use cudagen_nvcc::stage::Stage;
use cudagen_nvcc::tools::cicc::Intermediates;
use cudagen_nvcc::tools::script::{Assembly, Command, Part, Target};
use std::collections::BTreeSet;
use std::sync::Mutex;

/// As [`MOST_IMAGES`], where architectures have different patches, so that some pieces are in several images.
const MOST_OVERLAPPING_IMAGES: usize = 4;

/// A source's device code. It is cached as one value, so that an unchanged source looks up no single phase.
pub(super) struct Device {
    /// The first image serves every kernel that no other one lists.
    pub images: Vec<(Bytes, BTreeSet<String>)>,
    /// The id that they have in place of the job's, and that the host half must get too.
    pub module_id: Option<String>,
    /// This is empty unless the code is an object's.
    pub stub: Stub,
    /// The warnings of the front end that wrote the stub.
    pub said_by_front_end: String,
    /// The warnings for each unit, as the compilers gave them for its text.
    warnings: Vec<String>,
    pub interface: Interface,
    histories: Vec<History>,
    /// The key of its [`Setup`].
    setup: Key,
}
codec! { struct Device { images, module_id, stub, said_by_front_end, warnings, interface, histories, setup } }

/// All that the device half depends on apart from the text and the strategy.
#[derive(Hash)]
struct Setup<'a> {
    targets: Vec<TargetSetup<'a>>,
    /// How many architectures share each text.
    groups: Vec<usize>,
    bundle: &'a Command,
    format: Format,
    is_for_module: bool,
    takes_several_images: bool,
    signatures: Option<SignatureSetup<'a>>,
    recorded_path: Option<&'a str>,
    /// What a relocatable object's own id is made of, beside its code.
    owner: Option<[&'a str; 2]>,
    watched_folder: Option<&'a std::path::Path>,
}

#[derive(Hash)]
struct TargetSetup<'a> {
    front_end: FrontEndInputs<'a>,
    assemblies: &'a [Assembly],
    parts: [&'a Option<Part>; 2],
}

#[derive(Hash)]
struct SignatureSetup<'a> {
    nvcc: &'a Tool,
    path: &'a str,
    flags: Vec<&'a str>,
}

/// What the preprocessor and the compilers said, for the user.
pub(super) struct Printed {
    pub by_preprocessor: String,
    pub by_compilers: String,
}

/// A source's texts, one for each architecture or for several that agree.
pub(super) struct Units<'a> {
    pub job: &'a Job<'a>,
    pub all: Vec<Unit<'a>>,
}

/// For equal text, the front end gives the plain 8.x architectures the same PTX but for its `.target` line.
fn share_ptx(first: &Target, other: &Target) -> bool {
    let is_plain_8 = |target: &Target| matches!(target.name.as_bytes(), [b'8', b'0'..=b'9']);
    let rest = |command: &Command| {
        Vec::from_iter(command.arguments.iter().filter(|word| !word.starts_with("compute_")).cloned())
    };
    let has_only_ptx = first.lto_part.is_none() && other.lto_part.is_none();
    is_plain_8(first) && is_plain_8(other) && has_only_ptx && rest(&first.compile) == rest(&other.compile)
}

fn has_too_many_images(of_units: &[Pieces]) -> bool {
    let images = image::layout(of_units).len();
    images > if of_units.iter().any(|pieces| pieces.all.len() < images) { MOST_OVERLAPPING_IMAGES } else { MOST_IMAGES }
}

impl<'a> Units<'a> {
    pub fn preprocess(job: &'a Job<'a>) -> Attempt<Self> {
        let mut targets = Vec::from_iter(&job.tools.script.targets);
        targets.sort_by_key(|target| Arch::parse(&target.name));
        let texts =
            attempt::all(job.executor.jobs.map(&targets, |_| u64::MAX, |target| Text::for_device(job, target)))?;
        let mut all: Vec<Unit> = Vec::new();
        for (target, text) in targets.into_iter().zip(texts) {
            match all.iter_mut().find(|unit| unit.text.key == text.key && share_ptx(unit.targets[0], target)) {
                Some(unit) => {
                    unit.targets.push(target);
                    unit.text.watched.extend(text.watched);
                    unit.text.summary.read.extend(text.summary.read);
                    unit.text.summary.warnings += &text.summary.warnings;
                }
                None => all.push(Unit::new(job, text, target)),
            }
        }
        Ok(Self { job, all })
    }

    fn setup(&self) -> Key {
        let job = self.job;
        let of_target = |target: &'a Target| TargetSetup {
            front_end: job.front_end_inputs(target),
            assemblies: &target.assemblies,
            parts: [&target.part, &target.lto_part],
        };
        let signatures = job.request.module.filter(|module| module.wants_signatures).map(|module| SignatureSetup {
            nvcc: &module.nvcc.tool,
            path: &module.source.path,
            flags: module.source.flags.arguments().collect(),
        });
        Key::of(&Setup {
            targets: job.tools.script.targets.iter().map(of_target).collect(),
            groups: self.all.iter().map(|unit| unit.targets.len()).collect(),
            bundle: &job.tools.script.bundle,
            format: job.request.format,
            takes_several_images: job.takes_several_images(),
            is_for_module: job.request.module.is_some(),
            signatures,
            recorded_path: job.debug_info.records_places().then_some(job.source()),
            owner: job.is_relocatable().then_some([job.request.object_id, job.request.place]),
            watched_folder: job.watched_folder().filter(|_| job.is_relocatable()),
        })
    }

    /// The key of the source compiled whole, or else with slices as this strategy allows.
    fn key(&self, sliced_by: Option<Strategy>) -> Key {
        let texts = Vec::from_iter(self.all.iter().map(|unit| unit.text.key));
        Key::of(&(self.setup(), texts, sliced_by, self.job.executor.upload_epoch()))
    }

    pub fn cached(&self) -> Option<Device> {
        let job = self.job;
        let whole = job.takes_whole_results().then(|| job.executor.cache.get(self.key(None))).flatten();
        let device = whole.or_else(|| job.executor.state.get(self.key(Some(job.strategy))))?;
        job.executor.served(&Stage::DeviceHalf.of(job.source()));
        self.remember(&device);
        Some(device)
    }

    /// The device code of a source that has no host half.
    pub fn build(&self) -> Attempt<Device> {
        match self.cached() {
            Some(device) => Ok(device),
            None if self.job.request.format == Format::Ptx && optix::is_called_in(self.all[0].text.content()?) => {
                Err(declined("it calls OptiX"))
            }
            None => self.finish(self.draft()?),
        }
    }

    fn remember(&self, device: &Device) {
        for (unit, history) in self.all.iter().zip(&device.histories) {
            history.make_last(unit);
        }
    }

    pub fn cost(&self) -> u64 {
        self.all[0].text.expected_time()
    }

    /// Runs the front end as far as is needed to know the kernels.
    pub fn draft(&self) -> Attempt<Vec<Draft>> {
        self.fetch_batch()?;
        let cost = self.cost();
        attempt::all(self.job.executor.jobs.map(&self.all, |unit| cost + unit.targets.len() as u64, Draft::of))
    }

    /// The index of the unit whose front end writes the host's stub.
    pub fn stub_unit(&self) -> Option<usize> {
        let script = &self.job.tools.script;
        let target = &script.targets[script.host.as_ref()?.stub_target];
        self.all.iter().position(|unit| unit.targets.iter().any(|member| member.name == target.name))
    }

    pub fn finish(&self, drafts: Vec<Draft>) -> Attempt<Device> {
        let job = self.job;
        let cost = self.cost();
        let is_edit = drafts.iter().any(Draft::is_edit);
        let drafts = Vec::from_iter(self.all.iter().zip(drafts).map(|(unit, draft)| (unit, Mutex::new(Some(draft)))));
        let finish =
            |(unit, draft): &(&Unit, Mutex<Option<Draft>>)| locked(draft).take().map(|draft| draft.finish(unit));
        let mut of_units =
            attempt::all(job.executor.jobs.map(&drafts, |_| cost, finish).into_iter().flatten().collect())?;
        let stub = self.stub_unit().map(|index| Stub::of(&of_units[index].front_end)).unwrap_or_default();
        if has_too_many_images(&of_units) || job.is_relocatable() {
            of_units.iter_mut().try_for_each(Pieces::join_patches)?;
        }
        if let Some(reason) = self.needs_one_image(&of_units, &stub) {
            self.join_pieces(&mut of_units, reason)?;
        }
        let overlays = self.overlays(&mut of_units)?;

        let build = || image::build(job, &self.all, &of_units, &overlays);
        let (bundled, interface) = job.executor.jobs.join(cost, build, || self.interface(&of_units));
        let mut bundled = bundled?;
        if bundled.has_doubtful_warning {
            self.join_pieces(&mut of_units, "ptxas has a warning that names no kernel")?;
            let overlays = self.overlays(&mut of_units)?;
            bundled = image::build(job, &self.all, &of_units, &overlays)?;
        }
        self.store_batch(&of_units, is_edit)?;
        self.store(&of_units, bundled, stub, interface?)
    }

    /// In relocatable code, each patch is laid over its base, or else the two are joined.
    fn overlays(&self, of_units: &mut [Pieces]) -> Attempt<Vec<Option<Overlay>>> {
        let job = self.job;
        let is_patched = job.is_relocatable() && of_units.iter().any(|pieces| pieces.all.len() > 1);
        let lay_over = || attempt::all(of_units.iter().map(|pieces| Overlay::of(job, pieces)).collect());
        if is_patched {
            if let Some(overlays) = unless_declined(lay_over(), |reason| self.explain_joining(&reason))? {
                return Ok(overlays.into_iter().map(Some).collect());
            }
            of_units.iter_mut().try_for_each(Pieces::join)?;
        }
        Ok(of_units.iter().map(|_| None).collect())
    }

    /// A result with slices depends on earlier builds and on the free cores, so it is state.
    fn store(&self, of_units: &[Pieces], bundled: Bundled, stub: Stub, interface: Interface) -> Attempt<Device> {
        let job = self.job;
        let is_whole = of_units.iter().all(|pieces| pieces.origin == Origin::Whole);
        let key = self.key((!is_whole).then_some(job.strategy));
        let images = match job.request.format {
            Format::Ptx => vec![Bytes(of_units[0].whole_ptx()?.into_bytes())],
            Format::Fatbin | Format::Cubin | Format::Object => bundled.images,
        };
        let mut warnings = Vec::new();
        let mut histories = Vec::new();
        for ((unit, pieces), of_ptxas) in self.all.iter().zip(of_units).zip(bundled.warnings) {
            warnings.push(pieces.front_end.warnings.repeat(unit.targets.len()) + &of_ptxas);
            histories.push(History::record(unit, pieces, key));
        }
        // In relocatable code, the device link decides which image serves a kernel.
        let served = if job.is_relocatable() {
            vec![BTreeSet::new(); 2]
        } else {
            image::layout(of_units).into_values().collect()
        };
        let images = images.into_iter().zip(served).collect();
        let said_by_front_end =
            self.stub_unit().map(|index| of_units[index].front_end.warnings.clone()).unwrap_or_default();
        let device = Device {
            images,
            module_id: bundled.module_id,
            stub,
            said_by_front_end,
            warnings,
            interface,
            histories,
            setup: self.setup(),
        };
        match is_whole {
            true => job.executor.cache.put(key, &device),
            false => job.executor.state.put(key, &device),
        }
        self.remember(&device);
        Ok(device)
    }

    fn join_pieces(&self, of_units: &mut [Pieces], reason: &str) -> Attempt<()> {
        self.explain_joining(reason);
        of_units.iter_mut().try_for_each(Pieces::join)
    }

    fn explain_joining(&self, reason: &str) {
        self.job.fall_back(format_args!("all kernels are assembled again, because {reason}"));
    }

    /// Says why edited kernels cannot have images of their own, if there are any and they cannot.
    fn needs_one_image(&self, of_units: &[Pieces], stub: &Stub) -> Option<&'static str> {
        let is_object = self.job.request.format == Format::Object;
        if of_units.iter().any(|pieces| pieces.has_leftovers) {
            Some("a kernel was removed, which could otherwise still be found by its name")
        } else if image::layout(of_units).len() == 1 || self.job.is_relocatable() {
            None
        } else if !self.job.takes_several_images() {
            Some("the output is one image")
        } else if has_too_many_images(of_units) {
            Some("it has too many images of edited kernels")
        } else if of_units.iter().any(|pieces| pieces.has_state(is_object)) {
            Some("they share device variables")
        } else if self.shows_address_of_copy(of_units) {
            Some("the address of a constant table is used, which would differ in each image")
        } else {
            (is_object && !stub.can_register_apart()).then_some("nvcc registers them in an unknown way")
        }
    }

    /// The first image's tables are the ones that the host knows, so only the other images hold copies.
    fn shows_address_of_copy(&self, of_units: &[Pieces]) -> bool {
        let cache = &self.job.executor.cache;
        let shows = |chosen: &Vec<usize>| {
            of_units.iter().zip(chosen).any(|(pieces, piece)| pieces.shows_address(*piece, cache))
        };
        image::layout(of_units).keys().skip(1).any(shows)
    }

    fn interface(&self, of_units: &[Pieces]) -> Attempt<Interface> {
        let Some(module) = self.job.request.module.filter(|module| module.wants_signatures) else {
            return Ok(Interface::default());
        };
        if let Some(interface) = self.earlier_interface(of_units) {
            return Ok(interface);
        }
        let mut of_targets = Vec::new();
        for (unit, pieces) in self.all.iter().zip(of_units) {
            let Intermediates { lowered, stub, .. } = &pieces.front_end.intermediates;
            let ptx = pieces.whole_ptx()?;
            for Target { name, .. } in &unit.targets {
                let arch =
                    Arch::parse(name).ok_or_else(|| declined(format!("nvcc names the unknown architecture {name}")))?;
                let ptx = image::retargeted(&ptx, unit.name(), name).into_owned();
                of_targets.push((
                    arch,
                    unit.text.content()?,
                    Intermediates { lowered: lowered.clone(), stub: stub.clone(), ptx },
                ));
            }
        }
        let views = of_targets.iter().map(|(arch, preprocessed, intermediates)| View {
            arch: *arch,
            preprocessed,
            intermediates,
        });
        let mut views = Vec::from_iter(views);
        views.sort_by_key(|view| view.arch);
        Ok(signatures::device::describe(module.nvcc, module.source, &views)?)
    }

    /// The last build's signatures, where the edit has left those of every architecture as they were.
    fn earlier_interface(&self, of_units: &[Pieces]) -> Option<Interface> {
        let executor = self.job.executor;
        let key = of_units[0].same_signatures_as?;
        let earlier = of_units
            .iter()
            .all(|pieces| pieces.same_signatures_as == Some(key))
            .then(|| executor.cache.get::<Device>(key).or_else(|| executor.state.get(key)))??;
        (earlier.setup == self.setup()).then_some(earlier.interface)
    }

    pub fn printed(&self, device: &Device) -> Printed {
        Printed {
            by_preprocessor: self.all.iter().map(|unit| unit.text.summary.warnings.as_str()).collect(),
            by_compilers: self.all.iter().zip(&device.warnings).map(|(unit, said)| unit.text.for_user(said)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_plain_8_family_shares_a_front_end() {
        let target = |name: &str| {
            let compile =
                Command { program: "cicc".into(), arguments: vec!["-arch".into(), format!("compute_{name}")] };
            Target {
                name: name.into(),
                preprocess: Command::default(),
                compile,
                assemblies: Vec::new(),
                part: None,
                lto_part: None,
            }
        };
        assert_eq!(
            ["75", "86", "89", "90", "100"].map(|name| share_ptx(&target("80"), &target(name))),
            [false, true, true, false, false]
        );
    }
}
