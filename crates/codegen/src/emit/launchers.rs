//! The typed methods on `Kernels`.

use super::comments::{write_contract, write_description};
use crate::contents::{Bound, Contents};
use crate::names;
use crate::passing::{self, Passing, Receiver, RustSignature};
use crate::rust_type::{SCOPE, rust_type};
use crate::slots::has_slots;
use crate::style::Style;
use crate::writer::RustWriter;
use cudagen_cpp::demangle;
use cudagen_cpp::interface::{Kernel, Parameter, Variable};
use std::collections::BTreeMap;

/// The names that a kernel's parameter cannot have in Rust: a launcher's own, and the tuple structs in scope.
pub(super) const TAKEN: &[&str] = &["stream", "config", "Error", "Kernels"];

/// `mapped` has the user's own types.
pub(super) fn write(out: &mut RustWriter, style: Style, contents: &Contents, mapped: &BTreeMap<String, String>) {
    let with_lengths = |plain: &[Passing]| {
        let one = |one: &Passing| one.clone().with_lengths_if(has_slots(one, &contents.unified.types, mapped));
        Vec::from_iter(plain.iter().map(one))
    };
    // Kernels with the same signature share one body, which keeps rustc quick on hundreds of kernels.
    let mut bodies = BTreeMap::new();
    out.block("impl Kernels", |out| {
        for (index, kernel) in contents.kernels.iter().enumerate() {
            let Ok(parameters) = &kernel.item.parameters else { continue };
            let plain = Passing::of_each(parameters);
            let passing = with_lengths(&plain);
            let count = bodies.len();
            let body = *bodies.entry(plain).or_insert(count);
            write_launcher(out, style, kernel, parameters, &passing, index, body);
        }
        for (index, variable) in contents.variables.iter().enumerate() {
            write_accessor(out, variable, index);
        }
    });
    out.blank();
    out.block("impl Module", |out| {
        for (plain, number) in &bodies {
            write_body(out, style, &with_lengths(plain), *number);
        }
    });
}

fn write_launcher(
    out: &mut RustWriter,
    style: Style,
    kernel: &Bound<Kernel>,
    parameters: &[Parameter],
    passing: &[Passing],
    index: usize,
    body: usize,
) {
    let names = names::distinct(parameters.iter().map(|parameter| parameter.name.as_deref()), "arg", TAKEN);
    let RustSignature { generics, list } = passing::signature(style, passing, &names, "T");
    let arguments: String = names.iter().map(|name| format!(", {name}")).collect();
    let doc = kernel.declared.doc();
    let signature = demangle::signature(&kernel.item.symbol);
    write_description(out, &doc, &format!("Launches `{signature}` of `{}`.", kernel.source.path));
    write_contract(out, &doc);
    let head = format!(
        "pub unsafe fn {}{generics}(&self, stream: {}, config: impl Into<Launch>{list})",
        kernel.method,
        style.stream()
    );
    out.block(format_args!("{head} -> Result<(), Error>"), |out| {
        out.line("// SAFETY: the caller vouches for the kernel.");
        out.line(format_args!("unsafe {{ self.0.launch_{body}({index}, stream, &config.into(){arguments}) }}"));
    });
    out.blank();
}

fn write_accessor(out: &mut RustWriter, variable: &Bound<Variable>, index: usize) {
    let ty = rust_type(&variable.item.ty, SCOPE);
    let writable = !variable.item.read_only;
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

fn write_body(out: &mut RustWriter, style: Style, passing: &[Passing], number: usize) {
    let names: Vec<_> = (0..passing.len()).map(|index| format!("a{index}")).collect();
    let RustSignature { generics, list } = passing::signature(style, passing, &names, "T");
    let head = format!(
        "unsafe fn launch_{number}{generics}(&self, kernel: usize, stream: {}, config: &Launch{list})",
        style.stream()
    );
    out.line("#[inline]");
    out.block(format_args!("{head} -> Result<(), Error>"), |out| {
        passing::write_launch(out, style, passing, &names, &Receiver::MODULE);
    });
}
