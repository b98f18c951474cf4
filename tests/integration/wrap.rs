//! `wrap` leaves what the compiler would, and takes it from the cache where it can.

use crate::support::{Output, Run, Space, cmakes, machine_code, toolkit};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

/// A harmless flag that leaves a source to plain nvcc.
const NOT_IN_PHASES: &str = "-dopt=on";

fn wrap(space: &Space, folder: &str, words: &str) -> Command {
    let mut command = space.cudagen(&format!("wrap {words}"));
    command.current_dir(space.path(folder)).env("CUDAGEN_EXPLAIN", "1");
    command
}

fn compiled(output: Output) -> bool {
    output.never_says("passed on").stderr.lines().any(|line| line.contains(": compile: "))
}

fn bytes(space: &Space, name: &str) -> Vec<u8> {
    std::fs::read(space.path(name)).unwrap()
}

#[test]
fn outputs_messages_and_status_are_the_compilers() {
    let space = Space::in_folder("a b");
    space.write("in c/h $.h", "#include <stddef.h>\n#define N 1").write("flags", "-Wall '-Iin c'");
    space.write("k.c", "#include <h $.h>\nint f(void) { int unused; return N; }\nconst char* file = __FILE__;");
    space.write("bad.c", "int f(void) { return missing; }");
    let commands = [
        "@flags -MD -MP -c k.c -o k.o",
        "@flags -MMD -MT 'a b' -MQ 'c d' -MF k.d -g -c k.c",
        "-MD -c bad.c -o k.o",
        "@flags -Werror -c k.c",
        "--version",
    ];
    for words in commands {
        let run = |mut command: Command| {
            let output = command.output().unwrap();
            let files = ["k.o", "k.d"].map(|name| std::fs::read(space.path(name)).ok());
            space.command("rm").args(["-f", "k.o", "k.d"]).succeeds();
            (output, files[1].clone().map(String::from_utf8), files[0].clone())
        };
        let mut plain = space.command("gcc");
        plain.args(shlex::split(words).unwrap());
        let expected = run(plain);
        for _ in ["miss", "hit"] {
            assert_eq!(run(space.cudagen(&format!("wrap gcc {words}"))), expected, "{words}");
        }
    }
    assert!(!compiled(wrap(&space, "", &format!("gcc {}", commands[0])).succeeds()));
}

#[test]
fn what_is_not_understood_is_passed_on() {
    let space = Space::new();
    space.write("k.c", "int main(void) { return 0; }");
    for (words, made) in [
        ("k.c -o program", "program"),
        ("-c k.c -g -gsplit-dwarf", "k.dwo"),
        ("-c k.c --coverage", "k.gcno"),
        ("-c k.c -save-temps", "k.s"),
        ("-c k.c -ojoined.o", "joined.o"),
        ("-c k.c -Wp,-MD,deps", "deps"),
        ("-x c-header -c k.c -o k.gch", "k.gch"),
        ("-x c -c - -o stdin.o", "stdin.o"),
    ] {
        wrap(&space, "", &format!("gcc {words}")).succeeds().says(&["passed on, because"]);
        assert!(space.path(made).exists(), "{words}");
    }
    let name = std::ffi::OsStr::from_bytes(b"\xff.o");
    space.cudagen("cudagen wrap gcc -c k.c -o").arg(name).succeeds();
    assert!(space.root.join(name).exists());
    space.cudagen("wrap no-such-compiler --help").fails().says(&["could not start", "fix:"]);
    space.cudagen("wrap gcc -c k.c").env("CUDAGEN_INCREMENTAL", "x").fails().says(&["CUDAGEN_INCREMENTAL", "fix:"]);
}

#[test]
fn checkouts_share_an_object_unless_it_holds_their_path() {
    let space = Space::new();
    for (code, flags, is_shared) in [
        ("int f() { int unused; return N; }", "-Wall", true),
        ("const char* f() { return __FILE__; }", "", false),
        ("int f() { return __builtin_strlen(__builtin_FILE()); }", "-O2", false),
        ("int f() { return N; }", "-g", false),
    ] {
        for checkout in ["one", "other"] {
            space.write(&format!("{checkout}/k.cpp"), &format!("#include <n.h>\n{code}"));
            space.write(&format!("{checkout}/build/n.h"), "#define N 1");
            let folder = format!("{checkout}/build");
            let root = space.path(checkout).display().to_string();
            let words = format!("{flags} -I{root}/build -MD -c {root}/k.cpp -o k.o");
            let output = wrap(&space, &folder, &format!("g++ {words}")).succeeds();
            let outputs = || ["k.o", "k.d"].map(|name| bytes(&space, &format!("{folder}/{name}")));
            let ours = outputs();
            let plain = space.command("g++").args(words.split_whitespace()).current_dir(space.path(&folder)).succeeds();
            assert!(ours == outputs() && output.stderr.ends_with(&plain.stderr), "{code}: {}", output.stderr);
            assert_eq!(compiled(output), checkout == "one" || !is_shared, "{code}");
        }
    }
}

#[test]
fn no_change_leaves_a_stale_object() {
    let space = Space::new();
    let code = "#include <n.h>\n#if __has_include(<extra.h>)\nint extra;\n#endif\nint n = N;\n";
    space.write("k.c", code).write("second/n.h", "#define N 1").write("first/other.h", "").write("data", "one");
    let words = "-Ifirst -Isecond -c k.c -o";
    let check = || {
        wrap(&space, "", &format!("gcc {words} ours.o")).succeeds().never_says("passed on");
        space.command("gcc").args(words.split(' ')).arg("plain.o").succeeds();
        assert_eq!(bytes(&space, "ours.o"), bytes(&space, "plain.o"));
    };
    check();
    let with_data = format!("{code}asm(\".incbin \\\"data\\\"\");");
    let edits = [
        ("second/n.h", "#define N 2"),
        ("first/n.h", "#define N 3"),
        ("first/extra.h", ""),
        ("k.c", &with_data),
        ("data", "two"),
    ];
    for (name, text) in edits {
        space.write(name, text);
        check();
    }
    space.command("sh").args(["-c", "for entry in ../cache/v1/*/*; do echo damage >> $entry; done"]).succeeds();
    std::thread::scope(|scope| {
        for racer in 0..4 {
            let mut command = wrap(&space, "", &format!("gcc {words} {racer}.o"));
            scope.spawn(move || command.succeeds());
        }
    });
    assert!((0..4).all(|racer| bytes(&space, &format!("{racer}.o")) == bytes(&space, "plain.o")));
}

/// Compiles `k.c` through `wrap` and without, and expects the same object and the same messages.
#[track_caller]
fn assert_as_plain(space: &Space, line: &str) {
    let ours = space.cudagen(&format!("wrap {line} -c k.c -o ours.o")).succeeds();
    let plain = space.command("sh").args(["-c", &format!("{line} -c k.c -o plain.o")]).succeeds();
    assert!(bytes(space, "ours.o") == bytes(space, "plain.o"), "{line}: {}", space.read("k.c"));
    assert_eq!(ours.stderr, plain.stderr);
}

#[test]
fn what_the_preprocessed_text_hides_is_in_the_key() {
    let space = Space::new();
    space.write("k.c", "#pragma pack(N)\nint size = sizeof(struct { char c; int i; });");
    for line in ["clang -DN=1", "clang -DN=4"] {
        assert_as_plain(&space, line);
    }
    // gcc before 14 defines the macro only when it compiles.
    let hidden = "#pragma GCC optimize(\"fast-math\")\n#ifdef __FAST_MATH__\nint hidden = N + 1;\n\
                  #if __has_include(\"extra.h\")\nint extra;\n#endif\n#endif";
    assert_as_plain(space.write("k.c", hidden), "gcc -DN=1");
    assert_as_plain(&space, "gcc -DN=2");
    assert_as_plain(space.replace("k.c", "N + 1", "N + 2"), "gcc -DN=2");
    assert_as_plain(space.write("extra.h", ""), "gcc -DN=2");

    space.write("k.c", "int f(int n) { switch (n) { case 0: ++n; // fall through\ncase 1: ++n; } return n; }");
    assert_as_plain(&space, "gcc -Wextra");
    assert_as_plain(space.replace("k.c", "fall through", "go on"), "gcc -Wextra");
    assert!(!compiled(wrap(&space, "", "gcc -Wextra -DUNUSED -c k.c").succeeds()));
}

#[test]
fn a_precompiled_header_counts_wherever_the_compiler_finds_it() {
    let space = Space::new();
    space.write("inc/lib/all.h", "#define V 0").write("pch/lib/other.h", "");
    for (compiler, flags, first_line, precompiled) in [
        ("gcc", "-Ipch -Iinc", "#include <lib/all.h>", "pch/lib/all.h.gch"),
        ("gcc", "-Iinc/lib", "#include \"all.h\"", "all.h.gch"),
        ("gcc", "-isystem pch -isystem inc -include lib/all.h", "", "pch/lib/all.h.gch"),
        ("clang", "-include inc/lib/all.h", "", "inc/lib/all.h.pch"),
    ] {
        let line = format!("{compiler} {flags}");
        assert_as_plain(space.write("k.c", &format!("{first_line}\nint v = V;")), &line);
        for value in [1, 2] {
            space.write("other.h", &format!("#define V {value}"));
            space.command(compiler).args(["-x", "c-header", "other.h", "-o", precompiled]).succeeds();
            assert_as_plain(&space, &line);
        }
        std::fs::remove_file(space.path(precompiled)).unwrap();
    }
}

#[test]
fn a_rule_without_system_headers_keeps_those_of_cpath() {
    let space = Space::new();
    space.write("lib/v.h", "").write("k.c", "#include <stdio.h>\n#include <v.h>\n").write("k.cu", "#include <v.h>\n");
    let nvcc = format!("'{}' -arch=sm_90 -c k.cu", toolkit().nvcc().display());
    for (line, variable, is_listed) in
        [("gcc -c k.c", "CPATH", true), ("gcc -c k.c", "C_INCLUDE_PATH", false), (&nvcc, "CPATH", true)]
    {
        wrap(&space, "", &format!("{line} -MMD")).env(variable, space.path("lib")).succeeds().never_says("passed on");
        let rule = space.read("k.d");
        assert!(rule.contains("lib/v.h") == is_listed && !rule.contains("/usr/include/stdio.h"), "{variable}: {rule}");
    }
}

#[test]
fn relocatable_objects_are_cached_and_have_ids_of_their_own() {
    check_relocatable_objects("");
    check_relocatable_objects(&format!("{NOT_IN_PHASES} "));
}

fn check_relocatable_objects(flag: &str) {
    let space = Space::in_folder("a b");
    let nvcc = toolkit().nvcc().display();
    let words =
        &format!("-arch=sm_90 {flag}-rdc=true --options-file includes.rsp -MD -MT k.o -MF k.d -x cu -c k.cu -o k.o");
    let run = |checkout: &str, folder: &str| {
        let folder = format!("{checkout}/{folder}");
        space.write(
            &format!("{folder}/k.cu"),
            "#include <n.h>\nstatic __global__ void k(int* p) { *p = N; }\nstatic void* volatile used = (void*)k;",
        );
        space.write(&format!("{checkout}/n.h"), "#define N 1");
        space.write(&format!("{folder}/includes.rsp"), &format!("-I\"{}\"\n", space.path(checkout).display()));
        let mut command = wrap(&space, &folder, &format!("'{nvcc}' {words}"));
        command.env("CUDAGEN_BASE_DIR", space.path(checkout)).succeeds().stderr.contains(": compile")
    };
    assert_eq!([run("one", "a"), run("one", "a"), run("two", "a"), run("one", "b")], [true, false, false, true]);
    // The linker refuses two objects with one id.
    space.command(toolkit().nvcc()).args("-arch=sm_90 -dlink one/a/k.o one/b/k.o -o linked.o".split(' ')).succeeds();
    space.command("ld").args("-r one/a/k.o one/b/k.o linked.o -o all.o".split(' ')).succeeds();

    let listed =
        || std::collections::BTreeSet::from_iter(space.read("two/a/k.d").split_whitespace().map(str::to_owned));
    let ours = || (Vec::from_iter(machine_code(&space.path("two/a/k.o")).into_values()), listed());
    let wrapped = ours();
    space.command(toolkit().nvcc()).args(words.split(' ')).current_dir(space.path("two/a")).succeeds();
    assert_eq!(wrapped, ours());
}

#[test]
fn a_cmake_project_uses_the_cache_unless_it_has_a_launcher() {
    let space = Space::in_folder("a b");
    space.cudagen("cmake module cmake").succeeds();
    space.write("k.c", "int main(void) { return 0; }");
    let code = "cmake_minimum_required(VERSION 3.18)\ninclude(cmake/Cudagen.cmake)\nproject(p C)\n\
                cudagen_use_cache(${HOW})\nadd_executable(k k.c)";
    space.write("CMakeLists.txt", code);
    let (cmake, generator) = &cmakes()[0];
    let build = |folder: &str, option: &str| {
        space.cmake(cmake, &format!("-S . -B {folder} -G '{generator}' {option}")).succeeds();
        space.cmake(cmake, &format!("--build {folder}")).env("CUDAGEN_EXPLAIN", "1").succeeds()
    };
    assert!(compiled(build("first", "")));
    assert!(!compiled(build("second", "-DHOW=INCREMENTAL")));
    space.command(space.path("second/k")).succeeds();
    space.write("k.c", "int main(void) { return 1; }");
    build("third", "-DCMAKE_C_COMPILER_LAUNCHER=env").never_says("cudagen:");
}

#[test]
fn make_compiles_cuda_again_once_incremental_is_removed() {
    let space = Space::new();
    space.cudagen("cmake module cmake").succeeds();
    let code = "cmake_minimum_required(VERSION 3.18)\ninclude(cmake/Cudagen.cmake)\ncudagen_detect()\nproject(p CUDA)\n\
                cudagen_use_cache(${HOW})\nadd_library(k k.cu)";
    space.write("CMakeLists.txt", code).write("k.cu", "__global__ void k() {}");
    let (cmake, _) = cmakes().pop().unwrap();
    for how in ["INCREMENTAL", ""] {
        space.cmake(&cmake, &format!("-S . -B build -G 'Unix Makefiles' -DHOW={how}")).succeeds();
        space.cmake(&cmake, "--build build").succeeds().says(&["Building CUDA object"]);
    }
}

#[test]
fn relocatable_objects_serve_another_output_unless_one_program_could_hold_both() {
    let space = Space::new();
    space.write("named.cu", "__global__ void k(float *p) { *p *= 3; }");
    space
        .write("unnamed.cu", "namespace { __global__ void k() {} struct Entry { Entry() { k<<<1, 1>>>(); } } entry; }");
    let compile = |source: &str, output: &str| {
        let mut command = space.cudagen("wrap");
        command.arg(toolkit().nvcc()).args(["-arch=sm_90", NOT_IN_PHASES, "-dc", source, "-o"]).arg(space.path(output));
        command.env("CUDAGEN_EXPLAIN", "1").succeeds()
    };
    compile("named.cu", "a.o").says(&[": compile"]);
    compile("named.cu", "b.o").never_says(": compile");
    for output in ["a.o", "b.o"] {
        compile("unnamed.cu", output).says(&[": compile"]);
    }
    compile("unnamed.cu", "b.o").never_says(": compile");
    let folders = toolkit().library_dirs().iter().map(|folder| format!("-L{}", folder.display()));
    space.command(toolkit().nvcc()).args(folders).args("-arch=sm_90 -dlink a.o b.o -o linked.o".split(' ')).succeeds();
}
