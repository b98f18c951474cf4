//! What one machine has built, another fetches.

use super::{CACHE, KERNELS, TOKEN, WRITE, casd, nginx};
use crate::support::{Run, Space, machine_code};
use servers::{SECRET, free_port};

const MODULES: &str = "[@.module.k]\nsources = ['cuda/k.cu']\n\
                       [@.module.p]\nkind = 'ptx'\nsources = ['cuda/p.cu']\n\
                       [@.module.s]\nkind = 'static'\nsources = ['cuda/s.cu']\n\
                       [@.module.m]\nkind = 'cmake'\ndir = 'native'\ntargets = ['ops']\nheaders = ['native/ops.h']\n";

fn checkout(folder: &str) -> Space {
    let space = Space::in_folder(folder).package(&format!("[dependencies]\n{}\n{MODULES}", crate::support::CUDARC), "");
    let project = "cmake_minimum_required(VERSION 3.18)\nproject(p C CUDA)\nadd_library(ops STATIC ops.c ops.cu)";
    space.write("native/CMakeLists.txt", project).write("native/ops.c", "const char *where(void) { return __FILE__; }");
    space.write("native/ops.cu", "__global__ void op() {}\nconst char *here() { return __FILE__; }");
    space.write("native/ops.h", "struct Pair { char a; double b; };\nconst char *where(struct Pair);");
    space.write("cuda/k.cu", KERNELS).write("cuda/p.cu", "__global__ void p(int *n) { *n = 1; }");
    space.write("cuda/s.cu", &KERNELS.replace("= 2", "= 3"));
    space
}

#[test]
fn every_kind_of_module_comes_from_another_machine_and_the_first_edit_compiles_one_kernel() {
    let ci = checkout("on the runner");
    let developer = checkout("at home");
    let shared = ci.outside("shared");
    let build = |space: &Space, locale: &str| {
        let mut script = space.on("machine", space.script("out"));
        script.env(CACHE, &shared).env("CUDAGEN_BASE_DIR", &space.root).env("LC_ALL", locale).env("DEBUG", "true");
        script
    };
    build(&ci, "C").env(WRITE, "1").env("CUDAGEN_SPLIT", "2").succeeds().says(&["part 1 of 2", "ops.c: compile"]);
    let fetched = build(&developer, "C.UTF-8").env("CUDAGEN_SPLIT", "2").succeeds();
    assert_eq!(fetched.never_says("REMOTE").local_steps(), [""; 0]);
    let bindings = |space: &Space| space.read("../out/cudagen/m.rs");
    assert!(bindings(&ci).contains("pub struct Pair") && bindings(&ci) == bindings(&developer));
    let image = |space: &Space| machine_code(&space.served("out")["b"]);
    assert_eq!(image(&developer), image(&ci));
    assert_eq!(developer.remote_counts("machine")["stored"], 0);

    developer.replace("cuda/k.cu", "= 2", "= 4");
    let edited = build(&developer, "C.UTF-8").env("CUDAGEN_SPLIT", "2").succeeds();
    edited.says(&["k.cu: compile only b", "k.cu: assemble only b"]).never_says("k.cu: compile the whole file");
    assert!(image(&developer)["b"] != image(&ci)["b"]);
}

#[test]
fn a_pulled_change_comes_from_the_shared_cache_and_is_not_patched_here() {
    let space = Space::new();
    let build = |machine: &str| {
        let mut command = space.compile_on(machine);
        command.env(CACHE, space.outside("shared")).env(WRITE, if machine == "ci" { "on" } else { "off" });
        command.env("CUDAGEN_INCREMENTAL", if machine == "ci" { "0" } else { "1" }).succeeds()
    };
    for value in ["= 2", "= 5"] {
        space.write("k.cu", &KERNELS.replace("= 2", value));
        build("ci");
        assert_eq!(build("developer").local_steps(), [""; 0]);
        assert!(space.bytes("ci.fatbin") == space.bytes("developer.fatbin"));
    }
}

#[test]
fn each_kind_of_server_holds_what_a_warm_writer_had_built_before() {
    let casd = casd();
    let nginx = nginx(casd.port);
    let space = Space::new();
    space.write("k.cu", KERNELS);
    let compile = |machine: &str, address: &str| {
        let mut command = space.compile_on(machine);
        command.env(CACHE, address).env("SSL_CERT_FILE", nginx.certificate());
        command
    };
    compile("writer", "").succeeds();
    let with_login = format!("http://ci:{SECRET}@127.0.0.1:{}/cache/a", nginx.http);
    for (number, (for_writer, for_reader)) in [
        (with_login, format!("http://127.0.0.1:{}/cache/a/", nginx.http)),
        (format!("https://127.0.0.1:{}/b", nginx.https), format!("https://127.0.0.1:{}/b", nginx.https)),
        (casd.address(), format!("grpcs://127.0.0.1:{}", nginx.grpcs)),
    ]
    .into_iter()
    .enumerate()
    {
        let written = compile("writer", &for_writer).env(WRITE, "1").env(TOKEN, SECRET).succeeds();
        assert_eq!(written.never_says("could not").local_steps(), [""; 0]);
        let reader = format!("reader-{number}");
        assert_eq!(compile(&reader, &for_reader).env(TOKEN, SECRET).succeeds().local_steps(), [""; 0], "{for_reader}");
        assert!(space.bytes("writer.fatbin") == space.bytes(&format!("{reader}.fatbin")));
    }
}

#[test]
fn a_sources_results_are_compressed_and_found_in_one_lookup() {
    let nginx = nginx(free_port().unwrap());
    let space = Space::new();
    space.write("k.cu", KERNELS);
    let compile = |machine: &str| {
        let mut command = space.compile_on(machine);
        command.env(CACHE, format!("http://ci:{SECRET}@127.0.0.1:{}/cache", nginx.http));
        command.env("CUDAGEN_ARCH", "75;80;90");
        command
    };
    compile("writer").env(WRITE, "1").succeeds();
    let before = nginx.requests().unwrap().len();
    compile("reader").succeeds();
    let requests = nginx.requests().unwrap().split_off(before);
    let count = |start: &str| requests.iter().filter(|request| request.starts_with(start)).count();
    assert_eq!((count("GET /cache/cas/"), count("PUT")), (7, 0));
    // A busy machine may add a ping.
    assert!((1..=2).contains(&count("GET /cache/ac/")), "{requests:?}");
    let timings = space.on("reader", space.cudagen("timings --json")).succeeds().json();
    assert_eq!(timings["packages"][0]["fetched"], 7);
    let counts = space.remote_counts("reader");
    let of_image = space.bytes("reader.fatbin").len() as u64;
    assert!(counts["hits"] == 7 && counts["received_bytes"].as_u64().unwrap() < 2 * of_image, "{counts}");
}

#[test]
fn wrap_and_exec_share_cuda_c_and_cpp_with_their_warnings() {
    let space = Space::new();
    space
        .write("k.cu", KERNELS)
        .write("a.c", "int a(void) { int idle; return 1; }")
        .write("b.cpp", "int b() { return 2; }");
    let build = |machine: &str| {
        let wrap = env!("CARGO_BIN_EXE_cargo-cudagen");
        let steps =
            format!("mkdir {machine} && nvcc -arch=sm_90 -c k.cu && '{wrap}' wrap cc -Wall -c a.c && mv *.o {machine}");
        let mut exec = space.on(machine, space.cudagen("exec -- sh -c"));
        let mut wrap = space.on(machine, space.cudagen(&format!("wrap c++ -c b.cpp -o {machine}/b.o")));
        [exec.arg(steps), &mut wrap].map(|command| {
            command.env(CACHE, space.outside("shared")).env(WRITE, if machine == "ci" { "1" } else { "0" }).succeeds()
        })
    };
    build("ci");
    let [of_exec, of_wrap] = build("developer");
    of_exec.says(&["2 served from the cache, 0 compiled", "remote results: 6 fetched, 0 missed", "unused variable"]);
    assert_eq!(of_wrap.local_steps(), [""; 0]);
    for object in ["k.o", "a.o", "b.o"] {
        assert!(space.bytes(&format!("ci/{object}")) == space.bytes(&format!("developer/{object}")), "{object}");
    }
    // Another compiler, or another flag, is another result.
    for words in ["clang++ -c b.cpp", "c++ -O2 -c b.cpp"] {
        let mut wrap = space.on("developer", space.cudagen(&format!("wrap {words}")));
        assert_eq!(wrap.env(CACHE, space.outside("shared")).succeeds().local_steps().len(), 1);
    }
}

#[test]
fn a_compilers_libraries_and_the_assemblers_inputs_count() {
    let space = Space::new();
    let compile = |machine: &str, words: &str| {
        let mut wrap = space.on(machine, space.cudagen(&format!("wrap {words} -c a.c")));
        wrap.env(CACHE, space.outside("shared")).env(WRITE, "1");
        wrap
    };
    let is_compiled = |command: &mut std::process::Command| !command.succeeds().local_steps().is_empty();
    space.write("a.c", "int a;");
    assert!(is_compiled(&mut compile("first", "gcc")) && !is_compiled(&mut compile("second", "gcc")));
    let copy =
        "mkdir lib && cp $(ldd $(gcc -print-prog-name=cc1) | grep -o '/.*libmpfr[^ ]*') lib && echo | tee -a lib/*";
    space.command("sh").args(["-c", copy]).succeeds();
    assert!(is_compiled(compile("third", "gcc").env("LD_LIBRARY_PATH", space.path("lib"))));

    space.write("a.c", "asm(\".IncBin \\\"blob\\\"\");");
    for machine in ["fourth", "fifth"] {
        space.write("blob", machine);
        assert!(is_compiled(&mut compile(machine, "gcc")));
    }
}
