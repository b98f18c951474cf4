//! Lets generic code make a struct that depends on a type argument, such as `Params<T>`, whose fields it cannot name.

use super::front::Front;
use super::names::Names;
use crate::families::Dependence;
use crate::names;
use crate::passing::{self, Passing, RustSignature};
use crate::rust_type::{SCOPE, is_void};
use crate::slots::has_slots;
use crate::style::Style;
use crate::writer::RustWriter;
use cudagen_cpp::interface::{Initial, PlacedField};

/// A struct's field in one instance.
struct Field<'a> {
    name: &'a str,
    passing: Passing,
    offset: u64,
}

impl Front<'_> {
    /// The fields of the parameter at `index` in an instance, if it is a struct that was generated.
    fn fields(&self, index: usize, instance: usize) -> Option<Vec<Field<'_>>> {
        let Passing::Value(ty) = &self.family.instances[instance].passing[index] else { return None };
        let name = ty.strip_prefix(SCOPE).filter(|name| !self.mapped.contains_key(*name))?;
        let places = self.types.get(name)?.record().filter(|record| !record.union)?.places(self.types);
        let field =
            |PlacedField { name, ty, offset }| (!is_void(ty)).then(|| Field { name, passing: Passing::of(ty), offset });
        places.into_iter().map(field).collect()
    }

    pub(super) fn lacks_default(&self, index: usize, instance: usize) -> bool {
        let Passing::Value(ty) = &self.family.instances[instance].passing[index] else { return false };
        let definition = ty.strip_prefix(SCOPE).and_then(|name| self.types.get(name));
        definition.is_some_and(|definition| definition.initial == Initial::Unknown)
    }

    /// How each field is passed, if in all instances it has either one type or the type argument of `axis`.
    fn generic_fields(&self, names: &Names, axis: usize, index: usize) -> Option<Vec<Passing>> {
        let choices = self.family.axes[axis].choices.iter().zip(&names.types[axis]);
        let all =
            choices.map(|(choice, ty)| Some((self.fields(index, choice.example)?, ty))).collect::<Option<Vec<_>>>()?;
        let first = &all.first()?.0;
        if !all.iter().all(|(fields, _)| fields.iter().map(|field| field.name).eq(first.iter().map(|field| field.name)))
        {
            return None;
        }
        let generic = |(position, field): (usize, &Field)| {
            let mut column = all.iter().map(|(fields, ty)| (&fields[position].passing, ty));
            match column.clone().all(|(passing, _)| *passing == field.passing) {
                true => Some(field.passing.clone()),
                false => column
                    .all(|(passing, ty)| *passing == field.passing.with_type((*ty).clone()))
                    .then(|| field.passing.with_type("Self".into())),
            }
        };
        first.iter().enumerate().map(generic).collect::<Option<Vec<_>>>().filter(|fields| !fields.is_empty())
    }

    /// Whether the parameter at `index` can come from a `Filled`, in any instance.
    pub fn can_be_filled(&self, names: &Names, index: usize) -> bool {
        let has_filler = match self.family.parameters[index] {
            Dependence::OnOne(axis) => self.generic_fields(names, axis, index).is_some(),
            _ => false,
        };
        has_filler || self.family.instances.iter().any(|one| has_slots(&one.passing[index], self.types, self.mapped))
    }

    /// Declares the trait's function for the parameter at `index`, or defines it for an instance's type.
    pub fn write_filler(
        &self,
        out: &mut RustWriter,
        names: &Names,
        axis: usize,
        index: usize,
        instance: Option<usize>,
    ) {
        let fields = self.fields(index, instance.unwrap_or(0));
        let (Some(passing), Some(fields)) = (self.generic_fields(names, axis, index), fields) else { return };
        // The module's constants and newtypes are in scope here, and would be taken for patterns.
        let in_scope =
            self.family.axes.iter().flat_map(|axis| &axis.choices).filter_map(|choice| choice.argument.number.as_ref());
        let enums = Vec::from_iter(in_scope.map(|number| super::names::own_name(&number.ty)));
        let taken =
            names.axes.iter().chain(names.own.values()).chain(&enums).map(String::as_str).chain(["stream", "filled"]);
        let variables = names::distinct(fields.iter().map(|field| Some(field.name)), "", &Vec::from_iter(taken));
        let RustSignature { generics, list } = passing::signature(self.style, &passing, &variables, "Any_");
        let list = list.replace(": &", ": &'a ");
        let generics = generics.strip_prefix('<').map_or("<'a>".to_owned(), |others| format!("<'a, {others}"));
        let parameter = &names.parameters[index];
        let associated = &names.associated[index];
        let (list, stream) = match self.style {
            Style::Cudarc => (format!("stream: &'a runtime::CudaStream{list}"), "stream, "),
            Style::Driver => (list.trim_start_matches(", ").to_owned(), ""),
        };
        let head = format!(
            "fn fill_{parameter}{generics}({list}) -> super::cudagen_launchers::Filled<'a, Self::{associated}>"
        );
        let head = head.replace("impl DevicePtr", "impl runtime::DevicePtr");
        let Some(instance) = instance else {
            out.doc(format_args!(
                "Makes the struct for `{parameter}` from its fields, with a buffer for each pointer."
            ));
            return out.line(format_args!("{head};"));
        };
        out.block(head, |out| {
            let start = if self.lacks_default(index, instance) {
                out.line("// SAFETY: zeros are valid for every generated type, and each field is set below.");
                "unsafe { ::core::mem::zeroed() }".to_owned()
            } else {
                format!("<Self::{associated}>::default()")
            };
            out.line(format_args!("let mut filled = super::cudagen_launchers::Filled::new({stream}{start});"));
            for (Field { passing, offset, .. }, variable) in fields.iter().zip(&variables) {
                out.line("// SAFETY: the offset is that of this field.");
                match passing.pointer(self.style, variable, "stream") {
                    Some(pointer) => {
                        out.line(format_args!("unsafe {{ filled.cudagen_fields.set({offset}, {pointer}) }};"))
                    }
                    None => out.line(format_args!("unsafe {{ filled.cudagen_fields.write({offset}, {variable}) }};")),
                }
            }
            out.line("filled");
        });
    }
}
