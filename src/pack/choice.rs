//! Decides which packs this build may take, and in which order.

use super::needs::{Found, System};
use super::settings::{self, Settings};
use super::{Anchors, Index, Pack, failure};
use crate::arch::{Arch, Architectures, Available, Capability, Request};
use crate::base::environment::Environment;
use crate::base::error::Result;
use crate::base::text::join;
use crate::config::{Kind, Module};
use crate::toolchain::search::Search;
use crate::toolchain::{Driver, Gpu, Target, Toolkit, Version, Wanted, driver};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// What is known of the machine without a toolkit.
pub(crate) struct Machine {
    pub target: Target,
    driver: Option<Version>,
    gpus: Vec<Capability>,
    /// The toolkit that a build from source would use.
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

/// One module of a build that looks for a pack.
pub(crate) struct Wish<'a> {
    pub env: &'a Environment,
    pub machine: &'a Machine,
    pub anchors: &'a Anchors,
    pub module: &'a Module,
    pub settings: &'a Settings,
    /// The toolkits of other code that the module is linked with, each with that code's name.
    pub partners: Vec<(Version, String)>,
    /// Whether the module cannot be built from source, so that a pack which serves less well is better than none.
    pub is_last_resort: bool,
}

pub(crate) enum Choice<'a> {
    /// The packs that fit, with the best first.
    Among(Vec<Fit<'a>>),
    LeftOut {
        reason: String,
    },
}

pub(crate) struct Fit<'a> {
    pub pack: &'a Pack,
    pub libraries: Found,
    /// Says how the pack falls short of the selected architectures, if it does.
    pub shortfall: Option<String>,
    rank: (Reverse<usize>, i64, usize, i64),
}

/// How far a pack got. The reason that is told is that of the pack which got furthest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Test {
    Target,
    Settings,
    Files,
    Toolkit,
    Architectures,
    Libraries,
}

impl Wish<'_> {
    pub fn system(&self) -> System<'_> {
        System { env: self.env, target: &self.machine.target, toolkit: self.machine.toolkit.as_ref() }
    }

    pub fn choose<'i>(&self, index: &'i Index) -> Result<Choice<'i>> {
        let request = Request::choose(self.env, None, self.module.common.arch.as_deref())?;
        let of_newest_pack =
            index.packs.iter().max_by_key(|pack| pack.toolkit).map(|pack| (pack.toolkit, &pack.supported));
        let of_machine = self.machine.toolkit.as_ref().map(|toolkit| (toolkit.version(), &toolkit.supported));
        if let Some((version, supported)) = of_machine.or(of_newest_pack)
            && let Ok(Err(reason)) = self.select(&request, version, supported)
        {
            return Ok(Choice::LeftOut { reason });
        }
        let (mut fits, mut refusals, mut compared) = (Vec::<Fit>::new(), Vec::new(), Vec::new());
        for pack in index.packs.iter().filter(|pack| pack.module == self.module.name) {
            match self.judge(pack, &request, &mut compared) {
                Ok(fit) => fits.insert(fits.partition_point(|better| better.rank >= fit.rank), fit),
                Err(refusal) => refusals.push(refusal),
            }
        }
        let furthest = refusals.iter().map(|(test, _)| *test).max();
        let reasons =
            crate::base::distinct(refusals.into_iter().filter(|(test, _)| Some(*test) == furthest).map(|(_, why)| why));
        match furthest {
            _ if !fits.is_empty() => Ok(Choice::Among(fits)),
            None => Err(failure("the index lists no pack of it")),
            Some(_) => {
                let error = failure(join(reasons.iter().take(3), "; "));
                Err(match self.variables_in_the_way(index) {
                    Some(names) if furthest == Some(Test::Settings) => error.fix(format!("unset {names}")),
                    _ => error,
                })
            }
        }
    }

    /// Names the variables, if nothing else keeps this build's settings from being those of some pack.
    fn variables_in_the_way(&self, index: &Index) -> Option<String> {
        index.packs.iter().filter(|pack| pack.module == self.module.name).find_map(|pack| {
            let (added, mut rest) = (settings::added_variables(&pack.settings, self.settings), self.settings.clone());
            rest.retain(|key, _| !added.contains(&key));
            (!added.is_empty() && rest == pack.settings).then(|| join(added, " and "))
        })
    }

    /// The architectures that a toolkit would build the module for, or the reason why it would be left out.
    fn select(
        &self,
        request: &Request,
        version: Version,
        supported: &BTreeSet<Arch>,
    ) -> Result<Result<Architectures, String>> {
        // A GPU that is newer than the toolkit must count as itself, and not as the PTX that it would get.
        let (gpus, mut supported) = (self.machine.gpus.clone(), supported.clone());
        supported.extend(gpus.iter().copied().map(Arch::plain));
        let available =
            Available { toolkit: format!("CUDA {version}"), supported: &supported, gpus, driver_fault: None };
        let selected = Architectures::select(request, &available)?;
        let Some(requirement) = self.module.common.requirement()? else { return Ok(Ok(selected)) };
        Ok(selected.satisfying(&requirement, &available)?.ok_or_else(|| requirement.unmet_by(&selected)))
    }

    /// `compared` has the inputs that have been compared with the files already, each with the outcome.
    fn judge<'i>(
        &self,
        pack: &'i Pack,
        request: &Request,
        compared: &mut Vec<(&'i super::Inputs, Option<String>)>,
    ) -> Result<Fit<'i>, (Test, String)> {
        let pass = |test: Test, objection: Option<String>| objection.map_or(Ok(()), |reason| Err((test, reason)));
        let triple = &self.machine.target.triple;
        pass(Test::Target, (pack.target != *triple).then(|| format!("there is none for {triple}")))?;
        pass(Test::Settings, settings::difference(&pack.settings, self.settings))?;
        let known =
            compared.iter().find(|(inputs, _)| std::ptr::eq(*inputs, &*pack.inputs)).map(|(_, known)| known.clone());
        let difference = known.unwrap_or_else(|| pack.inputs.difference(self.anchors));
        compared.push((&pack.inputs, difference.clone()));
        pass(Test::Files, difference)?;
        pass(Test::Toolkit, self.objection_to_toolkit(pack))?;

        let selected =
            self.select(request, pack.toolkit, &pack.supported).unwrap_or_else(|error| Err(error.summary().to_owned()));
        let selected = selected.map_err(|reason| (Test::Architectures, reason))?;
        let (built, ptx_loads) = (&pack.architectures, self.machine.driver.is_none_or(|driver| driver >= pack.toolkit));
        let lacking = |ptx_counts: bool| match self.module.product.kind() {
            // PTX of an earlier generation runs, but lacks the code that is meant for this one.
            Kind::Ptx if !ptx_counts && built.lowest().capability.major != selected.minimum().major => {
                vec![selected.lowest()]
            }
            Kind::Ptx => selected.lowest_as_ptx().lacking_in(built, true),
            _ if ptx_loads => selected.lacking_in(built, ptx_counts),
            _ => built.without_ptx().map_or(selected.all(), |code| selected.lacking_in(&code, false)),
        };
        let (missing, runs_through_ptx) = (lacking(false), lacking(true).is_empty());
        let shortfall = (!missing.is_empty()).then(|| {
            let has = if runs_through_ptx { "only earlier GPUs' PTX" } else { "no code" };
            format!("the pack for {built} has {has} for {}, chosen by {}", join(&missing, ", "), selected.origin())
        });
        // With no GPU to go by, the portable list was only a guess.
        let is_guess = request.is_auto() && self.machine.gpus.is_empty();
        let is_bearable = self.is_last_resort && (is_guess || runs_through_ptx);
        pass(Test::Architectures, shortfall.clone().filter(|_| !is_bearable))?;
        let libraries = self.system().provide(pack).map_err(|reason| (Test::Libraries, reason))?;

        // Without a driver to go by, the oldest toolkit's code runs on the most machines.
        let sign = |is_up: bool| if is_up { 1 } else { -1 };
        let version = i64::from(pack.toolkit.major) << 16 | i64::from(pack.toolkit.minor & 0xffff);
        let exact = selected.all().iter().filter(|arch| built.all().contains(arch)).count();
        let nearness = i64::from(built.minimum().number()) * sign(built.minimum() <= selected.minimum());
        let rank = (Reverse(missing.len()), version * sign(self.machine.driver.is_some()), exact, nearness);
        Ok(Fit { pack, libraries, shortfall, rank })
    }

    fn objection_to_toolkit(&self, pack: &Pack) -> Option<String> {
        let (machine, kind, version) = (self.machine, self.module.product.kind(), pack.toolkit);
        let of_machine =
            machine.toolkit.as_ref().map(|toolkit| (toolkit.version(), "this machine's toolkit".to_owned()));
        let objection = if let Ok(Some(wanted)) = self.module.common.version_requirement()
            && !version.meets(&wanted)
        {
            format!("the project asks for `cuda = \"{wanted}\"`")
        } else if let Some(driver) = machine.driver
            && (version.major > driver.major || kind == Kind::Ptx && version > driver)
        {
            format!("the driver supports only CUDA {driver}")
        } else if let Some((own, name)) = of_machine.as_ref().filter(|_| !pack.device_code.is_empty())
            && (own.major != version.major || *own < version)
        {
            format!("{name}, with which a dependent may link its device code, has CUDA {own}")
        } else {
            // A program has one CUDA runtime. Where there is no driver, the toolkit shows which one is expected.
            let is_linked = self.module.product.library().is_some();
            let counts =
                |(own, _): &(Version, String)| is_linked || machine.driver.is_none() && version.major > own.major;
            let mut others = self.partners.iter().cloned().chain(of_machine.filter(counts));
            let (other, name) = others.find(|(other, _)| other.major != version.major)?;
            format!("{name} has CUDA {other}")
        };
        Some(format!("the pack is from CUDA {version}, and {objection}"))
    }
}
