//! Cargo drives CMake.

use crate::support::{Run, Space, cmakes, images, run_linked, skipped, toolkit};

pub const MODULE: &str = "[@.module.engine]\nkind = 'cmake'\ndir = 'native'\ntargets = ['engine::engine', 'plain']\nheaders = ['native/include/engine.h']\n";
const MAIN: &str = r#"module!(engine);
    fn main() { unsafe {
        let text = std::ffi::CStr::from_ptr(engine::engine_text()).to_string_lossy();
        print!("{} {} {} {}{text}", engine::engine_sum(), size_of::<engine::count>(), engine::from_object(), engine::ENGINE_SEEN_FROM_INSIDE);
    } }
    #[test] fn shared_libraries_load_in_tests() { assert!(unsafe { engine::engine_sum() } > 0); }"#;

pub fn engine() -> Space {
    let space = Space::in_folder("a b").package(MODULE, MAIN);
    space.fixture("engine", "native");
    space
}

#[test]
fn a_project_links_with_no_link_list_under_each_cmake() {
    let space = engine();
    let (list, expected) = match toolkit().version() >= cudagen::Version::new(12, 9) {
        true => ("80;90a;100f", "sm_80 sm_90a sm_100 compute_80"),
        false => {
            skipped("`100f`, which needs CUDA 12.9");
            // Its cuobjdump does not mark `a` in a listing.
            ("80;90a", "sm_80 sm_90 compute_80")
        }
    };
    for (cmake, generator) in cmakes() {
        let cargo = |words| {
            let mut command = space.cargo(words);
            command.env("CMAKE", &cmake).env("CMAKE_GENERATOR", generator).env("CUDAGEN_ARCH", list);
            command
        };
        space.write("native/gpu/unlisted.h", "#define FROM_HEADER 20\n");
        assert_eq!(cargo("run").succeeds().never_says("warning").stdout, "123 4 7 0", "{cmake:?} {generator}");
        assert_eq!(images(&space.program()), expected);
        space.write("native/gpu/unlisted.h", "#define FROM_HEADER 50\n");
        cargo("test").succeeds().says(&["1 passed"]);
        cargo("build").succeeds();
        assert_eq!(space.command(space.program()).env_remove("LD_LIBRARY_PATH").succeeds().stdout, "153 4 7 0");
    }
}

#[test]
fn every_change_gives_a_correct_build_and_no_change_runs_nothing() {
    let space = engine();
    let log = space.outside("log");
    let real = which::which(&cmakes()[0].0).unwrap();
    let cmake = space.tool("cmake", &format!("real={}\nlog={}\nlog-all=", real.display(), log.display()));
    let run = || space.cargo("run").env("CMAKE", &cmake).succeeds();
    assert_eq!(run().stdout, "123 4 7 0");

    // The script runs again, for a reason that is not the project's. A new link to a file is no change to it.
    std::fs::hard_link(space.path("native/gpu/unlisted.h"), space.outside("link.h")).unwrap();
    std::fs::write(&log, "").unwrap();
    space.manifest(&format!("{MODULE}# a comment"));
    run();
    assert_eq!(std::fs::read_to_string(&log).unwrap(), "");

    space.replace("native/CMakeLists.txt", "ENGINE_BASE 100", "ENGINE_BASE 200");
    assert_eq!(run().stdout, "223 4 7 0", "a default that CMake's cache would have kept");

    space
        .write("old.cpp", "int from_shared() { return 4; }")
        .command("touch")
        .args(["-d", "2001-01-01", "old.cpp"])
        .succeeds();
    std::fs::rename(space.path("old.cpp"), space.path("native/detail/loaded.cpp")).unwrap();
    assert_eq!(run().stdout, "224 4 7 0", "a file restored with an old date");

    let settings = r#"cmake-defines = { ENGINE_WIDE = true, ENGINE_OWN_ARCHITECTURES = true }
        defines = { TEXT = '" $<1:a>;${b} `c`, \"d\""' }"#;
    space.manifest(&format!("{MODULE}{settings}"));
    let changed = run();
    assert_eq!(changed.stdout, "224 8 7 0 $<1:a>;${b} `c`, \"d\"");
    changed.says(&["chooses its own architectures for `gpu` (sm_80) in place of sm_90, compute_90"]);
    assert_eq!(images(&space.program()), "sm_80");

    space.manifest(MODULE);
    assert_eq!(run().stdout, "224 4 7 0", "an option that is no longer given");
}

#[test]
#[ignore = "slow: builds a project with both generators"]
fn cmake_stays_within_cargos_job_limit() {
    let space = Space::new().package("", "fn main() {}");
    space.write("build.rs", r#"fn main() -> Result<(), cudagen::Error> { cudagen::Cmake::new("native").target("many").build("many").map(drop) }"#);
    space.write(
        "native/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(many CUDA)\nadd_library(many 1.cu 2.cu 3.cu 4.cu)",
    );
    (1..=4).for_each(|number| _ = space.write(&format!("native/{number}.cu"), ""));
    let log = space.outside("log");
    let launcher = space.tool("launcher", &format!("real=env\nlog={}", log.display()));
    for generator in ["Unix Makefiles", "Ninja"] {
        std::fs::write(&log, "").unwrap();
        space
            .cargo("check -j3")
            .env("CMAKE_GENERATOR", generator)
            .env("CMAKE_CUDA_COMPILER_LAUNCHER", &launcher)
            .succeeds();
        assert_eq!(crate::support::most_at_once(&log), 3, "{generator}");
    }
}

#[test]
fn mistakes_name_the_fix() {
    let space = Space::new().package("", "fn main() {}");
    let project = |rest: &str| {
        space.write("native/CMakeLists.txt", &format!("cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\n{rest}"))
    };
    let module =
        |targets: &str| space.manifest(&format!("[@.module.m]\nkind = 'cmake'\ndir = 'native'\ntargets = [{targets}]"));
    module("'engin'").cargo("check").fails().says(&["has no CMakeLists.txt"]);

    project("message(FATAL_ERROR \"its own words\")").cargo("check").fails().says(&[
        "its own words",
        "-DCMAKE_CUDA_COMPILER=",
        "CMake could not configure",
    ]);
    project("add_library(engine e.cpp)").write("native/e.cpp", "\nint wrong = ;");
    space.cargo("check").fails().says(&[
        "no library target `engin`",
        "its libraries are:\n    - engine",
        "did you mean `engine`?",
    ]);
    module("'engine'")
        .cargo("check")
        .fails()
        .says(&["CMake could not build engine", "e.cpp:2"])
        .never_says("%] Building");

    space.cargo("check").env("CMAKE", "/nowhere/cmake").fails().says(&["was not found", "install CMake 3.18 or later"]);
    let old = space.tool("cmake", "version=cmake version 3.16.3");
    space.cargo("check").env("CMAKE", old).fails().says(&["too old: cmake version 3.16.3", "3.18 or later"]);
}

#[test]
fn older_styles_and_files_outside_the_project_are_followed() {
    let space = Space::new()
        .package("[@.module.m]\nkind = 'cmake'\ndir = 'native'\ntargets = ['e']\nheaders = ['src/e.h']", "");
    space.write(
        "src/e.h",
        "const int by_option = OPTION, by_flags = FLAGS, by_file = FILE_VALUE;\n#ifdef OTHER\n#error\n#endif",
    );
    space.write("src/a.cpp", "").write("native/value.txt", "3").write("native/dep/d.cpp", "");
    space.write("native/dep/CMakeLists.txt", "add_definitions(-DOTHER)\nadd_library(dep d.cpp)");
    space.write(
        "native/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\nadd_subdirectory(dep)\nadd_subdirectory(e)\n\
         get_property(all DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)\nforeach(t IN LISTS all)\ntarget_compile_options(${t} PRIVATE -Wall)\nendforeach()\n\
         if(CMAKE_CXX_FLAGS MATCHES -w)\nmessage(FATAL_ERROR \"warnings are off\")\nendif()",
    );
    space.write(
        "native/e/CMakeLists.txt",
        "add_compile_options(-DOPTION=1)\nstring(APPEND CMAKE_CXX_FLAGS \" -DFLAGS=2\")\nfile(READ ../value.txt value)\nfile(GLOB sources ../../src/*.cpp)\n\
         add_library(e ${sources})\ntarget_compile_definitions(e PUBLIC FILE_VALUE=${value})\ntarget_link_libraries(e PRIVATE dep)\n\
         target_link_options(e PUBLIC --coverage)",
    );
    let bindings =
        || (space.script("out").succeeds().says(&["rustc-link-arg=--coverage"]), space.read("../out/cudagen/m.rs")).1;
    crate::support::assert_has(
        &bindings(),
        &["by_option: ::core::ffi::c_int = 1", "by_flags: ::core::ffi::c_int = 2", "c_int = 3"],
    );
    space.write("native/value.txt", "4");
    crate::support::assert_has(&bindings(), &["by_file: ::core::ffi::c_int = 4"]);
    space.write("src/new.cpp", "#error a new source is built").script("out").fails().says(&["a new source is built"]);
}

#[test]
fn a_presets_variables_come_between_cudagens_and_the_modules_own() {
    let manifest =
        "[@.module.p]\nkind = 'cmake'\ndir = 'p'\ntargets = ['p']\npreset = 'fast'\ncmake-defines = { OWN = 'module' }";
    let space = Space::new().package(manifest, "");
    space.write("p/p.c", "int p;").write(
        "p/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nadd_library(p p.c)\n\
         file(WRITE ${CMAKE_BINARY_DIR}/seen \"${CMAKE_BUILD_TYPE} ${OWN} ${FLAG} ${TEXT}\")",
    );
    space.write(
        "p/CMakePresets.json",
        r#"{ "version": 3, "configurePresets": [
            { "name": "base", "hidden": true, "cacheVariables": { "FLAG": true, "TEXT": "a b;$env{WORD}" } },
            { "name": "fast", "inherits": "base", "binaryDir": "${sourceDir}/elsewhere",
              "cacheVariables": { "CMAKE_BUILD_TYPE": "MinSizeRel", "OWN": "preset" } } ] }"#,
    );
    let script = || {
        let mut script = space.script("out");
        script.env("CMAKE", crate::support::cmakes()[1].0.clone()).env("WORD", "c");
        script
    };
    script().succeeds().says(&["rerun-if-env-changed=WORD"]);
    assert_eq!(space.read("../out/cudagen/p/build/seen"), "MinSizeRel module TRUE a b;c");
    assert!(!space.path("p/elsewhere").exists());
    space.replace(
        "p/CMakePresets.json",
        "\"hidden\": true,",
        "\"hidden\": true, \"environment\": { \"CC\": \"clang\" },",
    );
    script().fails().says(&["sets the environment variable CC", "set it to `clang`"]);
    space.replace("Cargo.toml", "'fast'", "'fats'");
    script().fails().says(&["cannot use the preset `fats`", "fast"]);
}

#[test]
fn a_build_tool_that_tracks_no_headers_never_gives_a_stale_build() {
    let manifest =
        "[@.module.m]\nkind = 'cmake'\ndir = 'native'\ntargets = ['m']\ngenerator = 'Ninja'\nheaders = ['native/m.h']";
    let space = Space::new().package(manifest, "");
    let project = "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\n\
                   unset(CMAKE_DEPFILE_FLAGS_CXX)\nadd_library(m STATIC m.cpp)\n";
    space.write("native/CMakeLists.txt", project).write("native/m.h", "extern \"C\" int value();");
    space.write("native/m.cpp", "#include \"m.h\"\n#include \"../far/value.h\"\nint value() { return VALUE; }");
    for value in ["1", "2"] {
        space.write("far/value.h", &format!("#define VALUE {value}\n"));
        let script = space.script("out").succeeds();
        script.says(&["far/value.h", "built from nothing"]);
        assert_eq!(run_linked(&space, &script, &["m"], "m::value()"), value);
    }
    space.script("out").succeeds().never_says(", because");
}
