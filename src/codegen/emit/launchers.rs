//! The typed methods on `Kernels`.

use super::fatbin::{Bound, Contents, rust_type};
use crate::base::text::join;
use crate::codegen::names;
use crate::cpp::demangle;
use crate::interface::{Kernel, Parameter, Type, Variable};
use std::collections::BTreeMap;
use std::fmt::Write;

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
    let mut text = String::from("impl Kernels {\n");
    // One body for each distinct signature keeps rustc quick on hundreds of kernels.
    let mut bodies = BTreeMap::new();
    for (index, kernel) in contents.kernels.iter().enumerate() {
        if let Ok(parameters) = &kernel.item.parameters {
            let passing: Vec<_> = parameters.iter().map(passing).collect();
            let count = bodies.len();
            let body = *bodies.entry(passing.clone()).or_insert(count);
            text += &method(kernel, &contents.plan.sources[kernel.source].path, parameters, &passing, index, body);
        }
    }
    for (index, variable) in contents.variables.iter().enumerate() {
        text += &accessor(variable, &contents.plan.sources[variable.source].path, index);
    }
    text += "}\n\nimpl Module {\n";
    text.extend(bodies.iter().map(|(passing, number)| body(passing, *number)));
    text + "}\n"
}

fn passing(parameter: &Parameter) -> Passing {
    match &parameter.ty {
        Type::Pointer { to, constant } if !matches!(**to, Type::Function { .. }) => {
            let element = rust_type(to, SCOPE);
            Passing::Pointer { element: (!element.contains("::c_void")).then_some(element), constant: *constant }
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
        let _ = write!(list, ", {name}: {ty}");
    }
    (if generics.is_empty() { String::new() } else { format!("<{}>", generics.join(", ")) }, list)
}

fn method(
    kernel: &Bound<Kernel>,
    path: &str,
    parameters: &[Parameter],
    passing: &[Passing],
    index: usize,
    body: usize,
) -> String {
    let names = names::distinct(parameters.iter().map(|parameter| parameter.name.as_deref()), "arg", TAKEN);
    let (generics, list) = signature(passing, &names);
    let arguments: String = names.iter().map(|name| format!(", {name}")).collect();
    let doc = format!(
        "Launches `{}` of `{path}`.\n\n# Safety\nThe kernel must stay within the memory that it is given.",
        demangle::signature(&kernel.item.symbol)
    );
    format!(
        "    #[doc = {doc:?}]\n    pub unsafe fn {}{generics}(&self, stream: &CudaStream, config: impl Into<Launch>{list}) -> Result<(), Error> {{\n        \
         unsafe {{ self.0.launch_{body}({index}, stream, &config.into(){arguments}) }}\n    }}\n",
        kernel.method
    )
}

fn accessor(variable: &Bound<Variable>, path: &str, index: usize) -> String {
    let doc = format!("The device variable `{}` of `{path}`.", demangle::name(&variable.item.symbol));
    let (ty, writable) = (rust_type(&variable.item.ty, SCOPE), !variable.item.read_only);
    format!(
        "    #[doc = {doc:?}]\n    pub fn {}(&self) -> Result<Variable<'_, {ty}, {writable}>, Error> {{\n        self.0.variable({index})\n    }}\n",
        variable.method
    )
}

fn body(passing: &[Passing], number: usize) -> String {
    let names: Vec<_> = (0..passing.len()).map(|index| format!("a{index}")).collect();
    let (generics, list) = signature(passing, &names);
    let mut text = format!(
        "    #[inline]\n    unsafe fn launch_{number}{generics}(&self, kernel: usize, stream: &CudaStream, config: &Launch{list}) -> Result<(), Error> {{\n        \
         self.check_stream(stream)?;\n"
    );
    for (passing, name) in passing.iter().zip(&names) {
        if let Passing::Pointer { constant, .. } = passing {
            let getter = if *constant { "device_ptr" } else { "device_ptr_mut" };
            let _ = writeln!(text, "        let ({name}, _guard) = {name}.{getter}(stream);");
        }
    }
    let addresses = join(names.iter().map(|name| format!("argument(&{name})")), ", ");
    text + &format!("        unsafe {{ self.launch(kernel, stream, config, &mut [{addresses}]) }}\n    }}\n")
}
