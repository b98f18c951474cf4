//! Takes a module's sources through the phases, and reads their signatures on the way.

use super::device::Units;
use super::job::{InModule, Job, Request};
use super::object::{Finished, Halves};
use super::preprocess::Text;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::{Format, Plan, Signatures, Source};
use cudagen_cpp::declarations::Declaration;
use cudagen_cpp::interface::{Images, Interface};
use cudagen_cpp::{canonical, own};
use cudagen_exec::{Claim, Key};
use cudagen_nvcc::attempt::{Attempt, declined};
use cudagen_nvcc::compiled::Compiled;
use cudagen_nvcc::signatures::{self, places};
use cudagen_nvcc::{Nvcc, usage};
use std::collections::BTreeSet;
use std::path::PathBuf;

pub(crate) fn build(nvcc: &Nvcc, plan: &Plan, source: &Source, claim: &Claim) -> Attempt<Compiled<Vec<u8>>> {
    let flags = flags(nvcc, plan, source);
    let job = job(nvcc, plan, source, &flags, claim)?;
    match plan.recipe.format {
        Format::Object => build_object(&job, nvcc, plan, source),
        Format::Fatbin | Format::Ptx | Format::Cubin => build_images(&job, nvcc, plan),
    }
}

fn build_images(job: &Job, nvcc: &Nvcc, plan: &Plan) -> Attempt<Compiled<Vec<u8>>> {
    let units = Units::preprocess(job)?;
    let device = units.build()?;
    let printed = units.printed(&device);
    let warnings =
        [&job.tools.script.remarks, &printed.by_preprocessor, &printed.by_compilers].map(String::as_str).join("\n\n");
    let mut all = device.images.into_iter();
    let mut images = Images::new(all.next().map(|(image, _)| image.0).unwrap_or_default());
    for (image, kernels) in all {
        images.add(image.0, kernels);
    }
    let inputs = watched(units.all.iter().map(|unit| &unit.text));
    let mut interface = device.interface;
    if plan.recipe.signatures == Signatures::Kernels {
        let views = units.all.iter().map(|unit| declarations(job, nvcc, &unit.text, &interface));
        interface.declarations = places::joined(views.collect::<Attempt<Vec<_>>>()?);
    }
    Ok(Compiled { images, interface, usage: usage::parse(&warnings, job.is_relocatable()), inputs, warnings })
}

fn build_object(job: &Job, nvcc: &Nvcc, plan: &Plan, source: &Source) -> Attempt<Compiled<Vec<u8>>> {
    let halves = Halves::preprocess(job)?;
    let describe = || match plan.recipe.signatures {
        Signatures::HostFunctions => host_functions(job, nvcc, plan, source, &halves.host.text),
        Signatures::None | Signatures::Kernels => Ok(Interface::default()),
    };
    let (finished, interface) = job.executor.jobs.join(halves.units.cost(), || halves.finish(), describe);
    // A source with an error fails both, and plain nvcc is to report that.
    let Finished { object, patch } = finished?;
    let mut images = Images::new(object.bytes);
    if let Some(patch) = patch {
        images.add(patch, []);
    }
    let usage = usage::parse(&object.printed, job.is_relocatable());
    let inputs = watched(halves.texts());
    Ok(Compiled { images, interface: interface?, usage, inputs, warnings: object.printed })
}

/// The functions are looked up by the text, and then by its outline, which an edit inside a body leaves as it is.
fn host_functions(job: &Job, nvcc: &Nvcc, plan: &Plan, source: &Source, text: &Text) -> Attempt<Interface> {
    let cache = &nvcc.executor.cache;
    let lowest = plan.architectures.lowest();
    let inputs = (&nvcc.tool, &source.path, Vec::from_iter(source.flags.arguments()), lowest);
    let interface = cache.memoize_under(Key::of(&(&inputs, text.key)), || -> Attempt<Interface> {
        let content = text.content()?;
        let outline = own::outline_hash(content, |file| job.is_system(file));
        Ok(cache.memoize(&(&inputs, outline), || signatures::host::describe(nvcc, source, content, lowest))?)
    })?;
    if interface.functions.is_empty() {
        return Ok(interface);
    }
    Ok(Interface { declarations: declarations(job, nvcc, text, &interface)?, ..interface })
}

/// A comment that moves the declarations leaves the cached results as they are, so the places are looked up apart.
fn declarations(job: &Job, nvcc: &Nvcc, text: &Text, interface: &Interface) -> Attempt<Vec<Declaration>> {
    let wanted = places::wanted_names(interface);
    let lines = &text.summary.lines.0;
    let mut all =
        job.executor.cache.memoize_under(Key::of(&(text.key, &wanted)), || -> Attempt<Vec<Declaration>> {
            let content = text.content()?;
            let numbered = (!lines.is_empty()).then(|| canonical::numbered(content));
            let mut all = places::read(nvcc, numbered.as_deref().unwrap_or(content), &wanted);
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
pub(crate) fn guess_time(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Option<u64> {
    let flags = flags(nvcc, plan, source);
    let claim = nvcc.executor.jobs.claim(0);
    let job = job(nvcc, plan, source, &flags, &claim).ok()?;
    Some(Text::for_device(&job, &job.tools.script.targets[0]).ok()?.expected_time())
}

fn flags(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Flags {
    let assembles = !plan.architectures.machine_code().is_empty();
    source.flags.clone().with(&plan.gencode).with(nvcc.usage_flag(plan.recipe.relocatable).filter(|_| assembles))
}

fn job<'a>(nvcc: &'a Nvcc, plan: &'a Plan, source: &'a Source, flags: &'a Flags, claim: &'a Claim) -> Attempt<Job<'a>> {
    if nvcc.executor.has_wrapper() {
        return Err(declined("CUDAGEN_WRAPPER is set"));
    } else if nvcc.toolchain.target.is_msvc() != cfg!(windows) {
        return Err(declined("the phases are not known for this target"));
    }
    let is_optimisation = |argument: &str| argument.starts_with("-O");
    let is_users_choice = nvcc.flags.has(Opt::Optimize) || nvcc.host_flags.arguments().any(is_optimisation);
    Job::new(Request {
        compilers: nvcc.compilers(),
        flags,
        source: &source.path,
        format: plan.recipe.format,
        name: &plan.name,
        object_id: &plan.name,
        origin: &plan.name,
        place: "",
        bases: &[],
        strategy: plan.recipe.strategy,
        claim,
        module: Some(InModule {
            nvcc,
            source,
            follows_profile: plan.recipe.format == Format::Object && !is_users_choice,
            takes_several_images: !plan.is_exported && (!plan.recipe.relocatable || plan.device_link.is_some()),
            wants_signatures: plan.recipe.signatures == Signatures::Kernels,
        }),
    })
}

fn watched<'t, 'a: 't>(texts: impl Iterator<Item = &'t Text<'a>>) -> Vec<PathBuf> {
    let mut seen = BTreeSet::new();
    texts.flat_map(|text| &text.watched).filter(|path| seen.insert(path.as_os_str())).cloned().collect()
}
