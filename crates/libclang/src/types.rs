//! Makes each type opaque whose size, alignment or fields are not the compiler's.

use super::bit_fields::{self, Place};
use super::interview::Interview;
use super::output::{Output, owner};
use super::rust_layout::Layouts;
use super::survey::{FieldDeclaration, Survey, TypeDeclaration};
use cudagen_base::collections::Collect;
use cudagen_base::text::join;
use cudagen_codegen::{Generated, Request};
use cudagen_cpp::interface::{Definition, HostAnswer, HostQuestion, Layout, Shape};
use std::collections::{BTreeSet, HashMap};
use syn::Item;
use syn::visit_mut::VisitMut;

/// A type of the output.
#[derive(Clone, Copy)]
pub(crate) struct Named<'a> {
    /// Its name in Rust.
    pub name: &'a str,
    pub declaration: &'a TypeDeclaration,
}

/// The surveyed types that the output defines or maps.
pub(crate) fn named_in<'a>(survey: &'a Survey, output: &Output, mapped: &BTreeSet<String>) -> Vec<Named<'a>> {
    let all = survey.types.iter().filter(|(name, _)| output.definition(name).is_some() || mapped.contains(*name));
    all.map(|(name, declaration)| Named { name, declaration }).collect()
}

pub(crate) fn questions(types: &[Named]) -> Vec<HostQuestion> {
    let of_type = |Named { declaration, .. }: &Named| {
        let fields = declaration.fields.iter().map(|field| field_question(declaration, field));
        let bit_fields = declaration.fields.iter().filter(|field| field.is_bit_field);
        let fields = fields.chain(bit_fields.map(|field| bits_question(declaration, field)));
        Vec::from_iter(fields.chain(alias_question(declaration)).chain([layout_question(declaration)]))
    };
    types.iter().flat_map(of_type).collect()
}

pub(crate) fn layout_question(declaration: &TypeDeclaration) -> HostQuestion {
    HostQuestion::Layout(declaration.spelling.clone())
}

fn alias_question(declaration: &TypeDeclaration) -> Option<HostQuestion> {
    Some(HostQuestion::Same(declaration.spelling.clone(), declaration.aliased.clone()?))
}

fn field_question(of: &TypeDeclaration, field: &FieldDeclaration) -> HostQuestion {
    HostQuestion::Field {
        of: of.spelling.clone(),
        name: field.name.clone(),
        ty: field.ty.clone(),
        bit_field: field.is_bit_field,
    }
}

fn bits_question(of: &TypeDeclaration, field: &FieldDeclaration) -> HostQuestion {
    HostQuestion::Bits { of: of.spelling.clone(), name: field.name.clone() }
}

/// The first bit in which the two halves of an answer differ, and the number of bits that do.
fn differing_bits(answer: &HostAnswer) -> Option<(u64, u64)> {
    let (clear, set) = answer.0.split_at(answer.0.len() / 2);
    let differences: Vec<_> = clear.iter().zip(set).map(|(a, b)| a ^ b).collect();
    let first = differences.iter().position(|byte| *byte != 0)?;
    let count = differences.iter().map(|byte| u64::from(byte.count_ones())).sum();
    Some((first as u64 * 8 + u64::from(differences[first].trailing_zeros()), count))
}

/// The compiler's figures for a type. There are several where the sources disagree.
fn figures(interview: &Interview, declaration: &TypeDeclaration) -> Vec<Layout> {
    let answers = interview.answers(&layout_question(declaration)).iter().map(|answer| answer.words());
    let mut all: Vec<_> = answers.map(|words| Layout { size: words[0], align: words[1] }).collect();
    all.sort_by_key(|layout| std::cmp::Reverse((layout.size, layout.align)));
    all.dedup();
    all
}

pub(crate) fn review(
    types: &[Named],
    interview: &Interview,
    request: &Request,
    output: &mut Output,
    generated: &mut Generated,
) -> Layouts {
    let figures_of =
        |name: &str| Some(*figures(interview, types.iter().find(|known| known.name == name)?.declaration).first()?);
    let layouts =
        Layouts::new(request.mapped.keys().map(|name| (name.clone(), figures_of(name))).into_map(), request.is_windows);
    let mut opaque = BTreeSet::new();
    let places = bit_fields::places(output);
    // A type may differ only because one that it holds does, so the smallest go first.
    let mut ordered: Vec<_> =
        types.iter().map(|&Named { name, declaration }| (figures(interview, declaration), name, declaration)).collect();
    ordered.sort_by_key(|(figures, _, declaration)| {
        (figures.first().map(|layout| layout.size), declaration.aliased.is_some())
    });
    for (figures, name, declaration) in ordered {
        let Some(&layout) = figures.first() else { continue };
        let is_mapped = request.mapped.contains_key(name);
        if !is_mapped
            && let Some(reason) =
                difference(Named { name, declaration }, &figures, interview, &layouts, &places, output)
        {
            let layout =
                figures.iter().fold(layout, |a, b| Layout { size: a.size.max(b.size), align: a.align.max(b.align) });
            make_opaque(output, name, layout);
            layouts.forget();
            opaque.insert(name);
            generated.warnings.push(format!("`{name}` is bound as plain bytes, because {reason}"));
        } else if is_mapped || is_asserted(name, declaration, output) && request.functions.is_empty() {
            generated
                .measured
                .insert(name.to_owned(), Definition { layout: Some(layout), ..Definition::new(Shape::Bytes) });
        }
    }
    if !opaque.is_empty() {
        remove_stale_items(output, &opaque, &layouts);
    }
    layouts
}

/// Whether the generated code asserts a type's figures. Committed bindings keep these, so the choice must not change.
fn is_asserted(name: &str, declaration: &TypeDeclaration, output: &Output) -> bool {
    let is_concrete = match output.definition(name) {
        Some(Item::Type(alias)) => output.is_number(&alias.ty),
        _ => true,
    };
    is_concrete && declaration.is_global && !name.starts_with("__") && !name.contains("bindgen")
}

/// How the Rust type differs from the compiler's, if it does.
fn difference(
    Named { name, declaration }: Named,
    figures: &[Layout],
    interview: &Interview,
    layouts: &Layouts,
    places: &HashMap<(String, String), Place>,
    output: &Output,
) -> Option<String> {
    const HINT: &str = "check the flags and macros that its definition depends on";
    let [Layout { size, align }] = *figures else {
        let each = figures.iter().map(|Layout { size, align }| format!("size {size} and alignment {align}"));
        return Some(format!("nvcc gives `{name}` {}, depending on the source; {HINT}", join(each, ", or ")));
    };
    if alias_question(declaration).is_some_and(|question| interview.is_denied(&question)) {
        return Some(format!("the compiler takes it for another type than bindgen does; {HINT}"));
    }
    let rust = layouts.of_name(output, name)?;
    // bindgen leaves a type without a size where it is only pointed at, and C and C++ differ on empty structs.
    let is_placeholder =
        rust.size == 0 || size == 0 || matches!(Vec::from_iter(rust.offsets.keys())[..], [only] if only == "_address");
    // A typedef can have an alignment of its own, which Rust's aliases lack. The structs that hold one are checked.
    let aligns = rust.align == align || declaration.aliased.is_some();
    if (rust.size != size || !aligns) && !(is_placeholder && size <= 1 || rust.size == 0) {
        let sizes =
            format!("size {size} and alignment {align}, and bindgen size {} and alignment {}", rust.size, rust.align);
        return Some(format!("nvcc gives `{name}` {sizes}; {HINT}"));
    }
    let has_other_bits = |field: &FieldDeclaration| {
        let Some(place) = places.get(&(name.to_owned(), field.name.clone())) else { return false };
        let start = rust.offsets.get(&place.unit).map(|unit| unit * 8 + place.offset);
        let mut answers = interview.answers(&bits_question(declaration, field)).iter().filter_map(differing_bits);
        // A `bool` has only one bit to set, however wide it is.
        answers.any(|(first, count)| {
            start.is_some_and(|start| start != first)
                || count != place.width && field.ty != "bool" && field.ty != "_Bool"
        })
    };
    let differs = |field: &&FieldDeclaration| {
        let question = field_question(declaration, field);
        let offset = rust.offsets.get(&field.name).filter(|_| !field.is_bit_field);
        let is_moved =
            interview.answers(&question).iter().any(|answer| offset.is_some_and(|offset| answer.words()[1] != *offset));
        is_moved || offset.is_some() && interview.is_denied(&question) || field.is_bit_field && has_other_bits(field)
    };
    declaration
        .fields
        .iter()
        .find(differs)
        .map(|field| format!("the compiler gives its field `{}` another type or offset; {HINT}", field.name))
}

fn make_opaque(output: &mut Output, name: &str, Layout { size, align }: Layout) {
    // The field has bindgen's name for such bytes, by which the other checks know them.
    let code = format!(
        "#[repr(C, align({align}))] #[derive(Debug, Copy, Clone, PartialEq, Eq, Hash)] \
         pub struct {name} {{ pub _bindgen_opaque_blob: [u8; {size}] }}"
    );
    let default = format!(
        "impl Default for {name} {{ fn default() -> Self {{ Self {{ _bindgen_opaque_blob: [0; {size}] }} }} }}"
    );
    let methods = output
        .items()
        .iter()
        .enumerate()
        .filter(|(_, item)| matches!(item, Item::Impl(_)) && owner(item).as_deref() == Some(name));
    for index in Vec::from_iter(methods.map(|(index, _)| index)) {
        output.remove(index);
    }
    if let (Some(slot), Ok(item), Ok(default)) =
        (output.definition_mut(name), syn::parse_str(&code), syn::parse_str(&default))
    {
        *slot = item;
        output.push(default);
    }
}

/// Removes the constants of types that are now opaque, and the assertions of libclang's figures that no longer hold.
fn remove_stale_items(output: &mut Output, opaque: &BTreeSet<&str>, layouts: &Layouts) {
    struct Names(Vec<String>);
    impl VisitMut for Names {
        fn visit_type_path_mut(&mut self, ty: &mut syn::TypePath) {
            self.0.extend(ty.path.get_ident().map(ToString::to_string));
        }
    }
    for index in 0..output.items().len() {
        let Item::Const(constant) = &mut output.items_mut()[index] else { continue };
        let mut names = Names(Vec::new());
        names.visit_item_const_mut(constant);
        let is_stale = |name: &String| {
            opaque.contains(name.as_str()) || layouts.of_name(output, name).is_some_and(|layout| layout.has_blob)
        };
        if names.0.iter().any(is_stale) {
            output.remove(index);
        }
    }
}
