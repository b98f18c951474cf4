//! Keeps the linker from taking one module's definition for another's.
//!
//! A linker keeps only the first template instance or inline function of each name, and reads an archive's member only
//! for a name that is still missing. Two modules that compile one header with different macros would thus run the same
//! code. So such definitions get a suffix that belongs to their module, and keep their old name for outside users.
//! An ordinary function or variable that an earlier module defines too gets the suffix alone.

use super::archive::{self, Member};
use super::elf::Elf;
use super::sharing::{Sharing, Suffixes};
use crate::base::error::Result;
use crate::base::identifier::is_identifier;
use crate::base::messages::Messages;
use crate::base::{files, locked};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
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
    /// How each object was renamed, by its fingerprint.
    objects: BTreeMap<String, Suffixes>,
    strong: BTreeSet<String>,
    /// The variables that are defined inline or in a template.
    variables: BTreeMap<String, Variable>,
}

struct Variable {
    size: usize,
    /// A hash of the first value's bytes, which say nothing about where its addresses point.
    value: String,
    /// Whether it is a constant that holds addresses, or gets its value at run time. Its bytes then prove little.
    is_opaque: bool,
}

/// An archive whose objects are renamed only as they are written, so that it is in memory once and not twice.
struct Rewritten<'a> {
    index: Vec<u8>,
    members: Vec<(Member<'a>, Suffixes)>,
}

impl<'a> Rewritten<'a> {
    fn new(members: Vec<(Member<'a>, Suffixes)>) -> Option<Self> {
        Some(Self { index: archive::index(members.iter().map(Self::renamed))?, members })
    }

    fn renamed((member, suffixes): &(Member<'a>, Suffixes)) -> Option<Member<'a>> {
        let mut renamed = member.clone();
        if !suffixes.is_empty() {
            renamed.content = Elf::parse(&member.content)?.renamed(suffixes)?.into();
        }
        Some(renamed)
    }

    fn write_to(&self, file: &mut impl Write) -> io::Result<()> {
        file.write_all(&self.index)?;
        self.members.iter().try_for_each(|one| Self::renamed(one).ok_or(io::ErrorKind::InvalidData)?.write_to(file))
    }
}

impl Isolation<'_> {
    /// Reads each pair's first archive, and writes the module's own version of it to the second path.
    ///
    /// Returns the ordinary functions and variables that got a suffix. Returns `None`, and writes nothing, if the
    /// archives hold anything but ELF machine code.
    pub fn apply(&self, archives: &[(&Path, &Path)]) -> Result<Option<Suffixes>> {
        let contents = archives.iter().map(|(path, _)| files::read(path)).collect::<Result<Vec<_>>>()?;
        let Some((rewritten, clashing)) = self.rewrite(&contents) else {
            self.messages.explain(
                self.module,
                "its objects are not plain ELF, so other modules may share its template instances and inline functions",
            );
            return Ok(None);
        };
        for ((_, path), archive) in archives.iter().zip(rewritten) {
            files::write_with(path, |file| archive.write_to(file))?;
        }
        Ok(Some(clashing))
    }

    fn rewrite<'c>(&self, contents: &'c [Vec<u8>]) -> Option<(Vec<Rewritten<'c>>, Suffixes)> {
        let archives = contents.iter().map(|bytes| archive::members(bytes)).collect::<Option<Vec<_>>>()?;
        let files = archives.iter().flatten().filter(|member| member.is_file());
        let objects = files.map(|member| Elf::parse(&member.content)).collect::<Option<Vec<_>>>()?;
        if objects.iter().flat_map(|object| &object.sections).any(|section| section.name.starts_with(".gnu.lto_")) {
            return None;
        }
        let fingerprints = objects.iter().map(Elf::fingerprint).collect::<Option<Vec<_>>>()?;
        let (mut own, mut earlier) = (self.definitions(&objects), locked(&EARLIER));
        let is_repeated = |name: &&String| earlier.iter().any(|other| other.strong.contains(*name));
        let repeated: Vec<_> = own.strong.iter().filter(is_repeated).collect();
        let private = repeated.iter().copied().chain(doubtful_variables(&own, &earlier));
        let private = private.flat_map(|name| with_companions(name)).collect();
        let lenders = if self.is_whole { &[][..] } else { &earlier[..] };
        let copies_of = |hash: &String| lenders.iter().filter_map(|other| other.objects.get(hash)).collect();
        let copies: Vec<_> = fingerprints.iter().map(copies_of).collect();

        // Demanglers and debuggers read a suffix of this form as that of a function's clone.
        let number = u64::from_str_radix(&files::content_hash(self.identity.as_bytes())[..10], 16).ok()?;
        let suffix = format!(".cudagen.{number}");
        let sharing = Sharing::decide(&objects, &copies, &private, &suffix);
        self.explain_shared_variables(&own, &earlier, &sharing);
        let with_suffix = |name: &String| Some((name.clone(), sharing.suffix_of(name)?.to_owned()));
        let clashing = repeated.into_iter().filter_map(with_suffix).collect();
        let suffixes: Vec<_> = (0..objects.len()).map(|index| sharing.suffixes(index)).collect();

        let (mut rewritten, mut of_objects) = (Vec::new(), suffixes.iter().cloned());
        for members in &archives {
            let with_suffixes = |member: &Member<'c>| {
                Some((member.clone(), if member.is_file() { of_objects.next()? } else { Suffixes::new() }))
            };
            rewritten.push(Rewritten::new(members.iter().map(with_suffixes).collect::<Option<_>>()?)?);
        }
        own.objects = fingerprints.into_iter().zip(suffixes).collect();
        earlier.push(own);
        Some((rewritten, clashing))
    }

    fn definitions(&self, objects: &[Elf]) -> Definitions {
        let (module, sources) = (self.module.to_owned(), self.sources.clone());
        let mut all = Definitions { module, sources, ..Definitions::default() };
        let defined = || objects.iter().flat_map(Elf::definitions);
        let guards: BTreeSet<_> = defined().filter_map(|(symbol, _)| symbol.name.strip_prefix("_ZGV")).collect();
        for object in objects {
            for (symbol, section) in object.definitions() {
                if symbol.is_strong() {
                    all.strong.insert(symbol.name.to_owned());
                } else if section.is_in_group() && !section.is_code() && is_variable(symbol.name) {
                    let value = files::content_hash(object.initial_value(symbol));
                    let is_opaque =
                        section.name.starts_with(".data.rel.ro") || guards.contains(encoding(symbol.name).as_str());
                    all.variables.insert(symbol.name.to_owned(), Variable { size: symbol.size, value, is_opaque });
                }
            }
        }
        all
    }

    fn explain_shared_variables(&self, own: &Definitions, earlier: &[Definitions], sharing: &Sharing) {
        for name in own.variables.keys().filter(|name| sharing.suffix_of(name).is_none()) {
            let Some(other) = earlier.iter().find(|other| other.variables.contains_key(name)) else { continue };
            let readable = demangled(name);
            if !is_standard(&readable) {
                self.messages.explain(self.module, format_args!("shares `{readable}` with module `{}`", other.module));
            }
        }
    }
}

/// An inline variable is how a header shares state on purpose, so it stays shared unless there is reason to
/// doubt that. The modules may give it different first values. Or they may compile the same source, while the
/// variable belongs to a template or its bytes do not show its value.
fn doubtful_variables<'a>(own: &'a Definitions, earlier: &[Definitions]) -> Vec<&'a String> {
    let mut doubtful = Vec::new();
    for other in earlier {
        let are_twins = !own.sources.is_disjoint(&other.sources);
        for (name, ours) in &own.variables {
            let Some(theirs) = other.variables.get(name) else { continue };
            let readable = demangled(name);
            let may_differ = !is_standard(&readable) && (readable.contains('<') || ours.is_opaque || theirs.is_opaque);
            if theirs.size != ours.size || theirs.value != ours.value || are_twins && may_differ {
                doubtful.push(name);
            }
        }
    }
    doubtful
}

/// The C names in an archive that an earlier `static` module of this script has too, each with that module.
pub(super) fn repeated_c_names(module: &str, archive: &Path) -> BTreeMap<String, String> {
    static OWNERS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let (mut owners, mut repeated) = (locked(&OWNERS), BTreeMap::new());
    for symbol in archive::symbols(archive).into_iter().filter(|name| is_users_plain_name(name)) {
        let owner = owners.entry(symbol.clone()).or_insert_with(|| module.to_owned());
        if owner != module {
            repeated.insert(symbol, owner.clone());
        }
    }
    repeated
}

fn demangled(symbol: &str) -> String {
    let readable = cpp_demangle::Symbol::new(symbol).ok().and_then(|parsed| parsed.demangle().ok());
    readable.unwrap_or_else(|| symbol.to_owned())
}

fn is_standard(readable: &str) -> bool {
    readable.starts_with("std::") || readable.starts_with("__gnu_cxx::")
}

/// Whether a name is a variable's own, and not that of a guard, a virtual table, a type's description or a compiler's table.
fn is_variable(name: &str) -> bool {
    match name.strip_prefix("_Z") {
        Some(rest) => !rest.starts_with(['T', 'G']),
        None => is_users_plain_name(name),
    }
}

pub(super) fn is_users_plain_name(name: &str) -> bool {
    // nvcc puts weak tables such as `hostRefKernelArrayInternalLinkage` into every relocatable object.
    !name.starts_with('_') && !name.starts_with("hostRef") && is_identifier(name)
}

/// How a variable is spelled inside a mangled name. The symbol of one in the global namespace is not mangled.
fn encoding(name: &str) -> String {
    name.strip_prefix("_Z").map_or_else(|| format!("{}{name}", name.len()), str::to_owned)
}

/// A name, and those that go with it if it is a variable's: the guard that records its initialisation, the temporary
/// that a reference is bound to, and the functions that initialise and reach a `thread_local`.
fn with_companions(name: &str) -> [String; 5] {
    let inner = encoding(name);
    [name.to_owned(), format!("_ZGV{inner}"), format!("_ZGR{inner}_"), format!("_ZTH{inner}"), format!("_ZTW{inner}")]
}
