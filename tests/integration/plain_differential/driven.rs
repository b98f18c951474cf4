//! A driven project, built again after each step, against a fresh build by CMake alone.

use super::{ABSENT, Dimension, Kind, Walk, file, part, setting, update, variable};
use crate::support::{Run, Space, cmakes, run_linked, toolkit};
use std::path::{Path, PathBuf};

const PROJECT: &str = r#"cmake_minimum_required(VERSION 3.18...4.0)
project(p C CXX)
add_custom_command(OUTPUT made.h COMMAND cp ${CMAKE_SOURCE_DIR}/../outside/made.txt made.h DEPENDS ../outside/made.txt)
file(GLOB parts parts/*.c)
add_library(below STATIC below.c ${parts})
add_library(ops ops.cpp made.h)
target_include_directories(ops PRIVATE early ../outside/late ${CMAKE_BINARY_DIR})
target_compile_definitions(ops PRIVATE "DATA=\"${CMAKE_SOURCE_DIR}/data\"")
target_link_libraries(ops PRIVATE below)
add_executable(show EXCLUDE_FROM_ALL show.c)
target_link_libraries(show PRIVATE ops)
"#;

/// It reports each macro's value, or the macro's name where there is none.
const SOURCE: &str = r#"#include <found.h>
#include <made.h>
#include <stdio.h>
#define QUOTED(...) #__VA_ARGS__
#define TEXT(...) QUOTED(__VA_ARGS__)
#if __has_include(<asked.h>)
#define ASKED 1
#endif
asm(".pushsection .rodata\ndata: .incbin \"" DATA "\"\n.byte 0\n.popsection");
extern "C" __attribute__((visibility("hidden"))) const char data[];
extern "C" const char *below(), *in_cuda();
#ifndef HAS_CUDA
#define in_cuda() ""
#endif
extern "C" const char* report() {
  static char text[999];
  snprintf(text, sizeof text, "%s %s %s %s", below(), in_cuda(), data,
           TEXT(FOUND MADE ASKED PREFIX OPTION TOOLCHAIN AMBIENT OWN READ NDEBUG __OPTIMIZE__ __cplusplus _OPENMP));
  return text;
}
"#;
const SMALL_SOURCE: &str = "#define QUOTED(...) #__VA_ARGS__\n#define TEXT(...) QUOTED(__VA_ARGS__)\n\
                            const char* NAME(void) { return TEXT(TOOLCHAIN AMBIENT OWN PART NDEBUG); }\n";
const CALL: &str =
    "{ unsafe extern \"C\" { fn report() -> *const std::ffi::c_char; } std::ffi::CStr::from_ptr(report()) }";

#[rustfmt::skip]
const FOR_HOST: &[Dimension] = &[
    file("outside/late/found.h", &["#define FOUND 1", "#define FOUND 2", "#error broken"]),
    file("native/early/found.h", &[ABSENT, "#define FOUND 3"]),
    file("native/early/asked.h", &[ABSENT, "\n"]),
    file("outside/made.txt", &["#define MADE 1", "#define MADE 2"]),
    file("outside/deep/prefix.h", &["#define PREFIX 1", "#define PREFIX 2", "#define PREFIX 3"]),
    file("native/data", &["one", "two"]),
    file("native/read.txt", &["1", "2"]),
    file("native/parts/part.c", &[ABSENT, "int part;"]),
    file("outside/site.cmake", &[
        "set(CMAKE_C_FLAGS_INIT -DTOOLCHAIN=1)\nset(CMAKE_CXX_FLAGS_INIT -DTOOLCHAIN=2)\nset(CMAKE_CUDA_FLAGS_INIT -DTOOLCHAIN=3)",
        "set(CMAKE_CXX_FLAGS -DTOOLCHAIN=4 CACHE STRING \"\")",
        "set(CMAKE_CXX_FLAGS_RELEASE_INIT -DTOOLCHAIN=5)\nadd_compile_definitions(OWN=9)",
        "set(CMAKE_C_COMPILER clang)\nset(CMAKE_CXX_COMPILER clang++)",
    ]),
    variable("CFLAGS", &[ABSENT, "-DAMBIENT=1"]),
    variable("CXXFLAGS", &[ABSENT, "-DAMBIENT=2", "-DAMBIENT=3 -Wall"]),
    variable("CPATH", &[ABSENT, "@/outside/deep"]),
    variable("FOR_THE_PROJECT", &[ABSENT, "1", "2"]),
    // Any change of these is a step in which the build folder is removed, or in which the other one is used.
    part("cleans", &["even", "odd"]),
    part("profile", &["debug", "release"]),
    part("generator", &["Unix Makefiles", "Ninja", "Ninja Multi-Config"]),
    part("keys", &["", "cache = false"]),
    part("defines", &["CMAKE_TOOLCHAIN_FILE=@/outside/site.cmake", "", "CMAKE_TOOLCHAIN_FILE:FILEPATH=../outside/site.cmake"]),
    part("defines", &["CMAKE_BUILD_TYPE=Release", "CMAKE_BUILD_TYPE=Debug", "CMAKE_BUILD_TYPE:STRING=RelWithDebInfo"]),
    part("defines", &["", "CMAKE_CXX_FLAGS=-DAMBIENT=4", "CMAKE_C_FLAGS:STRING=-DAMBIENT=5", "CMAKE_CXX_STANDARD=14"]),
    part("defines", &["", "CHOICE=3", "BUILD_SHARED_LIBS=ON", "CMAKE_UNITY_BUILD=ON"]),
    part("code", &["target_precompile_headers(ops PRIVATE prefix.h)", "", "target_compile_options(ops PRIVATE -include ${CMAKE_SOURCE_DIR}/prefix.h)"]),
    part("code", &[
        "set(CHOICE 1 CACHE STRING \"\")\ntarget_compile_definitions(ops PRIVATE OPTION=${CHOICE})",
        "set(CHOICE 2 CACHE STRING \"\")\ntarget_compile_definitions(ops PRIVATE OPTION=${CHOICE})",
        "target_compile_definitions(ops PRIVATE OPTION=0$ENV{FOR_THE_PROJECT})",
    ]),
    part("code", &["file(READ read.txt read)\ntarget_compile_definitions(ops PRIVATE READ=${read})", ""]),
    part("code", &["list(LENGTH parts count)\ntarget_compile_definitions(below PRIVATE PART=${count})", ""]),
    part("code", &[
        "", "target_compile_definitions(below PUBLIC OWN=$<CONFIG>)", "string(APPEND CMAKE_CXX_FLAGS \" -DOWN=2\")",
        "set_source_files_properties(ops.cpp PROPERTIES COMPILE_OPTIONS -fopenmp-simd)",
    ]),
];

#[rustfmt::skip]
const FOR_CUDA: &[Dimension] = &[
    part("code", &[
        "enable_language(CUDA)\ntarget_sources(ops PRIVATE k.cu)\ntarget_compile_definitions(ops PRIVATE HAS_CUDA)\n\
         set_source_files_properties(k.cu PROPERTIES SKIP_PRECOMPILE_HEADERS ON)",
        "",
    ]),
    part("defines", &["", "CMAKE_CUDA_SEPARABLE_COMPILATION=ON", "CMAKE_CUDA_FLAGS=-DAMBIENT=6"]),
    variable("CUDAFLAGS", &[ABSENT, "-DAMBIENT=7"]),
];

#[test]
fn a_driven_project_agrees_with_plain_cmake() {
    for (index, (cmake, _)) in cmakes().iter().enumerate() {
        compare(cmake, Walk::new(&format!("cmake {index}"), &[FOR_HOST]), 3);
    }
}

#[test]
#[ignore = "slow: a long walk"]
fn a_driven_project_agrees_with_plain_cmake_for_long() {
    // The walk chooses the generator itself, so each CMake is needed only once.
    for (index, cmake) in cudagen_base::distinct(cmakes().into_iter().map(|(cmake, _)| cmake)).iter().enumerate() {
        compare(cmake, Walk::new(&format!("cmake {index}"), &[FOR_HOST]), setting("PLAIN_STEPS", 60));
    }
}

#[test]
#[ignore = "slow: a long walk"]
fn a_driven_cuda_project_agrees_with_plain_cmake_for_long() {
    let (cmake, _) = cmakes().pop().unwrap();
    compare(&cmake, Walk::new("cuda", &[FOR_HOST, FOR_CUDA]), setting("PLAIN_STEPS", 15));
}

/// What makes Cargo run a build script again, and what the program printed after its last run.
struct LastRun {
    watched: Vec<PathBuf>,
    watched_variables: Vec<(String, Option<String>)>,
    report: String,
}

fn compare(cmake: &Path, mut walk: Walk, steps: usize) {
    let space = Space::new().package("", "");
    space.write("native/ops.cpp", SOURCE).write("native/prefix.h", "#include \"../outside/deep/prefix.h\"");
    space.write("native/below.c", &SMALL_SOURCE.replace("NAME", "below")).write("native/early/other.h", "");
    let kernel = "__global__ void k() {}\nextern \"C\" const char* in_cuda(void);\n";
    space.write("native/k.cu", &format!("{kernel}{}", SMALL_SOURCE.replace("NAME", "in_cuda")));
    space.write(
        "native/show.c",
        "#include <stdio.h>\nconst char* report(void);\nint main(void) { printf(\"%s\", report()); }",
    );
    let top = space.root.display().to_string();
    let mut last: Option<LastRun> = None;
    let mut last_manifest = String::new();
    let mut last_cleans = walk.parts("cleans")[0];
    let mut last_profile = walk.parts("profile")[0];
    for step in 0..steps + 2 {
        let profile = walk.parts("profile")[0];
        if walk.parts("cleans")[0] != last_cleans {
            for out in ["debug", "release"] {
                let _ = std::fs::remove_dir_all(space.outside(out));
            }
            last_cleans = walk.parts("cleans")[0];
            last = None;
        }
        if profile != last_profile {
            last_profile = profile;
            last = None;
        }
        let defines = Vec::from_iter(walk.parts("defines").iter().map(|define| define.replace('@', &top)));
        let variables = walk.variables(&top);
        let mut touched = walk.write_files(&space, ".");
        touched.extend(update(&space, "native/CMakeLists.txt", &(PROJECT.to_owned() + &walk.parts("code").join("\n"))));
        let manifest = manifest(&walk, &defines);
        if manifest != last_manifest {
            space.manifest(&manifest);
            touched.push("Cargo.toml".into());
            last_manifest = manifest;
        }

        let value_of =
            |wanted: &str| variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.clone());
        let is_fresh = |last: &LastRun| {
            !touched.iter().any(|name| last.watched.iter().any(|watched| space.path(name).starts_with(watched)))
                && last.watched_variables.iter().all(|(name, value)| value_of(name) == *value)
        };
        last = last.filter(is_fresh).or_else(|| {
            let mut script = space.script(profile);
            script.env("PROFILE", profile);
            let output = script.env("CMAKE", cmake).envs(variables.clone()).ends_with(&[0, 1]);
            let directives = |start| output.stdout.lines().filter_map(move |line| line.strip_prefix(start));
            directives("cargo::rustc-link-lib=").next()?;
            let names = directives("cargo::rerun-if-env-changed=");
            Some(LastRun {
                watched: directives("cargo::rerun-if-changed=").map(|path| space.path(path)).collect(),
                watched_variables: names.map(|name| (name.to_owned(), value_of(name))).collect(),
                report: run_linked(&space, &output, &[], CALL).trim_matches('"').to_owned(),
            })
        });
        let expected = plain(&space, cmake, &defines, &variables);
        assert_eq!(last.as_ref().map(|last| &last.report), expected.as_ref(), "{}", walk.history);
        // Even a short walk has a clean and the other profile. Later, one of them often follows a change.
        match step {
            _ if expected.is_none() => walk.retreat(),
            0 => walk.advance(Kind::Part("cleans")),
            1 => walk.advance(Kind::Part("profile")),
            _ => {
                walk.step();
                if step % 3 == 0 {
                    walk.advance(Kind::Part("cleans"));
                }
            }
        }
    }
}

fn manifest(walk: &Walk, defines: &[String]) -> String {
    let mut text = format!(
        "[@.module.m]\nkind = 'cmake'\ndir = 'native'\ntargets = ['ops']\nbind = false\ngenerator = '{}'\n{}\n",
        walk.parts("generator")[0],
        walk.parts("keys").concat()
    );
    for (name, value) in defines.iter().filter_map(|define| define.split_once('=')) {
        text += &format!("cmake-defines.'{name}' = '{value}'\n");
    }
    text
}

/// What the program prints after a build from nothing, or `None` if that fails.
fn plain(space: &Space, cmake: &Path, defines: &[String], variables: &[(&str, String)]) -> Option<String> {
    let build = space.outside("plain");
    let _ = std::fs::remove_dir_all(&build);
    let mut configure = space.cmake(cmake, "-S native -B ../plain -G Ninja -DCMAKE_POSITION_INDEPENDENT_CODE=ON");
    configure.args(defines.iter().map(|define| format!("-D{define}"))).arg("-DCMAKE_CUDA_ARCHITECTURES=90");
    configure.env("CUDACXX", toolkit().nvcc());
    for mut command in [configure, space.cmake(cmake, "--build ../plain --target show")] {
        command.envs(variables.iter().cloned()).output().unwrap().status.success().then_some(())?;
    }
    Some(space.command(build.join("show")).succeeds().stdout)
}
