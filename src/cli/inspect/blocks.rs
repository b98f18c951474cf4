//! The block sizes that kernels' `@requires` lines allow. No image shows them, so the build writes them beside it.

use crate::cli::occupancy::hardware::THREADS_PER_BLOCK;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

/// The bounds of one file's kernels, by their symbols.
pub(crate) type BySymbol = BTreeMap<String, Bounds>;

/// The size of a block along each axis.
#[derive(serde::Deserialize)]
pub(crate) struct Bounds {
    least: [u32; 3],
    most: [u32; 3],
}

impl Bounds {
    /// The threads in a block. As in a launch, a block grows along y and z only where a condition speaks of them.
    pub fn threads(&self) -> RangeInclusive<u32> {
        let volume = |sizes: [u32; 3]| sizes.into_iter().fold(1, u32::saturating_mul);
        let largest = |axis: usize| match self.most[axis] {
            most if axis == 0 || most < THREADS_PER_BLOCK => most,
            _ => self.least[axis],
        };
        volume(self.least)..=volume([0, 1, 2].map(largest))
    }
}

/// Only the images of `fatbin` modules have any.
pub(super) fn beside(image: &Path) -> Result<BySymbol> {
    let path = image.with_extension("blocks");
    if !path.is_file() {
        return Ok(BySymbol::new());
    }
    serde_json::from_str(&files::read_text(&path)?).map_err(|error| {
        Error::new(ErrorKind::Input, format!("{} is damaged: {error}", path.display()))
            .fix("use the same version of cudagen for the command and for the package")
    })
}
