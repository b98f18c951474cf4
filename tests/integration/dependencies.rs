//! Header-only dependencies, and packages whose CUDA part is optional.

use crate::network::commit_all;
use crate::support::{EMPTY_KERNEL, Run, Space, toolkit};

#[test]
fn a_git_dependency_is_fetched_by_the_command_or_by_a_build_that_may() {
    let space = Space::new().package("", "");
    let commit =
        |name: &str| commit_all(space.write("up stream/include/lib.h", &format!("#define NAME {name}")), "up stream");
    let first = commit("first");
    commit("second");
    space.write("cuda/k.cu", "#include <lib.h>\nextern \"C\" __global__ void NAME() {}");
    let build = |place: &str| {
        space.manifest(&format!("[@.dependencies]\nmy-lib = {{ {place} }}\n[@.module.k]\nsources = ['cuda']"));
        space.script("out")
    };
    let kernel = || space.served("out").into_keys().collect::<String>();
    let pinned = format!("git = 'file://{}', rev = '{first}'", space.path("up stream").display());

    build(&pinned).fails().says(&["dependency `my-lib`", "run `cargo cudagen fetch 'file://", "CUDAGEN_DEP_MY_LIB"]);
    let without_command = build(&pinned).env("PATH", "/usr/bin:/bin").fails();
    without_command.says(&["to get `cargo cudagen`, run `cargo install --path", "--features cli`"]);
    let download = format!("{pinned}, download = true");
    for variable in ["CUDAGEN_OFFLINE", "CARGO_NET_OFFLINE"] {
        build(&download).env(variable, "true").fails().says(&[&format!("{variable} is set"), "`cargo cudagen fetch"]);
    }
    build(&download).env("CUDAGEN_CACHE_DIR", "/dev/null/cache").succeeds();
    assert_eq!(kernel(), "first");
    std::fs::remove_dir_all(space.outside("out/cudagen-downloads")).unwrap();
    build(&download).succeeds();
    assert_eq!(kernel(), "first");
    std::fs::remove_dir_all(space.outside("cache/git")).unwrap();

    // The command finds the dependency from a package that only depends on this one.
    let name = space.read("Cargo.toml").split('"').nth(1).unwrap().to_owned();
    let user = format!("[package]\nname = 'user'\n[workspace]\n[dependencies]\n{name}.path = '../project'");
    space.write("src/lib.rs", "").write("../user/Cargo.toml", &user).write("../user/src/lib.rs", "");
    space.write("../user/Cargo.lock", &space.read("Cargo.lock"));
    // The settings are those of the folder in which Cargo was started, and not the dependency's own.
    space.write("../user/.cargo/config.toml", "net.offline = true").write(".cargo/config.toml", "net.offline = false");
    let mut check = space.cargo("check");
    check.current_dir(space.outside("user")).fails().says(&["user/.cargo/config.toml is set"]);
    std::fs::remove_dir_all(space.outside("user/.cargo")).unwrap();
    space.cudagen("fetch").current_dir(space.outside("user")).succeeds().says(&[&first]);
    space.cudagen("cache clean").succeeds();
    build(&pinned).succeeds();
    assert_eq!(kernel(), "first");
    build(&pinned).env("CUDAGEN_DEP_MY_LIB", space.path("up stream")).succeeds();
    assert_eq!(kernel(), "second");
    build("path = 'up stream', include = ['include']").succeeds();
    build("path = 'up stream', include = ['inc']").fails().says(&["no headers in up stream/inc"]);
    build("git = 'x', rev = 'v1.0'").fails().says(&["not a commit's whole hash"]);

    let unknown = "1".repeat(40);
    space
        .cudagen(&format!("fetch 'file://{}' {unknown}", space.path("up stream").display()))
        .fails()
        .says(&["has no commit"]);
    assert_eq!(std::fs::read_dir(space.outside("cache/git")).unwrap().count(), 2, "only a commit and its receipt");
}

#[test]
fn an_optional_module_is_built_as_soon_as_there_is_a_toolkit() {
    let main = "module!(k); fn main() { print!(\"{} {}\", k::AVAILABLE, cfg!(cudagen_k)) }";
    let space = Space::new().package("[@.module.k]\nsources = ['cuda']\nlauncher = 'none'\noptional = true", main);
    space.write("cuda/k.cu", EMPTY_KERNEL);
    let run = || space.without_toolkit(space.cargo("run"));
    let falls_back = || assert_eq!(run().succeeds().says(&["no CUDA toolkit was found"]).stdout, "false false");
    falls_back();
    run().succeeds().never_says("Compiling");
    assert_eq!(run().env("CUDA_HOME", toolkit().root()).succeeds().stdout, "true true");
    falls_back();
    let path = format!("{}:{}", toolkit().nvcc().with_file_name("").display(), std::env::var("PATH").unwrap());
    assert_eq!(run().env("PATH", path).succeeds().stdout, "true true");
    run().env("CUDAGEN_TOOLKIT", "/nowhere").fails().says(&["there is no nvcc there"]);
    falls_back();
    space.nvcc("root/usr/local/cuda/bin/nvcc", "");
    assert_eq!(run().succeeds().stdout, "true true");
    std::fs::remove_dir_all(space.outside("root/usr/local/cuda")).unwrap();
    falls_back();
    space.nvcc("home/toolkits/13.0/bin/nvcc", "");
    assert_eq!(run().succeeds().stdout, "true true");

    space.write(
        "build.rs",
        "fn main() { assert!(cudagen::detect().unwrap_err().is_toolkit_missing() && !cudagen::is_skipped()) }",
    );
    space.main("fn main() {}").manifest("[@]\ncuda = '>=99'");
    run().succeeds();
}
