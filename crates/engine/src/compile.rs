//! Brings one source's output up to date, by the quickest way that is safe for it.

use super::phases;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_config::plan::{Plan, Source};
use cudagen_config::sources::Language;
use cudagen_exec::{Claim, Settings};
use cudagen_nvcc::compiled::Compiled;
use cudagen_nvcc::{Nvcc, plain, tiles, without_code};

/// The milliseconds that a source is expected to take, by which the longest are started first.
pub fn expected_time(nvcc: &Nvcc, plan: &Plan, source: &Source) -> u64 {
    let by_size = || nvcc.root().join(&source.path).metadata().map_or(0, |file| 1000 + file.len() / 5);
    let guess = || {
        (source.language == Language::Cuda && plan.recipe.needs_code)
            .then(|| phases::module::guess_time(nvcc, plan, source))
            .flatten()
    };
    phases::job::last_time(nvcc.executor, &source.path).or_else(guess).unwrap_or_else(by_size)
}

/// Compiles a source, writes its images, and passes on its warnings.
pub fn source(nvcc: &Nvcc, plan: &Plan, source: &Source, claim: &Claim) -> Result<Compiled> {
    let flags = source.flags.clone().with(&plan.gencode).spelled();
    nvcc.executor.explain_changes(&source.path, &plan.name, &Settings { identity: nvcc.tool.identity.clone(), flags });
    let described = if plan.recipe.needs_code { None } else { without_code::describe(nvcc, plan, source)? };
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
    let plain = || plain::build(nvcc, plan, source);
    let mut compiled = match source.language {
        Language::Cuda => {
            phases::or_plain(nvcc.executor, &source.path, phases::module::build(nvcc, plan, source, claim), plain)?
        }
        _ => plain()?,
    };
    tiles::add_image(nvcc, plan, source, &mut compiled)?;
    Ok(compiled)
}
