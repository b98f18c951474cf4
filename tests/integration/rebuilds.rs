//! What is compiled again after a change, and what is not.

use crate::support::{Run, Space, write};
use std::collections::BTreeSet;

const MAIN: &str = "module!(k); fn main() { print!(\"{}\", k::SYMBOLS.join(\" \")); }";

struct Project {
    space: Space,
    variables: Vec<(&'static str, &'static str)>,
}

impl Project {
    /// Kernels are named by macros, so that the program shows which text it was built from.
    fn new() -> Self {
        let space = Space::new().package(
            "[@.module.k]\nsources = ['cuda/**/*.cu']\ninclude = ['first', 'second']\nlauncher = 'none'",
            MAIN,
        );
        space.write("cuda/a.cu", "#include \"outer.h\"\nextern \"C\" __global__ void NAME() {}");
        space.write("cuda/b.cu", "#ifndef B\n#define B b\n#endif\nextern \"C\" __global__ void B() {}");
        space.write("first/outer.h", "#include <deep/inner.h>").write("second/deep/inner.h", "#define NAME a1");
        let project = Self { space, variables: Vec::new() };
        project.expect("a1 b", "a.cu b.cu");
        project
    }

    #[track_caller]
    fn expect(&self, symbols: &str, compiled: &str) {
        let log = self.space.outside("log");
        write(&log, "");
        let nvcc = self.space.nvcc("bin/nvcc", &format!("log={}", log.display()));
        let run = self.space.cargo("run").env("CUDAGEN_TOOLKIT", nvcc).envs(self.variables.iter().copied()).succeeds();
        let log = std::fs::read_to_string(log).unwrap();
        let sources: BTreeSet<_> = log.split_whitespace().filter_map(|word| word.strip_prefix("cuda/")).collect();
        assert_eq!((run.stdout.as_str(), Vec::from_iter(sources).join(" ").as_str()), (symbols, compiled));
    }
}

#[test]
fn only_what_includes_a_changed_header_is_compiled() {
    let project = Project::new();
    let nvcc = project.space.outside("bin/nvcc");
    project.space.cargo("build -v").env("CUDAGEN_TOOLKIT", nvcc).succeeds().never_says("Running");

    project.space.write("second/deep/inner.h", "#define NAME a2");
    project.expect("a2 b", "a.cu");
    project.space.write("second/deep/inner.h", "#define NAME a2");
    project.expect("a2 b", "");
    project.space.write("first/deep/inner.h", "#define NAME a3");
    project.expect("a3 b", "a.cu");
    project.space.write("cuda/outer.h", "#define NAME a4");
    project.expect("a4 b", "a.cu");
    std::fs::remove_file(project.space.path("cuda/outer.h")).unwrap();
    project.expect("a3 b", "");
}

#[test]
fn sources_that_come_and_go_are_noticed() {
    let project = Project::new();
    project.space.write("cuda/new/c.cu", "extern \"C\" __global__ void c() {}");
    project.expect("a1 b c", "new/c.cu");
    std::fs::remove_file(project.space.path("cuda/b.cu")).unwrap();
    project.expect("a1 c", "");
}

#[test]
fn settings_that_change_the_output_are_noticed() {
    let mut project = Project::new();
    project.variables = vec![("NVCC_APPEND_FLAGS", "-DB=b2")];
    project.expect("a1 b2", "a.cu b.cu");
    project.variables = vec![("CUDAGEN_ARCH", "80")];
    project.expect("a1 b", "a.cu b.cu");

    project.variables = vec![("NVCC_PREPEND_FLAGS", "--options-file=options.txt")];
    for name in ["b3", "b4"] {
        project.space.write("options.txt", &format!("-DB={name}"));
        project.expect(&format!("a1 {name}"), "a.cu b.cu");
    }
}

#[test]
fn finished_sources_survive_anothers_failure() {
    let project = Project::new();
    project.space.write("second/deep/inner.h", "#define NAME a2").write("cuda/c.cu", "broken");
    project.space.cargo("build").env("CUDAGEN_TOOLKIT", project.space.outside("bin/nvcc")).fails();
    project.space.write("cuda/c.cu", "");
    project.expect("a2 b", "c.cu");
}
