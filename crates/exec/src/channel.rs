//! A connection between two processes of one user on this machine: a Unix socket, or on Windows a named pipe.

pub use platform::{Listener, Stream, connect, is_open};

#[cfg(unix)]
mod platform {
    use cudagen_base::files;
    use std::io::{self, Read};
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::net::UnixListener;
    use std::path::{Path, PathBuf};

    pub type Stream = std::os::unix::net::UnixStream;

    pub struct Listener {
        folder: tempfile::TempDir,
        socket: UnixListener,
    }

    impl Listener {
        /// A socket's path must be short, which that of the cache or of `TMPDIR` need not be.
        pub fn open() -> io::Result<Self> {
            let mut builder = tempfile::Builder::new();
            let private = builder.prefix(files::TEMPORARY_PREFIX).permissions(PermissionsExt::from_mode(0o700));
            let folder = private.tempdir_in("/tmp")?;
            Ok(Self { socket: UnixListener::bind(folder.path().join("socket"))?, folder })
        }

        pub fn address(&self) -> PathBuf {
            self.folder.path().join("socket")
        }

        pub fn accept(&self) -> io::Result<Stream> {
            Ok(self.socket.accept()?.0)
        }

        /// Removes what would otherwise outlast the process.
        pub fn close(&self) {
            let _ = files::remove_dir(self.folder.path());
        }
    }

    pub fn connect(address: &Path) -> io::Result<Stream> {
        Stream::connect(address)
    }

    /// Whether the other end, which must have nothing more to send, is still there.
    pub fn is_open(mut stream: &Stream) -> bool {
        static ASKING: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _alone = cudagen_base::locked(&ASKING);
        let read = stream.set_nonblocking(true).and_then(|()| stream.read(&mut [0]));
        stream.set_nonblocking(false).is_ok() && read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

#[cfg(windows)]
mod platform {
    use cudagen_base::{locked, windows};
    use std::fs::File;
    use std::hash::{BuildHasher, RandomState};
    use std::io;
    use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle};
    use std::path::{Path, PathBuf};
    use std::ptr::{null, null_mut};
    use std::sync::Mutex;
    use windows_sys::Win32::Foundation::{ERROR_PIPE_BUSY, ERROR_PIPE_CONNECTED};
    use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_FIRST_PIPE_INSTANCE, PIPE_ACCESS_DUPLEX};
    use windows_sys::Win32::System::Pipes::{
        ConnectNamedPipe, CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES, PeekNamedPipe,
    };

    const BUFFER: u32 = 1 << 16;

    pub type Stream = File;

    pub struct Listener {
        address: PathBuf,
        /// The instance that the next client gets. There always is one, or a client would take the server for gone.
        next: Mutex<File>,
    }

    /// By default, only the owner and the administrators may write to a pipe.
    fn instance(address: &Path, flags: u32) -> io::Result<File> {
        let (name, access, mode) = (windows::wide(address), PIPE_ACCESS_DUPLEX | flags, PIPE_REJECT_REMOTE_CLIENTS);
        // SAFETY: the name ends in a zero, and the handle is new.
        let handle = unsafe {
            let pipe =
                CreateNamedPipeW(name.as_ptr(), access, mode, PIPE_UNLIMITED_INSTANCES, BUFFER, BUFFER, 0, null());
            HandleOrInvalid::from_raw_handle(pipe)
        };
        OwnedHandle::try_from(handle).map(File::from).map_err(|_| io::Error::last_os_error())
    }

    impl Listener {
        pub fn open() -> io::Result<Self> {
            let address = PathBuf::from(format!(r"\\.\pipe\cudagen-{:x}", RandomState::new().hash_one(())));
            Ok(Self { next: Mutex::new(instance(&address, FILE_FLAG_FIRST_PIPE_INSTANCE)?), address })
        }

        pub fn address(&self) -> PathBuf {
            self.address.clone()
        }

        pub fn accept(&self) -> io::Result<Stream> {
            let mut next = locked(&self.next);
            // SAFETY: the handle is open, and is not for overlapped calls.
            let has_waited = unsafe { ConnectNamedPipe(next.as_raw_handle(), null_mut()) } != 0;
            let error = io::Error::last_os_error();
            let stream = std::mem::replace(&mut *next, instance(&self.address, 0)?);
            if has_waited || error.raw_os_error() == Some(ERROR_PIPE_CONNECTED as i32) {
                Ok(stream)
            } else {
                Err(error)
            }
        }

        /// A pipe ends with the process.
        pub fn close(&self) {}
    }

    pub fn connect(address: &Path) -> io::Result<Stream> {
        loop {
            match File::options().read(true).write(true).open(address) {
                Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY as i32) => {
                    std::thread::sleep(std::time::Duration::from_millis(3));
                }
                opened => return opened,
            }
        }
    }

    /// Whether the other end is still there.
    pub fn is_open(stream: &Stream) -> bool {
        // SAFETY: the handle is open, and all pointers are optional.
        unsafe { PeekNamedPipe(stream.as_raw_handle(), null_mut(), 0, null_mut(), null_mut(), null_mut()) != 0 }
    }
}
