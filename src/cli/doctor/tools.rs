//! The checks of what builds need.

use super::{Advice, Check, Status};
use crate::pipeline::Resolver;
use crate::pipeline::bindings::committed;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_base::shell::Shell;
use cudagen_cmake::Program;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::sources;
use cudagen_config::toolchain::search::{Candidate, Search};
use cudagen_config::toolchain::{HostCompiler, Target, Toolchain, Toolkit, Version};
use cudagen_config::{Common, Kind, Settings};

/// The glibc that added maths functions, the macro with which a toolkit gives way, and the first that has it.
const CLASHES: &[(Version, &str, &str)] = &[
    (Version::new(2, 42), "_NV_RSQRT_SPECIFIER", "13.2"),
    (Version::new(2, 41), "__NV_GLIBC_PROVIDES_IEC_60559_FUNCS", "13.0"),
];

pub(super) fn toolkit(resolver: &Resolver, modules: &[&Common], toolchain: &Result<Toolchain>) -> Check {
    let env = resolver.env;
    let winner = toolchain.as_ref().ok().map(|toolchain| &toolchain.toolkit);
    let mut check = match toolchain {
        Ok(Toolchain { toolkit, .. }) => {
            Check::ok("toolkit", format!("CUDA {} at {}", toolkit.version(), toolkit.root().display()))
        }
        Err(error) => Check::problem("toolkit", Status::Error, error),
    };
    if let Some(winner) = winner {
        check = check.detail(format!("it is the first in the order of search, from: {}", winner.origin()));
    }
    let Ok(wanted) = resolver.wanted(modules) else { return check };
    let search = Search { env, target: &Target::detect(env), wanted: &wanted, driver: None };
    for Candidate { origin, hint_variable, toolkit } in search.survey() {
        match (toolkit, winner) {
            (Ok(other), Some(winner)) if (winner.root(), winner.version()) == (other.root(), other.version()) => {}
            (Ok(other), _) => {
                let export = Shell::HOST.assignment("CUDAGEN_TOOLKIT", &other.nvcc().to_string_lossy());
                let found = format!("also found: CUDA {}, from: {origin}; to use it:", other.version());
                check = check.detail(Advice::command(export).introduced_by(found));
            }
            // A failed search has listed these itself.
            (Err(_), None) => {}
            (Err(error), Some(winner)) => {
                check = check.detail(format!("passed over: {origin}: {}", error.summary()));
                if let Some(name) = hint_variable {
                    let export = Shell::HOST.assignment(name, &winner.root().to_string_lossy());
                    check = Check { status: Status::Warning, ..check }.fix_by_running(export);
                }
            }
        }
    }
    check
}

pub(super) fn host_compiler(env: &Environment, toolchain: &Toolchain, shared: &Common) -> Check {
    let detect = |env, flags: &Flags| HostCompiler::detect(env, &toolchain.target, &toolchain.toolkit, flags);
    match shared.flags.refuse_reserved().and_then(|()| detect(env, &shared.flags)) {
        Ok(host) => {
            let summary = format!("{} at {} ({})", host.name(), host.path().display(), host.origin());
            Check::ok("host compiler", summary).detail(host.limit(&toolchain.toolkit))
        }
        Err(error) => {
            let check = Check::problem("host compiler", Status::Error, &error);
            let unset = env.with(["CUDAHOSTCXX", "NVCC_CCBIN"].map(|name| (name, Some(String::new()))));
            // No variable can override a compiler that the flags name.
            let is_in_flags = shared.flags.with_nvcc_variables(env).is_ok_and(|flags| flags.has(Opt::CompilerBindir));
            match detect(&unset, &Flags::default()) {
                Ok(other) if !is_in_flags => {
                    check.fix_by_running(Shell::HOST.assignment("CUDAHOSTCXX", &other.path().to_string_lossy()))
                }
                _ => check,
            }
        }
    }
}

/// Checks the glibc of the host compiler's own headers, which in a conda environment is not the system's.
pub(super) fn glibc(env: &Environment, toolchain: &Toolchain, shared: &Common) -> Option<Check> {
    let host = HostCompiler::detect(env, &toolchain.target, &toolchain.toolkit, &shared.flags).ok()?;
    Some(glibc_against(host.glibc(env)?, &toolchain.toolkit))
}

fn glibc_against(glibc: Version, toolkit: &Toolkit) -> Check {
    let mut headers = toolkit.include_dirs().iter().map(|folder| folder.join("crt/math_functions.h"));
    let header = headers.find_map(|path| files::read_text(&path).ok()).unwrap_or_default();
    match CLASHES.iter().find(|(since, remedy, _)| glibc >= *since && !header.contains(remedy)) {
        None => Check::ok("glibc", format!("{glibc}, with no known clash")),
        Some((.., release)) => {
            let summary = format!(
                "{glibc} declares maths functions that CUDA {} declares otherwise; an older gcc does not help",
                toolkit.version()
            );
            Check::new("glibc", Status::Error, summary).fix_by_running(super::switch_to_toolkit(release))
        }
    }
}

/// What would stop a module before anything is compiled, if anything would.
pub(super) fn module(resolver: &Resolver, toolchain: &Toolchain, settings: &Settings) -> Option<Check> {
    let examine = || {
        let mut module = settings.to_module()?;
        module.common.flags.refuse_reserved()?;
        resolver.architectures(toolchain, &module.common)?;
        // A build fetches these by itself.
        module.common.dependencies.retain(|_, dependency| !dependency.download);
        module.common.include_dependencies(resolver.env, &resolver.root)?;
        if settings.kind != Kind::Cmake {
            sources::find(&settings.sources, settings.accepted_sources(), &resolver.root)?;
        }
        committed::load(&module, &resolver.root, resolver.messages)
    };
    examine().err().map(|error| Check::problem("module", Status::Error, &settings.blame(error)))
}

fn lacking(name: &'static str, error: &cudagen_base::error::Error, is_needed: bool, only_for: &str) -> Check {
    if is_needed {
        Check::problem(name, Status::Error, error)
    } else {
        Check::problem(name, Status::Warning, error).detail(format!("it is needed only for {only_for}"))
    }
}

pub(super) fn cmake(env: &Environment, target: &Target, modules: &[&Settings]) -> Check {
    match Program::find(env, target, None) {
        Ok(tool) => Check::ok("CMake", format!("{} at {}", tool.version, tool.path.display())),
        Err(error) => {
            lacking("CMake", &error, modules.iter().any(|module| module.kind == Kind::Cmake), "CMake projects")
        }
    }
}

pub(super) fn libclang(modules: &[&Settings]) -> Check {
    let binds_host_code = |module: &&Settings| {
        module.bindings.folder.is_none() && (module.kind == Kind::Static || !module.library.headers.is_empty())
    };
    match cudagen_libclang::trial() {
        Ok(version) => Check::ok("libclang", version),
        Err(error) => {
            lacking("libclang", &error, modules.iter().any(binds_host_code), "binding structs and host functions")
        }
    }
}
