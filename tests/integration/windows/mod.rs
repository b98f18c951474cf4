//! What is particular to Windows. These run with the real MSVC, and under Wine with its stand-in.

mod any_build;
mod cmake;
mod engine;
mod linking;
mod paths;
mod products;

use crate::support::{Output, Run, Space};
use std::process::Command;

/// `launch` returns 7, whether or not there is a GPU.
const LAUNCHING: &str = "#include \"value.h\"\n\
    __global__ void first(int *p) { *p = VALUE; }\n\
    namespace { __global__ void second(int *p) { *p = 20; } }\n\
    template <class T> __global__ void third(T *p) { *p = 30; }\n\
    extern \"C\" int launch() { int *p = nullptr; first<<<1, 1>>>(p); second<<<1, 1>>>(p); third<<<1, 1>>>(p); return 6 + VALUE; }\n";
const CALLING: &str = "module!(k); fn main() { print!(\"{}\", unsafe { k::launch() }); }";

impl Space {
    /// Cargo, with a line for each step of the compilers.
    fn explained(&self, words: &str) -> Command {
        let mut cargo = self.cargo(words);
        cargo.env("CUDAGEN_EXPLAIN", "1");
        cargo
    }

    #[track_caller]
    fn has_nothing_to_do(&self, cargo: &mut Command) {
        cargo.arg("--verbose").succeeds().never_says("Running").never_says("Dirty");
    }
}

impl Output {
    /// Whether an explanation shows a run of cicc or of ptxas.
    fn has_compiled_device_code(&self) -> bool {
        let all = format!("{}{}", self.stdout, self.stderr);
        let steps = all.lines().filter(|line| line.trim_end().ends_with(" MiB"));
        steps.into_iter().any(|line| line.contains(" for 90: ") && !line.contains("preprocess"))
    }
}
