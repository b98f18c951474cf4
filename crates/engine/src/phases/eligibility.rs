//! Decides from its flags whether a source can be compiled in phases.

use super::debug_info::DebugInfo;
use super::msvc;
use cudagen_base::environment::Environment;
use cudagen_config::flags::{Flags, Opt};
use cudagen_nvcc::attempt::{Attempt, declined};
use cudagen_nvcc::implicit;
use cudagen_nvcc::tools::script::Script;

/// The options that mean the same when the phases run apart. The script shows what they do, so what matters here is
/// that they write no other file, and do not have one phase read what another one read.
#[rustfmt::skip]
const UNDERSTOOD: &[Opt] = {
    use Opt::*;
    &[
        GpuArchitecture, GpuCode, GenerateCode, RelocatableDeviceCode, DeviceLto, Lto,
        IncludePath, SystemInclude, PreInclude, DefineMacro, UndefineMacro,
        Language, Std, RelaxedConstexpr, ExtendedLambda, ExptExtendedLambda, Restrict, M64, Machine, NoExceptions,
        TemplateDepth, TemplateBacktraceLimit, DefaultStream, StaticTemplateStub, HiddenVisibility,
        NoInitializerList, NoMoveForward,
        Optimize, FastCompile, UseFastMath, Ftz, PrecDiv, PrecSqrt, Fmad, JumpTableDensity,
        MaxRegisterCount, ExtraDeviceVectorization, CompressMode, NoCompress, Concat, Debug, DeviceDebug, LineInfo,
        Threads, Jobserver, SplitCompile, RandomSeed,
        DisableWarnings, Werror, Warning, DiagError, DiagSuppress, DiagWarn, ResourceUsage,
        ErrorNumbers, NoErrorNumbers, BriefDiagnostics, Verbose,
        CompilerBindir, UseLocalEnv, AllowUnsupportedCompiler, TargetDirectory, ForwardUnknownToHostCompiler,
        ForwardUnknownToHostLinker, ForwardUnknown,
        CompilerOptions, CudafeOptions, PtxasOptions, FatbinOptions,
        // These concern only the link.
        Cudart, Cudadevrt, Library, LibraryPath, LinkerOptions, NvlinkOptions, ArchiveOptions,
    ]
};

/// The starts of the host compiler's options that nvcc forwards when it is told to.
const FORWARDED: &[&str] = &["-f", "-m", "-pthread", "-pedantic", "-pipe", "-g", "--sysroot", "-iquote", "-idirafter"];

/// The starts of the options with which the host compiler writes or reads another file, or writes no plain object.
#[rustfmt::skip]
const NOT_FOR_HOST: &[&str] = &[
    "-flto", "-M", "-Wp,-M", "-Wa,-a", "-Wa,--MD", "-save-temps", "--save-temps", "-gsplit-dwarf", "--coverage",
    "-fprofile-", "-ftest-coverage", "-fstack-usage", "-fcallgraph-info", "-fdump-", "-ftime-", "-fmodules", "-fpch",
    "-include-pch", "-fplugin", "-fopt-info", "-fsave-optimization-record", "-P", "-C", "-fdirectives-only", "-S", "@",
];

pub(super) fn check_flags(flags: &Flags) -> Attempt<()> {
    let forwards = flags.has(Opt::ForwardUnknownToHostCompiler) || flags.has(Opt::ForwardUnknown);
    for flag in flags.iter() {
        let spelled = flag.arguments.join(" ");
        match flag.option {
            Opt::Unknown | Opt::QuoteInclude | Opt::AfterInclude
                if forwards
                    && !spelled.starts_with("-fdevice-")
                    && FORWARDED.iter().any(|start| spelled.starts_with(start)) => {}
            option if UNDERSTOOD.contains(&option) => {}
            _ => return Err(declined(format!("`{spelled}` is not known to mean the same in phases"))),
        }
    }
    Ok(())
}

/// As [`check_flags`], for what nvcc made of the flags and of the variables that it reads.
pub(super) fn check_script(script: &Script, env: &Environment) -> Attempt<()> {
    for target in &script.targets {
        let is_refused = |argument: &&String| NOT_FOR_HOST.iter().any(|start| argument.starts_with(start));
        if script.is_for_msvc {
            msvc::check(&target.preprocess, env)?;
        } else if let Some(argument) = target.preprocess.arguments.iter().find(is_refused) {
            return Err(declined(format!("the host compiler gets `{argument}`")));
        }
        let mut for_front_end = target.compile.arguments.iter();
        let is_special = |argument: &&String| {
            *argument == "--device-syntax-only"
                || implicit::records_folder(argument) && DebugInfo::selected_by(argument).is_none()
        };
        if let Some(argument) = for_front_end.find(is_special) {
            return Err(declined(format!("the device compiler gets `{argument}`")));
        }
        if target.lto_part.is_some() && DebugInfo::of(&target.compile).records_places() {
            return Err(declined("its code for link-time optimisation records its folder"));
        }
    }
    let compiler = script.host.iter().map(|host| host.compile.program.rsplit('/').next().unwrap_or_default());
    match compiler.into_iter().find(|name| name.starts_with("nvc") || name.starts_with("pgc")) {
        Some(name) => Err(declined(format!("the host compiler is {name}"))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_options_are_understood_and_those_that_need_the_whole_source_are_not() {
        let check = |line: &str| check_flags(&Flags::nvcc(line.split(' ')));
        check("-O3 -std c++20 -DA=1 --use_fast_math -Xptxas -lineinfo --Wreorder -Werror all-warnings -t 0 --concat")
            .unwrap();
        check("-forward-unknown-to-host-compiler -fPIC -pthread -march=native -g -lineinfo -rdc=true -G --threads=4")
            .unwrap();
        for line in ["--options-file more", "--never-heard-of", "-fPIC", "--keep", "b.cu"] {
            assert!(check(line).is_err(), "{line}");
        }
    }
}
