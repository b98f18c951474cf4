//! CUDA version numbers.

use std::fmt;

/// The version of a toolkit, or the newest that a driver supports. Versions compare numerically.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// The 12 of 12.6.
    pub major: u32,
    /// The 6 of 12.6.
    pub minor: u32,
}

impl Version {
    /// The version `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Reads the `major.minor` that `text` starts with.
    #[doc(hidden)]
    pub fn parse(text: &str) -> Option<Self> {
        let (major, rest) = text.trim_start().split_once('.')?;
        Some(Self::new(major.parse().ok()?, leading_number(rest)?))
    }

    /// nvcc's third number counts builds and not releases, so requirements see it as 0.
    #[doc(hidden)]
    pub fn meets(self, requirement: &semver::VersionReq) -> bool {
        requirement.matches(&semver::Version::new(self.major.into(), self.minor.into(), 0))
    }
}

pub(crate) fn leading_number(text: &str) -> Option<u32> {
    text.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
