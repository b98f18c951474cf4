//! Real outside projects and toolkits. Run them with `cargo xtask test --slow`.

use crate::support::{ROOT, Run, Space, cmakes, images};

fn provided(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run `cargo xtask test --slow`"))
}

#[test]
#[ignore = "slow: compiles all of ggml's CUDA back end"]
fn ggml_links_with_no_hand_written_link_line() {
    let ggml = format!("{}/whisper.cpp", provided("WHISPER_DIR"));
    let module = "[@.module.ggml]\nkind = 'cmake'\ndir = 'whisper.cpp'\ntargets = ['ggml']\nheaders = ['whisper.cpp/ggml/include/ggml-cuda.h']\n\
                  cmake-defines = { GGML_CUDA = true, GGML_CUDA_NO_VMM = true, GGML_CUDA_FA = false, BUILD_SHARED_LIBS = false, \
                  WHISPER_BUILD_TESTS = false, WHISPER_BUILD_EXAMPLES = false }";
    let main = r#"module!(ggml);
        fn main() { unsafe {
            let name = std::ffi::CStr::from_ptr(ggml::ggml_backend_reg_name(ggml::ggml_backend_reg_get(0)));
            print!("{name:?} {}", ggml::ggml_backend_cuda_get_device_count());
        } }"#;
    let space = Space::new().package(module, main);
    space.command("cp").args(["-r", &ggml, "."]).succeeds();
    // In a target folder of its own, whose lock no other test has to wait for.
    let run = space.cargo("run").env("CUDAGEN_ARCH", "90-real").env("CARGO_TARGET_DIR", space.path("target")).succeeds();
    assert_eq!(run.stdout, "\"CUDA\" 0");
    assert_eq!(images(&space.path("target/debug").join(space.program().file_name().unwrap())), "sm_90");
}

#[test]
#[ignore = "slow: needs a toolkit from conda-forge"]
fn a_conda_toolkit_serves_both_directions() {
    let (toolkit, space) = (provided("CONDA_TOOLKIT"), crate::cmake_driven::engine());
    space.cudagen("new app --name conda-app --template cmake-app").succeeds();
    std::fs::copy(format!("{ROOT}/Cargo.lock"), space.path("app/rust/Cargo.lock")).unwrap();
    for (index, (cmake, generator)) in cmakes().iter().enumerate() {
        let variables =
            [("CUDAGEN_TOOLKIT", toolkit.as_str()), ("CUDAGEN_ARCH", "70;90a"), ("CMAKE_GENERATOR", generator)];
        assert_eq!(space.cargo("run").envs(variables).env("CMAKE", cmake).succeeds().stdout, "123 4 7 0");
        assert_eq!(images(&space.program()), "sm_70 sm_90a");
        space.cmake(cmake, &format!("-S app -B build{index} -DCMAKE_BUILD_TYPE=Debug")).envs(variables).succeeds();
        space.cmake(cmake, &format!("--build build{index}")).succeeds();
        assert_eq!(images(&space.path(&format!("build{index}/conda-app"))), "sm_70 sm_90a compute_70");
    }
}

#[test]
#[ignore = "slow: needs Corrosion from conda-forge"]
fn the_documented_lines_serve_corrosion() {
    let space = Space::new();
    space.cudagen("new . --name corroded --template cmake-app").succeeds();
    std::fs::copy(format!("{ROOT}/Cargo.lock"), space.path("rust/Cargo.lock")).unwrap();
    space.replace(
        "rust/Cargo.toml",
        "[build-dependencies]",
        "[lib]\nname = \"core_part\"\ncrate-type = [\"staticlib\"]\n[build-dependencies]",
    );
    let manual = include_str!("../../docs/cmake.md");
    let lines =
        manual.split_once("## With Corrosion").unwrap().1.split("```").nth(1).unwrap().trim_start_matches("cmake");
    space.replace(
        "CMakeLists.txt",
        "cudagen_add_crate(rust_part MANIFEST rust/Cargo.toml)",
        &format!("find_package(Corrosion REQUIRED){lines}"),
    );
    space.replace("CMakeLists.txt", "rust_part", "core_part");
    let (cmake, _) = cmakes().pop().unwrap();
    let options =
        format!("-S . -B build -DCorrosion_ROOT={} -DCMAKE_CUDA_ARCHITECTURES=86-real", provided("CONDA_TOOLKIT"));
    space.cmake(&cmake, &options).succeeds();
    space.cmake(&cmake, "--build build").succeeds();
    assert_eq!(images(&space.path("build/corroded")), "sm_86");
}
