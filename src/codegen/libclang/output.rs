//! Reads and edits the Rust that bindgen wrote.

use crate::base::error::{Error, ErrorKind, Result};
use std::collections::{BTreeMap, HashSet};
use syn::visit_mut::VisitMut;
use syn::{ForeignItem, Item};

/// bindgen spells these by C's name where C did, and by Rust's where C had a typedef such as `int32_t`.
const C_TYPES: &[(&str, &str)] = &[
    ("c_schar", "i8"),
    ("c_uchar", "u8"),
    ("c_short", "i16"),
    ("c_ushort", "u16"),
    ("c_int", "i32"),
    ("c_uint", "u32"),
    ("c_long", "i64"),
    ("c_ulong", "u64"),
    ("c_longlong", "i64"),
    ("c_ulonglong", "u64"),
    ("usize", "u64"),
    ("isize", "i64"),
];

pub(crate) struct Output(syn::File);

impl Output {
    pub fn parse(code: &str) -> Result<Self> {
        syn::parse_file(code)
            .map(Self)
            .map_err(|error| Error::new(ErrorKind::Bindings, format!("bindgen's output is not valid Rust: {error}")))
    }

    pub fn text(&self) -> String {
        prettyplease::unparse(&self.0)
    }

    /// C lets a function have an enum's name, which in Rust its constructor has taken. The function gets `_` behind it.
    pub(super) fn with_distinct_function_names(code: String) -> Result<String> {
        let mut output = Self::parse(&code)?;
        let constructor = |item: &Item| match item {
            Item::Struct(item) if matches!(item.fields, syn::Fields::Unnamed(_)) => Some(item.ident.clone()),
            _ => None,
        };
        let (constructors, mut is_changed): (Vec<_>, _) =
            (output.0.items.iter().filter_map(constructor).collect(), false);
        for item in &mut output.0.items {
            let Item::ForeignMod(block) = item else { continue };
            let Some(ForeignItem::Fn(function)) = block.items.first_mut() else { continue };
            if constructors.contains(&function.sig.ident) {
                let name = function.sig.ident.to_string();
                if !function.attrs.iter().any(|attribute| attribute.path().is_ident("link_name")) {
                    function.attrs.push(syn::parse_quote!(#[link_name = #name]));
                }
                function.sig.ident = syn::Ident::new(&format!("{name}_"), function.sig.ident.span());
                is_changed = true;
            }
        }
        Ok(if is_changed { output.text() } else { code })
    }

    /// Whether the code has this identifier. It changes nothing, but bindgen compiles only syn's mutable visitor.
    pub fn mentions(&mut self, name: &str) -> bool {
        struct Search<'a>(&'a str, bool);
        impl VisitMut for Search<'_> {
            fn visit_ident_mut(&mut self, identifier: &mut syn::Ident) {
                self.1 |= identifier == self.0;
            }
        }
        let mut search = Search(name, false);
        search.visit_file_mut(&mut self.0);
        search.1
    }

    /// The structs, unions and aliases that C++ has under the same name.
    pub fn type_names(&self) -> Vec<String> {
        let name = |item: &Item| match item {
            Item::Struct(item) if item.generics.params.is_empty() => Some(item.ident.to_string()),
            Item::Type(item) if item.generics.params.is_empty() && self.is_number(&item.ty) => {
                Some(item.ident.to_string())
            }
            Item::Union(item) => Some(item.ident.to_string()),
            _ => None,
        };
        self.0
            .items
            .iter()
            .filter_map(name)
            .filter(|name| !name.starts_with("__") && !name.contains("bindgen"))
            .collect()
    }

    fn is_number(&self, ty: &syn::Type) -> bool {
        let spelled = self.spell(ty, 0);
        spelled.starts_with(['i', 'u', 'f']) && spelled[1..].parse::<u8>().is_ok()
    }

    fn definition(&self, name: &str) -> Option<&Item> {
        self.0.items.iter().find(|item| !matches!(item, Item::Impl(_)) && owner(item).as_deref() == Some(name))
    }

    /// A type with its aliases resolved, so that two spellings of one type are equal.
    fn spell(&self, ty: &syn::Type, depth: usize) -> String {
        match ty {
            syn::Type::Ptr(pointer) => format!("*{}", self.spell(&pointer.elem, depth)),
            syn::Type::Array(array) => {
                let length = match &array.len {
                    syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(length), .. }) => length.base10_digits(),
                    _ => "_",
                };
                format!("[{}; {length}]", self.spell(&array.elem, depth))
            }
            syn::Type::Path(path) => {
                let name = path.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
                match (self.definition(&name), C_TYPES.iter().find(|(c, _)| *c == name)) {
                    (Some(Item::Type(alias)), _) if depth < 32 => self.spell(&alias.ty, depth + 1),
                    (_, Some((_, rust))) => rust.to_string(),
                    _ => name,
                }
            }
            _ => String::new(),
        }
    }

    /// Each function with the structs that it takes or returns by value.
    pub fn structs_by_value(&self) -> Vec<(String, String)> {
        let blocks = self
            .0
            .items
            .iter()
            .filter_map(|item| if let Item::ForeignMod(block) = item { block.items.first() } else { None });
        let mut found = Vec::new();
        for function in
            blocks.filter_map(|item| if let ForeignItem::Fn(function) = item { Some(&function.sig) } else { None })
        {
            let inputs = function
                .inputs
                .iter()
                .filter_map(|input| if let syn::FnArg::Typed(input) = input { Some(&*input.ty) } else { None });
            let output = if let syn::ReturnType::Type(_, ty) = &function.output { Some(&**ty) } else { None };
            let names = inputs.chain(output).map(|ty| self.spell(ty, 0));
            let is_struct = |name: &String| matches!(self.definition(name), Some(Item::Struct(item)) if item.fields.iter().all(|field| field.ident.is_some()));
            found.extend(names.filter(is_struct).map(|name| (function.ident.to_string(), name)));
        }
        found
    }

    /// Whether bindgen saw a destructor in this struct, or could not see into it.
    pub fn is_not_plain(&self, name: &str) -> bool {
        let Some(Item::Struct(item)) = self.definition(name) else { return false };
        let held = item.fields.iter().map(|field| self.spell(&field.ty, 0));
        !derives(item, "Copy")
            || name.starts_with("__BindgenOpaque")
            || item.fields.iter().any(|field| field.ident.as_ref().is_some_and(|name| name == "_bindgen_opaque_blob"))
            || held.filter(|held| held != name).any(|held| self.is_not_plain(&held))
    }

    pub fn remove_function(&mut self, name: &str) {
        self.0.items.retain(|item| owner(item) != Some(format!("fn {name}")));
    }

    /// What two definitions of one name must agree on. Returns `None` for an incomplete struct.
    fn outline(&self, item: &Item) -> Option<Vec<String>> {
        let fields: Vec<_> = match item {
            Item::Struct(item) => item.fields.iter().collect(),
            Item::Union(item) => item.fields.named.iter().collect(),
            Item::Type(alias) => return Some(vec![self.spell(&alias.ty, 0)]),
            _ => Vec::new(),
        };
        let described = fields.iter().map(|field| {
            format!(
                "{}: {}",
                field.ident.as_ref().map(ToString::to_string).unwrap_or_default(),
                self.spell(&field.ty, 0)
            )
        });
        let described: Vec<_> = described.collect();
        let is_complete = described.first().is_none_or(|first| !first.starts_with("_unused:"));
        is_complete.then(|| {
            described
                .into_iter()
                .filter(|field| !field.starts_with("__bindgen") && !field.starts_with("_bitfield"))
                .collect()
        })
    }

    /// Joins several outputs, keeping one definition of what they share, and the assertions of all.
    pub fn merge(outputs: Vec<Self>) -> Result<Self> {
        let mut chosen = BTreeMap::<String, (usize, Option<Vec<String>>)>::new();
        for (index, output) in outputs.iter().enumerate() {
            for item in output.0.items.iter().filter(|item| !matches!(item, Item::Impl(_))) {
                let (Some(name), outline) = (owner(item), output.outline(item)) else { continue };
                let (first, known) = chosen.entry(name.clone()).or_insert((index, outline.clone()));
                match (&known, &outline) {
                    (None, Some(_)) => (*first, *known) = (index, outline),
                    (Some(known), Some(outline)) if known != outline => {
                        return Err(Error::new(
                            ErrorKind::Bindings,
                            format!("two sources define `{name}` differently, and both pass it to Rust"),
                        )
                        .fix("rename one, or put one definition in a header that both include"));
                    }
                    _ => {}
                }
            }
        }
        let (mut merged, mut assertions) = (Self::parse("")?, HashSet::new());
        for (index, output) in outputs.into_iter().enumerate() {
            for item in output.0.items {
                let is_kept = match owner(&item).and_then(|name| chosen.get(&name)) {
                    Some((first, _)) => *first == index,
                    None => assertions.insert(item.clone()),
                };
                if is_kept {
                    merged.0.items.push(item);
                }
            }
        }
        Ok(merged)
    }
}

fn derives(item: &syn::ItemStruct, name: &str) -> bool {
    let lists = item.attrs.iter().filter(|attribute| attribute.path().is_ident("derive"));
    let parser = syn::punctuated::Punctuated::<syn::Path, syn::Token![,]>::parse_terminated;
    lists.filter_map(|list| list.parse_args_with(parser).ok()).flatten().any(|path| path.is_ident(name))
}

/// The type, constant or function that an item defines or belongs to.
fn owner(item: &Item) -> Option<String> {
    Some(match item {
        Item::Struct(item) => item.ident.to_string(),
        Item::Union(item) => item.ident.to_string(),
        Item::Type(item) => item.ident.to_string(),
        Item::Const(item) if item.ident != "_" => format!("const {}", item.ident),
        Item::Impl(item) => match &*item.self_ty {
            syn::Type::Path(ty) => ty.path.segments.first()?.ident.to_string(),
            _ => return None,
        },
        Item::ForeignMod(block) => match block.items.first()? {
            ForeignItem::Fn(function) => format!("fn {}", function.sig.ident),
            _ => return None,
        },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn questions_are_put_to_the_syntax_tree_and_not_to_the_text() {
        let code = "#[doc = \"Copy of a half\"] #[derive(Debug)] pub struct Owner { pub x: i32 }\n\
                    #[derive(Copy, Clone)] pub struct Plain { pub x: real }";
        let mut output = Output::parse(code).unwrap();
        assert!(output.is_not_plain("Owner") && !output.is_not_plain("Plain"));
        assert!(output.mentions("real") && !output.mentions("half"));
    }

    #[test]
    fn a_function_gives_way_to_an_enum_of_its_name() {
        let code = "pub struct mode(pub u32);\nunsafe extern \"C\" {\n    pub fn mode();\n}\n";
        let expected = code.replace("pub fn mode(", "#[link_name = \"mode\"]\n    pub fn mode_(");
        assert_eq!(Output::with_distinct_function_names(code.into()).unwrap(), expected);
    }
}
