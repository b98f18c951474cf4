//! Brings one source's output up to date, by the quickest way that is safe for it.

use super::usage::Usage;
use super::{Nvcc, front_end, phases, plain, tiles};
use crate::base::error::{ErrorKind, Result};
use crate::base::files;
use crate::config::sources::Language;
use crate::exec::Claim;
use crate::interface::{Images, Interface};
use crate::plan::{Plan, Source};
use std::path::PathBuf;

/// What compiling one source gave. `Image` is an image's bytes at first, and its path once it has been written.
pub(crate) struct Compiled<Image = PathBuf> {
    pub images: Images<Image>,
    pub interface: Interface,
    pub usage: Vec<Usage>,
    /// The files that the source included, and the folders where others could appear.
    pub inputs: Vec<PathBuf>,
    pub warnings: String,
}

/// The milliseconds that a source is expected to take, by which the longest are started first.
pub(crate) fn expected_time(nvcc: &Nvcc, plan: &Plan, source: &Source) -> u64 {
    let by_size = || nvcc.root().join(&source.path).metadata().map_or(0, |file| 1000 + file.len() / 5);
    let guess = || {
        (source.language == Language::Cuda && plan.recipe.needs_code)
            .then(|| phases::module::guess_time(nvcc, plan, source))
            .flatten()
    };
    phases::last_time(nvcc.executor, &source.path).or_else(guess).unwrap_or_else(by_size)
}

/// Compiles a source, writes its images, and passes on its warnings.
pub(crate) fn source(nvcc: &Nvcc, plan: &Plan, source: &Source, claim: &Claim) -> Result<Compiled> {
    let described = if plan.recipe.needs_code { None } else { front_end::describe(nvcc, plan, source) };
    let compiled = described.map_or_else(|| build(nvcc, plan, source, claim), Ok)?;
    let Compiled { images, interface, usage, inputs, warnings } = compiled;
    let path_of = |index: usize| match index.checked_sub(1) {
        None => source.output.clone(),
        Some(patch) => source.output.with_extension(format!("{patch}.fatbin")),
    };
    let paths = images.map(|(index, _)| path_of(index));
    for (path, image) in paths.all().iter().zip(images.all()) {
        files::write(path, image)?;
    }
    // An earlier build may have had more patches. Beside an output that the user named, such files are not ours.
    if source.output.starts_with(&nvcc.executor.places.work) {
        for left_over in (paths.all().len()..).map(path_of).take_while(|path| path.is_file()) {
            std::fs::remove_file(&left_over).map_err(|error| files::failed("remove", &left_over, error))?;
        }
    }
    nvcc.messages().relay(&nvcc.for_reader(&warnings));
    nvcc.executor.watch(&inputs);
    Ok(Compiled { images: paths, interface, usage, inputs, warnings })
}

fn build(nvcc: &Nvcc, plan: &Plan, source: &Source, claim: &Claim) -> Result<Compiled<Vec<u8>>> {
    let in_phases = (source.language == Language::Cuda).then(|| phases::module::build(nvcc, plan, source, claim));
    let mut compiled = match in_phases {
        Some(Ok(compiled)) => compiled,
        None => plain::build(nvcc, plan, source)?,
        // Plain nvcc would take as long again, and fail in the same way.
        Some(Err(error)) if matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::Bindings) => return Err(error),
        Some(Err(error)) => {
            phases::explain_failure(nvcc.executor, &source.path, &error);
            plain::build(nvcc, plan, source)?
        }
    };
    tiles::add_image(nvcc, plan, source, &mut compiled)?;
    Ok(compiled)
}
