//! Writes one template's Rust module: a trait for each type parameter, a list for each value, and `Instance`.

use super::front::Front;
use super::names::{Names, OURS, own_name};
use crate::emit::comments::{write_contract, write_description};
use crate::emit::own_enum::{Enumerator, OwnEnum};
use crate::families::Dependence;
use crate::names;
use crate::passing::{self, Passing, Receiver, RustSignature};
use crate::rust_type::SCOPE;
use crate::style::Style;
use crate::writer::RustWriter;
use cudagen_base::identifier::identifier;
use cudagen_base::text::join;
use std::collections::BTreeMap;

/// The private module with the sealed traits. No constant is in scope there, so none can be taken for a parameter.
const INNER: &str = "cudagen_front";

impl Front<'_> {
    pub fn write(&self, out: &mut RustWriter) {
        let names = self.names();
        let ours = format!(
            "The instances of the kernel template `{}`, which `Kernels::{}` picks from.",
            self.template, self.name
        );
        write_description(out, &self.first.declared.doc(), &ours);
        out.line("#[allow(clippy::all)]");
        out.block(format_args!("pub mod {}", self.name), |out| {
            out.line("use super::{cudagen_runtime as runtime, types};");
            out.line(format_args!("pub use self::{INNER}::Instance;"));
            for (index, axis) in self.family.axes.iter().enumerate() {
                out.blank();
                match axis.is_type {
                    true => self.write_trait(out, &names, index),
                    false => self.write_values(out, &names, index),
                }
            }
            self.write_combinations(out, &names);
            self.write_own_types(out, &names);
            out.blank();
            out.block(format_args!("mod {INNER}"), |out| self.write_inner(out, &names));
        });
        out.blank();
    }

    /// Declares or defines the associated types of the parameters that have this dependence.
    fn write_associated(&self, out: &mut RustWriter, names: &Names, dependence: &Dependence, example: Option<usize>) {
        for (index, _) in self.family.parameters.iter().enumerate().filter(|(_, own)| *own == dependence) {
            let name = &names.associated[index];
            let Some(example) = example else {
                let is_generated =
                    |ty: &str| !ty.strip_prefix(SCOPE).is_some_and(|name| self.mapped.contains_key(name));
                let is_plain = self
                    .family
                    .instances
                    .iter()
                    .all(|one| matches!(&one.passing[index], Passing::Value(ty) if is_generated(ty)));
                out.doc(format_args!("The type of `{}`, or of its elements.", names.parameters[index]));
                let lacks_default = (0..self.family.instances.len()).any(|one| self.lacks_default(index, one));
                let bounds = match (is_plain, lacks_default) {
                    (true, false) => ": Copy + Default",
                    (true, true) => ": Copy",
                    (false, _) => "",
                };
                out.line(format_args!("type {name}{bounds};"));
                continue;
            };
            out.line(format_args!(
                "type {name} = {};",
                self.family.instances[example].passing[index].ty().unwrap_or_default()
            ));
        }
        if let Dependence::OnOne(axis) = dependence {
            for index in (0..self.family.parameters.len()).filter(|index| self.family.parameters[*index] == *dependence)
            {
                self.write_filler(out, names, *axis, index, example);
            }
        }
    }

    /// rustc's message for a type that has no instance. The texts are format strings.
    fn write_refusal(&self, out: &mut RustWriter, what: &str, existing: &str) {
        let message = format!("the kernel template `{}` has no instance with `{{Self}}` for {what}", self.template);
        let note = format!(
            "it has instances with {}; add others to `instances` in Cargo.toml",
            existing.replace(['{', '}'], "")
        );
        out.line(format_args!(
            "#[diagnostic::on_unimplemented(message = {message:?}, label = \"no such instance\", note = {note:?})]"
        ));
    }

    fn write_trait(&self, out: &mut RustWriter, names: &Names, index: usize) {
        let axis = &self.family.axes[index];
        let name = &names.axes[index];
        let dependence = Dependence::OnOne(index);
        let spellings = join(axis.choices.iter().map(|choice| format!("`{}`", choice.argument.spelling)), ", ");
        out.doc(format_args!("The types that `{}` has instances for: {spellings}.", axis.name));
        self.write_refusal(out, &format!("`{}`", axis.name), &spellings);
        out.block(format_args!("pub trait {name}: {INNER}::Sealed<{index}>"), |out| {
            self.write_associated(out, names, &dependence, None)
        });
        for (number, (choice, ty)) in axis.choices.iter().zip(&names.types[index]).enumerate() {
            out.block(format_args!("impl {name} for {ty}"), |out| {
                self.write_associated(out, names, &dependence, Some(choice.example))
            });
            out.line(format_args!(
                "impl {INNER}::Sealed<{index}> for {ty} {{ const CUDAGEN_CHOICE: (i128, &'static str) = ({number}, {:?}); }}",
                choice.argument.spelling
            ));
        }
    }

    fn write_values(&self, out: &mut RustWriter, names: &Names, index: usize) {
        let axis = &self.family.axes[index];
        let ty = &names.types[index][0];
        let literal = |value: i128| match ty.as_str() {
            "bool" => (value != 0).to_string(),
            "::core::ffi::c_char" => format!("{}u8 as _", value as u8),
            _ if self.is_enum(axis) => format!("{ty}({value})"),
            _ => value.to_string(),
        };
        let values = axis
            .choices
            .iter()
            .filter_map(|choice| choice.argument.number.as_ref().map(|number| literal(number.value)));
        out.doc(format_args!("The values that `{}` has instances for, in rising order.", axis.name));
        out.line(format_args!("pub const {}: &[{ty}] = &[{}];", names.axes[index], join(values, ", ")));
    }

    /// Where a parameter's type follows only from several type arguments, their tuple has a trait too.
    fn write_combinations(&self, out: &mut RustWriter, names: &Names) {
        if !self.family.parameters.contains(&Dependence::OnAll) {
            return;
        }
        let mut tuples = BTreeMap::new();
        for (example, instance) in self.family.instances.iter().enumerate() {
            let key = self.family.key(instance);
            let types = self.family.type_axes().into_iter().map(|axis| &names.types[axis][key[axis] as usize]);
            tuples.entry(format!("({})", join(types, ", "))).or_insert(example);
        }
        out.blank();
        out.doc("The combinations of type arguments that have instances.");
        self.write_refusal(out, "its types", &join(tuples.keys(), ", "));
        out.block(format_args!("pub trait Types: {INNER}::SealedTypes"), |out| {
            self.write_associated(out, names, &Dependence::OnAll, None)
        });
        for (tuple, example) in &tuples {
            out.block(format_args!("impl Types for {tuple}"), |out| {
                self.write_associated(out, names, &Dependence::OnAll, Some(*example))
            });
            out.line(format_args!("impl {INNER}::SealedTypes for {tuple} {{}}"));
        }
    }

    /// The types that stand only among the template arguments, and so are in no signature.
    fn write_own_types(&self, out: &mut RustWriter, names: &Names) {
        for (spelling, name) in &names.own {
            let arguments = self.family.axes.iter().filter(|axis| !axis.is_type).flat_map(|axis| &axis.choices);
            let values = Vec::from_iter(
                arguments
                    .map(|one| &one.argument)
                    .filter(|one| one.number.as_ref().is_some_and(|number| number.ty == *spelling)),
            );
            out.blank();
            if values.is_empty() {
                out.doc(format_args!("Stands for the C++ type `{spelling}`."));
                out.line("#[derive(Clone, Copy, Debug)]");
                out.line(format_args!("pub enum {name} {{}}"));
                continue;
            }
            let listed = names::readable(spelling);
            if self.constants.contains(&format!("\npub struct {listed}(pub ")) {
                out.line(format_args!("pub use super::{listed} as {name};"));
                continue;
            }
            let members = values.iter().filter_map(|one| {
                let name = identifier(one.spelling.rsplit_once("::")?.1);
                Some(Enumerator { name, value: format!("Self({})", one.number.as_ref()?.value) })
            });
            OwnEnum { number: "i128".into(), members: members.collect() }.write(out, name);
        }
        // An enum has the same path here whether or not a signature has it too.
        let mut shown = BTreeMap::new();
        for (axis, types) in self.family.axes.iter().zip(&names.types) {
            if let Some(number) =
                axis.choices[0].argument.number.as_ref().filter(|_| !axis.is_type && self.is_enum(axis))
            {
                shown.insert(own_name(&number.ty), types[0].clone());
            }
        }
        for (name, ty) in shown.into_iter().filter(|(_, ty)| ty.starts_with(SCOPE)) {
            if !names.axes.contains(&name)
                && !names.own.values().any(|own| *own == name)
                && !OURS.split_whitespace().any(|ours| ours == name)
            {
                out.line(format_args!("pub use super::{ty} as {name};"));
            }
        }
    }

    fn write_inner(&self, out: &mut RustWriter, names: &Names) {
        let family = self.family;
        let generics = Vec::from_iter(family.type_axes().into_iter().map(|axis| names.axes[axis].as_str()));
        let tuple = format!("({})", join(generics.iter().map(|name| format!("{name},")), " "));
        let arguments = join(generics.iter().map(|name| format!(", {name}")), "");
        let bounded = join(generics.iter().map(|name| format!("{name}: super::{name}")), ", ");
        let bounded = if generics.is_empty() { bounded } else { format!("<{bounded}>") };
        let clause = if family.parameters.contains(&Dependence::OnAll) {
            format!(" where {tuple}: super::Types")
        } else {
            String::new()
        };

        out.line(format_args!("use super::super::cudagen_runtime::{{{}}};", self.style.imports()));
        out.line("use super::types;");
        out.blank();
        out.line("pub trait Sealed<const PARAMETER: usize>: Sized { const CUDAGEN_CHOICE: (i128, &'static str); }");
        out.line("pub trait SealedTypes {}");
        out.blank();
        out.block("impl super::super::cudagen_launchers::Templates", |out| {
            let ours = format!(
                "Picks an instance of `{}`. It is an error of the kind `NotFound` if there is none.",
                self.template
            );
            write_description(out, &self.first.declared.doc(), &ours);
            self.write_picker(out, names, &bounded, &format!("Result<Instance<'_{arguments}>, Error>{clause}"));
        });
        out.blank();
        out.doc(format_args!("One instance of `{}`.", self.template));
        out.line("#[derive(Clone, Copy, Debug)]");
        out.block(format_args!("pub struct Instance<'cudagen{arguments}>"), |out| {
            out.line("chosen: runtime::Chosen<'cudagen>,");
            out.line(format_args!("types: ::core::marker::PhantomData<fn() -> {tuple}>,"));
        });
        out.blank();
        out.block(format_args!("impl{bounded} Instance<'_{arguments}>{clause}"), |out| {
            self.write_launcher(out, names, &tuple);
            out.blank();
            self.write_function(out);
        });
    }

    fn write_function(&self, out: &mut RustWriter) {
        if self.style == Style::Cudarc {
            out.doc("The instance, for cudarc's untyped launches.");
            let head = "pub fn function(&self) -> Result<CudaFunction, Error>";
            return out.block(head, |out| out.line("self.chosen.function()"));
        }
        for line in ["The instance's `CUfunction` in a stream's context.", "", "# Safety"] {
            out.doc(line);
        }
        out.doc("`stream` must be null or a stream's handle.");
        let handle = self.style.stream();
        out.block(format_args!("pub unsafe fn function(&self, stream: {handle}) -> Result<{handle}, Error>"), |out| {
            out.line("// SAFETY: the caller vouches for the stream.");
            out.line("unsafe { self.chosen.function(stream) }");
        });
    }

    fn write_picker(&self, out: &mut RustWriter, names: &Names, generics: &str, result: &str) {
        let family = self.family;
        let lower = Vec::from_iter(family.axes.iter().map(|axis| axis.name.to_ascii_lowercase()));
        let variables = names::distinct(lower.iter().map(|name| Some(name.as_str())), "", &[]);
        let mut list = String::new();
        let mut key = Vec::new();
        let mut shown = Vec::new();
        for (index, (axis, variable)) in family.axes.iter().zip(&variables).enumerate() {
            let ty = &names.types[index][0];
            if axis.is_type {
                let choice = format!("<{} as Sealed<{index}>>::CUDAGEN_CHOICE", names.axes[index]);
                key.push(format!("{choice}.0"));
                shown.push(format!("{choice}.1"));
            } else {
                let scope = if names.own.values().any(|own| own == ty) { "super::" } else { "" };
                let number = if self.is_enum(axis) { format!("{variable}.0") } else { variable.clone() };
                list += &format!(", {variable}: {scope}{ty}");
                key.push(format!("{number} as i128"));
                shown.push(number);
            }
        }
        out.line("#[inline]");
        out.line("#[allow(trivial_numeric_casts)]");
        out.block(format_args!("pub fn {}{generics}(&self{list}) -> {result}", self.name), |out| {
            out.between("static ROWS: &[runtime::Row] = &[", "];", |out| {
                for (key, index) in &family.by_key {
                    let one = &family.instances[*index];
                    out.line(format_args!("(&{key:?}, {}, {:?}),", one.kernel, one.name));
                }
            });
            let pattern = format!("{}<{}>", self.template, vec!["{}"; shown.len()].join(", "));
            let wanted =
                format!("|| format!({pattern:?}{})", String::from_iter(shown.iter().map(|one| format!(", {one}"))));
            out.line(format_args!("let chosen = self.engine.instance(ROWS, &[{}], {wanted})?;", key.join(", ")));
            out.line("Ok(Instance { chosen, types: ::core::marker::PhantomData })");
        });
    }

    fn write_launcher(&self, out: &mut RustWriter, names: &Names, tuple: &str) {
        let generic = |(index, (passing, dependence)): (usize, (&Passing, &Dependence))| match dependence {
            Dependence::Fixed => passing.clone(),
            Dependence::Is(axis) => passing.with_type(names.axes[*axis].clone()),
            Dependence::OnOne(axis) => {
                passing.with_type(format!("<{0} as super::{0}>::{1}", names.axes[*axis], names.associated[index]))
            }
            Dependence::OnAll => passing.with_type(format!("<{tuple} as super::Types>::{}", names.associated[index])),
        };
        let passing = self.family.instances[0].passing.iter().zip(&self.family.parameters).enumerate().map(generic);
        let passing = Vec::from_iter(
            passing.enumerate().map(|(index, one)| one.with_lengths_if(self.can_be_filled(names, index))),
        );
        let RustSignature { generics, list } = passing::signature(self.style, &passing, &names.parameters, "Any_");
        out.doc("Launches the instance.");
        write_contract(out, &self.first.declared.doc());
        out.line("#[inline]");
        let stream = self.style.stream();
        let head = format!("pub unsafe fn launch{generics}(&self, stream: {stream}, config: impl Into<Launch>{list})");
        out.block(format_args!("{head} -> Result<(), Error>"), |out| {
            passing::write_launch(out, self.style, &passing, &names.parameters, &Receiver::INSTANCE);
        });
    }
}
