//! Has bindgen write the Rust for types and host functions, and adds nvcc's figures as assertions.

use super::header::{self, Header, Side};
use super::{libclang, names};
use crate::base::error::Result;
use crate::base::files;
use crate::config::Module;
use crate::exec::store::Key;
use crate::interface::{Definition, Function, Layout, Shape, Types};
use crate::pipeline::session::Session;
use std::collections::BTreeMap;

/// One run of bindgen.
#[derive(Clone, Debug, Default)]
pub(super) struct Request {
    pub header: String,
    /// It includes nothing, so its text alone decides the result.
    pub self_contained: bool,
    pub clang_arguments: Vec<String>,
    /// Patterns for the files whose declarations are wanted, or for the functions that are.
    pub files: Vec<String>,
    pub functions: Vec<String>,
    /// Those of `files` that are whole folders.
    pub folders: Vec<std::path::PathBuf>,
    /// The user's own Rust types, by the name that bindgen would have used.
    pub mapped: BTreeMap<String, String>,
}

impl Request {
    pub fn new(session: &Session, module: &Module, header: String, language: &str) -> Self {
        let target = format!("--target={}", session.machine.target.triple);
        let mapped = module.types.iter().map(|(cpp, rust)| (names::readable(cpp), from_generated_code(rust))).collect();
        let clang_arguments = ["-x", language, "-w", "-ferror-limit=20", &target].map(str::to_owned).into();
        Self { header, clang_arguments, mapped, ..Self::default() }
    }

    pub fn key(&self, session: &Session) -> Key {
        let extra = format!("BINDGEN_EXTRA_CLANG_ARGS_{}", session.machine.target.triple.replace('-', "_"));
        let variables = ["LIBCLANG_PATH", "CLANG_PATH", "BINDGEN_EXTRA_CLANG_ARGS", &extra]
            .map(|name| session.env.get(name).unwrap_or_default());
        let Self { header, self_contained, clang_arguments, files, functions, mapped, folders: _ } = self;
        Key::new("bindgen")
            .with(header)
            .with(format!("{self_contained}{clang_arguments:?}{files:?}{functions:?}{mapped:?}"))
            .with_all(variables)
    }
}

/// A path that the user wrote, as it must be spelled two modules further in.
pub(super) fn from_generated_code(path: &str) -> String {
    let path = path.trim();
    match path.split("::").next().unwrap_or_default() {
        "self" | "super" => format!("super::super::{}", path.strip_prefix("self::").unwrap_or(path)),
        // With `::` in front, a C++ type of the same name cannot hide the crate.
        first if first != "crate" && first != path && crate::base::identifier::is_identifier(first) => {
            format!("::{path}")
        }
        _ => path.to_owned(),
    }
}

/// The Rust for these types. One whose members Rust cannot lay out as nvcc does becomes plain bytes.
pub(super) fn of_types(
    session: &Session,
    module: &Module,
    types: &mut Types,
    side: Side,
    functions: &mut Vec<Function>,
) -> Result<String> {
    let mapped = Request::new(session, module, String::new(), "c++").mapped;
    let give_up = |types: &mut Types, name: &str, reason: &str| {
        let layout = types.get(name).and_then(|definition| definition.layout);
        let shape = if layout.is_some() { Shape::Bytes } else { Shape::Incomplete };
        types.insert(name.to_owned(), Definition { layout, ..Definition::new(shape) });
        if layout.is_some() && !mapped.contains_key(name) {
            session.report.warn(format!(
                "`{name}` is bound as plain bytes, because {reason}; `types` can map it to a type of your own"
            ));
        }
    };
    for name in
        types.iter().filter(|(_, found)| found.shape == Shape::Bytes).map(|(name, _)| name.clone()).collect::<Vec<_>>()
    {
        give_up(types, &name, "it has virtual functions or members that cannot be read");
    }
    loop {
        for name in header::in_dependency_order(types).into_iter().map(str::to_owned).collect::<Vec<_>>() {
            let obstacle =
                if let Shape::Record(record) = &types[&name].shape { header::obstacle(record, types) } else { None };
            obstacle.inspect(|reason| give_up(types, &name, reason));
        }
        functions.retain(|Function { name, result, parameters }| {
            let problem = parameters.iter().map(|parameter| &parameter.ty).chain([result]).find_map(|ty| {
                // Bytes would travel in other registers than the members that they stand for.
                let as_bytes = bytes_within(ty.tags(false), types).map(|held| not_by_value(name, &held));
                header::unusable(ty, types)
                    .map(|reason| format!("`{name}` is not bound, because {reason}"))
                    .or(as_bytes)
            });
            problem.map(|warning| session.report.warn(warning)).is_none()
        });
        if functions.is_empty() && types.keys().all(|name| mapped.contains_key(name)) {
            return Ok(String::new());
        }
        let mut request = Request::new(session, module, Header { types, side }.write(functions), "c++");
        request.self_contained = true;
        request.clang_arguments.push("-std=c++17".into());
        let generated = session
            .store
            .remember(request.key(session), || libclang::generate(&request).map(|(code, _)| [code.into_bytes()]));
        let error = match generated {
            Ok([code]) => return Ok(files::text(code)),
            Err(error) => error,
        };
        match header::first_mismatch(&error.to_string()) {
            Some(name) if types.get(name).is_some_and(|found| found.shape != Shape::Bytes) => {
                give_up(types, name, "its members cannot be laid out as nvcc does");
            }
            _ => return Err(error),
        }
    }
}

fn bytes_within(names: Vec<String>, types: &Types) -> Option<String> {
    names.into_iter().find_map(|name| match types.get(&name)? {
        Definition { shape: Shape::Bytes, .. } => Some(name),
        holder => bytes_within(holder.tags(false), types),
    })
}

pub(crate) fn not_by_value(function: &str, class: &str) -> String {
    format!("`{function}` is not bound, because Rust cannot pass `{class}` by value as C++ does; pass a pointer to it")
}

/// Aliases for those of the user's own types that `is_used` says are needed.
pub(super) fn mapped(session: &Session, module: &Module, is_used: impl Fn(&str) -> bool) -> String {
    let mapped = Request::new(session, module, String::new(), "c++").mapped;
    mapped.iter().filter(|(name, _)| is_used(name)).map(|(name, path)| format!("pub type {name} = {path};\n")).collect()
}

pub(super) fn assertions<'a>(layouts: impl IntoIterator<Item = (&'a String, Layout)>) -> String {
    let assertion = |(name, Layout { size, align })| {
        format!(
            "const _: () = assert!(\n    ::core::mem::size_of::<{name}>() == {size} && ::core::mem::align_of::<{name}>() == {align},\n    \
             \"nvcc gives `{name}` size {size} and alignment {align}, and its Rust type differs: check `types`, and any `#ifdef __CUDACC__` in it\"\n);\n"
        )
    };
    layouts.into_iter().map(assertion).collect()
}

pub(super) fn layouts(types: &Types) -> impl Iterator<Item = (&String, Layout)> {
    types.iter().filter_map(|(name, definition)| Some((name, definition.layout?)))
}
