//! The `pub const` items that the key `constants` asks for.

use super::comments::write_description;
use super::own_enum::{Enumerator, OwnEnum};
use crate::committed::facts::{Extent, Facts, Subject, Topic};
use crate::groups::Groups;
use crate::names;
use crate::request::Remarks;
use crate::rust_type::rust_type;
use crate::writer::RustWriter;
use cudagen_base::collections::Collect;
use cudagen_base::identifier::identifier;
use cudagen_base::text::join;
use cudagen_cpp::interface::{Constant, Element, NotBound, Scalar, Type, Value};
use std::collections::BTreeMap;

/// A module's constants.
#[derive(Default)]
pub struct Constants {
    pub by_source: Vec<SourceConstants>,
    /// Whether an enum's value is a plain number, as `enums = "constants"` asks.
    pub has_plain_enums: bool,
}

pub struct SourceConstants {
    /// The source's name.
    pub source: String,
    pub constants: Vec<Constant>,
}

impl Constants {
    /// Each different constant with its Rust name. Sources that give one name different values each get their own.
    fn named(&self) -> Vec<(String, &Constant)> {
        let mut all = Vec::<(&String, &Constant)>::new();
        let mut versions = Groups::default();
        for SourceConstants { source, constants } in &self.by_source {
            for constant in constants {
                if versions.get(&constant.name).iter().all(|known| all[*known].1.value != constant.value) {
                    versions.add(&constant.name, all.len());
                    all.push((source, constant));
                }
            }
        }
        let name = |(source, constant): &(&String, &Constant)| match versions.get(&constant.name).len() {
            1 => names::readable(&constant.name),
            _ => names::readable(&format!("{source}::{}", constant.name)),
        };
        let wanted = Vec::from_iter(all.iter().map(name));
        let names = names::distinct(wanted.iter().map(|name| Some(name.as_str())), "", &[]);
        names.into_iter().zip(all.into_iter().map(|(_, constant)| constant)).collect()
    }

    pub fn add_facts(&self, facts: &mut Facts) {
        for (name, Constant { value, .. }) in self.named() {
            if let Ok(value) = value {
                let (ty, literal) = spelled(value, None);
                let of_enum = value.of_enum.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
                facts.add(Subject::new(Topic::Constant, &name), &format!("{literal} as {ty}{of_enum}"), Extent::Always);
            }
        }
    }

    /// `types` is the Rust of the module's types, which `scope` leads to.
    pub fn write(&self, types: &str, scope: &str, remarks: &mut Remarks) -> String {
        let all = self.named();
        let declared = names::declared_in(types);
        let own_names = all.iter().map(|(name, _)| name.as_str()).into_set();
        let newtypes = types.lines().filter_map(|line| Some(line.strip_prefix("pub struct ")?.split_once("(pub ")?.0));
        let newtypes = newtypes.into_set();
        let mut own_enums = BTreeMap::<String, OwnEnum>::new();
        RustWriter::render(|out| {
            for (name, constant) in &all {
                let value = match &constant.value {
                    Ok(value) => value,
                    Err(reason) => {
                        remarks.not_bound.push(NotBound::new(&constant.name, reason));
                        continue;
                    }
                };
                let newtype = value.of_enum.as_ref().map(|name| names::readable(name)).and_then(|ty| {
                    if newtypes.contains(ty.as_str()) {
                        return Some(format!("{scope}{ty}"));
                    } else if self.has_plain_enums || declared.contains(ty.as_str()) || own_names.contains(ty.as_str())
                    {
                        return None;
                    }
                    let number = rust_type(&Type::Scalar(value.scalar), "");
                    let members =
                        &mut own_enums.entry(ty.clone()).or_insert(OwnEnum { number, members: Vec::new() }).members;
                    let (of, own) = constant.name.rsplit_once("::").unwrap_or(("", &constant.name));
                    let is_member = value
                        .of_enum
                        .as_ref()
                        .is_some_and(|name| name == of || name.rsplit_once("::").map_or("", |(scope, _)| scope) == of);
                    members.extend(
                        (is_member && !value.is_array)
                            .then(|| Enumerator { name: identifier(own), value: name.clone() }),
                    );
                    Some(ty)
                });
                let (ty, literal) = spelled(value, newtype.as_deref());
                write_description(out, &constant.doc, &format!("The value of `{}` in C++.", constant.name));
                out.line("#[allow(clippy::all)]");
                out.line(format_args!("pub const {name}: {ty} = {literal};"));
            }
            for (name, own_enum) in &own_enums {
                own_enum.write(out, name);
            }
        })
    }
}

/// The Rust type and the literal. Committed bindings record this text, so it must not change.
fn spelled(value: &Value, newtype: Option<&str>) -> (String, String) {
    if let Some(text) = value.text() {
        return ("&str".into(), format!("{text:?}"));
    }
    let ty = newtype.map_or_else(|| rust_type(&Type::Scalar(value.scalar), ""), str::to_owned);
    let literal = |element| {
        let number = match element {
            Element::Unsigned(number) if value.scalar == Scalar::Bool => (number != 0).to_string(),
            Element::Unsigned(number) if value.scalar == Scalar::Char => format!("{number}u8 as _"),
            Element::Unsigned(number) => number.to_string(),
            Element::Signed(number) => number.to_string(),
            Element::Single(number) if number.is_finite() => format!("{number:?}"),
            Element::Double(number) if number.is_finite() => format!("{number:?}"),
            Element::Single(number) => format!("f32::from_bits({:#x})", number.to_bits()),
            Element::Double(number) => format!("f64::from_bits({:#x})", number.to_bits()),
        };
        newtype.map_or(number.clone(), |ty| format!("{ty}({number})"))
    };
    let list = join(value.elements().map(literal), ", ");
    if value.is_array { (format!("[{ty}; {}]", value.elements().count()), format!("[{list}]")) } else { (ty, list) }
}
