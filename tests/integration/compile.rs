//! `cargo cudagen compile`, and what a failed compilation says.

use crate::support::{EMPTY_KERNEL, Run, Space, assert_has, cuobjdump, images};

#[test]
fn a_fatbin_holds_exactly_the_images_asked_for() {
    let space = Space::new();
    space.write("k.cu", EMPTY_KERNEL);
    for (spec, expected) in [
        ("75,8.0,sm_90", "sm_75 sm_80 sm_90 compute_90"),
        ("90a", "sm_90a"),
        ("86-real;80-virtual", "sm_86 compute_80"),
    ] {
        space.cudagen(&format!("cudagen compile k.cu -o k.fatbin --arch '{spec}'")).succeeds();
        assert_eq!(images(&space.path("k.fatbin")), expected);
    }
    assert_eq!(std::fs::read_dir(&space.root).unwrap().count(), 2, "something was left behind");
}

#[test]
fn several_sources_become_one_linked_file_or_a_folder_of_files() {
    let space = Space::new();
    space.write("a/x.cu", "__device__ int f(); __global__ void k(int* p) { *p = f(); }");
    space.write("b/x.cu", "__device__ int f() { return 1; }");
    space.cudagen("compile a/x.cu -o x.fatbin").fails().says(&["Unresolved extern function", "set `rdc = true`"]);

    for (option, keeps_the_call) in [("", true), ("--lto", false)] {
        space.cudagen(&format!("compile a b -o x.fatbin {option}")).succeeds();
        assert_eq!(images(&space.path("x.fatbin")), "sm_90");
        assert_eq!(cuobjdump("-symbols", &space.path("x.fatbin")).contains("_Z1fv"), keeps_the_call);
    }
    space.cudagen("compile a b -o x.fatbin --arch 90-virtual").fails().says(&["gives machine code only"]);

    space.cudagen("compile a b -o ptx/ --kind ptx --rdc --arch 80,90").succeeds();
    assert_has(&space.read("ptx/a_x.ptx"), &[".target sm_80", ".entry _Z1kPi"]);
    assert_has(&space.read("ptx/b_x.ptx"), &["_Z1fv"]);
}

#[test]
fn every_failing_file_is_reported_in_nvccs_own_words() {
    let space = Space::new();
    space
        .write("k/a.cu", "\n__global__ void a() { first; }")
        .write("k/b.cu", "#include \"b.cuh\"")
        .write("k/c.cu", EMPTY_KERNEL);
    space.write("k/b.cuh", "\n\n__global__ void b() { second; }");
    let failure = space.cudagen("compile k -o out/ -j1").fails();
    failure.says(&[
        "k/a.cu:2: error: identifier \"first\" is undefined",
        "k/b.cuh:3: error: identifier \"second\"",
        "command: ",
    ]);
    assert_eq!(failure.stdout, "");
}

#[test]
fn a_result_without_kernels_is_pointed_out() {
    let space = Space::new();
    space.write(
        "k.cu",
        "template <class T> __global__ void fill(T*) {}\n#if USED\ntemplate __global__ void fill(int*);\n#endif",
    );
    for output in ["k.fatbin", "k.ptx"] {
        space.cudagen(&format!("compile k.cu -o {output}")).succeeds().says(&[&format!("{output} has no kernel")]);
        space.cudagen(&format!("compile k.cu -o {output} -DUSED")).succeeds().never_says("no kernel");
    }
}

#[test]
#[cfg_attr(windows, ignore = "Windows has no signals")]
fn a_killed_compiler_is_explained() {
    let space = Space::new();
    space.write("k.cu", EMPTY_KERNEL);
    space
        .cudagen("compile k.cu -o k.fatbin")
        .env("CUDAGEN_TOOLKIT", space.nvcc("nvcc", "exit=137"))
        .fails()
        .says(&["run again with no other job", "fix: it was killed"]);
}

#[test]
fn defines_and_paths_stay_text() {
    let space = Space::in_folder("a b,c 中文 $HOME");
    space.write("it's, $x/h.h", "#define FROM_HEADER 7\n");
    space.write(
        "my kernel.cu",
        "#include <h.h>\n__device__ char text[] = TEXT; __device__ int pair[] = {PAIR, FROM_HEADER};",
    );
    let mut command = space.cudagen("compile 'my kernel.cu' -o k.ptx -DPAIR=1,2");
    command.args(["-I", "it's, $x", r#"-DTEXT="$(touch x)`touch x`'\\""#]).succeeds();
    let bytes: Vec<_> = br"$(touch x)`touch x`'\".iter().map(u8::to_string).collect();
    assert_has(&space.read("k.ptx"), &[&bytes.join(", "), "{1, 0, 0, 0, 2, 0, 0, 0, 7"]);
    assert!(!space.path("x").exists());

    let name = if cfg!(windows) { "%OS%.cu" } else { "`touch x`.cu" };
    space.write(name, EMPTY_KERNEL);
    space.cudagen("compile -o k.ptx").arg(name).fails().says(&["hands the path to a shell", "fix: rename it"]);
}

#[test]
fn mistakes_get_one_error_and_cost_no_file() {
    let space = Space::new();
    space.write("k.cu", EMPTY_KERNEL).write("host.cpp", "").write("main.rs", "fn main() {}");
    for (words, expected) in [
        ("kk.cu -o out", "did you mean `k.cu`?"),
        ("k.cu -o out --arch sm86x", "`sm86x` in --arch is not an architecture"),
        ("k.cu -o out --arch 35", "CUDA 11.8 is the last toolkit"),
        ("k.cu -o out -- -arch=sm_80", "set `arch`"),
        ("k.cu -o out.ptx -- --optix-ir", "`--optix-ir` cannot be among"),
        ("k.cu -o out.ptx --deny-spills", "`deny-spills` means nothing to a ptx module"),
        ("host.cpp -o out", "kind = \"static\""),
        ("k.cu -o k.cu", "is a source file"),
        ("k.cu -o out --bindings main.rs", "is a source file"),
    ] {
        let failure = space.cudagen(&format!("compile {words}")).ends_with(&[1]);
        assert_eq!(failure.says(&[expected, "\nfix: "]).stderr.matches("error: ").count(), 1);
    }
    space.cudagen("compile k.cu").ends_with(&[2]);
    assert_eq!((space.read("k.cu"), space.read("main.rs")), (EMPTY_KERNEL.into(), "fn main() {}".into()));
}

#[test]
fn a_missing_libclang_matters_only_where_there_are_types_to_bind() {
    let space = Space::new();
    space
        .write("plain.cu", "__global__ void k(float* x) {}")
        .write("typed.cu", "struct P { int a; }; __global__ void k(P p) {}");
    let compile = |file: &str| {
        let mut command = space.cudagen(&format!("compile {file} -o k.fatbin --bindings k.rs"));
        command.env("LIBCLANG_PATH", &space.root);
        command
    };
    compile("plain.cu").succeeds();
    compile("typed.cu").fails().says(&["needs libclang", "apt install libclang-dev"]);
}
