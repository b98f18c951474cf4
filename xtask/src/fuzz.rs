//! `cargo xtask fuzz [SECONDS] [PARSER…]`: libFuzzer on each parser, starting from `tests/fixtures/fuzz`.

use crate::setup::Workspace;
use anyhow::{Result, ensure};
use xshell::cmd;

/// The instrumentation that cargo-fuzz would add, none of which needs a nightly compiler.
const FLAGS: &str = "--cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
                     -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
                     -Cllvm-args=-sanitizer-coverage-trace-compares";

pub fn run(workspace: &Workspace, seconds: &str, only: &[&str]) -> Result<()> {
    let Workspace { sh, root, target, .. } = workspace;
    // With a target named, build scripts are not instrumented.
    let triple = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let build =
        workspace.cargo_in(&root.join("fuzz"))?.env("RUSTFLAGS", FLAGS).env("CARGO_TARGET_DIR", target.join("fuzz"));
    build.args(["build", "--release", "--target", &triple]).run()?;
    let fuzzer = target.join(format!("fuzz/{triple}/release/cudagen-fuzz"));
    let mut broken = Vec::new();
    for seeds in sh.read_dir(root.join("tests/fixtures/fuzz"))? {
        let name = seeds.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if only.is_empty() || only.contains(&name.as_str()) {
            let grown = sh.create_dir(target.join("fuzz/inputs").join(&name))?;
            let limits = "-timeout=5 -malloc_limit_mb=600 -verbosity=0 -print_final_stats=1".split(' ');
            let run =
                cmd!(sh, "{fuzzer} {grown} {seeds} -max_total_time={seconds} -artifact_prefix={seeds}/ {limits...}");
            broken.extend(run.env("PARSER", &name).run().is_err().then_some(name));
        }
    }
    ensure!(
        broken.is_empty(),
        "inputs that break {broken:?} are now in tests/fixtures/fuzz; mend the parser, and commit them"
    );
    Ok(())
}
