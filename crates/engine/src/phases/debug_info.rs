//! What device code records of its source, and what follows from that for each phase.

use cudagen_nvcc::tools::script::Command;

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum DebugInfo {
    None,
    /// The file and the line of each instruction.
    Lines,
}

impl DebugInfo {
    /// The mode that an option of the front end selects. The phases decline debug options that select none.
    pub fn selected_by(option: &str) -> Option<Self> {
        (option == "-generate-line-info").then_some(Self::Lines)
    }

    pub fn of(front_end: &Command) -> Self {
        front_end.arguments.iter().find_map(|option| Self::selected_by(option)).unwrap_or(Self::None)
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
