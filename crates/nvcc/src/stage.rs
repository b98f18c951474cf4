//! The kinds of step that nvcc runs, by which they are described to users and their costs are remembered.

use cudagen_exec::{PureAction, Step};
use std::fmt;

const NAMES_SHOWN: usize = 12;

#[derive(Hash)]
pub enum Stage<'a> {
    Preprocess,
    PreprocessHost,
    /// The code that launches the kernels, with the headers that it includes.
    PreprocessStub,
    /// From preprocessed text to lowered C, with no optimiser.
    Check,
    /// From preprocessed text to PTX.
    FrontEnd(Kernels<'a>),
    /// From PTX to machine code.
    Assemble(Kernels<'a>),
    /// From machine code and PTX to a fatbin.
    Bundle,
    /// From CUDA to the host's C++.
    Translate,
    CompileHost,
    /// All the phases of an object's or a fatbin's device code, as the cache serves them.
    DeviceHalf,
    HostHalf,
    /// Every phase, in one call of nvcc.
    Compile,
    /// The `__tile_global__` kernels, in one call of nvcc.
    CompileTiles,
    DeviceLink,
    ReadSignatures,
    ReadHeaders,
    /// Preprocessing that finds templates or constants.
    Survey,
    MeasureTypes,
}

/// The part of a source that is compiled.
#[derive(Clone, Copy, Hash)]
pub enum Kernels<'a> {
    All,
    /// The kernels with these names, or one of so many parts of them.
    Only(&'a [String], Option<(usize, usize)>),
    /// One of so many parts of all kernels.
    Part(usize, usize),
}

impl Stage<'_> {
    pub fn of(&self, subject: &str) -> Step {
        Step::new(subject, self, self.to_string()).in_phase(self.phase(), None)
    }

    /// A stage is expected to cost the same for every architecture.
    pub fn for_arch(&self, subject: &str, arch: &str) -> Step {
        Step::new(subject, self, format!("{self} for {arch}")).in_phase(self.phase(), Some(arch.to_string()))
    }

    /// The milliseconds that an action of this stage is taken to need until it has been measured.
    pub fn guess(&self, action: &PureAction) -> u64 {
        let bytes_per_millisecond = match self {
            Self::Assemble(_) => 700,
            Self::Translate | Self::Check => 2500,
            Self::CompileHost => 3000,
            Self::FrontEnd(_) => 3500,
            // Only the strongest compression takes any time.
            Self::Bundle if action.arguments().iter().any(|it| it.contains("compress-mode=size")) => 2500,
            Self::Bundle => 200_000,
            _ => 5000,
        };
        action.input_bytes() / bytes_per_millisecond
    }

    /// The name under which `timings` adds such steps up.
    fn phase(&self) -> &'static str {
        match self {
            Self::Preprocess | Self::PreprocessHost | Self::PreprocessStub => "preprocess",
            Self::FrontEnd(_) => "compile",
            Self::Assemble(_) => "assemble",
            Self::Check => "find kernels",
            Self::Bundle => "bundle",
            Self::Translate => "translate host code",
            Self::CompileHost => "compile host code",
            Self::DeviceHalf => "device half",
            Self::HostHalf => "host half",
            Self::Compile | Self::CompileTiles => "plain nvcc",
            Self::DeviceLink => "device link",
            Self::ReadSignatures | Self::ReadHeaders | Self::Survey | Self::MeasureTypes => "signatures",
        }
    }
}

impl fmt::Display for Stage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Preprocess => f.write_str("preprocess"),
            Self::PreprocessHost => f.write_str("preprocess for the host"),
            Self::PreprocessStub => f.write_str("preprocess the launch stubs"),
            Self::Check => f.write_str("find the kernels"),
            Self::Bundle => f.write_str("bundle"),
            Self::Translate => f.write_str("translate the host code"),
            Self::CompileHost => f.write_str("compile the host code"),
            Self::DeviceHalf => f.write_str("the device code"),
            Self::HostHalf => f.write_str("the host code"),
            Self::FrontEnd(kernels) => write!(f, "compile {kernels}"),
            Self::Assemble(kernels) => write!(f, "assemble {kernels}"),
            Self::Compile => f.write_str("compile"),
            Self::CompileTiles => f.write_str("compile the tile kernels"),
            Self::DeviceLink => f.write_str("link the device code"),
            Self::ReadSignatures => f.write_str("read the signatures"),
            Self::ReadHeaders => f.write_str("read the headers"),
            Self::Survey => f.write_str("find the declarations"),
            Self::MeasureTypes => f.write_str("measure types"),
        }
    }
}

impl fmt::Display for Kernels<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("the whole file"),
            Self::Part(number, count) => write!(f, "part {number} of {count}"),
            Self::Only(names, part) => {
                write!(f, "only {}", names[..names.len().min(NAMES_SHOWN)].join(", "))?;
                if names.len() > NAMES_SHOWN {
                    write!(f, " and {} more", names.len() - NAMES_SHOWN)?;
                }
                part.map_or(Ok(()), |(number, count)| write!(f, " (part {number} of {count})"))
            }
        }
    }
}
