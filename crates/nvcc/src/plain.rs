//! Compiles a source with one call of nvcc, as a user would.

use super::compiled::Compiled;
use super::one_call::{self, DEPFILE, Driver, Listed};
use super::signatures::{self, View, places};
use super::stage::Stage;
use super::tools::cicc::Intermediates;
use super::{Nvcc, implicit, optix, usage};
use cudagen_base::codec::{Bytes, codec};
use cudagen_base::error::Result;
use cudagen_config::arch::{Arch, gencode};
use cudagen_config::plan::{Format, Plan, Signatures, Source};
use cudagen_config::sources::Language;
use cudagen_cpp::depfile;
use cudagen_cpp::interface::{Images, Interface};
use cudagen_exec::{Action, Digest, Outputs};
use std::path::Path;
use std::time::SystemTime;

/// MSVC would add `.obj` to a name that has no ending.
const OUTPUT: &str = "output.o";
/// gcc would take `NAME.gch` for a source's first header, however old it is, and list none of the headers in it. So
/// this file comes first.
const EMPTY_HEADER: &str = "/dev/null";

struct Stored {
    output: Bytes,
    warnings: String,
    interface: Interface,
}
codec! { struct Stored { output, warnings, interface } }

pub fn build(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Result<Compiled<Vec<u8>>> {
    let step = Stage::Compile.of(&source.path);
    let usual = usual_action(nvcc, plan, source);
    let mut action = usual.clone();
    if source.language == Language::Cuda {
        let seed = Digest::of(source.path.as_bytes()).hex();
        let seeds = one_call::Seeds { of_source: &seed, of_object: &seed };
        action = one_call::reproducible(action, seeds, nvcc.toolchain.toolkit.version(), nvcc.flags.arguments());
    }
    let has_host_code = plan.recipe.format == Format::Object;
    if has_host_code && nvcc.host.is_gcc() {
        action = one_call::listing_assembler_inputs(action, Driver::Nvcc);
    }
    let tracking = cudagen_exec::TrackedSource { path: &source.path, variant: "", search_path: &nvcc.search_path };
    let arguments = Vec::from_iter([&source.flags, &nvcc.flags].into_iter().flat_map(implicit::for_every_tool));
    let needs_its_pdb = has_host_code && nvcc.host.is_msvc() && implicit::writes_pdb(&arguments, nvcc.executor.env);
    // With the time in its key, no later build finds the object.
    let key = (&action, plan.recipe.signatures, needs_its_pdb.then(SystemTime::now));
    let tracked = nvcc.executor.cache.memoize_tracked(&key, &tracking, |reason| {
        nvcc.messages().explain(&source.path, reason);
        let described = |outputs: Outputs| -> Result<_> { Ok((describe(nvcc, plan, source, &outputs)?, outputs)) };
        // A wrapper's own cache may not know what the assembler reads.
        let is_reliable = |outputs: &Outputs| {
            let included = depfile::parse(&outputs.text(DEPFILE).unwrap_or_default());
            !has_host_code || !nvcc.executor.cache.has_assembler_input(&included, &source.path)
        };
        let wrapped = match nvcc.executor.run_wrapped(&usual, &step, DEPFILE)?.filter(is_reliable) {
            Some(outputs) => Some(described(outputs)?),
            None => None,
        };
        // nvcc invents some symbols anew in each run, so the run that describes a wrapped one would not match its output.
        let (interface, outputs) = match wrapped.filter(|(interface, _)| !interface.has_symbols_of_one_compilation()) {
            Some(wrapped) => wrapped,
            None if plan.recipe.format == Format::Ptx => described(optix::compile_to_ptx(nvcc, &action, &step)?)?,
            None => described(nvcc.run(&action, &step)?)?,
        };
        let mut read = Listed::read(&outputs)?.for_cache(has_host_code);
        read.files.retain(|path| path != Path::new(EMPTY_HEADER));
        Ok((Stored { output: Bytes(outputs.bytes(OUTPUT)?), warnings: outputs.printed, interface }, read))
    })?;
    crate::report_untracked(nvcc.executor, &source.path, &tracked);
    let Stored { output, warnings, interface } = tracked.value;
    let usage = usage::parse(&warnings, plan.recipe.relocatable);
    Ok(Compiled { images: Images::new(output.0), interface, usage, inputs: tracked.watched, warnings })
}

/// The command that a user would write, which a wrapper such as sccache understands.
fn usual_action<'a>(nvcc: &'a Nvcc, plan: &Plan, source: &Source) -> Action<'a> {
    let assembles = source.language == Language::Cuda && !plan.architectures.machine_code().is_empty();
    let mut arguments = [&source.flags, &nvcc.flags].into_iter().flat_map(implicit::for_every_tool);
    let has_debug_information = nvcc.hides_debug_flag || arguments.any(|argument| implicit::records_folder(&argument));
    let avoids_precompiled_headers = source.language != Language::Cuda && !nvcc.toolchain.target.is_msvc();
    let action = (nvcc.action())
        .arg(plan.recipe.format.option())
        .args(avoids_precompiled_headers.then(|| format!("-Xcompiler=-include,{EMPTY_HEADER}")))
        .args(source.flags.arguments())
        .args(&plan.gencode)
        .args(nvcc.usage_flag(plan.recipe.relocatable).filter(|_| assembles))
        .output("-o", OUTPUT)
        .recording_folder(has_debug_information.then_some(nvcc.root()));
    with_input(one_call::listing_includes(action), source)
}

/// A source's instances are the main file. It has the source's name, after which nvcc names the files that it keeps.
pub(crate) fn with_input<'a>(action: Action<'a>, source: &Source) -> Action<'a> {
    if source.instances.is_empty() {
        return action.arg(&source.path);
    }
    let name = cudagen_base::files::name(source.path.as_ref());
    action.arg("--pre-include").forced_include(&source.path).input(&name, source.instances.clone().into_bytes())
}

/// Reads the signatures from the intermediate files, or makes those that are missing.
///
/// A wrapper keeps no intermediate files, and neither does a compilation of plain C or C++.
fn describe(nvcc: &Nvcc, plan: &Plan, source: &Source, outputs: &Outputs) -> Result<Interface> {
    let preprocess = |arch: Arch, extra: Option<&str>| {
        let action = nvcc
            .action_for_one_architecture()
            .arg("-E")
            .args(source.flags.arguments())
            .args(extra)
            .arg(gencode(arch, "compute"));
        let outputs =
            nvcc.run(&with_input(action.output("-o", "text"), source), &Stage::Preprocess.of(&source.path))?;
        outputs.text("text").map(|text| nvcc.normalised(text))
    };
    match plan.recipe.signatures {
        Signatures::None if plan.recipe.format == Format::Object => Ok(Interface::default()),
        Signatures::None => {
            let text = |arch| Some((arch, kept(outputs, source, Some(arch), "cpp1.ii")?));
            signatures::tile::describe(nvcc, source, plan.architectures.all().into_iter().filter_map(text))
        }
        Signatures::HostFunctions => {
            let lowest = plan.architectures.lowest();
            let text = match kept(outputs, source, None, "cpp4.ii") {
                Some(text) => nvcc.normalised(text),
                None => preprocess(lowest, Some("-U__CUDA_ARCH__"))?,
            };
            Ok(with_declarations(nvcc, signatures::host::describe(nvcc, source, &text, lowest)?, [&text]))
        }
        Signatures::Kernels => {
            let mut texts = Vec::new();
            for arch in plan.architectures.all() {
                let kept = |ending| kept(outputs, source, Some(arch), ending);
                if let (Some(preprocessed), Some(ptx)) = (kept("cpp1.ii"), kept("ptx")) {
                    let [lowered, stub] =
                        ["cudafe1.gpu", "cudafe1.stub.c"].map(|ending| kept(ending).unwrap_or_default());
                    texts.push((arch, nvcc.normalised(preprocessed), Intermediates { lowered, stub, ptx }));
                } else {
                    let preprocessed = preprocess(arch, None)?;
                    let intermediates = signatures::compile_outline(nvcc, source, arch, &preprocessed)?;
                    texts.push((arch, preprocessed, intermediates));
                }
            }
            let views = texts.iter().map(|(arch, preprocessed, intermediates)| View {
                arch: *arch,
                preprocessed,
                intermediates,
            });
            let interface = signatures::device::describe(nvcc, source, &Vec::from_iter(views))?;
            Ok(with_declarations(nvcc, interface, texts.iter().map(|(_, text, _)| text)))
        }
    }
}

pub(crate) fn with_declarations<'a>(
    nvcc: &Nvcc,
    interface: Interface,
    texts: impl IntoIterator<Item = &'a String>,
) -> Interface {
    let wanted = places::wanted_names(&interface);
    let views = texts.into_iter().map(|text| places::read(nvcc, text, &wanted));
    Interface { declarations: places::joined(views), ..interface }
}

/// A file that `--keep` left. Its name holds the architecture only where there are several.
fn kept(outputs: &Outputs, source: &Source, arch: Option<Arch>, ending: &str) -> Option<String> {
    let stem = Path::new(&source.path).file_stem().unwrap_or_default().to_string_lossy();
    let for_arch = arch.map(|arch| format!("{stem}.compute_{arch}.{ending}"));
    for_arch.into_iter().chain([format!("{stem}.{ending}")]).find_map(|name| outputs.text(&name).ok())
}
