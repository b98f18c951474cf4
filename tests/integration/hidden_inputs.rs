//! The inputs that no dependency file lists, each changed under a warm cache.

use crate::support::{CUDARC, Run, Space, assert_has, machine_code, write};
use std::process::Command;

fn kernel_if(condition: &str) -> String {
    format!("#if {condition}\n#define V 222\n#else\n#define V 111\n#endif\n__global__ void k(int* p) {{ *p = V; }}\n")
}

fn compile(space: &Space, words: &str) -> Command {
    let mut command = space.cudagen(&format!("compile {words}"));
    command.env("CUDAGEN_EXPLAIN", "1");
    command
}

/// Whether the command had to run the compiler.
fn compiles(command: &mut Command) -> bool {
    command.succeeds().stderr.contains(" MiB")
}

#[test]
fn a_header_that_is_only_asked_for_is_noticed_and_watched() {
    let space = Space::new().package("[@.module.k]\nkind = 'ptx'\nsources = ['k']", "");
    space.write("cfg/other", "").write("k/k.cu", &kernel_if("__has_include(\"../cfg/local.h\")"));
    let ptx = || std::fs::read_to_string(space.outside("out/cudagen/k/k.ptx")).unwrap();
    let watches = |path: &str| format!("rerun-if-changed={}\n", space.path(path).display());
    space.script("out").succeeds().says(&[&watches("cfg")]).never_says("changed=/usr\n").never_says("every build");
    assert_has(&ptx(), &["111;"]);
    assert!(space.script("out").succeeds().says(&[&watches("cfg")]).steps().is_empty());
    space.write("cfg/local.h", "").script("out").succeeds().says(&[&watches("cfg/local.h")]);
    assert_has(&ptx(), &["222;"]);

    space.write("k/k.cu", &format!("#define NAME \"../cfg/local.h\"\n{}", kernel_if("__has_include(NAME)")));
    space.script("out").succeeds().says(&["k/k.cu is read again in every build", "untracked-input\n"]);
    std::fs::remove_file(space.path("cfg/local.h")).unwrap();
    space.script("out").succeeds();
    assert_has(&ptx(), &["111;"]);
}

#[test]
fn a_default_folder_is_searched_for_what_system_headers_ask_for() {
    let space = Space::new();
    // With `-B`, gcc searches `include` below that folder as one of its own.
    let flags = format!("-- -Xcompiler=-B{}/", space.outside("prefix").display());
    write(&space.outside("prefix/include/other.h"), "");
    // libstdc++ asks for <tbb/tbb.h>.
    space.write("a.cpp", "#include <cstddef>\n#if _GLIBCXX_USE_TBB_PAR_BACKEND\nint has_tbb;\n#endif\n");
    let command = || compile(&space, &format!("a.cpp -o liba.a {flags}"));
    assert!(compiles(&mut command()) && !compiles(&mut command()));
    write(&space.outside("prefix/include/tbb/tbb.h"), "");
    assert!(compiles(&mut command()));
}

#[test]
fn files_that_the_assembler_reads_are_inputs() {
    let space = Space::in_folder("my project");
    space.write("src/a.cpp", "#define FILE \"data/outer.s\"\nasm(\".include \\\"\" FILE \"\\\"\");");
    space.write("data/outer.s", ".section .rodata\n.incbin \"data/blob\"\n.text\n");
    let command = || compile(&space, "src/a.cpp -o 'out dir/liba.a'");
    for content in ["first blob", "other blob"] {
        space.write("data/blob", content);
        assert!(compiles(&mut command()) && !compiles(&mut command()));
        assert!(String::from_utf8_lossy(&std::fs::read(space.path("out dir/liba.a")).unwrap()).contains(content));
    }
}

#[test]
fn a_precompiled_header_never_stands_in_for_a_newer_header() {
    let space = Space::new();
    space.write("h.h", "#define TEXT \"first text\"").write("a.c", "#include \"h.h\"\nconst char* text = TEXT;");
    // gcc takes a precompiled header only with the flags that it was made with.
    let flags = "-O2 -fPIC";
    space.command("gcc").args(flags.split(' ')).arg("h.h").succeeds();
    space.write("h.h", "#define TEXT \"other text\"");
    compile(&space, "a.c -o liba.a").env("CFLAGS", flags).succeeds();
    assert!(String::from_utf8_lossy(&std::fs::read(space.path("liba.a")).unwrap()).contains("other text"));
}

#[test]
fn the_clock_is_never_cached() {
    let space = Space::new();
    space.write("a.c", "const char* built = __TIME__;").write("b.c", "const char* built = WHEN; // not __TIME__");
    for (words, is_cached) in [("a.c", false), ("b.c -DWHEN=__DATE__", false), ("b.c -DWHEN=0", true)] {
        let command = || compile(&space, &format!("{words} -o lib.a"));
        assert!(compiles(&mut command()));
        assert_eq!(compiles(&mut command()), !is_cached, "{words}");
    }
}

#[test]
fn a_variable_of_ptxas_does_not_poison_the_cache() {
    let space = Space::new();
    space.write("k.cu", "__global__ void k(float* p, int n) { for (int i = 0; i < n; i++) p[i] *= 3; }");
    compile(&space, "k.cu -o slow.fatbin").env("OCG_FLAGS", "-O0").succeeds();
    compile(&space, "k.cu -o fast.fatbin").succeeds();
    assert_ne!(machine_code(&space.path("slow.fatbin")), machine_code(&space.path("fast.fatbin")));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn native_code_is_not_shared_between_processors() {
    use std::os::unix::fs::PermissionsExt;
    let space = Space::new();
    let script = "#!/bin/bash\nexec g++ \"${@/#-march=native/-march=$PROCESSOR}\"\n";
    space.write("script", script).write("a.cpp", "int a;").command("cp").args(["script", "g++"]).succeeds();
    std::fs::set_permissions(space.path("g++"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let on = |processor| {
        let mut command = compile(&space, "a.cpp -o liba.a");
        compiles(
            command.env("CUDAHOSTCXX", space.path("g++")).env("CXXFLAGS", "-march=native").env("PROCESSOR", processor),
        )
    };
    assert_eq!(["haswell", "haswell", "nehalem"].map(on), [true, false, true]);
}

#[test]
fn checkouts_share_objects_only_without_debug_information() {
    let space = Space::new();
    space.write("one/a.c", "int a;").write("two/a.c", "int a;");
    for (flag, is_shared) in [("-O1", true), ("-ggdb3", false), ("-gdwarf-4", false)] {
        let within =
            |folder| compiles(compile(&space, "a.c -o liba.a").current_dir(space.path(folder)).env("CFLAGS", flag));
        assert_eq!(["one", "two"].map(within), [true, !is_shared], "{flag}");
    }
}

#[test]
fn an_edit_reaches_a_kernel_whose_declaration_is_unusual() {
    let manifest = format!("[dependencies]\n{CUDARC}\n[@.module.k]\nsources = ['k']\nstd = 'c++20'");
    let constrained = "template <class T> requires is_any<T> && (sizeof(T) > 1) __global__ void scale(T* p)";
    // cudagen takes `void` for the name of the second form, but the compiler says which body is whose.
    for head in [constrained, "template <class T> __global__ void (scale)(T* p)"] {
        let space = Space::new().package(&manifest, "");
        let others = "__global__ void scale(char* p) { *p = 1; }\n__global__ void a() {}\n__global__ void b() {}";
        let instance = "template __global__ void scale<int>(int*);";
        space.write(
            "k/k.cu",
            &format!("template <class> constexpr bool is_any = true;\n{head} {{ *p = 0x5a11; }}\n{instance}\n{others}"),
        );
        space.script("out").succeeds();
        for (old, new) in [("0x5a11", "0x5a22"), ("*p = 1;", "*p = 2;")] {
            space.replace("k/k.cu", old, new).script("out").succeeds().says(&["only scale"]);
            let served = space.served("out");
            let (symbol, image) = served.iter().find(|(symbol, _)| symbol.starts_with("_Z5scaleIi")).unwrap();
            assert_has(&machine_code(image)[symbol], &["5a22"]);
        }
    }
}

#[test]
fn ptx_may_call_optix_and_other_mistakes_are_still_refused() {
    let space = Space::new();
    let body = "unsigned i; asm(\"call (%0), _optix_get_launch_index_x, ();\" : \"=r\"(i)); *p = i;";
    space.write("k.cu", &format!("extern \"C\" __global__ void __raygen__main(unsigned* p) {{ {body} }}"));
    assert_eq!(space.cudagen("compile k.cu -o k.ptx").succeeds().never_says("ptxas").stdout, "");
    assert_has(&space.read("k.ptx"), &["__raygen__main", ".target sm_90", "_optix_get_launch_index_x"]);
    space.replace("k.cu", "_optix_", "_other_").cudagen("compile k.cu -o k.fatbin").fails().says(&["_other_get"]);
}
