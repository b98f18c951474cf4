//! Which GPUs the code of a build runs on. Generated code gets its answers from here, as tables.

use super::{Arch, Architectures, Capability, Version};

/// How a GPU runs a module. Worse comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    None,
    /// The driver must compile PTX, which it cannot do if it is older than the toolkit.
    Ptx,
    MachineCode,
}

impl Architectures {
    /// Names the toolkit, on which it depends whether a Jetson board runs the machine code of other GPUs.
    #[doc(hidden)]
    pub fn built_with(mut self, toolkit: Version) -> Self {
        self.toolkit = Some(toolkit);
        self
    }

    /// Describes a module that was built for `selected`, and whose parts, such as CMake's targets, chose their own lists.
    #[doc(hidden)]
    pub fn in_parts(mut self, parts: Vec<Self>, selected: &Self) -> Self {
        self.toolkit = selected.toolkit;
        self.parts = parts;
        for part in &mut self.parts {
            part.toolkit = selected.toolkit;
        }
        self
    }

    #[doc(hidden)]
    pub fn toolkit(&self) -> Option<Version> {
        self.toolkit
    }

    /// A module runs only as well as its worst part.
    #[doc(hidden)]
    pub fn support_for(&self, gpu: Capability) -> Support {
        let own = if !self.machine_code_for(gpu).is_empty() {
            Support::MachineCode
        } else if !self.ptx_for(gpu).is_empty() {
            Support::Ptx
        } else {
            Support::None
        };
        self.parts.iter().map(|part| part.support_for(gpu)).min().unwrap_or(own)
    }

    /// Whether a GPU can run the machine code or the PTX.
    #[doc(hidden)]
    pub fn run_on(&self, gpu: Capability) -> bool {
        self.support_for(gpu) != Support::None
    }

    /// The architectures whose code a GPU can load, in the order in which the driver prefers them.
    #[doc(hidden)]
    pub fn loadable_on(&self, gpu: Capability) -> Vec<Arch> {
        let machine_code = self.machine_code_for(gpu).into_iter().rev();
        cudagen_base::distinct(machine_code.chain(self.ptx_for(gpu).into_iter().rev()))
    }

    fn machine_code_for(&self, gpu: Capability) -> Vec<Arch> {
        self.machine_code().into_iter().filter(|arch| arch.code_of_toolkit_runs_on(self.toolkit, gpu)).collect()
    }

    fn ptx_for(&self, gpu: Capability) -> Vec<Arch> {
        self.ptx().into_iter().filter(|arch| arch.ptx_runs_on(gpu)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cudagen_base::text::join;

    fn built(names: &str) -> Architectures {
        Architectures::from_image_names(names, "a test").unwrap()
    }

    #[test]
    fn orin_runs_the_machine_code_of_other_gpus_from_cuda_13_2_on() {
        let on_orin =
            |names, minor| built(names).built_with(Version::new(13, minor)).support_for(Capability::new(8, 7));
        assert_eq!([on_orin("sm_80", 1), on_orin("sm_80, compute_80", 1)], [Support::None, Support::Ptx]);
        assert_eq!([on_orin("sm_80", 2), on_orin("sm_86", 3), on_orin("sm_87", 0)], [Support::MachineCode; 3]);
        assert!(!built("sm_87").built_with(Version::new(13, 2)).run_on(Capability::new(8, 9)));
    }

    #[test]
    fn a_gpu_must_run_every_part() {
        let whole = built("sm_80, sm_90, sm_100, compute_90");
        let parts = vec![built("sm_80, sm_90, sm_100"), built("sm_90, compute_90")];
        let module = whole.clone().in_parts(parts, &whole);
        let support = [80, 90, 100, 120].map(|number| module.support_for(Capability::from_number(number)));
        assert_eq!(support, [Support::None, Support::MachineCode, Support::Ptx, Support::None]);
    }

    #[test]
    fn the_driver_prefers_the_nearest_machine_code() {
        let all = built("sm_80, sm_86, sm_90, sm_90a, compute_75, compute_90");
        let order = [89, 90, 120].map(|number| join(all.loadable_on(Capability::from_number(number)), " "));
        assert_eq!(order, ["86 80 75", "90a 90 75", "90 75"]);
    }
}
