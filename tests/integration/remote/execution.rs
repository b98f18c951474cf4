//! Workers that have nothing but glibc make the same bytes as this machine.

use super::{EVERY_STEP, EXECUTOR, KERNELS, TOKEN, casd, casd_seeing, nginx};
use crate::support::{Run, Space, toolkit};
use servers::SECRET;

const CPP: &str = "#include <cassert>\n#include <vector>\n#include \"../inc/h.h\"\n#include <g.h>\n\
                   int f(int x) {\n  assert(x);\n  if (x)\n    x++;\n    x++;\n  return std::vector<int>(x).size() + H + G;\n}\n";

#[test]
fn each_architecture_part_and_half_runs_on_a_worker_and_each_tool_is_sent_once() {
    let casd = casd();
    let space = Space::new();
    space.write("k.cu", &KERNELS.replace("{ a<<<", "{ int idle; a<<<"));
    let compile = |machine: &str, words: &str| {
        let mut command = space.on(machine, space.cudagen(&format!("compile k.cu -o {machine}.a {words}")));
        command.env(EXECUTOR, if machine == "alone" { String::new() } else { casd.address() }).envs([EVERY_STEP]);
        command.env("CUDAGEN_SPLIT", "2").env("CUDAGEN_JOBS", "1").succeeds()
    };
    let remote = compile("client", "--arch 75,90");
    assert_eq!(remote.says(&["\"idle\" was declared but never"]).never_says("could not").local_steps(), [""; 0]);
    for step in
        ["compile part 2 of 2 for 75", "compile part 1 of 2 for 90", "assemble", "translate", "compile the host"]
    {
        assert!(remote.lines().any(|line| line.contains(step) && line.ends_with("on a worker")), "{step}");
    }
    let timings = space.on("client", space.cudagen("timings")).succeeds();
    timings.says(&["Workers ran 11 steps"]);
    compile("alone", "--arch 75,90");
    assert!(space.bytes("client.a") == space.bytes("alone.a"));
    let sent = |machine| space.remote_counts(machine)["sent_bytes"].as_u64().unwrap();
    let of_cicc = toolkit().root().join("nvvm/bin/cicc").metadata().unwrap().len();
    assert!((of_cicc..4 * of_cicc).contains(&sent("client")), "{}", sent("client"));

    // Debug information names this machine's folder, and not the worker's.
    let with_debug = "-- -g";
    assert_eq!(compile("second", with_debug).local_steps(), [""; 0]);
    compile("alone", with_debug);
    assert!(space.bytes("second.a") == space.bytes("alone.a") && sent("second") < of_cicc / 4);
    for words in ["-- -G", "-- -lineinfo"] {
        assert_eq!(compile("second", words).never_says("could not").local_steps(), [""; 0]);
    }
}

#[test]
fn short_steps_stay_here_and_an_error_is_the_compilers_own() {
    let casd = casd();
    let space = Space::new();
    space.write("k.cu", KERNELS);
    let compile = |machine: &str| {
        let mut command = space.compile_on(machine);
        command.env(EXECUTOR, casd.address());
        command
    };
    compile("client").succeeds().never_says("on a worker");
    space.replace("k.cu", "= 2", "= missing");
    let plain = space.cudagen("compile k.cu -o k.fatbin").fails();
    let remote = compile("client").envs([EVERY_STEP]).env_remove("CUDAGEN_EXPLAIN").fails();
    let without_command = |text: &str| text.split("command:").next().unwrap().to_owned();
    assert_eq!(without_command(&remote.says(&["\"missing\" is undefined"]).stderr), without_command(&plain.stderr));
    assert_eq!(space.remote_counts("client")["failed"], 0);
}

#[test]
fn c_and_cpp_get_the_compilers_own_bytes_and_warnings_or_stay_here() {
    let casd = casd();
    let space = Space::in_folder("a b");
    space.write("src/f.cpp", CPP).write("inc/h.h", "#define H 1").write("../other/g.h", "#define G __LINE__");
    space.write("src/c.c", "#include <math.h>\nconst char *c(void) { return __FILE__; }");
    space
        .write("asks.c", "#if __has_include(\"never-read.h\")\nint has;\n#else\nint lacks;\n#endif\n")
        .write("never-read.h", "");
    space.write("absolute.c", &format!("#include \"{}\"", space.path("src/c.c").display()));
    space.write("packs.c", "#define N 1\n#pragma pack(N)\nint size = sizeof(struct { char a; long b; });");
    space.write("names.cpp", "template <class T> auto name(T) { return __PRETTY_FUNCTION__; }\nauto it = name([] {});");
    space.write("private.env", "for this machine alone");
    let absolute = format!("'{}' '-I{}'", space.path("src/f.cpp").display(), space.path("../other").display());
    let mapped = format!("{absolute} '-ffile-prefix-map={}=.'", space.root.display());
    for (words, expected) in [
        (format!("g++ -Wall -O2 {absolute}"), "compile: "),
        (format!("g++ {mapped}"), "compile: "),
        ("g++ -Wall src/f.cpp -isystem ../other".into(), "compile: "),
        ("gcc -O2 src/c.c".into(), "compile: "),
        ("gcc asks.c".into(), "a copy of its headers gives another text"),
        ("gcc absolute.c".into(), "includes a file by its absolute path"),
        ("clang packs.c".into(), "may expand a macro in one of its pragmas"),
        ("clang++ names.cpp".into(), "spells a lambda's type with its path"),
        ("gcc -DSETTINGS=private.env src/c.c".into(), "compile: "),
        ("gcc -march=native src/c.c".into(), "means this machine's processor"),
        ("gcc -fpack-struct src/c.c".into(), "`-fpack-struct` is not known"),
    ] {
        let words = shlex::split(&words).unwrap();
        let plain =
            space.command(&words[0]).args(&words[1..]).args(["-c", "-o", "plain.o"]).env("LC_ALL", "C").succeeds();
        let mut wrap = space.on("client", space.cudagen("wrap"));
        wrap.args(&words).args(["-c", "-o", "remote.o"]).env("LC_ALL", "C").env(EXECUTOR, casd.address());
        let remote = wrap.envs([EVERY_STEP]).succeeds();
        assert_eq!(remote.says(&[expected]).local_steps().is_empty(), expected == "compile: ", "{}", remote.stderr);
        assert!(
            remote.stderr.ends_with(&plain.stderr) && space.bytes("plain.o") == space.bytes("remote.o"),
            "{words:?}"
        );
    }
    space.command("grep").args(["-r", "for this machine alone"]).arg(casd.blobs()).ends_with(&[1]);
    assert_eq!(space.remote_counts("client")["failed"], 0);
}

#[test]
fn workers_that_have_the_tools_are_sent_none() {
    let space = Space::new();
    let tools = space.outside("tools");
    std::fs::create_dir(&tools).unwrap();
    let casd = casd_seeing(vec![tools.clone()]);
    let doctor = || {
        let mut command = space.cudagen("doctor");
        command.env(EXECUTOR, casd.address()).env("CUDAGEN_REMOTE_TOOLS", &tools).succeeds()
    };
    doctor().says(&["warning  executor", "export-tools"]);
    space.cudagen("export-tools").arg(&tools).succeeds().says(&["cicc-", "ptxas-", "cudafe++-"]);
    doctor().says(&["ran 5 steps of a trial"]);

    space.write("k.cu", KERNELS);
    let mut exec = space.on("client", space.cudagen("exec -- nvcc -arch=sm_90 -c k.cu"));
    exec.env(EXECUTOR, casd.address()).env("CUDAGEN_REMOTE_TOOLS", &tools).envs([EVERY_STEP]);
    exec.succeeds().says(&["5 executed, 0 failed"]);
    assert!(space.remote_counts("client")["sent_bytes"].as_u64().unwrap() < 10 << 20);
}

#[test]
fn a_driven_project_feeds_more_workers_than_it_has_jobs_through_a_proxy_that_cuts_streams() {
    let casd = casd();
    let nginx = nginx(casd.port);
    let space = Space::new().package("[@.module.m]\nkind = 'cmake'\ndir = 'native'\ntargets = ['ops']", "");
    let project =
        "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\nfile(GLOB all *.cpp)\nadd_library(ops STATIC ${all})";
    space.write("native/CMakeLists.txt", project);
    for number in 0..4 {
        let slow = "constexpr int slow(int n) { int s = 0; for (int i = 0; i < n; i++) for (int j = 0; j < 1000; j++) s ^= j; return s; }";
        space.write(
            &format!("native/{number}.cpp"),
            &format!("{slow}\nint f{number}() {{ constexpr int s = slow(600); return s; }}"),
        );
    }
    let mut script = space.on("client", space.script("out"));
    script.env(EXECUTOR, format!("grpcs://127.0.0.1:{}", nginx.grpcs)).env(TOKEN, SECRET).envs([EVERY_STEP]);
    script.env("SSL_CERT_FILE", nginx.certificate()).env("CUDAGEN_JOBS", "1");
    assert_eq!(script.succeeds().never_says("could not").local_steps(), [""; 0]);

    let journal = std::fs::read_to_string(space.outside("out/cudagen/.timings")).unwrap();
    let mut open = std::collections::HashSet::new();
    let mut most = 0;
    for fields in journal.lines().map(|line| Vec::from_iter(line.split('\t'))) {
        match fields[1..] {
            ["step", id, _, "compile C and C++", ..] => _ = open.insert(id),
            ["end", id, ..] => _ = open.remove(id),
            _ => {}
        }
        most = most.max(open.len());
    }
    assert!(most >= 3, "{journal}");
}
