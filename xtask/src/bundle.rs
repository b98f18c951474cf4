//! `cargo xtask gpu-bundle`

use crate::setup::Workspace;
use anyhow::{Result, ensure};
use std::path::Path;
use xshell::cmd;

pub fn run(workspace: &Workspace, arch: &str) -> Result<()> {
    let Workspace { sh, root, target, .. } = workspace;
    workspace.use_tested_toolkit()?;
    let bundle = target.join("gpu-bundle");
    sh.remove_path(&bundle)?;

    let passing = bundle.join("passing");
    let failing = bundle.join("failing");
    build(workspace, &root.join("tests/gpu"), &[("CUDAGEN_ARCH", arch)], &passing)?;
    build(workspace, &root.join("examples"), &[("CUDAGEN_ARCH", arch)], &passing)?;
    cmd!(sh, "cp -r {root}/tests/gpu/pytorch {bundle}").run()?;
    sh.copy_file(root.join("examples/pytorch/check.py"), bundle.join("pytorch"))?;
    sh.copy_file(workspace.projects_target().join("release/libswiglu.so"), bundle.join("pytorch/swiglu.so"))?;
    for template in ["kernel", "static", "cmake"] {
        let project = workspace.scaffold(&format!("template-{template}"), template)?;
        build(workspace, &project, &[("CUDAGEN_ARCH", arch)], &passing)?;
    }

    let app = workspace.scaffold("template-cmake-app", "cmake-app")?;
    let command = &workspace.command;
    sh.copy_file(root.join("Cargo.lock"), app.join("rust"))?;
    cmd!(sh, "cmake -S {app} -B {app}/build -DCUDAGEN_EXECUTABLE={command}").env("CUDAGEN_ARCH", arch).run()?;
    cmd!(sh, "cmake --build {app}/build").env("CARGO_TARGET_DIR", workspace.projects_target()).run()?;
    cmd!(sh, "strip -o {passing}/template-cmake-app {app}/build/template-cmake-app").run()?;

    // The module at work on the GPU's own machine, with that machine's CMake and nvcc.
    cmd!(sh, "cp -r {root}/tests/gpu/cmake-native {root}/tests/gpu/any-build {bundle}").run()?;
    cmd!(sh, "strip -o {bundle}/cargo-cudagen {command}").run()?;

    build_from_packs(workspace, arch, &passing)?;
    build_older_code(workspace, &passing)?;
    build_edited(workspace, arch, &passing)?;
    build_edited_objects(workspace, arch, &bundle.join("edited-objects"))?;

    // Programs that cannot load, to see what they say about it.
    build(workspace, &workspace.scaffold("other-gpu", "kernel")?, &[("CUDAGEN_ARCH", "75-real")], &failing)?;
    let newest = workspace.newest_toolkit()?.display().to_string();
    let settings = [("CUDAGEN_ARCH", "75-virtual"), ("CUDAGEN_TOOLKIT", &newest)];
    build(workspace, &workspace.scaffold("newer-ptx", "kernel")?, &settings, &failing)?;

    let tile = workspace.scaffold("tile", "kernel")?;
    sh.copy_file(root.join("tests/gpu/tile/main.rs"), tile.join("src"))?;
    sh.copy_file(root.join("tests/gpu/tile/kernels.cu"), tile.join("kernels/saxpy.cu"))?;
    let keys = "\nstd = 'c++20'\nflags = ['--enable-tile']\ninstances.add_to_tiles.WIDTH = 256\nsources =";
    sh.write_file(tile.join("Cargo.toml"), sh.read_file(tile.join("Cargo.toml"))?.replace("\nsources =", keys))?;
    build(workspace, &tile, &[("CUDAGEN_ARCH", arch), ("CUDAGEN_TOOLKIT", &newest)], &passing)?;

    // A kernel that writes past its buffer, built as `sanitize` would build it.
    let overrun = workspace.scaffold("overrun", "kernel")?;
    let source = overrun.join("kernels/saxpy.cu");
    sh.write_file(&source, sh.read_file(&source)?.replace("y[i] =", "y[i + (1 << 28)] ="))?;
    build(workspace, &overrun, &[("CUDAGEN_ARCH", arch), ("CUDAGEN_DEBUG", "lineinfo")], &failing)?;

    sh.copy_file(root.join("tests/gpu/run.sh"), &bundle)?;
    println!("Copy {} to a machine with a GPU, and run its run.sh.", bundle.display());
    Ok(())
}

pub fn run_for_edited_objects(workspace: &Workspace, arch: &str) -> Result<()> {
    workspace.use_tested_toolkit()?;
    let folder = workspace.target.join("gpu-bundle/edited-objects");
    workspace.sh.remove_path(&folder)?;
    build_edited_objects(workspace, arch, &folder)?;
    println!("Copy {} to a machine with a GPU, and run its run.sh.", folder.display());
    Ok(())
}

/// For each variant, a program and a shared library whose `static` module was built, and then edited twice.
fn build_edited_objects(workspace: &Workspace, arch: &str, folder: &Path) -> Result<()> {
    let Workspace { sh, root, .. } = workspace;
    let project = workspace.scaffold("edited-object", "static")?;
    let checks = root.join("tests/gpu/edited-object");
    for file in ["main.rs", "lib.rs"] {
        sh.copy_file(checks.join(file), project.join("src"))?;
    }
    // With a shared runtime, the library is unloaded from under a runtime that lives on.
    let manifest = sh.read_file(project.join("Cargo.toml"))?.replace("\nsources =", "\ncudart = 'shared'\nsources =");
    sh.write_file(project.join("Cargo.toml"), manifest + "\n[lib]\ncrate-type = ['rlib', 'cdylib']\n")?;

    for (variant, variables, split) in
        [("whole", 0, "false"), ("split", 0, "3"), ("whole-variables", 1, "false"), ("split-variables", 1, "3")]
    {
        let folder = sh.create_dir(folder.join(variant))?;
        let cache = project.join(format!("cache-{variant}"));
        let mut text = format!("#define VARIABLES {variables}\n{}", sh.read_file(checks.join("kernels.cu"))?);
        for (step, marker) in [None, Some("1 /* first edit */"), Some("1 /* second edit */")].into_iter().enumerate() {
            if let Some(marker) = marker {
                text = text.replace(marker, "5");
            }
            sh.write_file(project.join("cuda/saxpy.cu"), &text)?;
            let cargo = workspace.cargo_in(&project)?.arg("build").env("CUDAGEN_CACHE_DIR", &cache).ignore_status();
            let output =
                cargo.envs([("CUDAGEN_ARCH", arch), ("CUDAGEN_SPLIT", split), ("CUDAGEN_EXPLAIN", "1")]).output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            sh.write_file(folder.join(format!("build-{step}.log")), output.stderr)?;
        }
        let built = workspace.projects_target().join("debug");
        for file in ["edited-object", "libedited_object.so"] {
            cmd!(sh, "strip -o {folder}/{file} {built}/{file}").run()?;
        }
    }
    Ok(sh.copy_file(checks.join("run.sh"), folder)?)
}

/// A program of two crates, which are prebuilt, and then built with a toolkit that does not exist.
fn build_from_packs(workspace: &Workspace, arch: &str, folder: &Path) -> Result<()> {
    let Workspace { sh, root, command, .. } = workspace;
    let base = workspace.scaffold("base", "kernel")?;
    let app = workspace.scaffold("from-packs", "kernel")?;
    sh.remove_path(base.join("src/main.rs"))?;
    sh.write_file(base.join("src/lib.rs"), "")?;
    sh.copy_file(root.join("tests/gpu/prebuilt/app/main.rs"), app.join("src"))?;
    for (project, name, (table, key)) in [
        (&base, "base", ("[package]\n", "links = 'base'\n")),
        (&app, "app", ("[dependencies]\n", "base.path = '../base'\n")),
    ] {
        cmd!(sh, "cp -rT {root}/tests/gpu/prebuilt/{name} {project}").run()?;
        let manifest = sh.read_file(project.join("Cargo.toml"))?.replace(table, &format!("{table}{key}"));
        sh.write_file(
            project.join("Cargo.toml"),
            with_modules(&manifest, &sh.read_file(project.join("modules.toml"))?),
        )?;
        workspace.run_in(project)?.arg(command).args(["prebuild", "--release", "--arch", arch]).run()?;
    }
    build(workspace, &app, &[("CUDAGEN_ARCH", arch), ("CUDAGEN_TOOLKIT", "/nowhere")], folder)
}

/// A scaffold's manifest with other modules in place of its own.
fn with_modules(manifest: &str, modules: &str) -> String {
    let tables = manifest.split("\n\n").filter(|table| !table.contains("[package.metadata.cudagen"));
    format!("{}\n{modules}", Vec::from_iter(tables).join("\n\n"))
}

/// A program with linked device code for an older architecture than the bundle's.
fn build_older_code(workspace: &Workspace, folder: &Path) -> Result<()> {
    let Workspace { sh, root, .. } = workspace;
    let project = workspace.scaffold("older-code", "static")?;
    let checks = root.join("tests/gpu/older-code");
    sh.copy_file(checks.join("main.rs"), project.join("src"))?;
    for source in ["kernels.cu", "callee.cu"] {
        sh.copy_file(checks.join(source), project.join("cuda"))?;
    }
    let manifest = project.join("Cargo.toml");
    sh.write_file(&manifest, with_modules(&sh.read_file(&manifest)?, &sh.read_file(checks.join("modules.toml"))?))?;
    build(workspace, &project, &[("CUDAGEN_ARCH", "80")], folder)
}

/// A program whose last build compiled one kernel apart from its neighbours.
fn build_edited(workspace: &Workspace, arch: &str, folder: &Path) -> Result<()> {
    let Workspace { sh, root, .. } = workspace;
    let project = workspace.scaffold("edited", "kernel")?;
    sh.copy_file(root.join("tests/gpu/edited/main.rs"), project.join("src"))?;
    let before = sh.read_file(root.join("tests/gpu/edited/kernels.cu"))?;
    for text in [before.clone(), before.replace("1 /* edited to 5 */", "5")] {
        sh.write_file(project.join("kernels/saxpy.cu"), text)?;
        workspace.cargo_in(&project)?.arg("build").env("CUDAGEN_ARCH", arch).run()?;
    }
    let program = workspace.projects_target().join("debug/edited");
    Ok(cmd!(sh, "strip -o {folder}/edited {program}").run()?)
}

/// Puts each of a project's programs, optimised and stripped, into `folder`.
fn build(workspace: &Workspace, project: &Path, variables: &[(&str, &str)], folder: &Path) -> Result<()> {
    let cargo = workspace.cargo_in(project)?.envs(variables.iter().copied());
    let messages = cargo.args(["build", "--release", "--message-format=json-render-diagnostics"]).read()?;
    workspace.sh.create_dir(folder)?;
    for line in messages.lines() {
        if let Some(program) = serde_json::from_str::<serde_json::Value>(line)?["executable"].as_str().map(Path::new) {
            let stripped = folder.join(program.file_name().unwrap_or_default());
            cmd!(workspace.sh, "strip -o {stripped} {program}").run()?;
        }
    }
    Ok(())
}
