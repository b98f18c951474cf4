//! What device code records of its source, and what follows from that for each phase.

use crate::tools::script::Command;

/// The front end's option for `-lineinfo`.
pub(super) const LINE_INFO: &str = "-generate-line-info";

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum DebugInfo {
    None,
    /// The file and the line of each instruction.
    Lines,
}

impl DebugInfo {
    pub fn of(front_end: &Command) -> Self {
        if front_end.has(LINE_INFO) { Self::Lines } else { Self::None }
    }

    /// Whether code that only moves, to other lines or to another folder, gives another result.
    pub fn records_places(self) -> bool {
        match self {
            Self::None => false,
            Self::Lines => true,
        }
    }

    /// Says why kernels cannot be compiled apart from each other, if they cannot.
    pub fn obstacle_to_slices(self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::Lines => Some("`-lineinfo` ties each kernel to its lines"),
        }
    }
}
