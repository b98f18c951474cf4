//! Reads a source's signatures without optimising or assembling anything, for a run that wants no code.

use super::Nvcc;
use super::attempt::{self, Attempt, declined};
use super::compiled::Compiled;
use super::plain::{with_declarations, with_input};
use super::signatures::lowering::{Lowering, STOPS_EARLY};
use super::signatures::{self, View};
use super::stage::Stage;
use super::tools::cicc::{Depth, Intermediates};
use cudagen_base::error::Result;
use cudagen_config::arch::{Arch, gencode};
use cudagen_config::flags::Flags;
use cudagen_config::plan::{Plan, Signatures, Source};
use cudagen_config::sources::Language;
use cudagen_cpp::interface::{Images, Interface};
use cudagen_exec::{Key, Tool};
use std::path::PathBuf;

/// All that an answer about a source depends on, apart from the files that it reads.
#[derive(Hash)]
struct Inputs<'a> {
    question: Question,
    tool: &'a Tool,
    path: &'a str,
    flags: Vec<&'a str>,
    instances: &'a str,
    architectures: &'a [Arch],
}

#[derive(Hash)]
enum Question {
    Signatures(Signatures),
    Includes,
    Symbols,
}

impl<'a> Inputs<'a> {
    fn new(question: Question, nvcc: &'a Nvcc, source: &'a Source, architectures: &'a [Arch]) -> Self {
        let flags = source.flags.arguments().collect();
        Self { question, tool: &nvcc.tool, path: &source.path, flags, instances: &source.instances, architectures }
    }
}

/// Returns `None` where only a whole compilation can tell. The executor is told why.
pub fn describe(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Result<Option<Compiled<Vec<u8>>>> {
    let architectures = plan.architectures.all();
    let inputs = Inputs::new(Question::Signatures(plan.recipe.signatures), nvcc, source, &architectures);
    let tracking =
        cudagen_exec::TrackedSource { path: &source.path, variant: "signatures", search_path: &nvcc.search_path };
    let tracked =
        nvcc.executor.cache.memoize_tracked_under(Key::of(&inputs), &tracking, |_| match plan.recipe.signatures {
            Signatures::Kernels => kernels(nvcc, source, &architectures),
            Signatures::HostFunctions | Signatures::None => Ok(host_code(nvcc, plan, source)?),
        });
    let explain = |reason| nvcc.executor.fall_back(&source.path, format_args!("it is compiled, because {reason}"));
    Ok(attempt::unless_declined(tracked, explain)?.map(|tracked| Compiled {
        images: Images::new(Vec::new()),
        interface: tracked.value,
        usage: Vec::new(),
        inputs: tracked.watched,
        warnings: String::new(),
    }))
}

/// The files that a source includes when it is compiled with these flags.
pub fn files_read(nvcc: &Nvcc, path: &str, flags: &Flags, arch: Arch) -> Result<Vec<PathBuf>> {
    let name = String::new();
    let output = PathBuf::new();
    let instances = String::new();
    let source =
        Source { path: path.to_owned(), name, language: Language::Cuda, flags: flags.clone(), output, instances };
    let tracking = cudagen_exec::TrackedSource { path, variant: "includes", search_path: &nvcc.search_path };
    let inputs = Inputs::new(Question::Includes, nvcc, &source, std::slice::from_ref(&arch));
    let read = |_: &str| preprocess(nvcc, &source, arch, true).map(|(_, read)| (read.clone(), read));
    Ok(nvcc.executor.cache.memoize_tracked(&inputs, &tracking, read)?.value)
}

/// The symbols of the kernels and variables that a source has for an architecture, found without compiling any kernel.
pub fn symbols(nvcc: &Nvcc, source: &Source, arch: Arch) -> Result<Vec<String>> {
    let tracking =
        cudagen_exec::TrackedSource { path: &source.path, variant: "symbols", search_path: &nvcc.search_path };
    let inputs = Inputs::new(Question::Symbols, nvcc, source, std::slice::from_ref(&arch));
    let tracked = nvcc.executor.cache.memoize_tracked(&inputs, &tracking, |_| {
        let (text, read) = preprocess(nvcc, source, arch, false)?;
        Ok((signatures::symbols(nvcc, &signatures::compile_outline(nvcc, source, arch, &text)?.lowered), read))
    })?;
    nvcc.executor.watch(&tracked.watched);
    Ok(tracked.value)
}

/// Returns the text, and the files that were read for it.
pub fn preprocess(nvcc: &Nvcc, source: &Source, arch: Arch, is_for_host: bool) -> Result<(String, Vec<PathBuf>)> {
    let action = nvcc
        .action_for_one_architecture()
        .arg("-E")
        .args(source.flags.arguments())
        .args(is_for_host.then_some("-U__CUDA_ARCH__"));
    let action = with_input(action.arg(gencode(arch, "compute")).output("-o", "text"), source);
    let outputs = nvcc.run(&action, &Stage::Preprocess.for_arch(&source.path, &arch.to_string()))?;
    let (text, mut read) = nvcc.read_preprocessed(&outputs, "text").map_err(|error| error.within(&source.path))?;
    read.push(source.path.clone().into());
    Ok((text, read))
}

fn host_code(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Result<(Interface, Vec<PathBuf>)> {
    let lowest = plan.architectures.lowest();
    let (text, read) = preprocess(nvcc, source, lowest, true)?;
    if plan.recipe.signatures == Signatures::None {
        return Ok((Interface::default(), read));
    }
    Ok((with_declarations(nvcc, signatures::host::describe(nvcc, source, &text, lowest)?, [&text]), read))
}

fn kernels(nvcc: &Nvcc, source: &Source, architectures: &[Arch]) -> Attempt<(Interface, Vec<PathBuf>)> {
    if nvcc.toolchain.toolkit.version() < STOPS_EARLY {
        return Err(declined(format!("nvcc cannot stop after its front end before CUDA {STOPS_EARLY}")));
    }
    // A source that must be compiled shows that for the first architecture already.
    let first = lower(nvcc, source, architectures[0])?;
    let rest = attempt::all(nvcc.executor.jobs.map(&architectures[1..], |_| 0, |arch| lower(nvcc, source, *arch)))?;
    let all = Vec::from_iter([first].into_iter().chain(rest));
    let views = architectures.iter().zip(&all).map(|(arch, one)| View {
        arch: *arch,
        preprocessed: &one.text,
        intermediates: &one.intermediates,
    });
    let interface = signatures::device::describe(nvcc, source, &Vec::from_iter(views))?;
    let interface = with_declarations(nvcc, interface, all.iter().map(|one| &one.text));
    Ok((interface, all.into_iter().flat_map(|one| one.read).collect()))
}

struct Lowered {
    text: String,
    read: Vec<PathBuf>,
    intermediates: Intermediates,
}

/// The types come from the whole text, since bodies use some of them. The PTX comes from the text without bodies.
fn lower(nvcc: &Nvcc, source: &Source, arch: Arch) -> Attempt<Lowered> {
    let (text, read) = preprocess(nvcc, source, arch, false)?;
    let lowering = Lowering { nvcc, flags: &source.flags, arch, depth: Depth::Lowering };
    let whole = lowering.run(text.clone(), &Stage::Check.for_arch(&source.path, &arch.to_string()))?;
    let kernels = signatures::plain_kernels(nvcc, &whole.lowered).map_err(declined)?;
    let outline = signatures::compile_outline(nvcc, source, arch, &text)?;
    if signatures::plain_kernels(nvcc, &outline.lowered) != Ok(kernels) {
        return Err(declined("one of its kernels instantiates another"));
    }
    Ok(Lowered { text, read, intermediates: Intermediates { ptx: outline.ptx, ..whole } })
}
