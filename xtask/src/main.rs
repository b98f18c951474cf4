//! The project's own commands. Each installs what it needs.
#![allow(clippy::disallowed_methods)]

mod bench;
mod bundle;
mod demo;
mod fuzz;
mod lint;
mod remote_tools;
mod setup;
mod test;
mod toolkits;
mod windows;

use anyhow::{Result, bail};
use setup::Workspace;
use std::process::ExitCode;

const USAGE: &str = "usage: cargo xtask COMMAND
  demo                      scaffold a project, build it, show what it holds, and run it if there is a GPU
  test [--slow] [FILTER]    run the tests; with FILTER, only the matching ones
  test --all-toolkits       run the tests that compile with each supported kind of toolkit
  test --windows [FILTER]   run the tests that apply with the Windows build, under Wine unless this is Windows
  wine PROGRAM…             run a program for Windows as those tests would
  lint [--fix]              check the CUDA, CMake, JavaScript, shell and template files
  bench [PART[/CASE,…]]…    time builds against Ninja and nvcc; `bench --help` lists the parts
  bench-bundle              pack the benchmarks that need many cores, for a machine with no Rust
  fuzz [SECONDS] [PARSER]   fuzz each parser for that long
  gpu-bundle [--arch SPEC]  build the GPU tests and examples for a machine with a GPU and no Rust
  gpu-bundle-edited SPEC    build only the GPU tests of edited objects";

fn main() -> ExitCode {
    run().map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["demo"] => demo::run(&Workspace::prepare()?),
        ["test", "--windows", ref filters @ ..] => windows::test(&Workspace::prepare()?, filters),
        ["wine", ref words @ ..] => windows::run(&Workspace::prepare()?, words),
        ["test", ref filters @ ..] => test::run(&Workspace::prepare()?, filters),
        ["lint"] => lint::run(&Workspace::prepare()?, false),
        ["lint", "--fix"] => lint::run(&Workspace::prepare()?, true),
        ["bench", ref parts @ ..] => bench::run(parts),
        ["bench-bundle"] => bench::pack(&Workspace::prepare()?),
        ["fuzz"] => fuzz::run(&Workspace::prepare()?, "60", &[]),
        ["fuzz", seconds, ref parsers @ ..] => fuzz::run(&Workspace::prepare()?, seconds, parsers),
        ["gpu-bundle"] => bundle::run(&Workspace::prepare()?, "portable"),
        ["gpu-bundle", "--arch", arch] => bundle::run(&Workspace::prepare()?, arch),
        ["gpu-bundle-edited", arch] => bundle::run_for_edited_objects(&Workspace::prepare()?, arch),
        _ => bail!(USAGE),
    }
}
