//! Tells which of a cubin's kernels an edit has changed, and ties the cubin to the old variables.

use super::protocol::Address;
use super::sections::{FUNCTION, File, MERCURY_RELA, OBJECT, Relocation, SYMBOL_SIZE, Section};
use crate::cli::inspect::read::cubin::{self, Resources};
use cudagen_binary::number;
use cudagen_config::arch::Arch;
use std::collections::{BTreeMap, BTreeSet, HashMap};

const GLOBAL_SECTIONS: &[&str] = &[".nv.global", ".nv.global.init"];
const CONSTANT_SECTION: &str = ".nv.constant3";
/// The addresses that kernels load, where there is no device link.
const ADDRESS_SECTION: &str = ".nv.constant4";

pub(super) struct MachineCode {
    pub arch: Arch,
    pub kernels: BTreeMap<String, Kernel>,
    /// The user's variables, which hold the program's state.
    pub variables: BTreeMap<String, Variable>,
    /// Old code may have left such pointers in memory.
    pub has_function_pointers: bool,
    bytes: Vec<u8>,
}

pub(super) struct Kernel {
    /// A hash of its code, and of all that it calls or takes from the rest of the image.
    pub hash: blake3::Hash,
    pub resources: Resources,
}

#[derive(PartialEq)]
pub(super) struct Variable {
    pub is_constant: bool,
    /// Such a first value says nothing about the type.
    pub starts_as_zeros: bool,
    first_value: blake3::Hash,
}

/// Whether the compiler has made a variable up, for a string or a table of its own library. No code writes to those.
fn is_made_up(name: &str) -> bool {
    name.contains('$') || name.starts_with("__cudart_") || name.starts_with("__unnamed_")
}

impl File<'_> {
    /// Hashes relocations by what they name, since symbols' numbers shift.
    fn feed<'r>(
        &self,
        hasher: &mut blake3::Hasher,
        relocations: impl Iterator<Item = &'r Relocation<'r>>,
        start: usize,
    ) {
        for Relocation { offset, kind, symbol, addend, .. } in relocations {
            let is_data = symbol.kind == OBJECT && is_made_up(symbol.name);
            hasher.update(format!("{} {kind} {addend:?} ", offset - start).as_bytes());
            hasher.update(if is_data { self.value_of(symbol) } else { symbol.name.as_bytes() });
        }
    }

    /// The call graph lists the functions whose address is taken after a marker. Without a device link, a table has them.
    fn has_function_pointers(&self) -> bool {
        const ADDRESS_IS_TAKEN: usize = 0xffff_fffe;
        let graph = self.sections.iter().position(|section| section.name == ".nv.callgraph");
        let mut pairs = graph.map(|index| self.content(index)).unwrap_or_default().chunks_exact(8);
        let is_listed = pairs.any(|pair| number(pair, 4, 4) == Some(ADDRESS_IS_TAKEN))
            && pairs.next().is_some_and(|pair| number(pair, 0, 4) != Some(0));
        is_listed || self.tables().any(|table| table.name.contains(".nv.constant2."))
    }
}

/// The relocations of each section, by its index.
type Relocations<'a> = HashMap<usize, Vec<Relocation<'a>>>;

fn variables(file: &File, relocations: &Relocations) -> BTreeMap<String, Variable> {
    let table = file.sections.iter().position(|section| section.name == ".symtab").unwrap_or(0);
    let mut all = BTreeMap::new();
    for symbol in (0..file.content(table).len() / SYMBOL_SIZE).filter_map(|index| file.symbol(table, index)) {
        let is_constant = file.name_of(symbol.section) == CONSTANT_SECTION;
        let is_variable = is_constant || GLOBAL_SECTIONS.contains(&file.name_of(symbol.section));
        if symbol.kind == OBJECT && is_variable && !is_made_up(symbol.name) {
            let mut hasher = blake3::Hasher::new();
            hasher.update(&symbol.size.to_le_bytes()).update(file.value_of(&symbol));
            let within = relocations.get(&symbol.section).into_iter().flatten();
            file.feed(
                &mut hasher,
                within.filter(|one| (symbol.offset..symbol.offset + symbol.size).contains(&one.offset)),
                symbol.offset,
            );
            let starts_as_zeros = file.value_of(&symbol).iter().all(|byte| *byte == 0);
            all.insert(
                symbol.name.to_owned(),
                Variable { is_constant, starts_as_zeros, first_value: hasher.finalize() },
            );
        }
    }
    all
}

fn kernels(file: &File, relocations: &Relocations, resources: Vec<(String, Resources)>) -> BTreeMap<String, Kernel> {
    let by_name: HashMap<_, _> =
        file.sections.iter().enumerate().map(|(index, section)| (section.name, index)).collect();
    let of = |section: &usize| relocations.get(section).into_iter().flatten();
    let mut hashes = HashMap::new();
    let mut hash_of = |section: usize| {
        *hashes.entry(section).or_insert_with(|| {
            let mut hasher = blake3::Hasher::new();
            hasher.update(&file.sections[section].size.to_le_bytes()).update(file.content(section));
            file.feed(&mut hasher, of(&section), 0);
            hasher.finalize()
        })
    };
    let mut all = BTreeMap::new();
    for (symbol, resources) in resources {
        let own = [".text.", ".nv.constant0.", ".nv.constant2.", ".nv.shared."].map(|start| format!("{start}{symbol}"));
        let names = own.iter().map(String::as_str).chain([CONSTANT_SECTION, ADDRESS_SECTION]);
        let mut waiting = Vec::from_iter(names.filter_map(|name| by_name.get(name).copied()));
        let mut reached = BTreeSet::new();
        let mut parts = BTreeSet::new();
        while let Some(section) = waiting.pop() {
            if reached.insert(section) {
                parts.insert(*hash_of(section).as_bytes());
                let called = of(&section).map(|one| one.symbol).filter(|one| one.kind == FUNCTION);
                waiting
                    .extend(called.map(|one| one.section).filter(|section| (1..file.sections.len()).contains(section)));
            }
        }
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{resources:?}").as_bytes()).update(Vec::from_iter(parts).as_flattened());
        all.insert(symbol, Kernel { hash: hasher.finalize(), resources });
    }
    all
}

impl MachineCode {
    pub fn read(bytes: Vec<u8>, arch: Arch) -> Option<Self> {
        let file = File::parse(&bytes)?;
        let mut relocations = Relocations::new();
        for table in file.tables().filter(|table| table.kind != MERCURY_RELA) {
            relocations.entry(table.info).or_default().extend(file.relocations(table)?);
        }
        Some(Self {
            arch,
            kernels: kernels(&file, &relocations, cubin::parse(&bytes, arch.capability).ok()?.kernels),
            variables: variables(&file, &relocations),
            has_function_pointers: file.has_function_pointers(),
            bytes,
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The cubin without the relocations by which its code finds its own variables, and the places that those would fill.
    ///
    /// Returns `None` if it refers to one in an unknown way.
    pub fn without_own_variables(&self) -> Option<(Vec<u8>, Vec<Address>)> {
        let file = File::parse(&self.bytes)?;
        let mut bytes = self.bytes.clone();
        let mut addresses = Vec::new();
        // The first values of the new variables are never read.
        let holds_variables =
            |name: &str| name.contains(".nv.global") || name == CONSTANT_SECTION || name.ends_with(".constant.user");
        for table in file.tables().filter(|table| !holds_variables(file.name_of(table.info))) {
            let mut kept = Vec::new();
            for one in file.relocations(table)? {
                match self.variables.get(one.symbol.name).filter(|variable| !variable.is_constant) {
                    Some(_) => addresses.push(address(&file, file.sections.get(table.info)?, &one)?),
                    None => kept.extend_from_slice(&self.bytes[one.entry]),
                }
            }
            bytes[table.range.start..][..kept.len()].copy_from_slice(&kept);
            bytes[table.place_of_size..][..8].copy_from_slice(&(kept.len() as u64).to_le_bytes());
        }
        Some((bytes, addresses))
    }
}

fn address(file: &File, section: &Section, relocation: &Relocation) -> Option<Address> {
    const WHOLE: usize = 2;
    const WHOLE_IN_MERCURY: usize = 0x1_0002;
    const LOW_HALF: usize = 56;
    const HIGH_HALF: usize = 57;
    // An instruction has its constant after four bytes.
    let (skipped, first_byte, length) = match relocation.kind {
        WHOLE | WHOLE_IN_MERCURY => (0, 0, 8),
        LOW_HALF => (4, 0, 4),
        HIGH_HALF => (4, 4, 4),
        _ => return None,
    };
    let place =
        Some(section.range.start + relocation.offset + skipped).filter(|place| place + length <= section.range.end)?;
    let in_place = || number(file.bytes, place, length).filter(|value| relocation.kind == WHOLE || *value == 0);
    Some(Address {
        variable: relocation.symbol.name.to_owned(),
        addend: relocation.addend.or_else(in_place)? as u64,
        place: place as u64,
        first_byte,
        length: length as u64,
    })
}
