//! Finds the facts of a module's settings and declarations, without libclang.
//!
//! The values are compared with those in users' files, so their spelling must never change.

use super::branches;
use super::facts::{Extent, Facts, Subject, Topic};
use crate::unify::Unified;
use cudagen_base::collections::Collect;
use cudagen_base::files;
use cudagen_base::identifier::macro_name;
use cudagen_base::text::join;
use cudagen_config::{Enums, Launcher, Product};
use cudagen_cpp::demangle;
use cudagen_cpp::interface::{
    Definition, Function, Initial, Kernel, Parameter, Record, Scalar, Shape, Type, Variable, toolkit_types,
};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// One of the user's own files that bindgen would read.
pub struct FileText {
    /// The path as the preprocessor spelled it.
    pub path: PathBuf,
    pub text: String,
}

impl Facts {
    pub fn of_settings(product: &Product) -> Self {
        let mut facts = Self::default();
        facts.add(Subject::new(Topic::Setting, "kind"), product.kind().name(), Extent::Always);
        if let Product::Fatbin { launchers, .. } = product {
            let path = launchers.cudarc_path.as_deref().unwrap_or("cudarc");
            let launcher = match launchers.launcher {
                Launcher::Cudarc => path,
                Launcher::Driver => "the driver",
                _ => "none",
            };
            facts.add(Subject::new(Topic::Launcher, ""), launcher, Extent::Always);
        }
        let Some(bindings) = product.bindings() else { return facts };
        for (key, table) in [("types", &bindings.types), ("rename", &bindings.rename)] {
            for (name, value) in table {
                facts.add(Subject::within(Topic::Entry, name, key), value, Extent::Always);
            }
        }
        if !matches!(product, Product::Ptx { .. }) {
            for (key, glob) in bindings.selection.globs() {
                facts.add(Subject::within(Topic::Entry, glob, key), "", Extent::Always);
            }
        }
        let Some(library) = product.library() else { return facts };
        if bindings.enums == Enums::Constants {
            facts.add(Subject::new(Topic::Setting, "enums = \"constants\""), "", Extent::Always);
        }
        if library.is_unbound {
            facts.add(Subject::new(Topic::Setting, "bind = false"), "", Extent::Always);
        }
        facts
    }

    pub fn add_kernel(&mut self, source: &str, kernel: &Kernel) {
        let is_of_library = demangle::is_of_a_library(&demangle::name(&kernel.symbol));
        let extent = if is_of_library { Extent::WherePresent } else { Extent::On(kernel.architectures.clone()) };
        let value = kernel.parameters.as_ref().map_or("?".into(), |list| parameters(list));
        self.add(Subject::member(Topic::Kernel, &kernel.symbol, source), &value, extent);
    }

    pub fn add_variable(&mut self, source: &str, variable: &Variable) {
        let value = format!("{}{}", if variable.read_only { "const " } else { "" }, spelled(&variable.ty));
        let subject = Subject::member(Topic::Variable, &variable.symbol, source);
        self.add(subject, &value, Extent::On(variable.architectures.clone()));
    }

    pub fn add_function(&mut self, function: &Function) {
        let value = format!("{} -> {}", parameters(&function.parameters), spelled(&function.result));
        self.add(Subject::new(Topic::Function, &function.name), &value, Extent::Always);
        let behaviour = if function.can_throw { "may throw" } else { "never throws" };
        self.add(Subject::new(Topic::Unwinding, &function.name), behaviour, Extent::WherePresent);
    }

    /// A type that is new or gone shows in whatever names it.
    pub fn add_types(&mut self, unified: &Unified, is_system: &dyn Fn(&str) -> bool) {
        for (name, Definition { shape, layout, initial, file }) in &unified.types {
            let members = match shape {
                Shape::Incomplete => continue,
                Shape::Bytes => String::new(),
                _ if toolkit_types::contains(name) => String::new(),
                // The toolkit's enums, such as `cudaError`, grow with each release, so only the constants that both
                // sides have must agree. A user's enum with such a name must keep them all.
                Shape::Enum { constants, .. } if name.to_lowercase().starts_with("cu") => {
                    let extent = if is_system(file) { Extent::WherePresent } else { Extent::WithType(name.clone()) };
                    self.add_enumerators(name, constants, &extent);
                    String::new()
                }
                Shape::Record(found) => record(found),
                Shape::Enum { constants, .. } => join(
                    constants
                        .iter()
                        .map(|(name, value)| value.as_ref().map_or(name.clone(), |value| format!("{name} = {value}"))),
                    ", ",
                ),
            };
            let layout = layout.map_or("?".into(), |layout| format!("size {}, align {}", layout.size, layout.align));
            let mut value = format!("{layout} {members}").trim_end().to_owned();
            match initial {
                Initial::Zeros => {}
                Initial::Bytes(bytes) => value += &format!(", initially {}", &files::content_hash(bytes)[..16]),
                Initial::Unknown => self.add(Subject::new(Topic::NoDefault, name), "", Extent::WithType(name.clone())),
            }
            self.add(Subject::new(Topic::Type, name), &value, Extent::WherePresent);
        }
        for (name, ty) in &unified.aliases {
            self.add(Subject::new(Topic::Alias, name), &spelled(ty), Extent::WherePresent);
        }
    }

    /// Each value is the last that was written out, plus the enumerators since.
    fn add_enumerators(&mut self, of_enum: &str, constants: &[(String, Option<String>)], extent: &Extent) {
        let mut last = "0";
        let mut since = 0;
        for (name, value) in constants {
            if let Some(value) = value {
                last = value;
                since = 0;
            }
            self.add(Subject::within(Topic::Enumerator, name, of_enum), &format!("{last} + {since}"), extent.clone());
            since += 1;
        }
    }

    /// Adds the user's own files that bindgen would read, and the options that could change them.
    pub fn add_files(&mut self, own_files: &[FileText], preprocessed: &str, options: &[String]) {
        let surviving = branches::surviving_lines(preprocessed);
        let mut words = BTreeSet::new();
        for FileText { path, text } in own_files {
            let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
            let lines = surviving.iter().filter(|(name, _)| name.replace(r"\\", "\\") == files::with_slashes(path));
            let taken = branches::taken(&text, &lines.flat_map(|(_, lines)| lines.iter().copied()).into_set());
            self.add_file(&files::name(path), &blake3::hash(text.as_bytes()).to_hex()[..16], &join(taken, " "));
            words.extend(text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned));
        }
        // A macro's value may name others.
        let macros: Vec<_> = options
            .iter()
            .filter_map(|option| Some((macro_name(option.strip_prefix("-D").or(option.strip_prefix("-U"))?), option)))
            .collect();
        let is_used = |name: &str| {
            words.contains(name) || macros.iter().any(|(other, option)| words.contains(*other) && option.contains(name))
        };
        for (name, option) in macros.iter().filter(|(name, _)| is_used(name)) {
            self.add(Subject::new(Topic::Macro, name), option, Extent::Always);
        }
        for option in options.iter().filter(|option| option.starts_with("-f")) {
            self.add(Subject::new(Topic::Flag, option), "", Extent::Always);
        }
    }

    /// The branches belong to one text, so a file that has changed is not also said to take others.
    pub(super) fn add_file(&mut self, name: &str, hash: &str, branches: &str) {
        self.add(Subject::new(Topic::File, name), hash, Extent::Always);
        self.add(Subject::within(Topic::Branches, name, hash), branches, Extent::WherePresent);
    }
}

fn parameters(list: &[Parameter]) -> String {
    format!(
        "({})",
        join(list.iter().map(|one| format!("{}: {}", one.name.as_deref().unwrap_or("_"), spelled(&one.ty))), ", ")
    )
}

fn record(record: &Record) -> String {
    let fields = record.fields.iter().map(|field| {
        let bits = field.bits.map(|bits| format!(":{bits}")).unwrap_or_default();
        let offset = field.offset.map(|offset| format!(" at {offset}")).unwrap_or_default();
        format!("{}: {}{bits}{offset}", field.name.as_deref().unwrap_or("_"), spelled(&field.ty))
    });
    format!("{{{}}}", join(fields, if record.union { " | " } else { ", " }))
}

fn spelled(ty: &Type) -> String {
    match ty {
        Type::Void => "void".into(),
        Type::Scalar(Scalar::Bool) => "bool".into(),
        Type::Scalar(Scalar::Char) => "char".into(),
        Type::Scalar(Scalar::Signed(bits)) => format!("i{bits}"),
        Type::Scalar(Scalar::Unsigned(bits)) => format!("u{bits}"),
        Type::Scalar(Scalar::Float(bits)) => format!("f{bits}"),
        Type::Scalar(Scalar::Usize) => "usize".into(),
        Type::Scalar(Scalar::Isize) => "isize".into(),
        Type::Named(name) | Type::Unknown(name) => name.clone(),
        Type::Inline(found) => record(found),
        Type::Pointer { to, constant } => format!("*{} {}", if *constant { "const" } else { "mut" }, spelled(to)),
        Type::Array(element, length) => format!("[{}; {length}]", spelled(element)),
        Type::Function { result, parameters } => {
            format!("fn({}) -> {}", join(parameters.iter().map(spelled), ", "), spelled(result))
        }
    }
}
