//! Reads device code out of any file, trusting none of it.
//!
//! The file is never in memory whole: it is searched in pieces, and one image is unpacked at a time.

pub(crate) mod cubin;
mod fatbin;
mod scan;

use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_config::arch::Arch;
use cudagen_config::toolchain::Version;
pub(crate) use scan::images;
use std::io::{Read, Seek, SeekFrom};

/// Several times the largest image in NVIDIA's own libraries.
const LARGEST_IMAGE: u64 = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Form {
    MachineCode,
    Ptx,
    /// Input for link-time optimisation, which no driver loads.
    Lto,
}

/// The code of one source for one architecture.
pub(crate) struct Image {
    /// The driver chooses one image from each fatbin. A bare cubin or PTX text counts as one.
    pub fatbin: usize,
    pub form: Form,
    pub arch: Arch,
    pub stored_bytes: u64,
    /// The oldest release whose driver can unpack it.
    pub packed_for: Option<Version>,
    /// Whether the image is in a program or a shared library, and not in something that is yet to be linked.
    pub is_in_program: bool,
    /// Unpacked. Empty for [`Form::Lto`].
    pub content: Vec<u8>,
}

/// The numbers of the kinds of fatbin entry that were passed over, because they are no [`Form`].
pub(crate) type UnknownKinds = std::collections::BTreeSet<u64>;

impl Form {
    /// nvcc's name for such an image, as in `sm_90`.
    pub fn name(self, arch: Arch) -> String {
        let prefix = match self {
            Self::MachineCode => "sm",
            Self::Ptx => "compute",
            Self::Lto => "lto",
        };
        format!("{prefix}_{arch}")
    }
}

pub(super) fn damaged(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Input, format!("it is cut short or damaged: {what}")).fix("build or copy it again")
}

fn too_large(bytes: u64) -> Error {
    Error::new(
        ErrorKind::Input,
        format!("an image in it claims {} MiB, and the limit is {} MiB", bytes >> 20, LARGEST_IMAGE >> 20),
    )
    .fix("if the file is not damaged, read it with cuobjdump")
}

/// A little-endian number of `length` bytes; 0 past the end.
fn number(bytes: &[u8], at: usize, length: usize) -> u64 {
    cudagen_binary::number(bytes, at, length).unwrap_or(0) as u64
}

struct Input<R> {
    reader: R,
    length: u64,
}

impl<R: Read + Seek> Input<R> {
    /// Fewer bytes where the file ends first.
    fn at(&mut self, offset: u64, most: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; most.min(self.length.saturating_sub(offset)) as usize];
        let read =
            self.reader.seek(SeekFrom::Start(offset.min(self.length))).and_then(|_| self.reader.read_exact(&mut bytes));
        read.map(|()| bytes).map_err(|error| Error::new(ErrorKind::Io, format!("it cannot be read: {error}")))
    }
}

/// The version and the target that PTX text opens with.
pub(super) fn ptx_header(text: &[u8]) -> Option<(Version, Arch)> {
    let start = String::from_utf8_lossy(&text[..text.len().min(4096)]);
    let after = |name| start.lines().find_map(|line| line.strip_prefix(name));
    Some((Version::parse(after(".version ")?)?, Arch::parse(after(".target sm_")?.split([',', ' ']).next()?)?))
}
