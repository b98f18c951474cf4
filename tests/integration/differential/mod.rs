//! Random edits, after each of which every kernel must be what plain nvcc makes it, and the host code must act the same.
//!
//! `DIFFERENTIAL_STEPS` is the number of edits for all the modes together, and `DIFFERENTIAL_SEED` picks others.

mod image;
mod observed;
mod program;

use crate::support::{CUDARC, Output, Random, Run, Space, skipped, toolkit};
use observed::Observed;
use program::Choices;
use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

const SHORT_RUN: u64 = 20;
const LONG_RUN: u64 = 150;
/// Keeps the kernels that the host does not launch in a device link.
const KEEP_KERNELS: &str = "-Xnvlink=--ignore-host-info";
const CMAKE_PROJECT: &str = "cmake_minimum_required(VERSION 3.18)\nproject(k CUDA)\nset(CMAKE_CUDA_STANDARD 17)\n\
                             add_library(k STATIC k.cu)\n";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Fatbin,
    Static,
    Cmake,
}

#[derive(Debug)]
struct Mode {
    kind: Kind,
    /// The value of `CUDAGEN_SPLIT`.
    split: &'static str,
    is_relocatable: bool,
    has_lines: bool,
    /// This mode's share of the edits.
    percent: u64,
}

const FATBIN: Mode = Mode { kind: Kind::Fatbin, split: "false", is_relocatable: false, has_lines: false, percent: 20 };
const SPLIT_FATBIN: Mode = Mode { split: "3", percent: 10, ..FATBIN };
const OBJECT: Mode = Mode { kind: Kind::Static, ..FATBIN };
const SPLIT_OBJECT: Mode = Mode { split: "3", percent: 10, ..OBJECT };
const CMAKE_TARGET: Mode = Mode { kind: Kind::Cmake, percent: 10, ..FATBIN };
const RELOCATABLE_OBJECT: Mode = Mode { is_relocatable: true, percent: 15, ..OBJECT };
const FATBIN_WITH_LINES: Mode = Mode { has_lines: true, percent: 10, ..FATBIN };
const SPLIT_RELOCATABLE_OBJECT_WITH_LINES: Mode =
    Mode { split: "3", has_lines: true, percent: 5, ..RELOCATABLE_OBJECT };

/// What happens between an edit and the build that is checked.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Kill,
    Damage,
    SecondBuild,
    None,
}

#[test]
fn no_sequence_of_edits_kills_and_damage_leaves_a_stale_fatbin() {
    FATBIN.run(SHORT_RUN);
}

#[test]
fn no_sequence_of_edits_kills_and_damage_leaves_a_stale_split_fatbin() {
    SPLIT_FATBIN.run(SHORT_RUN);
}

#[test]
fn no_sequence_of_edits_kills_and_damage_leaves_a_stale_object() {
    OBJECT.run(SHORT_RUN);
}

#[test]
fn no_sequence_of_edits_kills_and_damage_leaves_a_stale_split_object() {
    SPLIT_OBJECT.run(SHORT_RUN);
}

#[test]
fn no_sequence_of_edits_kills_and_damage_leaves_a_stale_cmake_target() {
    CMAKE_TARGET.run(SHORT_RUN);
}

#[test]
fn no_sequence_of_edits_kills_and_damage_leaves_a_stale_relocatable_object() {
    RELOCATABLE_OBJECT.run(SHORT_RUN);
}

#[test]
fn no_sequence_of_edits_kills_and_damage_leaves_a_stale_line() {
    FATBIN_WITH_LINES.run(SHORT_RUN);
}

#[test]
#[ignore = "takes many minutes"]
fn a_long_run_of_edits_kills_and_damage_leaves_nothing_stale() {
    for mode in [FATBIN, SPLIT_FATBIN, OBJECT, SPLIT_OBJECT, CMAKE_TARGET] {
        mode.run(LONG_RUN);
    }
}

#[test]
#[ignore = "takes many minutes"]
fn a_long_run_of_edits_leaves_no_stale_relocatable_object() {
    RELOCATABLE_OBJECT.run(LONG_RUN);
}

#[test]
#[ignore = "takes many minutes"]
fn a_long_run_of_edits_leaves_no_stale_line() {
    Mode { split: "3", ..FATBIN_WITH_LINES }.run(LONG_RUN);
}

#[test]
#[ignore = "takes many minutes"]
fn a_long_run_of_edits_leaves_no_stale_line_in_relocatable_code() {
    SPLIT_RELOCATABLE_OBJECT_WITH_LINES.run(LONG_RUN);
}

impl Trouble {
    /// Every run starts with a quiet edit, a kill and damage, whatever its seed.
    const OPENING: [Self; 3] = [Self::None, Self::Kill, Self::Damage];

    fn at(step: u64, random: &mut Random) -> Self {
        let by_chance = [Self::Kill, Self::Damage, Self::SecondBuild].get(random.below(8)).copied();
        Self::OPENING.get(step as usize - 1).copied().or(by_chance).unwrap_or(Self::None)
    }
}

impl Mode {
    /// `all_steps` is the number of edits of which this mode makes its share.
    fn run(&self, all_steps: u64) {
        if !program::has_maxnreg() {
            skipped("edits to `__maxnreg__`, which needs CUDA 12.4");
        }
        let setting = |name, default| std::env::var(name).map_or(default, |text: String| text.parse().unwrap());
        let seed = setting("DIFFERENTIAL_SEED", 1);
        let steps = (setting("DIFFERENTIAL_STEPS", all_steps) * self.percent).div_ceil(100);
        let steps = steps.max(Trouble::OPENING.len() as u64);
        // Each mode gets edits of its own.
        let variant = self.kind as u64 | u64::from(self.is_relocatable) << 2 | u64::from(self.has_lines) << 3;
        let mut random = Random(seed << 16 | variant << 8 | u64::from(self.split.as_bytes()[0]));
        let space = self.project();
        let mut choices = Choices::new();
        let mut narrowed = 0;
        let context = |step| format!("{self:?}, seed {seed}, step {step}");

        write(&space, &choices);
        let first = self.script(&space, "out").succeeds();
        self.observe(&space, "out", &first).assert_equals(&self.plain(&space), &context(0));
        let mut earlier = vec![choices.clone()];
        let mut kills = 0;
        let mut damaged_entries = 0;

        for step in 1..=steps {
            // The first edit is one that must be narrowed, so that even the shortest run compares a patched build.
            if step == 1 {
                choices.edit_one_kernel();
                write(&space, &choices);
            } else if random.below(8) == 0 {
                choices = earlier[random.below(earlier.len())].clone();
                restore(&space, &choices);
            } else {
                choices.edit(&mut random);
                write(&space, &choices);
            }
            earlier.push(choices.clone());

            let mut beside = None;
            match Trouble::at(step, &mut random) {
                Trouble::Kill => {
                    // A build may end before the moment that was chosen. One more edit then gives it work again.
                    for tools in [1 + random.below(6)].into_iter().chain([1; 10]) {
                        if self.kill_a_build(&space, tools) {
                            kills += 1;
                            break;
                        }
                        choices.edit_one_kernel();
                        write(&space, &choices);
                    }
                }
                Trouble::Damage => damaged_entries += damage_cache(&space, &mut random),
                Trouble::SecondBuild => {
                    let mut script = self.script(&space, "beside");
                    beside = Some(std::thread::spawn(move || script.succeeds()));
                }
                Trouble::None => {}
            }
            let output = self.script(&space, "out").succeeds();
            narrowed += u64::from(output.stdout.contains(": compile only"));
            let plain = self.plain(&space);
            self.observe(&space, "out", &output).assert_equals(&plain, &context(step));
            if let Some(beside) = beside {
                let observed = self.observe(&space, "beside", &beside.join().unwrap());
                observed.assert_equals(&plain, &format!("{}, beside", context(step)));
            }
        }
        println!("{:?}, split {}: {narrowed} of {steps} edits compiled only some kernels", self.kind, self.split);
        assert!(kills > 0 && damaged_entries > 0, "{kills} builds were killed, and {damaged_entries} entries damaged");
        assert!(narrowed >= steps.div_ceil(8), "too few edits were compiled apart for this run to show anything");
    }

    fn project(&self) -> Space {
        let module = match self.kind {
            Kind::Fatbin => "sources = ['cuda']",
            Kind::Static => "kind = 'static'\nsources = ['cuda']",
            Kind::Cmake => "kind = 'cmake'\ndir = 'cuda'\ntargets = ['k']",
        };
        let linking =
            if self.is_relocatable { format!("rdc = true\nflags = ['{KEEP_KERNELS}']") } else { String::new() };
        let space = Space::new().package(&format!("[dependencies]\n{CUDARC}\n[@.module.k]\n{module}\n{linking}"), "");
        if self.kind == Kind::Cmake {
            space.write("cuda/CMakeLists.txt", CMAKE_PROJECT);
        }
        space
    }

    fn script(&self, space: &Space, out: &str) -> Command {
        let mut script = space.script(out);
        script.env("CUDAGEN_SPLIT", self.split).env("OPT_LEVEL", "0");
        script.envs(self.has_lines.then_some(("CUDAGEN_DEBUG", "lineinfo")));
        script
    }

    fn plain(&self, space: &Space) -> Observed {
        let result = space.outside("plain.o");
        let mut nvcc = space.command(toolkit().nvcc());
        nvcc.args(["-w", "-std=c++17", "-gencode=arch=compute_90,code=sm_90", "cuda/k.cu", "-o"]).arg(&result);
        nvcc.args(self.has_lines.then_some("-lineinfo")).args(self.is_relocatable.then_some("-rdc=true"));
        if self.kind == Kind::Fatbin {
            nvcc.arg("-fatbin").succeeds();
            return Observed::of_fatbin(&result);
        }
        nvcc.arg("-c").succeeds();
        let mut objects = vec![result];
        if self.is_relocatable {
            let linked = space.outside("plain-link.o");
            let mut nvcc = space.command(toolkit().nvcc());
            nvcc.args(["-dlink", "-gencode=arch=compute_90,code=sm_90", KEEP_KERNELS]).args(&objects);
            nvcc.arg("-o").arg(&linked).succeeds();
            objects.push(linked);
        }
        Observed::of_program(space, &objects, &space.outside("plain-program"))
    }

    fn observe(&self, space: &Space, out: &str, output: &Output) -> Observed {
        if self.kind == Kind::Fatbin {
            return Observed::of_images(space.served(out));
        }
        Observed::of_program(space, &own_archives(&space.outside(out), output), &space.outside("our-program"))
    }

    /// Kills a build once it has been seen to start so many tools. Returns false if it ended first.
    fn kill_a_build(&self, space: &Space, tools: usize) -> bool {
        let scratch = space.outside("out/cudagen/.scratch");
        let folders = || std::fs::read_dir(&scratch).unwrap().map(|entry| entry.unwrap().file_name());
        let mut seen = BTreeSet::from_iter(folders());
        let goal = seen.len() + tools;
        let mut script = self.script(space, "out").stdout(Stdio::null()).spawn().unwrap();
        while seen.len() < goal && script.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(5));
            seen.extend(folders());
        }
        script.kill().unwrap();
        let status = script.wait().unwrap();
        assert!(status.success() || status.signal() == Some(libc::SIGKILL), "the build ended with {status}");
        !status.success()
    }
}

/// The archives below `out` that a build script told Cargo to link, without the toolkit's runtimes.
fn own_archives(out: &Path, output: &Output) -> Vec<PathBuf> {
    let values = |key: &'static str| output.stdout.lines().filter_map(move |line| line.strip_prefix(key));
    let find = |library: &str| {
        let name = library.split_once('=')?.1;
        if name.contains("cudart") || name.contains("cudadevrt") {
            return None;
        }
        let folders = values("cargo::rustc-link-search=native=").map(Path::new);
        let mut files = folders.flat_map(|folder| [folder.join(name), folder.join(format!("lib{name}.a"))]);
        files.find(|file| file.starts_with(out) && file.is_file())
    };
    values("cargo::rustc-link-lib=static").filter_map(find).collect()
}

fn write(space: &Space, choices: &Choices) {
    for (name, text) in choices.files() {
        space.write(name, &text);
    }
}

/// Writes the files with an old date, as an unpacked archive or a restored backup has.
fn restore(space: &Space, choices: &Choices) {
    for (name, text) in choices.files() {
        let file = std::fs::File::options().write(true).open(space.write(name, &text).path(name)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
}

/// Flips a bit in some of the cache's entries, and cuts others short. Returns their number, which includes the first.
fn damage_cache(space: &Space, random: &mut Random) -> usize {
    let mut damaged = 0;
    for entry in glob::glob(&format!("{}/v1/*/*", space.outside("cache").display())).unwrap().flatten() {
        let mut bytes = std::fs::read(&entry).unwrap_or_default();
        if bytes.is_empty() || damaged > 0 && random.below(6) != 0 {
            continue;
        }
        let index = random.below(bytes.len());
        if random.below(2) == 0 {
            bytes[index] ^= 1;
        } else {
            bytes.truncate(index);
        }
        std::fs::write(entry, bytes).unwrap();
        damaged += 1;
    }
    damaged
}
