//! A shared cache and remote execution, against real servers. Each "machine" is a cache folder of its own.

mod cache;
mod execution;
mod faults;
mod proxy;
mod slow;
mod trust;

use crate::support::{Output, Run, Space, provided};
use servers::{Casd, Nginx, Runner};
use std::path::PathBuf;
use std::process::Command;

const CACHE: &str = "CUDAGEN_REMOTE_CACHE";
const WRITE: &str = "CUDAGEN_REMOTE_WRITE";
const EXECUTOR: &str = "CUDAGEN_REMOTE_EXECUTOR";
const TOKEN: &str = "CUDAGEN_REMOTE_TOKEN";
/// With this, even the steps of a small source go to the workers.
const EVERY_STEP: (&str, &str) = ("CUDAGEN_REMOTE_MIN_SECONDS", "0");

const KERNELS: &str = "extern \"C\" __global__ void a(float *p) { *p = sinf(*p); }\n\
                       extern \"C\" __global__ void b(float *p) { *p = 2; }\n\
                       extern \"C\" __global__ void c(float *p) { *p = cosf(*p); }\n\
                       extern \"C\" void run(float *p) { a<<<1, 1>>>(p); }\n";

fn casd_seeing(folders: Vec<PathBuf>) -> Casd {
    Casd::start(provided("TEST_BUILDBOX").as_ref(), &Runner::Sandbox(folders), 2, &[]).unwrap()
}

fn casd() -> Casd {
    casd_seeing(Vec::new())
}

fn nginx(behind: u16) -> Nginx {
    Nginx::start(provided("TEST_NGINX").as_ref(), behind).unwrap()
}

impl Space {
    /// The command as it runs on the machine of this name.
    fn on(&self, machine: &str, mut command: Command) -> Command {
        command
            .env("CUDAGEN_CACHE_DIR", self.outside(machine))
            .env("CUDAGEN_EXPLAIN", "1")
            .env("NO_PROXY", "127.0.0.1");
        command.env("CUDAGEN_EXECUTABLE", env!("CARGO_BIN_EXE_cargo-cudagen"));
        command
    }

    /// Compiles `k.cu` into a fatbin that is named after the machine.
    fn compile_on(&self, machine: &str) -> Command {
        self.on(machine, self.cudagen(&format!("compile k.cu -o {machine}.fatbin")))
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn remote_counts(&self, machine: &str) -> serde_json::Value {
        self.on(machine, self.cudagen("cache stats --json")).succeeds().json()["remote"].take()
    }
}

impl Output {
    fn lines(&self) -> impl Iterator<Item = &str> {
        self.stdout.lines().chain(self.stderr.lines())
    }

    /// The steps that this machine ran, apart from those that it always runs.
    fn local_steps(&self) -> Vec<&str> {
        let is_cheap =
            |line: &&str| ["preprocess", "read the headers", ": bundle"].iter().any(|word| line.contains(word));
        self.lines().filter(|line| line.ends_with(" MiB") && !is_cheap(line)).collect()
    }

    fn count(&self, text: &str) -> usize {
        self.lines().filter(|line| line.contains(text)).count()
    }
}
