//! What the command and the agent say to each other. Both are always of one version.
//!
//! The command sends a whole [`Plan`] when the agent connects, and after each edit. The agent sends lines.

use std::io::{self, Read, Write};

/// The variable that names the private folder.
pub const VARIABLE: &str = "CUDAGEN_WATCH";
/// The folder with each image of the program, named by its size, a hyphen and more.
pub const IMAGES: &str = "images";
/// The name under which the agent needs the real driver.
pub const REAL_DRIVER: &str = "libcudagen-driver.so";

/// The answer to a plan that holds from the next launch on.
pub const TAKEN: &str = "taken";
/// What starts the answer to a plan that was not taken. The reason follows.
pub const REFUSED: &str = "refused ";
/// What starts a line that may come at any time, when new code turns out not to work. The old code runs in its place.
pub const FAILED: &str = "failed ";

/// The path of the socket in the open folder. Its own path may be longer than the 107 bytes that a socket's can have.
pub fn socket_in(folder: &std::fs::File) -> String {
    format!("/proc/self/fd/{}/socket", std::os::fd::AsRawFd::as_raw_fd(folder))
}

/// All kernels whose code differs from what the program was built with.
#[derive(Clone, Default)]
pub struct Plan {
    pub replacements: Vec<Replacement>,
    pub images: Vec<Image>,
}

/// A kernel as the program was built with it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct KernelId {
    pub image: String,
    pub symbol: String,
}

#[derive(Clone)]
pub struct Replacement {
    pub kernel: KernelId,
    /// How messages name it.
    pub name: String,
    /// It stays the same while the kernel's code does, even in another image.
    pub version: String,
    /// The index of the plan's image that has the code.
    pub image: u64,
}

#[derive(Clone)]
pub struct Image {
    pub cubins: Vec<Cubin>,
}

#[derive(Clone)]
pub struct Cubin {
    /// The compute capabilities that can run it, such as 80 and 89.
    pub oldest_gpu: u64,
    pub newest_gpu: u64,
    pub bytes: Vec<u8>,
    /// The places that must hold the addresses of the program's own variables, so that all code shares those.
    pub addresses: Vec<Address>,
    /// Each image has its own `__constant__` variables, so these are copied before a launch.
    pub constants: Vec<String>,
}

/// Some of the bytes of an address in a variable.
#[derive(Clone)]
pub struct Address {
    pub variable: String,
    pub addend: u64,
    /// Where in the cubin they go.
    pub place: u64,
    pub first_byte: u64,
    pub length: u64,
}

pub trait Wire: Sized {
    fn send(&self, to: &mut dyn Write) -> io::Result<()>;
    fn receive(from: &mut dyn Read) -> io::Result<Self>;
}

impl Wire for u64 {
    fn send(&self, to: &mut dyn Write) -> io::Result<()> {
        to.write_all(&self.to_le_bytes())
    }

    fn receive(from: &mut dyn Read) -> io::Result<Self> {
        let mut bytes = [0; 8];
        from.read_exact(&mut bytes).map(|()| Self::from_le_bytes(bytes))
    }
}

impl Wire for Vec<u8> {
    fn send(&self, to: &mut dyn Write) -> io::Result<()> {
        (self.len() as u64).send(to).and_then(|()| to.write_all(self))
    }

    fn receive(from: &mut dyn Read) -> io::Result<Self> {
        let mut bytes = vec![0; u64::receive(from)? as usize];
        from.read_exact(&mut bytes).map(|()| bytes)
    }
}

impl Wire for String {
    fn send(&self, to: &mut dyn Write) -> io::Result<()> {
        self.as_bytes().to_vec().send(to)
    }

    fn receive(from: &mut dyn Read) -> io::Result<Self> {
        Self::from_utf8(Wire::receive(from)?).map_err(io::Error::other)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn send(&self, to: &mut dyn Write) -> io::Result<()> {
        (self.len() as u64).send(to)?;
        self.iter().try_for_each(|item| item.send(to))
    }

    fn receive(from: &mut dyn Read) -> io::Result<Self> {
        (0..u64::receive(from)?).map(|_| T::receive(from)).collect()
    }
}

macro_rules! wire {
    ($($name:ident { $($field:ident),* })*) => {$(
        impl Wire for $name {
            fn send(&self, to: &mut dyn Write) -> io::Result<()> {
                $(self.$field.send(to)?;)*
                Ok(())
            }

            fn receive(from: &mut dyn Read) -> io::Result<Self> {
                Ok(Self { $($field: Wire::receive(from)?),* })
            }
        }
    )*};
}

wire! {
    Plan { replacements, images }
    KernelId { image, symbol }
    Replacement { kernel, name, version, image }
    Image { cubins }
    Cubin { oldest_gpu, newest_gpu, bytes, addresses, constants }
    Address { variable, addend, place, first_byte, length }
}
