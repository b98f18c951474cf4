//! The bindings of a `fatbin` module.

use super::committed::Declarations;
use super::{Binder, Written};
use crate::base::error::Result;
use crate::base::files;
use crate::codegen::committed::facts::Facts;
use crate::codegen::definitions::Bindgen;
use crate::codegen::emit::{fatbin, images};
use crate::codegen::{Api, Remarks};
use crate::config::{Bindings, Launchers};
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
}

impl Declarations for Kernels<'_> {
    fn add_facts(&self, facts: &mut Facts) -> Result<()> {
        self.contents.add_facts(facts, &|file| self.nvcc.is_system(file));
        Ok(())
    }

    fn generate(&mut self, remarks: &mut Remarks) -> Result<Api> {
        self.contents.api(self.module, self.launchers, &self.bindgen, remarks)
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
        let (interfaces, unified) = self.unify(plan, compiled)?;
        let sources = (plan.sources.iter().zip(compiled)).map(|(source, compiled)| fatbin::Source {
            name: &source.name,
            path: &source.path,
            images: &compiled.images,
        });
        let linked = plan.device_link.as_ref().map(|link| link.output.as_path());
        let contents = fatbin::Contents::new(&Vec::from_iter(sources), interfaces, unified, linked);
        if !contents.has_kernels() {
            self.nvcc.messages().warn(format!(
                "module `{module}` has no kernel; a template becomes one only where it is instantiated, \
                 as with `template __global__ void scale<float>(float*);`"
            ));
        }
        let bindgen = Bindgen { target: &toolchain.target.triple, bindings, run: &|request| self.run_bindgen(request) };
        let mut kernels = Kernels { nvcc: self.nvcc, module, launchers, bindgen, contents };
        let (api, draft) = self.api(&mut kernels)?;
        let version = toolchain.toolkit.version();
        let built = images::Built {
            contents: &kernels.contents,
            architectures: self.architectures,
            toolkit: (version.major, version.minor),
            rust_file: self.rust_file,
        };
        files::write(self.rust_file, images::file(module, launchers, &api, Some(&built)))?;
        Ok(Written { draft, ..Written::default() })
    }
}
