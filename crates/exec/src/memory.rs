//! Keeps the compilers that run together within the memory that there is.

#[cfg(any(not(windows), test))]
use std::path::Path;
use std::sync::{Condvar, Mutex, PoisonError};

pub struct Memory {
    budget: u64,
    promised: Mutex<u64>,
    freed: Condvar,
    /// This lock is held while waiting, so that small jobs cannot keep overtaking a large one.
    turn: Mutex<()>,
}

pub struct Share<'a>(&'a Memory, u64);

impl Memory {
    pub fn detect() -> Self {
        Self::with(available().map_or(u64::MAX, |bytes| bytes / 10 * 9))
    }

    fn with(budget: u64) -> Self {
        Self { budget: budget.max(1), promised: Mutex::new(0), freed: Condvar::new(), turn: Mutex::new(()) }
    }

    /// Waits until `bytes` fit. A job that needs more than there is, as `u64::MAX` says, runs alone.
    pub fn take(&self, bytes: u64) -> Share<'_> {
        let bytes = bytes.clamp(1, self.budget);
        let _turn = cudagen_base::locked(&self.turn);
        let fits = |promised: &mut u64| *promised <= self.budget - bytes;
        let waited = self.freed.wait_while(cudagen_base::locked(&self.promised), |promised| !fits(promised));
        *waited.unwrap_or_else(PoisonError::into_inner) += bytes;
        Share(self, bytes)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        *cudagen_base::locked(&self.0.promised) -= self.1;
        self.0.freed.notify_all();
    }
}

/// A program gets no more than the page file can back, however much memory is free.
#[cfg(windows)]
fn available() -> Option<u64> {
    use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the pointer is to a live value that states its size.
    (unsafe { GlobalMemoryStatusEx(&raw mut status) } != 0).then(|| status.ullAvailPhys.min(status.ullAvailPageFile))
}

#[cfg(not(windows))]
fn available() -> Option<u64> {
    free(&|path| std::fs::read_to_string(path).unwrap_or_default())
}

/// The least of what Linux has available and what each enclosing cgroup still allows.
#[cfg(any(not(windows), test))]
fn free(read: &dyn Fn(&Path) -> String) -> Option<u64> {
    let number = |text: &str, label: &str| {
        text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse::<u64>().ok()
    };
    let machine = number(&read("/proc/meminfo".as_ref()), "MemAvailable:").map(|kilobytes| kilobytes * 1024);
    let groups = read("/proc/self/cgroup".as_ref());
    let allowed = groups.lines().flat_map(|line| {
        let (top, limit, used, path) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => ("/sys/fs/cgroup", "memory.max", "anon ", path),
            [_, "memory", path] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss ", path),
            _ => return Vec::new(),
        };
        let room = |group: &Path| {
            let folder = Path::new(top).join(group);
            // The page cache is not counted as used, because the kernel gives it up when asked.
            Some(
                number(&read(&folder.join(limit)), "")?
                    .saturating_sub(number(&read(&folder.join("memory.stat")), used).unwrap_or(0)),
            )
        };
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(room).collect()
    });
    allowed.chain(machine).min()
}

/// Has this process's allocator return large buffers to the system, where many jobs would otherwise keep them.
///
/// glibc lets each thread's heap keep as much as its largest buffers took, and every job reads texts of megabytes.
pub(crate) fn bound_own_heap(jobs: usize) {
    // With few jobs, the memory is not worth the system calls.
    if jobs > 4 {
        return_large_buffers();
    }
}

pub fn return_large_buffers() {
    // SAFETY: this only changes a setting, and the allocator locks itself for that.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    let _ = unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10) };
}

/// Returns the heap that finished jobs have freed to the system, since other threads cannot use it.
pub fn trim_own_heap() {
    // SAFETY: this touches only free memory, and the allocator locks itself for that.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    let _ = unsafe { libc::malloc_trim(0) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroups_limit_counts_where_it_is_lower() {
        let with_limit = |limit: &'static str| {
            free(&|path| {
                String::from(match path.to_str().unwrap() {
                    "/proc/meminfo" => "MemTotal: 99 kB\nMemAvailable:   8 kB\n",
                    "/proc/self/cgroup" => "0::/outer/inner\n",
                    "/sys/fs/cgroup/outer/inner/memory.max" => "max\n",
                    "/sys/fs/cgroup/outer/memory.max" => limit,
                    "/sys/fs/cgroup/outer/memory.stat" => "anon 1000\nfile 3000\n",
                    _ => "",
                })
            })
        };
        assert_eq!((with_limit("5000\n"), with_limit("max\n")), (Some(4000), Some(8192)));
    }

    #[test]
    fn a_job_waits_until_its_memory_fits() {
        let memory = Memory::with(10);
        let order = Mutex::new(Vec::new());
        let large = memory.take(6);
        let _small = memory.take(2);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let _share = memory.take(6);
                order.lock().unwrap().push("second starts");
            });
            std::thread::sleep(std::time::Duration::from_millis(20));
            order.lock().unwrap().push("first ends");
            drop(large);
        });
        assert_eq!(*order.lock().unwrap(), ["first ends", "second starts"]);
    }
}
