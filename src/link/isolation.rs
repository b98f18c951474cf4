//! Keeps the linker from taking one module's definition for another's.
//!
//! A linker keeps only the first template instance or inline function of each name, and reads an archive's member only
//! for a name that is still missing. Two modules that compile one header with different macros would thus run the same
//! code. So such definitions get a suffix that belongs to their module, and keep their old name for outside users.

use super::archive::{self, Member};
use super::elf::Elf;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::identifier::is_identifier;
use crate::base::messages::Messages;
use crate::base::{files, locked};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// What the earlier modules of this script define.
static EARLIER: Mutex<Vec<Definitions>> = Mutex::new(Vec::new());

/// One module's side of the link.
pub(crate) struct Isolation<'a> {
    pub module: &'a str,
    /// Text that no other module of the program has, even in another crate.
    pub identity: String,
    /// The files that the module compiles.
    pub sources: BTreeSet<PathBuf>,
    /// Whether all its objects are linked, so that none can give way to an earlier module's.
    pub is_whole: bool,
    pub messages: &'a Messages,
}

#[derive(Default)]
struct Definitions {
    module: String,
    sources: BTreeSet<PathBuf>,
    objects: BTreeSet<String>,
    strong: BTreeSet<String>,
    /// The variables that are defined inline or in a template.
    variables: BTreeMap<String, Variable>,
}

struct Variable {
    size: usize,
    /// A hash of the first value's bytes, which say nothing about where its addresses point.
    value: String,
    is_constant_with_addresses: bool,
}

/// The ordinary functions and variables that a module defines differently from an earlier one, each with that module.
#[derive(Default)]
pub(crate) struct Clashes(BTreeMap<String, String>);

impl Isolation<'_> {
    /// Reads each pair's first archive, and writes the module's own version of it to the second path.
    ///
    /// Returns `None`, and writes nothing, if the archives hold anything but ELF machine code.
    pub fn apply(&self, archives: &[(&Path, &Path)]) -> Result<Option<Clashes>> {
        let contents = archives.iter().map(|(path, _)| files::read(path)).collect::<Result<Vec<_>>>()?;
        let Some((rewritten, clashes)) = self.rewrite(&contents) else {
            self.messages.explain(
                self.module,
                "its objects are not plain ELF, so other modules may share its template instances and inline functions",
            );
            return Ok(None);
        };
        for ((_, path), content) in archives.iter().zip(rewritten) {
            files::write(path, content)?;
        }
        Ok(Some(clashes))
    }

    fn rewrite(&self, contents: &[Vec<u8>]) -> Option<(Vec<Vec<u8>>, Clashes)> {
        let archives = contents.iter().map(|bytes| archive::members(bytes)).collect::<Option<Vec<_>>>()?;
        let files = archives.iter().flatten().filter(|member| member.is_file());
        let objects = files.map(|member| Elf::parse(&member.content)).collect::<Option<Vec<_>>>()?;
        if objects.iter().flat_map(|object| &object.sections).any(|section| section.name.starts_with(".gnu.lto_")) {
            return None;
        }
        let fingerprints: Vec<_> = objects.iter().map(fingerprint).collect();
        let (own, mut earlier) = (self.definitions(&objects, &fingerprints), locked(&EARLIER));
        let clashes = clashes(&objects, &fingerprints, &earlier, self.is_whole);
        let variables = self.private_variables(&own, &earlier);
        let mut private: BTreeSet<_> = objects.iter().flat_map(always_private).collect();
        private.extend(clashes.0.keys().chain(&variables).map(String::as_str));

        // Demanglers and debuggers read a suffix of this form as that of a function's clone.
        let number = u64::from_str_radix(&files::content_hash(self.identity.as_bytes())[..10], 16).ok()?;
        let (suffix, mut parsed) = (format!(".cudagen.{number}"), objects.iter());
        let mut rewritten = Vec::new();
        for members in &archives {
            let mut renamed: Vec<Member> = members.clone();
            for member in renamed.iter_mut().filter(|member| member.is_file()) {
                member.content = parsed.next()?.renamed(&private, &suffix)?.into();
            }
            rewritten.push(archive::assemble(&renamed)?);
        }
        earlier.push(own);
        Some((rewritten, clashes))
    }

    fn definitions(&self, objects: &[Elf], fingerprints: &[String]) -> Definitions {
        let (module, sources) = (self.module.to_owned(), self.sources.clone());
        let mut all =
            Definitions { module, sources, objects: fingerprints.iter().cloned().collect(), ..Definitions::default() };
        for object in objects {
            for (symbol, section) in object.definitions() {
                if symbol.is_strong() {
                    all.strong.insert(symbol.name.to_owned());
                } else if section.is_in_group() && !section.is_code() && is_variable(symbol.name) {
                    let value = files::content_hash(object.initial_value(symbol));
                    let is_constant_with_addresses = section.name.starts_with(".data.rel.ro");
                    let variable = Variable { size: symbol.size, value, is_constant_with_addresses };
                    all.variables.insert(symbol.name.to_owned(), variable);
                }
            }
        }
        all
    }

    /// An inline variable is how a header shares state on purpose, so it stays shared unless there is reason to
    /// doubt that. The modules may give it different first values. Or they may compile the same source, while the
    /// variable belongs to a template or holds addresses.
    fn private_variables(&self, own: &Definitions, earlier: &[Definitions]) -> BTreeSet<String> {
        let mut private = BTreeSet::new();
        for other in earlier {
            let are_twins = !own.sources.is_disjoint(&other.sources);
            for (name, value) in &own.variables {
                let Some(theirs) = other.variables.get(name) else { continue };
                let readable = demangled(name);
                let is_standard = readable.starts_with("std::") || readable.starts_with("__gnu_cxx::");
                let may_differ = !is_standard && (readable.contains('<') || value.is_constant_with_addresses);
                if theirs.size != value.size || theirs.value != value.value || are_twins && may_differ {
                    // A guard records whether its variable has been initialised.
                    private.extend([name.clone(), name.replacen("_Z", "_ZGV", 1)]);
                } else if !is_standard {
                    self.messages
                        .explain(self.module, format_args!("shares `{readable}` with module `{}`", other.module));
                }
            }
        }
        private
    }
}

impl Clashes {
    /// Refuses a clash that the module's Rust declares, because Rust would reach the earlier module's definition.
    pub fn refuse_bound(&self, rust_file: Option<&Path>) -> Result<()> {
        let Some(path) = rust_file.filter(|_| !self.0.is_empty()) else { return Ok(()) };
        let code = files::read_text(path)?;
        let words: Vec<_> = code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|w| !w.is_empty()).collect();
        let declared =
            words.windows(2).filter(|two| ["fn", "static", "mut"].contains(&two[0]) || two[1].starts_with("_Z"));
        match declared.filter_map(|two| self.0.get_key_value(two[1])).next() {
            Some((symbol, owner)) => Err(defined_twice(&demangled(symbol), owner)),
            None => Ok(()),
        }
    }
}

/// Refuses a C name that an earlier `static` module of this script defines.
pub(crate) fn refuse_shared_c_names(module: &str, archive: &Path) -> Result<()> {
    static OWNERS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let mut owners = locked(&OWNERS);
    // nvcc puts weak tables such as `hostRefKernelArrayInternalLinkage` into every relocatable object.
    let is_users = |name: &String| !name.starts_with('_') && !name.starts_with("hostRef") && is_identifier(name);
    for symbol in archive::symbols(archive).into_iter().filter(is_users) {
        let owner = owners.entry(symbol.clone()).or_insert_with(|| module.to_owned());
        if owner != module {
            return Err(defined_twice(&symbol, owner));
        }
    }
    Ok(())
}

fn defined_twice(symbol: &str, owner: &str) -> Error {
    Error::new(
        ErrorKind::Link,
        format!("`{symbol}` is defined by module `{owner}` too, and a program can have only one"),
    )
    .fix("give each its own name, as with a macro from `defines`, or keep the shared source in one module")
}

fn demangled(symbol: &str) -> String {
    let readable = cpp_demangle::Symbol::new(symbol).ok().and_then(|parsed| parsed.demangle().ok());
    readable.unwrap_or_else(|| symbol.to_owned())
}

/// Whether a C++ name is a variable's own, and not that of a guard, a virtual table or a type's description.
fn is_variable(name: &str) -> bool {
    name.starts_with("_Z") && !name.starts_with("_ZT") && !name.starts_with("_ZG")
}

/// The inline functions, template instances and virtual tables. They hold no state, so a copy does no harm.
///
/// A type's description stays shared, because exceptions and `dynamic_cast` may compare its address.
fn always_private<'a>(object: &Elf<'a>) -> Vec<&'a str> {
    let in_groups = object.definitions().filter(|(_, section)| section.is_in_group());
    let is_table = |name: &str| ["_ZTV", "_ZTT", "_ZTC"].iter().any(|start| name.starts_with(start));
    let private = in_groups.filter(|(symbol, section)| section.is_code() || is_table(symbol.name));
    private.map(|(symbol, _)| symbol.name).collect()
}

/// A hash of what an object puts into the program. Debug information and temporary files' names do not count.
fn fingerprint(object: &Elf) -> String {
    let mut hasher = blake3::Hasher::new();
    for section in object.sections.iter().filter(|section| section.is_loaded()) {
        hasher.update(section.content);
    }
    let global = object.symbols.iter().filter(|symbol| !symbol.is_local());
    hasher.update(global.map(|symbol| format!("{} {}\n", symbol.name, symbol.size)).collect::<String>().as_bytes());
    hasher.finalize().to_string()
}

/// An object that an earlier module has too may be shared, with its state, unless it uses something that differs.
fn clashes(objects: &[Elf], fingerprints: &[String], earlier: &[Definitions], is_whole: bool) -> Clashes {
    let is_known =
        |fingerprint: &String| !is_whole && earlier.iter().any(|module| module.objects.contains(fingerprint));
    let (mut same, mut different): (Vec<_>, Vec<_>) =
        objects.iter().zip(fingerprints).partition(|(_, hash)| is_known(hash));
    let mut found = BTreeMap::new();
    while !different.is_empty() {
        for (symbol, _) in different.iter().flat_map(|(object, _)| object.definitions()) {
            if let Some(owner) = earlier.iter().find(|module| symbol.is_strong() && module.strong.contains(symbol.name))
            {
                found.insert(symbol.name.to_owned(), owner.module.clone());
            }
        }
        let uses_a_clash = |object: &Elf| object.symbols.iter().any(|symbol| found.contains_key(symbol.name));
        (different, same) = same.into_iter().partition(|(object, _)| uses_a_clash(object));
    }
    Clashes(found)
}
