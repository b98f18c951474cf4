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

#[test]
fn a_new_header_in_a_default_folder_is_noticed_whatever_its_date() {
    let space = Space::new();
    // With `-B`, gcc searches `include` below that folder as one of its own.
    let prefix = space.outside("prefix");
    let module = format!("[@.module.k]\nkind = 'static'\nsources = ['c']\nhost-flags = ['-B{}/']", prefix.display());
    let space = space.package(&module, "module!(k); fn main() { print!(\"{}\", unsafe { k::value() }); }");
    write(&prefix.join("include/other.h"), "");
    space.write("c/k.cpp", "#include <sysexits.h>\nextern \"C\" int value() { return EX_USAGE; }");
    assert_eq!(space.cargo("run").succeeds().stdout, "64");
    space.cargo("build -v").succeeds().never_says("Running");

    write(&prefix.join("new.h"), "#define EX_USAGE 7");
    space.command("touch").args(["-d", "2001-01-01"]).arg(prefix.join("new.h")).succeeds();
    std::fs::rename(prefix.join("new.h"), prefix.join("include/sysexits.h")).unwrap();
    assert_eq!(space.cargo("run").succeeds().stdout, "7");
    space.cargo("build -v").succeeds().never_says("Running");
}

#[test]
fn headers_are_awaited_in_the_folder_that_holds_the_build() {
    let space = Space::new();
    space.manifest("[@.module.k]\nkind = 'static'\nsources = ['c']\ninclude = ['.', 'second']\nbind = false");
    space.write("c/k.c", "#include <config.h>\n#include <lib/deep.h>\n#include <stdio.h>\n").write("lib/other.h", "");
    space.write("second/config.h", "").write("second/lib/deep.h", "");
    let mut script = space.script("out");
    let printed = script.env("OUT_DIR", space.path("target/out")).env("CARGO_MAKEFLAGS", "").succeeds().stdout;
    let watched = printed.lines().filter_map(|line| line.strip_prefix("cargo::rerun-if-changed="));
    let entries = watched.filter_map(|folder| std::fs::read_dir(folder).ok()).flatten();
    let awaited = BTreeSet::from_iter(entries.filter_map(|entry| entry.unwrap().path().read_link().ok()));
    // <stdio.h> includes <stddef.h>.
    for name in ["config.h", "lib/deep.h", "stddef.h"] {
        assert!(awaited.contains(&space.path(name)), "{name} is not among {awaited:?}");
    }
}

#[test]
fn an_explanation_names_a_changed_file_once() {
    let space = Space::new();
    space.write("c/k.c", "#include \"../inc/h.h\"\n#include <h.h>\n").write("inc/h.h", "extern int a;");
    let compile = || space.cudagen("compile c/k.c -I./inc -o libk.a").env("CUDAGEN_EXPLAIN", "1").succeeds();
    compile();
    space.write("inc/h.h", "extern int b;");
    compile().says(&["c/k.c: inc/h.h changed"]);
}
