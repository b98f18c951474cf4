//! Runs bindgen, and turns its failures into errors with a fix.

use super::definitions::Request;
use crate::error::{Error, Result};
use bindgen::callbacks::{DeriveInfo, DeriveTrait, ImplementsTrait, ParseCallbacks, TypeKind};
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

const INSTALL: &str = "install libclang (Debian, Ubuntu: `apt install libclang-dev`; Fedora: `dnf install clang-devel`; \
                       conda: `libclang`), or set LIBCLANG_PATH to the folder that holds it";

/// Rust source, and the files that were included.
pub(super) fn generate(request: &Request) -> Result<(String, Vec<PathBuf>)> {
    load()?;
    let included = Arc::new(Mutex::new(Vec::new()));
    // The oldest Rust whose output is valid in every edition, 2024 included.
    let rust = bindgen::RustTarget::stable(85, 0).unwrap_or_default();
    let mut builder = bindgen::builder()
        .header_contents("cudagen.h", &request.header)
        .clang_args(&request.clang_arguments)
        .detect_include_paths(!request.self_contained)
        .rust_target(rust)
        .rust_edition(bindgen::RustEdition::Edition2024)
        .use_core()
        .formatter(bindgen::Formatter::Prettyplease)
        .disable_header_comment()
        .default_enum_style(bindgen::EnumVariation::NewType { is_bitfield: false, is_global: false })
        .derive_default(true)
        .derive_partialeq(true)
        .ignore_methods()
        .opaque_type("std::.*")
        .parse_callbacks(Box::new(Callbacks { included: included.clone(), mapped: request.mapped.clone() }));
    builder = request.files.iter().fold(builder, bindgen::Builder::allowlist_file);
    builder = request.functions.iter().fold(builder, bindgen::Builder::allowlist_function);
    builder = request.mapped.keys().fold(builder, |builder, name| builder.blocklist_type(name.replace('_', "(_|::)")));

    let generated = catch_unwind(AssertUnwindSafe(|| builder.generate().map(|bindings| bindings.to_string())));
    match generated {
        Ok(Ok(code)) => Ok((code, std::mem::take(&mut crate::locked(&included)))),
        Ok(Err(error)) => {
            let (words, error) = (error.to_string(), Error::new("bindgen could not read the declarations"));
            let lacks_own_headers = ["'stddef.h'", "'stdarg.h'", "'stdbool.h'"].iter().any(|name| words.contains(name));
            Err(error.detail(&words).fix(if lacks_own_headers {
                "install libclang's own headers (Debian, Ubuntu: `apt install libclang-dev`; elsewhere, `clang`)"
            } else {
                "list in `headers` only what a plain C++ compiler can read, with device code behind `#ifdef __CUDACC__`"
            }))
        }
        Err(_) => Err(Error::new("bindgen stopped on these declarations").fix("list a plain C header in `headers`")),
    }
}

/// bindgen panics where it cannot load libclang itself.
fn load() -> Result<()> {
    static LIBRARY: OnceLock<Result<Arc<clang_sys::SharedLibrary>, String>> = OnceLock::new();
    match LIBRARY.get_or_init(|| clang_sys::load_manually().map(Arc::new)) {
        Ok(library) => clang_sys::set_library(Some(library.clone())),
        Err(reason) => {
            return Err(Error::new("bindgen needs libclang, which was not found").detail(reason).fix(INSTALL));
        }
    };
    Ok(())
}

#[derive(Debug)]
struct Callbacks {
    included: Arc<Mutex<Vec<PathBuf>>>,
    mapped: BTreeMap<String, String>,
}

impl ParseCallbacks for Callbacks {
    fn include_file(&self, path: &str) {
        crate::locked(&self.included).push(path.into());
    }

    fn add_derives(&self, info: &DeriveInfo<'_>) -> Vec<String> {
        (info.kind == TypeKind::Enum).then(|| "Default".to_owned()).into_iter().collect()
    }

    /// A mapped type has to be `Copy`. More is assumed only of the crates that are made for this.
    fn blocklisted_type_implements_trait(&self, name: &str, wanted: DeriveTrait) -> Option<ImplementsTrait> {
        let name = name.rsplit(' ').next().unwrap_or(name).replace("::", "_");
        let is_number = |path: &String| {
            ["::half::", "::float8::"].iter().any(|prefix| path.starts_with(prefix)) || !path.contains("::")
        };
        let certain = wanted == DeriveTrait::Copy || self.mapped.get(&name).is_none_or(is_number);
        Some(if certain { ImplementsTrait::Yes } else { ImplementsTrait::No })
    }

    /// As doc comments, C comments would be run as doctests and checked for broken links.
    fn process_comment(&self, comment: &str) -> Option<String> {
        Some(format!("```text\n{}\n```", comment.replace("```", "'''")))
    }
}

fn parse(code: &str) -> Result<syn::File> {
    syn::parse_file(code).map_err(|error| Error::new(format!("bindgen's output is not valid Rust: {error}")))
}

/// The names of the structs and unions in bindgen's output.
pub(super) fn record_names(code: &str) -> Result<Vec<String>> {
    let name = |item| match item {
        syn::Item::Struct(item) if item.generics.params.is_empty() => Some(item.ident.to_string()),
        syn::Item::Union(item) => Some(item.ident.to_string()),
        _ => None,
    };
    Ok(parse(code)?
        .items
        .into_iter()
        .filter_map(name)
        .filter(|name| !name.to_lowercase().contains("__bindgen"))
        .collect())
}

/// Joins several outputs, keeping one definition of what they share.
///
/// The layout assertions of all are kept, so definitions that disagree do not compile.
pub(super) fn merge(outputs: &[String]) -> Result<String> {
    let files = outputs.iter().map(|code| parse(code)).collect::<Result<Vec<_>>>()?;
    let mut chosen = BTreeMap::<String, (usize, Option<Vec<String>>)>::new();
    for (index, item) in
        files.iter().enumerate().flat_map(|(index, file)| file.items.iter().map(move |item| (index, item)))
    {
        let (Some(name), fields) = (owner(item).filter(|_| !matches!(item, syn::Item::Impl(_))), field_names(item))
        else {
            continue;
        };
        let (first, known) = chosen.entry(name.clone()).or_insert((index, fields.clone()));
        match (&known, &fields) {
            (None, Some(_)) => (*first, *known) = (index, fields),
            (Some(known), Some(fields)) if known != fields => {
                return Err(Error::new(format!("two sources define `{name}` differently, and both pass it to Rust"))
                    .fix("rename one, or put one definition in a header that both include"));
            }
            _ => {}
        }
    }
    let mut merged = parse("")?;
    let mut assertions = BTreeSet::new();
    for (index, file) in files.into_iter().enumerate() {
        merged.items.extend(file.items.into_iter().filter(
            |item| match owner(item).and_then(|name| chosen.get(&name)) {
                Some((first, _)) => *first == index,
                None => assertions.insert(format!("{item:?}")),
            },
        ));
    }
    Ok(prettyplease::unparse(&merged))
}

/// The type, constant or function that an item defines or belongs to.
fn owner(item: &syn::Item) -> Option<String> {
    Some(match item {
        syn::Item::Struct(item) => item.ident.to_string(),
        syn::Item::Union(item) => item.ident.to_string(),
        syn::Item::Type(item) => item.ident.to_string(),
        syn::Item::Const(item) if item.ident != "_" => format!("const {}", item.ident),
        syn::Item::Impl(item) => match &*item.self_ty {
            syn::Type::Path(ty) => ty.path.segments.first()?.ident.to_string(),
            _ => return None,
        },
        syn::Item::ForeignMod(block) => match block.items.first()? {
            syn::ForeignItem::Fn(function) => format!("fn {}", function.sig.ident),
            _ => return None,
        },
        _ => return None,
    })
}

/// `None` for anything but a complete struct.
fn field_names(item: &syn::Item) -> Option<Vec<String>> {
    let syn::Item::Struct(item) = item else { return None };
    let names: Vec<_> = item.fields.iter().filter_map(|field| field.ident.as_ref().map(ToString::to_string)).collect();
    (names.first().is_none_or(|first| first != "_unused"))
        .then(|| names.into_iter().filter(|name| !name.starts_with('_')).collect())
}
