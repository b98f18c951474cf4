//! The bindings of a `fatbin` module.

use super::committed::Declarations;
use super::constants::Input;
use super::{Binder, Written};
use crate::base::error::Result;
use crate::base::files;
use crate::codegen::committed::REWRITE;
use crate::codegen::committed::facts::Facts;
use crate::codegen::definitions::Bindgen;
use crate::codegen::emit::constants::Constants;
use crate::codegen::emit::{fatbin, images};
use crate::codegen::{Api, Remarks};
use crate::config::{Bindings, Launcher, Launchers};
use crate::nvcc::Nvcc;
use crate::nvcc::compile::Compiled;
use crate::plan::Plan;

/// A `fatbin` module's kernels and variables.
struct Kernels<'a> {
    nvcc: &'a Nvcc<'a>,
    module: &'a str,
    launchers: &'a Launchers,
    bindgen: Bindgen<'a>,
    contents: fatbin::Contents<'a>,
    constants: Constants,
}

impl Declarations for Kernels<'_> {
    fn add_facts(&self, facts: &mut Facts) -> Result<()> {
        self.contents.add_facts(facts, &|file| self.nvcc.is_system(file));
        self.constants.add_facts(facts);
        Ok(())
    }

    fn generate(&mut self, remarks: &mut Remarks) -> Result<Api> {
        self.contents.api(self.module, self.launchers, &self.bindgen, &self.constants, remarks)
    }
}

impl Binder<'_> {
    pub fn write_kernels(
        &self,
        bindings: &Bindings,
        launchers: &Launchers,
        plan: &Plan,
        compiled: &[Compiled],
    ) -> Result<Written> {
        let (module, toolchain) = (&self.module.name, self.nvcc.toolchain);
        let (interfaces, unified) = self.unify(bindings, plan, compiled)?;
        let sources = (plan.sources.iter().zip(compiled).enumerate()).map(|(index, (source, compiled))| {
            fatbin::Source { index, name: &source.name, path: &source.path, images: &compiled.images }
        });
        let linked = plan.device_link.as_ref().map(|link| link.output.as_path());
        let mut contents = fatbin::Contents::new(
            &Vec::from_iter(sources),
            interfaces,
            unified,
            linked,
            toolchain.target.is_windows(),
        )?;
        let constants = self.constants(bindings, || Input::of_plan(plan))?;
        if launchers.launcher == Launcher::Cudarc {
            contents.read_requirements(bindings, &constants)?;
        }
        if !contents.has_kernels() {
            self.nvcc.messages().warn(format!(
                "module `{module}` has no kernel; a template becomes one only where it is instantiated, \
                 as with `instances = {{ scale = {{ T = [\"float\"] }} }}`"
            ));
        }
        let bindgen = Bindgen { target: &toolchain.target.triple, bindings, run: &|request| self.run_bindgen(request) };
        let mut kernels = Kernels { nvcc: self.nvcc, module, launchers, bindgen, contents, constants };
        let (api, draft) = self.api(&mut kernels)?;
        if kernels.contents.lacks_lengths_in(&api) {
            let what = format!("the committed bindings of module `{module}` are too old to check `len` in `@requires`");
            self.nvcc.messages().warn(format!("{what}; {REWRITE}"));
        }
        let version = toolchain.toolkit.version();
        let built = images::Built {
            contents: &kernels.contents,
            architectures: self.architectures,
            toolkit: (version.major, version.minor),
            rust_file: self.rust_file,
        };
        files::write(self.rust_file, images::file(module, launchers, &api, Some(&built)))?;
        Ok(Written { draft })
    }
}
