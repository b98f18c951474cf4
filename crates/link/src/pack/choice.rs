//! Decides which packs this build may take, and in which order.

use super::coverage::Coverage;
use super::needs::{Found, System};
use super::settings::{self, Settings};
use super::{Anchors, Index, Inputs, Pack, failure, searches};
use cudagen_base::collections::Collect;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, Result};
use cudagen_base::text::join;
use cudagen_config::arch::{Arch, Architectures, Available, Capability, Request};
use cudagen_config::toolchain::search::Search;
use cudagen_config::toolchain::{Driver, Gpu, Target, Toolkit, Version, Wanted, driver};
use cudagen_config::{Cudart, Kind, Module};
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

/// What is known of the machine without a toolkit.
pub struct Machine {
    pub target: Target,
    driver: Option<Version>,
    gpus: Vec<Capability>,
    pub toolkit: Option<Toolkit>,
}

impl Machine {
    pub fn detect(env: &Environment, wanted: &Wanted) -> Self {
        let target = Target::detect(env);
        let (driver, gpus) = if target.is_cross() { (None, Vec::new()) } else { driver::detect(env) };
        let driver = driver.as_ref().map(Driver::cuda_version);
        let toolkit = Search { env, target: &target, wanted, driver }.run(&mut Vec::new()).ok();
        Self { target, driver, gpus: gpus.iter().map(Gpu::capability).collect(), toolkit }
    }
}

/// Other code that a module is linked with.
#[derive(Clone)]
pub struct Partner {
    pub name: String,
    pub toolkit: Version,
    /// Whether its static runtime is on the link line already, so that no newer one can take its place.
    pub fixes_runtime: bool,
}

/// One module of a build that looks for a pack.
pub struct Wish<'a> {
    pub env: &'a Environment,
    pub machine: &'a Machine,
    pub anchors: &'a Anchors,
    pub module: &'a Module,
    pub settings: &'a Settings,
    pub partners: Vec<Partner>,
    /// Whether the module cannot be built from source, so that a pack which serves less well is better than none.
    pub is_last_resort: bool,
}

pub enum Choice<'a> {
    /// The packs that fit, with the best first.
    Among(Vec<Fit<'a>>),
    LeftOut {
        reason: String,
    },
}

pub struct Fit<'a> {
    pub pack: &'a Pack,
    pub libraries: Found,
    /// Says how the pack falls short of the selected architectures, if it does.
    pub shortfall: Option<String>,
    rank: Rank,
}

/// What makes one pack better than another, with the weightiest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    fewest_shortfalls: Reverse<usize>,
    /// With a driver the newest toolkit is best. Without one, the oldest toolkit's code runs on the most machines.
    best_toolkit: i64,
    most_exact_architectures: usize,
    nearest_lowest_architecture: i64,
}

/// The architectures that a toolkit would build a module for.
enum Selection {
    For(Architectures),
    LeftOut { reason: String },
}

/// Why a pack does not fit.
struct Refusal {
    test: Test,
    error: Error,
}

/// How far a pack got. The reason that is told is that of the pack which got furthest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Test {
    Target,
    Settings,
    Files,
    Variables,
    Toolkit,
    Architectures,
    Machine,
    Libraries,
}

impl Test {
    fn refuses(self, error: Error) -> Refusal {
        Refusal { test: self, error }
    }

    fn passes_unless(self, objection: Option<String>) -> Result<(), Refusal> {
        objection.map_or(Ok(()), |reason| Err(self.refuses(failure(reason))))
    }
}

/// How each list of inputs differs from the files. Many packs share one list.
type Compared = HashMap<*const Inputs, Option<String>>;

impl Wish<'_> {
    pub fn system(&self) -> System<'_> {
        System { env: self.env, target: &self.machine.target, toolkit: self.machine.toolkit.as_ref() }
    }

    pub fn choose<'i>(&self, index: &'i Index) -> Result<Choice<'i>> {
        let request = Request::choose(self.env, None, self.module.common.arch.as_deref())?;
        let of_machine = self.machine.toolkit.as_ref().map(|toolkit| (toolkit.version(), &toolkit.supported));
        let of_newest = index.packs.iter().max_by_key(|pack| pack.toolkit).map(|pack| (pack.toolkit, &pack.supported));
        if let Some((version, supported)) = of_machine.or(of_newest)
            && let Ok(Selection::LeftOut { reason }) = self.select(&request, version, supported)
        {
            return Ok(Choice::LeftOut { reason });
        }
        let mut fits = Vec::<Fit>::new();
        let mut refusals = Vec::new();
        let mut compared = Compared::new();
        for pack in index.packs.iter().filter(|pack| pack.module == self.module.name) {
            match self.judge(pack, &request, &mut compared) {
                Ok(fit) => fits.insert(fits.partition_point(|better| better.rank >= fit.rank), fit),
                Err(refusal) => refusals.push(refusal),
            }
        }
        if !fits.is_empty() {
            return Ok(Choice::Among(fits));
        }
        let furthest = refusals.iter().map(|refusal| refusal.test).max();
        let furthest = furthest.ok_or_else(|| failure("the index lists no pack of it"))?;
        refusals.retain(|refusal| refusal.test == furthest);
        let reasons = cudagen_base::distinct(refusals.iter().map(|refusal| refusal.error.summary()));
        let error = failure(join(reasons.iter().take(3), "; "));
        Err(match furthest {
            Test::Settings => match self.variables_in_the_way(index) {
                Some(names) => error.fix(format!("unset {names}")),
                None => error,
            },
            Test::Architectures if request.is_auto() && self.machine.gpus.is_empty() => {
                error.fix("name the GPUs that the program is for, as in CUDAGEN_ARCH=86")
            }
            _ => match refusals.iter().find_map(|refusal| refusal.error.parts().2) {
                Some(fix) => error.fix(fix),
                None => error,
            },
        })
    }

    /// Names the variables, if nothing else keeps this build's settings from being those of some pack.
    fn variables_in_the_way(&self, index: &Index) -> Option<String> {
        index.packs.iter().filter(|pack| pack.module == self.module.name).find_map(|pack| {
            let added = settings::added_variables(&pack.settings, self.settings);
            let mut rest = self.settings.clone();
            rest.retain(|key, _| !added.contains(&key));
            (!added.is_empty() && rest == pack.settings).then(|| join(added, " and "))
        })
    }

    fn select(&self, request: &Request, version: Version, supported: &BTreeSet<Arch>) -> Result<Selection> {
        // A GPU that is newer than the toolkit must count as itself, and not as the PTX that it would get.
        let gpus = self.machine.gpus.clone();
        let supported = supported.iter().copied().chain(gpus.iter().copied().map(Arch::plain)).into_set();
        let available =
            Available { toolkit: format!("CUDA {version}"), supported: &supported, gpus, driver_fault: None };
        let selected = Architectures::select(request, &available)?.built_with(version);
        let Some(requirement) = self.module.common.requirement()? else { return Ok(Selection::For(selected)) };
        Ok(match selected.satisfying(&requirement, &available)? {
            Some(qualified) => Selection::For(qualified),
            None => Selection::LeftOut { reason: requirement.unmet_by(&selected) },
        })
    }

    fn judge<'i>(&self, pack: &'i Pack, request: &Request, compared: &mut Compared) -> Result<Fit<'i>, Refusal> {
        let triple = &self.machine.target.triple;
        Test::Target.passes_unless((pack.target != *triple).then(|| format!("there is none for {triple}")))?;
        Test::Settings.passes_unless(settings::difference(&pack.settings, self.settings))?;
        let difference = compared.entry(Rc::as_ptr(&pack.inputs));
        Test::Files.passes_unless(difference.or_insert_with(|| pack.inputs.difference(self.anchors)).clone())?;
        Test::Variables.passes_unless(pack.conditions.variables.difference(self.env, self.anchors))?;
        let objection = self.objection_to_toolkit(pack);
        Test::Toolkit
            .passes_unless(objection.map(|why| format!("the pack is from CUDA {}, and {why}", pack.toolkit)))?;

        let selected = match self.select(request, pack.toolkit, &pack.supported) {
            Ok(Selection::For(selected)) => selected,
            Ok(Selection::LeftOut { reason }) => return Err(Test::Architectures.refuses(failure(reason))),
            Err(error) => return Err(Test::Architectures.refuses(error)),
        };
        let ptx_loads = self.machine.driver.is_none_or(|driver| driver >= pack.toolkit);
        let coverage = Coverage { module: self.module, pack, selected: &selected, ptx_loads };
        let shortfall = self.shortfall(&coverage, request).map_err(|error| Test::Architectures.refuses(error))?;
        Test::Machine.passes_unless(self.objection_to_machine(pack))?;
        let libraries = self.system().provide(pack).map_err(|error| Test::Libraries.refuses(error))?;
        Ok(Fit { pack, libraries, shortfall, rank: self.rank(&coverage) })
    }

    /// Says how a pack falls short of the selected architectures. It is an error if this build need not bear that.
    fn shortfall(&self, coverage: &Coverage, request: &Request) -> Result<Option<String>> {
        let Coverage { pack, selected, .. } = coverage;
        let describe =
            |what: &str| format!("the pack for {} {what}, chosen by {}", pack.architectures, selected.origin());
        let unserved = coverage.lacking(true);
        if !unserved.is_empty() {
            return Err(failure(describe(&format!("has no code for {}", join(unserved, ", ")))));
        }
        if let Some(what) = coverage.lacking_instances()? {
            return Err(failure(describe(&what)));
        }
        if let Some(what) = coverage.surplus_instances()?.filter(|_| !self.is_last_resort) {
            return Err(failure(format!("the pack for {} {what}", pack.architectures)));
        }
        let is_for_own_gpus = request.is_auto() && !self.machine.gpus.is_empty();
        let through_ptx = coverage.lacking(false);
        let with_other_code = coverage.with_other_code();
        if !through_ptx.is_empty() && (!self.is_last_resort || with_other_code.is_empty()) {
            let text = describe(&format!("has only earlier GPUs' PTX for {}", join(through_ptx, ", ")));
            if self.is_last_resort { Ok(Some(text)) } else { Err(failure(text)) }
        } else if !with_other_code.is_empty() {
            let text = describe(&format!("lacks the code that the sources have for {}", join(with_other_code, ", ")));
            // The second release did not record this, so of its packs it is only a guess.
            if pack.format == 1 && self.machine.toolkit.is_none() {
                return Ok(Some(text));
            }
            let built = join(pack.architectures.all(), ",");
            Err(failure(text).fix(format!("set CUDAGEN_ARCH={built} to run the earlier GPUs' code")))
        } else if let Some(gpu) = coverage.unreached_gpu().filter(|_| !self.is_last_resort && !is_for_own_gpus) {
            Err(failure(describe(&format!("does not run on {}, as a build for {selected} does", gpu.number()))))
        } else {
            Ok(None)
        }
    }

    fn rank(&self, coverage: &Coverage) -> Rank {
        let Coverage { pack, selected, .. } = coverage;
        let built = &pack.architectures;
        let sign = |is_up: bool| if is_up { 1 } else { -1 };
        let version = i64::from(pack.toolkit.major) << 16 | i64::from(pack.toolkit.minor & 0xffff);
        Rank {
            fewest_shortfalls: Reverse(coverage.lacking(false).len() + coverage.with_other_code().len()),
            best_toolkit: version * sign(self.machine.driver.is_some()),
            most_exact_architectures: selected.all().iter().filter(|arch| built.all().contains(arch)).count(),
            nearest_lowest_architecture: i64::from(built.minimum().number())
                * sign(built.minimum() <= selected.minimum()),
        }
    }

    /// Says why a build on this machine may find other things than the author's did.
    fn objection_to_machine(&self, pack: &Pack) -> Option<String> {
        if !self.is_last_resort {
            if let Some(doubt) = &pack.conditions.doubt {
                return Some(format!("the pack is only for machines that cannot build it, because {doubt}"));
            } else if pack.inputs.has_rewritten_manifest(self.anchors) {
                return Some("the pack was made from Cargo.toml, which `cargo package` has rewritten".into());
            }
        }
        let toolkit = self.machine.toolkit.as_ref()?;
        let searched = &pack.inputs.searches;
        let of_cmake = searched.difference(self.anchors, &Anchors::is_outside);
        if of_cmake.is_some() || searched.installed.is_empty() {
            return of_cmake;
        }
        // Without a host compiler there is no build from source that could differ.
        let folders = searches::default_folders(self.env, &self.machine.target, toolkit, &self.module.common.flags);
        searched.difference_in_headers(&folders.ok()?)
    }

    fn objection_to_toolkit(&self, pack: &Pack) -> Option<String> {
        let version = pack.toolkit;
        let Self { machine, module, .. } = self;
        let library = module.product.library();
        let own = machine.toolkit.as_ref().map(Toolkit::version);
        if let Ok(Some(wanted)) = module.common.version_requirement()
            && !version.meets(&wanted)
        {
            return Some(format!("the project asks for `cuda = \"{wanted}\"`"));
        }
        if let Some(driver) = machine.driver
            && (version.major > driver.major || module.product.kind() == Kind::Ptx && version > driver)
        {
            return Some(format!("the driver supports only CUDA {driver}"));
        }
        // Where there is no driver, the toolkit shows which one is expected.
        if let Some(expected) = machine.driver.or(own)
            && let Some(needed) = pack.conditions.driver.filter(|needed| *needed > expected)
        {
            return Some(format!(
                "its compression needs a driver for CUDA {needed}, while this machine has {expected}"
            ));
        }
        if let Some(own) = own {
            let is_unfit = own.major != version.major || own < version;
            if !pack.device_code.is_empty() && is_unfit {
                return Some(format!(
                    "this machine's toolkit, with which a dependent may link its device code, has CUDA {own}"
                ));
            }
            // A program has one runtime. Code that is built here brings this toolkit's, which lacks later functions.
            let clashes = library.is_some() && is_unfit;
            if clashes || machine.driver.is_none() && version.major > own.major {
                return Some(format!("this machine's toolkit has CUDA {own}"));
            }
        }
        let brings_runtime = library.is_some_and(|library| library.cudart == Cudart::Static);
        let clashes = |partner: &&Partner| {
            partner.toolkit.major != version.major
                || partner.fixes_runtime && brings_runtime && partner.toolkit < version
        };
        self.partners.iter().find(clashes).map(|partner| format!("{} has CUDA {}", partner.name, partner.toolkit))
    }
}
