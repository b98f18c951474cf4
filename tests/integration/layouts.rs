//! Toolkits and drivers as each packager lays them out, made of links to the real ones.

use crate::support::{Run, Space, toolkit};
use std::path::Path;

fn link(original: &Path, alias: &Path) {
    std::fs::create_dir_all(alias.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(original, alias).unwrap();
}

/// A toolkit whose nvcc names `include` and `lib64`, wherever they really are. All paths start beside the project.
pub fn tree(space: &Space, home: &str, include: &str, libraries: &str) {
    space.nvcc(&format!("{home}/bin/nvcc"), &format!("home={}", space.outside(home).display()));
    link(&toolkit().include_dirs()[0], &space.outside(include));
    let runtime =
        toolkit().library_dirs().iter().map(|folder| folder.join("libcudart_static.a")).find(|path| path.exists());
    link(&runtime.unwrap(), &space.outside(libraries).join("libcudart_static.a"));
}

fn library() -> Space {
    let space = Space::new().package("[@.module.ops]\nkind = 'static'\nsources = ['ops']", "");
    space.write("ops/ops.cu", "extern \"C\" void run() {}");
    space
}

#[test]
fn each_layout_is_found_and_gives_its_own_runtime() {
    for (home, include, libraries, variable) in [
        ("root/usr/lib/nvidia-cuda-toolkit", "root/usr/include", "root/usr/lib/x86_64-linux-gnu", None),
        ("root/opt/cuda", "root/opt/cuda/targets/x86_64-linux/include", "root/opt/cuda/targets/x86_64-linux/lib", None),
        ("root/usr/local/cuda-99.1", "root/usr/local/cuda-99.1/include", "root/usr/local/cuda-99.1/lib", None),
        ("store/nvcc", "store/cudart/include", "store/static/lib", Some("CUDAToolkit_ROOT")),
    ] {
        let space = library();
        tree(&space, home, include, libraries);
        // A newer one that lacks its headers must not win.
        space.nvcc(
            "root/usr/local/cuda-99.2/bin/nvcc",
            &format!("home={}", space.outside("root/usr/local/cuda-99.2").display()),
        );
        let parts = ["cudart", "nvcc", "static"].map(|part| space.outside("store").join(part).display().to_string());
        let output =
            space.without_toolkit(space.script("out")).envs(variable.map(|name| (name, parts.join(";")))).succeeds();
        output.says(&[&format!("at {} (", space.outside(home).display())]);
        let linked =
            glob::glob(&format!("{}/cudagen/ops/link/*cudart_static*", space.outside("out").display())).unwrap();
        let linked = linked.flatten().map(|path| path.read_link().unwrap()).collect::<Vec<_>>();
        assert_eq!(linked, [space.outside(libraries).join("libcudart_static.a")], "{home}");
    }
}

#[test]
fn gpus_are_found_on_wsl_nixos_and_jetson_and_with_an_old_nvidia_smi() {
    let native = |space: &Space| {
        let mut command = space.cudagen("arch native --format cmake");
        command.env("STAND_IN_GPUS", "8.7").env("PATH", space.path_with("bin")).env_remove("CUDA_VISIBLE_DEVICES");
        command
    };
    for folder in ["usr/lib/wsl/lib", "run/opengl-driver/lib", "usr/lib/aarch64-linux-gnu/tegra"] {
        let space = Space::new();
        space.tool("bin/nvidia-smi", "gpus=7.5\ncuda=99.0\nold=1");
        link(&space.driver().join("libcuda.so.1"), &space.outside("root").join(folder).join("libcuda.so.1"));
        assert_eq!(native(&space).succeeds().stdout, "87\n", "{folder}");
    }
    let space = Space::new();
    space.tool("root/usr/lib/wsl/lib/nvidia-smi", "gpus=8.9\ncuda=99.0");
    assert_eq!(native(&space).succeeds().stdout, "89\n");
}

#[test]
fn the_drivers_stub_is_linked_against_but_never_loaded() {
    let space = library();
    tree(&space, "cuda", "cuda/include", "cuda/lib64");
    link(&space.driver().join("libcuda.so"), &space.outside("cuda/lib64/stubs/libcuda.so"));
    space
        .replace("Cargo.toml", "kind =", "link = ['cuda']\nkind =")
        .main("module!(ops); fn main() { unsafe { ops::run() } }");
    space.write("ops/ops.cu", "#include <cuda.h>\nextern \"C\" void run() { cuInit(0); }");
    space.cargo("build").env("CUDAGEN_TOOLKIT", space.outside("cuda")).succeeds();
    space.command("readelf").arg("-d").arg(space.program()).succeeds().says(&["libcuda.so"]).never_says("stubs");
}
