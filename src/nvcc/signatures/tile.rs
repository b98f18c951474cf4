//! Finds tile kernels, which nvcc leaves out of fatbins and PTX without a word.

use crate::arch::Arch;
use crate::base::error::Result;
use crate::cpp::demangle;
use crate::interface::Interface;
use crate::nvcc::Nvcc;
use crate::plan::Source;
use std::collections::BTreeSet;

/// An interface that holds only the warnings, for a source that gets no bindings. `texts` are preprocessed.
pub(in crate::nvcc) fn describe(
    nvcc: &Nvcc,
    source: &Source,
    texts: impl Iterator<Item = (Arch, String)>,
) -> Result<Interface> {
    let mut interface = Interface::default();
    // With this option, the output holds the tile kernels in place of the others.
    if source.flags.arguments().any(|argument| argument.trim_start_matches('-') == "tile-only") {
        return Ok(interface);
    }
    // `nvcc -ptx` keeps no lowered C, so it is made anew for the few sources that can have tile kernels.
    for (arch, text) in texts.filter(|(_, text)| text.contains("tile_global")) {
        let lowered = super::compile_outline(nvcc, source, arch, &text)?.lowered;
        interface.warnings.extend(warnings(&lowered, &source.path));
    }
    Ok(interface)
}

/// A warning for each `__tile_global__` kernel in a source's lowered C.
pub(super) fn warnings(lowered: &str, path: &str) -> Vec<String> {
    let warning = |symbol| {
        format!(
            "the tile kernel `{}` in {path} is left out, because nvcc compiles `__tile_global__` kernels apart from \
             the others; put it in a `static` module, and launch it from a host function there",
            demangle::name(symbol)
        )
    };
    symbols(lowered).into_iter().map(warning).collect()
}

fn symbols(lowered: &str) -> BTreeSet<&str> {
    // A declaration starts its line, and a statement that could hold the word in a string has a quote before it.
    let declarations = lowered.lines().filter_map(|line| line.split_once("__tile_global__ "));
    let declarations = declarations.filter(|(before, _)| !before.contains('"'));
    declarations.filter_map(|(_, rest)| Some(rest.split_once(" void ")?.1.split_once('(')?.0.trim())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tile_kernel_is_named_once() {
        // These lines are from CUDA 13.4.
        let lowered = "__tile_global__ __var_used__ static void tc(float *);\n\
                       __global__ __var_used__ extern void _Z5plainPf(float *);\n\
                       __tile_global__ __var_used__ static void _ZN2ns2ttIiEEvPT_(int *);\n\
                       __tile_global__ __var_used__ static void tc(\nfloat *p){\n\
                       printf(\"__tile_global__ static void quoted()\");\n}\n";
        assert_eq!(Vec::from_iter(symbols(lowered)), ["_ZN2ns2ttIiEEvPT_", "tc"]);
        assert!(warnings(lowered, "k.cu")[0].starts_with("the tile kernel `ns::tt<int>` in k.cu is left out"));
    }
}
