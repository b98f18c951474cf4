//! The real compiler has the last word on every binding.

use crate::support::{CUDARC, Output, Run, Space, assert_has, images, toolkit};

/// Binds a static library. Returns what the command said, and the Rust.
fn bind(space: &Space, arguments: &str) -> (Output, String) {
    let mut command = space.cudagen(&format!("compile -o libops.a --bindings ops.rs {arguments}"));
    (command.env("CUDAGEN_EXPLAIN", "1").succeeds(), space.read("ops.rs"))
}

/// Compiles and runs a program that includes `ops.rs`, and calls nothing in C++.
fn rustc(space: &Space, main: &str) -> std::process::Command {
    space.write("main.rs", &format!("mod ops {{ include!(\"ops.rs\"); }}\nfn main() {{ {main} }}"));
    let mut command = space.command("sh");
    command.args(["-c", "rustc --edition=2024 -Dwarnings main.rs && ./main"]);
    command
}

#[test]
fn constants_have_the_compilers_values_and_keep_their_types_where_they_were_right() {
    let space = Space::new();
    space.write("ops.cpp", "#include \"ops.h\"").write(
        "ops.h",
        r#"#include <stddef.h>
        #define PLAIN 16
        #define NEGATIVE (-3)
        #define ALL_ONES (~0u)
        #define TOP (1ULL << 63)
        #define CAST ((size_t)32 << 20)
        #define THIRD (1.0f / 3)
        #define NAME "old"
        #undef NAME
        #define NAME "new\n"
        #define GONE 1
        #undef GONE
        #define BEGIN extern "C" {
        #define ALSO_BEGIN BEGIN
        #define TWICE(x) (2 * (x))
        #ifdef __clang__
        #define STEP 1
        #else
        #define STEP 2
        #endif
        enum class Mode : short { First = STEP, Second };
        enum { LOOSE = STEP };
        namespace deep { constexpr unsigned LIMIT = 10 * STEP; }
        static inline int helper(int x) { return x; }
        template <class T> T generic(T x);"#,
    );
    let (output, code) = bind(&space, "ops.cpp --header ops.h");
    let main = "use ops::*; let typed: (u32, i32, u32, u64, u64, f64) = (PLAIN, NEGATIVE, ALL_ONES, TOP, CAST, THIRD);
                print!(\"{typed:?} {NAME:?} {:?} {} {deep_LIMIT}\", Mode::Second, LOOSE.0);";
    let expected =
        "(16, -3, 4294967295, 9223372036854775808, 33554432, 0.3333333432674408) [110, 101, 119, 10, 0] Mode(3) 2 20";
    assert_eq!(rustc(&space, main).succeeds().stdout, expected);
    for name in ["GONE", "BEGIN", "ALSO_BEGIN", "TWICE", "helper", "generic"] {
        assert_has(&code, &[&format!("- `{name}` is not bound, because")]);
        output.says(&[&format!("`{name}` is not bound")]);
    }
}

#[test]
fn a_header_is_read_under_the_macros_of_the_sources_that_include_it() {
    let space = Space::new();
    let header = "#ifdef WIDE\ntypedef double real;\n#else\ntypedef float real;\n#endif\n#ifndef TILE\n#define TILE 8\n#endif\n\
                  struct Row { real cells[TILE]; };\nextern \"C\" real sum(const Row *row);\nextern \"C\" int other(void);";
    space.write("ops.h", header).write("config.h", "#define WIDE\n");
    space.write("a.cpp", "#include \"config.h\"\n#define TILE 4\n#include \"ops.h\"\n#undef WIDE");
    assert_has(&bind(&space, "a.cpp --header ops.h").1, &["type real = f64", "[real; 4usize]", "fn sum("]);

    let (output, code) = bind(space.write("b.cpp", "#define TILE 4\n#include \"ops.h\""), "a.cpp b.cpp --header ops.h");
    output.says(&[
        "warning: `sum` is not bound",
        "`Row` is bound as plain bytes, because nvcc gives `Row` size 32 and alignment 8, or size 16",
    ]);
    assert!(code.contains("fn other(") && !code.contains("fn sum("));
    assert_eq!(rustc(&space, "print!(\"{}\", size_of::<ops::Row>())").succeeds().stdout, "32");
}

#[test]
fn what_libclang_reads_otherwise_is_refused_or_opaque_in_c_and_in_cpp() {
    let space = Space::new();
    let text = "#ifdef __NVCC__\ntypedef double real;\n#else\ntypedef float real;\n#endif\n\
                #ifdef __clang__\ntypedef int word;\n#else\ntypedef float word;\n#endif\n\
                struct Cell { word w; };\n\
                EXPORT real twice(real x) { return 2 * x; }\nEXPORT word differs(word x) { return x; }\n\
                EXPORT void touch(struct Cell *cell) {}\nEXPORT long double wide(long double x) { return x; }\n\
                EXPORT void each(void (*visit)(long double)) {}";
    for (name, linkage) in [("ops.c", ""), ("ops.cpp", "extern \"C\"")] {
        let (output, code) = bind(space.write(name, &text.replace("EXPORT", linkage)), name);
        output.says(&[
            "`differs` is not bound",
            "`wide` is not bound",
            "`each` is not bound",
            "`Cell` is bound as plain bytes",
        ]);
        assert_has(&code, &["type real = f64", "fn twice(", "fn touch("]);
        rustc(&space, "").succeeds();
    }
}

#[test]
fn a_template_that_only_an_array_parameter_names_has_its_real_size() {
    let space = Space::new();
    space.write("ops.cu", "template <class F, const F *tag = nullptr> struct Point { F x, y; };\nextern \"C\" int count(const Point<double> all[]) { return 0; }");
    assert_has(&bind(&space, "ops.cu").1, &["nvcc gives `Point_f64_0` size 16"]);
}

#[test]
fn an_empty_member_does_not_move_a_float_into_an_integer_register() {
    let space = Space::new();
    space.write("ops.cu", "struct Tag {}; struct Tagged { Tag tag; float x; };\nextern \"C\" float get(Tagged t) { return t.x; }\nextern \"C\" void set(Tagged *t) {}");
    bind(&space, "ops.cu").0.says(&["warning: `get` is not bound"]).never_says("`set`");
}

const INITIALISED: &str = "struct Step { float *out; float scale = 1.5f; int stride = 2; };
    struct Outer { char tag; Step steps[2]; dim3 grid; };
    struct Named { const char *name = \"text\"; };
    int next(); struct Counted { int id = next(); };
    struct Flat { dim3 grid{0, 0, 0}; }; struct Holder { Counted counted; };
    template <class T> struct Box { T inner; }; struct Nested { struct { int n = 1; } inner; };";

#[test]
fn default_is_what_empty_braces_give_or_the_type_has_none() {
    let space = Space::new();
    space.write(
        "ops.h",
        &format!("#include <vector_types.h>\n{INITIALISED}\nextern \"C\" void use(Outer *, Named *, Holder *, Flat *, Box<Step> *, Nested *);"),
    );
    space.write("ops.cpp", "#include \"ops.h\"");
    space.write("k.cu", "#include \"ops.h\"\n__global__ void k(Outer o, Named n, Holder h, Flat f, Box<Step> b, Nested e) {}\ntemplate <class T> __global__ void never(T) {}");
    let main = "use ops::*; let outer = Outer::default();
                print!(\"{:?} {} {} {}\", outer.steps[1].scale, outer.grid.z, Flat::default().grid.z, Nested::default().inner.n);";
    for (command, unknown) in [
        (
            "-o libops.a ops.cpp --header ops.h",
            &["Named", "Counted", "Holder", "Box<Step>", "Nested__bindgen_ty_1"][..],
        ),
        ("-o k.fatbin k.cu --launcher none", &["Named", "Counted", "Holder"]),
    ] {
        space.cudagen(&format!("compile --bindings ops.rs {command}")).succeeds().never_says("warning");
        assert_has(&space.read("ops.rs"), &["`Counted::default` is not bound"]);
        assert_eq!(rustc(&space, main).succeeds().stdout, "1.5 1 0 1");
        let calls = String::from_iter(unknown.iter().map(|ty| format!("<{ty}>::default();")));
        let failure = rustc(&space, &format!("use ops::*; {calls}")).fails();
        assert_eq!(failure.stderr.matches("error[E0599]").count(), unknown.len(), "{}", failure.stderr);
    }
    assert_has(&space.read("ops.rs"), &["`never` is not bound, because it is a kernel template with no instance"]);
}

#[test]
fn a_mapped_type_is_zeroed_only_where_zeros_are_valid() {
    let space = Space::new().package("", "");
    space.write(
        "k.cu",
        "struct Handle { unsigned id; }; struct Job { Handle handle; int n; }; __global__ void k(Job) {}",
    );
    let with = |path: &str, main: &str| {
        space
            .manifest(&format!("[@.module.k]\nsources = ['k.cu']\nlauncher = 'none'\ntypes = {{ Handle = '{path}' }}"));
        space.script("out").succeeds();
        space.write("ops.rs", "include!(\"../out/cudagen/k.rs\");");
        rustc(&space, main)
    };
    let zeroes = "print!(\"{}\", ops::Job::default().n)";
    with("core::num::Wrapping<u32>", zeroes).succeeds();
    with("core::num::NonZeroU32", "print!(\"{}\", size_of::<ops::Job>())").succeeds();
    with("core::num::NonZeroU32", zeroes).fails().says(&["E0080"]);
}

#[test]
fn committed_bindings_follow_initialisers_and_the_users_own_enums() {
    let space =
        Space::new().package(&format!("[dependencies]\n{CUDARC}\n[@.module.k]\nsources = ['k.cu']"), "fn main() {}");
    let source = "enum class CullMode { Back, Front }; struct P { int n = 1; }; __global__ void k(CullMode, P) {}";
    space.write("k.cu", source).write("bindings/gone.rs", include_str!("../fixtures/stored/package/bindings/bare.rs"));
    space.cudagen("bindings --arch 90").succeeds().says(&["bindings/gone.rs belongs to no module"]);
    space.script("out").succeeds();
    for (old, new, expected) in [
        ("Back", "None", "`CullMode::None` is new"),
        (", Front", "", "`CullMode::Front` is gone"),
        ("= 1", "= 2", "the type `P` was"),
        ("struct P { int n = 1;", "int f(); struct P { int n = f();", "the lack of a `Default` for `P` is new"),
    ] {
        space.write("k.cu", &source.replace(old, new)).script("out").fails().says(&["are stale", expected]);
    }
}

#[test]
fn a_cmake_targets_header_is_read_under_its_private_macros_and_flags() {
    let module = "[@.module.m]\nkind = 'cmake'\ndir = 'native'\ntargets = ['wide', 'small']\nheaders = ['native/*.h']";
    let space = Space::new().package(module, "");
    space.write(
        "native/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(p C CXX)\n\
         add_library(wide wide.cpp)\ntarget_compile_definitions(wide PRIVATE WIDE INTERFACE LIMIT=1)\n\
         add_library(small small.c)\ntarget_compile_options(small PRIVATE -fshort-enums)",
    );
    space.write(
        "native/wide.h",
        "#if defined(WIDE) && !defined(LIMIT) && !defined(__NVCC__)\ntypedef double real;\n#else\ntypedef float real;\n#endif\n\
         extern \"C\" real twice(real x);",
    );
    space.write("native/small.h", "enum Tone { LOW };\nstruct Note { enum Tone tone; };\nint play(struct Note *note);");
    space.write("native/wide.cpp", "#include \"wide.h\"\nreal twice(real x) { return 2 * x; }");
    space.write("native/small.c", "#include \"small.h\"\nint play(struct Note *note) { return 0; }");
    let output = space.script("out").succeeds();
    output.says(&["`Note` is bound as plain bytes"]);
    let watched = output.stdout.lines().filter_map(|line| line.strip_prefix("cargo::rerun-if-changed="));
    let missing: Vec<_> = watched.filter(|path| !space.path(path).exists()).collect();
    assert!(missing.is_empty(), "Cargo would rerun the script for {missing:?}");
    assert_has(&space.read("../out/cudagen/m.rs"), &["type real = f64", "fn twice(", "fn play("]);
}

#[test]
fn a_wrong_value_in_a_file_of_the_first_format_reaches_no_program() {
    let module =
        "[@]\nbindings = 'bindings'\n[@.module.ops]\nkind = 'static'\nsources = ['ops.cpp']\nheaders = ['ops.h']";
    let space = Space::new().package(module, "fn main() {}");
    space.fixture("wrong-in-0.1.0/.", ".").script("out").succeeds();
    assert_has(&space.read("../out/cudagen/ops.rs"), &["ALL_ONES: u32 = 4294967295"]);
    space.cudagen("bindings").succeeds();
    assert_has(&space.read("bindings/ops.rs"), &["[\"format\",\"3\"", "ALL_ONES: u32 = 4294967295"]);
    space.script("out").succeeds();
}

#[test]
fn the_profiles_share_the_compilers_answers_unless_a_header_tells_them_apart() {
    let modules = "[@.module.ops]\nkind = 'static'\nsources = ['ops.cu']\nheaders = ['ops.h']\nconstants = ['TILE']\n\
                   [@.module.bare]\nkind = 'static'\nsources = ['bare.cpp']\n\
                   [@.module.m]\nkind = 'cmake'\ndir = 'native'\ntargets = ['m']\nheaders = ['native/m.h']";
    let space = Space::new();
    space.manifest(modules).write("ops.h", "struct Size { int n; };\nextern \"C\" int area(Size);");
    space.write("ops.cu", "#include \"ops.h\"\nconstexpr int TILE = 4;");
    space.write("bare.cpp", "extern \"C\" int five() { return 5; }");
    space.write("native/m.h", "extern \"C\" int six();").write("native/m.cpp", "#include \"m.h\"");
    space.write(
        "native/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\nfind_package(CUDAToolkit REQUIRED)\n\
         add_library(m m.cpp)\ntarget_link_libraries(m PUBLIC CUDA::cudart)",
    );
    // The steps that ask the compiler about declarations, in a build with this `OUT_DIR`.
    let questions = |out: &str| {
        let [profile, level, debug] = if out == "dev" { ["debug", "0", "true"] } else { ["release", "3", "false"] };
        let mut script = space.script(out);
        let mut steps = script.env("PROFILE", profile).env("OPT_LEVEL", level).env("DEBUG", debug).succeeds().steps();
        steps.retain(|step| step.starts_with("the bindings") || step.contains("find the declarations"));
        steps
    };
    let rust = |out: &str| ["ops", "bare", "m"].map(|name| space.read(&format!("../{out}/cudagen/{name}.rs")));
    assert_has(&questions("dev").join("\n"), &["measure types", "read the headers", "find the declarations"]);
    let first = rust("dev");
    std::fs::remove_dir_all(space.outside("dev")).unwrap();
    for out in ["dev", "release"] {
        assert_eq!(questions(out), [""; 0], "in {out}");
        assert_eq!(rust(out), first);
    }

    space.write("tuning.h", "#ifdef __OPTIMIZE__\n#define FAST 1\n#else\n#define FAST 0\n#endif");
    space.replace("ops.h", "struct Size", "#include \"tuning.h\"\nstruct Size").replace("ops.cu", "= 4", "= 4 + FAST");
    for (out, expected) in
        [("dev", ["FAST: u32 = 0", "TILE: i32 = 4"]), ("release", ["FAST: u32 = 1", "TILE: i32 = 5"])]
    {
        questions(out);
        assert_has(&rust(out)[0], &expected);
    }
}

#[test]
fn bit_fields_keep_their_sign_and_their_place() {
    let space = Space::new();
    space.write(
        "ops.h",
        "enum class Step : int { Back = -1 };\nstruct Bits { int a : 5 = -3; unsigned b : 3 = 7; Step step : 2 = Step::Back; bool on : 1; };\n\
         struct Swapped {\n#ifdef __clang__\nunsigned a : 3, b : 5;\n#else\nunsigned b : 5, a : 3;\n#endif\n};",
    );
    let (output, _) = bind(space.write("ops.cpp", "#include \"ops.h\""), "ops.cpp --header ops.h -- -std=c++20");
    output.says(&["`Swapped` is bound as plain bytes"]).never_says("`Bits`");
    let main = "let bits = ops::Bits::default(); print!(\"{:?}\", (bits.a(), unsafe { ops::Bits::a_raw(&bits) }, bits.b(), bits.step()));";
    assert_eq!(rustc(&space, main).succeeds().stdout, "(-3, -3, 7, Step(-1))");
}

#[test]
fn variables_callbacks_and_overloads_are_bound_only_where_rust_can_use_them() {
    let space = Space::new();
    space.write("ops.cpp", "#include \"ops.h\"").write(
        "ops.h",
        "enum class Mode { A, B }; constexpr Mode USUAL = Mode::B;\n\
         struct Point { int x; }; constexpr Point ORIGIN{1}; extern thread_local int last_error; extern int calls;\n\
         struct Owner { ~Owner(); int id; };\n\
         struct Table { double (*wide)(long double); void (*owns[2])(Owner); int (*plain)(Point);\n\
         union { void (*inner)(Owner); int n; }; };\n\
         typedef void (*Sink)(Owner); typedef int handler(int); int call(handler *);\n\
         #ifdef __clang__\ntypedef float real;\n#else\ntypedef double real;\n#endif\n\
         void set(real *); void set(int);\n#ifdef __clang__\nextern int gain;\n#else\nextern float gain;\n#endif\n\
         struct mix { int n = 1; }; int mix(struct mix *);\n\
         struct Shape { virtual void draw(); int sides = 3; };\n\
         template <class T> struct Gain { T factor = 1; }; void apply(Gain<float> *);",
    );
    let (output, code) = bind(&space, "ops.cpp --header ops.h");
    output.says(&[
        "`ORIGIN` is not bound",
        "warning: `last_error` is not bound",
        "`Table::wide` is bound as an opaque pointer",
        "`Table__bindgen_ty_1::inner` is bound as an opaque pointer",
        "warning: `set` is not bound",
        "warning: `gain` is not bound",
        "`Gain::default` is not bound",
        "`mix::default` is not bound",
        "`Shape::default` is not bound",
    ]);
    output.never_says("`Table::plain`").never_says("`handler`");
    assert_has(&code, &["static mut calls", "fn call(", "_Z3seti"]);
    let main = "let table = ops::Table::default(); let sink: ops::Sink = table.owns[1];
                let _: [*mut std::ffi::c_void; 2] = [sink, table.wide]; print!(\"{:?}\", ops::USUAL)";
    assert_eq!(rustc(&space, main).succeeds().stdout, "Mode(1)");

    space.write("ops.cu", "struct Table { void (*wide)(long double); };\nextern \"C\" void fill(Table *) {}");
    assert_has(&bind(&space, "ops.cu").1, &["pub wide: *mut ::core::ffi::c_void"]);
}

#[test]
fn a_c_source_is_asked_in_c() {
    let space = Space::new();
    space.write(
        "ops.h",
        "#ifndef __cplusplus\n#include <stdbool.h>\n#endif\nbool one(void);\n#define LETTER sizeof('a')\n#define HALF -0.5\n\
         #if __STDC_VERSION__ >= 201112L\n#define ALIGN 64\n#else\n#define ALIGN 16\n#endif\n#if __GNUC__ >= 8\n#define FAST 1\n#endif",
    );
    space.write(
        "ops.c",
        "#include \"ops.h\"\nint type(void) { return 1; }\nfloat at(int n, float m[n][n]) { return m[1][1]; }\n\
         #ifndef __clang__\nint hidden(void) { return 1; }\n#endif",
    );
    assert!(!bind(&space, "ops.c --header ops.h").1.contains("#[link_name"));
    let main = "use ops::*; print!(\"{LETTER} {HALF} {ALIGN} {FAST}\")";
    assert_eq!(rustc(&space, main).succeeds().stdout, "4 -0.5 64 1");
    space.write(
        "tags.h",
        "enum kind { PLAIN }; enum kind kind(void);\nstruct Flag {\n#ifdef __cplusplus\nbool on;\n#else\nint on;\n#endif\n};",
    );
    let (output, code) = bind(space.write("tags.c", "#include \"tags.h\""), "tags.c --header tags.h");
    output.says(&["`Flag` is bound as plain bytes"]).never_says("`kind`");
    assert_has(&code, &["fn kind_("]);

    let (output, _) = bind(space.write("more.cpp", "#include \"ops.h\""), "ops.c more.cpp --header ops.h");
    output.says(&["warning: `ALIGN` is not bound"]).never_says("`FAST`").never_says("`HALF`");
    let (output, code) = bind(&space, "ops.c");
    output.says(&["warning: `at` is not bound", "warning: `hidden` is not bound"]);
    assert_has(&code, &["fn type_("]);
}

#[test]
fn a_sources_macros_count_wherever_they_stand_and_whatever_they_use() {
    let space = Space::new();
    space.write("a.h", "#ifndef TILE\n#define TILE 8\n#endif\nstruct Row { char cells[TILE]; };\n#ifdef A_IMPLEMENTATION\n__global__ void k() { threadIdx.x; }\n#endif");
    space.write("b.h", "#ifndef REAL\n#define REAL float\n#endif\nextern \"C\" REAL twice(REAL x);");
    let source = "#define WARPS 4\n#define TILE (WARPS * 32)\n#define A_IMPLEMENTATION\n#include \"a.h\"\n#define REAL double\n#include \"b.h\"";
    let (output, code) = bind(space.write("ops.cu", source), "ops.cu --header a.h --header b.h");
    output.never_says("not bound").never_says("not checked");
    assert_has(&code, &["; 128usize]", "const TILE: i32 = 128", "fn twice(x: f64) -> f64"]);

    space.write("ops.cpp", "typedef double own;\n#define REAL own\n#include \"b.h\"");
    bind(&space, "ops.cpp --header b.h").0.says(&["warning: `twice` is not bound"]).never_says("not checked");
}

#[test]
fn an_exception_unwinds_through_rust_and_only_what_cannot_throw_is_extern_c() {
    let space = Space::new();
    space.write("ops.h", "extern \"C\" { int fail(int); int safe(const char *) noexcept; int run(void (*)()); }");
    let source = "#include \"ops.h\"\nint fail(int n) { throw n; }\nint safe(const char *) noexcept { return 1; }\n\
                  int run(void (*f)()) { try { f(); } catch (int n) { return n; } return 0; }";
    let main = r#"
        struct Guard;
        impl Drop for Guard { fn drop(&mut self) { print!("dropped ") } }
        extern "C-unwind" fn through() { let _guard = Guard; unsafe { ops::fail(7) }; }
        let _: unsafe extern "C" fn(_) -> _ = ops::safe;
        let through: extern "C-unwind" fn() = through;
        print!("{}", unsafe { ops::run(std::mem::transmute(through)) });"#;
    space.write("ops.cpp", source).write("ops.cu", source);
    for arguments in ["ops.cpp", "ops.cpp --header ops.h", "ops.cu -- -std=c++14"] {
        bind(&space, arguments);
        space.write("main.rs", &format!("mod ops {{ include!(\"ops.rs\"); }}\nfn main() {{ {main} }}"));
        let mut rustc = space.command("rustc");
        rustc.args("--edition=2024 -O main.rs -L. -lstatic=ops -lcudart_static -lstdc++ -ldl -lrt".split(' '));
        rustc.args(toolkit().library_dirs().iter().map(|folder| format!("-L{}", folder.display()))).succeeds();
        assert_eq!(space.command(space.path("main")).succeeds().stdout, "dropped 7", "{arguments}");
    }
    assert!(!bind(space.write("ops.c", "int one(void) { return 1; }"), "ops.c").1.contains("unwind"));
}

#[test]
fn declarations_that_the_compiler_cannot_be_asked_about_are_an_error() {
    let space = Space::new();
    space.write("ops.cpp", "").write("ops.h", "#ifndef __clang__\nnonsense\n#endif\nextern \"C\" int one();");
    let failure = space.cudagen("compile -o libops.a --bindings ops.rs ops.cpp --header ops.h").fails();
    failure.says(&["could not confirm the declarations", "nonsense", "fix: list in `headers`"]);
    assert!(!space.path("ops.rs").exists());
}

#[test]
fn a_header_is_read_under_the_macros_of_a_precompiled_header() {
    let module = "[@.module.m]\nkind = 'cmake'\ndir = 'native'\ntargets = ['ops']\nheaders = ['native/ops.h']";
    let space = Space::new().package(module, "");
    space.write("native/first.h", "#define REAL double\n#include \"ops.h\"");
    space.write(
        "native/ops.h",
        "#pragma once\n#ifndef REAL\n#define REAL float\n#endif\nextern \"C\" REAL half(REAL x);",
    );
    space.write("native/ops.cpp", "REAL half(REAL x) { return x / 2; }").write(
        "native/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\nadd_library(ops ops.cpp)\n\
         target_precompile_headers(ops PRIVATE first.h)",
    );
    space.script("out").succeeds();
    assert_has(&space.read("../out/cudagen/m.rs"), &["fn half(x: f64) -> f64"]);
}

#[test]
fn architectures_from_nvccs_own_variables_are_built_and_leave_the_bindings_alone() {
    let space = Space::new();
    space.write(
        "k.cu",
        "struct P { int n = N; };\n__global__ void k(P) {}\nextern \"C\" void go(P p) { k<<<1, 1>>>(p); }",
    );
    for (output, expected) in [("libk.a", "fn go(p: P)"), ("k.fatbin", "arg0: types::P")] {
        let mut command = space.cudagen(&format!("compile k.cu -o {output} --bindings k.rs"));
        command.env("NVCC_APPEND_FLAGS", "--generate-code arch=compute_86,code=sm_86 -DN=3").succeeds();
        assert_has(&space.read("k.rs"), &[expected, r"\x03\x00\x00\x00"]);
        assert_has(&images(&space.path(output)), &["sm_86 sm_90"]);
    }
}
