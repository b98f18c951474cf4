//! Modules in a Cargo build, from the manifest and from the builder.

use crate::support::{EMPTY_KERNEL, Run, Space, images};

#[test]
fn several_kinds_and_left_out_modules_in_one_manifest() {
    let manifest = "[features]\nextra = []\n[@]\narch = '75;80'\nlauncher = 'none'\ndefines = { N = 3 }\n\
                    [@.module.plain]\nsources = ['cuda/**/*.cu']\n\
                    [@.module.text]\nkind = 'ptx'\nsources = ['cuda']\n\
                    [@.module.hopper]\nsources = ['hopper.cu']\nrequires = '90a'\n\
                    [@.module.extra]\nsources = ['absent.cu']\nrequired-features = ['extra']";
    let main = r#"module!(plain); module!(text); module!(hopper); module!(extra);
        fn main() {
            assert!(plain::images::ALL.iter().all(|(_, bytes)| bytes.as_ptr().addr().is_multiple_of(8)));
            assert_eq!(plain::image_for("second"), Some(plain::images::B_X));
            std::hint::black_box(plain::images::ALL);
            println!("{:?} {}", plain::SYMBOLS, text::A_X.lines().find(|line| line.starts_with(".target")).unwrap());
            println!("{} {} {} {}", hopper::AVAILABLE, cfg!(cudagen_hopper), extra::AVAILABLE, cfg!(cudagen_extra));
            #[cfg(cudagen_hopper)]
            std::hint::black_box(hopper::images::HOPPER);
        }"#;
    let space = Space::new().package(manifest, main);
    space.write("cuda/a/x.cu", "static_assert(N == 3); extern \"C\" __global__ void first() {}");
    space.write("cuda/b/x.cu", "extern \"C\" __global__ void second() {}");
    space.write("hopper.cu", "__global__ void fence() { asm volatile(\"wgmma.fence.sync.aligned;\"); }");

    let run = space.cargo("run").env_remove("CUDAGEN_ARCH").succeeds();
    assert_eq!(run.stdout, "[\"first\", \"second\"] .target sm_75\nfalse false false false\n");
    run.says(&["module `hopper` is left out", "requires = \"90a\""]);

    let run = space.cargo("run").env("CUDAGEN_ARCH", "80;90").succeeds();
    assert_eq!(run.stdout, "[\"first\", \"second\"] .target sm_80\ntrue true false false\n");
    space.cargo("build --features extra").fails().says(&["module `extra`: `absent.cu` matches no file"]);
}

#[test]
fn the_builder_and_detect_in_one_script() {
    let main = r#"module!(adjusted); module!(text); module!(host);
        fn main() {
            println!("{:?} {:?} {} {}", adjusted::SYMBOLS, adjusted::ARCHITECTURES, text::K.contains("lowest"), unsafe { host::answer() });
        }"#;
    let space = Space::new().package(
        "[@]\narch = '80;90'\n[@.module.adjusted]\nsources = ['k.cu']\nlauncher = 'none'\nmax-registers = 99",
        main,
    );
    space.write("k.cu", "extern \"C\" __global__ void NAME() {}");
    space.write("host.cu", "__global__ void k() {} extern \"C\" int answer() { return 42; }");
    space.write(
        "build.rs",
        r#"fn main() -> Result<(), cudagen::Error> {
            let name = format!("from_{}", cudagen::detect()?.architectures().minimum().number());
            let built = cudagen::Build::from_manifest("adjusted")?.define("NAME", name.as_str()).requires(">=86").fatbin("adjusted")?;
            assert!(built.available() && built.bindings().is_file());
            cudagen::Build::new().file("k.cu").define("NAME", "lowest").ptx("text")?;
            let ignored = |build: &mut cudagen::Build| build.ptx("wrong").unwrap_err().to_string();
            assert!(ignored(cudagen::Build::new().file("k.cu").link("cublas")).contains("`link` means nothing to a ptx module"));
            assert!(ignored(&mut cudagen::Build::from_manifest("adjusted")?).contains("`max-registers` means nothing"));
            let kind = |build: &mut cudagen::Build| build.fatbin("wrong").unwrap_err().kind();
            assert_eq!(kind(cudagen::Build::new().file("missing.cu")), cudagen::ErrorKind::Input);
            assert_eq!(kind(cudagen::Build::new().file("k.cu").arch("7")), cudagen::ErrorKind::Architecture);
            assert_eq!(kind(cudagen::Build::new().file("k.cu").define("NAME", "+")), cudagen::ErrorKind::Compile);
            cudagen::Build::new().file("host.cu").static_lib("host")?;
            assert!(cudagen::Build::from_manifest("other").unwrap_err().to_string().contains("- adjusted"));
            Ok(())
        }"#,
    );
    let run = space.cargo("run").env_remove("CUDAGEN_ARCH").succeeds();
    assert_eq!(run.stdout, "[\"from_80\"] [\"sm_90\", \"compute_90\"] true 42\n");
    assert_eq!(images(&space.program()), "sm_80 sm_90 compute_90");
}

#[test]
fn mistakes_reach_the_user_through_cargo() {
    let space = Space::new().package("[@.module.k]\nsorces = ['k.cu']", "fn main() {}");
    space.cargo("check").fails().says(&["Cargo.toml:8: unknown key `sorces`", "did you mean `sources`?"]);
    space.manifest("[@.module.k]\nsources = ['k.cu']").write("k.cu", "\n\n__global__ void k() { oops; }");
    space.cargo("check").fails().says(&["k.cu:3: error: identifier \"oops\" is undefined"]);
    space.cargo("check").env("CUDAGEN_ARCH", "86x").fails().says(&["`86x` in CUDAGEN_ARCH is not an architecture"]);
    space
        .write("k.cu", "__global__ void k() { int unused; }")
        .cargo("check")
        .succeeds()
        .says(&["k.cu:1: warning", "unused"]);
}

#[test]
fn a_crate_whose_cuda_features_are_off_needs_no_toolkit() {
    let space = Space::new()
        .package("[features]\ngpu = []\n[@.module.k]\nsources = ['k.cu']\nrequired-features = ['gpu']", "fn main() {}");
    space.cargo("check").env("CUDAGEN_TOOLKIT", "/nowhere").succeeds();
    space.cargo("check --features gpu").env("CUDAGEN_TOOLKIT", "/nowhere").fails().says(&["no nvcc there"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs gcc")]
fn jobs_stay_within_cargos_limit_and_nothing_is_written_elsewhere() {
    let space = Space::in_folder("a b")
        .package("[@]\nkind = 'ptx'\n[@.module.a]\nsources = ['a']\n[@.module.b]\nsources = ['b']", "fn main() {}");
    for name in ["a/1.cu", "b/2.cu", "b/3.cu", "b/4.cu", "b/5.cu"] {
        space.write(name, EMPTY_KERNEL);
    }
    let log = space.outside("log");
    let compiler = space.tool("g++", &format!("real=g++\nlog={}", log.display()));
    let listing = || glob::glob(&format!("{}/**/*", space.root.display())).unwrap().flatten().collect::<Vec<_>>();
    let before = listing();
    for jobs in [1, 3] {
        let _ = std::fs::remove_file(&log);
        let mut cargo = space.cargo(&format!("check -j{jobs}"));
        cargo.env("NVCC_CCBIN", &compiler).env("NVCC_APPEND_FLAGS", format!("-DJOBS={jobs}")).succeeds();
        assert_eq!(crate::support::most_at_once(&log), jobs);
    }
    assert_eq!(listing(), before);
}
