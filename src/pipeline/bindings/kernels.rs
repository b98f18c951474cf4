//! The bindings of a `fatbin` module.

use super::binder::{Binder, Written};
use super::committed::{ChosenApi, Declarations};
use super::constants::Input;
use crate::pipeline::mode::Mode;
use cudagen_base::error::{Error, Result};
use cudagen_base::files;
use cudagen_codegen::committed::facts::{Facts, Subject, Topic};
use cudagen_codegen::contents::{CompiledSource, Contents};
use cudagen_codegen::definitions::Bindgen;
use cudagen_codegen::emit::constants::Constants;
use cudagen_codegen::emit::images;
use cudagen_codegen::{Api, Remarks};
use cudagen_config::arch::Arch;
use cudagen_config::plan::{Plan, Source};
use cudagen_config::{Bindings, Launchers};
use cudagen_nvcc::compiled::Compiled;
use cudagen_nvcc::{Nvcc, without_code};

/// A `fatbin` module's kernels and variables.
struct Kernels<'a> {
    nvcc: &'a Nvcc<'a>,
    module: &'a str,
    plan: &'a Plan,
    launchers: &'a Launchers,
    bindgen: Bindgen<'a>,
    contents: Contents<'a>,
    constants: Constants,
}

impl Declarations for Kernels<'_> {
    fn add_facts(&self, facts: &mut Facts) -> Result<()> {
        self.contents.add_facts(facts, &|file| self.nvcc.is_system(file));
        self.constants.add_facts(facts);
        Ok(())
    }

    fn members_on(&self, arch: Arch) -> Result<Vec<Subject>> {
        let read = |source: &Source| without_code::symbols(self.nvcc, source, arch);
        let symbols = Error::gather(self.nvcc.executor.jobs.map(&self.plan.sources, |_| 0, read))?;
        let mut members = Vec::new();
        for (source, symbols) in self.plan.sources.iter().zip(symbols) {
            for symbol in symbols {
                members.push(Subject::member(Topic::Kernel, &symbol, &source.name));
                members.push(Subject::member(Topic::Variable, &symbol, &source.name));
            }
        }
        Ok(members)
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
        let module = &self.module.name;
        let toolchain = self.nvcc.toolchain;
        let checks_launches = launchers.exist();
        let mut interfaces = self.documented_kernels(compiled, checks_launches)?;
        let unified = self.unify(bindings, plan, &mut interfaces)?;
        let sources = (plan.sources.iter().zip(compiled).enumerate()).map(|(index, (source, compiled))| {
            CompiledSource { index, name: &source.name, path: &source.path, images: &compiled.images }
        });
        let linked = plan.device_link.as_ref().map(|link| link.output.as_path());
        let mut contents =
            Contents::new(&Vec::from_iter(sources), interfaces, unified, linked, toolchain.target.is_windows())?;
        let constants = self.constants(bindings, || Input::of_plan(self.nvcc, plan, compiled))?;
        if checks_launches {
            let meanings = self.meanings(plan, &contents.lookups()?)?;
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
        let ChosenApi { api, draft } = self.api(&mut kernels)?;
        if checks_launches {
            kernels.contents.refuse_requirements_without_launcher()?;
        }
        let built = images::Built {
            contents: &kernels.contents,
            architectures: self.architectures,
            toolkit: toolchain.toolkit.version(),
            rust_file: self.rust_file,
        };
        files::write(self.rust_file, images::file(module, launchers, &api, Some(&built)))?;
        let host_side = if self.mode.is_watched() { kernels.contents.host_side(&api) } else { Vec::new() };
        Ok(Written { draft, host_side })
    }
}
