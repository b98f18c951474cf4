//! The kinds of step that nvcc runs, by which they are described to users and their costs are remembered.

use crate::arch::Arch;
use crate::exec::Step;
use std::fmt;

#[derive(Hash)]
pub(super) enum Stage<'a> {
    Preprocess,
    /// From preprocessed text to PTX.
    FrontEnd(Kernels<'a>),
    /// From PTX to machine code.
    Assemble(Kernels<'a>),
    /// Every phase, in one call of nvcc.
    Compile,
    DeviceLink,
    ReadSignatures,
    ReadHeaders,
    MeasureTypes,
}

/// The part of a source that is compiled.
#[derive(Clone, Copy, Hash)]
pub(super) enum Kernels<'a> {
    All,
    Only(&'a [&'a str]),
}

impl Stage<'_> {
    pub fn of(&self, subject: &str) -> Step {
        Step::new(subject, self, self.to_string()).in_phase(self.phase(), None)
    }

    /// A stage is expected to cost the same for every architecture.
    pub fn for_arch(&self, subject: &str, arch: Arch) -> Step {
        Step::new(subject, self, format!("{self} for {arch}")).in_phase(self.phase(), Some(arch.to_string()))
    }

    /// The name under which `timings` adds such steps up.
    fn phase(&self) -> &'static str {
        match self {
            Self::Preprocess => "preprocess",
            Self::FrontEnd(_) => "compile",
            Self::Assemble(_) => "assemble",
            Self::Compile => "plain nvcc",
            Self::DeviceLink => "device link",
            Self::ReadSignatures | Self::ReadHeaders | Self::MeasureTypes => "signatures",
        }
    }
}

impl fmt::Display for Stage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Preprocess => f.write_str("preprocess"),
            Self::FrontEnd(kernels) => write!(f, "compile {kernels}"),
            Self::Assemble(kernels) => write!(f, "assemble {kernels}"),
            Self::Compile => f.write_str("compile"),
            Self::DeviceLink => f.write_str("link the device code"),
            Self::ReadSignatures => f.write_str("read the signatures"),
            Self::ReadHeaders => f.write_str("read the headers"),
            Self::MeasureTypes => f.write_str("measure types"),
        }
    }
}

impl fmt::Display for Kernels<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("the whole file"),
            Self::Only([]) => f.write_str("no kernel"),
            Self::Only(names) => write!(f, "only {}", names.join(", ")),
        }
    }
}
