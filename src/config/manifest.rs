//! Reads `[package.metadata.cudagen]`.

use super::dependency::Dependency;
use super::{Cudart, Kind, Launcher, Module};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::text::{join, nearest};
use std::ops::Range;
use std::path::{Path, PathBuf};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const COMPILED: &[Kind] = &[Kind::Fatbin, Kind::Ptx, Kind::Static];
const ASSEMBLED: &[Kind] = &[Kind::Fatbin, Kind::Static];
const BOUND: &[Kind] = &[Kind::Fatbin, Kind::Static, Kind::Cmake];
const LINKED: &[Kind] = &[Kind::Static, Kind::Cmake];
const ALL: &[Kind] = &[Kind::Fatbin, Kind::Ptx, Kind::Static, Kind::Cmake];

type Apply = fn(&mut Module, &Value) -> Result<()>;

/// Each key, the kinds that use it, and how it changes a module: lists and tables grow, values are replaced.
const KEYS: &[(&str, &[Kind], Apply)] = &[
    ("kind", ALL, |m, v| v.choice(Kind::NAMES).map(|kind| m.kind = kind)),
    ("cuda", ALL, |m, v| v.string().map(|text| m.cuda = Some(text))),
    ("arch", ALL, |m, v| v.words().map(|words| m.arch = Some(words.join(";")))),
    ("requires", ALL, |m, v| v.words().map(|words| m.requires = Some(words.join(";")))),
    ("required-features", ALL, |m, v| v.append_to(&mut m.required_features)),
    ("optional", ALL, |m, v| v.boolean().map(|on| m.optional = Some(on))),
    ("bindings", BOUND, |m, v| v.string().map(|folder| m.bindings = Some(folder.into()))),
    ("dependencies", ALL, |m, v| v.entries(Value::dependency).map(|entries| m.dependencies.extend(entries))),
    ("sources", COMPILED, |m, v| v.append_to(&mut m.sources)),
    ("exclude", COMPILED, |m, v| v.append_to(&mut m.exclude)),
    ("include", ALL, |m, v| v.append_to(&mut m.include)),
    ("defines", ALL, |m, v| v.entries(Value::macro_value).map(|entries| m.defines.extend(entries))),
    ("undefines", ALL, |m, v| v.append_to(&mut m.undefines)),
    ("flags", ALL, |m, v| v.append_to(&mut m.flags)),
    ("host-flags", ALL, |m, v| v.append_to(&mut m.host_flags)),
    ("std", ALL, |m, v| v.string().map(|text| m.std = Some(text))),
    ("headers", LINKED, |m, v| v.append_to(&mut m.headers)),
    ("link", LINKED, |m, v| v.append_to(&mut m.link)),
    ("cudart", LINKED, |m, v| {
        let choices = [("static", Cudart::Static), ("shared", Cudart::Shared), ("none", Cudart::None)];
        v.choice(&choices).map(|cudart| m.cudart = cudart)
    }),
    ("rdc", COMPILED, |m, v| v.boolean().map(|on| m.rdc = on)),
    ("lto", ASSEMBLED, |m, v| v.boolean().map(|on| m.lto = on)),
    ("launcher", &[Kind::Fatbin], |m, v| {
        v.choice(&[("cudarc", Launcher::Cudarc), ("none", Launcher::None)]).map(|launcher| m.launcher = launcher)
    }),
    ("cudarc-path", &[Kind::Fatbin], |m, v| v.string().map(|path| m.cudarc_path = Some(path))),
    ("types", BOUND, |m, v| v.entries(Value::string).map(|entries| m.types.extend(entries))),
    ("rename", &[Kind::Fatbin], |m, v| v.entries(Value::string).map(|entries| m.rename.extend(entries))),
    ("incremental", &[Kind::Fatbin], |m, v| v.boolean().map(|on| m.incremental = Some(on))),
    ("deny-spills", ASSEMBLED, |m, v| v.boolean().map(|on| m.deny_spills = Some(on))),
    ("allow-spills", ASSEMBLED, |m, v| v.append_to(&mut m.allow_spills)),
    ("max-registers", ASSEMBLED, |m, v| v.count().map(|most| m.max_registers = Some(most))),
    ("dir", &[Kind::Cmake], |m, v| v.string().map(|path| m.dir = Some(path.into()))),
    ("targets", &[Kind::Cmake], |m, v| v.append_to(&mut m.targets)),
    ("cmake-defines", &[Kind::Cmake], |m, v| {
        v.entries(Value::cmake_value).map(|entries| m.cmake_defines.extend(entries))
    }),
    ("generator", &[Kind::Cmake], |m, v| v.string().map(|name| m.generator = Some(name))),
];

#[derive(Debug, Default)]
pub(crate) struct Manifest {
    /// The keys that every module inherits.
    pub shared: Module,
    /// In the file's order, which is also the order on the link line.
    pub modules: Vec<Module>,
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::read_text(path)?, path)
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let document = DeTable::parse(text).map_err(|error| {
            Error::new(ErrorKind::Config, format!("{} is not valid TOML", path.display()))
                .detail(error.to_string())
                .caused_by(error)
        })?;
        let metadata = document.get_ref().get("package").and_then(|package| package.get_ref().get("metadata"));
        let Some(table) = metadata.and_then(|metadata| metadata.get_ref().get("cudagen")) else {
            return Ok(Self::default());
        };
        let top = Value { text, path, key: "package.metadata.cudagen", key_span: table.span(), value: table };
        let (modules, shared): (Vec<_>, Vec<_>) = top.children()?.into_iter().partition(|child| child.key == "module");

        let mut manifest = Self::default();
        shared.iter().try_for_each(|value| value.apply(&mut manifest.shared).map(drop))?;
        manifest.shared.inherited_types = manifest.shared.types.keys().cloned().collect();
        let features = features(document.get_ref());
        for table in modules.first().map(Value::children).transpose()?.unwrap_or_default() {
            let mut module = Module { name: table.key.to_owned(), ..manifest.shared.clone() };
            let values = table.children()?;
            let users = values.iter().map(|value| value.apply(&mut module)).collect::<Result<Vec<_>>>()?;
            if let Some((value, kinds)) = values.iter().zip(users).find(|(_, kinds)| !kinds.contains(&module.kind)) {
                let kinds = join(kinds.iter().map(|kind| format!("\"{}\"", kind.name())), " or ");
                return Err(value
                    .error(format!("`{}` means nothing to a {} module", value.key, module.kind.name()))
                    .fix(format!("remove it, or set `kind` to {kinds}")));
            }
            if let Some(unknown) = module.required_features.iter().find(|name| !features.contains(&name.as_str())) {
                let guess = nearest(unknown, features.iter().copied()).map(|name| format!("did you mean `{name}`?"));
                return Err(table
                    .error(format!("`{unknown}` in `required-features` is not a feature of this package"))
                    .fix(guess.unwrap_or("add it to [features]".into())));
            }
            manifest.modules.push(module);
        }
        Ok(manifest)
    }

    pub fn module(&self, name: &str) -> Result<&Module> {
        self.modules.iter().find(|module| module.name == name).ok_or_else(|| {
            Error::new(ErrorKind::Config, format!("the manifest has no module `{name}`"))
                .list("it has", self.modules.iter().map(|module| &module.name))
                .fix(format!("name one that it has, or add [package.metadata.cudagen.module.{name}]"))
        })
    }
}

/// The package's features, and its dependencies, of which the optional ones are features too.
fn features<'a>(document: &'a DeTable) -> Vec<&'a str> {
    let table = |value: &'a Spanned<DeValue>| value.get_ref().as_table();
    let for_targets =
        document.get("target").and_then(table).into_iter().flat_map(|targets| targets.values().filter_map(table));
    let lists = for_targets
        .chain([document])
        .flat_map(|holder| ["features", "dependencies", "build-dependencies"].map(|key| holder.get(key)));
    lists.flatten().filter_map(table).flat_map(|list| list.keys().map(|name| name.get_ref().as_ref())).collect()
}

/// A value with what an error needs to point at it.
struct Value<'a> {
    text: &'a str,
    path: &'a Path,
    key: &'a str,
    key_span: Range<usize>,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    fn error(&self, what: String) -> Error {
        let line = self.text.bytes().take(self.key_span.start).filter(|byte| *byte == b'\n').count() + 1;
        Error::new(ErrorKind::Config, what).within(format_args!("{}:{line}", self.path.display()))
    }

    fn expected(&self, what: &str, example: &str) -> Error {
        let found = self.value.get_ref().type_str();
        self.error(format!("`{}` must be {what}, but its type is {found}", self.key))
            .fix(format!("write it as in `{} = {example}`", self.key))
    }

    /// Sets this key on a module, and tells which kinds use it.
    fn apply(&self, module: &mut Module) -> Result<&'static [Kind]> {
        if let Some((_, kinds, apply)) = KEYS.iter().find(|(name, ..)| *name == self.key) {
            return apply(module, self).map(|()| *kinds);
        }
        let names = || KEYS.iter().map(|(name, ..)| *name);
        let fix = match nearest(self.key, names().chain(["module"])) {
            Some(name) if name != self.key => format!("did you mean `{name}`?"),
            _ if self.value.get_ref().is_table() => {
                format!("a module's table is [package.metadata.cudagen.module.{}]", self.key)
            }
            _ => "remove it, or use one of those".to_owned(),
        };
        Err(self
            .error(format!("unknown key `{}`", self.key))
            .detail(format!("the keys are: {}", join(names(), ", ")))
            .fix(fix))
    }

    fn children(&self) -> Result<Vec<Value<'a>>> {
        let table = self.value.get_ref().as_table().ok_or_else(|| self.expected("a table", "{ name = … }"))?;
        let child = |(key, value): (&'a Spanned<toml::de::DeString>, _)| Value {
            key: key.get_ref(),
            key_span: key.span(),
            value,
            ..*self
        };
        let mut children: Vec<_> = table.iter().map(child).collect();
        children.sort_by_key(|child| child.key_span.start);
        Ok(children)
    }

    fn entries<T>(&self, read: fn(&Value<'a>) -> Result<T>) -> Result<Vec<(String, T)>> {
        self.children()?.iter().map(|child| Ok((child.key.to_owned(), read(child)?))).collect()
    }

    fn string(&self) -> Result<String> {
        self.value.get_ref().as_str().map(str::to_owned).ok_or_else(|| self.expected("a string", "\"…\""))
    }

    fn boolean(&self) -> Result<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.expected("true or false", "true"))
    }

    fn count(&self) -> Result<u32> {
        let number = self.value.get_ref().as_integer().ok_or_else(|| self.expected("a whole number", "64"))?;
        let count = u32::from_str_radix(&number.as_str().replace('_', ""), number.radix()).ok();
        count.filter(|count| *count > 0).ok_or_else(|| {
            self.error(format!("`{}` cannot be {}", self.key, &self.text[self.value.span()]))
                .fix("use a number from 1 up")
        })
    }

    fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let names = join(choices.iter().map(|(name, _)| format!("\"{name}\"")), ", ");
        let found = choices.iter().find(|(name, _)| Some(*name) == self.value.get_ref().as_str());
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            self.error(format!("`{}` cannot be {}", self.key, &self.text[self.value.span()]))
                .fix(format!("use one of {names}"))
        })
    }

    /// A list's items; a single value is a list of one.
    fn items(&self) -> Vec<Value<'a>> {
        let item = |value| Value { value, key_span: self.key_span.clone(), ..*self };
        self.value.get_ref().as_array().map_or_else(|| vec![item(self.value)], |array| array.iter().map(item).collect())
    }

    fn append_to<T: From<String>>(&self, list: &mut Vec<T>) -> Result<()> {
        for item in self.items() {
            list.push(item.string().map_err(|_| item.expected("a list of strings", "[\"…\"]"))?.into());
        }
        Ok(())
    }

    fn words(&self) -> Result<Vec<String>> {
        self.items().iter().map(Value::scalar).collect()
    }

    /// A string as it is, and a number as C and CMake would read it.
    fn scalar(&self) -> Result<String> {
        match self.value.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Float(number) => Ok(number.as_str().replace('_', "")),
            DeValue::Integer(number) => {
                let prefix = [(16, "0x"), (8, "0"), (2, "0b")].iter().find(|(radix, _)| *radix == number.radix());
                Ok(format!("{}{}", prefix.map_or("", |(_, prefix)| prefix), number.as_str().replace('_', "")))
            }
            _ => Err(self.expected("a string or a number", "\"…\"")),
        }
    }

    fn dependency(&self) -> Result<Dependency> {
        let mut dependency = Dependency::default();
        for child in self.children()? {
            match child.key {
                "git" => dependency.git = Some(child.string()?),
                "rev" => dependency.rev = Some(child.string()?),
                "path" => dependency.path = Some(child.string()?.into()),
                "include" => child.append_to(&mut dependency.include)?,
                other => {
                    return Err(child
                        .error(format!("unknown key `{other}`"))
                        .fix("a dependency has `git` and `rev`, or `path`; and `include`"));
                }
            }
        }
        Ok(dependency)
    }

    fn cmake_value(&self) -> Result<String> {
        self.boolean().map(|on| if on { "ON" } else { "OFF" }.to_owned()).or_else(|_| Ok(self.words()?.join(";")))
    }

    fn macro_value(&self) -> Result<Option<String>> {
        self.boolean().map(|on| u8::from(on).to_string()).or_else(|_| self.scalar()).map(Some)
    }
}

/// The manifest of the package that `folder` belongs to.
#[cfg(feature = "cli")]
pub(crate) fn find(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().map(in_folder).find(|path| path.is_file())
}

pub(crate) fn in_folder(folder: &Path) -> PathBuf {
    folder.join("Cargo.toml")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Manifest> {
        Manifest::parse(&text.replace("[@", "[package.metadata.cudagen"), Path::new("Cargo.toml"))
    }

    #[test]
    fn lists_and_tables_are_extended_and_values_replaced() {
        let manifest = parse(
            "[@]\nflags = ['-a']\ndefines = { A = 1, B = 2 }\nstd = 'c++20'\nlink = ['cublas']\narch = [80, '90a']\n\
             [@.module.z]\nflags = '-b'\ndefines = { B = 0xf_f, C = 1.5, D = false }\nstd = 'c++14'\n[@.module.a]",
        );
        let [z, a] = &manifest.unwrap().modules[..] else { panic!("expected two modules") };
        assert_eq!((z.flags.join(" "), z.std.as_deref()), ("-a -b".into(), Some("c++14")));
        assert_eq!(join(z.defines.values().flatten(), " "), "1 0xff 1.5 0");
        assert_eq!((a.name.as_str(), a.std.as_deref(), a.arch.as_deref()), ("a", Some("c++20"), Some("80;90a")));
    }

    #[test]
    fn mistakes_name_the_line_and_the_fix() {
        for (text, first_line, fix) in [
            ("[@.module.k]\nsource = []", "Cargo.toml:2: unknown key `source`", "did you mean `sources`?"),
            ("[@]\n\nhost_flags = []", "Cargo.toml:3: unknown key `host_flags`", "did you mean `host-flags`?"),
            ("[@.modules.k]", "Cargo.toml:1: unknown key `modules`", "did you mean `module`?"),
            ("[@.gpu]", "Cargo.toml:1: unknown key `gpu`", "[package.metadata.cudagen.module.gpu]"),
            ("[@.module.k]\nkind = 'lib'", "Cargo.toml:2: `kind` cannot be 'lib'", "\"fatbin\", \"ptx\""),
            ("[@.module.k]\nrdc = 'yes'", "Cargo.toml:2: `rdc` must be true or false", "`rdc = true`"),
            ("[@.module.k]\nlink = ['m']", "Cargo.toml:2: `link` means nothing to a fatbin module", "\"static\""),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.starts_with(first_line) && message.lines().last().unwrap().contains(fix), "{message}");
        }
    }
}
