//! Measures the toolkit's vector and small floating-point types.
//!
//! Nearly every source uses some, and they are the same in all, so nvcc is asked once.

use super::measure::Known;
use super::probe::Probe;
use crate::Nvcc;
use cudagen_base::error::Result;
use cudagen_config::flags::Flags;
use cudagen_cpp::interface::{Types, toolkit_types};

const SOURCE: &str =
    "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n#if __has_include(<cuda_fp8.h>)\n#include <cuda_fp8.h>\n#endif\n";

impl Nvcc<'_> {
    pub fn toolkit_types(&self) -> Result<&Types> {
        let measured =
            self.toolkit_types.get_or_init(|| self.executor.cache.memoize(&(&self.tool, SOURCE), || measure(self)));
        measured.as_ref().map_err(Clone::clone)
    }
}

fn measure(nvcc: &Nvcc) -> Result<Types> {
    let names = toolkit_types::names();
    let flags = Flags::default();
    let preprocessed = super::preprocess(nvcc, &flags, SOURCE)?;
    // A name that this toolkit lacks is declared as incomplete, which is quicker to learn of than an error.
    let is_recent = |name: &&String| name.ends_with('a') || name.contains("fp8");
    let lacking = names.iter().filter(is_recent).filter(|name| !preprocessed.text.contains(&format!(" {name}")));
    let declarations: String = lacking.map(|name| format!("struct {name};\n")).collect();
    Known::measure(
        &Probe { nvcc, flags: &flags, arch: preprocessed.arch, source: preprocessed.text + &declarations },
        &names,
    )
}
