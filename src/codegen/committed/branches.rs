//! Which branches of a header's `#if`s were taken. One text may declare other things for another toolkit or platform.

use crate::cpp::tokens::marked_file;
use std::collections::{BTreeMap, BTreeSet};

/// Headers spell these for each compiler, and they change no declaration.
const DECORATIONS: &[&str] =
    &["__attribute", "__declspec", "__pragma", "_Pragma", "extern", "inline", "restrict", "__cdecl"];

/// The numbers of each file's lines that left something in preprocessed text, which must have kept its `#define`s.
pub(super) fn surviving_lines(preprocessed: &str) -> BTreeMap<&str, BTreeSet<usize>> {
    let (mut all, mut file, mut number) = (BTreeMap::<_, BTreeSet<_>>::new(), "", 0);
    for line in preprocessed.lines() {
        if let Some(name) = marked_file(line) {
            (file, number) = (name, line.split(' ').find_map(|word| word.parse().ok()).unwrap_or(0));
            continue;
        }
        let counts = match line.trim().strip_prefix('#') {
            Some(directive) => {
                let has_value = directive.starts_with("define") && directive.split_whitespace().count() > 2;
                has_value && !DECORATIONS.iter().any(|word| directive.contains(word))
            }
            None => !line.trim().is_empty(),
        };
        if counts {
            all.entry(file).or_default().insert(number);
        }
        number += 1;
    }
    all
}

/// The stretches between a file's conditional directives that hold any of these lines, by number.
pub(super) fn taken(text: &str, surviving: &BTreeSet<usize>) -> BTreeSet<usize> {
    let (mut stretch, mut taken) = (0, BTreeSet::new());
    for (index, line) in text.lines().enumerate() {
        let directive = line.trim_start().strip_prefix('#').unwrap_or_default().trim_start();
        stretch += usize::from(["if", "el", "endif"].iter().any(|start| directive.starts_with(start)));
        taken.extend(surviving.contains(&(index + 1)).then_some(stretch));
    }
    taken
}
