//! Everything that a build has to say, as data. Only the fronts print it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// What the Rust compiler must be told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Directive {
    /// A `cfg` that exists, and whether it is set.
    Cfg(String, bool),
    LinkSearch(PathBuf),
    /// In rustc's `[KIND[:MODIFIERS]=]NAME` form.
    LinkLib(String),
    LinkArg(String),
}

#[derive(Default)]
pub(crate) struct Messages {
    findings: Mutex<Findings>,
    shows_progress: bool,
}

#[derive(Default)]
pub(crate) struct Findings {
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// Files and folders whose change makes the result stale.
    pub watched: BTreeSet<PathBuf>,
    pub directives: Vec<Directive>,
}

impl Messages {
    #[cfg(feature = "cli")]
    pub fn showing_progress(shows_progress: bool) -> Self {
        Self { shows_progress, ..Self::default() }
    }

    /// The one thing that is printed as it happens, and only for someone who is watching.
    pub fn progress(&self, text: &str) {
        if self.shows_progress {
            let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{text}\n").as_bytes());
        }
    }

    pub fn warn(&self, text: impl Into<String>) {
        push_new(&mut crate::base::locked(&self.findings).warnings, text.into());
    }

    /// A compiler's own warnings. It repeats each, with a remark, for every architecture.
    pub fn relay(&self, words: &str) {
        let words = words.replace("\r\n", "\n");
        words
            .split("\n\n")
            .map(str::trim_end)
            .filter(|text| !text.starts_with("Remark: "))
            .for_each(|text| self.warn(text));
    }

    pub fn note(&self, text: impl Into<String>) {
        push_new(&mut crate::base::locked(&self.findings).notes, text.into());
    }

    pub fn watch(&self, path: &Path) {
        crate::base::locked(&self.findings).watched.insert(path.to_owned());
    }

    #[cfg(feature = "cli")]
    pub fn watched(&self) -> BTreeSet<PathBuf> {
        crate::base::locked(&self.findings).watched.clone()
    }

    pub fn direct(&self, directive: Directive) {
        crate::base::locked(&self.findings).directives.push(directive);
    }

    pub fn into_findings(self) -> Findings {
        std::mem::take(&mut crate::base::locked(&self.findings))
    }
}

fn push_new(list: &mut Vec<String>, text: String) {
    if !text.trim().is_empty() && !list.contains(&text) {
        list.push(text);
    }
}
