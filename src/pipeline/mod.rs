//! The whole build, from modules to outputs and bindings. Every front goes through here.

pub(crate) mod budget;
pub(crate) mod database;
pub(crate) mod session;

use crate::arch::{Architectures, Requirement};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::codegen;
use crate::config::sources::{self, Language};
use crate::config::{Kind, Module};
use crate::nvcc::compile::{self, Compiled};
use crate::nvcc::{Nvcc, device_link as combine};
use crate::pipeline::session::Session;
use crate::plan::{Outputs, Plan, Planner};
use crate::script::request::Purpose;
use std::path::{Path, PathBuf};

/// Code refers to data by 32-bit distances.
const MOST_LINKABLE: u64 = 1_800_000_000;

/// A module that is ready to compile.
pub(crate) struct Prepared<'a> {
    pub plan: Plan,
    pub nvcc: Nvcc<'a>,
    pub headers: Vec<PathBuf>,
}

/// The architectures that a module is built for, or why it is left out.
pub(crate) fn qualify(session: &Session, module: &Module) -> Result<Result<Architectures, String>> {
    let usual = || meeting(session, module, session.architectures(module)?);
    let Some(all) = session.setting().for_bindings(&session.machine)? else { return usual() };
    // Committed bindings need only the signatures, and those of host code are the same for every architecture.
    let all = meeting(session, module, all)?;
    Ok(match module.kind {
        Kind::Fatbin if module.links_device_code() => all,
        Kind::Fatbin => all.map(|all| all.as_ptx()),
        _ => usual()?.or(all),
    })
}

fn meeting(session: &Session, module: &Module, selected: Architectures) -> Result<Result<Architectures, String>> {
    let Some(requirement) = module.requires.as_deref().map(Requirement::parse).transpose()? else {
        return Ok(Ok(selected));
    };
    let meeting = selected.meeting(&requirement, &session.machine.available())?;
    Ok(meeting
        .ok_or_else(|| format!("none of the selected architectures ({selected}) meets `requires = \"{requirement}\"`")))
}

pub(crate) fn prepare<'a>(
    session: &'a Session,
    module: &Module,
    architectures: &Architectures,
    outputs: Outputs,
) -> Result<Prepared<'a>> {
    let sources = sources::of(module, &session.root)?;
    let headers =
        if module.kind == Kind::Static { sources::headers(module, &session.root)? } else { Default::default() };
    for folder in sources.folders.iter().chain(&headers.folders) {
        if session.holds_build(folder) {
            session.report.warn(format!(
                "{} is searched for sources but also holds the build's own files, so Cargo reruns the build script \
                 every time; move the sources to a folder of their own, or name each file",
                folder.display()
            ));
        }
        session.report.watch(folder);
    }
    for folder in module.include.iter().filter(|folder| !session.root.join(folder).is_dir()) {
        session.report.warn(format!("`{}` in `include` is not a folder", folder.display()));
        // Cargo takes a missing path for a changed one.
        session.watch(&Vec::from_iter(
            session.root.join(folder).ancestors().find(|above| above.exists()).map(Path::to_owned),
        ));
    }
    let planner = Planner { root: &session.root, target: &session.machine.target, profile: &session.profile };
    let mut plan = planner.plan(module, &sources.files, architectures, outputs)?;
    plan.incremental &= session.errand.as_ref().is_none_or(|errand| errand.purpose == Purpose::Database);
    if session.errand.is_none()
        && (module.deny_spills == Some(true) || module.max_registers.is_some())
        && module.kind != Kind::Ptx
        && plan.architectures.machine_code().is_empty()
    {
        session.report.warn(format!(
            "the budgets of module `{}` are not checked: only PTX is built, which has no registers yet",
            module.name
        ));
    }
    let nvcc = Nvcc::new(session, module, &plan.user_flags)?;
    session.machine.compression_warning(&nvcc.all_flags).into_iter().for_each(|warning| session.report.warn(warning));
    Ok(Prepared { plan, nvcc, headers: headers.files })
}

/// Compiles the sources of all modules together, so that no core waits for a module to end.
pub(crate) fn build(session: &Session, modules: &[Prepared]) -> Result<()> {
    let sources: Vec<_> =
        modules.iter().flat_map(|module| module.plan.sources.iter().map(move |source| (module, source))).collect();
    let times = session.jobs.map(
        &sources,
        |_| 0,
        |(module, source)| compile::expected_time(&module.nvcc, &module.plan, source),
    );
    let compiled = session.jobs.map(
        &sources.into_iter().zip(times).collect::<Vec<_>>(),
        |(_, time)| *time,
        |((module, source), _)| {
            let compiled = compile::source(&module.nvcc, &module.plan, source)?;
            codegen::prefetch(&module.nvcc, &compiled.interface);
            Ok(compiled)
        },
    );
    let mut compiled = Error::gather(compiled)?.into_iter();
    session
        .wrapper
        .iter()
        .flat_map(|wrapper| crate::base::locked(&wrapper.failures).clone())
        .for_each(|failure| session.report.warn(failure));
    let modules: Vec<(_, Vec<_>)> =
        modules.iter().map(|module| (module, compiled.by_ref().take(module.plan.sources.len()).collect())).collect();
    let finished = session.jobs.map(
        &modules,
        |_| 0,
        |(module, compiled)| finish(module, compiled).map_err(|error| in_module(error, &module.plan.module)),
    );
    Error::gather(finished).map(drop)
}

pub(crate) fn in_module(error: Error, module: &Module) -> Error {
    error.within(format_args!("module `{}`", module.name))
}

fn finish(module: &Prepared, compiled: &[Compiled]) -> Result<()> {
    let Prepared { plan, nvcc, .. } = module;
    let mut objects: Vec<&Path> = plan.sources.iter().map(|source| source.output.as_path()).collect();
    let mut linked = Vec::new();
    if let Some(link) = &plan.device_link {
        let device_sources = plan.sources.iter().filter(|source| source.language == Language::Cuda);
        let inputs: Vec<_> = device_sources.map(|source| source.output.as_path()).collect();
        linked = combine::device_link(nvcc, link, &inputs)?;
        objects.push(&link.output);
    }
    let own = plan.sources.iter().zip(compiled).map(|(source, compiled)| (source.path.as_str(), &compiled.usage));
    let usage =
        own.chain([("the device link", &linked)]).flat_map(|(source, all)| all.iter().map(move |one| (source, one)));
    // `inspect` is how one looks into a broken budget.
    if nvcc.session.errand.is_none() {
        budget::check(&plan.module, &usage.collect::<Vec<_>>(), nvcc.session.report)?;
    }
    if let Some(archive) = &plan.archive {
        combine::archive(nvcc, &objects, archive)?;
    }
    let whole = plan.archive.as_deref().or(plan.device_link.as_ref().map(|link| link.output.as_path()));
    let results = whole.map_or(objects, |whole| vec![whole]);
    if results.iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum::<u64>() > MOST_LINKABLE {
        nvcc.session.report.warn(format!(
            "module `{}` has over 1.8 GB of code, and a program of more than 2 GB does not link; \
             choose fewer architectures, or add `flags = [\"-Xfatbin=-compress-all\"]`",
            plan.module.name
        ));
    }
    results.iter().try_for_each(|path| nvcc.session.answer("code", &plan.module, path))?;
    match &plan.outputs.bindings {
        Some(path) => files::write(path, codegen::generate(module, compiled, path)?),
        None => Ok(()),
    }
}
