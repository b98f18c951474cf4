//! How far a build may depart from compiling each source whole.

use super::Profile;
use crate::{Common, Split};

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Strategy {
    /// Whether an edit compiles only the kernels that it changes.
    pub incremental: bool,
    pub parts: Parts,
    /// Whether the code is for `cargo cudagen watch`, which must be able to compare it with that of a later build.
    pub is_watched: bool,
}

/// Into how many parts a source's kernels are divided.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Parts {
    /// The idle cores decide.
    Auto,
    AtMost(u32),
}

impl Parts {
    /// Where the parts may not depend on the machine, [`Split::Auto`] means one.
    pub fn new(split: Split, may_follow_machine: bool) -> Self {
        match split {
            Split::Auto if may_follow_machine => Self::Auto,
            Split::Auto | Split::Off => Self::AtMost(1),
            Split::Into(count) => Self::AtMost(count),
        }
    }
}

impl Strategy {
    pub const WHOLE: Self = Self { incremental: false, parts: Parts::AtMost(1), is_watched: false };

    /// A release build follows only what the user spelled out, so that its bytes do not depend on the machine.
    pub fn new(profile: &Profile, common: &Common) -> Self {
        Self::as_for(profile.is_dev, profile, common)
    }

    /// A watched program is never shipped, so its edits are as quick in a release as in the dev profile.
    pub fn watched(profile: &Profile, common: &Common) -> Self {
        Self { is_watched: true, ..Self::as_for(true, profile, common) }
    }

    fn as_for(is_dev: bool, profile: &Profile, common: &Common) -> Self {
        let split = profile.split.or(common.split).unwrap_or(Split::Auto);
        let incremental = profile.incremental.or(common.incremental).unwrap_or(is_dev);
        Self { incremental, parts: Parts::new(split, is_dev || profile.incremental == Some(true)), is_watched: false }
    }
}
