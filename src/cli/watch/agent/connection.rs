//! The connection to the command, and the images that it has built.

use super::protocol::{FAILED, IMAGES, Plan, REFUSED, TAKEN, VARIABLE, Wire, socket_in};
use super::{code, state};
use std::io::{self, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

struct Link {
    to_command: Mutex<UnixStream>,
    images: PathBuf,
    names: Vec<String>,
}

/// It is `None` in a process that has outlived the command.
static LINK: LazyLock<Option<Link>> = LazyLock::new(|| connect().ok());

/// The first plan is taken here, so that no launch comes before it.
#[allow(clippy::disallowed_methods)]
fn connect() -> io::Result<Link> {
    let folder = PathBuf::from(std::env::var_os(VARIABLE).ok_or(io::ErrorKind::NotFound)?);
    let mut stream = UnixStream::connect(socket_in(&std::fs::File::open(&folder)?))?;
    let mut from_command = BufReader::new(stream.try_clone()?);
    stream.write_all(answer(Plan::receive(&mut from_command)?).as_bytes())?;
    std::thread::Builder::new().name("cudagen-watch".into()).spawn(move || {
        while let Ok(plan) = Plan::receive(&mut from_command) {
            send(&answer(plan));
            code::unload_retired();
        }
    })?;
    let images = folder.join(IMAGES);
    let names = images.read_dir()?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    Ok(Link { to_command: Mutex::new(stream), images, names })
}

fn answer(plan: Plan) -> String {
    match state::take(plan) {
        Ok(()) => format!("{TAKEN}\n"),
        Err(reason) => format!("{REFUSED}{reason}\n"),
    }
}

fn send(line: &str) {
    if let Some(link) = &*LINK {
        let _ = state::locked(&link.to_command).write_all(line.as_bytes());
    }
}

/// Has the command start the program again.
pub fn report_failure(reason: &str) {
    send(&format!("{FAILED}{reason}\n"));
}

/// The command's name for an image that is about to be loaded. It has none for those of other libraries.
///
/// # Safety
/// The pointer must be to an image in one of the forms that the driver takes.
pub unsafe fn name_of(mut image: *const u8) -> Option<String> {
    const WRAPPER: u32 = 0x4662_43b1;
    const FATBIN: u32 = 0xba55_ed50;
    let link = LINK.as_ref()?;
    // SAFETY: every form has four bytes. A wrapper points to its fatbin, whose header ends with the size of the rest.
    let bytes = unsafe {
        if image.cast::<u32>().read_unaligned() == WRAPPER {
            image = image.add(8).cast::<*const u8>().read_unaligned();
        }
        if image.is_null() || image.cast::<u32>().read_unaligned() != FATBIN {
            return None;
        }
        std::slice::from_raw_parts(image, 16 + image.add(8).cast::<usize>().read_unaligned())
    };
    let size = format!("{}-", bytes.len());
    let is_it =
        |name: &&String| name.starts_with(&size) && std::fs::read(link.images.join(name)).is_ok_and(|own| own == bytes);
    link.names.iter().find(is_it).cloned()
}
