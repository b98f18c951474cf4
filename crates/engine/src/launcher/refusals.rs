//! Recognises the commands that read or write more than the cache can follow.

use super::invocation::Invocation;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::quoting::{self, survives_nvcc};
use cudagen_exec::Executor;
use cudagen_nvcc::attempt::{Attempt, declined};
use cudagen_nvcc::implicit;
use cudagen_nvcc::setup::Setup;
use std::path::Path;

/// The starts of the options that are passed on, without their dashes.
#[rustfmt::skip]
const STARTS: &[&str] = &[
    // These write further files, or report on one particular run.
    "gsplit-dwarf", "coverage", "ftest-coverage", "fprofile-", "fcs-profile", "fcoverage-", "keep", "save-temps",
    "fstack-usage", "fcallgraph-info", "fdump-", "fopt-info", "fsave-optimization-record", "foptimization-record",
    "ftime-", "fdevice-time-trace", "fmem-report", "fproc-stat-report", "aux-info", "dump", "serialize-diagnostics",
    "fdiagnostics-format", "fdiagnostics-add-output", "fdiagnostics-set-output", "fdeps-", "gen-cdb", "time", "print-",
    "output-", "objdir-", "odir", "objtemp", "clean", "dryrun", "help", "version", "###", "analyze",
    // These record the command line, which holds the output's path.
    "frecord-", "grecord-command-line",
    // Precompiled headers and modules.
    "Winvalid-pch", "include-pch", "fpch-", "fmodule", "fcxx-modules", "fprebuilt-", "fimplicit-module",
    // These reach parts of the compiler whose options are not read here.
    "Xclang", "Xpreprocessor", "Xassembler", "Wa,", "Wp,", "fplugin", "fpass-plugin", "wrapper", "specs", "config",
    "iprefix", "iwithprefix", "ivfsoverlay", "include-directory", "cxx-isystem", "I-",
    // These make something other than an object.
    "fsyntax-only", "generate-dependenc", "generate-nonsystem-", "dependency-", "write-", "optix-ir", "device-link",
];
/// Whole options that are passed on.
const EXACT: &[&str] =
    &["-E", "-S", "-H", "-P", "-Q", "-dlink", "-cuda", "--cuda", "-dw", "--device-w", "-run", "--run", "--"];
/// Common options that start as some of the above do, and are harmless.
const HARMLESS: &[&str] = &["-Wa,--noexecstack", "-Wa,-mbig-obj", "-Wp,-D", "-Wp,-U"];
/// With these variables, gcc and clang write further files.
const VARIABLES: &[&str] = &["DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "CC_PRINT_OPTIONS", "CC_PRINT_HEADERS"];

/// `for_nvcc` holds nvcc's flags with those from its variables.
pub(super) fn check(executor: &Executor, invocation: &Invocation, for_nvcc: &Flags, setup: &Setup) -> Attempt<()> {
    let refuse = |what: &str| Err(declined(format!("the cache cannot follow `{what}`")));
    if let Some(argument) = setup.all_arguments.iter().find(|argument| is_refused(argument)) {
        return refuse(argument);
    }
    if let Some(name) = VARIABLES.iter().find(|name| executor.env.raw(name).is_some()) {
        return refuse(name);
    }
    // The command's own options for the format and for `-arch=native` are gone by now, so these are a variable's.
    let own = invocation.flags.iter().chain(for_nvcc.iter());
    let other_outputs = [Opt::Preprocess, Opt::Ptx, Opt::Cubin, Opt::Fatbin, Opt::Lib, Opt::Link, Opt::Ltoir];
    for flag in own {
        let spelled = flag.arguments[0].as_str();
        let has_joined_value =
            flag.option == Opt::Unknown && ["-o", "-x"].iter().any(|start| spelled.starts_with(start));
        if ["-v", "--verbose"].contains(&spelled)
            || has_joined_value
            || other_outputs.contains(&flag.option)
            || flag.option == Opt::OutputFile
        {
            return refuse(spelled);
        }
    }
    if for_nvcc.values(Opt::GpuArchitecture).any(|value| value == "native") {
        return refuse("-arch=native");
    }
    if invocation.is_nvcc {
        quoting::input(Path::new(&invocation.source), &executor.places.root)?;
        if !executor.places.scratch.to_str().is_some_and(survives_nvcc) {
            return Err(declined(format!("nvcc cannot work in {}", executor.places.scratch.display())));
        }
    }
    Ok(())
}

fn is_refused(argument: &str) -> bool {
    let name = argument.trim_start_matches('-');
    let is_harmless = HARMLESS.iter().any(|start| argument.starts_with(start)) && argument.matches(',').count() == 1;
    let is_listed = name != argument && STARTS.iter().any(|start| name.starts_with(start));
    // For cl.exe, these choose the C runtime and the number of processes.
    let is_msvcs = cfg!(windows) && ["-MD", "-MT", "-MP"].iter().any(|start| argument.starts_with(start));
    (is_listed || argument.starts_with("-M") && !is_msvcs || EXACT.contains(&argument)) && !is_harmless
        || implicit::is_untrackable(argument)
}
