//! How far a build may depart from compiling each source whole.

use super::Profile;
use crate::config::{Common, Split};

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Strategy {
    /// Whether an edit compiles only the kernels that it changes.
    pub incremental: bool,
    pub split: Split,
}

impl Strategy {
    pub const WHOLE: Self = Self { incremental: false, split: Split::Off };

    /// A release build follows only what the user spelled out, so that its bytes do not depend on the machine.
    pub fn new(profile: &Profile, common: &Common) -> Self {
        let split = match profile.split.or(common.split).unwrap_or(Split::Auto) {
            Split::Auto if !profile.is_dev => Split::Off,
            asked => asked,
        };
        Self { incremental: common.incremental.unwrap_or(profile.is_dev), split }
    }
}
