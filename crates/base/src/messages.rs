//! Collects what a build has to say, as data. Only the fronts print it.

use super::environment::Environment;
use super::{locked, secrets};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// A sink for warnings, notes and watched paths, which threads may share.
#[derive(Default)]
pub struct Messages {
    collected: Mutex<Collected>,
    /// The text of every warning so far, so that none is repeated.
    said: Mutex<BTreeSet<String>>,
    /// Whether `CUDAGEN_EXPLAIN` asks why each thing is built.
    explains: bool,
    shows_progress: bool,
}

#[derive(Default)]
pub struct Collected {
    pub warnings: Vec<Warning>,
    pub notes: Vec<String>,
    /// The files and folders whose change makes the result stale.
    pub watched: BTreeSet<PathBuf>,
    /// The files that do not exist, and whose appearance would make the result stale.
    pub awaited: BTreeSet<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    pub text: String,
    /// A compiler's diagnostic already says that it is a warning, and where.
    pub is_diagnostic: bool,
}

impl Messages {
    pub fn new(env: &Environment) -> Self {
        Self { explains: env.is_on("CUDAGEN_EXPLAIN"), ..Self::default() }
    }

    pub fn showing_progress(self, shows_progress: bool) -> Self {
        Self { shows_progress, ..self }
    }

    /// Prints a line at once, if someone is watching a terminal. Nothing else is printed during a build.
    pub fn progress(&self, text: &str) {
        if self.shows_progress {
            let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{text}\n").as_bytes());
        }
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.add(Warning { text: text.into(), is_diagnostic: false });
    }

    pub fn warn_all(&self, texts: impl IntoIterator<Item: Into<String>>) {
        for text in texts {
            self.warn(text);
        }
    }

    /// Passes on a compiler's warnings, which it repeats for every architecture, each with a remark on how to mute it.
    pub fn relay(&self, output: &str) {
        for paragraph in output.replace("\r\n", "\n").split("\n\n") {
            if !paragraph.starts_with("Remark: ") {
                self.add(Warning { text: paragraph.trim_end().to_owned(), is_diagnostic: true });
            }
        }
    }

    /// Says why something was done, to those who set `CUDAGEN_EXPLAIN`.
    pub fn explain(&self, subject: &str, text: impl std::fmt::Display) {
        if self.explains {
            self.warn(format!("{subject}: {text}"));
        }
    }

    fn add(&self, warning: Warning) {
        let warning = Warning { text: secrets::masked(&warning.text), ..warning };
        if !warning.text.trim().is_empty() && locked(&self.said).insert(warning.text.clone()) {
            locked(&self.collected).warnings.push(warning);
        }
    }

    pub fn note(&self, text: String) {
        let text = secrets::masked(&text);
        let notes = &mut locked(&self.collected).notes;
        if !notes.contains(&text) {
            notes.push(text);
        }
    }

    pub fn watch(&self, path: &Path) {
        locked(&self.collected).watched.insert(path.to_owned());
    }

    pub fn await_file(&self, path: PathBuf) {
        locked(&self.collected).awaited.insert(path);
    }

    /// Takes over all that another sink has collected.
    pub fn absorb(&self, other: &Self) {
        let Collected { warnings, notes, watched, awaited } = other.take();
        for warning in warnings {
            self.add(warning);
        }
        for note in notes {
            self.note(note);
        }
        locked(&self.collected).watched.extend(watched);
        locked(&self.collected).awaited.extend(awaited);
    }

    pub fn watched(&self) -> BTreeSet<PathBuf> {
        locked(&self.collected).watched.clone()
    }

    /// Takes out all that has been collected.
    pub fn take(&self) -> Collected {
        std::mem::take(&mut locked(&self.collected))
    }
}
