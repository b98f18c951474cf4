//! Keeps tools in a process group whose leader ends them all when this process ends.

use cudagen_base::error::Result;
use cudagen_base::process::{self, Finished};
use cudagen_base::script_lock;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::OnceLock;

/// Killing only nvcc would leave nvcc's own children running.
const KILL: &str = "read line; kill -9 0";
/// On SIGTERM, Make and Ninja delete their half-written targets, and Ninja stops its commands, which have groups of
/// their own. Descriptor 1 reads the tool's output, which ends once the tool and its commands have.
const TERMINATE: &str = "read line; trap '' TERM; kill -TERM 0; (sleep 5; kill -9 0) & cat <&1 >/dev/null; kill -9 0";

/// A shell that leads a new process group. Its input closes when this process ends, however that happens.
fn leader(script: &str) -> Command {
    let mut leader = Command::new("/bin/sh");
    leader.args(["-c", script]).process_group(0).current_dir("/");
    leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    leader
}

pub fn run(command: &mut Command) -> Result<(Finished, u64)> {
    static LEADER: OnceLock<Option<Child>> = OnceLock::new();
    if let Some(leader) = LEADER.get_or_init(|| leader(KILL).spawn().ok()) {
        command.process_group(leader.id() as libc::pid_t);
    }
    let finish = |mut child: Child| {
        let output = child.stdout.take();
        let errors = child.stderr.take();
        collect(&child, output, errors)
    };
    let spawned = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    spawned.and_then(finish).map_err(|error| process::not_started(command, error))
}

/// Runs Make or Ninja. If this process ends first, the tool gets time to clean up, and the next script waits for that.
pub fn run_build_tool(command: &mut Command) -> Result<Finished> {
    let mut attempt = || {
        let (output, output_end) = io::pipe()?;
        let (errors, errors_end) = io::pipe()?;
        let mut leader = patient_leader(&output, &errors)?;
        let spawned = command.process_group(leader.id() as libc::pid_t).stdout(output_end).stderr(errors_end).spawn();
        // The pipes would never end while the command holds their other ends.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let collected = spawned.and_then(|child| collect(&child, Some(output), Some(errors)));
        // This closes the leader's input, so that it ends whatever the tool has left running.
        leader.wait()?;
        collected.map(|(finished, _)| finished)
    };
    attempt().map_err(|error| process::not_started(command, error))
}

/// The leader keeps the tool's pipes open, because Make reports each file before it deletes it, and would die of that.
fn patient_leader(output: &PipeReader, errors: &PipeReader) -> io::Result<Child> {
    let mut leader = leader(TERMINATE);
    leader.stdout(output.try_clone()?).stderr(errors.try_clone()?);
    if let Some(lock) = script_lock::held() {
        // SAFETY: between `fork` and `exec` this makes one system call, which lets the shell inherit the lock.
        unsafe {
            leader.pre_exec(move || match libc::fcntl(lock.as_raw_fd(), libc::F_SETFD, 0) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            })
        };
    }
    leader.spawn()
}

/// Reads all that a child prints, and waits for it. The number is its peak of memory in bytes.
fn collect(child: &Child, output: Option<impl Read + Send>, errors: Option<impl Read>) -> io::Result<(Finished, u64)> {
    let (stdout, stderr) = std::thread::scope(|scope| {
        let reader = scope.spawn(|| read_all(output));
        let stderr = read_all(errors);
        (reader.join().unwrap_or_default(), stderr)
    });
    let mut status = 0;
    // SAFETY: all zeros are a valid `rusage`.
    let mut usage = unsafe { std::mem::zeroed::<libc::rusage>() };
    // SAFETY: both pointers are to live values, and nothing else waits for this child.
    while unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok((Finished { status: ExitStatus::from_raw(status), stdout, stderr }, usage.ru_maxrss as u64 * 1024))
}

fn read_all(pipe: Option<impl Read>) -> String {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        let _ = pipe.read_to_end(&mut bytes);
    }
    cudagen_base::files::text(bytes)
}

/// Waits for a process that is no child of this one. Its parent may collect it late, so a zombie counts as ended.
pub fn wait_for_end(process: u32) {
    let status = format!("/proc/{process}/status");
    while std::fs::read_to_string(&status).is_ok_and(|text| !text.contains("State:\tZ")) {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
