//! Learns signatures and layouts from nvcc.
//!
//! All that cudagen assumes about the contents of nvcc's intermediate files is in this folder.
//! What it reads is checked against the PTX and against nvcc's own figures, and where it cannot
//! be read, the user gets a warning and no binding, never a wrong one.

pub mod constants;
mod declarator;
pub mod device;
pub mod host;
pub mod host_probe;
mod host_text;
pub mod lookups;
mod lowered;
pub(super) mod lowering;
mod measure;
pub mod places;
mod probe;
mod ptx;
pub(super) mod tile;
mod toolkit_types;

use super::Nvcc;
use super::stage::Stage;
use super::tools::cicc::{Depth, Intermediates};
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::join;
use cudagen_config::arch::{Arch, gencode};
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::Source;
use cudagen_config::variables::FOR_NVCC;
use cudagen_cpp::{demangle, outline, tokens};
use cudagen_exec::Action;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// What steps that belong to no single source are reported under.
const SUBJECT: &str = "the bindings";
/// The file that a probe's questions claim to be in, by which errors are traced to them.
const FILE: &str = "cudagen-questions";

impl Nvcc<'_> {
    /// An action without the architectures that nvcc's own variables add.
    ///
    /// With several architectures, nvcc gives its intermediate files other names, and preprocesses for the last.
    pub(crate) fn action_for_one_architecture(&self) -> Action<'_> {
        let without_architectures = |name: &str| {
            // The words keep their quotes, which nvcc reads in its own way.
            let flags = Flags::nvcc(self.executor.env.get(name)?.split(' ').filter(|word| !word.is_empty()));
            let options = [Opt::GenerateCode, Opt::GpuArchitecture, Opt::GpuCode];
            let others = flags.iter().filter(|flag| !options.contains(&flag.option)).flat_map(|flag| &flag.arguments);
            options.iter().any(|option| flags.has(*option)).then(|| (name.to_owned(), join(others, " ")))
        };
        let variables = FOR_NVCC.iter().copied().filter_map(without_architectures);
        self.action().with_implied_variables(variables.into_map())
    }
}

/// What nvcc made of one source for one architecture.
pub struct View<'a> {
    pub arch: Arch,
    pub preprocessed: &'a str,
    pub intermediates: &'a Intermediates,
}

pub fn parse_everything(text: &str) {
    drop((lowered::parse(text, false), ptx::parse(text)));
}

/// The symbols of the kernels that PTX defines.
pub fn kernels_of_ptx(text: &str) -> Vec<String> {
    ptx::parse(text).entries.into_iter().map(|entry| entry.symbol).collect()
}

/// Compiles a source with its kernels emptied, for one whose own compilation kept no intermediate files.
pub(super) fn compile_outline(nvcc: &Nvcc, source: &Source, arch: Arch, preprocessed: &str) -> Result<Intermediates> {
    let tokens = tokens::split(preprocessed);
    let functions = outline::functions(&tokens);
    let text = outline::without_bodies(preprocessed, &tokens, functions.iter().filter(|function| function.global));
    lowering::Lowering { nvcc, flags: &source.flags, arch, depth: Depth::Ptx }
        .run(text, &Stage::ReadSignatures.of(&source.path))
}

/// The symbols of the kernels and the variables in lowered C.
pub(super) fn symbols(nvcc: &Nvcc, lowered: &str) -> Vec<String> {
    let lowered = lowered::parse(lowered, nvcc.toolchain.target.is_windows());
    lowered.kernels.into_keys().chain(lowered.variables.into_keys()).collect()
}

/// The symbols of the kernels in lowered C, or the reason why more than their signatures decides what is bound.
pub(super) fn plain_kernels(nvcc: &Nvcc, lowered: &str) -> Result<BTreeSet<String>, &'static str> {
    let lowered = lowered::parse(lowered, nvcc.toolchain.target.is_windows());
    if lowered.variables.values().any(|variable| !nvcc.is_system(&variable.file)) {
        Err("only the optimiser can tell which of its device variables stay")
    } else if !lowered.tiles.is_empty() {
        Err("it has tile kernels")
    } else if lowered.kernels.keys().any(|symbol| demangle::is_made_up(symbol)) {
        Err("the compiler makes up the symbol of one of its kernels")
    } else {
        Ok(lowered.kernels.into_keys().into_set())
    }
}

/// A piece of source text after preprocessing.
pub struct Preprocessed {
    arch: Arch,
    pub text: String,
    /// The files that it included.
    pub read: Vec<PathBuf>,
}

/// Preprocesses a piece of source text, such as a list of `#include` lines.
pub fn preprocess(nvcc: &Nvcc, flags: &Flags, text: &str) -> Result<Preprocessed> {
    let newest_plain = nvcc.toolchain.toolkit.supported.iter().rfind(|arch| **arch == Arch::plain(arch.capability));
    let arch = *newest_plain.ok_or_else(|| Error::new(ErrorKind::Toolchain, "nvcc supports no architecture"))?;
    let action = nvcc.action_for_one_architecture().args(flags.arguments()).args(["-E", &gencode(arch, "compute")]);
    let action =
        action.output("-o", "text.cup").input("text.cu", cudagen_exec::spelling::of_includes(text).into_bytes());
    let outputs = nvcc.run(&action, &Stage::ReadHeaders.of(SUBJECT))?;
    let (text, read) = nvcc.read_preprocessed(&outputs, "text.cup")?;
    Ok(Preprocessed { arch, text: cudagen_base::search::replace(&text, &outputs.scratch.argument(""), ""), read })
}

/// The C++ that says which results this target returns through a hidden pointer, although it would pass them directly.
fn rule_for_results(nvcc: &Nvcc) -> &'static str {
    if nvcc.toolchain.target.is_msvc() { include_str!("../../include/msvc_results.h") } else { "" }
}

/// The questions that a compiler's errors mention, as `FILE(7)`, `FILE:7` or `line 7 of FILE`.
fn refused_lines(output: &str) -> BTreeSet<usize> {
    let numbers = output.match_indices(FILE).filter_map(|(at, _)| {
        let after = output[at + FILE.len()..].strip_prefix(['(', ':']).and_then(|rest| rest.split([')', ':']).next());
        after.or_else(|| output[..at].strip_suffix(" of ")?.rsplit(' ').next())?.parse::<usize>().ok()
    });
    numbers.filter_map(|line| line.checked_sub(1)).into_set()
}
