//! `cargo cudagen timings`, and the journal that builds write for it.

use crate::support::*;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// One field of each item of a list.
fn column(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// The only package of the last build.
fn report(space: &Space, options: &str) -> Value {
    let report = space.cudagen(&format!("timings --json {options}")).succeeds().json();
    assert_eq!((&report["version"], report["packages"].as_array().unwrap().len()), (&json!(1), 1));
    report["packages"][0].clone()
}

/// A `timings --watch` whose progress is read line by line.
struct Watcher {
    child: Child,
    lines: std::io::Lines<BufReader<std::process::ChildStderr>>,
}

impl Watcher {
    fn start(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut watcher = Self { lines: BufReader::new(child.stderr.take().unwrap()).lines(), child };
        watcher.wait_for("waiting for a build");
        watcher
    }

    fn wait_for(&mut self, text: &str) {
        let mut lines = self.lines.by_ref().map(Result::unwrap).inspect(|line| assert!(!line.contains('\x1b')));
        assert!(lines.any(|line| line.contains(text)), "the watcher ended without saying {text:?}");
    }

    /// Its exit status and its report.
    fn end(mut self) -> (Option<i32>, Value) {
        let report = serde_json::from_reader(self.child.stdout.take().unwrap()).unwrap();
        (self.child.wait().unwrap().code(), report)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[test]
fn compile_leaves_a_record_of_its_steps_of_the_cache_and_of_a_failure() {
    let space = Space::new();
    // Without a manifest here, the workspace would be cudagen's own, whose benchmarks leave builds on record.
    space.manifest("").main("fn main() {}");
    space.cudagen("timings").fails().says(&["no build is on record", "fix: "]);
    space.write("k.cu", EMPTY_KERNEL).cudagen("compile k.cu -o k.fatbin").succeeds();
    let cold = report(&space, "");
    assert_eq!((&cold["name"], &cold["status"]), (&json!("k.fatbin"), &json!("finished")));
    assert_eq!(column(&cold["sources"], "outcome"), ["compiled"]);
    assert_eq!(column(&cold["architectures"], "name"), ["90"]);
    let chain = column(&cold["longest_chain"], "phase");
    assert!(chain.contains(&json!("compile")) && chain.contains(&json!("assemble")), "{cold:#}");
    let stages: u64 = column(&cold["stages"], "milliseconds").iter().filter_map(Value::as_u64).sum();
    assert_eq!(cold["milliseconds"], stages);
    space.cudagen("timings").succeeds().says(&["k.fatbin took", "1 compiled", "longest chain is that of k.cu"]);

    space.cudagen("compile k.cu -o k.fatbin").succeeds();
    assert_eq!(column(&report(&space, "")["sources"], "outcome"), ["cached"]);
    space.cudagen("compile k.cu -o k.fatbin --arch '80;90'").succeeds();
    let wider = report(&space, "");
    assert_eq!(column(&wider["sources"], "outcome"), ["partly_cached"]);
    assert!(column(&wider["served"], "arch").contains(&json!("90")), "{wider:#}");

    space.write("k.cu", "#error no").cudagen("compile k.cu -o k.fatbin").fails();
    let failed = report(&space, "");
    assert_eq!((&failed["status"], &failed["sources"][0]["outcome"]), (&json!("failed"), &json!("failed")));
    space.cudagen("cache clean").succeeds();
    space.cudagen("timings").fails().says(&["no build is on record"]);
}

#[test]
fn watch_waits_for_a_build_and_follows_it_to_its_end_or_to_its_death() {
    let space = Space::new();
    // The wrapper holds the compiler back until the test has seen the build running.
    space.write("k.cu", EMPTY_KERNEL).write("gate.sh", "while [ ! -e go ]; do sleep 0.1; done; exec \"$@\"");
    let start = || space.cudagen("compile k.cu -o k.fatbin").env("CUDAGEN_WRAPPER", "sh gate.sh").spawn().unwrap();

    let mut watcher = Watcher::start(space.cudagen("timings --watch --json"));
    let mut build = start();
    watcher.wait_for("0/1 sources, about");
    assert_eq!(report(&space, "")["status"], "running");
    build.kill().unwrap();
    build.wait().unwrap();
    watcher.wait_for("error: the build of k.fatbin was killed");
    let (code, killed) = watcher.end();
    assert_eq!((code, &killed["packages"][0]["sources"][0]["outcome"]), (Some(1), &json!("unfinished")));

    let mut watcher = Watcher::start(space.cudagen("timings --watch --json"));
    let mut build = start();
    watcher.wait_for("k.fatbin: ");
    space.write("go", "");
    assert!(build.wait().unwrap().success());
    let (code, finished) = watcher.end();
    assert_eq!((code, &finished["packages"][0]["status"]), (Some(0), &json!("finished")));
}

#[test]
fn cargos_build_is_followed_through_a_dependency_and_a_cmake_module_and_is_not_run_again() {
    let module = "[@.module.native]\nkind = 'cmake'\ndir = 'native'\ntargets = ['ops']";
    let space = Space::new().package(&format!("[dependencies]\ntimed.path = '../timed'\n{module}"), "fn main() {}");
    let lists = "cmake_minimum_required(VERSION 3.18)\nproject(ops C)\nadd_library(ops STATIC ops.c)\n";
    space.write("native/CMakeLists.txt", lists).write("native/ops.c", "int one(void) { return 1; }\n");
    let manifest = format!(
        "[package]\nname = 'timed'\nedition = '2024'\n[workspace]\n[build-dependencies]\ncudagen.path = {ROOT:?}\n"
    );
    let script = "fn main() { for name in [\"a\", \"b\"] { \
                  cudagen::Build::new().file(format!(\"{name}.cu\")).ptx(name).unwrap(); } }";
    space.write("../timed/Cargo.toml", &manifest).write("../timed/build.rs", script).write("../timed/src/lib.rs", "");
    space.write("../timed/a.cu", EMPTY_KERNEL).write("../timed/b.cu", EMPTY_KERNEL);

    let watcher = Watcher::start(space.cudagen("timings --watch --json"));
    space.cargo("check").succeeds();
    let (code, watched) = watcher.end();
    assert_eq!((code, column(&watched["packages"], "status")), (Some(0), vec![json!("finished"); 2]));
    space.cargo("check").succeeds().never_says("Compiling");
    assert_eq!(space.cudagen("timings --json").succeeds().json(), watched);

    let dependency = report(&space, "-p timed --profile dev");
    let mut sources = column(&dependency["sources"], "name");
    sources.sort_by_key(Value::to_string);
    assert_eq!((&dependency["profile"], sources), (&json!("dev"), vec![json!("a.cu"), json!("b.cu")]));
    let own = watched["packages"].as_array().unwrap().iter().find(|package| package["name"] != "timed").unwrap();
    assert_eq!(column(&own["sources"], "name"), ["native/ops.c"]);
    let stages = column(&own["stages"], "name");
    assert!(stages.contains(&json!("cmake configure")) && stages.contains(&json!("cmake build")), "{stages:?}");
    space.cudagen("timings --release").fails().says(&["no build in the profile `release` is on record", "fix: "]);
}

/// A package `p` whose journal, in another target folder, has markup and escapes in every text.
fn with_odd_names() -> Space {
    let space = Space::new();
    space.write("Cargo.toml", "[package]\nname = 'p'\n[workspace]").write("src/lib.rs", "");
    space.write(ODD_JOURNAL, include_str!("../fixtures/fuzz/timings/journal"));
    space
}

const ODD_JOURNAL: &str = "other/aarch64-unknown-linux-gnu/fast/build/p-1/out/cudagen/.timings";

#[test]
fn names_stay_text_and_a_record_that_cannot_be_read_gets_an_error() {
    let space = with_odd_names();
    space.cudagen("timings").fails().says(&["no build is on record", "--target-dir"]);
    let shown = space.cudagen("timings --target-dir other --html").succeeds();
    shown.says(&["p (fast) took 0.9 s", "fell back", "it calls <i>OptiX</i>"]).never_says("\x1b");
    assert_eq!(space.read("cudagen-timings.html").matches("</script>").count(), 2);
    assert!(!space.path("Cargo.lock").exists());
    space.cudagen("timings --target-dir other --html Cargo.toml").fails().says(&["would overwrite", "fix: "]);
    for (text, problem) in [("cudagen-timings\t2\n", "has format 2"), ("", "is damaged")] {
        space.write(ODD_JOURNAL, text).cudagen("timings --target-dir other").fails().says(&[problem, "fix: "]);
    }
}

#[test]
#[ignore = "slow: needs Chromium"]
fn a_browser_draws_the_timeline() {
    let space = with_odd_names();
    space.cudagen("timings --target-dir other --html page.html").succeeds();
    let drawn = space.drawn_by_browser("page.html");
    drawn.says(&["p (fast) took 0.9 s</h1>", "<td>&lt;/script&gt;&lt;b&gt;", "class=\"step chain\"", "&lt;i&gt;OptiX"]);
}
