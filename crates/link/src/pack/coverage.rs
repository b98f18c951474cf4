//! Compares the architectures that a pack was built for with those that a build selects.

use super::{Anchors, Inputs, Pack};
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_config::arch::{Arch, Architectures, Capability, Requirement};
use cudagen_config::{DeviceLinking, Instances, Kind, Module};
use std::collections::BTreeSet;

/// The architecture whose image a GPU of the `wanted` one would load.
pub fn stand_in(built: &Architectures, wanted: Arch) -> Option<Arch> {
    built.loadable_on(wanted.capability).into_iter().find(|arch| arch.features >= wanted.features)
}

/// The architectures that are not built, and that another's image would serve.
pub fn served_by_others(built: &Architectures, supported: &BTreeSet<Arch>) -> BTreeSet<Arch> {
    let own = built.all();
    supported.iter().copied().filter(|arch| !own.contains(arch) && stand_in(built, *arch).is_some()).into_set()
}

/// Where the compiler cannot be asked, sources that name `__CUDA_ARCH__` count as different for every architecture.
pub fn other_code_by_text(
    inputs: &Inputs,
    anchors: &Anchors,
    built: &Architectures,
    supported: &BTreeSet<Arch>,
) -> BTreeSet<Arch> {
    let candidates = served_by_others(built, supported);
    let differs = !candidates.is_empty() && inputs.mention(anchors, "__CUDA_ARCH");
    if differs { candidates } else { BTreeSet::new() }
}

/// One pack, held against the architectures that a build selects for its module.
pub(super) struct Coverage<'a> {
    pub module: &'a Module,
    pub pack: &'a Pack,
    pub selected: &'a Architectures,
    /// Whether this machine's driver, if it has one, can compile the pack's PTX.
    pub ptx_loads: bool,
}

impl Coverage<'_> {
    fn is_ptx(&self) -> bool {
        self.module.product.kind() == Kind::Ptx
    }

    /// The architectures that a build from source would compile the module for.
    fn compiled(&self) -> Vec<Arch> {
        if self.is_ptx() { vec![self.selected.lowest()] } else { self.selected.all() }
    }

    /// The selected architectures for which the pack has no code of their generation, nor older PTX if that counts.
    pub fn lacking(&self, older_ptx_counts: bool) -> Vec<Arch> {
        let Self { selected, pack, .. } = self;
        let built = &pack.architectures;
        if self.is_ptx() {
            let is_older = built.minimum().major != selected.minimum().major;
            return if is_older && !older_ptx_counts {
                self.compiled()
            } else {
                selected.lowest_as_ptx().lacking_in(built, true)
            };
        }
        match self.ptx_loads {
            true => selected.lacking_in(built, older_ptx_counts),
            false => built.without_ptx().map_or(selected.all(), |code| selected.lacking_in(&code, false)),
        }
    }

    /// The selected architectures for which the sources have other code than the pack would run there.
    pub fn with_other_code(&self) -> Vec<Arch> {
        let Pack { supported, conditions, .. } = self.pack;
        // The pack's toolkit would give a GPU that it does not know the code of the latest one that it does.
        let known = |arch: &Arch| match supported.contains(arch) {
            true => Some(*arch),
            false => supported.range(..Arch::plain(arch.capability)).next_back().map(|one| Arch::plain(one.capability)),
        };
        let differs = |arch: &Arch| known(arch).is_some_and(|known| conditions.other_code_for.contains(&known));
        self.compiled().into_iter().filter(differs).collect()
    }

    /// A GPU that a build from source would run on through its PTX, and that the pack does not run on.
    pub fn unreached_gpu(&self) -> Option<Capability> {
        // A CMake project chooses its PTX itself, and a linked fatbin has none.
        let product = &self.module.product;
        let is_whole_fatbin = product.kind() == Kind::Fatbin && product.device_linking() == DeviceLinking::None;
        if product.kind() != Kind::Static && !is_whole_fatbin {
            return None;
        }
        let mut gpus = self.pack.supported.iter().map(|arch| arch.capability).filter(|gpu| !gpu.is_tegra());
        gpus.find(|gpu| self.selected.run_on(*gpu) && !self.pack.architectures.run_on(*gpu))
    }

    /// Says which instances a selected architecture is to have, and would not get from the pack.
    pub fn lacking_instances(&self) -> Result<Option<String>> {
        for Conditional { instances, requirement } in conditional_instances(self.module)? {
            let is_lacking = |arch: &Arch| {
                let stand_in = stand_in(&self.pack.architectures, *arch);
                qualifies(&requirement, *arch) && stand_in.is_some_and(|by| !qualifies(&requirement, by))
            };
            if let Some(arch) = self.compiled().into_iter().find(is_lacking) {
                let template = &instances.template;
                return Ok(Some(format!("lacks the instances of `{template}` that require {requirement} for {arch}")));
            }
        }
        Ok(None)
    }

    /// Says which instances the pack's Rust offers, though no selected architecture is to have them.
    pub fn surplus_instances(&self) -> Result<Option<String>> {
        let is_surplus = |Conditional { requirement, .. }: &Conditional| {
            let any = |all: Vec<Arch>| all.into_iter().any(|arch| qualifies(requirement, arch));
            any(self.pack.architectures.all()) && !any(self.compiled())
        };
        Ok(conditional_instances(self.module)?.into_iter().find(is_surplus).map(
            |Conditional { instances, requirement }| {
                format!("also has the instances of `{}` that require {requirement}", instances.template)
            },
        ))
    }
}

/// Whether two architectures get the same instances of the module's templates.
pub fn have_same_instances(module: &Module, [one, other]: [Arch; 2]) -> bool {
    let is_same =
        |Conditional { requirement, .. }: &Conditional| qualifies(requirement, one) == qualifies(requirement, other);
    conditional_instances(module).is_ok_and(|all| all.iter().all(is_same))
}

fn conditional_instances(module: &Module) -> Result<Vec<Conditional<'_>>> {
    let mut all = Vec::new();
    for instances in module.product.instances().iter().filter(|instances| !instances.is_off) {
        if let Some(text) = &instances.requires {
            all.push(Conditional { instances, requirement: Requirement::parse(text)? });
        }
    }
    Ok(all)
}

/// Instances that only some architectures get.
struct Conditional<'a> {
    instances: &'a Instances,
    requirement: Requirement,
}

fn qualifies(requirement: &Requirement, arch: Arch) -> bool {
    requirement.adapt(arch) == Some(arch)
}
