//! CUDA across crates: `export` and `uses`.

use crate::support::{BUILD_SCRIPT, ROOT, Run, Space, images};

/// Puts a crate with this `links` name beside the project, and returns the line that depends on it.
fn add_crate(space: &Space, links: &str, script: &str, keys: &str) -> String {
    let name = format!("{}-{links}", space.read("Cargo.toml").split('"').nth(1).unwrap());
    let head = format!(
        "[package]\nname = '{name}'\nedition = '2024'\nlinks = '{links}'\n[build-dependencies]\ncudagen.path = {ROOT:?}\n"
    );
    space.write(&format!("../{links}/Cargo.toml"), &(head + &keys.replace("[@", "[package.metadata.cudagen")));
    space.write(&format!("../{links}/build.rs"), script).write(&format!("../{links}/src/lib.rs"), "");
    format!("{links} = {{ package = '{name}', path = '../{links}' }}\n")
}

/// A program whose kernel calls a device function of the crate `base`, and whose host code uses a plain C crate too.
fn with_base(keys: &str) -> Space {
    let space = Space::new()
        .package("", "use base as _; module!(ops); fn main() { print!(\"{}\", unsafe { ops::value(false) }) }");
    let module = "[@.module.core]\nkind = 'static'\nsources = ['core.cu']\ninclude = ['inc']\ndefines = { WIDTH = 4 }\n\
                  rdc = true\nexport = true\n";
    let base = add_crate(&space, "base", BUILD_SCRIPT, &format!("{module}{keys}"));
    let script = r#"fn main() { println!("cargo::metadata=c_include={}", env!("CARGO_MANIFEST_DIR")) }"#;
    let plain = add_crate(&space, "plain", script, "");
    space.write("../plain/plain.h", "#define PLAIN 100");
    space.write("../base/inc/base.h", "#define BASE 20\n__device__ int on_device(int);\nextern \"C\" int on_host();");
    space.write(
        "../base/core.cu",
        "#include <base.h>\n__device__ int on_device(int n) { return n * 0x1234; }\nint on_host() { return 1; }",
    );
    space.write(
        "ops.cu",
        "#include <base.h>\n#include <plain.h>\n__global__ void k(int* p) { *p = on_device(*p); }\n\
         extern \"C\" int value(bool go) { if (go) k<<<1, 1>>>(0); return PLAIN + BASE + WIDTH + on_host(); }",
    );
    space.write("k.cu", "#include <base.h>\n__global__ void launched(int* p) { *p = on_device(WIDTH); }");
    space.manifest(&format!(
        "[dependencies]\n{base}{plain}[@]\nrdc = true\nuses = ['base', 'plain']\n\
         [@.module.ops]\nkind = 'static'\nsources = ['ops.cu']\n[@.module.k]\nsources = ['k.cu']\nlauncher = 'none'"
    ));
    space
}

fn machine_code_of(space: &Space) -> String {
    crate::support::cuobjdump("-sass", &space.program())
}

#[test]
fn headers_macros_and_device_functions_cross_crates_and_an_edit_follows_them() {
    let space = with_base("");
    assert_eq!(space.cargo("run").succeeds().never_says("warning").stdout, "125");
    assert_eq!(images(&space.program()), "sm_90 compute_90");
    assert!(machine_code_of(&space).contains("0x1234"));

    space.replace("../base/core.cu", "0x1234", "0x4321").replace("../base/Cargo.toml", "WIDTH = 4", "WIDTH = 5");
    assert_eq!(space.cargo("run").succeeds().stdout, "126");
    let code = machine_code_of(&space);
    assert!(code.contains("0x4321") && !code.contains("0x1234"));

    space.replace("../base/Cargo.toml", "rdc", "arch = '80'\nrdc").replace("Cargo.toml", "rdc", "arch = '80;90'\nrdc");
    let clash = space.cargo("check").env_remove("CUDAGEN_ARCH").fails();
    clash.says(&["module `ops`: it is built for sm_80, sm_90", "but module `core` of crates-", "only for sm_80"]);
    space.replace("Cargo.toml", "'plain']", "'plian']");
    space.cargo("check").fails().says(&["`plian` in `uses` names no dependency", "DEP_PLAIN_C_INCLUDE"]);
}

#[test]
fn both_crates_can_be_prebuilt_and_an_edit_to_the_base_makes_both_stale() {
    let space = with_base("");
    space.write("../base/Cargo.lock", &space.read("Cargo.lock"));
    space.write("../base/Cargo.toml", &(space.read("../base/Cargo.toml") + "[workspace]"));
    space.cudagen("prebuild").current_dir(space.outside("base")).succeeds();
    space.cudagen("prebuild").succeeds().never_says("outside the package");
    assert_eq!(space.without_toolkit(space.cargo("run")).succeeds().stdout, "125");
    space.without_toolkit(space.cudagen("prebuild --check")).succeeds();

    space.replace("../base/core.cu", "0x1234", "0x4321");
    space
        .cargo("run")
        .succeeds()
        .says(&["core.cu has changed", "module `ops` can take no prebuilt pack: the device code of module `core` of"]);
    assert!(!machine_code_of(&space).contains("0x1234"));
}

#[test]
fn a_clash_of_toolkits_or_macros_names_both_sides() {
    let space = Space::new().package("[@.module.ops]\nkind = 'static'\nsources = ['ops.cu']\nuses = ['a', 'b']", "");
    let export = |name: &str, macros: &str, cuda: &str| {
        let built = format!(
            r#"{{"cuda":"{cuda}","architectures":"sm_90","is-linked":true,"device-code":"","relocatable":[]}}"#
        );
        space.write(
            name,
            &format!(r#"{{"name":"module `m` of {name}","include":[],"macros":[{macros}],"built":{built}}}"#),
        );
    };
    let script = || {
        let mut script = space.script("out");
        script.env("DEP_A_CUDAGEN_MODULE_M", space.path("a")).env("DEP_B_CUDAGEN_MODULE_M", space.path("b")).fails()
    };
    export("a", "\"-DN=1\"", "11.8");
    export("b", "\"-DN=2\"", "11.8");
    script().says(&["module `m` of a exports `-DN=1`, but module `m` of b exports `-DN=2`"]);
    export("b", "", "11.8");
    script().says(&["it is built with CUDA 1", "but module `m` of a, which it uses, with CUDA 11.8"]);

    space.write("ops.cu", "").manifest("[@.module.ops]\nsources = ['ops.cu']\nexport = true");
    script().says(&["needs the key `links`"]);
}
