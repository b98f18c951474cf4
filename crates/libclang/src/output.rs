//! Reads and edits the Rust that bindgen wrote.

use cudagen_base::error::{Error, ErrorKind, Result};
use std::collections::{BTreeMap, HashMap, HashSet};
use syn::visit_mut::VisitMut;
use syn::{ForeignItem, Item};

/// bindgen spells these by C's name where C did, and by Rust's where C had a typedef such as `int32_t`.
pub(crate) const C_TYPES: &[(&str, &str)] = &[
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

/// A function or a variable in an `extern` block.
pub(crate) struct Foreign<'a, T> {
    /// The index of its block among the items.
    pub index: usize,
    /// The symbol that it links to.
    pub symbol: String,
    pub declaration: &'a T,
}

pub(crate) struct Output {
    file: syn::File,
    /// The index of the item that defines each type. Removed items leave a gap, so the indices stay valid.
    definitions: HashMap<String, usize>,
}

impl Output {
    pub fn parse(code: &str) -> Result<Self> {
        let file = syn::parse_file(code)
            .map_err(|error| Error::new(ErrorKind::Bindings, format!("bindgen's output is not valid Rust: {error}")))?;
        let is_type = |item: &Item| matches!(item, Item::Struct(_) | Item::Union(_) | Item::Type(_));
        let definitions = file.items.iter().enumerate().filter(|(_, item)| is_type(item));
        let definitions = definitions.filter_map(|(index, item)| Some((owner(item)?, index))).collect();
        Ok(Self { file, definitions })
    }

    pub fn text(mut self) -> String {
        self.file.items.retain(|item| !matches!(item, Item::Verbatim(_)));
        prettyplease::unparse(&self.file)
    }

    pub fn items(&self) -> &[Item] {
        &self.file.items
    }

    pub fn items_mut(&mut self) -> &mut [Item] {
        &mut self.file.items
    }

    pub fn push(&mut self, item: Item) {
        self.file.items.push(item);
    }

    pub fn remove(&mut self, index: usize) {
        self.file.items[index] = Item::Verbatim(Default::default());
    }

    pub fn definition(&self, name: &str) -> Option<&Item> {
        self.definitions.get(name).map(|index| &self.file.items[*index])
    }

    pub fn definition_mut(&mut self, name: &str) -> Option<&mut Item> {
        self.definitions.get(name).map(|index| &mut self.file.items[*index])
    }

    /// The types without a name that are defined inside a type, however deeply.
    pub fn unnamed_members(&self, holder: &str) -> Vec<String> {
        let names = (1..).map(|number| format!("{holder}__bindgen_ty_{number}"));
        let direct = names.take_while(|name| self.definitions.contains_key(name));
        direct.flat_map(|name| [self.unnamed_members(&name), vec![name]].concat()).collect()
    }

    pub fn functions(&self) -> Vec<Foreign<'_, syn::Signature>> {
        let mut all = Vec::new();
        for (index, item) in self.file.items.iter().enumerate() {
            let Item::ForeignMod(block) = item else { continue };
            let Some(ForeignItem::Fn(function)) = block.items.first() else { continue };
            let symbol = link_name(&function.attrs).unwrap_or_else(|| function.sig.ident.to_string());
            all.push(Foreign { index, symbol, declaration: &function.sig });
        }
        all
    }

    pub fn variables(&self) -> Vec<Foreign<'_, syn::ForeignItemStatic>> {
        let mut all = Vec::new();
        for (index, item) in self.file.items.iter().enumerate() {
            let Item::ForeignMod(block) = item else { continue };
            let Some(ForeignItem::Static(variable)) = block.items.first() else { continue };
            let symbol = link_name(&variable.attrs).unwrap_or_else(|| variable.ident.to_string());
            all.push(Foreign { index, symbol, declaration: variable });
        }
        all
    }

    /// C lets a function have an enum's name, which in Rust its constructor has taken. The function gets `_` behind it.
    pub fn make_function_names_distinct(&mut self) {
        let constructor = |item: &Item| match item {
            Item::Struct(item) if matches!(item.fields, syn::Fields::Unnamed(_)) => Some(item.ident.to_string()),
            _ => None,
        };
        let constructors: HashSet<_> = self.file.items.iter().filter_map(constructor).collect();
        for item in &mut self.file.items {
            let Item::ForeignMod(block) = item else { continue };
            let Some(ForeignItem::Fn(function)) = block.items.first_mut() else { continue };
            let name = function.sig.ident.to_string();
            if constructors.contains(&name) {
                if link_name(&function.attrs).is_none() {
                    function.attrs.push(syn::parse_quote!(#[link_name = #name]));
                }
                function.sig.ident = syn::Ident::new(&format!("{name}_"), function.sig.ident.span());
            }
        }
    }

    /// Every identifier in the code. This changes nothing, but bindgen compiles only syn's mutable visitor.
    pub fn identifiers(&mut self) -> HashSet<String> {
        struct Collector(HashSet<String>);
        impl VisitMut for Collector {
            fn visit_ident_mut(&mut self, identifier: &mut syn::Ident) {
                self.0.insert(identifier.to_string());
            }
        }
        let mut collector = Collector(HashSet::new());
        collector.visit_file_mut(&mut self.file);
        collector.0
    }

    /// Whether a type is a number, under whatever alias.
    pub fn is_number(&self, ty: &syn::Type) -> bool {
        let spelled = self.spell(ty, 0);
        spelled.starts_with(['i', 'u', 'f']) && spelled[1..].parse::<u8>().is_ok()
    }

    /// Whether a type is an integer that is signed on some platform.
    pub fn may_be_negative(&self, ty: &syn::Type) -> bool {
        let spelled = self.spell(ty, 0);
        spelled == "c_char" || spelled.starts_with('i') && self.is_number(ty)
    }

    /// The name of the enum that a type is, under whatever alias.
    pub fn enum_name(&self, ty: &syn::Type) -> Option<String> {
        let name = self.spell(ty, 0);
        let is_newtype =
            matches!(self.definition(&name)?, Item::Struct(item) if matches!(item.fields, syn::Fields::Unnamed(_)));
        is_newtype.then_some(name)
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
            for item in output.file.items.iter().filter(|item| !matches!(item, Item::Impl(_))) {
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
        let mut merged = Self::parse("")?;
        let mut assertions = HashSet::new();
        for (index, output) in outputs.into_iter().enumerate() {
            for item in output.file.items {
                let is_kept = match owner(&item).and_then(|name| chosen.get(&name)) {
                    Some((first, _)) => *first == index,
                    None => assertions.insert(item.clone()),
                };
                if is_kept {
                    merged.file.items.push(item);
                }
            }
        }
        Ok(merged)
    }
}

fn link_name(attributes: &[syn::Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("link_name"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        // The first byte tells LLVM to take the symbol as it is.
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(name), .. }) => {
            Some(name.value().trim_start_matches('\u{1}').to_owned())
        }
        _ => None,
    }
}

/// The type, constant or function that an item defines or belongs to.
pub(crate) fn owner(item: &Item) -> Option<String> {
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
    fn identifiers_come_from_the_syntax_tree_and_not_from_the_text() {
        let found = Output::parse("#[doc = \"half\"] pub struct Plain { pub x: real }").unwrap().identifiers();
        assert!(found.contains("real") && !found.contains("half"));
    }

    #[test]
    fn a_function_gives_way_to_an_enum_of_its_name() {
        let code = "pub struct mode(pub u32);\nunsafe extern \"C\" {\n    pub fn mode();\n}\n";
        let mut output = Output::parse(code).unwrap();
        output.make_function_names_distinct();
        assert_eq!(output.text(), code.replace("pub fn mode(", "#[link_name = \"mode\"]\n    pub fn mode_("));
    }
}
