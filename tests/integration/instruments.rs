//! `sanitize` and `profile`. The real tools need a GPU, and run in the GPU bundle.

use crate::support::{CUDARC, EMPTY_KERNEL, Run, Space, cuobjdump};

#[test]
fn the_program_gets_line_information_and_runs_under_the_tool() {
    let space = Space::new().package(
        &format!("[dependencies]\n{CUDARC}\n[@.module.k]\nsources = ['cuda']"),
        "module!(k); fn main() { std::hint::black_box(k::image_for(\"_Z7nothingv\")); }",
    );
    space.write("cuda/k.cu", EMPTY_KERNEL);
    space.tool("a b/compute-sanitizer", "real=/bin/echo");
    space.tool("a b/ncu", "real=/bin/false");
    let run = |words: &str| {
        let mut command = space.cudagen(words);
        command.env("PATH", format!("{}:{}", space.outside("a b").display(), std::env::var("PATH").unwrap()));
        command
    };
    let line = run("sanitize --tool racecheck --with=--print-limit=5 -- --own 'x y'").succeeds().stdout;
    assert_eq!(
        line,
        format!("--tool racecheck --error-exitcode 1 --print-limit=5 {} --own x y\n", space.program().display())
    );
    assert!(cuobjdump("-elf", &space.program()).contains(".debug_line"));
    run("sanitize --test -- saxpy").succeeds().says(&[
        "--error-exitcode 1 --require-cuda-init=no ",
        "/deps/",
        " saxpy\n",
    ]);
    run("profile --program /bin/true").ends_with(&[1]);
    space
        .cudagen("profile")
        .env("PATH", "/nowhere")
        .fails()
        .says(&["ncu is neither in a toolkit nor on PATH", "nsight-compute"]);
}
