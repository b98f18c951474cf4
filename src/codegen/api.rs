//! The part of a module's Rust that users write code against, and where a build gets it from.

use super::committed::facts::Facts;
use super::committed::{self, Committed};
use crate::arch::Architectures;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::config::{Kind, Module};
use crate::pipeline::session::Session;
use crate::script::request::Purpose;

#[derive(Default)]
pub(super) struct Api {
    /// The names of the sources' images.
    pub images: Vec<String>,
    /// Methods refer to these by their place.
    pub kernels: Vec<Member>,
    pub variables: Vec<Member>,
    /// For host code, all its declarations.
    pub types: String,
    pub methods: String,
}

pub(super) struct Member {
    pub symbol: String,
    pub method: String,
    /// The name of its source.
    pub source: String,
    /// Those that have it, for messages.
    pub architectures: String,
}

/// The committed API where there is one that still fits, and otherwise a new one.
///
/// Both steps get `found`; `generate` may change it, so the facts are taken first.
pub(super) fn settle<T>(
    session: &Session,
    module: &Module,
    architectures: &Architectures,
    found: &mut T,
    facts: impl FnOnce(&T, &mut Facts) -> Result<()>,
    generate: impl FnOnce(&mut T) -> Result<Api>,
) -> Result<Api> {
    let is_asked = session.errand.as_ref().is_some_and(|errand| errand.purpose == Purpose::Bindings);
    let stored = if is_asked { None } else { Committed::load(module, &session.root, session.report)? };
    if stored.is_none() && !is_asked {
        return generate(found);
    }
    let (mut now, architectures) =
        (Facts::of_settings(module), architectures.all().iter().map(|arch| arch.to_string()).collect::<Vec<_>>());
    facts(found, &mut now)?;
    if let Some(stored) = stored {
        // The other errands want what nvcc made, and the build after them runs the script again.
        if session.errand.is_some() {
            return Ok(stored.api);
        }
        return stored.checked(&now, &architectures, session.report);
    }
    if !cfg!(feature = "bindgen") {
        return Err(Error::new(ErrorKind::Bindings, "writing bindings needs cudagen's `bindgen` feature")
            .fix("run `cargo cudagen bindings --features bindgen`; the package needs the feature `bindgen = [\"cudagen/bindgen\"]`"));
    }
    // Host code is the same for all, and its file must not depend on the machine that wrote it.
    let architectures = if module.kind == Kind::Fatbin { architectures } else { Vec::new() };
    let new = Committed { architectures, facts: now, api: generate(found)? };
    let draft = session.work_dir.join(format!(".{}.committed", module.name));
    files::write(&draft, new.text())?;
    let destination = committed::path(module, &session.root).unwrap_or_default();
    session
        .errand
        .iter()
        .try_for_each(|errand| errand.answer("draft", &module.name, &[&draft, &session.root, &destination]))?;
    Ok(new.api)
}
