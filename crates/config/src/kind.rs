//! The kinds of module.

/// The value of the `kind` key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Fatbin,
    Ptx,
    Static,
    Cmake,
}

impl Kind {
    pub const NAMES: &[(&str, Self)] =
        &[("fatbin", Self::Fatbin), ("ptx", Self::Ptx), ("static", Self::Static), ("cmake", Self::Cmake)];

    pub fn name(self) -> &'static str {
        match self {
            Self::Fatbin => "fatbin",
            Self::Ptx => "ptx",
            Self::Static => "static",
            Self::Cmake => "cmake",
        }
    }
}
