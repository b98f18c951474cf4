//! Refuses tile kernels in a source that gets no bindings, because nvcc leaves them out of its image without a word.

use crate::Nvcc;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_config::arch::{Arch, Capability};
use cudagen_config::plan::Source;
use cudagen_cpp::demangle;
use cudagen_cpp::interface::Interface;

/// The oldest GPUs that tile code can be compiled for.
pub(crate) const OLDEST: Capability = Capability::new(8, 0);

/// The empty interface of a source that gets no bindings, unless it has tile kernels. `texts` are preprocessed.
pub fn describe(nvcc: &Nvcc, source: &Source, texts: impl Iterator<Item = (Arch, String)>) -> Result<Interface> {
    // With this option, the output holds the tile kernels in place of the others.
    if source.flags.arguments().any(|argument| argument.trim_start_matches('-') == "tile-only") {
        return Ok(Interface::default());
    }
    // `nvcc -ptx` keeps no lowered C, so it is made anew for the few sources that can have tile kernels.
    for (arch, text) in texts.filter(|(_, text)| text.contains("tile_global")) {
        let lowered = super::compile_outline(nvcc, source, arch, &text)?.lowered;
        if let Some(symbol) = super::lowered::parse(&lowered, false).tiles.first() {
            return Err(refusal(symbol, &source.path, "nvcc compiles `__tile_global__` kernels apart from the others")
                .fix(
                    "put it in a `fatbin` or `static` module; `compile` needs `--bindings` for it, or `-- --tile-only`",
                ));
        }
    }
    Ok(Interface::default())
}

pub fn refusal(symbol: &str, path: &str, why: &str) -> Error {
    let name = demangle::name(symbol);
    Error::new(ErrorKind::Input, format!("the tile kernel `{name}` in {path} would be left out, because {why}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_tile_kernel_is_named_once() {
        // These lines are from CUDA 13.4.
        let lowered = "__tile_global__ __var_used__ static void tc(float *);\n\
                       __global__ __var_used__ extern void _Z5plainPf(float *);\n\
                       __tile_global__ __var_used__ static void _ZN2ns2ttIiEEvPT_(int *);\n\
                       __tile_global__ __var_used__ static void tc(\nfloat *p){\n\
                       printf(\"__tile_global__ static void quoted()\");\n}\n";
        let found = super::super::lowered::parse(lowered, false);
        assert_eq!(Vec::from_iter(&found.tiles), ["_ZN2ns2ttIiEEvPT_", "tc"]);
        assert_eq!(found.kernels["tc"][0].name.as_deref(), Some("p"));
    }
}
