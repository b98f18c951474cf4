//! COFF objects in Rust's link.

use super::{CALLING, LAUNCHING};
use crate::support::{BUILD_SCRIPT, ROOT, Run, Space, toolkit};
use std::os::windows::fs::OpenOptionsExt;

const FILE_SHARE_READ: u32 = 1;

const TWIN: &str = "struct Shape { virtual int sides() { return VALUE; } virtual ~Shape() {} };\n\
    inline int inlined() { return VALUE; }\n\
    int start() { return 10 * VALUE; }\n\
    inline int &counted() { static int count = start(); return count; }\n\
    namespace { __global__ void hidden() {} }\n\
    static int constructed = start();\n\
    extern \"C\" int value() { hidden<<<1, 1>>>(); Shape *shape = new Shape; \
    int all = 1000 * shape->sides() + 100 * inlined() + counted()++; delete shape; return all + constructed - start(); }\n";

#[test]
fn modules_and_crates_that_define_the_same_names_each_run_their_own() {
    let module = |name: &str, value: u32| {
        format!("[@.module.{name}]\nkind = 'static'\nsources = ['twin.cu']\ndefines = {{ VALUE = {value} }}\n")
    };
    let manifest = format!("[dependencies]\ntwin.path = 'twin'\n{}{}", module("one", 1), module("two", 2));
    let main = "module!(one); module!(two); fn main() { unsafe { \
                print!(\"{:?}\", [one::value(), two::value(), twin::value(), one::value(), two::value()]); } }";
    let space = Space::new().package(&manifest, main);
    let head = format!("[package]\nname = 'twin'\nedition = '2024'\n[build-dependencies]\ncudagen.path = {ROOT:?}\n");
    space.write("twin/Cargo.toml", &(head + &module("one", 3).replace("[@", "[package.metadata.cudagen")));
    space.write("twin/build.rs", BUILD_SCRIPT).write("twin/twin.cu", TWIN).write("twin.cu", TWIN);
    space.write("twin/src/lib.rs", "include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/one.rs\"));");
    assert_eq!(space.cargo("run").succeeds().stdout, "[1110, 2220, 3330, 1111, 2221]");
}

#[test]
fn a_plain_name_a_later_module_and_a_lone_constructor_all_reach_the_program() {
    let manifest = "[@.module.a]\nkind = 'static'\nsources = ['a.cpp', 'lone.cpp']\nhost-flags = ['/bigobj']\n\
                    [@.module.b]\nkind = 'static'\nsources = ['b.cpp']";
    let main = "unsafe extern \"C\" { safe fn by_hand() -> i32; } fn main() { print!(\"{}\", by_hand()); }";
    let space = Space::new().package(manifest, main);
    space.write("a.cpp", "int marked; int later(); extern \"C\" int by_hand() { return later() + marked; }");
    space.write("lone.cpp", "extern int marked; static struct Mark { Mark() { marked = 2; } } mark;");
    space.write("b.cpp", "int later() { return 40; }");
    assert_eq!(space.cargo("run").succeeds().stdout, "42");
}

#[test]
fn relocatable_code_links_with_either_c_runtime() {
    let space = Space::new().package("[@.module.k]\nkind = 'static'\nsources = ['cuda']\nrdc = true", CALLING);
    let calling = LAUNCHING.replace("*p = VALUE;", "*p = other();");
    space.write("cuda/k.cu", &format!("__device__ int other();\n{calling}")).write("cuda/value.h", "#define VALUE 1\n");
    space.write("cuda/other.cu", "__device__ int other() { return 5; }");
    assert_eq!(space.cargo("run").succeeds().never_says("warning").stdout, "7");
    space.replace("cuda/k.cu", "*p = 30", "*p = 31");
    // Another project's linker has the toolkit's library open meanwhile.
    let library = toolkit().nvcc().ancestors().nth(2).unwrap().join("lib/x64/cudart_static.lib");
    let _open = std::fs::File::options().read(true).share_mode(FILE_SHARE_READ).open(library).unwrap();
    assert_eq!(space.cargo("run").succeeds().never_says("warning").stdout, "7");
    let mut with_static_runtime = space.cargo("run --target x86_64-pc-windows-msvc");
    with_static_runtime.env("CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS", "-Ctarget-feature=+crt-static");
    assert_eq!(with_static_runtime.succeeds().never_says("warning").stdout, "7");
}

#[test]
fn device_code_crosses_crates() {
    let manifest = "[dependencies]\nbase.path = 'base'\n[@.module.k]\nkind = 'static'\nsources = ['k.cu']\nrdc = true\nuses = ['base']";
    let space = Space::new().package(manifest, &format!("use base as _; {CALLING}"));
    let head = format!(
        "[package]\nname = 'base'\nlinks = 'base'\nedition = '2024'\n[build-dependencies]\ncudagen.path = {ROOT:?}\n"
    );
    let module = "[package.metadata.cudagen.module.b]\nkind = 'static'\nsources = ['b.cu']\nrdc = true\nexport = true";
    space.write("base/Cargo.toml", &(head + module)).write("base/build.rs", BUILD_SCRIPT).write("base/src/lib.rs", "");
    space.write("base/b.cu", "__device__ int other() { return 5; }").write("value.h", "#define VALUE 1\n");
    space.write("k.cu", &format!("__device__ int other();\n{}", LAUNCHING.replace("*p = VALUE;", "*p = other();")));
    assert_eq!(space.cargo("run").succeeds().stdout, "7");
}

#[test]
fn a_lazy_program_starts_without_its_dlls_and_says_what_it_lacks() {
    let manifest =
        |load: &str| format!("[@.module.k]\nkind = 'static'\nsources = ['k.cpp']\nlink = ['curand']\n{load}");
    let call = "print!(\"{}\", unsafe { k::major_version() });";
    let space = Space::new().package(&manifest(""), &format!("module!(k); fn main() {{ {call} }}"));
    let source = "#include <curand.h>\n\
                  extern \"C\" int major_version() { int major = 0; curandGetProperty(MAJOR_VERSION, &major); return major; }";
    space.write("k.cpp", source);
    assert_eq!(space.cargo("run").succeeds().stdout, "10");

    let report = "if let Err(error) = k::load_libraries() { println!(\"fallback: {error}\"); }";
    space.manifest(&manifest("load = 'lazy'")).main(&format!("module!(k); fn main() {{ {report} {call} }}"));
    assert_eq!(space.cargo("run").succeeds().stdout, "10");
    let shipped = space.outside("shipped é 日本").join("program.exe");
    std::fs::create_dir(shipped.parent().unwrap()).unwrap();
    std::fs::copy(space.program(), &shipped).unwrap();
    let run = |status| space.command(&shipped).env("PATH", "").ends_with(&[status]);
    run(127).says(&[
        "fallback: could not load curand64_10.dll",
        "shipped é 日本",
        "error: could not load",
        "fix: put curand",
    ]);
    let dlls =
        format!("{}/bin/**/curand64_10.dll", glob::Pattern::escape(crate::support::toolkit().root().to_str().unwrap()));
    std::fs::copy(glob::glob(&dlls).unwrap().next().unwrap().unwrap(), shipped.with_file_name("curand64_10.dll"))
        .unwrap();
    assert_eq!(run(0).stdout, "10");

    space.manifest(&manifest("load = 'lazy'").replace("curand", "cuda"));
    space.write("k.cpp", "#include <cuda.h>\nextern \"C\" int major_version() { return cuInit(0); }");
    space.cargo("run").ends_with(&[127]).says(&["fallback: could not load nvcuda.dll", "install an NVIDIA driver"]);
}
