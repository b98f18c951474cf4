//! What committed bindings rest on, as records that hold for any machine.

use crate::names::identity;
use cudagen_base::codec::codec;
use cudagen_cpp::demangle;
use std::collections::BTreeMap;
use std::fmt;

/// The sort of thing that a fact is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Setting,
    Launcher,
    /// An entry of a setting that is a table or a list.
    Entry,
    Image,
    Kernel,
    Variable,
    Function,
    /// Whether a function can throw.
    Unwinding,
    Type,
    Enumerator,
    /// That a type has no `Default`.
    NoDefault,
    Alias,
    Constant,
    /// The files that bindgen starts from.
    MainFiles,
    File,
    /// Which branches of its `#if`s a file takes.
    Branches,
    Macro,
    /// A macro that the sources define for a header, and that is not among the module's options.
    MacroOfSources,
    Flag,
}
codec! {
    enum Topic {
        Setting, Launcher, Entry, Image, Kernel, Variable, Function, Unwinding, Type, Enumerator, NoDefault, Alias,
        Constant, MainFiles, File, Branches, Macro, MacroOfSources, Flag
    }
}

/// The word for each topic in users' files. These must never change.
const TAGS: &[(Topic, &str)] = &[
    (Topic::Setting, "setting"),
    (Topic::Launcher, "launcher"),
    (Topic::Entry, "entry"),
    (Topic::Image, "image"),
    (Topic::Kernel, "kernel"),
    (Topic::Variable, "variable"),
    (Topic::Function, "function"),
    (Topic::Unwinding, "unwinding"),
    (Topic::Type, "type"),
    (Topic::Enumerator, "enumerator"),
    (Topic::NoDefault, "no default"),
    (Topic::Alias, "alias"),
    (Topic::Constant, "constant"),
    (Topic::MainFiles, "main files"),
    (Topic::File, "file"),
    (Topic::Branches, "branches"),
    (Topic::Macro, "macro"),
    (Topic::MacroOfSources, "macro of sources"),
    (Topic::Flag, "flag"),
];

/// The thing that a fact is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub topic: Topic,
    pub name: String,
    /// The setting of an entry, the source of a kernel or a variable, the enum of an enumerator, or the hash of the
    /// text that has the branches. It is empty for any other topic.
    pub owner: String,
}
codec! { struct Subject { topic, name, owner } }

/// A subject, with what is true of it. Two subjects may look alike, as files of one name do.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fact {
    pub subject: Subject,
    /// Values are only compared and shown.
    pub value: String,
}
codec! { struct Fact { subject, value } }

/// In which builds a fact must hold.
#[derive(Clone, Debug, PartialEq)]
pub enum Extent {
    Always,
    /// The subject may be missing on either side.
    WherePresent,
    /// The fact holds for these architectures.
    On(Vec<String>),
    /// The fact holds wherever the type of this name is present.
    WithType(String),
}
codec! { enum Extent { Always, WherePresent, On(architectures), WithType(name) } }

#[derive(Debug, Default, PartialEq)]
pub struct Facts {
    pub(super) all: BTreeMap<Fact, Extent>,
}
codec! { struct Facts { all } }

impl Subject {
    pub fn new(topic: Topic, name: &str) -> Self {
        Self::within(topic, name, "")
    }

    pub fn within(topic: Topic, name: &str, owner: &str) -> Self {
        Self { topic, name: name.to_owned(), owner: owner.to_owned() }
    }

    /// A kernel or a variable, under a name that is the same in every build.
    pub fn member(topic: Topic, symbol: &str, source: &str) -> Self {
        Self::within(topic, &identity(symbol), source)
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, name, owner } = self;
        match topic {
            Topic::Setting => write!(f, "`{name}`"),
            Topic::Launcher => write!(f, "the launcher"),
            Topic::Entry => write!(f, "`{name}` in `{owner}`"),
            Topic::Image => write!(f, "the image `{name}`"),
            Topic::Kernel => write!(f, "the kernel `{}` of `{owner}`", demangle::signature(name)),
            Topic::Variable => write!(f, "the variable `{}` of `{owner}`", demangle::signature(name)),
            Topic::Function => write!(f, "the function `{name}`"),
            Topic::Unwinding => write!(f, "the exception specification of `{name}`"),
            Topic::Type => write!(f, "the type `{name}`"),
            Topic::Enumerator => write!(f, "the constant `{owner}::{name}`"),
            Topic::NoDefault => write!(f, "the lack of a `Default` for `{name}`"),
            Topic::Alias => write!(f, "the alias `{name}`"),
            Topic::Constant => write!(f, "the value of `{name}`"),
            Topic::MainFiles => write!(f, "what bindgen reads"),
            Topic::File | Topic::Branches => write!(f, "the file `{name}`"),
            Topic::Macro => write!(f, "the macro `{name}`"),
            Topic::MacroOfSources => write!(f, "the sources' macro `{name}`"),
            Topic::Flag => write!(f, "the flag `{name}`"),
        }
    }
}

impl Facts {
    pub fn add(&mut self, subject: Subject, value: &str, extent: Extent) {
        self.all.insert(Fact { subject, value: value.to_owned() }, extent);
    }

    pub fn append(&mut self, other: Self) {
        self.all.extend(other.all);
    }

    /// All that is true of a subject.
    pub(super) fn values(&self, subject: &Subject) -> Vec<&str> {
        let first = Fact { subject: subject.clone(), value: String::new() };
        let mut values = Vec::new();
        for (fact, _) in self.all.range(first..) {
            if fact.subject != *subject {
                break;
            }
            values.push(fact.value.as_str());
        }
        values
    }

    pub(super) fn has(&self, subject: &Subject) -> bool {
        !self.values(subject).is_empty()
    }

    /// The fields of each fact, as a file holds them.
    pub(super) fn rows(&self) -> Vec<Vec<&str>> {
        let mut rows = Vec::new();
        for (Fact { subject, value }, extent) in &self.all {
            let tag = TAGS.iter().find(|(topic, _)| *topic == subject.topic).map_or("", |(_, tag)| tag);
            let mut row = vec![tag, &subject.name, &subject.owner, value];
            match extent {
                Extent::Always => row.push("always"),
                Extent::WherePresent => row.push("present"),
                Extent::WithType(name) => row.extend(["with", name]),
                Extent::On(architectures) => {
                    row.push("on");
                    row.extend(architectures.iter().map(String::as_str));
                }
            }
            rows.push(row);
        }
        rows
    }

    /// Adds one of the [`Self::rows`]. Returns `None` for anything else.
    pub(super) fn add_row(&mut self, row: &[&str]) -> Option<()> {
        let [tag, name, owner, value, extent @ ..] = row else { return None };
        let (topic, _) = TAGS.iter().find(|(_, known)| known == tag)?;
        let extent = match extent {
            ["always"] => Extent::Always,
            ["present"] => Extent::WherePresent,
            ["with", name] => Extent::WithType((*name).to_owned()),
            ["on", architectures @ ..] => Extent::On(architectures.iter().map(|arch| (*arch).to_owned()).collect()),
            _ => return None,
        };
        self.add(Subject::within(*topic, name, owner), value, extent);
        Some(())
    }
}
