//! The typed methods on `Kernels`.

use super::fatbin::{Bound, Contents};
use super::types::{is_void, rust_type};
use crate::base::text::join;
use crate::codegen::names;
use crate::codegen::writer::RustWriter;
use crate::cpp::demangle;
use crate::interface::{Kernel, Parameter, Type, Variable};
use std::collections::BTreeMap;

const SCOPE: &str = "types::";
/// Names that a parameter cannot have in a method.
const TAKEN: &[&str] = &["stream", "config", "KERNELS", "VARIABLES", "BY_SYMBOL", "TOOLKIT", "Dim", "Error", "Kernels"];

/// How an argument reaches the kernel. A pointer's element is `None` where any will do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Passing {
    Value(String),
    Pointer { element: Option<String>, constant: bool },
}

pub(super) fn write(contents: &Contents) -> String {
    // Kernels with the same signature share one body, which keeps rustc quick on hundreds of kernels.
    let mut bodies = BTreeMap::new();
    RustWriter::render(|out| {
        out.block("impl Kernels", |out| {
            for (index, kernel) in contents.kernels.iter().enumerate() {
                let Ok(parameters) = &kernel.item.parameters else { continue };
                let count = bodies.len();
                let body = *bodies.entry(parameters.iter().map(passing).collect::<Vec<_>>()).or_insert(count);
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
    })
}

fn passing(parameter: &Parameter) -> Passing {
    match &parameter.ty {
        Type::Pointer { to, constant } if !matches!(**to, Type::Function { .. }) => {
            Passing::Pointer { element: (!is_void(to)).then(|| rust_type(to, SCOPE)), constant: *constant }
        }
        ty => Passing::Value(rust_type(ty, SCOPE)),
    }
}

/// The generics, and the parameters with a comma before each.
fn signature(passing: &[Passing], names: &[String]) -> (String, String) {
    let (mut generics, mut list) = (Vec::new(), String::new());
    for (index, (passing, name)) in passing.iter().zip(names).enumerate() {
        let ty = match passing {
            Passing::Value(ty) => ty.clone(),
            Passing::Pointer { element, constant } => {
                let any = format!("T{index}");
                generics.extend(element.is_none().then(|| any.clone()));
                let element = element.as_ref().unwrap_or(&any);
                if *constant {
                    format!("&impl DevicePtr<{element}>")
                } else {
                    format!("&mut impl DevicePtrMut<{element}>")
                }
            }
        };
        list += &format!(", {name}: {ty}");
    }
    (if generics.is_empty() { String::new() } else { format!("<{}>", generics.join(", ")) }, list)
}

fn write_launcher(out: &mut RustWriter, kernel: &Bound<Kernel>, parameters: &[Parameter], index: usize, body: usize) {
    let names = names::distinct(parameters.iter().map(|parameter| parameter.name.as_deref()), "arg", TAKEN);
    let (generics, list) = signature(&Vec::from_iter(parameters.iter().map(passing)), &names);
    let arguments: String = names.iter().map(|name| format!(", {name}")).collect();
    out.quoted_doc(&format!(
        "Launches `{}` of `{}`.\n\n# Safety\nThe kernel must stay within the memory that it is given.",
        demangle::signature(&kernel.item.symbol),
        kernel.source.path
    ));
    let head = format!(
        "pub unsafe fn {}{generics}(&self, stream: &CudaStream, config: impl Into<Launch>{list})",
        kernel.method
    );
    out.block(format_args!("{head} -> Result<(), Error>"), |out| {
        out.line(format_args!("unsafe {{ self.0.launch_{body}({index}, stream, &config.into(){arguments}) }}"));
    });
}

fn write_accessor(out: &mut RustWriter, variable: &Bound<Variable>, index: usize) {
    let (ty, writable) = (rust_type(&variable.item.ty, SCOPE), !variable.item.read_only);
    out.quoted_doc(&format!(
        "The device variable `{}` of `{}`.",
        demangle::name(&variable.item.symbol),
        variable.source.path
    ));
    out.block(
        format_args!("pub fn {}(&self) -> Result<Variable<'_, {ty}, {writable}>, Error>", variable.method),
        |out| {
            out.line(format_args!("self.0.variable({index})"));
        },
    );
}

fn write_body(out: &mut RustWriter, passing: &[Passing], number: usize) {
    let names: Vec<_> = (0..passing.len()).map(|index| format!("a{index}")).collect();
    let (generics, list) = signature(passing, &names);
    let head = format!(
        "unsafe fn launch_{number}{generics}(&self, kernel: usize, stream: &CudaStream, config: &Launch{list})"
    );
    out.line("#[inline]");
    out.block(format_args!("{head} -> Result<(), Error>"), |out| {
        out.line("self.check_stream(stream)?;");
        for (passing, name) in passing.iter().zip(&names) {
            if let Passing::Pointer { constant, .. } = passing {
                let getter = if *constant { "device_ptr" } else { "device_ptr_mut" };
                out.line(format_args!("let ({name}, _guard) = {name}.{getter}(stream);"));
            }
        }
        let addresses = join(names.iter().map(|name| format!("argument(&{name})")), ", ");
        out.line(format_args!("unsafe {{ self.launch(kernel, stream, config, &mut [{addresses}]) }}"));
    });
}
