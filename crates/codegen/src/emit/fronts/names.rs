//! Chooses the names and the Rust types of one front's items.

use super::front::Front;
use crate::emit::launchers::TAKEN;
use crate::families::{Axis, Family};
use crate::names;
use crate::rust_type::SCOPE;
use cudagen_base::collections::Collect;
use cudagen_base::identifier::identifier;
use cudagen_cpp::interface::{Scalar, Shape};
use std::collections::BTreeMap;

/// The names that the module's own code uses, which no trait, generic or marker may hide.
pub(super) const OURS: &str = "Instance Types Launch Error Result CudaStream CudaFunction DevicePtr DevicePtrMut Into Copy Sized \
                    Self runtime types cudagen_front";

/// The names that one front's items got.
pub(super) struct Names {
    /// The trait or the constant of each axis.
    pub axes: Vec<String>,
    /// The Rust type of each choice of a type axis, and the one type of a value axis.
    pub types: Vec<Vec<String>>,
    /// The types that the module defines itself, by their C++ spelling.
    pub own: BTreeMap<String, String>,
    pub parameters: Vec<String>,
    /// The associated type for each parameter that needs one.
    pub associated: Vec<String>,
}

impl Front<'_> {
    pub fn names(&self) -> Names {
        let Family { axes, parameters, .. } = self.family;
        let mut taken = OURS.split_whitespace().map(str::to_owned).into_set();
        let mut free = |mut name: String| {
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            name
        };
        let axis_names = Vec::from_iter(axes.iter().map(|axis| free(identifier(&axis.name))));
        let mut own = BTreeMap::new();
        let mut types = Vec::new();
        for axis in axes {
            let mut own =
                |spelling: &String| own.entry(spelling.clone()).or_insert_with(|| free(own_name(spelling))).clone();
            types.push(match (&axis.choices[0].argument.number, axis.is_type) {
                (Some(number), false) => vec![self.value_type(axis).unwrap_or_else(|| own(&number.ty))],
                _ => axis
                    .choices
                    .iter()
                    .map(|one| one.rust_type.clone().unwrap_or_else(|| own(&one.argument.spelling)))
                    .collect(),
            });
        }
        let declared = self.first.declared.signature().into_iter().flat_map(|signature| &signature.parameters);
        let parameter_names = names::distinct(declared.map(|parameter| parameter.name.as_deref()), "arg", TAKEN);
        let camel_case = |name: &String| {
            let words = name
                .split('_')
                .flat_map(|word| word.char_indices().map(|(at, c)| if at == 0 { c.to_ascii_uppercase() } else { c }));
            String::from_iter(words)
        };
        let wanted = Vec::from_iter(parameter_names.iter().take(parameters.len()).map(camel_case));
        let associated = names::distinct(wanted.iter().map(|name| Some(name.as_str())), "", &[]);
        Names { axes: axis_names, types, own, parameters: parameter_names, associated }
    }

    /// Returns `None` for an enum that the module's types do not have as a newtype.
    fn value_type(&self, axis: &Axis) -> Option<String> {
        let ty = axis.choices[0].rust_type.as_ref()?;
        let spelling = &axis.choices[0].argument.number.as_ref()?.ty;
        match Scalar::of_spelling(spelling, self.is_windows) {
            Some(Scalar::Unsigned(64)) if axis.is_size => Some("usize".into()),
            Some(_) => Some(ty.clone()),
            None => {
                let name = ty.strip_prefix(SCOPE).filter(|name| !self.mapped.contains_key(*name))?;
                let is_newtype = matches!(
                    self.types.get(name)?.shape,
                    Shape::Enum { underlying: Some(Scalar::Signed(_) | Scalar::Unsigned(_)), .. }
                );
                is_newtype.then(|| ty.clone())
            }
        }
    }

    pub fn is_enum(&self, axis: &Axis) -> bool {
        axis.choices[0]
            .argument
            .number
            .as_ref()
            .is_some_and(|number| Scalar::of_spelling(&number.ty, self.is_windows).is_none())
    }
}

/// A type's name within a front, where its namespaces are left out.
pub(super) fn own_name(spelling: &str) -> String {
    let start = spelling.split('<').next().and_then(|name| name.rfind("::")).map_or(0, |at| at + 2);
    names::readable(&spelling[start..])
}
