//! Builds that meet a full disk, a signal or the loss of Cargo, and the builds that follow them.

use crate::support::{Run, Space, cmakes, machine_code, skipped};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

/// Its PTX is short, and its cubin has 8 MB.
const LARGE_CUBIN: &str = "__device__ int table[2000000] = {1};\n__global__ void k(int *p) { *p = table[*p]; }\n";

/// Runs the command in a shell, after a line that prepares its surroundings.
fn after(mut shell: Command, preparation: &str, words: &str) -> Command {
    shell.args(["-c", &format!("{preparation} && exec \"$0\" {words}"), env!("CARGO_BIN_EXE_cargo-cudagen")]);
    shell
}

/// A write past 4 MiB then fails as it does on a full disk or over a quota.
fn with_short_files(space: &Space, words: &str) -> Command {
    after(space.command("bash"), "trap '' XFSZ && ulimit -f 4096", words)
}

fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let mut looks = (0..6000).inspect(|_| std::thread::sleep(Duration::from_millis(20)));
    assert!(looks.any(|_| condition()), "it never happened that {what}");
}

#[test]
fn half_a_cubin_is_neither_used_nor_cached() {
    let space = Space::new();
    space.write("k.cu", LARGE_CUBIN);
    // The flag leaves the source to plain nvcc, which wraps the half in a valid fatbin.
    for words in ["compile k.cu -o k.fatbin", "compile k.cu -o k.fatbin -- --keep-device-functions"] {
        with_short_files(&space, words).fails().says(&["incomplete", "fix: check that the disk is not full"]);
        assert!(!space.path("k.fatbin").exists());
        space.cudagen(words).succeeds();
        assert!(machine_code(&space.path("k.fatbin")).contains_key("_Z1kPi"));
        std::fs::remove_file(space.path("k.fatbin")).unwrap();
    }
}

#[test]
fn half_of_the_lowered_c_is_neither_used_nor_cached() {
    let space = Space::new();
    // The instances have 5 MB of lowered C, of which the optimiser leaves nothing.
    let comment = format!("if (zero) asm volatile(\"// {}\");", "x".repeat(50_000));
    let functions = format!("template <int N> __device__ void f(int zero) {{ {comment} f<N - 1>(zero); }}");
    let rest = "template <> __device__ void f<0>(int) {}\n__global__ void k() { f<100>(0); }";
    space.write("k.cu", &format!("{functions}\n{rest}\n"));
    let words = "compile k.cu -o k.fatbin";
    with_short_files(&space, words).fails().says(&[".gpu incomplete"]);
    space.cudagen(words).env("CUDAGEN_EXPLAIN", "1").succeeds().says(&["compile the whole file"]);
}

#[test]
fn a_disk_that_fills_up_is_an_error_that_says_so() {
    let space = Space::new();
    let private = || {
        let mut unshare = space.command("unshare");
        unshare.args(["-rm", "sh"]);
        unshare
    };
    if !private().args(["-c", "true"]).status().unwrap().success() {
        return skipped("a full disk, because this system does not allow `unshare -rm`");
    }
    space.write("k.cu", &LARGE_CUBIN.replace("2000000", "4000000")).write("small/empty", "");
    let words = "compile k.cu -o small/k.fatbin";
    let full = after(private(), "mount -t tmpfs -o size=12m tmpfs small", words).fails();
    full.says(&["is full", "fix: free some disk space"]);
    space.cudagen(words).succeeds();
    assert!(machine_code(&space.path("small/k.fatbin")).contains_key("_Z1kPi"));
}

/// The table lies outside the build tree, so only the build tool knows that it is half written.
const PROJECT: &str = "cmake_minimum_required(VERSION 3.18)\nproject(k C)\n\
    set(table ${CMAKE_SOURCE_DIR}/../table.txt)\n\
    add_custom_command(OUTPUT ${table} COMMAND sh ${CMAKE_SOURCE_DIR}/table.sh > ${table} DEPENDS table.sh)\n\
    add_library(k k.c ${table})\n";
const TABLE: &str =
    "echo first\nif [ -p \"$HALFWAY\" ]; then echo $$ > \"$HALFWAY\"; exec sleep 600; fi\necho second\n";

#[test]
fn a_signal_leaves_no_half_written_file_in_use_and_no_command_running() {
    let space = Space::new();
    let cmake = cmakes().pop().unwrap().0;
    space.write("native/CMakeLists.txt", PROJECT).write("native/table.sh", TABLE).write("native/k.c", "int k;");
    space.command("mkfifo").arg("../halfway").succeeds();
    // Ctrl-C reaches the script's whole group, and the other signals the script alone.
    for (generator, signal) in
        [("Unix Makefiles", libc::SIGINT), ("Unix Makefiles", libc::SIGKILL), ("Ninja", libc::SIGTERM)]
    {
        space.manifest(&format!(
            "[@.module.k]\nkind = 'cmake'\ndir = 'native'\ntargets = ['k']\nbind = false\ngenerator = '{generator}'"
        ));
        let script = || {
            let mut script = space.script(&format!("out-{signal}"));
            script.env("CMAKE", &cmake);
            script
        };
        let mut first = script();
        first.env("HALFWAY", space.outside("halfway")).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        // SAFETY: this makes one system call. A shell has its background jobs ignore Ctrl-C.
        unsafe { first.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
        let mut first = first.spawn().unwrap();
        let command = space.command("timeout").args(["300", "cat", "../halfway"]).succeeds().stdout;
        let id = i32::try_from(first.id()).unwrap();
        // SAFETY: the id is that of a child which has not been waited for, and which leads its own group.
        unsafe { libc::kill(if signal == libc::SIGINT { -id } else { id }, signal) };
        first.wait().unwrap();

        script().succeeds();
        assert_eq!(space.read("table.txt"), "first\nsecond\n", "{generator} after signal {signal}");
        let state = std::fs::read_to_string(format!("/proc/{}/stat", command.trim())).unwrap_or_default();
        assert!(!state.contains("(sleep) S"), "a command of {generator} outlived signal {signal}");
        std::fs::remove_file(space.path("table.txt")).unwrap();
    }
}

#[test]
fn a_script_ends_with_cargo_and_waits_for_one_that_still_writes() {
    let space = Space::new();
    space.manifest("[@.module.k]\nkind = 'static'\nsources = ['k.c']\nbind = false");
    // The preprocessor stays in the pipe for as long as a writer has it open.
    space.write("k.c", "#include \"pipe\"\n").command("mkfifo").arg("pipe").succeeds();
    let mut orphan = space.script("out").stdout(Stdio::piped()).spawn().unwrap();
    let writer = File::options().write(true).open(space.path("pipe")).unwrap();
    drop(orphan.stdout.take());
    assert_eq!(orphan.wait().unwrap().code(), Some(1));
    drop(writer);

    let folder = File::open(space.outside("out/cudagen")).unwrap();
    // SAFETY: the descriptor is open.
    assert_eq!(unsafe { libc::flock(folder.as_raw_fd(), libc::LOCK_EX) }, 0);
    let mut next = space.write("k.c", "int k;").script("out").stdout(Stdio::null()).spawn().unwrap();
    let is_waiting = |line: &str| line.contains("->") && line.contains(&format!(" {} ", next.id()));
    wait_until("the script waited", || std::fs::read_to_string("/proc/locks").unwrap().lines().any(is_waiting));
    assert!(!space.outside("out/cudagen/k.rs").exists());
    drop(folder);
    assert!(next.wait().unwrap().success() && space.outside("out/cudagen/k.rs").exists());
}
