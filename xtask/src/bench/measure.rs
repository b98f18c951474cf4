//! The time and the memory that a command takes.

use anyhow::{Context, Result, ensure};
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
}

pub fn own_usage(command: Cmd) -> Result<Usage> {
    let start = Instant::now();
    let mut peak_kibibytes = 0;
    let mut child = Command::from(command).stdout(Stdio::null()).spawn()?;
    let read = |file: &str| std::fs::read_to_string(format!("/proc/{}/{file}", child.id()));
    // A process that has ended keeps its times in `/proc` until it is waited for, but not its peak memory.
    let ticks = loop {
        let status = read("status")?;
        // Some sandboxes show no peak, and there the greatest sample has to do.
        for line in status.lines().filter(|line| line.starts_with("VmHWM:") || line.starts_with("VmRSS:")) {
            peak_kibibytes = peak_kibibytes.max(line.split_whitespace().nth(1).unwrap_or_default().parse()?);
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
    })
}
