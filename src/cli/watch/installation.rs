//! Puts the agent where a program finds it before the real driver.

use super::protocol::REAL_DRIVER;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::{files, process};
use cudagen_config::toolchain::driver::DriverLibrary;
use cudagen_link::driver_stub::DRIVER;
use std::path::{Path, PathBuf};

macro_rules! sources {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("agent/", $name)))),*] };
}

const SOURCES: &[(&str, &str)] =
    sources!("mod.rs", "code.rs", "driver.rs", "hooks.rs", "connection.rs", "protocol.rs", "state.rs");
const AGENT: &str = "libcudagen_agent.so";

/// Fills a folder for the program's `LD_LIBRARY_PATH`. It stays empty on a machine with no driver.
pub(super) fn install(env: &Environment, target_folder: &Path, folder: &Path) -> Result<()> {
    files::create_dir(folder)?;
    let Some(driver) = DriverLibrary::open(env).and_then(|driver| file_at(driver.address()?)) else { return Ok(()) };
    let agent = compile(env, target_folder)?;
    files::link(&env.absolute(driver), &folder.join(REAL_DRIVER))?;
    // cudarc asks for the name without a number first.
    [DRIVER, "libcuda.so"].iter().try_for_each(|name| files::link(&agent, &folder.join(name)))
}

/// Whether a process has reached the driver by another way, as by its whole path.
pub(super) fn is_bypassed(process: u32) -> bool {
    let maps = files::read_text(format!("/proc/{process}/maps").as_ref()).unwrap_or_default();
    maps.contains("/libcuda.so") && !maps.contains(AGENT)
}

fn file_at(address: *const libc::c_void) -> Option<PathBuf> {
    // SAFETY: all zeros are a valid `Dl_info`, and the name that it gets ends in a zero.
    unsafe {
        let mut place = std::mem::zeroed::<libc::Dl_info>();
        (libc::dladdr(address, &raw mut place) != 0)
            .then(|| std::ffi::CStr::from_ptr(place.dli_fname))?
            .to_str()
            .ok()
            .map(PathBuf::from)
    }
}

fn compile(env: &Environment, target_folder: &Path) -> Result<PathBuf> {
    let folder =
        target_folder.join("cudagen-watch").join(&files::content_hash(format!("{SOURCES:?}").as_bytes())[..16]);
    let agent = folder.join(AGENT);
    if agent.is_file() {
        return Ok(agent);
    }
    let scratch = files::temporary_dir(&folder)?;
    for (name, text) in SOURCES.iter().chain(&[("empty.rs", "")]) {
        files::write(&scratch.path().join(name), text)?;
    }
    let rustc = |source: &str, name: &str, soname: &str, needed: Option<&Path>| {
        let mut command = env.command(env.raw("RUSTC").unwrap_or("rustc".as_ref()));
        command.args([
            "--edition=2024",
            "--crate-type=cdylib",
            "--cap-lints=allow",
            "-Copt-level=1",
            "-Cstrip=debuginfo",
        ]);
        command.arg(format!("-Clink-arg=-Wl,-soname,{soname},--no-as-needed"));
        command.args(needed.map(|path| format!("-Clink-arg={}", path.display())));
        let output = scratch.path().join(name);
        command.arg("-o").arg(&output).arg(scratch.path().join(source));
        process::succeed(&mut command, "rustc could not compile the library that reloads kernels").map(|_| output)
    };
    // Linking to the real driver would record the name that the agent has itself.
    let placeholder = rustc("empty.rs", REAL_DRIVER, REAL_DRIVER, None)?;
    let built = rustc("mod.rs", AGENT, DRIVER, Some(&placeholder))?;
    std::fs::rename(built, &agent).map_err(|error| files::failed("write", &agent, error))?;
    Ok(agent)
}
