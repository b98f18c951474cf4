//! Reads where bindgen's accessors take each bit-field to be, and gives those of signed ones the sign that they lose.

use super::output::{Output, owner};
use std::collections::HashMap;
use syn::visit_mut::VisitMut;
use syn::{Expr, ImplItem, ImplItemFn, Item, ReturnType, Type};

/// The place of a bit-field, in bits, within the Rust field that holds it.
pub(crate) struct Place {
    /// It is empty for a raw getter, which names the field inside a macro.
    pub unit: String,
    pub offset: u64,
    pub width: u64,
}

/// The place of each bit-field, by the names of its struct and of its getter.
pub(crate) fn places(output: &Output) -> HashMap<(String, String), Place> {
    let mut places = HashMap::new();
    for item in output.items() {
        let (Item::Impl(block), Some(of)) = (item, owner(item)) else { continue };
        for member in &block.items {
            let ImplItem::Fn(function) = member else { continue };
            places.extend(place(function).map(|place| ((of.clone(), function.sig.ident.to_string()), place)));
        }
    }
    places
}

/// Reads `self._bitfield_1.get_const::<0usize, 5u8>()`, or the like, out of a getter.
fn place(function: &ImplItemFn) -> Option<Place> {
    #[derive(Default)]
    struct Reader {
        unit: Option<String>,
        numbers: Vec<u64>,
        reads: bool,
    }
    impl VisitMut for Reader {
        fn visit_ident_mut(&mut self, name: &mut syn::Ident) {
            let name = name.to_string();
            self.reads |= ["get", "get_const", "raw_get", "raw_get_const"].contains(&name.as_str());
            if name.starts_with("_bitfield_") {
                self.unit = Some(name);
            }
        }
        fn visit_lit_int_mut(&mut self, number: &mut syn::LitInt) {
            self.numbers.extend(number.base10_parse::<u64>());
        }
    }
    let mut reader = Reader::default();
    reader.visit_block_mut(&mut function.block.clone());
    let [.., offset, width] = reader.numbers[..] else { return None };
    reader.reads.then(|| Place { unit: reader.unit.unwrap_or_default(), offset, width })
}

pub(crate) fn extend_signs(output: &mut Output) {
    for index in 0..output.items().len() {
        let Item::Impl(block) = &output.items()[index] else { continue };
        let mended = |member: &ImplItem| match member {
            ImplItem::Fn(function) => body_with_sign(function, output),
            _ => None,
        };
        let bodies: Vec<_> = block.items.iter().map(mended).collect();
        let Item::Impl(block) = &mut output.items_mut()[index] else { continue };
        for (member, body) in block.items.iter_mut().zip(bodies) {
            if let (ImplItem::Fn(function), Some(body)) = (member, body) {
                function.block = body;
            }
        }
    }
}

/// Returns `None` for any function but the getter of a bit-field that can be negative.
fn body_with_sign(function: &ImplItemFn, output: &Output) -> Option<syn::Block> {
    let ReturnType::Type(_, ty) = &function.sig.output else { return None };
    let number: &Type = match output.enum_name(ty).and_then(|name| output.definition(&name)) {
        Some(Item::Struct(newtype)) => &newtype.fields.iter().next()?.ty,
        _ => ty,
    };
    if !output.may_be_negative(number) {
        return None;
    }
    let width = u32::try_from(place(function)?.width).ok()?;
    let read = &function.block.stmts;
    let bits: Expr = if output.enum_name(ty).is_some() { syn::parse_quote!(value.0) } else { syn::parse_quote!(value) };
    Some(syn::parse_quote!({
        let mut value: #ty = { #(#read)* };
        let unused = <#number>::BITS.saturating_sub(#width);
        #bits = (#bits << unused) >> unused;
        value
    }))
}
