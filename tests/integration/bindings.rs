//! What the generated Rust looks like to its caller.

use crate::support::{CUDARC, Run, Space, assert_has};

fn package(settings: &str, cuda: &str, main: &str) -> Space {
    let space =
        Space::new().package(&format!("[dependencies]\n{CUDARC}\n[@.module.k]\nsources = ['cuda']\n{settings}"), main);
    space.write("cuda/k.cu", cuda);
    space
}

/// A function that compiles only if its launches do, and is never run.
fn caller(body: &str) -> String {
    format!(
        "module!(k);\nuse cudarc::driver::*;\nfn main() {{}}\npub fn any<T>() -> T {{ unreachable!() }}\n\
         pub fn calls(m: &k::Kernels, s: &std::sync::Arc<CudaStream>, c: LaunchConfig) -> Result<(), k::Error> {{ unsafe {{ {body} }} }}"
    )
}

#[test]
#[cfg_attr(windows, ignore = "MSVC has no `__int128`")]
fn every_kind_of_signature_is_bound_and_passes_clippy() {
    let body = r#"
        use k::*;
        fn shared<T: Send + Sync>() {}
        shared::<Kernels>();
        let _: Box<dyn std::error::Error + Send + Sync> = any::<Error_>().into();

        let body = sim_Body { fixed: true, id: 1usize, samples: 0u64, matrix: [[0.0; 2]; 3], ..Default::default() };
        let mut tagged = sim_Tagged { base: body, mode: sim_Mode::On, ..Default::default() };
        tagged.set_small(1);
        m.sim_step(s, c, tagged, sim_Mode::Off, &s.alloc_zeros::<sim_Mode>(1)?)?;
        m.scalars(s, c, true, 1 as std::ffi::c_char, 1u8, 1i64, 1u64, 1 as real, 1isize, 1i128, Colour::Green, sim_Mode::On)?;
        let extent = cudaExtent { width: 1usize, ..Default::default() };
        m.toolkit_types(s, c, any::<float4>(), &any::<CudaView<__half>>(), any::<__nv_bfloat162>(), any::<dim3>(), extent, &mut Raw::<CUtensorMap>::null(s))?;
        let (private, reuses) = (Private { hidden: sim_Mode::On, wide: 1i128 }, ReusesPadding { a: 1, b: 2, c: 3 });
        m.records(s, c, any::<Anonymous>(), Packed { a: 1, b: 2 }, Aligned::default(), private, reuses, Empty::default(), Error { code: 1 })?;
        let read = s.clone_htod(&[OnlyPointedAt { position: float4::default() }])?;
        let (mut bytes, rows, mut grid): (CudaSlice<u8>, CudaSlice<u64>, CudaViewMut<[f32; 4]>) = any();
        m.pointers(s, c, &read, &mut Raw::<Opaque>::at(s, 1), &mut bytes, &rows, &mut grid, &mut any::<UnifiedSlice<i32>>(), 0u64)?;

        let out: &mut CudaSlice<f32> = any();
        m.sum_f32_4(s, c, Array_f32_4 { items: [1.0; 4] }, out)?;
        m.overloaded_f32_const_ptr(s, c, out)?;
        m.sum_f16_2(s, c, any::<Array_f16_2>(), &mut any::<CudaSlice<__half>>())?;
        m.ints(s, c, &mut any::<CudaSlice<i32>>())?;
        m.first_stamped(s, c)?;
        m.apply_Op_Mul_i32_i32(s, c, 1, 2)?;
        m.into_(s, c, &any::<CudaSlice<Option>>(), 1, 2)?;
        m.load(s, c)?;
        Kernels::load_(m.context())?;
        m.match_(s, c)?;
        m.unnamed_scope(s, c)?;
        m.sim_table()?.write(s, &[0f32; 16])?;
        let _: (sim_Mode, [i32; 2]) = (m.current_mode()?.read(s)?, m.primes()?.read(s)?);
        const { assert!(Colour::Green.0 == -4 && sim_Mode::On.0 == 5u8 && SYMBOLS.len() == 15 && AVAILABLE) };
        const { assert!(size_of::<Packed>() == 6 && std::mem::offset_of!(Aligned, b) == 16 && size_of::<ReusesPadding>() == 8) };
        Ok(())"#;
    let settings = "flags = ['-w']\nrename = { 'overloaded(int*)' = 'ints' }";
    let space =
        package(settings, include_str!("../fixtures/signatures.cu"), &caller(body).replace("k::Error", "k::Error_"));
    space.passes_clippy("80;90").never_says("warning");

    space.write("Cargo.toml", &space.read("Cargo.toml").replace("\"2024\"", "\"2018\""));
    space.cargo("check").env("CUDAGEN_ARCH", "80;90").succeeds().never_says("warning");
}

#[test]
fn a_wrong_type_count_or_mutability_does_not_compile() {
    let kernel = "__global__ void scale(float a, float* x) {} __device__ const int fixed = 1;";
    let space = package("", kernel, &caller("m.scale(s, c, 2f32, &mut any::<CudaSlice<f32>>())"));
    space.cargo("check").succeeds();

    space.write("cuda/k.cu", &kernel.replace("float a", "double a"));
    space.cargo("check").fails().says(&["expected `f64`, found `f32`"]);

    space.write("cuda/k.cu", kernel);
    for (call, expected) in [
        ("m.scale(s, c, 2.0)", "takes 4 arguments but 3"),
        ("m.scale(s, c, 2.0, &any::<CudaSlice<f32>>())", "types differ in mutability"),
        ("m.scale(s, c, 2.0, &mut any::<CudaView<f32>>())", "DevicePtrMut<f32>` is not"),
        ("m.scale(s, c, 2.0, &mut any::<CudaSlice<f64>>())", "DevicePtrMut<f32>` is not"),
        ("m.fixed()?.write(s, &1)", "no method named `write`"),
    ] {
        space.main(&caller(call)).cargo("check").fails().says(&[expected]);
    }
}

#[test]
fn a_mapped_type_is_checked_against_nvccs_figures() {
    let cuda = "namespace ns { struct Params { int n; double x; }; } struct Outer { ns::Params inner; }; __global__ void run(Outer o) {}";
    let call = caller("m.run(s, c, k::Outer { inner: Mine(1, any()) })");
    let with = |fields: &str| {
        format!("{call}\n#[repr(C)] #[derive(Clone, Copy)] pub struct Mine({fields}); pub use cudarc as gpu;")
    };
    let space =
        package("types = { 'ns::Params' = 'crate::Mine' }\ncudarc-path = 'crate::gpu'", cuda, &with("i32, f64"));
    space.cargo("check").succeeds();
    let wrong = space.main(&with("i32, f32")).cargo("check").output().unwrap();
    assert_has(&String::from_utf8_lossy(&wrong.stderr), &["nvcc gives `ns_Params` size 16 and alignment 8"]);
}

#[test]
fn sources_keep_their_own_types_variables_and_kernels() {
    let space = Space::new();
    space.write("shared.cuh", "static __constant__ int bias; struct Same { int a; };");
    for (name, field) in [("a", "int"), ("b", "double")] {
        let text = format!(
            "#include \"shared.cuh\"\nstruct Params {{ {field} x; }};\nstatic __global__ void run(Params p, Same s) {{}}\ntemplate<int> static __global__ void t() {{}} void host_{name}() {{ t<1><<<1, 1>>>(); }}"
        );
        space.write(&format!("{name}.cu"), &text);
    }
    for output in ["out/", "linked.fatbin"] {
        space.cudagen(&format!("compile a.cu b.cu -o {output} --bindings k.rs -- -w")).succeeds();
        let code = space.read("k.rs");
        assert_has(
            &code,
            &[
                "fn a_bias(",
                "fn b_bias(",
                "fn a_run(",
                "fn a_t_1(",
                "fn b_t_1(",
                "p: types::a_Params, s: types::Same",
                "p: types::b_Params, s: types::Same",
            ],
        );
    }
}

#[test]
fn a_layout_that_differs_between_architectures_is_an_error() {
    let space = Space::new();
    space.write(
        "k.cu",
        "struct P { int a;\n#if __CUDA_ARCH__ >= 900\nint b;\n#endif\n}; __global__ void k(P* p) { p->a = 1; }",
    );
    let failure = space.cudagen("compile k.cu -o k.fatbin --bindings k.rs --arch 80,90").fails();
    failure.says(&["k.cu: the layout of `P` is not the same for 90", "__CUDA_ARCH__"]);
}

#[test]
#[cfg_attr(windows, ignore = "MSVC has neither gcc's attributes nor a wider `long double`")]
fn what_rust_cannot_express_is_named_and_stays_reachable() {
    let cuda = "struct __attribute__((packed)) Odd { char c; float4 v; }; __global__ void odd(Odd o) {} __global__ void wide(long double x) {}";
    let space =
        package("flags = ['-w']", cuda, &caller("m.function(k::SYMBOLS[1])?; m.odd(s, c, k::Odd { bytes: [0; 17] })"));
    space.cargo("check").succeeds().says(&[
        "`Odd` is bound as plain bytes",
        "the kernel `wide` in cuda/k.cu has no typed launcher",
        "_Z4widee",
    ]);
}

#[test]
#[ignore = "slow: compiles Thrust"]
fn kernels_that_libraries_instantiate_are_bound_too() {
    let cuda = "#include <thrust/device_ptr.h>\n#include <thrust/transform.h>\n#include <thrust/execution_policy.h>\n\
                __global__ void own(float* x) {}\n\
                void host(float* x, float a) { thrust::transform(thrust::device, x, x + 9, x, [a] __device__(float v) { return a * v; }); }";
    let space = package("flags = ['--extended-lambda']", cuda, &caller("m.own(s, c, &mut any::<CudaSlice<f32>>())"));
    space.passes_clippy("90").never_says("no typed launcher");
}
