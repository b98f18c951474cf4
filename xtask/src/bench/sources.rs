//! How the build script's own time and memory grow with the number of sources.

use super::bundle::Bundle;
use super::measure::own_usage;
use super::request::Selection;
use anyhow::{Context, Result};
use std::path::Path;

/// Writes small sources into a package, and returns the manifest's table for them.
pub fn write(bundle: &Bundle, package: &Path, kind: &str, count: u32) -> Result<String> {
    for n in 0..count {
        let text = format!(
            "__global__ void k{n}(float *p) {{ *p = {n}; }}\n\
             extern \"C\" void launch{n}(float *p) {{ k{n}<<<1, 1>>>(p); }}\n"
        );
        bundle.workspace.sh.write_file(package.join(format!("kernels/s{n}.cu")), text)?;
    }
    Ok(format!("[package.metadata.cudagen.module.k]\nkind = '{kind}'\nsources = ['kernels']"))
}

pub fn run(bundle: &Bundle, selection: &Selection) -> Result<()> {
    let parse = |case: &str| {
        let (kind, count) = case.split_once('-').filter(|(kind, _)| ["static", "fatbin", "ptx"].contains(kind))?;
        Some((kind.to_owned(), count.parse::<u32>().ok().filter(|count| *count > 0)?))
    };
    println!("\n| Case | Wall | Own CPU | For each source | Own peak memory | The compilers' CPU |");
    println!("|---|---|---|---|---|---|");
    for case in selection.cases_or(&["static-144", "static-1440"]) {
        let (kind, count) = parse(case).with_context(|| format!("`{case}` is not a case such as static-144"))?;
        let package = bundle.work_folder("sources")?;
        let module = write(bundle, &package, &kind, count)?;
        for state in ["cold", "all in the cache"] {
            let usage = own_usage(bundle.script(&package, &module)?)?;
            println!(
                "| sources/{case}, {state} | {:.1} s | {:.2} s | {:.1} ms | {} MiB | {:.1} s |",
                usage.wall,
                usage.own,
                1000.0 * usage.own / f64::from(count),
                usage.peak_mebibytes,
                usage.children
            );
        }
    }
    Ok(())
}
