//! `launcher = "driver"`: typed launches on raw streams, with no dependency.

use crate::support::{Run, Space};

const MODULES: &str = "[@]\nlauncher = 'driver'\n[@.module.k]\nsources = ['cuda/kernels.cu']\nbindings = 'bindings'\n\
    instances = { mark = { T = ['int', 'unsigned'], MARK = [1, 2] }, generic_struct.T = ['int', 'unsigned'] }\n\
    [@.module.second]\nsources = ['other.cu']\nruntime = 'crate::k'\nbindings = 'bindings'";

#[test]
fn a_launch_is_checked_and_runs_in_its_streams_context() {
    let space = Space::new().package(MODULES, include_str!("../fixtures/driver-launchers/main.rs"));
    space
        .fixture("driver-launchers", "cuda")
        .write("other.cu", "__global__ void other(int *out) { *out = 0x5eed000d; }");
    space.cudagen("bindings --arch 90").succeeds();
    space.cargo("run").fails().says(&["Error: no NVIDIA driver was found\nfix: "]);

    let printed = space.command(space.program()).env("LD_LIBRARY_PATH", space.running_driver()).succeeds().stdout;
    let refused = |kernel: &str, rest: &str| format!("Requirement: cannot launch `{kernel}`: it requires {rest}");
    let expected = [
        "in another context: 1002".to_owned(),
        format!("too short: {}", refused("mark_i32_2", "`len(out) >= n`")),
        format!("null: {}", refused("mark_i32_2", "`len(out) >= n`")),
        "too wide: Limit: cannot launch `mark_i32_2`: a block has 2048 threads".into(),
        "opted in: 1002".into(),
        "own variables: 3002".into(),
        "default stream: 3002".into(),
        "again: 3002".into(),
        "again: 3002".into(),
        format!("again too short: {}", refused("mark_i32_2", "`len(out) >= n`")),
        "again too wide: Limit: cannot launch `mark_i32_2`: the block's z is 65, and this GPU allows 1 to 64".into(),
        "again from another context: 3002".into(),
        "that context's default stream: 1002".into(),
        "reused handle: 1002".into(),
        "[1, 2, 7, 8] [5, 6, 7, 8] 1".into(),
        "struct: 1009".into(),
        format!("short struct: {}", refused("through_struct", "`len(p.out) >= p.n`")),
        format!("generic struct: {}", refused("generic_struct_i32", "`len(row.values) >= row.n`")),
        "bytes: 1011".into(),
        "the user's name: 1012".into(),
        "shared runtime: 13".into(),
        "2ms".into(),
        "after a reset: 1002".into(),
        "no context: 1002".into(),
    ];
    assert_eq!(printed.lines().count(), expected.len(), "{printed}");
    for (line, start) in printed.lines().zip(expected) {
        assert!(line.starts_with(&start), "expected {start:?} in:\n{printed}");
    }
    space.passes_clippy("90");
    space.cargo("check").env("CUDAGEN_SKIP", "1").succeeds();

    space.replace("Cargo.toml", "launcher = 'driver'", "launcher = 'cudarc'");
    space.script("out").fails().says(&["bindings", "cargo cudagen bindings"]);
}
