//! The time and the memory that a command takes.

use anyhow::{Context, Result, ensure};
use std::collections::HashMap;
use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use xshell::Cmd;

/// The unit of the times in `/proc`, which Linux fixes for programs.
const TICKS_PER_SECOND: f64 = 100.0;
const LINES_OF_A_FAILURE: usize = 40;

pub fn seconds(command: Cmd) -> Result<f64> {
    Ok(seconds_and_output(command)?.0)
}

pub fn seconds_and_output(command: Cmd) -> Result<(f64, String)> {
    let line = command.to_string();
    let start = Instant::now();
    let output = command.ignore_status().output()?;
    let seconds = start.elapsed().as_secs_f64();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let lines = Vec::from_iter(text.lines());
    let end = &lines[lines.len().saturating_sub(LINES_OF_A_FAILURE)..];
    ensure!(output.status.success(), "`{line}` failed:\n{}", end.join("\n"));
    Ok((seconds, text))
}

/// What one process used. The times are in seconds.
pub struct Usage {
    pub wall: f64,
    pub own: f64,
    pub children: f64,
    /// The process's own peak, without its children's.
    pub peak_mebibytes: u64,
    /// The sum of the peaks of its children that talk to servers.
    pub mebibytes_of_helpers: u64,
}

impl Usage {
    pub fn cpu(&self) -> f64 {
        self.own + self.children
    }
}

/// Some sandboxes show no peak, and there the greatest sample has to do.
fn kibibytes_in(status: &str) -> u64 {
    let sizes = status.lines().filter(|line| line.starts_with("VmHWM:") || line.starts_with("VmRSS:"));
    sizes.filter_map(|line| line.split_whitespace().nth(1)?.parse().ok()).max().unwrap_or(0)
}

fn note_helpers(parent: u32, peaks: &mut HashMap<OsString, u64>) {
    for process in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let status = std::fs::read_to_string(process.path().join("status")).unwrap_or_default();
        if status.starts_with("Name:\tcargo-cudagen") && status.contains(&format!("\nPPid:\t{parent}\n")) {
            let peak = peaks.entry(process.file_name()).or_default();
            *peak = kibibytes_in(&status).max(*peak);
        }
    }
}

pub fn own_usage(command: Cmd) -> Result<Usage> {
    let start = Instant::now();
    let mut peak_kibibytes = 0;
    let mut of_helpers = HashMap::new();
    let mut last_survey = start;
    let mut child = Command::from(command).stdout(Stdio::null()).spawn()?;
    let read = |file: &str| std::fs::read_to_string(format!("/proc/{}/{file}", child.id()));
    // A process that has ended keeps its times in `/proc` until it is waited for, but not its peak memory.
    let ticks = loop {
        peak_kibibytes = peak_kibibytes.max(kibibytes_in(&read("status")?));
        if last_survey.elapsed() > Duration::from_millis(500) {
            note_helpers(child.id(), &mut of_helpers);
            last_survey = Instant::now();
        }
        let stat = read("stat")?;
        let (_, after_name) = stat.rsplit_once(") ").context("`/proc` has an unknown form")?;
        if after_name.starts_with('Z') {
            break after_name.split(' ').skip(11).take(4).map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        }
        std::thread::sleep(Duration::from_millis(10));
    };
    ensure!(child.wait()?.success(), "the build script failed");
    Ok(Usage {
        wall: start.elapsed().as_secs_f64(),
        own: (ticks[0] + ticks[1]) / TICKS_PER_SECOND,
        children: (ticks[2] + ticks[3]) / TICKS_PER_SECOND,
        peak_mebibytes: peak_kibibytes / 1024,
        mebibytes_of_helpers: of_helpers.values().sum::<u64>() / 1024,
    })
}
