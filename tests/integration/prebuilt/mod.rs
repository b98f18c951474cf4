//! Prebuilt packs: making them, and which builds take them.

mod differential;
mod downloads;
mod machines;

use crate::support::{CUDARC, Output, ROOT, Run, Space, assert_has, toolkit};
use serde_json::Value;
use std::process::Command;

const KERNEL: &str = "#include <lib.h>\nextern \"C\" __global__ void fill(int* p) { *p = VALUE; }";

/// A package with one `fatbin` module and a pack of it for these architectures.
fn with_pack(keys: &str, arch: &str) -> Space {
    let manifest =
        format!("[@]\n{keys}\n[@.module.k]\nsources = ['cuda']\ninclude = ['first', 'inc']\nlauncher = 'none'");
    let space = Space::new().package(&manifest, "fn main() {}");
    space.write("cuda/k.cu", KERNEL).write("inc/lib.h", "#define VALUE 1").write("first/other.h", "");
    space.cudagen(&format!("prebuild --arch {arch}")).succeeds();
    space
}

fn index(space: &Space) -> Value {
    serde_json::from_str(&space.read("prebuilt/index.json")).unwrap()
}

fn edit_index(space: &Space, change: impl FnOnce(&mut Value)) {
    let mut index = index(space);
    change(&mut index);
    space.write("prebuilt/index.json", &index.to_string());
}

/// Takes out of the index what the second release did not write.
fn as_first_format(space: &Space) {
    edit_index(space, |index| {
        index["format"] = 1.into();
        for pack in index["packs"].as_array_mut().unwrap() {
            pack.as_object_mut().unwrap().retain(|field, _| field != "format" && field != "conditions");
        }
        for inputs in index["inputs"].as_array_mut().unwrap() {
            inputs.as_object_mut().unwrap().remove("searches");
        }
    });
}

/// The build script with what Cargo says of the package, which a pack of host code records.
fn script(space: &Space, out: &str) -> Command {
    let mut script = space.script(out);
    script.env("CARGO_PKG_NAME", space.read("Cargo.toml").split('"').nth(1).unwrap()).env("CARGO_PKG_VERSION", "0.0.0");
    script
}

/// The build script on a machine with no toolkit and no libclang.
fn as_user(space: &Space) -> Command {
    let mut script = space.without_toolkit(space.script("out"));
    script.env("LIBCLANG_PATH", &space.root);
    script
}

#[test]
fn a_user_with_no_toolkit_builds_every_kind_of_module_from_the_published_crate() {
    let modules = "[@.module.k]\nsources = ['k.cu']\n[@.module.text]\nkind = 'ptx'\nsources = ['k.cu']\n\
        [@.module.fast]\nkind = 'static'\nsources = ['ops.cu']\nrequires = '>=90'\ndefines = { N = 1 }\nrdc = true\n\
        [@.module.plain]\nkind = 'static'\nsources = ['ops.cu']\ndefines = { N = 2 }\ncudart = 'shared'\n\
        [@.module.project]\nkind = 'cmake'\ndir = 'project'\ntargets = ['lib']\nheaders = ['project/lib.h']";
    let main = r#"module!(k); module!(text); module!(fast); module!(plain); module!(project);
        fn main() { unsafe {
            #[cfg(cudagen_fast)]
            print!("{} ", fast::run());
            print!("{} {} {:?} {:?}", plain::run(), project::length(), k::ARCHITECTURES, text::ARCHITECTURES);
            let context = cudarc::driver::CudaContext::new(0).unwrap();
            k::Kernels::load(&context).unwrap().nothing(&context.default_stream(), k::Launch::for_elements(1)).unwrap();
        } }"#;
    let space = Space::new().package(&format!("[dependencies]\n{CUDARC}\n{modules}"), main);
    space.write("k.cu", "extern \"C\" __global__ void nothing() {}");
    space.write("ops.cu", "extern \"C\" int run() { return cudaGetErrorString(cudaSuccess) ? N : 0; }");
    let project = "cmake_minimum_required(VERSION 3.18)\nproject(p CXX CUDA)\nadd_library(lib STATIC lib.cu)\n\
        target_link_options(lib INTERFACE LINKER:-rpath-link,/authors/lib LINKER:--rpath-link=/authors/lib64)";
    space
        .write("project/CMakeLists.txt", project)
        .write("project/lib.h", "#include <cstdint>\nextern \"C\" int length();");
    space.write(
        "project/lib.cu",
        "#include <string>\n#include \"lib.h\"\nint length() { return std::to_string(1e30).size(); }",
    );
    space.write("project/examples/unused.cpp", "");
    space.cudagen("prebuild --check").fails().says(&["module `k` has no pack"]);
    space.cudagen("prebuild --arch 80,90").succeeds().says(&["added `prebuilt = \"prebuilt\"`"]).never_says("outside");
    let packs = index(&space)["packs"].as_array().unwrap().clone();
    assert_eq!(packs.len(), 6, "the PTX module has one for each architecture");
    assert_has(&packs[0]["needs"].to_string(), &["\"libc.so.6\":\"GLIBC_2."]);

    // Cargo packages no path dependency, so the copy is made from its list of files.
    let listed = space.cargo("package --list --allow-dirty").succeeds().stdout;
    for file in listed.lines().filter(|file| space.path(file).exists() && !file.contains("examples")) {
        space.command("install").args(["-D", file, &format!("../published/{file}")]).succeeds();
    }
    let run = |arch: &str| {
        let mut cargo = space.without_toolkit(space.cargo("run"));
        // As in a runtime image, the shared runtime is there and the compiler is not.
        let libraries = [space.driver()].into_iter().chain(toolkit().library_dirs().iter().cloned());
        cargo.env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap());
        cargo.current_dir(space.outside("published")).env("CUDAGEN_ARCH", arch);
        cargo.env("STAND_IN_GPUS", "9.0").env("STAND_IN_KERNELS", "nothing:1024:").env("STAND_IN_DRIVER", "99000");
        cargo.succeeds()
    };
    let all = r#"["sm_80", "sm_90", "compute_90"]"#;
    run("90").says(&[&format!("1 2 38 {all} [\"compute_90\"]"), "launch nothing"]).never_says("warning");
    run("86").says(&[&format!("2 38 {all} [\"compute_80\"]"), "module `fast` is left out"]);

    let check = || space.without_toolkit(space.cudagen("prebuild --check"));
    if std::env::var_os("TEST_ACTIVATED").is_some() {
        check().fails().says(&["was made with CFLAGS or CXXFLAGS set"]).never_says("stale");
    } else {
        check().succeeds().says(&["prebuilt is up to date"]);
    }
    space.replace("Cargo.toml", "edition", "exclude = ['ops.cu', 'prebuilt/k-*']\nedition");
    space.write("project/examples/unused.cpp", "// CMake may read any of its files.");
    check().fails().says(&[
        "is stale: project/examples/unused.cpp has changed",
        "leaves out ops.cu",
        "leaves out prebuilt/k-",
    ]);
}

#[test]
fn any_difference_means_a_build_from_source_with_the_reason() {
    let space = with_pack("", "80,90");
    let taken = || {
        let output = as_user(&space).succeeds();
        assert!(output.says(&["taken from k-cuda"]).steps().is_empty());
        output
    };
    taken().says(&[&format!("rerun-if-changed={}\n", space.path("inc/lib.h").display())]);
    for (file, text, reason) in [
        ("inc/lib.h", "#define VALUE 2", "inc/lib.h has changed"),
        ("first/lib.h", "#define VALUE 3", "first/lib.h is new"),
        ("cuda/more.cu", "", "`sources` now has `cuda/more.cu`"),
        ("Cargo.toml", &(space.read("Cargo.toml") + "\ndefines = { A = 1 }"), "`defines` now has `-DA=1`"),
    ] {
        let old = space.path(file).exists().then(|| space.read(file));
        space.write(file, text);
        as_user(&space).fails().says(&["found no CUDA toolkit", "a toolkit is needed, because", reason]);
        space.script("out").env("CUDAGEN_PREBUILT", "require").fails().says(&[reason, "unset CUDAGEN_PREBUILT"]);
        assert!(!space.script("out").succeeds().says(&[reason, "it is built from source"]).steps().is_empty());
        match old {
            Some(old) => drop(space.write(file, &old)),
            None => std::fs::remove_file(space.path(file)).unwrap(),
        }
        taken();
    }
    for (name, value, reason) in [
        ("CUDAGEN_DEBUG", "lineinfo", "CUDAGEN_DEBUG is set, and was not for the pack (unset CUDAGEN_DEBUG)"),
        ("NVCC_APPEND_FLAGS", "-DA", "unset NVCC_APPEND_FLAGS"),
        ("CPATH", "/elsewhere", "unset CPATH"),
        ("CUDAGEN_ARCH", "75", "has no code for 75, chosen by CUDAGEN_ARCH"),
        ("CUDAGEN_ARCH", "90a", "has no code for 90a"),
        ("CUDAGEN_PREBUILT", "maybe", "use `on`, `off` or `require`"),
    ] {
        as_user(&space).env(name, value).fails().says(&[reason]);
    }
    as_user(&space).env("CUDAGEN_PREBUILT", "off").fails().says(&["or unset CUDAGEN_PREBUILT"]);
    as_user(&space).env_remove("CUDAGEN_ARCH").fails().says(&["has no code for", "as in CUDAGEN_ARCH=86"]);
    as_user(&space).env("CUDACXX", "/nowhere/nvcc -DA").fails().says(&["CUDACXX"]);
    space.script("out").env("CUDAGEN_ARCH", "75").succeeds().says(&["built from source"]);

    // A new pack replaces those that it covers, and the stale ones go.
    let files = || {
        let packs = index(&space)["packs"].as_array().unwrap().clone();
        Vec::from_iter(packs.iter().map(|pack| pack["architectures"].as_str().unwrap().to_owned()))
    };
    space.cudagen("prebuild --arch 75").succeeds();
    assert_eq!(files(), ["sm_75, compute_75", "sm_80, sm_90, compute_90"]);
    space.cudagen("prebuild --check --arch 75,86,90").succeeds();
    space.script("out").env("CUDAGEN_ARCH", "75").succeeds().says(&["taken from k-cuda"]);
    space.write("inc/lib.h", "#define VALUE 2");
    space.cudagen("prebuild --check").fails().says(&["is stale: inc/lib.h has changed", "prebuild --arch 80,90`"]);
    space.cudagen("prebuild --arch 75,80").succeeds().says(&["dropped the pack of `k`", "prebuild --arch 80,90`"]);
    assert_eq!(files(), ["sm_75, sm_80, compute_80"]);
    space.cudagen("prebuild --check --arch 75,86,90").fails().says(&["module `k` has no pack for 90"]);
    space.replace("Cargo.toml", "module.k]", "module.renamed]");
    space.cudagen("prebuild --arch 75").succeeds().says(&["module `k` is gone"]);
    assert_eq!(space.path("prebuilt").read_dir().unwrap().count(), 2);
}

#[test]
fn a_header_from_outside_the_package_is_compared_and_fails_the_check() {
    let space = Space::new().package("[@.module.k]\nsources = ['k.cu']\nlauncher = 'none'", "fn main() {}");
    space.replace("Cargo.toml", "edition", "version = '1.0.0'\nedition");
    space.write("k.cu", KERNEL).write("../shared/lib.h", "#define VALUE 1");
    let with_folder = |mut command: Command| {
        command.env("CPATH", space.outside("shared"));
        command
    };
    with_folder(space.cudagen("prebuild --arch 90")).succeeds();
    with_folder(as_user(&space)).succeeds().says(&["taken from k-cuda"]);
    as_user(&space).fails().says(&["CPATH was set for the pack"]);
    let faults = ["shared/lib.h outside the package", "each pack of `k` was made with CPATH set"];
    with_folder(space.cudagen("prebuild --check")).fails().says(&faults);
    space.write("../shared/lib.h", "#define VALUE 2");
    with_folder(as_user(&space)).fails().says(&["shared/lib.h has changed"]);
}

#[test]
fn the_newest_pack_that_the_driver_runs_is_taken() {
    let space = with_pack("", "90");
    // The same file stands for three toolkits' packs.
    let original = index(&space)["packs"][0].clone();
    edit_index(&space, |index| {
        let copy = |version: &str| {
            let mut pack = original.clone();
            (pack["cuda"], pack["file"]) = (version.into(), format!("{version}.pack").into());
            let folder = space.path("prebuilt");
            std::fs::copy(folder.join(original["file"].as_str().unwrap()), folder.join(format!("{version}.pack")))
                .unwrap();
            pack
        };
        index["packs"] = ["12.8", "13.0", "12.4"].map(copy).into_iter().collect();
    });
    let with_driver = |version: &str| {
        let mut script = as_user(&space);
        script.env("LD_LIBRARY_PATH", space.driver()).env("STAND_IN_DRIVER", version).env("STAND_IN_GPUS", "9.0");
        script.env_remove("CUDAGEN_ARCH").env_remove("CUDA_VISIBLE_DEVICES");
        script
    };
    with_driver("13020").succeeds().says(&["taken from 13.0.pack"]);
    with_driver("12060").succeeds().says(&["taken from 12.8.pack"]);
    with_driver("11080").fails().says(&["the pack is from CUDA 12.8, and the driver supports only CUDA 11.8"]);
    as_user(&space).succeeds().says(&["taken from 12.4.pack"]);
    with_driver("13020").env("STAND_IN_GPUS", "10.0").succeeds().says(&["is prebuilt, though"]);
    // The toolkit does not know this GPU, and machine code alone does not serve it.
    edit_index(&space, |index| index["packs"][1]["architectures"] = "sm_90".into());
    with_driver("13020").env("STAND_IN_GPUS", "20.0").succeeds().says(&["taken from 12.8.pack", "PTX for 200"]);

    edit_index(&space, |index| index["packs"].as_array_mut().unwrap().truncate(1));
    for (field, value, reason) in [
        ("needs", serde_json::json!({ "libc.so.6": "GLIBC_9.9" }), "it needs GLIBC_9.9, and "),
        ("needs", serde_json::json!({ "libcublas.so.99": "" }), "it needs libcublas.so.99"),
        ("target", "riscv64gc-unknown-linux-gnu".into(), "there is none for "),
        ("supported", "".into(), "index.json: it is damaged"),
        ("file", "../12.8.pack".into(), "index.json: it is damaged"),
    ] {
        edit_index(&space, |index| index["packs"][0][field] = value);
        as_user(&space).fails().says(&[reason]);
    }
    edit_index(&space, |index| index["format"] = 3.into());
    as_user(&space).fails().says(&["it has format 3", "cargo update"]);
}

#[test]
fn what_would_not_run_elsewhere_gets_no_pack_and_a_large_crate_a_warning() {
    let module = "[@.module.ops]\nkind = 'static'\nsources = ['ops.cpp']\nbind = false\n";
    let space = Space::new().package(&format!("{module}host-flags = ['-march=native']"), "fn main() {}");
    space.write("ops.cpp", "#include <omp.h>\nextern \"C\" int threads() { return omp_get_max_threads(); }");
    space.cudagen("prebuild").fails().says(&["`-march=native`, so it may not run on another processor"]);
    assert!(!space.path("prebuilt").exists());

    space.manifest(&format!("{module}host-flags = ['-fopenmp']\ncudart = 'none'"));
    std::fs::File::create(space.path("data")).unwrap().set_len(50 << 20).unwrap();
    space
        .cudagen("prebuild")
        .env("CXXFLAGS", "-pipe")
        .succeeds()
        .says(&["the registry takes 10 MB", "made with CXXFLAGS set"]);
    assert_has(&index(&space)["packs"][0]["needs"].to_string(), &["\"libgomp.so.1\":\"OMP_1.0\""]);
    space.main(r#"unsafe extern "C" { safe fn threads() -> i32; } fn main() { assert!(threads() > 0) }"#);
    space.without_toolkit(space.cargo("run")).env("CXXFLAGS", "-pipe").succeeds();
    space.cudagen("prebuild").succeeds().never_says("dropped");
    assert_eq!(index(&space)["packs"].as_array().unwrap().len(), 2, "a pack for other variables stays");
}

/// The package that the second release stored, with a cudagen that lacks bindgen.
fn stored_package() -> Space {
    let space = Space::new().package("", "");
    space.fixture("stored/0.2.0/.", ".").main(&space.read("main.rs"));
    let name = space.read("Cargo.toml").split('"').nth(1).unwrap().to_owned();
    space.manifest(&format!("[dependencies]\n{CUDARC}\n{}", space.read("modules.toml"))).replace(
        "Cargo.toml",
        &name,
        "stored",
    );
    let without_bindgen = format!("cudagen = {{ path = {ROOT:?}, default-features = false }}");
    space.replace("Cargo.toml", &format!("cudagen.path = {ROOT:?}"), &without_bindgen);
    space
}

fn run_stored(space: &Space, command: &mut Command) -> Output {
    command.env("LD_LIBRARY_PATH", space.driver()).env("STAND_IN_GPUS", "9.0").env("STAND_IN_DRIVER", "99000");
    let output = command.env("STAND_IN_KERNELS", "*:1024:8,8").succeeds();
    output.says(&["launch ", "6 5 128"]);
    output
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the stored packs are for x86-64")]
fn the_second_releases_packs_serve_a_build_without_bindgen_or_a_toolkit() {
    let space = stored_package();
    run_stored(&space, &mut space.without_toolkit(space.cargo("run"))).never_says("warning");
    // Where there is a toolkit, the kernels get today's launch code, and the committed bindings serve that build.
    let output = run_stored(&space, &mut space.cargo("run"));
    output.says(&["module `k` can take no prebuilt pack"]);
    run_stored(&space, space.cargo("run").env("CUDAGEN_PREBUILT", "off")).never_says("warning");
}
