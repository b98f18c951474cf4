//! What device code records of its source, and what follows from that for each phase.

use cudagen_nvcc::tools::script::Command;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum DebugInfo {
    None,
    /// The file and the line of each instruction.
    Lines,
    /// Those, and the variables and types, in code that is not optimised.
    Full,
}

impl DebugInfo {
    /// The mode that an option of the front end selects. The phases decline debug options that select none.
    pub fn selected_by(option: &str) -> Option<Self> {
        match option {
            "-generate-line-info" => Some(Self::Lines),
            "-g" | "--debug_mode" => Some(Self::Full),
            _ => None,
        }
    }

    pub fn of(front_end: &Command) -> Self {
        front_end.arguments.iter().filter_map(|option| Self::selected_by(option)).max().unwrap_or(Self::None)
    }

    /// Whether code that only moves, to other lines or to another folder, gives another result.
    pub fn records_places(self) -> bool {
        match self {
            Self::None => false,
            Self::Lines | Self::Full => true,
        }
    }

    /// Whether the result holds the name under which the front end was given the source.
    pub fn records_source(self) -> bool {
        match self {
            Self::None | Self::Lines => false,
            Self::Full => true,
        }
    }

    /// Says why kernels cannot be compiled apart from each other, if they cannot.
    pub fn obstacle_to_slices(self) -> Option<&'static str> {
        match self {
            Self::None | Self::Lines => None,
            Self::Full => Some("`-G` describes all its kernels together"),
        }
    }
}
