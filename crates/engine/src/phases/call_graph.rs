//! The declarations of lowered C, each linked to those whose names it holds.
//!
//! In lowered C, the compiler has resolved templates, overloads and constants, and every name is unique. So a kernel
//! depends on exactly the declarations whose names it holds, and on theirs in turn.

use super::declarations::{Declaration, Declarations, Sort, classify};
use super::tag::Tag;
use cudagen_cpp::demangle;
use std::collections::BTreeSet;

pub(super) struct CallGraph<'a> {
    unit: Declarations<'a>,
    /// Each declaration of a kernel, a function or a variable.
    pub symbols: Vec<Symbol<'a>>,
    /// The declarations that were not understood.
    pub unknown: Vec<Unknown<'a>>,
    /// The last visit to each word. The marks are kept, so that a walk costs only as much as it reaches.
    visits: Vec<Visit>,
    walks: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Symbol<'a> {
    pub name: &'a str,
    /// Its name's index among the words.
    pub word: usize,
    pub sort: Sort,
    pub has_body: bool,
    pub visibility: Visibility,
    /// Whether it lies inside a function, or was made up by the compiler, so that the host does not know it.
    pub is_local: bool,
    pub is_in_constant_memory: bool,
    pub tag: Option<Tag>,
    declaration: usize,
}

/// What other objects can see of a symbol in relocatable code.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Visibility {
    Internal,
    /// Each object that needs it has a definition of its own.
    Inline,
    External,
}

impl Visibility {
    fn of(head: &str) -> Self {
        let code = head.split('\n').filter(|line| !line.starts_with('#'));
        for word in code.flat_map(|line| line.split([' ', '(', ')'])) {
            match word {
                "static" => return Self::Internal,
                "nv_linkonce_odr" => return Self::Inline,
                _ => {}
            }
        }
        Self::External
    }
}

pub(super) struct Unknown<'a> {
    pub last_line: &'a str,
    pub hash: blake3::Hash,
}

#[derive(Clone, Copy, Default)]
struct Visit {
    /// The number of the walk, counted from 1.
    walk: usize,
    /// How many words that walk had met before.
    place: usize,
}

/// All that a name reaches.
pub(super) struct Reach {
    /// Invented names count by the order in which they are met.
    pub hash: blake3::Hash,
    /// The size of the code.
    pub weight: u64,
    pub words: Vec<usize>,
}

impl<'a> CallGraph<'a> {
    pub fn build(lowered: &'a str) -> Self {
        let unit = Declarations::read(lowered);
        let visits = vec![Visit::default(); unit.words.len()];
        let mut graph = Self { unit, symbols: Vec::new(), unknown: Vec::new(), visits, walks: 0 };
        let mut empty_types = BTreeSet::new();
        for index in 0..graph.unit.all.len() {
            graph.link(index, &mut empty_types);
        }
        graph
    }

    /// Enters a declaration under each name that it declares.
    fn link(&mut self, index: usize, empty_types: &mut BTreeSet<&'a str>) {
        let Declaration { head, has_body, hash, ref words, tag, .. } = self.unit.all[index];
        let (sort, name) = classify(head, empty_types);
        let Some(&word) = self.unit.ids.get(name).filter(|_| sort != Sort::Unknown) else {
            // An empty statement, or a line that only aligns the next function.
            if !words.is_empty() && !head.ends_with("(\".align 2\");") {
                self.unknown.push(Unknown { last_line: head.trim_end().lines().next_back().unwrap_or_default(), hash });
            }
            return;
        };
        if sort != Sort::Type {
            let is_local = self.unit.words[word].is_invented || demangle::without_file_prefix(name).starts_with("_ZZ");
            let is_in_constant_memory = matches!(sort, Sort::Variable { .. }) && head.contains("__constant__");
            self.symbols.push(Symbol {
                name,
                word,
                sort,
                has_body,
                visibility: Visibility::of(head),
                is_local,
                is_in_constant_memory,
                tag,
                declaration: index,
            });
        } else if has_body && words.len() <= 2 {
            empty_types.insert(name);
        }
        // The members of an enum are declared with it.
        let declared =
            if sort == Sort::Type && has_body && head.contains("enum ") { words.clone() } else { vec![word] };
        let keywords = ["enum", "typedef"].map(|word| self.unit.ids.get(word).copied());
        for word in declared.into_iter().filter(|word| !keywords.contains(&Some(*word))) {
            self.unit.words[word].declarations.push(index);
        }
    }

    pub fn word_count(&self) -> usize {
        self.unit.words.len()
    }

    /// Makes a declaration's hash depend on something that lowered C does not show.
    pub fn mix_into(&mut self, symbol: &Symbol, unseen: &str) {
        let hash = &mut self.unit.all[symbol.declaration].hash;
        *hash = blake3::keyed_hash(hash.as_bytes(), unseen.as_bytes());
    }

    /// As [`Self::mix_into`], for each declaration that holds a word with this start.
    pub fn mix_into_users_of(&mut self, start: &str, unseen: &str) {
        let wanted =
            Vec::from_iter(self.unit.ids.iter().filter(|(word, _)| word.starts_with(start)).map(|(_, id)| *id));
        for declaration in self.unit.all.iter_mut().filter(|one| wanted.iter().any(|id| one.words.contains(id))) {
            declaration.hash = blake3::keyed_hash(declaration.hash.as_bytes(), unseen.as_bytes());
        }
    }

    /// Whether an earlier call of [`Self::reach`] has met this symbol.
    pub fn was_reached(&self, symbol: &Symbol) -> bool {
        self.visits[symbol.word].walk > 0
    }

    pub fn reach(&mut self, from: &Symbol) -> Reach {
        self.walks += 1;
        let walk = self.walks;
        self.visits[from.word] = Visit { walk, place: 0 };
        let mut met = vec![from.word];
        let mut bytes = Vec::new();
        let mut weight = 0;
        let mut next = 0;
        while let Some(&id) = met.get(next) {
            next += 1;
            for declaration in self.unit.words[id].declarations.iter().map(|index| &self.unit.all[*index]) {
                bytes.extend_from_slice(declaration.hash.as_bytes());
                weight += declaration.size;
                for &id in &declaration.words {
                    let word = &self.unit.words[id];
                    if self.visits[id].walk != walk && (word.is_invented || !word.declarations.is_empty()) {
                        self.visits[id] = Visit { walk, place: met.len() };
                        met.push(id);
                    }
                    if word.is_invented {
                        bytes.extend_from_slice(&self.visits[id].place.to_le_bytes());
                    }
                }
            }
        }
        Reach { hash: blake3::hash(&bytes), weight, words: met }
    }
}
