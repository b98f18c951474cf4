//! Works out how new a shared library must be for some archives to link with it.

use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_base::text::join;
use cudagen_binary::archive;
use cudagen_link::pack;
use object::read::elf::{ElfFile64, Sym};
use object::{Endianness, Object, ObjectSymbol};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

type Elf<'a> = ElfFile64<'a, Endianness>;

/// The name under which the loader looks for a shared library.
pub(super) fn soname(path: &Path) -> String {
    let bytes = std::fs::read(path).unwrap_or_default();
    let soname = cudagen_binary::elf::Elf::parse(&bytes).and_then(|library| library.loading().soname);
    soname.map_or_else(|| files::name(path), str::to_owned)
}

/// The symbols that the archives must get from elsewhere.
pub(super) fn undefined_symbols<'a>(archives: impl IntoIterator<Item = &'a Path>) -> Result<BTreeSet<Vec<u8>>> {
    let mut undefined = BTreeSet::new();
    let mut defined = BTreeSet::new();
    for path in archives {
        let bytes = archive::read(path)?;
        let unreadable = || {
            pack::failure(format!("{} is not an archive of machine code", path.display()))
                .fix("build it as an ordinary archive, without link-time optimisation of host code")
        };
        for member in archive::members(&bytes).ok_or_else(unreadable)? {
            for symbol in
                Elf::parse(member.content).map_err(|_| unreadable())?.symbols().filter(|symbol| !symbol.is_local())
            {
                let name = symbol.name_bytes().unwrap_or_default().to_vec();
                match symbol.is_undefined() {
                    true if symbol.is_weak() => false,
                    true => undefined.insert(name),
                    false => defined.insert(name),
                };
            }
        }
    }
    Ok(&undefined - &defined)
}

/// What some symbols ask of a library. Both fields are lists of words.
pub(super) struct Needed {
    /// The highest version of each family, such as `GLIBC_2.34`, in which one of the symbols first appeared.
    pub versions: String,
    /// The symbols that have no such version. NVIDIA's libraries gain functions under one version for years.
    pub symbols: String,
}

/// A symbol version such as `GLIBC_2.34`. Those of one family compare by their numbers.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct SymbolVersion {
    family: String,
    numbers: Vec<u32>,
    name: String,
}

impl SymbolVersion {
    fn parse(name: &str) -> Option<Self> {
        let (family, numbers) = name.rsplit_once('_')?;
        let numbers = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        Some(Self { family: family.to_owned(), numbers, name: name.to_owned() })
    }
}

/// An object names no version, so it links with any release that has the symbol at all.
pub(super) fn needed_of(library: &Path, symbols: &BTreeSet<Vec<u8>>) -> Result<Needed> {
    let bytes = files::read(library)?;
    let mut highest = BTreeMap::<String, SymbolVersion>::new();
    let mut unversioned = Vec::new();
    for (name, first) in first_versions(&bytes, symbols).unwrap_or_default() {
        match first {
            None => unversioned.push(String::from_utf8_lossy(name)),
            Some(version) if highest.get(&version.family).is_some_and(|known| *known >= version) => {}
            Some(version) => _ = highest.insert(version.family.clone(), version),
        }
    }
    let versions = join(highest.into_values().map(|version| version.name), " ");
    Ok(Needed { versions, symbols: join(unversioned, " ") })
}

/// Those of the `wanted` symbols that a library defines, each with the version in which it first appeared.
fn first_versions<'a>(
    bytes: &'a [u8],
    wanted: &BTreeSet<Vec<u8>>,
) -> Option<BTreeMap<&'a [u8], Option<SymbolVersion>>> {
    let file = Elf::parse(bytes).ok()?;
    let endian = file.endian();
    let table = file.elf_dynamic_symbol_table();
    let versions = file.elf_section_table().versions(endian, bytes).ok()?;
    let version_of = |index| {
        let versions = versions.as_ref()?;
        let version = versions.version(versions.version_index(endian, index).index()).ok()??;
        SymbolVersion::parse(str::from_utf8(version.name()).ok()?)
    };
    let mut first = BTreeMap::new();
    for (index, symbol) in table.enumerate().filter(|(_, symbol)| !symbol.is_undefined(endian)) {
        let name = symbol.name(endian, table.strings()).ok()?;
        if wanted.contains(name) {
            let version = version_of(index);
            let known = first.entry(name).or_insert_with(|| version.clone());
            *known = version.min(known.take());
        }
    }
    Some(first)
}
