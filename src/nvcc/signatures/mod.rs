//! Learns signatures and layouts from nvcc.
//!
//! All that cudagen assumes about the contents of nvcc's intermediate files is in this folder.
//! What it reads is checked against the PTX and against nvcc's own figures, and where it cannot
//! be read, the user gets a warning and no binding, never a wrong one.

mod declarator;
pub(crate) mod device;
pub(crate) mod host;
mod host_text;
mod lowered;
mod measure;
mod probe;
mod ptx;
pub(crate) mod toolkit_types;

use crate::arch::{Arch, gencode};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::cpp::demangle;
use crate::cpp::depfile;
use crate::cpp::{outline, tokens};
use crate::interface::{Type, Types};
use crate::nvcc::Nvcc;
use crate::plan::Source;
use crate::plan::flags::without_language;
use lowered::Lowered;
use probe::Probe;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What nvcc made of one source for one architecture.
pub(crate) struct View<'a> {
    pub arch: Arch,
    pub preprocessed: &'a str,
    pub lowered: &'a str,
    pub stub: &'a str,
    pub ptx: &'a str,
}

/// An image that has no state: each kernel's symbol with its name in the source, and its constants' symbols.
pub(crate) struct Survey {
    pub kernels: Vec<(String, String)>,
    pub constants: Vec<String>,
}

#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub(crate) fn parse_everything(text: &str) {
    drop((lowered::parse(text, false), ptx::parse(text), crate::codegen::names::readable(&demangle::signature(text))));
}

/// The symbols of the kernels that PTX defines.
#[cfg(feature = "cli")]
pub(crate) fn kernels_of_ptx(text: &str) -> Vec<String> {
    ptx::parse(text).entries.into_iter().map(|entry| entry.symbol).collect()
}

/// `None` where the image has a variable that kernels or the host could write.
pub(crate) fn survey(ptx: &str, lowered: &str) -> Option<Survey> {
    let contents = ptx::parse(ptx);
    // The compiler's own: strings, initialisers of local arrays, and the maths library's tables.
    let is_compilers =
        |symbol: &str| ["$str", "__unnamed_", "__const_$", "__cudart_"].iter().any(|start| symbol.starts_with(start));
    let variables: Vec<_> =
        contents.variables.into_iter().map(|(symbol, _)| symbol).filter(|symbol| !is_compilers(symbol)).collect();
    let read_only = if variables.is_empty() { Default::default() } else { lowered::parse(lowered, false).read_only };
    let is_readable = contents.unread == 0 && variables.iter().all(|symbol| read_only.contains(symbol));
    let kernels =
        contents.entries.into_iter().map(|entry| (entry.symbol.clone(), demangle::unqualified(&entry.symbol)));
    is_readable.then(|| Survey { kernels: kernels.collect(), constants: variables })
}

/// The texts of a [`View`], for a source that was compiled where they could not be kept.
pub(crate) fn outline_of(nvcc: &Nvcc, source: &Source, arch: Arch, text: String) -> Result<[String; 4]> {
    let tokens = tokens::split(&text);
    let functions = outline::functions(&tokens);
    let scratch = nvcc.scratch()?;
    files::write(
        &scratch.path("unit.cup"),
        outline::without_bodies(&text, &tokens, functions.iter().filter(|function| function.global)),
    )?;
    let mut command = nvcc.command(&scratch);
    command.args(without_language(&source.flags)).args([
        "-w",
        "-fatbin",
        "--keep",
        "--keep-dir",
        &scratch.argument,
        &gencode(arch, "compute"),
    ]);
    nvcc.step(
        &source.path,
        "read the signatures",
        command.args(["-o", &scratch.argument("unused"), &scratch.argument("unit.cup")]),
    )?;
    let read = |ending: &str| files::read_text(&scratch.path(&format!("unit.{ending}")));
    Ok([text.clone(), read("cudafe1.gpu")?, read("cudafe1.stub.c")?, read("ptx")?])
}

/// Layouts by type name, and the files that were read to find them.
pub(crate) type Measured = (Types, Vec<PathBuf>);

/// nvcc's figures for those of these types that it can find in a source text.
pub(crate) fn measure(nvcc: &Nvcc, flags: &[String], text: &str, names: &[String]) -> Result<Measured> {
    let (mut probe, read) = probe_of_text(nvcc, flags, text)?;
    probe.source = host_text::for_probe(&probe.source);
    Ok((measure::Known::measure(&probe, names)?, read))
}

/// A source text preprocessed, and the files that it includes.
pub(crate) fn preprocess(nvcc: &Nvcc, flags: &[String], text: &str) -> Result<(String, Vec<PathBuf>)> {
    probe_of_text(nvcc, flags, text).map(|(probe, read)| (probe.source, read))
}

fn probe_of_source<'a>(nvcc: &'a Nvcc, source: &'a Source, arch: Arch, text: &str) -> Probe<'a> {
    let tokens = tokens::split(text);
    let functions = outline::functions(&tokens);
    let costly = functions
        .iter()
        .filter(|function| function.global || function.extern_c && !function.evaluated && !function.hidden);
    Probe { nvcc, flags: &source.flags, arch, source: outline::without_bodies(text, &tokens, costly) }
}

fn probe_of_text<'a>(nvcc: &'a Nvcc, flags: &'a [String], text: &str) -> Result<(Probe<'a>, Vec<PathBuf>)> {
    let newest_plain =
        nvcc.session.machine.toolkit.supported.iter().rfind(|arch| **arch == Arch::plain(arch.capability));
    let arch = *newest_plain.ok_or_else(|| Error::new(ErrorKind::Internal, "nvcc supports no architecture"))?;
    let scratch = nvcc.scratch()?;
    files::write(&scratch.path("text.cu"), text)?;
    let mut command = nvcc.command(&scratch);
    command.args(flags).args(["-E", "-o", &scratch.argument("text.cup")]);
    nvcc.step(
        "the bindings",
        "read the headers",
        command.args([gencode(arch, "compute"), scratch.argument("text.cu")]),
    )?;
    let source = files::read_text(&scratch.path("text.cup"))?;
    let mut read = depfile::from_line_markers(&source, &nvcc.session.root).unwrap_or_default();
    read.retain(|path| !path.starts_with(&scratch.argument));
    Ok((Probe { nvcc, flags, arch, source }, read))
}

pub(crate) fn is_system(nvcc: &Nvcc, file: &str) -> bool {
    // conda keeps its compiler's headers inside the toolkit's folder too.
    let (session, path) = (nvcc.session, files::tidy(Path::new(file)));
    let root = session.machine.toolkit.root();
    session.inputs.is_system(&path) || path.starts_with(root) && !session.root.starts_with(root)
}

/// The typedefs that are worth a Rust alias: the user's own, and the toolkit's public names.
fn aliases(nvcc: &Nvcc, lowered: &Lowered, reached: &Types) -> BTreeMap<String, Type> {
    let mut aliases = BTreeMap::new();
    for (name, (ty, file)) in &lowered.typedefs {
        let wanted = match ty {
            Type::Scalar(_) => !is_system(nvcc, file),
            Type::Named(tag) => {
                tag != name && reached.contains_key(tag) && (name.starts_with("CU") || !is_system(nvcc, file))
            }
            _ => false,
        };
        if wanted && !name.starts_with("__") && !demangle::name(name).contains(['<', '(']) {
            aliases.insert(name.clone(), ty.clone());
        }
    }
    aliases
}
