//! The bindings of a `fatbin` module.

use super::committed::Declarations;
use super::constants::Input;
use super::{Binder, Written};
use crate::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::codegen::committed::REWRITE;
use crate::codegen::committed::facts::{Facts, member_subject};
use crate::codegen::definitions::Bindgen;
use crate::codegen::emit::constants::Constants;
use crate::codegen::emit::{fatbin, images};
use crate::codegen::{Api, Remarks};
use crate::config::{Bindings, Launcher, Launchers};
use crate::nvcc::compile::Compiled;
use crate::nvcc::{Nvcc, front_end};
use crate::pipeline::Mode;
use crate::plan::{Plan, Source};
use std::collections::BTreeSet;

/// A `fatbin` module's kernels and variables.
struct Kernels<'a> {
    nvcc: &'a Nvcc<'a>,
    module: &'a str,
    plan: &'a Plan,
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

    fn subjects_on(&self, arch: Arch) -> Result<BTreeSet<String>> {
        let subjects = |source: &Source| {
            let symbols = front_end::symbols(self.nvcc, source, arch)?;
            let both = |symbol: &String| ["kernel", "variable"].map(|kind| member_subject(kind, &source.name, symbol));
            Ok(Vec::from_iter(symbols.iter().flat_map(both)))
        };
        Ok(Error::gather(self.nvcc.executor.jobs.map(&self.plan.sources, |_| 0, subjects))?
            .into_iter()
            .flatten()
            .collect())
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
        let checks_launches = launchers.launcher == Launcher::Cudarc;
        let (interfaces, unified) = self.unify(bindings, plan, self.documented_kernels(compiled, checks_launches)?)?;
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
        if checks_launches {
            let meanings = self.meanings(plan, contents.lookups()?)?;
            contents.read_requirements(bindings, &meanings)?;
        }
        if *self.mode == Mode::Inspect {
            for (image, bounds) in contents.block_bounds() {
                files::write(&image.with_extension("blocks"), bounds)?;
            }
        }
        if !contents.has_kernels() {
            self.nvcc.messages().warn(format!(
                "module `{module}` has no kernel; a template becomes one only where it is instantiated, \
                 as with `instances = {{ scale = {{ T = [\"float\"] }} }}`"
            ));
        }
        let bindgen = Bindgen { target: &toolchain.target.triple, bindings, run: &|request| self.run_bindgen(request) };
        let mut kernels = Kernels { nvcc: self.nvcc, module, plan, launchers, bindgen, contents, constants };
        let (api, draft) = self.api(&mut kernels)?;
        if checks_launches {
            kernels.contents.refuse_requirements_without_launcher()?;
        }
        if kernels.contents.lacks_lengths_in(&api) {
            let what = "its committed bindings are too old to check `len` in `@requires`";
            return Err(Error::new(ErrorKind::StaleBindings, what).fix(REWRITE));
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
