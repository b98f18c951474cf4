//! Hands a compiler's command to the build script that is running CMake on Windows, and waits for its answer.
//!
//! `pipe_server.rs` describes the messages. Without an answer, this runs the command itself.

use std::env;
use std::fs::File;
use std::io::{self, Read, Write};
use std::process::{self, Command};
use std::time::Duration;

const PIPE_BUSY: i32 = 231;

fn request() -> Option<String> {
    let mut items = vec![process::id().to_string(), env::current_dir().ok()?.to_str()?.to_owned()];
    for (name, value) in env::vars_os() {
        items.push(format!("{}={}", name.to_str()?, value.to_str()?));
    }
    items.push(String::new());
    for word in env::args_os().skip(1) {
        items.push(word.into_string().ok()?);
    }
    Some(items.join("\0") + "\0")
}

/// Returns what the compiler would have printed, if the work is done.
fn ask() -> Option<Vec<u8>> {
    let (address, request) = (env::var_os("CUDAGEN_SERVER")?, request()?);
    let mut pipe = loop {
        match File::options().read(true).write(true).open(&address) {
            Err(error) if error.raw_os_error() == Some(PIPE_BUSY) => std::thread::sleep(Duration::from_millis(3)),
            opened => break opened.ok()?,
        }
    };
    pipe.write_all(&u32::try_from(request.len()).ok()?.to_le_bytes()).ok()?;
    pipe.write_all(request.as_bytes()).ok()?;
    let mut answer = Vec::new();
    // The pipe's end may be reported as an error.
    let _ = pipe.read_to_end(&mut answer);
    answer.strip_prefix(b"d").map(<[u8]>::to_vec)
}

fn main() -> io::Result<()> {
    if let Some(printed) = ask() {
        return io::stderr().write_all(&printed);
    }
    let mut words = env::args_os().skip(1);
    let status = Command::new(words.next().unwrap_or_default()).args(words).status()?;
    process::exit(status.code().unwrap_or(1))
}
