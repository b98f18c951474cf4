//! A driven CMake project's sources go through the cache.

use crate::support::{Output, Run, Space, cmakes, provided, write};
use std::path::Path;
use std::process::{Command, Stdio};

const MODULE: &str = "[@.module.m]\nkind = 'cmake'\ndir = 'native'\ntargets = ['ops']\n";

fn project(folder: &str, code: &str) -> Space {
    let space = Space::in_folder(folder).package(MODULE, "");
    space.write("native/CMakeLists.txt", &format!("cmake_minimum_required(VERSION 3.18)\n{code}"));
    space
}

/// The file names of the sources for which a compiler ran.
fn compiled(output: &Output) -> Vec<String> {
    let sources = output.never_says("passed on").steps().into_iter();
    sources.filter_map(|step| Some(step.strip_suffix(": compile")?.rsplit('/').next()?.to_owned())).collect()
}

/// What a program prints that is linked with the library in `out`.
fn value(space: &Space, out: &str) -> String {
    space.write("../main.c", "#include <stdio.h>\nint value(void);\nint main(void) { printf(\"%d\", value()); }");
    let library = space.outside(out).join("cudagen/m/build/libops.a");
    space.command("cc").arg("../main.c").arg(library).args(["-o", "../main"]).succeeds();
    space.command(space.outside("main")).succeeds().stdout
}

fn wait_until(what: &str, is_done: impl Fn() -> bool) {
    for _ in 0..6000 {
        if is_done() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    panic!("waited in vain until {what}");
}

#[test]
fn hits_survive_a_clean_another_out_dir_and_a_second_checkout() {
    for (cmake, generator) in cmakes() {
        let space = project(
            "a b",
            "project(p C CXX)\nadd_subdirectory(below)\n\
             add_custom_command(OUTPUT made.h COMMAND cp ${CMAKE_SOURCE_DIR}/made.txt made.h DEPENDS made.txt)\n\
             add_library(ops STATIC ops.c made.h $<TARGET_OBJECTS:below>)\n\
             target_include_directories(ops PRIVATE ${CMAKE_BINARY_DIR})",
        );
        space.write("native/below/CMakeLists.txt", "add_library(below OBJECT below.cpp)");
        space.write("native/below/below.cpp", "extern \"C\" int below() { return 10; }");
        space.write("native/ops.c", "#include <made.h>\nint below(void);\nint value(void) { return MADE + below(); }");
        space.write("native/made.txt", "#define MADE 1");
        let script = |out: &str| {
            let mut command = space.script(out);
            command.env("CMAKE", &cmake).env("CMAKE_GENERATOR", generator);
            command
        };
        assert_eq!(compiled(&script("out").succeeds()), ["below.cpp", "ops.c"], "{generator}");
        std::fs::remove_dir_all(space.outside("out")).unwrap();
        assert_eq!(script("out").succeeds().never_says("passed on").steps(), [""; 0]);
        space.command("cp").args(["-r", ".", "../copy"]).succeeds();
        let mut elsewhere = script("other");
        elsewhere.env("CARGO_MANIFEST_DIR", space.outside("copy")).env("PROFILE", "release");
        assert_eq!(compiled(elsewhere.succeeds().says(&["same files"])), [""; 0]);
        assert_eq!(value(&space, "other"), "11");

        space.write("native/made.txt", "#define MADE 2");
        assert_eq!(compiled(&script("out").succeeds()), ["ops.c"]);
        assert_eq!(value(&space, "out"), "12");

        // With no build script to serve it, the launcher runs the compiler.
        space.replace("native/ops.c", "MADE +", "100 + MADE +");
        space.command(&cmake).arg("--build").arg(space.outside("out/cudagen/m/build")).succeeds();
        assert_eq!(value(&space, "out"), "112");
        space.write("native/ops.c", "#warning look here\nint value(void) { return missing; }");
        script("out").fails().says(&["look here", "undeclared"]);
    }
}

#[test]
fn the_objects_of_plain_nvcc_are_cached_too() {
    let space = project(
        "a b",
        "project(p CXX CUDA)\nadd_library(ops STATIC k.cu)\ntarget_include_directories(ops PRIVATE ${CMAKE_BINARY_DIR})\n\
         set_property(TARGET ops PROPERTY CUDA_SEPARABLE_COMPILATION ON)\ntarget_compile_options(ops PRIVATE -dopt=on)",
    );
    space.write("native/k.cu", "__global__ void k(int* p) { *p = 1; }");
    let (cmake, _) = cmakes().pop().unwrap();
    assert_eq!(compiled(&space.script("out").env("CMAKE", &cmake).succeeds()), ["k.cu"]);
    let again = space.script("other").env("CMAKE", &cmake).succeeds();
    assert_eq!(compiled(again.says(&["same files"])), [""; 0]);
}

#[test]
fn the_users_launcher_wins() {
    let space = project("project", "project(p C)\ninclude(choice.cmake)\nadd_library(ops STATIC ops.c)");
    space.write("native/ops.c", "int value(void) { return 1; }");
    let log = space.outside("log");
    let own = space.outside("own.sh");
    write(&own, &format!("echo \"$*\" >> {}\nexec \"$@\"", log.display()));
    let own = own.display();
    let cases = [
        (format!("set(CMAKE_C_COMPILER_LAUNCHER sh {own} CACHE STRING \"\")"), String::new(), None),
        (format!("set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE \"sh {own}\")"), String::new(), None),
        (String::new(), format!("cmake-defines.CMAKE_C_COMPILER_LAUNCHER = ['sh', '{own}']"), None),
        (String::new(), String::new(), Some(("CMAKE_C_COMPILER_LAUNCHER", format!("sh;{own}")))),
        (String::new(), String::new(), Some(("CUDAGEN_WRAPPER", format!("sh {own}")))),
    ];
    for ((code, keys, variable), (cmake, generator)) in cases.into_iter().zip(cmakes().into_iter().cycle()) {
        space.write("native/choice.cmake", &code).manifest(&format!("{MODULE}{keys}"));
        write(&log, "");
        let output =
            space.script("out").env("CMAKE", cmake).env("CMAKE_GENERATOR", generator).envs(variable).succeeds();
        let calls = std::fs::read_to_string(&log).unwrap();
        assert!(output.steps().is_empty() && calls.contains("ops.c") && !calls.contains("launcher.sh"), "{calls}");
    }
    space.manifest(&format!("{MODULE}cache = false"));
    assert_eq!(space.script("out").succeeds().says(&["`cache = false`"]).steps(), [""; 0]);
}

#[test]
fn a_killed_build_script_leaves_no_process_and_no_damage() {
    for (cmake, generator) in cmakes() {
        let space = project("project", "project(p C)\nadd_library(ops STATIC ops.c)");
        // The compiler waits for ever to read this header, whose name CMake's own scanner does not see.
        space.write("native/ops.c", "#define STUCK \"../../stuck.h\"\n#include STUCK\nint value(void) { return 5; }");
        space.command("mkfifo").arg("../stuck.h").succeeds();
        let script = || {
            let mut command = space.script("out");
            command.env("CMAKE", &cmake).env("CMAKE_GENERATOR", generator);
            command
        };
        let running = |word: &str| {
            let processes = std::fs::read_dir("/proc").unwrap().flatten();
            let mut lines =
                processes.filter_map(|process| std::fs::read_to_string(process.path().join("cmdline")).ok());
            lines.any(|line| line.contains(space.path("native/ops.c").to_str().unwrap()) && line.contains(word))
        };
        let mut child = script().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the compiler runs", || running("cc1"));
        child.kill().unwrap();
        wait_until("the compiler and the launcher are gone", || !running(""));
        child.wait().unwrap();

        std::fs::remove_file(space.outside("stuck.h")).unwrap();
        space.write("../stuck.h", "");
        script().succeeds();
        assert_eq!(value(&space, "out"), "5");
    }
}

#[test]
fn a_killed_build_tool_leaves_no_half_written_file_in_use() {
    for (cmake, generator) in cmakes() {
        let space = project(
            "project",
            "project(p C)\nset(made ${CMAKE_SOURCE_DIR}/made.h)\nadd_library(ops STATIC ops.c ${made})\n\
             add_custom_command(OUTPUT ${made} COMMAND sh ${CMAKE_SOURCE_DIR}/make.sh > ${made})",
        );
        space.write("native/ops.c", "int value(void) { return\n#include \"made.h\"\n; }");
        // As when memory runs out, the nearest build tool above the command dies, and the build script lives on.
        space.write(
            "native/make.sh",
            "echo 1\n[ -n \"$DIES\" ] || exec echo + 2\ntool=$$\n\
             until grep -qE '^(g?make|ninja)$' /proc/$tool/comm; do tool=$(cut -d' ' -f4 /proc/$tool/stat) || exit; done\n\
             kill -9 $tool",
        );
        let script = || {
            let mut command = space.script("out");
            command.env("CMAKE", &cmake).env("CMAKE_GENERATOR", generator);
            command
        };
        script().env("DIES", "1").fails();
        script().succeeds().says(&["cut off"]);
        assert_eq!(value(&space, "out"), "3", "{generator}");

        space.replace("native/ops.c", "; }", "+ missing; }");
        script().fails();
        // Files are dated by a coarser clock than the build's end, and an edit that seems older rebuilds everything.
        std::thread::sleep(std::time::Duration::from_millis(50));
        space.replace("native/ops.c", "missing", "4");
        script().succeeds().never_says("from nothing");
    }
}

#[test]
fn the_inputs_that_no_objects_rule_lists_are_followed() {
    let (cmake, _) = cmakes().pop().unwrap();
    for generator in ["Unix Makefiles", "Ninja"] {
        let space = project(
            "project",
            "cmake_policy(VERSION 3.20)\nproject(p C)\nset(top ${CMAKE_SOURCE_DIR}/..)\n\
             add_custom_command(OUTPUT made.h DEPFILE made.d\n\
               COMMAND cc -E -P -MD -MF made.d -MT made.h ${CMAKE_SOURCE_DIR}/made.c -o made.h)\n\
             add_library(ops STATIC ops.c made.h data.c)\ntarget_precompile_headers(ops PRIVATE prefix.h)\n\
             set_source_files_properties(data.c PROPERTIES SKIP_PRECOMPILE_HEADERS ON)\n\
             target_include_directories(ops PRIVATE ${CMAKE_BINARY_DIR})\ntarget_compile_options(ops PRIVATE -DTOP=\"${top}\")",
        );
        space.write("native/prefix.h", "#include \"../one/ones.h\"").write("one/ones.h", "#define ONES 1");
        space.write("native/made.c", "#include \"../two/tens.h\"").write("two/tens.h", "10");
        space.write("native/data.c", "asm(\".data\\n.globl data\\ndata: .incbin \\\"\" TOP \"/three/data\\\"\");");
        space.write("three/data", "1").write(
            "native/ops.c",
            "extern char data;\nint value(void) { return ONES + 100 * (data - '0') +\n#include <made.h>\n\
             #if __has_include(\"asked.h\")\n+ 1000\n#endif\n; }",
        );
        let script = || space.script("out").env("CMAKE", &cmake).env("CMAKE_GENERATOR", generator).succeeds();
        script().says(&["one/ones.h", "two/tens.h", "three/data"]);
        for (name, text, expected) in [
            ("one/ones.h", "#define ONES 2", "112"),
            ("two/tens.h", "20", "122"),
            ("three/data", "2", "222"),
            ("native/asked.h", "", "1222"),
        ] {
            space.write(name, text);
            script();
            assert_eq!(value(&space, "out"), expected, "{generator}");
        }
    }
}

#[test]
fn a_new_option_or_variable_reaches_what_a_custom_command_writes_among_the_sources() {
    let space = project(
        "project",
        "project(p C)\nset(made ${CMAKE_SOURCE_DIR}/made.h)\nadd_library(ops STATIC ops.c ${made})\n\
         add_custom_command(OUTPUT ${made} COMMAND echo ${N}$ENV{DIGIT} > ${made})",
    );
    space.write("native/ops.c", "int value(void) { return\n#include \"made.h\"\n; }");
    for number in ["1", "2"] {
        space.manifest(&format!("{MODULE}cmake-defines.N = '{number}'")).script("out").succeeds();
        assert_eq!(value(&space, "out"), number);
    }
    space.script("out").succeeds().says(&["rerun-if-env-changed=DIGIT"]).never_says("built, because");
    space.script("out").env("DIGIT", "3").succeeds();
    assert_eq!(value(&space, "out"), "23");
}

#[test]
fn a_toolchain_files_flags_join_those_of_the_variables() {
    let space = project("project", "project(p C CXX ASM)\nadd_library(ops STATIC ops.c cxx.cpp table.S)");
    space.manifest(&format!("{MODULE}cmake-defines.'CMAKE_TOOLCHAIN_FILE:FILEPATH' = 'site.cmake'"));
    space.write(
        "native/site.cmake",
        "set(CMAKE_C_FLAGS_INIT -DSITE=1)\nset(CMAKE_CXX_FLAGS -DSITE=10 CACHE STRING \"\")\nset(CMAKE_ASM_FLAGS_INIT -DSITE=100)",
    );
    space.write("native/ops.c", "extern int cxx, table;\nint value(void) { return SITE + cxx + table + AMBIENT; }");
    space
        .write("native/cxx.cpp", "int cxx = SITE;")
        .write("native/table.S", ".data\n.globl table\ntable: .long SITE\n");
    space.script("out").env("CFLAGS", "-DAMBIENT=1000").succeeds();
    assert_eq!(value(&space, "out"), "1111");
}

#[test]
#[ignore = "slow: needs sccache and Redis"]
fn sccache_serves_a_cmake_module_and_outlives_the_build() {
    struct Stop(Command, std::process::Child);
    impl Drop for Stop {
        fn drop(&mut self) {
            let _ = (self.0.output(), self.1.kill(), self.1.wait());
        }
    }
    let space = project("project", "project(p C CUDA)\nadd_library(ops STATIC ops.c k.cu)\ninclude_directories(.)");
    space.write("native/ops.c", "int value(void) { return 1; }").write("native/k.cu", "__global__ void k() {}");
    let tools = Path::new(&provided("SCCACHE_TOOLS")).join("bin");
    let free_port = || std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let store = free_port();
    let settings =
        [("SCCACHE_REDIS_ENDPOINT", format!("redis://127.0.0.1:{store}")), ("SCCACHE_SERVER_PORT", free_port())];
    let sccache = |words: &str| {
        let mut command = space.command(tools.join("sccache"));
        command.args(words.split(' ')).envs(settings.clone());
        command
    };
    let mut redis = space.command(tools.join("redis-server"));
    redis.args(["--bind", "127.0.0.1", "--port", &store, "--save", "", "--logfile", "../redis.log"]);
    let _stop = Stop(sccache("--stop-server"), redis.spawn().unwrap());
    wait_until("Redis listens", || std::net::TcpStream::connect(format!("127.0.0.1:{store}")).is_ok());

    for _ in ["cold", "warm"] {
        let _ = std::fs::remove_dir_all(space.outside("out"));
        let mut script = space.script("out");
        script.envs(settings.clone()).env("CUDAGEN_WRAPPER", tools.join("sccache"));
        assert_eq!(script.succeeds().steps(), [""; 0]);
    }
    // A server that had died with the first build would have counted no miss.
    let stats = sccache("--show-stats --stats-format json").succeeds().json();
    for what in ["cache_misses", "cache_hits"] {
        let counts = stats["stats"][what]["counts"].as_object().unwrap();
        assert!(counts.contains_key("C/C++") && counts.keys().any(|name| name.contains("CUDA")), "{stats}");
    }
    assert_eq!(value(&space, "out"), "1");
}
