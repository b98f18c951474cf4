//! Random walks over files, flags and variables, on which cudagen must agree with the plain tool after every step.
//!
//! `PLAIN_SEED` picks another walk, and `PLAIN_STEPS` sets the length of the long ones.

mod driven;
mod wrap;

use crate::support::{Random, Space};
use std::collections::VecDeque;

/// More changes at once would mostly give commands that fail or that are passed on.
const MOST_CHANGED: usize = 8;
/// The value that says that a file or a variable is not there.
const ABSENT: &str = "<absent>";

/// One thing that a step can change. A walk starts from each dimension's first value.
struct Dimension {
    kind: Kind,
    values: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    File(&'static str),
    Variable(&'static str),
    /// A part of a text that the test puts together, such as a source or a command line.
    Part(&'static str),
}

const fn file(name: &'static str, values: &'static [&'static str]) -> Dimension {
    Dimension { kind: Kind::File(name), values }
}

const fn variable(name: &'static str, values: &'static [&'static str]) -> Dimension {
    Dimension { kind: Kind::Variable(name), values }
}

const fn part(of: &'static str, values: &'static [&'static str]) -> Dimension {
    Dimension { kind: Kind::Part(of), values }
}

struct Walk {
    dimensions: Vec<&'static Dimension>,
    chosen: Vec<usize>,
    /// The dimensions that are away from their first value, oldest first.
    changed: VecDeque<usize>,
    random: Random,
    /// The seed and the steps so far, for a failure's message.
    history: String,
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

impl Walk {
    /// Walks with different names take different ways from one seed.
    fn new(name: &str, tables: &[&'static [Dimension]]) -> Self {
        let seed = setting("PLAIN_SEED", 1);
        let dimensions = Vec::from_iter(tables.iter().copied().flatten());
        let start = name.bytes().fold(seed as u64, |mixed, byte| mixed.wrapping_mul(31).wrapping_add(byte.into()));
        let mut walk = Self {
            chosen: vec![0; dimensions.len()],
            dimensions,
            changed: VecDeque::new(),
            random: Random(start),
            history: format!("{name}, seed {seed}"),
        };
        (1..MOST_CHANGED).for_each(|_| walk.step());
        walk
    }

    /// Changes one dimension, because a stale result shows only where nothing else calls for a rebuild.
    fn step(&mut self) {
        let index = match self.changed.len() {
            MOST_CHANGED => return self.choose(self.changed[0], 0),
            // A feature that is on is the more likely to be edited.
            count if count > 0 && self.random.below(3) == 0 => self.changed[self.random.below(count)],
            _ => self.random.below(self.dimensions.len()),
        };
        let count = self.dimensions[index].values.len();
        let value = (self.chosen[index] + 1 + self.random.below(count - 1)) % count;
        self.choose(index, value);
    }

    /// Takes the last change back, to leave a state in which nothing compiles.
    fn retreat(&mut self) {
        match self.changed.back() {
            Some(last) => self.choose(*last, 0),
            None => panic!("the plain tool fails where nothing has been changed: {}", self.history),
        }
    }

    fn reset(&mut self, kind: Kind) {
        let index = self.dimensions.iter().position(|dimension| dimension.kind == kind).unwrap();
        self.choose(index, 0);
    }

    /// Gives one dimension its next value, without counting it among the changed ones.
    fn advance(&mut self, kind: Kind) {
        let index = self.dimensions.iter().position(|dimension| dimension.kind == kind).unwrap();
        self.choose(index, (self.chosen[index] + 1) % self.dimensions[index].values.len());
        self.changed.retain(|other| *other != index);
    }

    fn choose(&mut self, index: usize, value: usize) {
        self.chosen[index] = value;
        self.changed.retain(|other| *other != index);
        self.changed.extend((value != 0).then_some(index));
        self.history += &format!("\n{:?} = {:?}", self.dimensions[index].kind, self.dimensions[index].values[value]);
    }

    fn values(&self) -> impl Iterator<Item = (Kind, &'static str)> {
        self.dimensions.iter().zip(&self.chosen).map(|(dimension, chosen)| (dimension.kind, dimension.values[*chosen]))
    }

    fn parts(&self, of: &'static str) -> Vec<&'static str> {
        self.values()
            .filter(|(kind, value)| *kind == Kind::Part(of) && !value.is_empty())
            .map(|(_, value)| value)
            .collect()
    }

    /// `@` in a value stands for `top`.
    fn variables(&self, top: &str) -> Vec<(&'static str, String)> {
        let variable = |(kind, value): (Kind, &str)| match kind {
            Kind::Variable(name) if value != ABSENT => Some((name, value.replace('@', top))),
            _ => None,
        };
        self.values().filter_map(variable).collect()
    }

    /// Brings the files below `top` up to date, and returns the names of those that it had to touch.
    fn write_files(&self, space: &Space, top: &str) -> Vec<String> {
        let mut touched = Vec::new();
        for (kind, value) in self.values() {
            if let Kind::File(name) = kind {
                touched.extend(update(space, &format!("{top}/{name}"), value));
            }
        }
        touched
    }
}

/// Writes or removes a file unless it is right already, and then returns its name.
fn update(space: &Space, name: &str, text: &str) -> Option<String> {
    let path = space.path(name);
    if std::fs::read_to_string(&path).as_deref().unwrap_or(ABSENT) == text {
        return None;
    }
    match text {
        ABSENT => std::fs::remove_file(path).unwrap(),
        _ => _ = space.write(name, text),
    }
    Some(name.to_owned())
}
