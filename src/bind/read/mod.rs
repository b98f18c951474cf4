//! Learns signatures and layouts from nvcc.
//!
//! All that cudagen assumes about the contents of nvcc's intermediate files is in this folder.
//! What it reads is checked against the PTX and against nvcc's own figures, and where it cannot
//! be read, the user gets a warning and no binding, never a wrong one.

mod declarator;
pub(super) mod demangle;
pub(super) mod device;
pub(super) mod host;
mod lowered;
mod probe;
mod ptx;
mod settle;
pub(super) mod toolkit_types;

use super::model::{Type, Types};
use crate::arch::{Arch, gencode};
use crate::cxx::{outline, tokens};
use crate::error::{Error, Result};
use crate::files;
use crate::plan::Source;
use crate::run::depfile;
use crate::run::nvcc::Nvcc;
use lowered::Lowered;
use probe::Probe;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The files that nvcc made of one source for one architecture.
#[derive(Clone)]
pub(crate) struct View {
    pub arch: Arch,
    pub preprocessed: PathBuf,
    pub lowered: PathBuf,
    pub stub: PathBuf,
    pub ptx: PathBuf,
}

/// Layouts by type name, and the files that were read to find them.
pub(super) type Measured = (Types, Vec<PathBuf>);

/// nvcc's figures for those of these types that it can find in a source text.
pub(super) fn measure(nvcc: &Nvcc, flags: &[String], text: &str, names: &[String]) -> Result<Measured> {
    let (probe, read) = probe_of_text(nvcc, flags, text)?;
    Ok((settle::Known::measure(&probe, names)?, read))
}

fn probe_of_view<'a>(nvcc: &'a Nvcc, source: &'a Source, view: &View) -> Result<Probe<'a>> {
    let text = files::read_text(&view.preprocessed)?;
    let tokens = tokens::split(&text);
    let functions = outline::functions(&tokens);
    let costly = functions
        .iter()
        .filter(|function| function.global || function.extern_c && !function.evaluated && !function.hidden);
    Ok(Probe { nvcc, flags: &source.flags, arch: view.arch, source: outline::without_bodies(&text, &tokens, costly) })
}

fn probe_of_text<'a>(nvcc: &'a Nvcc, flags: &'a [String], text: &str) -> Result<(Probe<'a>, Vec<PathBuf>)> {
    let newest_plain =
        nvcc.session.machine.toolkit.supported.iter().rfind(|arch| **arch == Arch::plain(arch.capability));
    let arch = *newest_plain.ok_or_else(|| Error::new("nvcc supports no architecture"))?;
    let scratch = nvcc.scratch()?;
    files::write(&scratch.path("text.cu"), text)?;
    let mut command = nvcc.command(&scratch);
    command.args(flags).args(["-E", "-o", &scratch.argument("text.cup")]);
    nvcc.run(command.args([gencode(arch, "compute"), scratch.argument("text.cu")]), "nvcc could not read the headers")?;
    let source = files::read_text(&scratch.path("text.cup"))?;
    let mut read = depfile::from_line_markers(&source, &nvcc.session.root);
    read.retain(|path| !path.starts_with(&scratch.argument));
    Ok((Probe { nvcc, flags, arch, source }, read))
}

fn is_system(nvcc: &Nvcc, file: &str) -> bool {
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
