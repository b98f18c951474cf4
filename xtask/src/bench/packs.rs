//! A user's first build of all of candle-kernels: from packs, and from source with the crate's own cudaforge.

use super::contenders::Contenders;
use super::measure::seconds;
use crate::setup::Workspace;
use anyhow::Result;
use xshell::cmd;

/// These are the modules of the page on switching.
const MODULES: &str = r#"
[package.metadata.cudagen]
flags = ["--expt-relaxed-constexpr", "-O3", "--default-stream=per-thread"]
allow-spills = ["*"]
module.ptx = { kind = "ptx", sources = ["src/*.cu"], exclude = ["mmvq_gguf.cu"] }
module.ffi = { kind = "static", sources = ["src/mmvq_gguf.cu", "src/mmq_gguf", "src/moe"], exclude = ["moe_align.cu"] }
"#;

pub fn run(all: &Contenders) -> Result<()> {
    let Workspace { sh, root, command, .. } = all.workspace;
    let original = all.workspace.crate_source("candle-kernels")?;
    let packed = all.folder.join("packed");
    sh.create_dir(&packed)?;
    cmd!(sh, "cp -r {original}/src {packed}").run()?;
    let manifest = format!(
        "[package]\nname = 'candle-kernels'\nversion = '0.11.1'\nedition = '2021'\n[workspace]\n\
         [features]\nbindgen = ['cudagen/bindgen']\ncutile = []\n\
         [build-dependencies]\ncudagen = {{ path = {root:?}, default-features = false }}\n{MODULES}"
    );
    sh.write_file(packed.join("Cargo.toml"), manifest)?;
    sh.copy_file(root.join("templates/common/build.rs"), &packed)?;
    sh.copy_file(root.join("Cargo.lock"), &packed)?;
    sh.write_file(packed.join("src/ffi.rs"), "include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/ffi.rs\"));")?;
    let library = sh.read_file(packed.join("src/lib.rs"))?.replace("\"/ptx.rs\"", "\"/cudagen/ptx.rs\"");
    sh.write_file(packed.join("src/lib.rs"), library)?;
    let prebuild = cmd!(sh, "env -C {packed} {command} prebuild --features bindgen");
    let making = seconds(prebuild.env("CARGO_TARGET_DIR", all.workspace.projects_target()))?;
    let sizes = sh.read_dir(packed.join("prebuilt"))?.into_iter().map(|path| Ok(path.metadata()?.len()));
    let megabytes = sizes.sum::<Result<u64>>()? as f64 / 1e6;
    println!("\n`prebuild` took {making:.1} s, and its packs have {megabytes:.1} MB");

    let first_build = |dependency: &str| {
        let folder = all.folder.join("user");
        let head = "[package]\nname = 'user'\nedition = '2024'\n[workspace]\n[dependencies]";
        sh.write_file(folder.join("Cargo.toml"), format!("{head}\ncandle-kernels = {dependency}"))?;
        sh.write_file(folder.join("src/lib.rs"), "pub use candle_kernels::*;")?;
        sh.copy_file(root.join("Cargo.lock"), &folder)?;
        sh.remove_path(folder.join("target"))?;
        seconds(all.cargo("user", "fetch"))?;
        // As for any dependency from a registry: Cargo keeps incremental state only for paths.
        let build = all.cargo("user", "build --target-dir target").env("CARGO_INCREMENTAL", "0");
        seconds(build.env("CUDAGEN_PREBUILT", "require"))
    };
    let from_packs = format!("{{ path = {packed:?} }}");
    let usual = first_build(&from_packs)?;
    let forge = first_build("'=0.11.1'")?;
    println!("A first build: cudaforge {forge:.1} s, from packs {usual:.1} s ({:.2})", usual / forge);
    Ok(())
}
