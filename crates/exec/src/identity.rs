//! What shapes a tool's output apart from its command, in parts that have names, so that a change can be explained.

use super::Key;
use cudagen_base::codec::codec;
use cudagen_base::text::join;
use std::hash::Hash;

/// The flags that an explanation shows on each side.
const FLAGS_SHOWN: usize = 8;

#[derive(Clone, Default, PartialEq, Hash)]
pub struct Identity {
    parts: Vec<Part>,
}
codec! { struct Identity { parts } }

#[derive(Clone, PartialEq, Hash)]
struct Part {
    /// It can stand in front of the word "changed", as "the host compiler" can.
    name: String,
    key: Key,
}
codec! { struct Part { name, key } }

/// What a source is compiled with.
#[derive(PartialEq)]
pub struct Settings {
    pub identity: Identity,
    /// Each flag is one text, with its value.
    pub flags: Vec<String>,
}
codec! { struct Settings { identity, flags } }

impl Identity {
    pub fn add(&mut self, name: impl Into<String>, value: &impl Hash) {
        self.parts.push(Part { name: name.into(), key: Key::of(value) });
    }

    pub fn with(mut self, other: &Self) -> Self {
        self.parts.extend_from_slice(&other.parts);
        self
    }
}

impl Settings {
    /// Says how these differ from earlier ones.
    pub(crate) fn changes_since(&self, earlier: &Self) -> String {
        let old = &earlier.identity.parts;
        let new = &self.identity.parts;
        let differing = old.iter().chain(new).filter(|part| !old.contains(part) || !new.contains(part));
        let names = cudagen_base::distinct(differing.map(|part| part.name.as_str()));
        let mut changes = Vec::new();
        if !names.is_empty() {
            changes.push(format!("{} changed", join(names, ", ")));
        }
        if self.flags != earlier.flags {
            changes.push(match [only_in(&earlier.flags, &self.flags), only_in(&self.flags, &earlier.flags)] {
                [Some(gone), Some(added)] => format!("the flags changed from {gone} to {added}"),
                [Some(gone), None] => format!("the flags changed, and no longer have {gone}"),
                [None, Some(added)] => format!("the flags changed, and now have {added}"),
                [None, None] => "the order of the flags changed".into(),
            });
        }
        changes.join("; ")
    }
}

fn only_in(these: &[String], others: &[String]) -> Option<String> {
    let flags = Vec::from_iter(these.iter().filter(|flag| !others.contains(flag)).map(String::as_str));
    let more = if flags.len() > FLAGS_SHOWN { " …" } else { "" };
    (!flags.is_empty()).then(|| format!("`{}{more}`", flags[..flags.len().min(FLAGS_SHOWN)].join(" ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(parts: &[(&str, u8)], flags: &str) -> Settings {
        let mut identity = Identity::default();
        parts.iter().for_each(|(name, value)| identity.add(*name, value));
        Settings { identity, flags: flags.split(' ').map(str::to_owned).collect() }
    }

    #[test]
    fn a_change_is_named() {
        let earlier = settings(&[("the toolkit", 1), ("CPATH", 1)], "-O2 -DA=1");
        for (now, expected) in [
            (settings(&[("the toolkit", 2), ("CPATH", 1)], "-O2 -DA=1"), "the toolkit changed"),
            (settings(&[("the toolkit", 1)], "-O2 -DA=2"), "CPATH changed; the flags changed from `-DA=1` to `-DA=2`"),
            (settings(&[("the toolkit", 1), ("CPATH", 1)], "-O2"), "the flags changed, and no longer have `-DA=1`"),
            (settings(&[("the toolkit", 1), ("CPATH", 1)], "-DA=1 -O2"), "the order of the flags changed"),
        ] {
            assert_eq!(now.changes_since(&earlier), expected);
        }
    }
}
