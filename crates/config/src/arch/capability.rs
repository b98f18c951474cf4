//! Compute capabilities and the architectures named after them.

use super::Version;
use std::fmt;

/// The first toolkit that serves Jetson boards and other GPUs with the same machine code.
const TEGRA_UNIFIED: Version = Version::new(13, 2);

/// A GPU's compute capability, such as 8.6. Capabilities compare numerically.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Capability {
    /// The 8 of 8.6.
    pub major: u32,
    /// The 6 of 8.6.
    pub minor: u32,
}

impl Capability {
    /// The capability `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// The number in nvcc's names: 86 for 8.6, 120 for 12.0.
    pub const fn number(self) -> u32 {
        self.major * 10 + self.minor
    }

    #[doc(hidden)]
    pub const fn from_number(number: u32) -> Self {
        Self::new(number / 10, number % 10)
    }

    /// Reads `86` or `8.6`.
    #[doc(hidden)]
    pub fn parse(text: &str) -> Option<Self> {
        let digits = |text: &str, lengths: std::ops::RangeInclusive<usize>| {
            let valid = lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
            text.parse::<u32>().ok().filter(|_| valid)
        };
        let capability = match text.split_once('.') {
            Some((major, minor)) => Self::new(digits(major, 1..=2)?, digits(minor, 1..=1)?),
            None => Self::from_number(digits(text, 2..=3)?),
        };
        (capability.major > 0).then_some(capability)
    }

    /// Found only in Jetson and DRIVE boards, whose machine code other GPUs do not run.
    #[doc(hidden)]
    pub fn is_tegra(self) -> bool {
        matches!(self.number(), 53 | 62 | 72 | 87 | 101 | 110)
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// How much of a GPU's instruction set an architecture may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Features {
    /// No suffix: what all later GPUs have too.
    Plain,
    /// The suffix `f`: what the rest of the GPU's family has too.
    Family,
    /// The suffix `a`: everything that exactly this capability has.
    Specific,
}

/// Something that nvcc compiles for. It prints as nvcc spells it after `sm_`: `86`, `90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    #[doc(hidden)]
    pub capability: Capability,
    #[doc(hidden)]
    pub features: Features,
}

impl Arch {
    /// The compute capability, without the suffix.
    pub fn capability(self) -> Capability {
        self.capability
    }

    /// The suffix.
    pub fn features(self) -> Features {
        self.features
    }

    #[doc(hidden)]
    pub fn plain(capability: Capability) -> Self {
        Self { capability, features: Features::Plain }
    }

    /// Reads `86`, `8.6`, `90a` or `10.0f`.
    #[doc(hidden)]
    pub fn parse(text: &str) -> Option<Self> {
        let (number, features) = match (text.strip_suffix('a'), text.strip_suffix('f')) {
            (Some(number), _) => (number, Features::Specific),
            (_, Some(number)) => (number, Features::Family),
            _ => (text, Features::Plain),
        };
        Some(Self { capability: Capability::parse(number)?, features })
    }

    /// Whether machine code for this architecture runs on a GPU, whichever toolkit made it.
    #[doc(hidden)]
    pub fn code_runs_on(self, gpu: Capability) -> bool {
        self.code_of_toolkit_runs_on(None, gpu)
    }

    /// Whether the machine code that a toolkit makes for this architecture runs on a GPU. `None` stands for any toolkit.
    #[doc(hidden)]
    pub fn code_of_toolkit_runs_on(self, toolkit: Option<Version>, gpu: Capability) -> bool {
        let own = self.capability;
        let gpu_needs_own_code = gpu.is_tegra() && toolkit.is_none_or(|version| version < TEGRA_UNIFIED);
        if self.features == Features::Specific || own.is_tegra() || gpu_needs_own_code {
            return own == gpu;
        }
        own.major == gpu.major && own <= gpu
    }

    /// Whether the driver can compile PTX for this architecture for a GPU.
    #[doc(hidden)]
    pub fn ptx_runs_on(self, gpu: Capability) -> bool {
        match self.features {
            Features::Plain => self.capability <= gpu,
            _ => self.code_runs_on(gpu),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.features {
            Features::Plain => "",
            Features::Family => "f",
            Features::Specific => "a",
        };
        write!(f, "{}{suffix}", self.capability.number())
    }
}
