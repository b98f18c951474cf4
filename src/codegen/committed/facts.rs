//! What committed bindings rest on, found without libclang, in words that hold for any machine.
//!
//! These words are compared with those in users' files, so their spelling must never change.

use super::branches;
use crate::base::identifier::macro_name;
use crate::base::text::join;
use crate::codegen::names::identity;
use crate::codegen::unify::Unified;
use crate::config::{Enums, Instances, Launcher, Product};
use crate::cpp::demangle;
use crate::interface::{
    Definition, Function, Initial, Kernel, Parameter, Record, Scalar, Shape, Type, Variable, toolkit_types,
};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

const UNWINDING: &str = "the exception specification of";
const FILE: &str = "the file";
const MACRO_OF_SOURCES: &str = "the sources' macro";

/// In which builds a fact must hold.
#[derive(Clone, PartialEq)]
pub(crate) enum Scope {
    Always,
    /// The subject may be missing on either side.
    WherePresent,
    /// The fact holds for these architectures.
    On(Vec<String>),
    /// The fact holds wherever the type of this name is present.
    WithType(String),
}

/// Each subject with what is true of it.
#[derive(Default)]
pub(crate) struct Facts(pub BTreeMap<(String, String), Scope>);

impl Scope {
    pub fn text(&self) -> String {
        match self {
            Self::Always => "always".into(),
            Self::WherePresent => "where present".into(),
            Self::On(architectures) => architectures.join(" "),
            Self::WithType(name) => format!("with {name}"),
        }
    }

    fn holds_on_any(&self, built: &[String]) -> bool {
        // What `90` has, `90a` has too.
        let is_built = |arch: &String| built.iter().any(|now| now == arch || now.trim_end_matches(['a', 'f']) == arch);
        matches!(self, Self::On(list) if list.iter().any(is_built))
    }

    pub fn parse(text: &str) -> Self {
        match text {
            "always" => Self::Always,
            "where present" => Self::WherePresent,
            _ if text.starts_with("with ") => Self::WithType(text["with ".len()..].to_owned()),
            list => Self::On(list.split(' ').map(str::to_owned).collect()),
        }
    }
}

/// How a build differs from committed facts, in words.
#[derive(Default)]
pub(super) struct Differences {
    pub stale: Vec<String>,
    /// Kernels and variables that are new, but only on architectures that the facts do not cover.
    pub new_elsewhere: Vec<String>,
    /// The subjects that such architectures lack, by a covered architecture that is like them and had those.
    pub gone_elsewhere: BTreeMap<String, Vec<String>>,
}

/// A subject, with the symbols in it spelled as in C++.
pub(super) fn shown(subject: &str) -> String {
    join(subject.split('`').map(demangle::signature), "`")
}

impl Facts {
    pub fn of_settings(product: &Product) -> Self {
        let mut facts = Self::default();
        facts.add("`kind`".into(), product.kind().name().into(), Scope::Always);
        if let Product::Fatbin { launchers, .. } = product {
            let launcher = match launchers.launcher {
                Launcher::None => "none",
                Launcher::Cudarc => launchers.cudarc_path.as_deref().unwrap_or("cudarc"),
            };
            facts.add("the launcher".into(), launcher.into(), Scope::Always);
        }
        let Some(bindings) = product.bindings() else { return facts };
        for (key, table) in [("types", &bindings.types), ("rename", &bindings.rename)] {
            for (name, value) in table {
                facts.add(format!("`{name}` in `{key}`"), value.clone(), Scope::Always);
            }
        }
        for (key, glob) in bindings.selection.globs().filter(|_| !matches!(product, Product::Ptx { .. })) {
            facts.add(format!("`{glob}` in `{key}`"), String::new(), Scope::Always);
        }
        if let Some(library) = product.library() {
            let settings = [
                ("`enums = \"constants\"`", bindings.enums == Enums::Constants),
                ("`bind = false`", library.is_unbound),
            ];
            for (setting, _) in settings.into_iter().filter(|(_, is_set)| *is_set) {
                facts.add(setting.into(), String::new(), Scope::Always);
            }
        }
        facts
    }

    pub fn add(&mut self, subject: String, value: String, scope: Scope) {
        self.0.insert((subject, value), scope);
    }

    pub fn add_kernel(&mut self, source: &str, kernel: &Kernel) {
        let is_of_library = demangle::is_of_a_library(&demangle::name(&kernel.symbol));
        let scope = if is_of_library { Scope::WherePresent } else { Scope::On(kernel.architectures.clone()) };
        let value = kernel.parameters.as_ref().map_or("?".into(), |list| parameters(list));
        self.add(member_subject("kernel", source, &kernel.symbol), value, scope);
    }

    pub fn add_variable(&mut self, source: &str, variable: &Variable) {
        let value = format!("{}{}", if variable.read_only { "const " } else { "" }, spelled(&variable.ty));
        self.add(
            member_subject("variable", source, &variable.symbol),
            value,
            Scope::On(variable.architectures.clone()),
        );
    }

    pub fn add_function(&mut self, function: &Function) {
        let value = format!("{} -> {}", parameters(&function.parameters), spelled(&function.result));
        self.add(format!("the function `{}`", function.name), value, Scope::Always);
        let behaviour = if function.can_throw { "may throw" } else { "never throws" };
        self.add(format!("{UNWINDING} `{}`", function.name), behaviour.into(), Scope::WherePresent);
    }

    /// A type that is new or gone shows in whatever names it.
    pub fn add_types(&mut self, unified: &Unified, is_system: &dyn Fn(&str) -> bool) {
        for (name, Definition { shape, layout, initial, file }) in &unified.types {
            let members = match shape {
                Shape::Incomplete => continue,
                Shape::Bytes => String::new(),
                _ if toolkit_types::contains(name) => String::new(),
                // Format 1 lists the constants of such enums one by one. The toolkit's own, such as `cudaError`, grow
                // with each release, so only the constants that both sides have must agree.
                Shape::Enum { constants, .. } if name.to_lowercase().starts_with("cu") => {
                    let scope = if is_system(file) { Scope::WherePresent } else { Scope::WithType(name.clone()) };
                    let (mut last, mut after) = ("0", 0);
                    for (constant, value) in constants {
                        (last, after) = value.as_deref().map_or((last, after), |value| (value, 0));
                        self.add(
                            format!("the constant `{name}::{constant}`"),
                            format!("{last} + {after}"),
                            scope.clone(),
                        );
                        after += 1;
                    }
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
            if *initial == Initial::Unknown {
                self.add(format!("the lack of a `Default` for `{name}`"), String::new(), Scope::WithType(name.clone()));
            }
            let initial = match initial {
                Initial::Bytes(bytes) => format!(", initially {}", &crate::base::files::content_hash(bytes)[..16]),
                Initial::Zeros | Initial::Unknown => String::new(),
            };
            self.add(
                type_subject(name),
                format!("{layout} {members}").trim_end().to_owned() + &initial,
                Scope::WherePresent,
            );
        }
        for (name, ty) in &unified.aliases {
            self.add(format!("the alias `{name}`"), spelled(ty), Scope::WherePresent);
        }
    }

    /// Adds the user's own files that bindgen would read, each with its text, and the options that could change them.
    pub fn add_files(&mut self, files: &[(PathBuf, String)], preprocessed: &str, options: &[String]) {
        let surviving = branches::surviving_lines(preprocessed);
        let mut words = BTreeSet::new();
        for (path, text) in files {
            let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
            let lines = surviving.iter().filter(|(name, _)| name.replace(r"\\", "\\") == path.to_string_lossy());
            let taken = branches::taken(&text, &lines.flat_map(|(_, lines)| lines.iter().copied()).collect());
            let value = format!(
                "text {} with the branches [{}]",
                &blake3::hash(text.as_bytes()).to_hex()[..16],
                join(taken, " ")
            );
            self.add(format!("{FILE} `{}`", crate::base::files::name(path)), value, Scope::Always);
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
            self.add(format!("the macro `{name}`"), option.to_string(), Scope::Always);
        }
        for option in options.iter().filter(|option| option.starts_with("-f")) {
            self.add(format!("the flag `{option}`"), String::new(), Scope::Always);
        }
    }

    /// Adds a macro that the sources define for a header, and that is not among the module's options.
    pub fn add_macro_of_sources(&mut self, name: &str, definition: &str) {
        self.add(format!("{MACRO_OF_SOURCES} `{name}`"), definition.to_owned(), Scope::Always);
    }

    /// Lets as many instances of a template be missing from `now` as its tables that this build leaves out ask for.
    pub(super) fn excuse_instances(&mut self, left_out: &[&Instances], now: &Self, built: &[String]) {
        let mut switched_off = BTreeMap::<&str, usize>::new();
        for table in left_out {
            let count = table.parameters.iter().map(|(_, arguments)| arguments.len()).product::<usize>();
            *switched_off.entry(&table.template).or_default() += count;
        }
        for (template, count) in switched_off {
            let is_instance = |subject: &str| {
                let Some(symbol) = subject.strip_prefix("the kernel `").and_then(|rest| rest.split('`').next()) else {
                    return false;
                };
                let name = demangle::without_arguments(&demangle::name(symbol));
                // A symbol that differs between builds stands here as a Rust name.
                name == template
                    || name.ends_with(&format!("::{template}"))
                    || name == symbol && symbol.contains(&format!("{}_", template.replace("::", "_")))
            };
            let missing = self.0.iter_mut().filter(|(fact, _)| !now.0.contains_key(fact) && is_instance(&fact.0));
            let mut scopes = Vec::from_iter(missing.map(|(_, scope)| scope));
            let expected = scopes.iter().filter(|scope| scope.holds_on_any(built)).count();
            if expected <= count {
                scopes.iter_mut().for_each(|scope| **scope = Scope::WherePresent);
            }
        }
    }

    /// Removes the facts that format 2 does not state.
    #[cfg(feature = "cli")]
    pub(super) fn keep_second_format(&mut self) {
        self.0.retain(|(subject, _), _| !subject.starts_with(UNWINDING));
    }

    /// Removes the facts that format 1 does not state.
    pub(super) fn keep_first_format(&mut self) {
        self.0.retain(|(subject, _), _| !subject.starts_with(MACRO_OF_SOURCES));
    }

    /// Format 1 knows no [`Scope::WithType`].
    #[cfg(feature = "cli")]
    pub(super) fn widen_scopes(&mut self) {
        for scope in self.0.values_mut().filter(|scope| matches!(scope, Scope::WithType(_))) {
            *scope = Scope::WherePresent;
        }
    }

    fn has_type(&self, name: &str) -> bool {
        !self.values(&type_subject(name)).is_empty()
    }

    fn values(&self, subject: &str) -> Vec<&str> {
        let from = self.0.range((subject.to_owned(), String::new())..).map(|(fact, _)| fact);
        from.take_while(|(other, _)| other == subject).map(|(_, value)| value.as_str()).collect()
    }

    /// Compares these facts, which cover the architectures `covered`, with those of a build for `built`.
    pub(super) fn against(&self, covered: &[String], now: &Self, built: &[String]) -> Differences {
        let mut found = Differences::default();
        let stand_ins = stand_ins(built, covered);
        for ((subject, value), scope) in now.0.iter().filter(|(fact, _)| !self.0.contains_key(fact)) {
            match (&self.values(subject)[..], scope) {
                ([], Scope::WherePresent) => {}
                ([], Scope::WithType(name)) if !self.has_type(name) => {}
                ([], Scope::On(list)) if !list.iter().any(|arch| covered.contains(arch)) => {
                    found.new_elsewhere.push(shown(subject))
                }
                ([], _) => found.stale.push(format!("{} is new", shown(subject))),
                ([old, ..], _) if subject.starts_with(FILE) => {
                    let is_same_text = old.split(' ').nth(1) == value.split(' ').nth(1);
                    let change = if is_same_text { "takes other branches of its `#if`s" } else { "has changed" };
                    found.stale.push(format!("{subject} {change}"))
                }
                ([old, ..], _) => found.stale.push(format!("{} was {old}, and is {value}", shown(subject))),
            }
        }
        for ((subject, _), scope) in self.0.iter().filter(|(fact, _)| !now.0.contains_key(fact)) {
            let is_told = now.values(subject).iter().any(|value| !self.values(subject).contains(value));
            match scope {
                _ if is_told => {}
                Scope::WherePresent => {}
                Scope::WithType(name) if !now.has_type(name) => {}
                Scope::On(list) if !scope.holds_on_any(built) => {
                    if let Some(arch) = stand_ins.iter().find(|arch| list.contains(arch)) {
                        found.gone_elsewhere.entry(arch.clone()).or_default().push(subject.clone());
                    }
                }
                _ => found.stale.push(format!("{} is gone", shown(subject))),
            }
        }
        found
    }
}

/// For each architecture that is built, itself if it is covered, or else the highest covered one that is not newer,
/// or else the lowest.
pub(super) fn stand_ins(built: &[String], covered: &[String]) -> Vec<String> {
    let number = |name: &str| name.trim_end_matches(['a', 'f']).parse::<u32>().ok();
    let plain = || covered.iter().filter(|name| !name.ends_with(['a', 'f']));
    let nearest = |arch: &String| {
        let below = plain().filter(|name| number(name) <= number(arch)).max_by_key(|name| number(name));
        let lowest = || plain().min_by_key(|name| number(name)).or(covered.first());
        covered.iter().find(|name| *name == arch).or(below).or_else(lowest).cloned()
    };
    built.iter().filter_map(nearest).collect()
}

/// `kind` is `kernel` or `variable`.
pub(crate) fn member_subject(kind: &str, source: &str, symbol: &str) -> String {
    format!("the {kind} `{}` of `{source}`", identity(symbol))
}

fn type_subject(name: &str) -> String {
    format!("the type `{name}`")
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
