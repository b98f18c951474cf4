//! Random signatures, structs and macros, called from Rust, with the values checked on the C or C++ side.
//!
//! `CALLS_FUNCTIONS` sets how many functions each kind of source gets, and `CALLS_SEED` picks other programs.

mod program;

use crate::support::{Run, Space, toolkit};
use std::fmt::Write;

/// Returns how many functions were called, and how many were left out.
fn check(seed: u64, count: usize, source: &str, with_header: bool) -> (usize, usize) {
    let space = Space::new();
    let program = program::generate(seed, count, source.ends_with(".c"));
    space.write("ops.h", &program.header).write(source, &format!("#include \"ops.h\"\n{}", program.source));
    let header = if with_header { "--header ops.h" } else { "" };
    let built = space.cudagen(&format!("compile {source} -o libops.a --bindings ops.rs {header} -- -w")).succeeds();
    built.never_says("not checked");

    let bindings = space.read("ops.rs");
    let mut calls = String::new();
    let mut left_out = 0;
    for function in &program.functions {
        if bindings.contains(&format!("pub fn {}(", function.name)) {
            let check = format!("assert_eq!(wrong_values(), 0, \"the arguments of {}\");", function.name);
            writeln!(calls, "(|| {{ {} {check} }})();", function.call).unwrap();
        } else {
            assert!(
                !function.must_be_bound,
                "seed {seed}: {} is left out of {source}:\n{}",
                function.name, built.stderr
            );
            built.says(&[&format!("`{}` is not bound, because", function.name)]);
            left_out += 1;
        }
    }
    let macros = if with_header { program.macro_checks.as_str() } else { "" };
    let main = format!(
        "#![allow(warnings)]\nmod ops {{ include!(\"ops.rs\"); }}\nuse ops::*;\nfn main() {{ unsafe {{\n{calls}{macros}}} }}"
    );
    let mut rustc = space.write("main.rs", &main).command("rustc");
    rustc.args("--edition=2024 main.rs -L. -lstatic=ops -lcudart_static -lstdc++ -ldl -lrt".split(' '));
    rustc.args(toolkit().library_dirs().iter().map(|folder| format!("-L{}", folder.display()))).succeeds();
    space.command(space.path("main")).succeeds();
    (program.functions.len() - left_out, left_out)
}

#[test]
fn every_bound_function_macro_and_default_agrees_with_the_compiler() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let count = setting("CALLS_FUNCTIONS", 60);
    let seed = setting("CALLS_SEED", 1) as u64;
    let ways = [("ops.cu", false), ("ops.cpp", false), ("ops.c", false), ("ops.cu", true), ("ops.c", true)];
    for (index, (source, with_header)) in ways.into_iter().enumerate() {
        let (called, left_out) = check(seed * 100 + index as u64, count, source, with_header);
        println!("{source}, header {with_header}: {called} functions called, {left_out} left out");
        assert!(called * 4 > count, "too few functions are bound to show anything");
    }
}
