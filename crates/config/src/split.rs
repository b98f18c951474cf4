//! The setting that spreads one source's kernels over cores.

use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::switch;

/// Into how many parts a source's kernels are divided, to be compiled side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Split {
    /// As many as there are idle cores, where that pays. A release build does not split.
    Auto,
    /// This many, or as many as the source has kernels.
    Into(u32),
    /// The source is compiled whole.
    Off,
}

impl Split {
    /// Each part runs the compiler's front end again, so more parts than this cannot pay.
    #[doc(hidden)]
    pub const MOST: u32 = 256;
    pub(crate) const FORMS: &str = "`auto`, `false`, or a number from 1 to 256";

    #[doc(hidden)]
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim().parse() {
            Ok(count) => (1..=Self::MOST).contains(&count).then_some(Self::Into(count)),
            Err(_) if text.trim() == "auto" => Some(Self::Auto),
            Err(_) => switch::is_off(text).then_some(Self::Off),
        }
    }

    /// The value of `CUDAGEN_SPLIT`, which beats a module's own setting.
    #[doc(hidden)]
    pub fn from_environment(env: &Environment) -> Result<Option<Self>> {
        let parse = |text: String| {
            Self::parse(&text).ok_or_else(|| {
                Error::new(ErrorKind::Config, format!("CUDAGEN_SPLIT cannot be `{text}`"))
                    .fix(format!("use {}", Self::FORMS))
            })
        };
        env.get("CUDAGEN_SPLIT").map(parse).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::Split;

    #[test]
    fn only_the_documented_forms_are_read() {
        let read = ["auto", "false", " 8", "0", "257", "true", "-1"].map(Split::parse);
        assert_eq!(read, [Some(Split::Auto), Some(Split::Off), Some(Split::Into(8)), None, None, None, None]);
    }
}
