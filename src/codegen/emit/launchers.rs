//! The typed methods on `Kernels`.

use super::fatbin::{Bound, Contents};
use super::passing::{self, Passing, Receiver, SCOPE};
use super::types::rust_type;
use crate::codegen::writer::RustWriter;
use crate::codegen::{docs, names};
use crate::cpp::comments::DocLine;
use crate::cpp::demangle;
use crate::interface::{Kernel, Parameter, Variable};
use std::collections::BTreeMap;

/// Names that a parameter cannot have in a method.
pub(super) const TAKEN: &[&str] =
    &["stream", "config", "KERNELS", "VARIABLES", "BY_SYMBOL", "TOOLKIT", "Dim", "Error", "Kernels"];

pub(super) fn write(out: &mut RustWriter, contents: &Contents) {
    // Kernels with the same signature share one body, which keeps rustc quick on hundreds of kernels.
    let mut bodies = BTreeMap::new();
    out.block("impl Kernels", |out| {
        for (index, kernel) in contents.kernels.iter().enumerate() {
            let Ok(parameters) = &kernel.item.parameters else { continue };
            let count = bodies.len();
            let body = *bodies.entry(passing_of(parameters)).or_insert(count);
            write_launcher(out, kernel, parameters, index, body);
        }
        for (index, variable) in contents.variables.iter().enumerate() {
            write_accessor(out, variable, index);
        }
    });
    out.blank();
    out.block("impl Module", |out| {
        for (passing, number) in &bodies {
            write_body(out, passing, *number);
        }
    });
}

pub(super) fn passing_of(parameters: &[Parameter]) -> Vec<Passing> {
    parameters.iter().map(|parameter| Passing::of(&parameter.ty)).collect()
}

/// The user's own comment, and then a sentence of ours.
pub(super) fn write_description(out: &mut RustWriter, doc: &[DocLine], ours: &str) {
    let own = docs::markdown(doc);
    for line in own.iter().map(String::as_str).chain((!own.is_empty()).then_some("")).chain([ours]) {
        out.doc(line);
    }
}

/// The sections that end the documentation of every launch.
pub(super) fn write_contract(out: &mut RustWriter, doc: &[DocLine]) {
    let requirements = Vec::from_iter(doc.iter().filter_map(DocLine::requirement));
    if !requirements.is_empty() {
        for line in ["", "# Errors", "The launch is refused unless these hold:"] {
            out.doc(line);
        }
        for requirement in requirements {
            out.doc(format_args!("- `{requirement}`"));
        }
    }
    for line in ["", "# Safety", "The kernel must stay within the memory that it is given."] {
        out.doc(line);
    }
}

fn write_launcher(out: &mut RustWriter, kernel: &Bound<Kernel>, parameters: &[Parameter], index: usize, body: usize) {
    let names = names::distinct(parameters.iter().map(|parameter| parameter.name.as_deref()), "arg", TAKEN);
    let (generics, list) = passing::signature(&passing_of(parameters), &names, "T");
    let arguments: String = names.iter().map(|name| format!(", {name}")).collect();
    let (doc, signature) = (kernel.declared.doc(), demangle::signature(&kernel.item.symbol));
    write_description(out, &doc, &format!("Launches `{signature}` of `{}`.", kernel.source.path));
    write_contract(out, &doc);
    let head = format!(
        "pub unsafe fn {}{generics}(&self, stream: &CudaStream, config: impl Into<Launch>{list})",
        kernel.method
    );
    out.block(format_args!("{head} -> Result<(), Error>"), |out| {
        out.line("// SAFETY: the caller vouches for the kernel.");
        out.line(format_args!("unsafe {{ self.0.launch_{body}({index}, stream, &config.into(){arguments}) }}"));
    });
    out.blank();
}

fn write_accessor(out: &mut RustWriter, variable: &Bound<Variable>, index: usize) {
    let (ty, writable) = (rust_type(&variable.item.ty, SCOPE), !variable.item.read_only);
    let ours =
        format!("The device variable `{}` of `{}`.", demangle::name(&variable.item.symbol), variable.source.path);
    write_description(out, &variable.declared.doc(), &ours);
    out.block(
        format_args!("pub fn {}(&self) -> Result<Variable<'_, {ty}, {writable}>, Error>", variable.method),
        |out| {
            out.line(format_args!("self.0.variable({index})"));
        },
    );
    out.blank();
}

fn write_body(out: &mut RustWriter, passing: &[Passing], number: usize) {
    let names: Vec<_> = (0..passing.len()).map(|index| format!("a{index}")).collect();
    let (generics, list) = passing::signature(passing, &names, "T");
    let head = format!(
        "unsafe fn launch_{number}{generics}(&self, kernel: usize, stream: &CudaStream, config: &Launch{list})"
    );
    out.line("#[inline]");
    out.block(format_args!("{head} -> Result<(), Error>"), |out| {
        passing::write_launch(out, passing, &names, &Receiver::MODULE);
    });
}
