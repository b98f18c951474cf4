//! Talks to a program that runs under `cargo cudagen watch`. The integration tests use this too.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

/// A build may have to wait for others.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Watched {
    pub child: Child,
    lines: Receiver<String>,
    /// All that the command and the program have printed so far.
    pub transcript: String,
}

impl Watched {
    pub fn start(mut command: Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let child = command.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(reader).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { child, lines, transcript: String::new() }
    }

    /// The rest of the next line that starts so.
    #[track_caller]
    pub fn next(&mut self, start: &str) -> String {
        loop {
            let Ok(line) = self.lines.recv_timeout(PATIENCE) else {
                panic!("no {start:?} came after:\n{}", self.transcript)
            };
            self.transcript += &format!("{line}\n");
            if let Some(rest) = line.strip_prefix(start) {
                return rest.to_owned();
            }
            assert!(!line.starts_with("watch: the program has ended"), "no {start:?} came in:\n{}", self.transcript);
        }
    }

    /// The command's next line, which must start so.
    #[track_caller]
    pub fn says(&mut self, start: &str) -> String {
        let line = self.next("watch: ");
        assert!(line.starts_with(start), "expected {start:?} at the end of:\n{}", self.transcript);
        line
    }

    #[track_caller]
    pub fn restarts(&mut self, reason: &str) {
        self.says(&format!("restarting, because {reason}"));
        self.says("running ");
    }

    /// Gives the program a line, and returns its answer, which starts with `= `.
    #[track_caller]
    pub fn ask(&mut self, line: &str) -> String {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
        self.next("= ")
    }

    pub fn stop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            Command::new("sh").arg("-c").arg(format!("kill {}", self.child.id())).status().unwrap();
            self.child.wait().unwrap();
        }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.stop();
    }
}
