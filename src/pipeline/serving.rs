//! Has the engine serve the compilers of a driven CMake project.

use cudagen_base::error::Result;
use cudagen_base::process::Finished;
use cudagen_cmake::ServedBuild;
use cudagen_exec::child;
use std::process::Command;

#[cfg(any(target_os = "linux", windows))]
pub(super) fn serve(build: &ServedBuild, command: &mut Command) -> Result<Finished> {
    use cudagen_engine::launcher::{Launcher, Naming, Policy, Server};
    let executor = build.nvcc.executor;
    let toolkit = &build.nvcc.toolchain.toolkit;
    let policy = Policy {
        strategy: build.strategy,
        bases: [build.base_dirs, &[build.source.to_owned(), build.nvcc.root().to_owned()]].concat(),
        mapped_bases: build.base_dirs.to_vec(),
        naming: Naming::InLibrary(build.library.to_owned()),
    };
    let launcher = Launcher::new(executor);
    for nvcc in [toolkit.nvcc(), &build.nvcc_in_copy] {
        launcher.know_toolkit(nvcc, toolkit);
    }
    match Server::open(&build.folder.join("requests")) {
        Ok(server) => {
            command.envs(server.variables());
            if let Some(local) = build.reserved_jobs.filter(|_| build.is_every_target_served && executor.workers() > 0)
            {
                // CMake takes the last of these. The commands wait here for their turn on this machine's cores.
                command.args(["--parallel", &(local + executor.workers()).to_string()]);
            }
            executor
                .jobs
                .lend(build.reserved_jobs, || server.serve(&launcher, &policy, || child::run_build_tool(command)))
        }
        Err(error) => {
            let reason = format_args!("its objects are not cached: {}", error.summary());
            executor.fall_back(&cudagen_base::files::name(build.source), reason);
            child::run_build_tool(command)
        }
    }
}

#[cfg(not(any(target_os = "linux", windows)))]
pub(super) fn serve(_: &ServedBuild, command: &mut Command) -> Result<Finished> {
    child::run_build_tool(command)
}
