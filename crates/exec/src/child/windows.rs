//! Keeps each tool in a job object, which Windows ends with all its processes when this process ends.

use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_base::process::{self, Finished};
use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::ptr::{null, null_mut};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION as Limits, JobObjectExtendedLimitInformation, QueryInformationJobObject,
    SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_SUSPENDED, INFINITE, OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject,
};

#[link(name = "ntdll")]
unsafe extern "system" {
    /// The standard library keeps the handle of a child's thread to itself, so the whole process is resumed.
    fn NtResumeProcess(process: HANDLE) -> i32;
}

/// A job object with one child and all that it starts.
pub struct Confined {
    job: OwnedHandle,
}

impl Confined {
    /// The child starts suspended, so that it can start nothing outside the job.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        // SAFETY: both arguments are optional.
        let confined = Self { job: owned(unsafe { CreateJobObjectW(null(), null()) })? };
        confined.set_flags(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?;
        let mut child = command.creation_flags(CREATE_SUSPENDED).spawn()?;
        // SAFETY: both handles are open.
        let is_running = unsafe {
            AssignProcessToJobObject(confined.job.as_raw_handle(), child.as_raw_handle()) != 0
                && NtResumeProcess(child.as_raw_handle()) >= 0
        };
        if !is_running {
            let error = io::Error::last_os_error();
            child.kill()?;
            return Err(error);
        }
        Ok((confined, child))
    }

    /// Lets live what a finished child has left running, and returns the peak of memory of its largest process.
    ///
    /// cl.exe starts one server for debug information, on which the compilers of other jobs then rely.
    pub fn release(self) -> u64 {
        let mut limits = Limits::default();
        let (job, class) = (self.job.as_raw_handle(), JobObjectExtendedLimitInformation);
        // SAFETY: the handle is open, and the buffer has the stated size.
        unsafe {
            QueryInformationJobObject(job, class, (&raw mut limits).cast(), size_of::<Limits>() as u32, null_mut())
        };
        let _ = self.set_flags(0);
        limits.PeakProcessMemoryUsed as u64
    }

    fn set_flags(&self, flags: u32) -> io::Result<()> {
        let mut limits = Limits::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let (job, class) = (self.job.as_raw_handle(), JobObjectExtendedLimitInformation);
        // SAFETY: the handle is open, and the buffer has the stated size.
        match unsafe { SetInformationJobObject(job, class, (&raw const limits).cast(), size_of::<Limits>() as u32) } {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: the callers have just opened the handle, or failed to.
    unsafe { HandleOrNull::from_raw_handle(handle) }.try_into().map_err(|_| io::Error::last_os_error())
}

pub fn run(command: &mut Command) -> Result<(Finished, u64)> {
    let mut attempt = || {
        let (confined, child) = Confined::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let output = child.wait_with_output()?;
        let (stdout, stderr) = (files::text(output.stdout), files::text(output.stderr));
        Ok((Finished { status: output.status, stdout, stderr }, confined.release()))
    };
    attempt().map_err(|error| process::not_started(command, error))
}

/// If this process ends first, the tool cannot clean up. The next build then knows that this one was cut off.
pub fn run_build_tool(command: &mut Command) -> Result<Finished> {
    Ok(run(command)?.0)
}

/// Waits for a process that is no child of this one.
pub fn wait_for_end(process: u32) {
    // SAFETY: a number that is no process's gives no handle.
    if let Ok(handle) = owned(unsafe { OpenProcess(PROCESS_SYNCHRONIZE, 0, process) }) {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(handle.as_raw_handle(), INFINITE) };
    }
}
