//! One edited kernel of `mmvq_gguf.cu` with the Windows build, against plain nvcc.exe. Both run under Wine.

use super::contenders::Contenders;
use super::measure::seconds;
use super::ninja::{ARCHITECTURE, print_heading, print_row};
use super::projects::CANDLE_FLAGS;
use super::race::{Edit, NAP};
use super::request::Tool;
use super::settings::KERNEL;
use crate::windows::{Wine, configure_cargo, on_drive};
use anyhow::Result;

const SOURCE: &str = "mmvq_gguf.cu";
const GOAL: f64 = 0.2;

pub fn run(all: &Contenders) -> Result<()> {
    let sh = &all.workspace.sh;
    let wine = Wine::prepare(all.workspace)?;
    configure_cargo(all.workspace, &all.folder)?;
    let original = all.workspace.crate_source("candle-kernels")?.join("src").join(SOURCE);
    let flags = Vec::from_iter(CANDLE_FLAGS.split(' '));
    print_heading();
    for (kind, key, option) in [("fatbin", "", "-fatbin"), ("static", "kind = 'static'", "-c")] {
        let module = format!("[package.metadata.cudagen.module.k]\nsources = ['{SOURCE}']\nflags = {flags:?}\n{key}");
        let package =
            all.write_crate(kind, kind, &module, "include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/k.rs\"));")?;
        sh.copy_file(&original, &package)?;
        let _inside = sh.push_dir(&package);
        let cargo = || {
            (wine.run("cargo".as_ref()).arg("build"))
                .env("CUDAGEN_ARCH", ARCHITECTURE)
                .env("CUDAGEN_CACHE_DIR", on_drive(&package.with_extension("cache")))
                .env("CARGO_TARGET_DIR", on_drive(&all.folder.join("target")))
        };
        seconds(cargo())?;
        Edit::InBody(KERNEL, NAP).apply(sh, &package.join(SOURCE))?;
        let edited = seconds(cargo())?;
        let nvcc = wine.nvcc()?.args(&flags).args(["--use-local-env", option, SOURCE]);
        let plain = seconds(nvcc.arg(format!("-arch=sm_{ARCHITECTURE}")))?;
        print_row(&format!("windows/{kind}"), edited, Some(GOAL), &[(Tool::Nvcc, plain)]);
    }
    Ok(())
}
