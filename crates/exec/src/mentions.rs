//! Finds the inputs of C and C++ text that no compiler reports: headers that it only asks for, embedded files, and
//! the clock.
//!
//! The text is not preprocessed, so what stands in a branch that is never taken counts too. That can only cost time.

use cudagen_base::codec::codec;
use std::collections::BTreeSet;

/// The preprocessor's operators that ask whether a file exists.
pub(crate) const OPERATORS: [&str; 3] = ["__has_include", "__has_include_next", "__has_embed"];
const CLOCK_MACROS: [&str; 3] = ["__TIME__", "__DATE__", "__TIMESTAMP__"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Mentions {
    pub lookups: Vec<Lookup>,
    /// The macros that hand their argument to an operator, as `#define HAS(name) __has_include(name)` does.
    pub wrappers: BTreeSet<String>,
    /// Says where a file's name is made by a macro, so that nobody but the compiler knows it.
    pub unknown_name: Option<String>,
    /// Says where the date or the time is used.
    pub clock: Option<String>,
    /// Whether the assembler may be told to read a file.
    pub has_assembler_input: bool,
}
codec! { struct Mentions { lookups, wrappers, unknown_name, clock, has_assembler_input } }

/// A name that the preprocessor looks up on its search path.
#[derive(Clone, Debug)]
pub(crate) struct Lookup {
    pub name: String,
    /// The file that holds the name.
    pub from: String,
    /// Whether the content matters too, and not only whether there is such a file.
    pub is_embedded: bool,
}
codec! { struct Lookup { name, from, is_embedded } }

/// The head of a `#define`.
struct Definition<'a> {
    name: &'a str,
    parameters: Vec<&'a str>,
    body: &'a str,
}

impl Mentions {
    pub fn merge(&mut self, other: Self) {
        let Self { lookups, wrappers, unknown_name, clock, has_assembler_input } = other;
        self.lookups.extend(lookups);
        self.wrappers.extend(wrappers);
        self.unknown_name = self.unknown_name.take().or(unknown_name);
        self.clock = self.clock.take().or(clock);
        self.has_assembler_input |= has_assembler_input;
    }

    /// Adds what one file mentions. `askers` are the operators and the wrappers that are known so far.
    pub fn scan(&mut self, path: &str, text: &str, askers: &BTreeSet<String>) {
        let hints = ["__TIME", "__DATE__", ".incbin", ".include", "embed"];
        if !contains_any(text, &Vec::from_iter(askers.iter().map(String::as_str).chain(hints))) {
            return;
        }
        let text = without_comments(&text.trim_start_matches('\u{feff}').replace("\\\r\n", "").replace("\\\n", ""));
        if let Some(name) = CLOCK_MACROS.iter().find(|name| after_each(&text, name).next().is_some()) {
            self.clock = Some(format!("{path} uses `{name}`"));
        }
        self.has_assembler_input |= [".incbin", ".include ", ".include\\"].iter().any(|word| text.contains(word));
        for directive in text.split('\n').filter_map(|line| line.trim_ascii_start().strip_prefix('#')) {
            match first_word(directive.trim_ascii_start()) {
                ("if" | "elif", condition) => self.scan_condition(path, condition, None, askers),
                ("define", rest) => {
                    let definition = Definition::parse(rest);
                    self.scan_condition(path, definition.body, Some(&definition), askers);
                }
                ("embed", operand) => match literal(operand) {
                    Some(name) => self.lookups.push(Lookup { name: name.into(), from: path.into(), is_embedded: true }),
                    None => self.unknown_name = Some(format!("{path} gives `#embed` a name that a macro makes")),
                },
                _ => {}
            }
        }
    }

    fn scan_condition(&mut self, path: &str, text: &str, within: Option<&Definition>, askers: &BTreeSet<String>) {
        let parameters = within.map_or(&[][..], |definition| &definition.parameters);
        let has_parameter = |name: &&str| name.split(|c| !is_word(c)).any(|word| parameters.contains(&word));
        for asker in askers {
            for rest in after_each(text, asker) {
                let Some(operand) = rest.trim_ascii_start().strip_prefix('(') else {
                    // A macro that ends in the bare operator is another name for it.
                    if let Some(definition) = within.filter(|_| rest.trim_ascii().is_empty()) {
                        self.wrappers.insert(definition.name.to_owned());
                    }
                    continue;
                };
                let word = operand.split(')').next().unwrap_or_default().trim_ascii();
                let is_handed_on = parameters.first() == Some(&word) || parameters == ["..."] && word == "__VA_ARGS__";
                if let Some(name) = literal(operand).filter(|name| !has_parameter(name)) {
                    // `__has_embed` also tells whether the file is empty.
                    let is_embedded = asker == "__has_embed";
                    self.lookups.push(Lookup { name: name.into(), from: path.into(), is_embedded });
                } else if let Some(definition) = within.filter(|_| is_handed_on) {
                    self.wrappers.insert(definition.name.to_owned());
                } else {
                    self.unknown_name = Some(format!("{path} gives `{asker}` a name that a macro makes"));
                }
            }
        }
    }
}

impl<'a> Definition<'a> {
    fn parse(text: &'a str) -> Self {
        let (name, rest) = first_word(text.trim_ascii_start());
        match rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
            Some((list, body)) => {
                let parameters = list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
                Self { name, parameters, body }
            }
            None => Self { name, parameters: Vec::new(), body: rest },
        }
    }
}

/// Searches for all the words in one plain loop, because this sees megabytes in a build script without optimisation.
fn contains_any(text: &str, words: &[&str]) -> bool {
    // Underscores are everywhere, so a word is looked for by the first two bytes after its own.
    let underscores = |word: &str| word.len() - word.trim_start_matches('_').len();
    let mut starts = [false; 1 << 16];
    for word in words {
        match word.as_bytes()[underscores(word)..] {
            [first, second, ..] => starts[usize::from(first) << 8 | usize::from(second)] = true,
            _ if text.contains(word) => return true,
            _ => {}
        }
    }
    let words: Vec<_> = words.iter().map(|word| (word.as_bytes(), underscores(word))).collect();
    let bytes = text.as_bytes();
    let length = text.len();
    let mut at = 0;
    let mut pair = 0;
    while at < length {
        pair = (pair << 8 | bytes[at] as usize) & 0xffff;
        if starts[pair] && words.iter().any(|&(word, before)| at > before && bytes[at - before - 1..].starts_with(word))
        {
            return true;
        }
        at += 1;
    }
    false
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()))
}

/// The text that follows each use of a whole word.
fn after_each<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    let starts = text.match_indices(word).filter(|(at, _)| !text[..*at].ends_with(is_word));
    starts.map(|(at, _)| &text[at + word.len()..]).filter(|rest| !rest.starts_with(is_word))
}

/// The name in the `"name"` or `<name>` that the text starts with.
fn literal(text: &str) -> Option<&str> {
    let text = text.trim_ascii_start();
    let quoted = text.strip_prefix('"').and_then(|rest| rest.split_once('"'));
    quoted.or_else(|| text.strip_prefix('<')?.split_once('>')).map(|(name, _)| name)
}

/// Replaces each comment with a space. Build scripts are compiled without optimisation, hence the plain loop.
fn without_comments(text: &str) -> String {
    let bytes = text.as_bytes();
    let length = text.len();
    let mut result = String::with_capacity(length);
    let mut copied = 0;
    let mut at = 0;
    let end_of = |from: usize, closer: &str| text[from..].find(closer).map(|offset| from + offset);
    while at + 1 < length {
        match bytes[at] {
            b'/' if matches!(bytes[at + 1], b'/' | b'*') => {
                let end =
                    if bytes[at + 1] == b'/' { end_of(at, "\n") } else { end_of(at + 2, "*/").map(|end| end + 2) };
                result.extend([&text[copied..at], " "]);
                at = end.unwrap_or(length);
                copied = at;
            }
            b'"' if at > 0 && bytes[at - 1] == b'R' => {
                let closer = end_of(at, "(").map(|open| format!("){}\"", &text[at + 1..open]));
                at = closer.and_then(|closer| Some(end_of(at, &closer)? + closer.len())).unwrap_or(at + 1);
            }
            quote @ (b'"' | b'\'') => {
                at += 1;
                while at < length && bytes[at] != quote && bytes[at] != b'\n' {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                }
                at += 1;
            }
            _ => at += 1,
        }
    }
    result + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scanned(text: &str) -> Mentions {
        let mut mentions = Mentions::default();
        mentions.scan("k.cu", text, &OPERATORS.into_iter().chain(["HAS"]).map(String::from).collect());
        mentions
    }

    #[test]
    fn names_are_found_in_conditions_and_not_in_comments() {
        let found = scanned(
            "#if defined(__has_include) && __has_include ( \"../a.h\" ) || \\\n HAS(<b/c.h>) // __has_include(X)\n\
             /* #if __has_include(<no.h>)\n __TIME__ */\n # elif __has_include_next(<d.h>)\n#endif\n\
             #define __has_include(x) 0\n#embed \"e.bin\" limit(4)\n",
        );
        let names: Vec<_> = found.lookups.iter().map(|lookup| (lookup.name.as_str(), lookup.is_embedded)).collect();
        assert_eq!(names, [("b/c.h", false), ("../a.h", false), ("d.h", false), ("e.bin", true)]);
        assert_eq!((found.unknown_name, found.clock), (None, None));
    }

    #[test]
    fn a_macro_is_followed_only_where_it_hands_on_the_whole_name() {
        let found = scanned("#define A(x) __has_include(x)\n#define B __has_include\n#define C(...) HAS(__VA_ARGS__)");
        assert_eq!((Vec::from_iter(found.wrappers).join(" ").as_str(), found.unknown_name), ("A B C", None));
        for text in ["#if HAS(NAME)", "#define A(x) HAS(#x)", "#define A(x) HAS(<lib/x.h>)", "#embed NAME"] {
            assert!(scanned(text).unknown_name.is_some(), "{text}");
        }
    }

    #[test]
    fn literals_do_not_open_comments() {
        for text in ["f(\"/*\", __DATE__);", "f('\"', \"//\", __TIME__);", "f(R\"x(\n/*)x\", __TIMESTAMP__);"] {
            assert!(scanned(text).clock.is_some(), "{text}");
        }
        assert!(scanned("int MY__TIME__;").clock.is_none());
        assert!(scanned("asm(\".incbin \\\"\" NAME \"\\\"\");").has_assembler_input);
    }
}
