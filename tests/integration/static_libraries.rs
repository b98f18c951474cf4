//! `static` modules: their declarations, and their link lines.

use crate::support::{Run, Space, assert_has, images};

fn needed(space: &Space) -> String {
    space.command("readelf").arg("-d").arg(space.program()).succeeds().stdout
}

#[test]
fn functions_are_bound_from_cuda_cpp_and_c_sources_without_a_header() {
    let main = r#"module!(ops);
        unsafe extern "C" fn double(value: i32) -> i32 { 2 * value }
        fn main() { unsafe {
            let mut point = ops::Point { x: 1.0, y: 2.0, ..Default::default() };
            ops::shift(&mut point, ops::geo_Axis::Y, true);
            let null = std::ptr::null_mut::<ops::CUstream_st>();
            let status: ops::cudaError = ops::declared_first(null, Some(double), ops::float2 { x: 0.0, y: 0.0 });
            println!("{} {} {} {}", ops::length(&point), ops::from_c(point, 3usize), status.0, ops::stamped_f32(1.5));
        } }"#;
    let space =
        Space::new().package("[@.module.ops]\nkind = 'static'\nsources = ['ops']\ndefines = { STEP = 2 }", main);
    space.write("ops/point.h", "typedef struct Point { float x, y; struct Point* next; } Point;");
    space.write(
        "ops/same.cu",
        r#"#include "point.h"
        namespace geo { enum class Axis : char { X, Y }; }
        extern "C" __global__ void kernel() {}
        extern "C" __device__ int on_device() { return 0; }
        extern "C" cudaError_t declared_first(cudaStream_t, int (*)(int), float2);
        cudaError_t declared_first(cudaStream_t stream, int (*callback)(int), float2) { return cudaError_t(callback(50)); }
        extern "C" {
        int defined_elsewhere();
        static int helper() { return STEP; }
        void shift(Point* point, geo::Axis axis, bool really) { if (really && axis == geo::Axis::Y) point->y += helper(); }
        }
        void mangled() {}
        #define STAMP(T, name) extern "C" T stamped_##name(T value) { return value * 2; }
        STAMP(float, f32)"#,
    );
    space.write(
        "ops/same.cpp",
        "#include <string>\n#include <cuda_runtime.h>\n#include \"point.h\"\n\
         extern \"C\" size_t length(const Point* p) { return std::string(p->y, 'x').size(); }",
    );
    space.write("ops/plain.c", "#include <stdlib.h>\n#include \"point.h\"\nfloat from_c(Point p, size_t n) { void* v = &p; Point* new = v; return new->x * n; }");
    assert_eq!(space.cargo("run").succeeds().never_says("warning").stdout, "4 3 100 3\n");
    space.passes_clippy("90");
    assert!(!needed(&space).contains("libcuda"), "the runtime is static by default");

    space.cudagen("compile ops -o libops.a --bindings ops.rs -DSTEP=1").succeeds();
    let code = space.read("ops.rs");
    assert_has(&code, &["pub fn shift(point: *mut Point, axis: geo_Axis, really: bool)", "nvcc gives `Point` size 16"]);
    for hidden in ["kernel", "on_device", "defined_elsewhere", "helper", "mangled"] {
        assert!(!code.contains(&format!("fn {hidden}(")), "{hidden}");
    }
}

#[test]
fn headers_reached_through_a_parent_folder_are_bound_and_functions_may_share_an_enums_name() {
    let module =
        "[@.module.ops]\nkind = 'static'\nsources = ['ops/ops.cpp']\ninclude = ['ops/../api']\nheaders = ['api/top.h']";
    let space = Space::new()
        .package(module, "module!(ops); fn main() { assert!(unsafe { ops::kind_() } == ops::kind::LARGE) }");
    space.write("api/top.h", "#include <below.h>\n");
    space.write("api/below.h", "enum kind { SMALL, LARGE };\nextern \"C\" enum kind kind(void);\n");
    space.write("ops/ops.cpp", "#include <top.h>\nenum kind kind(void) { return LARGE; }");
    space.cargo("run").succeeds();
}

#[test]
#[ignore = "slow: compiles Thrust"]
fn host_only_code_in_functions_for_both_sides_does_not_stop_the_bindings() {
    let space = Space::new();
    let both = "__host__ __device__ inline int checked(int n) {\n#ifndef __CUDA_ARCH__\nif (n < 0) throw n;\n#endif\nreturn n; }";
    space.write(
        "ops.cu",
        &format!(
            "#include <thrust/device_vector.h>\n{both}\nextern \"C\" int run(float2 p) {{ return checked(p.x); }}"
        ),
    );
    space.cudagen("compile ops.cu -o libops.a --bindings ops.rs").succeeds().never_says("warning");
    assert_has(&space.read("ops.rs"), &["pub fn run(p: float2)"]);
}

#[test]
fn headers_decide_what_is_bound_and_are_watched() {
    let main = "module!(ops); fn main() { unsafe { print!(\"{} {}\", ops::area(ops::Size { w: ops::SIDE as _, h: 3 }, std::ptr::null_mut()), ops::plain()) } }";
    let manifest =
        "[@.module.ops]\nkind = 'static'\nsources = ['ops']\nheaders = ['inc/ops.h', 'inc/plain.h']\ninclude = ['inc']";
    let space = Space::new().package(manifest, main);
    space.write("inc/size.h", "#define SIDE 2\nstruct Size { int w, h; };");
    space.write("inc/ops.h", "#include \"size.h\"\n/** The area.\n\n    not_a_doctest();\n*/\nextern \"C\" int area(Size size, cudaStream_t stream);\nextern \"C\" __global__ void kernel();");
    space
        .write("inc/plain.h", "int plain(void);")
        .write("ops/plain.c", "#include <plain.h>\nint plain(void) { return 7; }");
    space.write(
        "ops/ops.cu",
        "#include <ops.h>\nint area(Size s, cudaStream_t) { return s.w * s.h; }\n__global__ void kernel() {}",
    );
    assert_eq!(space.cargo("run").succeeds().never_says("warning").stdout, "6 7");
    space.write("inc/size.h", "#define SIDE 5\nstruct Size { long w; char h; };");
    assert_eq!(space.cargo("run").succeeds().stdout, "15 7");

    space
        .main("module!(ops); fn main() { unsafe { ops::kernel() } }")
        .cargo("check")
        .fails()
        .says(&["cannot find function `kernel`"]);
    space
        .main(main)
        .write("inc/size.h", "#define SIDE 5\nstruct Size { int w, h;\n#ifdef __CUDACC__\nint extra;\n#endif\n};");
    space.cargo("check").fails().says(&["`Size` is bound as plain bytes, because nvcc gives `Size` size 12"]);
}

#[test]
fn relocatable_code_is_device_linked() {
    let space = Space::new().package("", "module!(ops); fn main() { print!(\"{}\", unsafe { ops::launch(false) }); }");
    space.write("ops/a.cu", "__device__ int f(); __global__ void k(int* p) { *p = f(); }\nextern \"C\" int launch(bool go) { if (go) k<<<1, 1>>>(0); return 1; }");
    space.write("ops/b.cu", "__device__ int f() { return 1; }");
    for key in ["rdc", "lto"] {
        space.manifest(&format!("[@.module.ops]\nkind = 'static'\nsources = ['ops']\n{key} = true"));
        assert_eq!(space.cargo("run").env("CUDAGEN_ARCH", "80;90").succeeds().stdout, "1");
        assert_eq!(images(&space.program()), "sm_80 sm_90 compute_90");
    }
}

#[test]
fn toolkit_libraries_and_the_choice_of_runtime() {
    let space = Space::new().package("", "module!(ops); fn main() { print!(\"{}\", unsafe { ops::majors_agree() }); }");
    space.write(
        "ops.cu",
        "#include <cublas_v2.h>\nextern \"C\" bool majors_agree() {\n\
         int blas, runtime; cublasGetProperty(MAJOR_VERSION, &blas); cudaRuntimeGetVersion(&runtime); return blas == CUBLAS_VER_MAJOR; }",
    );
    let with = |keys: &str| space.manifest(&format!("[@.module.ops]\nkind = 'static'\nsources = ['ops.cu']\n{keys}"));

    assert_eq!(with("link = ['cublas']\ncudart = 'shared'").cargo("run").succeeds().stdout, "true");
    assert_has(&needed(&space), &["libcublas.so.", "libcudart.so."]);
    assert_eq!(space.command(space.program()).env_remove("LD_LIBRARY_PATH").succeeds().stdout, "true");

    with("link = ['cublas']\ncudart = 'none'").cargo("build").fails().says(&["cudaRuntimeGetVersion"]);
    with("link = ['cubals']").cargo("build").fails().says(&["has no library `cubals`", "did you mean `cublas`?"]);
}

#[test]
fn a_fast_path_and_its_fallback_may_define_the_same_name() {
    let modules = "[@]\nkind = 'static'\nsources = ['k.cu']\n\
                   [@.module.fast]\nrequires = '>=80'\ndefines = { N = 1 }\n[@.module.plain]\ndefines = { N = 2 }\n";
    let main = r#"module!(fast); module!(plain);
        fn pick(major: i32, minor: i32) -> i32 {
            #[cfg(cudagen_fast)]
            if fast::runs_on(major, minor) { return unsafe { fast::run() } }
            if plain::runs_on(major, minor) { unsafe { plain::run() } } else { i32::from(fast::runs_on(major, minor)) }
        }
        fn main() { print!("{:?}", [(7, 0), (7, 5), (8, 6), (9, 0), (12, 0)].map(|(major, minor)| pick(major, minor))) }"#;
    let space = Space::new().package(modules, main);
    let other =
        "#if N == 1\nextern \"C\" void run_other(int*) {}\n#else\nextern \"C\" void run_other(float) {}\n#endif";
    space.write(
        "k.cu",
        &format!("extern \"C\" int run() {{ return cudaGetErrorString(cudaSuccess) ? N : 0; }}\n{other}"),
    );
    space.cudagen("bindings").succeeds().never_says("redeclared");
    for (arch, expected) in [("75;90", "[0, 2, 0, 1, 1]"), ("75", "[0, 2, 2, 2, 2]")] {
        assert_eq!(space.cargo("run").env("CUDAGEN_ARCH", arch).succeeds().stdout, expected);
    }
    space.manifest(&format!("{modules}bind = false"));
    space.script("out").fails().says(&["module `plain`: `run` is defined by module `fast` too", "`bind = false`"]);

    // Each module keeps its own inline functions, such as those that nvcc's headers give C names.
    let inline = "extern \"C\" inline __attribute__((used)) int same() { return N; }";
    space.manifest(&modules.replace("kind", "bind = false\nkind")).write("k.cu", inline).script("out").succeeds();
}

#[test]
fn declarations_match_what_the_host_compiler_saw() {
    let space = Space::new();
    let bind = |words: &str| space.cudagen(&format!("compile -o libx.a --bindings x.rs {words}"));
    let real =
        |condition: &str| format!("#ifdef {condition}\ntypedef float real;\n#else\ntypedef double real;\n#endif\n");

    space.write("pass.cu", &(real("__CUDA_ARCH__") + "extern \"C\" real twice(real x) { return 2 * x; }"));
    bind("pass.cu").succeeds();
    assert_has(&space.read("x.rs"), &["fn twice(x: f64) -> f64"]);

    space.write("narrow.h", &(real("NARROW") + "extern \"C\" real twice(real x);"));
    bind("pass.cu --header narrow.h -- -Xcompiler=-DNARROW").succeeds();
    assert_has(&space.read("x.rs"), &["type real = f32", "nvcc gives `real` size 4"]);

    space
        .write("a.c", "typedef float real; real a(real x) { return x; }")
        .write("b.c", "typedef double real; real b(real x) { return x; }");
    bind("a.c b.c").fails().says(&["two sources define `real` differently"]);

    let classes = "struct Owns { int a; ~Owns() {} }; struct Copies { int a; Copies(const Copies&) {} }; struct Plain { int a; };\n\
                   extern \"C\" { int takes(Copies c) { return 0; } Owns gives() { return {}; } Plain fine(Plain p) { return p; } }";
    space.write("c.cu", classes).write("c.cpp", classes).write(
        "c.h",
        &classes.replace("{ return 0; }", ";").replace("{ return {}; }", ";").replace("{ return p; }", ";"),
    );
    for words in ["c.cu", "c.cpp", "c.cu --header c.h"] {
        bind(words).succeeds().says(&["`takes` is not bound", "`gives` is not bound"]).never_says("not checked");
        let code = space.read("x.rs");
        assert!(code.contains("fn fine(") && !code.contains("fn takes(") && !code.contains("fn gives("), "{words}");
    }
}
