//! Notices that a disk filled up while a tool ran.
//!
//! NVIDIA's compilers ignore a failed write and report success, and what they leave may look whole: nvcc puts half a
//! cubin into a valid object, and a text loses its middle if another job frees some space. So nothing is trusted
//! that was written while its disk was nearly full.

use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// The time between two looks at the disk.
const INTERVAL: Duration = Duration::from_millis(20);
/// A disk with less room than this could fill up and be freed again between two looks.
const MARGIN_MIB: u64 = 8;

/// Runs `work`, and fails if the disk of one of the folders was nearly full at any time meanwhile.
pub fn watch<T>(folders: &[&Path], work: impl FnOnce() -> Result<T>) -> Result<T> {
    let is_nearly_full = |folder: &&&Path| free_bytes(folder).is_some_and(|bytes| bytes < MARGIN_MIB << 20);
    let (running, ended) = mpsc::channel::<()>();
    let look_until_the_end = move || {
        loop {
            let is_running = ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout);
            let full = folders.iter().find(is_nearly_full);
            if full.is_some() || !is_running {
                return full;
            }
        }
    };
    std::thread::scope(|scope| {
        let watcher = scope.spawn(look_until_the_end);
        let outcome = work();
        drop(running);
        match watcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
            None => outcome,
            Some(folder) => {
                let summary =
                    format!("the disk of {} is full: it had less than {MARGIN_MIB} MiB free", folder.display());
                Err(Error::new(ErrorKind::Io, summary).fix("free some disk space, and build again"))
            }
        }
    })
}

/// Fails unless a file in this folder can grow past `length`. Free space does not show a quota or a limit on file sizes.
pub(crate) fn check_growth(folder: &Path, length: u64) -> Result<()> {
    let attempt = || {
        let mut file = tempfile::tempfile_in(folder)?;
        file.seek(SeekFrom::Start(length))?;
        file.write_all(&[1])
    };
    attempt().map_err(|error| files::failed("write more in", folder, error))
}

/// Returns `None` where the file system does not say.
#[cfg(unix)]
#[allow(clippy::useless_conversion, reason = "the fields are narrower on some platforms")]
fn free_bytes(folder: &Path) -> Option<u64> {
    use std::os::unix::ffi::OsStrExt;
    let path = std::ffi::CString::new(folder.as_os_str().as_bytes()).ok()?;
    // SAFETY: all zeros are a valid `statvfs`.
    let mut disk = unsafe { std::mem::zeroed::<libc::statvfs>() };
    // SAFETY: both pointers are to live values, and the path ends in a zero.
    if unsafe { libc::statvfs(path.as_ptr(), &mut disk) } != 0 || disk.f_blocks == 0 {
        return None;
    }
    // SAFETY: this call has no conditions.
    let may_use_reserve = unsafe { libc::geteuid() } == 0;
    let blocks = if may_use_reserve { disk.f_bfree } else { disk.f_bavail };
    Some(u64::from(blocks).saturating_mul(u64::from(disk.f_frsize)))
}

#[cfg(windows)]
fn free_bytes(folder: &Path) -> Option<u64> {
    use std::ptr::null_mut;
    use windows_sys::Win32::Storage::FileSystem::GetDiskFreeSpaceExW;
    let path = cudagen_base::windows::wide(folder);
    let mut free = 0;
    // SAFETY: the path ends in a zero, and the other pointers are to a live value or optional.
    (unsafe { GetDiskFreeSpaceExW(path.as_ptr(), &raw mut free, null_mut(), null_mut()) } != 0).then_some(free)
}
