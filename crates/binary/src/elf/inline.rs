//! Tells the versions of an inline function or variable apart, in objects that have not been linked yet.
//!
//! A linked library cannot show this, because its code holds the distances to all that it uses.

use super::{Elf, LE, Relocation, Section, Symbol, array};
use object::elf;
use std::cell::OnceCell;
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
    /// For each section, the places that something points at, each with its end if it is a symbol's.
    starts: Vec<BTreeMap<usize, usize>>,
    /// The symbol that names the group of each section that has one.
    groups: BTreeMap<usize, usize>,
    /// The loaded sections of each group, among which are the tables of the exceptions that its function catches.
    members: BTreeMap<usize, Vec<usize>>,
    fingerprint: OnceCell<String>,
}

impl<'e, 'a> Definitions<'e, 'a> {
    pub fn of(object: &'e Elf<'a>) -> Self {
        let mut relocations = vec![Vec::<&Relocation>::new(); object.sections.len()];
        let mut starts = vec![BTreeMap::new(); object.sections.len()];
        for table in object.sections.iter().filter(|section| section.is(elf::SHT_RELA)) {
            if !object.sections.get(table.info()).is_some_and(Section::is_loaded) {
                continue;
            }
            for entry in array::<Relocation>(table.content) {
                let all = &mut relocations[table.info()];
                all.insert(all.partition_point(|earlier| place(earlier) <= place(entry)), entry);
                if let Some(target @ Symbol { section: Some(section), .. }) = object.target_of(entry) {
                    starts[*section].insert(pointed_at(target, entry), 0);
                }
            }
        }
        for symbol in object.symbols.iter().filter(|symbol| symbol.size > 0) {
            let Some(section) = symbol.section else { continue };
            let end = symbol.offset.saturating_add(symbol.size);
            while let Some((&inside, _)) = starts[section].range(symbol.offset..end).next() {
                starts[section].remove(&inside);
            }
            starts[section].insert(symbol.offset, end);
        }
        let groups = object.group_names();
        let mut members = BTreeMap::<usize, Vec<usize>>::new();
        for (&section, &group) in &groups {
            if object.sections.get(section).is_some_and(Section::is_loaded) {
                members.entry(group).or_default().push(section);
            }
        }
        Self { object, relocations, starts, groups, members, fingerprint: OnceCell::new() }
    }

    /// A hash of a definition, of the local constants that it reaches, and of the names of all else that it uses.
    ///
    /// The whole object counts for one that calls a local function or launches a kernel, whose code cannot be followed.
    pub fn hash(&self, symbol: &Symbol) -> String {
        let mut hasher = blake3::Hasher::new();
        let Some(section) = symbol.section else { return String::new() };
        let mut waiting = match self.groups.get(&section).and_then(|group| self.members.get(group)) {
            Some(members) => Vec::from_iter(members.iter().map(|member| self.whole(*member))),
            None => vec![Span { section, start: symbol.offset, end: symbol.offset.saturating_add(symbol.size) }],
        };
        let mut seen = BTreeSet::new();
        let mut reaches_further = false;
        while let Some(span) = waiting.pop() {
            if !seen.insert(span) {
                continue;
            }
            let bytes = self.object.sections[span.section].content.get(span.start..span.end).unwrap_or_default();
            // Zeros at the end may be padding.
            let length = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
            hasher.update(&length.to_le_bytes()).update(&bytes[..length]);
            let all = &self.relocations[span.section];
            let inside = all[all.partition_point(|entry| place(entry) < span.start)..].iter();
            for entry in inside.take_while(|entry| place(entry) < span.end) {
                let Some(target) = self.object.target_of(entry) else { continue };
                hasher.update(&(place(entry) - span.start).to_le_bytes());
                let Some(section) = target.section.filter(|_| target.is_local()) else {
                    hasher.update(target.name.as_bytes()).update(&entry.r_addend.get(LE).to_le_bytes());
                    reaches_further |= target.name.contains("LaunchKernel");
                    continue;
                };
                let at = pointed_at(target, entry);
                match self.span_at(section, at) {
                    Some(span) => {
                        hasher.update(&at.wrapping_sub(span.start).to_le_bytes());
                        waiting.push(span);
                    }
                    None => reaches_further = true,
                }
            }
        }
        if reaches_further {
            hasher.update(self.fingerprint.get_or_init(|| self.object.fingerprint().unwrap_or_default()).as_bytes());
        }
        hasher.finalize().to_string()
    }

    fn whole(&self, section: usize) -> Span {
        Span { section, start: 0, end: self.object.sections[section].content.len() }
    }

    /// The variable or the constant at a place. Returns `None` for a local function, which calls others without a trace.
    fn span_at(&self, section: usize, at: usize) -> Option<Span> {
        let whole = &self.object.sections[section];
        if whole.is_in_group() {
            return Some(self.whole(section));
        } else if whole.is_code() {
            return None;
        }
        let starts = &self.starts[section];
        if let Some((&start, &end)) = starts.range(..=at).next_back().filter(|(_, end)| at < **end) {
            return Some(Span { section, start, end });
        }
        let rest = whole.content.get(at..).unwrap_or_default();
        let next = starts.range(at.saturating_add(1)..).next().map_or(whole.content.len(), |(start, _)| *start);
        // Something else may point into the middle of a string.
        let is_text = !whole.name.starts_with(".rodata.cst");
        let text_length = rest.iter().position(|byte| *byte == 0).filter(|_| is_text).unwrap_or(0);
        Some(Span { section, start: at, end: next.max(at.saturating_add(text_length)) })
    }
}

fn place(entry: &Relocation) -> usize {
    entry.r_offset.get(LE) as usize
}

/// The place in its target's section that a relocation points at.
fn pointed_at(target: &Symbol, entry: &Relocation) -> usize {
    // An x86 instruction counts from its own end, which is usually four bytes after the place.
    let is_relative = [elf::R_X86_64_PC32, elf::R_X86_64_PLT32].contains(&entry.r_type(LE, false));
    target.offset.wrapping_add_signed((entry.r_addend.get(LE) as isize).wrapping_add(if is_relative { 4 } else { 0 }))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// The hash of `f`, with `N` defined as a digit. `other` is code that `f` does not use.
    fn hash(level: &str, other: &str, code: &str, digit: u8) -> String {
        let folder = tempfile::tempdir().unwrap();
        let text = format!("#define N {digit}\nint g(const void *); {other}\n{code}\nint (*kept)(int) = f;");
        std::fs::write(folder.path().join("a.cpp"), text).unwrap();
        let mut compiler = std::process::Command::new("g++");
        assert!(compiler.args(["-c", "-fPIC", level, "a.cpp"]).current_dir(&folder).status().unwrap().success());
        let bytes = std::fs::read(folder.path().join("a.o")).unwrap();
        let object = Elf::parse(&bytes).unwrap();
        Definitions::of(&object).hash(object.symbols.iter().find(|symbol| symbol.name == "_Z1fi").unwrap())
    }

    #[test]
    fn all_that_a_function_reaches_counts() {
        for code in [
            "template <int> struct E {}; inline int f(int) { try { return g(0); } catch (E<N>) { return 1; } }",
            "static const int table[] = {1, 2, 3, 4}; inline int f(int) { return g(&table[N]); }",
            "inline int f(int n) { switch (n) { case N: return g(0); case 3 - N: return g(&n); \
             case 0: return g(\"a\"); case 3: return g(\"b\"); case 4: return g(\"c\") + 1; } return 9; }",
            "static int tile() { return N; } static int middle() { return tile(); } inline int f(int) { return middle(); }",
            "inline int f(int n) { return n * (N + 0.25); }",
        ] {
            for level in ["-O0", "-O2"] {
                assert_ne!(hash(level, "", code, 1), hash(level, "", code, 2), "{level} {code}");
            }
        }
    }

    #[test]
    fn the_objects_other_code_does_not_count() {
        let code = "inline int f(int n) { return g(\"same\") * 1.5 + n; }";
        for level in ["-O0", "-O2"] {
            let other = "double h(double x) { return g(\"other\") * 2.5 + x; }";
            assert_eq!(hash(level, "", code, 1), hash(level, other, code, 1), "{level}");
        }
    }
}
