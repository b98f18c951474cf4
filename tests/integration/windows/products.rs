//! The scaffolds, the command's own words, and what is stored for other machines.

use super::{CALLING, LAUNCHING};
use crate::committed::{BUILD_SCRIPT, without_libclang};
use crate::support::{ROOT, Run, Space, assert_has, projects_target};

#[test]
fn each_scaffold_builds_and_starts_and_then_has_nothing_to_do() {
    let space = Space::new();
    let new = |template: &str, package: &str| {
        let folder = space.path(&format!("started-{template}"));
        space.cudagen(&format!("new started-{template} --template {template}")).succeeds();
        std::fs::copy(format!("{ROOT}/Cargo.lock"), folder.join(package).join("Cargo.lock")).unwrap();
        folder
    };
    for template in ["kernel", "static", "cmake"] {
        let folder = new(template, "");
        space.cargo("build").current_dir(&folder).succeeds().never_says("warning");
        space.has_nothing_to_do(space.cargo("build").current_dir(&folder));
        let program = projects_target().join(format!("debug/started-{template}.exe"));
        space.command(program).ends_with(&[1]).says(&["error: no ", "fix: "]);
    }

    let folder = new("cmake-app", "rust");
    let cmake = |words| space.cmake("cmake".as_ref(), words).current_dir(&folder).succeeds();
    cmake("-G Ninja -B build");
    cmake("--build build");
    cmake("--build build").never_says("Compiling").never_says("Building CUDA").never_says("Linking");
    space.command(folder.join("build/started-cmake-app.exe")).ends_with(&[1]).says(&["error: "]);
}

#[test]
fn aligned_types_and_wide_characters_keep_their_fields() {
    let space = Space::new();
    space.write(
        "k.cu",
        "#include <cuda_fp16.h>\nstruct __align__(16) Cell { float weight; wchar_t letter; long count; };\n\
         __global__ void k(Cell cell, __half half, float4 vector, wchar_t letter, float *out) \
         { *out = cell.weight + __half2float(half) + vector.x + letter; }",
    );
    let said = space.cudagen("compile k.cu -o k.fatbin --bindings k.rs").succeeds();
    said.never_says("warning").never_says("k.cu\n");
    let fields = ["pub weight: f32", "pub letter: u16", "pub count: i32", "align(16)", "letter: u16", "pub x: f32"];
    assert_has(&space.read("k.rs"), &fields);
}

#[test]
fn an_error_shows_its_command_as_windows_spells_it_and_no_echo() {
    let space = Space::new();
    space.write("my k.cu", "__global__ void k() { missing(); }");
    let said = space.cudagen("compile 'my k.cu' -o k.fatbin").fails();
    said.says(&["my k.cu:1: error: identifier \"missing\"", " \"my k.cu\""])
        .never_says("'my k.cu'")
        .never_says(" my k.cu\n");
    space.cudagen("doctor").env("LIBCLANG_PATH", &space.root).ends_with(&[0, 1]).says(&["winget install LLVM.LLVM"]);
}

#[test]
fn committed_bindings_serve_without_libclang() {
    let space =
        Space::new().package("[@.module.k]\nkind = 'static'\nsources = ['cuda']\nbindings = 'bindings'", CALLING);
    space.write("cuda/k.cu", LAUNCHING).write("cuda/value.h", "#define VALUE 1\n");
    space.write("build.rs", BUILD_SCRIPT).cudagen("bindings").succeeds();
    assert_eq!(without_libclang(&space, "run").succeeds().stdout, "7");
    space.replace("cuda/k.cu", "launch()", "launch(int more)");
    without_libclang(&space, "build").fails().says(&["cargo cudagen bindings"]);
}

#[test]
fn packs_serve_without_a_toolkit_and_only_for_their_c_runtime() {
    let manifest =
        "[@.module.k]\nkind = 'static'\nsources = ['cuda']\n[@.module.f]\nsources = ['f.cu']\nlauncher = 'none'";
    let space = Space::new().package(manifest, CALLING);
    space
        .write("cuda/k.cu", LAUNCHING)
        .write("cuda/value.h", "#define VALUE 1\n")
        .write("f.cu", "__global__ void f() {}");
    space.cudagen("prebuild --arch 90").succeeds();
    let without_toolkit = |words| {
        let mut cargo = space.without_toolkit(space.cargo(words));
        cargo.env("CUDAGEN_PREBUILT", "require").env_remove("CUDA_PATH");
        cargo
    };
    assert_eq!(without_toolkit("run").succeeds().stdout, "7");
    without_toolkit("rustc --target x86_64-pc-windows-msvc")
        .env("CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .fails()
        .says(&["crt-static"]);
    space.replace("prebuilt/index.json", "\"MSVC\": \"14.", "\"MSVC\": \"99.");
    without_toolkit("build").fails().says(&["it needs MSVC 99."]);
}

#[test]
fn the_compiler_confirms_the_declarations_of_c_and_of_cxx() {
    let module = |name: &str, flags: &str| {
        format!(
            "[@.module.{name}]\nkind = 'static'\nsources = ['k.{name}']\nheaders = ['k.h']\nhost-flags = [{flags}]\n"
        )
    };
    let main = "module!(c); module!(cpp); fn main() { \
                let mut pair = c::Pair { small: 1, large: 2, ..Default::default() }; pair.set_bits(3); \
                let mut other = cpp::Pair { small: 4, ..Default::default() }; other.set_bits(5); \
                unsafe { print!(\"{:?}\", (c::sum(pair), cpp::sum(other), c::HALF, cpp::MOST)); } }";
    let space = Space::new().package(&(module("c", "") + &module("cpp", "")), main);
    let header = "#define HALF 0.5\n#define MOST 7u\ntypedef struct { char small; int large; int bits : 5; } Pair;\n\
                  #ifdef __cplusplus\nextern \"C\"\n#endif\nint sum(Pair pair);\n";
    let source = "#include \"k.h\"\nint sum(Pair pair) { return pair.small + pair.large + pair.bits; }";
    space.write("k.h", header).write("k.c", source).write("k.cpp", source);
    assert_eq!(space.cargo("run").succeeds().never_says("warning").stdout, "(6, 9, 0.5, 7)");
    // libclang is not told of this option, so only the compiler's own answers show it.
    for name in ["c", "cpp"] {
        space.manifest(&module(name, "'/Zp1'")).script(name).succeeds().says(&["`Pair` is bound as plain bytes"]);
    }
}

#[test]
fn a_small_class_that_msvc_returns_through_a_pointer_is_not_bound() {
    let types = [
        ("plain", "int a; short b[2];"),
        ("nested", "struct { short a, b; } inner; int bits : 3;"),
        ("large", "large(); int a[3];"),
        ("constructed", "constructed() = default; constructed(int); int a;"),
        ("secret", "private: int a;"),
        ("initialised", "int a = 1;"),
        ("holding", "int a; initialised b;"),
    ];
    let mut code = String::from_iter(types.iter().map(|(name, members)| format!("struct {name} {{ {members} }};\n")));
    code += "struct derived : plain {};\nstruct empty {};\nstruct tagged : empty { int a; };\n";
    let names = Vec::from_iter(types.iter().map(|(name, _)| *name).chain(["derived", "tagged"]));
    code.extend(names.iter().map(|name| format!("extern \"C\" {name} make_{name}() {{ return {{}}; }}\n")));
    let space = Space::new();
    for source in ["k.cpp", "k.cu"] {
        space.write(source, &code).cudagen(&format!("compile {source} -o k.lib --bindings k.rs")).succeeds();
        let bound = names.iter().copied().filter(|name| space.read("k.rs").contains(&format!("fn make_{name}(")));
        assert_eq!(Vec::from_iter(bound), ["plain", "nested", "large"], "{source}");
    }
}
