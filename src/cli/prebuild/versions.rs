//! Works out how new a shared library must be for some archives to link with it.

use crate::base::error::Result;
use crate::base::files;
use crate::link::archive;
use crate::pack;
use object::elf;
use object::read::elf::{Dyn, ElfFile64, Sym};
use object::{Endianness, Object, ObjectSymbol};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

type Elf<'a> = ElfFile64<'a, Endianness>;

/// The name under which the loader looks for a shared library.
pub(super) fn soname(path: &Path) -> String {
    let bytes = std::fs::read(path).unwrap_or_default();
    let read = || {
        let file = Elf::parse(&bytes[..]).ok()?;
        let (endian, sections) = (file.endian(), file.elf_section_table());
        let (entries, link) = sections.dynamic(endian, &bytes[..]).ok()??;
        let entry = entries.iter().find(|entry| entry.d_tag(endian) == elf::DT_SONAME)?;
        Some(files::text(entry.string(endian, sections.strings(endian, &bytes[..], link).ok()?).ok()?.to_vec()))
    };
    read().unwrap_or_else(|| files::name(path))
}

/// The symbols that the archives must get from elsewhere.
pub(super) fn undefined_symbols(archives: &[PathBuf]) -> Result<BTreeSet<Vec<u8>>> {
    let (mut undefined, mut defined) = (BTreeSet::new(), BTreeSet::new());
    for path in archives {
        let bytes = files::read(path)?;
        let unreadable = || {
            pack::failure(format!("{} is not an archive of machine code", path.display()))
                .fix("build it as an ordinary archive, without link-time optimisation of host code")
        };
        for member in archive::members(&bytes).ok_or_else(unreadable)?.iter().filter(|member| member.is_file()) {
            for symbol in
                Elf::parse(&*member.content).map_err(|_| unreadable())?.symbols().filter(|symbol| !symbol.is_local())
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

/// The highest version of each family, such as `GLIBC_2.34`, in which one of the symbols first appeared in the library.
///
/// An object names no version, so it links with any release that has the symbol at all.
pub(super) fn needed_of(library: &Path, symbols: &BTreeSet<Vec<u8>>) -> Result<String> {
    let bytes = files::read(library)?;
    let mut first = BTreeMap::<_, (Vec<u32>, String)>::new();
    for (name, version) in
        versioned_symbols(&bytes).unwrap_or_default().into_iter().filter(|(name, _)| symbols.contains(*name))
    {
        let Some((family, numbers)) = split(&version) else { continue };
        let known = first.entry((family.to_owned(), name)).or_insert_with(|| (numbers.clone(), version.clone()));
        *known = known.clone().min((numbers, version));
    }
    let mut highest = BTreeMap::new();
    for ((family, _), version) in first {
        let known = highest.entry(family).or_insert_with(|| version.clone());
        *known = known.clone().max(version);
    }
    Ok(crate::base::text::join(highest.into_values().map(|(_, name)| name), " "))
}

fn versioned_symbols(bytes: &[u8]) -> Option<Vec<(&[u8], String)>> {
    let file = Elf::parse(bytes).ok()?;
    let (endian, table) = (file.endian(), file.elf_dynamic_symbol_table());
    let versions = file.elf_section_table().versions(endian, bytes).ok()??;
    let describe = |(index, symbol): (object::SymbolIndex, &elf::Sym64<Endianness>)| {
        let version = versions.version(versions.version_index(endian, index).index()).ok()??;
        Some((symbol.name(endian, table.strings()).ok()?, files::text(version.name().to_vec())))
    };
    Some(table.enumerate().filter(|(_, symbol)| !symbol.is_undefined(endian)).filter_map(describe).collect())
}

fn split(version: &str) -> Option<(&str, Vec<u32>)> {
    let (family, numbers) = version.rsplit_once('_')?;
    Some((family, numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?))
}
