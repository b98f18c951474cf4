//! Takes a module's sources through the phases, and reads their signatures on the way.

use super::object::Request;
use super::preprocess::Text;
use super::{Job, declined};
use crate::arch::Arch;
use crate::base::error::Result;
use crate::config::flags::{Flags, Opt};
use crate::cpp::declarations::Declaration;
use crate::cpp::{canonical, own};
use crate::exec::Claim;
use crate::interface::{Images, Interface};
use crate::nvcc::compile::Compiled;
use crate::nvcc::signatures::{self, Intermediates, View, places};
use crate::nvcc::{Nvcc, optix, usage};
use crate::plan::{Format, Plan, Signatures, Source};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// An error means that the source has to go to plain nvcc.
pub(in crate::nvcc) fn build(nvcc: &Nvcc, plan: &Plan, source: &Source, claim: &Claim) -> Result<Compiled<Vec<u8>>> {
    let flags = flags(nvcc, plan, source);
    let job = job(nvcc, plan, source, &flags, claim)?;
    if plan.recipe.format == Format::Object {
        return build_object(&job, nvcc, plan, source);
    }
    let units = job.units()?;
    let device = match units.cached() {
        Some(device) => device,
        None if plan.recipe.format == Format::Ptx && optix::is_called_in(units.all[0].text.content()?) => {
            return Err(declined("it calls OptiX"));
        }
        None => units.finish(units.draft()?)?,
    };
    let (preprocessed, compiled) = units.printed(&device);
    let warnings = [&job.script.remarks, &preprocessed, &compiled].map(String::as_str).join("\n\n");
    let mut all = device.images.into_iter();
    let mut images = Images::new(all.next().map(|(image, _)| image.0).unwrap_or_default());
    for (image, kernels) in all {
        images.add(image.0, kernels);
    }
    let inputs = watched(units.all.iter().map(|unit| &unit.text));
    let mut interface = device.interface;
    if job.described.is_some() {
        let views = units.all.iter().map(|unit| declarations(&job, nvcc, &unit.text, &interface));
        interface.declarations = places::joined(views.collect::<Result<Vec<_>>>()?);
    }
    Ok(Compiled { images, interface, usage: usage::parse(&warnings, false), inputs, warnings })
}

fn build_object(job: &Job, nvcc: &Nvcc, plan: &Plan, source: &Source) -> Result<Compiled<Vec<u8>>> {
    let (units, host) = job.texts()?;
    let describe = || match plan.recipe.signatures {
        Signatures::HostFunctions => {
            let (lowest, flags) = (plan.architectures.lowest(), Vec::from_iter(source.flags.arguments()));
            let (cache, inputs) = (&nvcc.executor.cache, (&nvcc.tool, &source.path, flags, lowest));
            let interface = cache.memoize(&(&inputs, host.text.key()), || {
                let text = host.text.content()?;
                let outline = own::outline_hash(text, |file| job.header_folders.is_system(file));
                cache.memoize(&(&inputs, outline), || signatures::host::describe(nvcc, source, text, lowest))
            })?;
            match interface.functions.is_empty() {
                true => Ok(interface),
                false => Ok(Interface { declarations: declarations(job, nvcc, &host.text, &interface)?, ..interface }),
            }
        }
        Signatures::None | Signatures::Kernels => Ok(Interface::default()),
    };
    let (object, interface) = job.executor.jobs.join(units.cost(), || job.object(&units, &host), describe);
    let (object, interface) = (object?, interface?);
    let inputs = watched(units.all.iter().map(|unit| &unit.text).chain([&host.text]));
    let usage = usage::parse(&object.printed, false);
    Ok(Compiled { images: Images::new(object.bytes), interface, usage, inputs, warnings: object.printed })
}

/// A comment that moves the declarations leaves the cached results as they are, so the places are looked up apart.
fn declarations(job: &Job, nvcc: &Nvcc, text: &Text, interface: &Interface) -> Result<Vec<Declaration>> {
    let (wanted, lines) = (places::wanted_names(interface), &text.summary.lines.0);
    let mut all: Vec<Declaration> = job.executor.cache.memoize(&(text.key(), &wanted), || {
        let numbered = (!lines.is_empty()).then(|| text.content().map(canonical::numbered)).transpose()?;
        let mut all = places::read(nvcc, numbered.as_deref().map_or(text.content(), Ok)?, &wanted);
        for declaration in &mut all {
            declaration.file = job.folders.hidden(&declaration.file);
        }
        Ok(all)
    })?;
    for declaration in &mut all {
        declaration.file = job.folders.shown(&declaration.file);
        for line in [&mut declaration.line, &mut declaration.last_line] {
            *line = canonical::real_line(*line, lines).unwrap_or(*line);
        }
    }
    Ok(all)
}

/// Guesses the milliseconds for a source that was never compiled. The preprocessing that this takes is cached.
pub(in crate::nvcc) fn guess_time(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Option<u64> {
    let (flags, claim) = (flags(nvcc, plan, source), nvcc.executor.jobs.claim(0));
    let job = job(nvcc, plan, source, &flags, &claim).ok()?;
    Some(job.expected_time(&job.device_text(&job.script.targets[0]).ok()?))
}

fn flags(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Flags {
    let assembles = !plan.architectures.machine_code().is_empty();
    source.flags.clone().with(&plan.gencode).with(nvcc.usage_flag(false).filter(|_| assembles))
}

fn job<'a>(nvcc: &'a Nvcc, plan: &'a Plan, source: &'a Source, flags: &'a Flags, claim: &'a Claim) -> Result<Job<'a>> {
    if nvcc.executor.has_wrapper() {
        return Err(declined("CUDAGEN_WRAPPER is set"));
    } else if nvcc.toolchain.target.is_msvc() {
        return Err(declined("the phases are not known for MSVC"));
    }
    let request = Request {
        executor: nvcc.executor,
        tool: &nvcc.tool,
        flags,
        source: &source.path,
        search_path: &nvcc.search_path,
        header_folders: &nvcc.header_folders,
        name: &plan.name,
        bases: &[],
        strategy: plan.recipe.strategy,
        claim,
    };
    let is_optimisation = |argument: &str| argument.starts_with("-O");
    let is_users_choice = nvcc.flags.has(Opt::Optimize) || nvcc.host_flags.arguments().any(is_optimisation);
    Ok(Job {
        follows_profile: plan.recipe.format == Format::Object && !is_users_choice,
        instances: &source.instances,
        described: (plan.recipe.signatures == Signatures::Kernels).then_some((nvcc, source)),
        ..Job::new(&request, plan.recipe.format)?
    })
}

fn watched<'a>(texts: impl Iterator<Item = &'a Text<'a>>) -> Vec<PathBuf> {
    let mut seen = BTreeSet::new();
    texts.flat_map(|text| &text.watched).filter(|path| seen.insert(path.as_os_str())).cloned().collect()
}

pub(super) fn describe_kernels(
    nvcc: &Nvcc,
    source: &Source,
    views: &[(&str, &str, Intermediates)],
) -> Result<Interface> {
    let mut all = Vec::new();
    for (name, preprocessed, intermediates) in views {
        let arch = Arch::parse(name).ok_or_else(|| declined(format!("nvcc names the unknown architecture {name}")))?;
        all.push(View { arch, preprocessed, intermediates });
    }
    all.sort_by_key(|view| view.arch);
    signatures::device::describe(nvcc, source, &all)
}
