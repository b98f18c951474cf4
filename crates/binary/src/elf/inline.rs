//! Tells the versions of an inline function or variable apart, in objects that have not been linked yet.
//!
//! A linked library cannot show this, because its code holds the distances to all that it uses.

use super::{Elf, LE, Relocation, Symbol, array};
use object::elf;
use std::collections::{BTreeMap, BTreeSet};

/// The part of a section that holds one function, variable or constant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    section: usize,
    start: usize,
    end: usize,
}

/// An object, with the tables that make each hash cost only as much as its definition reaches.
pub struct Definitions<'e, 'a> {
    object: &'e Elf<'a>,
    /// Each section's relocations, in the order of their places.
    relocations: Vec<Vec<&'a Relocation>>,
    /// The end of each function and variable, by its section and its start.
    ends: Vec<BTreeMap<usize, usize>>,
}

impl<'e, 'a> Definitions<'e, 'a> {
    pub fn of(object: &'e Elf<'a>) -> Self {
        let mut relocations = vec![Vec::<&Relocation>::new(); object.sections.len()];
        for table in object.sections.iter().filter(|section| section.is(elf::SHT_RELA)) {
            let Some(all) = relocations.get_mut(table.info()) else { continue };
            for entry in array::<Relocation>(table.content) {
                all.insert(all.partition_point(|earlier| place(earlier) <= place(entry)), entry);
            }
        }
        let mut ends = vec![BTreeMap::new(); object.sections.len()];
        for symbol in object.symbols.iter().filter(|symbol| symbol.size > 0) {
            if let Some(section) = symbol.section {
                ends[section].insert(symbol.offset, symbol.offset.saturating_add(symbol.size));
            }
        }
        Self { object, relocations, ends }
    }

    /// A hash of a definition, of the local code and constants that it reaches, and of the names of all else that it uses.
    pub fn hash(&self, symbol: &Symbol) -> String {
        let mut hasher = blake3::Hasher::new();
        let own = |section| Span { section, start: symbol.offset, end: symbol.offset.saturating_add(symbol.size) };
        let mut waiting = Vec::from_iter(symbol.section.map(own));
        let mut seen = BTreeSet::new();
        while let Some(span) = waiting.pop() {
            if !seen.insert(span) {
                continue;
            }
            let content = self.object.sections[span.section].content;
            hasher.update(&(span.end - span.start).to_le_bytes());
            hasher.update(content.get(span.start..span.end).unwrap_or_default());
            let all = &self.relocations[span.section];
            let inside = all[all.partition_point(|entry| place(entry) < span.start)..].iter();
            for entry in inside.take_while(|entry| place(entry) < span.end) {
                let Some(target) = self.object.target_of(entry) else { continue };
                hasher.update(&(place(entry) - span.start).to_le_bytes());
                match target.section.filter(|_| target.is_local()) {
                    Some(section) => waiting.push(self.span_of(target, section, entry)),
                    None => _ = hasher.update(target.name.as_bytes()).update(&entry.r_addend.get(LE).to_le_bytes()),
                }
            }
        }
        hasher.finalize().to_string()
    }

    /// What a relocation points at. Where that has no known end, it is the whole section.
    fn span_of(&self, target: &Symbol, section: usize, entry: &Relocation) -> Span {
        let mut at = target.offset;
        if target.info.st_type() == elf::STT_SECTION {
            // An x86 instruction counts from its own end, which is usually four bytes after the place.
            let is_relative = [elf::R_X86_64_PC32, elf::R_X86_64_PLT32].contains(&entry.r_type(LE, false));
            at = at.wrapping_add_signed(entry.r_addend.get(LE) as isize + if is_relative { 4 } else { 0 });
        }
        let whole = &self.object.sections[section];
        let flags = whole.header.sh_flags.get(LE);
        let unit = (whole.header.sh_entsize.get(LE) as usize).max(1);
        let rest = whole.content.get(at..).filter(|_| flags.contains(elf::SHF_MERGE));
        match (rest, self.ends[section].range(..=at).next_back()) {
            (Some(rest), _) if flags.contains(elf::SHF_STRINGS) => {
                let characters = rest.chunks(unit).take_while(|character| character.iter().any(|byte| *byte != 0));
                Span { section, start: at, end: at + unit * characters.count() }
            }
            (Some(_), _) => Span { section, start: at, end: at.saturating_add(unit) },
            (None, Some((&start, &end))) if at < end => Span { section, start, end },
            (None, _) => Span { section, start: 0, end: whole.content.len() },
        }
    }
}

fn place(entry: &Relocation) -> usize {
    entry.r_offset.get(LE) as usize
}
