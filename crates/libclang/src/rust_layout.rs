//! Works out how rustc lays out the `#[repr(C)]` types that bindgen wrote, to hold that against the compiler's figures.

use super::output::{C_TYPES, Output};
use cudagen_cpp::interface::Layout;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use syn::{GenericArgument, Item, Type};

const DEEPEST: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct RustLayout {
    pub size: u64,
    pub align: u64,
    /// The offset of each named field.
    pub offsets: BTreeMap<String, u64>,
    pub is_record: bool,
    /// The number of floating-point numbers in it.
    pub floats: u64,
    /// A bit for each of its first bytes that is part of an integer or a pointer.
    pub integers: u16,
    /// A bit for each of its first bytes that is an integer field where C++ has only padding or an empty class.
    pub filler: u16,
    /// Whether some of it is bytes that stand for members which bindgen could not show.
    pub has_blob: bool,
    /// Whether it is or holds one of the user's own types, of which only the size is known.
    pub has_mapped: bool,
}

pub(crate) struct Layouts {
    /// The user's own types, with the compiler's figures where it gave some.
    pub mapped: BTreeMap<String, Option<Layout>>,
    is_windows: bool,
    known: RefCell<HashMap<String, Option<RustLayout>>>,
}

/// The arguments of a generic type, by its parameters' names. A constant is a layout of that size.
type Arguments = HashMap<String, Option<RustLayout>>;

impl Layouts {
    pub fn new(mapped: BTreeMap<String, Option<Layout>>, is_windows: bool) -> Self {
        Self { mapped, is_windows, known: RefCell::default() }
    }

    /// Call this after a type's definition has changed.
    pub fn forget(&self) {
        self.known.borrow_mut().clear();
    }

    /// Returns `None` for a type whose layout cannot be worked out.
    pub fn of(&self, output: &Output, ty: &Type) -> Option<RustLayout> {
        self.resolve(output, ty, &Arguments::new(), 0)
    }

    pub fn of_name(&self, output: &Output, name: &str) -> Option<RustLayout> {
        self.named(output, name, Vec::new(), 0)
    }

    fn resolve(&self, output: &Output, ty: &Type, arguments: &Arguments, depth: usize) -> Option<RustLayout> {
        let scalar =
            |size| RustLayout { size, align: size.max(1), integers: first_bytes(size), ..RustLayout::default() };
        let constant = |expression: &syn::Expr| match expression {
            syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(number), .. }) => number.base10_parse::<u64>().ok(),
            syn::Expr::Path(name) => Some(arguments.get(&name.path.get_ident()?.to_string())?.as_ref()?.size),
            _ => None,
        };
        match ty {
            Type::Ptr(_) | Type::FnPtr(_) => Some(scalar(8)),
            Type::Array(array) => {
                let element = self.resolve(output, &array.elem, arguments, depth)?;
                let length = constant(&array.len)?;
                let size = element.size.checked_mul(length)?;
                let floats = element.floats.saturating_mul(length);
                let repeated = |bits| (0..length.min(16)).fold(0, |all, index| all | moved(bits, index * element.size));
                let integers = repeated(element.integers);
                let filler = repeated(element.filler);
                Some(RustLayout {
                    size,
                    floats,
                    integers,
                    filler,
                    is_record: false,
                    offsets: BTreeMap::new(),
                    ..element
                })
            }
            Type::Path(path) => {
                let last = path.path.segments.last()?;
                let name = last.ident.to_string();
                let given = match &last.arguments {
                    syn::PathArguments::AngleBracketed(list) => list.args.iter().collect(),
                    _ => Vec::new(),
                };
                let argument = |argument: &&GenericArgument| match argument {
                    GenericArgument::Type(ty) => self.resolve(output, ty, arguments, depth),
                    GenericArgument::Const(value) => constant(value).map(scalar),
                    _ => None,
                };
                match name.as_str() {
                    _ if path.path.segments.len() == 1 && arguments.contains_key(&name) => arguments[&name].clone(),
                    "PhantomData" => Some(scalar(0)),
                    "Option" | "ManuallyDrop" | "UnsafeCell" if path.path.segments.len() > 1 => {
                        argument(given.first()?)
                    }
                    _ => self.named(output, &name, given.iter().map(argument).collect(), depth),
                }
            }
            _ => None,
        }
    }

    fn named(&self, output: &Output, name: &str, given: Vec<Option<RustLayout>>, depth: usize) -> Option<RustLayout> {
        if let Some(layout) = self.mapped.get(name) {
            // Without figures, the type still counts as mapped, and nothing is compared with its size.
            let Layout { size, align } = layout.unwrap_or(Layout { size: 0, align: 1 });
            return Some(RustLayout {
                size,
                align,
                integers: first_bytes(size),
                has_mapped: true,
                is_record: true,
                ..RustLayout::default()
            });
        }
        let Some(item) = output.definition(name).filter(|_| depth < DEEPEST) else { return self.primitive(name) };
        let is_plain = given.is_empty();
        if let Some(known) = self.known.borrow().get(name).filter(|_| is_plain) {
            return known.clone();
        }
        let bind = |generics: &syn::Generics| -> Arguments {
            let name = |parameter: &syn::GenericParam| match parameter {
                syn::GenericParam::Type(parameter) => parameter.ident.to_string(),
                syn::GenericParam::Const(parameter) => parameter.ident.to_string(),
                syn::GenericParam::Lifetime(parameter) => parameter.lifetime.to_string(),
            };
            generics.params.iter().map(name).zip(given).collect()
        };
        let mut layout = match item {
            Item::Type(alias) => self.resolve(output, &alias.ty, &bind(&alias.generics), depth + 1),
            Item::Struct(item) => {
                self.record(output, &item.attrs, item.fields.iter().collect(), false, &bind(&item.generics), depth)
            }
            Item::Union(item) => {
                self.record(output, &item.attrs, item.fields.named.iter().collect(), true, &bind(&item.generics), depth)
            }
            _ => None,
        };
        if let Some(layout) = &mut layout {
            layout.has_blob |= name.starts_with("__BindgenOpaque") || name == "__BindgenUnionField";
        }
        if is_plain {
            self.known.borrow_mut().insert(name.to_owned(), layout.clone());
        }
        layout
    }

    fn primitive(&self, name: &str) -> Option<RustLayout> {
        let name = match name {
            "c_long" | "c_ulong" if self.is_windows => "u32",
            "bool" | "c_char" => "u8",
            _ => C_TYPES.iter().find(|(c, _)| *c == name).map_or(name, |(_, rust)| rust),
        };
        let size = name.strip_prefix(['i', 'u', 'f'])?.parse::<u64>().ok()? / 8;
        let (floats, integers) = if name.starts_with('f') { (1, 0) } else { (0, first_bytes(size)) };
        Some(RustLayout { size, align: size, floats, integers, ..RustLayout::default() })
    }

    fn record(
        &self,
        output: &Output,
        attributes: &[syn::Attribute],
        fields: Vec<&syn::Field>,
        is_union: bool,
        arguments: &Arguments,
        depth: usize,
    ) -> Option<RustLayout> {
        let (pack, align) = representation(attributes);
        let mut record = RustLayout { align, is_record: true, ..RustLayout::default() };
        for field in fields {
            let name = field.ident.as_ref().map(ToString::to_string).unwrap_or_default();
            let layout = self.resolve(output, &field.ty, arguments, depth + 1)?;
            let align = layout.align.min(pack);
            let offset = if is_union { 0 } else { record.size.checked_next_multiple_of(align)? };
            record.size = record.size.max(offset.checked_add(layout.size)?);
            record.align = record.align.max(align);
            record.floats = record.floats.saturating_add(layout.floats);
            // nvcc's lowering puts a `__dummy_empty` byte behind a member of an empty class.
            let is_padding =
                name == "_address" || name.starts_with("__bindgen_padding") || name.starts_with("__dummy_empty");
            record.integers |= if is_padding { 0 } else { moved(layout.integers, offset) };
            record.filler |= moved(if is_padding { first_bytes(layout.size) } else { layout.filler }, offset);
            record.has_blob |= layout.has_blob && !is_padding || name == "_bindgen_opaque_blob";
            record.has_mapped |= layout.has_mapped;
            record.offsets.insert(name, offset);
        }
        record.size = record.size.checked_next_multiple_of(record.align)?;
        Some(record)
    }
}

fn first_bytes(count: u64) -> u16 {
    ((1u32 << count.min(16)) - 1) as u16
}

fn moved(bits: u16, offset: u64) -> u16 {
    (u32::from(bits) << offset.min(16)) as u16
}

/// The most that `packed` lets a field be aligned to, and the least that `align` has the type aligned to.
fn representation(attributes: &[syn::Attribute]) -> (u64, u64) {
    let parser = syn::punctuated::Punctuated::<syn::Meta, syn::Token![,]>::parse_terminated;
    let lists = attributes.iter().filter(|attribute| attribute.path().is_ident("repr"));
    let mut pack = u64::MAX;
    let mut align = 1;
    for entry in lists.filter_map(|list| list.parse_args_with(parser).ok()).flatten() {
        let number =
            entry.require_list().and_then(|list| list.parse_args::<syn::LitInt>()?.base10_parse()).unwrap_or(1);
        if entry.path().is_ident("packed") {
            pack = number;
        } else if entry.path().is_ident("align") {
            align = number;
        }
    }
    (pack, align)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_alignment_unions_and_generics_are_laid_out_as_rustc_does() {
        let output = Output::parse(
            "#[repr(C)] pub struct Pair<T, const N: usize> { pub a: u8, pub b: [T; N] }
             #[repr(C, packed(2))] pub struct Packed { pub a: u8, pub b: ::core::ffi::c_long }
             #[repr(C)] #[repr(align(32))] pub union Either { pub p: Pair<f64, 2usize>, pub f: ::core::option::Option<fn()> }",
        )
        .unwrap();
        let figures = |name, is_windows| {
            let layout = Layouts::new(BTreeMap::new(), is_windows).of_name(&output, name).unwrap();
            (layout.size, layout.align, layout.floats, layout.offsets.into_values().max().unwrap())
        };
        assert_eq!((figures("Packed", false), figures("Packed", true)), ((10, 2, 0, 2), (6, 2, 0, 2)));
        assert_eq!(figures("Either", false), (32, 32, 2, 0));
    }
}
