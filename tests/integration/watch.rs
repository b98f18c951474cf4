//! `cargo cudagen watch`, with real compilers and a stand-in for the driver that tells which code a launch has got.

#[path = "../gpu/src/bin/watch/watched.rs"]
mod watched;

use crate::support::{CUDARC, Run, Space, assert_has};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;
use watched::Watched;

const PLAIN: &str = "cuda/plain.cu";
const VARIABLES: &str = "cuda/variables.cu";

fn start(space: &Space) -> Watched {
    let mut command = space.cudagen("watch");
    std::fs::create_dir_all(space.outside("tmp")).unwrap();
    command.env("LD_LIBRARY_PATH", space.running_driver()).env("TMPDIR", space.outside("tmp"));
    Watched::start(command)
}

fn typed() -> (Space, Watched) {
    let modules = format!(
        "[dependencies]\n{CUDARC}\n[@.module.k]\nsources = ['cuda']\nconstants = ['TILE']\n\
         [@.module.bare]\nsources = ['{PLAIN}']\nlauncher = 'driver'"
    );
    let space = Space::new().package(&modules, include_str!("../fixtures/watch/typed.rs"));
    space.write(PLAIN, include_str!("../fixtures/watch/plain.cu"));
    space.write(VARIABLES, include_str!("../fixtures/watch/variables.cu"));
    let mut watch = start(&space);
    watch.says("running ");
    (space, watch)
}

/// Saves as careful editors do, so that the command never sees half of the file.
fn edit(space: &Space, name: &str, old: &str, new: &str) {
    let text = space.read(name);
    assert_has(&text, &[old]);
    space.write(&format!("{name}~"), &text.replace(old, new));
    std::fs::rename(space.path(&format!("{name}~")), space.path(name)).unwrap();
}

#[test]
fn typed_launchers_get_edited_kernels_on_every_gpu_and_variables_keep_their_values() {
    let (space, mut watch) = typed();
    assert_eq!(watch.ask("first second bare counted counted1"), "[1, 2, 1, 1003, 1003]");
    watch.ask("gain");
    watch.ask("threads");

    edit(&space, PLAIN, "0x5eed0001", "0x5eed0004");
    assert_has(&watch.says("reloaded `first` in "), &[" s: registers ", " -> ", "spills 0 -> 0 bytes"]);
    assert_eq!(watch.ask("first first1 second bare bare1"), "[4, 4, 2, 4, 4]");

    edit(&space, VARIABLES, "0x5eed0003", "0x5eed0005");
    watch.says("reloaded `counted`");
    assert_eq!(watch.ask("counted counted counted1 first"), "[107005, 207005, 101005, 4]");
    edit(&space, VARIABLES, "0x5eed0005", "0x5eed0003");
    watch.says("reloaded `counted`");
    assert_eq!(watch.ask("counted"), "[307003]");

    edit(&space, PLAIN, "Writes one number.", "Writes\n/// a number.");
    watch.says("no kernel has changed");
    edit(&space, PLAIN, "0x5eed0004", "unknown");
    watch.says("the build failed; the program keeps running");
    assert_has(&watch.transcript, &["identifier \"unknown\" is undefined"]);
    assert_eq!(watch.ask("first"), "[4]");

    // An editor empties the file, and takes its time to fill it.
    let text = space.read(PLAIN);
    space.write(PLAIN, "");
    std::thread::sleep(Duration::from_millis(50));
    for number in 6..=9 {
        space.write(PLAIN, &text.replace("unknown", &format!("0x5eed000{number}")));
        std::thread::sleep(Duration::from_millis(60));
    }
    while watch.ask("first") != "[9]" {
        std::thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(watch.ask("counted"), "[407003]");
    assert_eq!(watch.transcript.matches("watch: running").count(), 1, "{}", watch.transcript);
}

#[test]
fn whatever_the_host_relies_on_restarts_the_program_with_the_reason() {
    let (space, mut watch) = typed();
    for (file, old, new, reason) in [
        (PLAIN, "Pair pair, int *out", "Pair pair, float *out", "the signature of `third` has changed"),
        (PLAIN, "int a, b;", "int b, a;", "the layout of a type has changed"),
        (PLAIN, "TILE = 16", "TILE = 32", "a constant has changed"),
        (PLAIN, "len(out) >= 1", "len(out) >= 0", "the `@requires` of `first` has changed"),
        (VARIABLES, "counter = 0", "counter = 2", "the variable `counter` has changed"),
        ("src/main.rs", "write(stream, &7)", "write(stream, &8)", "src/main.rs has changed"),
    ] {
        edit(&space, file, old, new);
        watch.restarts(reason);
    }
    assert_eq!(watch.ask("counted"), "[201003]");

    watch.ask("capture");
    edit(&space, PLAIN, "0x5eed0001", "0x5eed0004");
    watch.says("reloaded `first`");
    edit(&space, PLAIN, "0x5eed0002", "0x5eed0005");
    watch.restarts("a CUDA graph holds `second`");
    assert_eq!(watch.ask("first second"), "[4, 5]");

    edit(&space, PLAIN, "first(int *out) { *out", "first(double *out) { *(int *)out");
    watch.says("restarting, because the signature of `first`");
    watch.says("the build failed; the program keeps running");
    edit(&space, PLAIN, "first(double *out) { *(int *)out = 0x5eed0004", "first(int *out) { *out = 0x5eed0006");
    watch.says("reloaded `first`");
    assert_eq!(watch.ask("first second"), "[6, 5]");
}

#[test]
fn old_code_is_freed_and_a_program_that_has_ended_runs_again_without_rustc() {
    let module = "[@.module.bare]\nsources = ['k.cu']\nlauncher = 'driver'";
    let main = r#"module!(bare);
        unsafe extern "C" { fn dlopen(name: *const i8, flags: i32) -> usize; fn dlsym(library: usize, name: *const i8) -> extern "C" fn(usize) -> i32; }
        fn main() { unsafe {
            let driver = |name: &std::ffi::CStr| dlsym(dlopen(c"libcuda.so.1".as_ptr(), 1), name.as_ptr());
            driver(c"cuCtxSetCurrent")(bare::usable_context(0).unwrap() as usize);
            let (kernels, mut out, mut free) = (bare::Kernels::load().unwrap(), 0, 0usize);
            for _ in std::io::stdin().lines().take_while(|line| line.as_ref().unwrap() != "end") {
                kernels.first(std::ptr::null_mut(), bare::Launch::new(1, 1), bare::Raw::at(&raw mut out as u64)).unwrap();
                driver(c"cuMemGetInfo_v2")(&raw mut free as usize);
                println!("= {out} {}", 100_000 - (free >> 20));
            }
            println!("= ended");
        } }"#;
    let space = Space::new().package(module, main);
    space.write("k.cu", "#include \"../outside.h\"\n__global__ void first(int *out) { *out = 0x5eed0001 + ; }");
    space.write("../outside.h", "int broken = ;");
    let mut watch = start(&space);
    watch.says("the build failed; waiting for an edit");
    edit(&space, "k.cu", " + ;", ";");
    watch.says("the build failed; waiting for an edit");
    edit(&space, "../outside.h", "int broken = ;", "// mended");
    watch.says("running ");
    let mut last = 1;
    for number in [2, 3].repeat(20) {
        edit(&space, "k.cu", &format!("0x5eed000{last}"), &format!("0x5eed000{number}"));
        watch.says("reloaded `first`");
        let answer = watch.ask("");
        let (result, images) = answer.split_once(' ').unwrap();
        assert!(result == number.to_string() && images.parse::<u32>().unwrap() <= 20, "{answer}");
        last = number;
    }

    let folder = std::fs::read_dir(space.outside("tmp")).unwrap().flatten().map(|entry| entry.path());
    let folder = folder.into_iter().find(|path| path.join("socket").exists()).unwrap();
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(std::fs::read_dir(folder.join("images")).unwrap().count(), 2);
    let built = std::fs::read(space.program()).unwrap();
    assert!(!built.windows(13).any(|bytes| bytes == b"CUDAGEN_WATCH"));

    watch.ask("end");
    watch.says("the program has ended");
    edit(&space, "k.cu", "0x5eed0003", "0x5eed0004");
    watch.says("reloaded `first`");
    watch.says("running ");
    assert_eq!(watch.ask(""), "4 2");
    assert!(std::fs::read(space.program()).unwrap() == built);

    space.cargo("build").succeeds();
    watch.ask("end");
    watch.says("the program has ended");
    edit(&space, "k.cu", "0x5eed0004", "0x5eed0001");
    watch.restarts("the program has ended");
    assert_eq!(watch.ask(""), "1 1");
    watch.stop();
    assert!(!folder.exists());
    assert_eq!(space.command("pgrep").arg("-f").arg(space.program()).fails().stdout, "");
}

#[test]
fn the_program_runs_as_under_cargo_and_restarts_for_all_that_others_read() {
    let main = r#"module!(bare);
        fn main() {
            let child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
            println!("child {}", child.id());
            for _ in std::io::stdin().lines() {
                let [name, setting] = ["CARGO_PKG_VERSION", "SETTING"].map(|name| std::env::var(name).unwrap());
                println!("= {name} {setting} {} {} {}", include_str!("../../note.txt"), include_str!("../k/text.h"), env!("SIZE"));
            }
        }"#;
    let space = Space::new().package("[@.module.bare]\nsources = ['k']\nlauncher = 'driver'", main);
    let own = r#"fn main() {
        println!("cargo::rustc-env=SIZE={}", std::fs::read_to_string("k/size.h").unwrap());
        cudagen::build().unwrap();
    }"#;
    let kernel = "const int a =\n#include \"text.h\"\n, b =\n#include \"size.h\"\n;\n__global__ void first(int *out) { *out = 7 + a + b; }";
    space.write("build.rs", own).write("k/k.cu", kernel).write("k/text.h", "1").write("k/size.h", "2");
    space.write("../note.txt", "old").write("backup.txt", "restored").write("tests/t.rs", "");
    space.write(".cargo/config.toml", "[env]\nSETTING = 'set'");
    space.cudagen("watch --bin absent").fails().says(&["absent", "Cargo could not choose a program"]);

    let mut watch = start(&space);
    watch.says("running ");
    let child = watch.next("child ");
    assert_eq!(watch.ask(""), "0.0.0 set old 1 2");
    edit(&space, "k/text.h", "1", "3");
    watch.restarts("k/text.h has changed");
    let state = std::fs::read_to_string(format!("/proc/{child}/stat")).unwrap_or_default();
    assert!(!state.contains("(sleep) S"), "{state}");
    edit(&space, "k/size.h", "2", "4");
    watch.restarts("a `rustc-env` of the build script has changed");
    edit(&space, ".cargo/config.toml", "set'", "reset'");
    watch.says("restarting, because .cargo/config.toml has changed");
    watch.says("running ");
    std::fs::rename(space.path("backup.txt"), space.path("../note.txt")).unwrap();
    assert_has(&watch.says("restarting"), &["note.txt has changed"]);
    watch.says("running ");
    assert_eq!(watch.ask(""), "0.0.0 reset restored 3 4");

    space.write("tests/t.rs", "// The program does not use this.").write("../new.h", "broken");
    edit(&space, "k/k.cu", "const int a", "#include \"../../new.h\"\nconst int a");
    watch.next("watch: the build failed");
    edit(&space, "../new.h", "broken", "// mended");
    watch.says("no kernel has changed");

    std::fs::create_dir(space.path("k/more")).unwrap();
    std::thread::sleep(Duration::from_millis(300));
    space.write("k/more/n.cu", "__global__ void second(int *out) { static int calls; *out = calls++; }");
    watch.restarts("the signature of `second` is new");
    edit(&space, "k/more/n.cu", "static int", "static float");
    watch.restarts("k/more/n.cu has the static variable");
}

#[test]
fn launches_from_cpp_get_edited_kernels_and_edited_host_code_restarts() {
    let modules = "[@]\ncudart = 'none'\n\
        [@.module.ops]\nkind = 'static'\nsources = ['project/host.cu']\ndefines = { ENTRY = 'plain' }\n\
        [@.module.linked]\nkind = 'static'\nsources = ['project/host.cu']\ndefines = { ENTRY = 'relocatable' }\nrdc = true\n\
        [@.module.project]\nkind = 'cmake'\ndir = 'project'\ntargets = ['lib']\nheaders = ['project/lib.h']\n\
        [@.module.runtime]\nkind = 'static'\nsources = ['runtime.c']\nbind = false\nwhole-archive = true";
    let main = r#"module!(ops); module!(linked); module!(project);
        fn main() { for _ in std::io::stdin().lines() {
            unsafe { println!("= {:?}", [ops::plain(), linked::relocatable(), project::driven()]) }
        } }"#;
    let space = Space::new().package(modules, main);
    let source = "project/host.cu";
    space
        .write(source, include_str!("../fixtures/watch/host.cu"))
        .write("runtime.c", include_str!("../fixtures/watch/runtime.c"));
    space
        .write("project/lib.h", "extern \"C\" int driven();")
        .write("project/other.cpp", "int other() { return 1; }")
        .write(
            "project/CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.18)\nproject(lib CUDA CXX)\nadd_library(lib host.cu other.cpp)\n\
         target_compile_definitions(lib PRIVATE ENTRY=driven)",
        );
    let mut watch = start(&space);
    watch.says("running ");
    assert_eq!(watch.ask(""), "[1, 1, 1]");

    // The edit moves the host's lines too.
    let helper = "static __device__ int helper() {\n  return 0x5eed0002;\n}\nstatic __global__ void kernel(int *out) { *out = helper();";
    edit(&space, source, "static __global__ void kernel(int *out) { *out = 0x5eed0001;", helper);
    watch.says("reloaded `kernel` in");
    assert_eq!(watch.ask(""), "[2, 2, 2]");

    edit(&space, source, "return out;", "return -out;");
    watch.restarts("host code or a declaration in project/host.cu has changed");
    assert_eq!(watch.ask(""), "[-2, -2, -2]");
    edit(&space, source, "0x5eed0002", "0x5eed0003");
    watch.says("reloaded `kernel` in");
    assert_eq!(watch.ask(""), "[-3, -3, -3]");

    edit(&space, "project/other.cpp", "1", "2");
    watch.restarts("other.cpp in lib has changed");
}
