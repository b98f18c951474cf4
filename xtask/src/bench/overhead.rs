//! What cudagen adds to a build: compiling it, and its build script's own time.

use super::contenders::Contenders;
use super::measure::seconds;
use crate::setup::Workspace;
use anyhow::Result;

/// Leaves the times sorted.
fn median(times: &mut [f64]) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

pub fn run(all: &Contenders) -> Result<()> {
    let Workspace { sh, root, .. } = all.workspace;
    let helpers = [
        "cudaforge = '=0.1.6'".into(),
        format!("cudagen = {{ path = {root:?}, default-features = false }}"),
        format!("cudagen.path = {root:?}"),
    ];
    let mut times = [const { Vec::new() }; 3];
    for (index, helper) in (0..3).flat_map(|_| helpers.iter().enumerate()) {
        let folder = all.write_crate("helper", "helper", "", "")?;
        sh.write_file(
            folder.join("Cargo.toml"),
            format!("[package]\nname = 'helper'\nedition = '2024'\n[workspace]\n[build-dependencies]\n{helper}"),
        )?;
        sh.write_file(folder.join("build.rs"), "fn main() {}")?;
        sh.remove_path(folder.join("target"))?;
        seconds(all.cargo("helper", "fetch"))?;
        // As for any dependency from a registry or from git: Cargo keeps incremental state only for paths.
        times[index].push(seconds(all.cargo("helper", "build --target-dir target").env("CARGO_INCREMENTAL", "0"))?);
    }
    let [forge, without, with] = times.map(|mut times| median(&mut times));
    println!(
        "\nCompiling the helper: cudaforge {forge:.1} s, cudagen without bindgen {without:.1} s ({:.2}), with {with:.1} s ({:.2})",
        without / forge,
        with / forge
    );

    // With everything in the cache, all the time is our own.
    let folder =
        all.write_crate("many", "corpus-many", "[package.metadata.cudagen.module.k]\nsources = ['kernels']", "")?;
    let script = all.script("many")?;
    for count in [11, 110] {
        for number in 0..count {
            sh.write_file(
                folder.join(format!("kernels/{number}.cu")),
                format!("__global__ void k{number}(float* p) {{ *p = {number}; }}"),
            )?;
        }
        seconds(all.alone(&script, "many")?)?;
        println!(
            "The build script with {count} small sources, all in the cache: {:.2} s",
            seconds(all.alone(&script, "many")?)?
        );
    }
    Ok(())
}
