//! Decides whether a module's sources can be compiled in phases.

use crate::config::flags::{Flags, Opt};
use crate::nvcc::Nvcc;
use crate::plan::{Format, Plan, Source};

/// Whether the phases are known to give what one call of nvcc would.
pub(super) fn is_eligible(nvcc: &Nvcc, plan: &Plan, source: &Source) -> bool {
    let toolkit_flags = Flags::nvcc(&nvcc.toolchain.toolkit.arguments);
    plan.recipe.format != Format::Object
        && !nvcc.executor.has_wrapper()
        && !nvcc.hides_debug_flag
        && !nvcc.toolchain.target.is_msvc()
        && [&source.flags, &nvcc.flags, &toolkit_flags]
            .into_iter()
            .flat_map(Flags::iter)
            .all(|flag| UNDERSTOOD.contains(&flag.option))
}

/// The options that are known to mean the same when the phases run apart.
///
/// The options for debug information are not among them, because it is made of line numbers, which the canonical text
/// leaves out. Nor is relocatable code, because a device link reads the whole of each source.
#[rustfmt::skip]
const UNDERSTOOD: &[Opt] = {
    use Opt::*;
    &[
        Operand, IncludePath, SystemInclude, PreInclude, DefineMacro, UndefineMacro,
        Language, Std, RelaxedConstexpr, ExtendedLambda, ExptExtendedLambda, Restrict, M64,
        TemplateDepth, TemplateBacktraceLimit, DefaultStream,
        Optimize, FastCompile, UseFastMath, Ftz, PrecDiv, PrecSqrt, Fmad,
        MaxRegisterCount, ExtraDeviceVectorization, CompressMode, NoCompress,
        DisableWarnings, Werror, Warning, DiagError, DiagSuppress, DiagWarn, ResourceUsage,
        CompilerBindir, AllowUnsupportedCompiler, ForwardUnknownToHostCompiler,
        CompilerOptions, CudafeOptions, PtxasOptions, FatbinOptions,
    ]
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_options_are_understood_and_those_that_need_the_whole_source_are_not() {
        let all_understood =
            |line: &str| Flags::nvcc(line.split(' ')).iter().all(|flag| UNDERSTOOD.contains(&flag.option));
        assert!(all_understood(
            "-O3 -std c++20 -DA=1 --use_fast_math -Xptxas -lineinfo --Wreorder -Werror all-warnings"
        ));
        for line in ["-G", "-lineinfo", "-rdc=true", "--options-file more", "--never-heard-of"] {
            assert!(!all_understood(line), "{line}");
        }
    }
}
