//! The result of compiling one source, in whichever way.

use super::usage::Usage;
use cudagen_cpp::interface::{Images, Interface};
use std::path::PathBuf;

/// `Image` is an image's bytes at first, and its path once it has been written.
pub struct Compiled<Image = PathBuf> {
    pub images: Images<Image>,
    pub interface: Interface,
    pub usage: Vec<Usage>,
    /// The files that the source included, and the folders where others could appear.
    pub inputs: Vec<PathBuf>,
    pub warnings: String,
}
