//! Brings one source's output up to date, by the quickest way that is safe for it.

use super::Nvcc;
use super::usage::Usage;
use super::{phases, plain};
use crate::base::error::{ErrorKind, Result};
use crate::base::files;
use crate::interface::Interface;
use crate::plan::{Plan, Source};
use std::path::PathBuf;

/// What compiling gave, not yet written anywhere.
#[derive(Default)]
pub(super) struct Product {
    pub output: Vec<u8>,
    pub warnings: String,
    pub usage: Vec<Usage>,
    pub interface: Vec<u8>,
    pub watched: Vec<PathBuf>,
    /// Images that serve these kernels in place of `output`.
    pub patches: Vec<(Vec<u8>, Vec<String>)>,
}

/// What is known about a source whose output has been written.
pub(crate) struct Compiled {
    pub interface: Interface,
    /// The files that it included.
    pub read: Vec<PathBuf>,
    pub patches: Vec<Patch>,
    pub usage: Vec<Usage>,
}

/// An image of edited kernels, which replace those of the source's own image.
pub(crate) struct Patch {
    pub path: PathBuf,
    pub symbols: Vec<String>,
}

/// Milliseconds, by which the longest sources are started first.
pub(crate) fn expected_time(nvcc: &Nvcc, plan: &Plan, source: &Source) -> u64 {
    let by_size = || nvcc.session.root.join(&source.path).metadata().map_or(0, |file| 1000 + file.len() / 5);
    let guessed = || phases::can_build(nvcc, plan).then(|| phases::first_guess(nvcc, plan, source))?;
    nvcc.remembered_time(&source.path).or_else(guessed).unwrap_or_else(by_size)
}

pub(crate) fn source(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Result<Compiled> {
    let session = nvcc.session;
    let in_stages = phases::can_build(nvcc, plan).then(|| phases::build(nvcc, plan, source));
    let product = match in_stages {
        Some(Ok(Some(product))) => product,
        Some(Err(error)) if matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::Bindings) => return Err(error),
        Some(Err(error)) => {
            nvcc.explain(&source.path, &format!("plain nvcc takes over after this: {}", error.summary()));
            plain::build(nvcc, plan, source)?
        }
        _ => plain::build(nvcc, plan, source)?,
    };
    files::write(&source.output, product.output)?;
    let mut patches = Vec::new();
    for (index, (image, symbols)) in product.patches.into_iter().enumerate() {
        patches.push(Patch { path: source.output.with_extension(format!("{index}.fatbin")), symbols });
        files::write(&patches[index].path, image)?;
    }
    session.report.relay(&nvcc.for_reader(&product.warnings));
    session.watch(&product.watched);
    Ok(Compiled {
        interface: Interface::decode(&product.interface)?,
        read: product.watched,
        patches,
        usage: product.usage,
    })
}
