//! What Cargo shows of a build script's run, and what it accepts from one.

use crate::support::{EMPTY_KERNEL, Run, Space};

#[test]
fn a_compile_error_comes_first_and_once_and_a_script_that_goes_on_is_rerun_in_time() {
    let script = r#"fn main() -> Result<(), cudagen::Error> {
        cudagen::Build::new().file("good.cu").ptx("good")?;
        let outcome = cudagen::Build::new().file("bad").ptx("bad");
        if std::path::Path::new("tolerant").exists() { Ok(()) } else { outcome.map(drop) }
    }"#;
    let space = Space::new().package("", "fn main() {}");
    // Cargo takes only directives with one colon from such a package.
    space.replace("Cargo.toml", "edition = \"2024\"", "edition = \"2021\"\nrust-version = \"1.70\"");
    space.write("build.rs", script).write("good.cu", "__global__ void k() { int unused; }");
    space.write("bad/a.cu", "#include \"../h.h\"").write("bad/b.cu", "#include \"../h.h\"");
    space.write("h.h", "__global__ void k() { typo; }");

    let stderr = space.cargo("build -q").fails().says(&["bad/a.cu", "bad/b.cu"]).stderr.clone();
    let report = stderr.lines().skip_while(|line| !line.starts_with("error: failed to run"));
    // Only glibc lets a script hold back its directives until it knows that it has succeeded.
    let first_lines = if cfg!(target_env = "gnu") { 20 } else { usize::MAX };
    assert!(report.take(first_lines).any(|line| line.contains("\"typo\" is undefined")), "{stderr}");
    assert_eq!(stderr.matches("\"typo\" is undefined").count(), 1, "{stderr}");

    space.write("tolerant", "").cargo("build").succeeds().says(&["\"unused\" was declared"]);
    space.cargo("build").succeeds().never_says("Compiling");
    space.write("h.h", EMPTY_KERNEL).cargo("build").succeeds().says(&["Compiling"]);
}

#[test]
fn explanations_can_be_turned_off_by_any_word() {
    let space = Space::new();
    space.write("k.cu", EMPTY_KERNEL);
    let output = space.cudagen("compile k.cu -o k.ptx").env("CUDAGEN_EXPLAIN", "false").succeeds();
    output.never_says(" MiB");
}

#[test]
fn a_static_library_that_no_wheel_has_is_refused_before_any_download() {
    let space = Space::new();
    let mut install = space.cudagen("toolkit install 13.0 --with cublasLt_static");
    install.env("PATH", "").fails().says(&["no static library `cublasLt_static`", "install `cublas`"]);
}
