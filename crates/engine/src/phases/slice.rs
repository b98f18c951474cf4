//! Rewrites preprocessed text so that the compiler names each kernel instance's definition, or compiles only some.

use super::fingerprint::Fingerprints;
use super::tag::TAG_TEXT;
use cudagen_base::search;
use cudagen_cpp::marker::Marker;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Stands in each emptied kernel and reaches the PTX, where it shows that the kernel is not the real one.
pub(super) const EMPTIED: &str = "// emptied by cudagen";

/// Tells the instances of a template apart by a hash of their full names, with no knowledge of the template.
const HELPERS: &str = "constexpr unsigned __cudagen_hash(const char *name) \
    { unsigned hash = 0; while (*name) hash = hash * 16777619u + (unsigned char)*name++; return hash; } \
    template <unsigned N> struct __cudagen_constant { static constexpr unsigned value = N; };";
/// Emptied kernels leave things unused or unreachable, and `if constexpr` is not C++14. The check has the real warnings.
const SILENCE: &str = "#pragma nv_diag_suppress 111,128,177,550,2912";
const TAG_START: &str = "asm volatile(\"";

/// How the host compiler's dialect spells what is inserted. The text is preprocessed, so no macro can do that.
pub(super) struct Dialect {
    /// Marks a function for both the host and the device.
    everywhere: &'static str,
    /// The hash of the current instance's name.
    instance: &'static str,
}

pub(super) const GNU: Dialect = Dialect {
    everywhere: "__attribute__((host)) __attribute__((device))",
    instance: "__cudagen_constant<__cudagen_hash(__PRETTY_FUNCTION__)>::value",
};
pub(super) const MICROSOFT: Dialect = Dialect {
    everywhere: "__declspec(__host__) __declspec(__device__)",
    instance: "__cudagen_constant<__cudagen_hash(__FUNCSIG__)>::value",
};

/// A text in which no line has moved, and what must go in front of it.
pub(super) struct Rewritten {
    pub preamble: String,
    pub text: String,
}

/// What becomes of the instances of one kernel's definition.
#[derive(Default)]
struct Instances {
    kept: BTreeSet<u32>,
    has_others: bool,
}

/// The text with a tag at the start of each kernel's body.
pub(super) fn tagged(text: &str, bodies: &[Range<usize>], dialect: &Dialect) -> Rewritten {
    let Dialect { everywhere, instance } = dialect;
    let tag = |definition, body: &str| format!("{TAG_START}{TAG_TEXT}{definition} %0\" :: \"n\"({instance}));{body}}}");
    Rewritten { preamble: format!("{everywhere} {HELPERS}"), text: rewritten(text, bodies, tag) }
}

/// A compiler's message about tagged text, without the tags in the lines that it quotes.
pub(super) fn without_tags(message: &str) -> String {
    let start = format!("{TAG_START}{TAG_TEXT}");
    let mut result = String::new();
    let mut removed = Vec::new();
    for line in message.split_inclusive('\n') {
        let mut line = line.to_owned();
        if line.trim() == "^" {
            let column = line.len() - line.trim_start().len();
            let shift = removed
                .iter()
                .fold(0, |shift, (at, width)| if at + shift + width <= column { shift + width } else { shift });
            line.replace_range(..shift, "");
        }
        removed.clear();
        while let Some((at, length)) = line.find(&start).and_then(|at| Some((at, line[at..].find("));")? + 3))) {
            line.replace_range(at..at + length, "");
            removed.push((at, length));
        }
        result += &line;
    }
    result
}

/// As [`tagged`], for the text in which only the `kept` kernels have their bodies.
///
/// Only what the compiler has shown to be a kernel's body is touched, and one whose instances are all kept stays as it is.
/// With `keeps_columns`, line markers undo what the insertions would do to the line information.
pub(super) fn sliced(
    text: &str,
    bodies: &[Range<usize>],
    all: &Fingerprints,
    kept: &BTreeSet<String>,
    keeps_columns: bool,
    dialect: &Dialect,
) -> Rewritten {
    let Dialect { everywhere, instance } = dialect;
    let mut cursor = Cursor { text, keeps_columns, ..Cursor::default() };
    let mut definitions = BTreeMap::<usize, Instances>::new();
    for (symbol, tag) in all.kernels.iter().filter_map(|(symbol, kernel)| Some((symbol, kernel.tag?))) {
        let instances = definitions.entry(tag.definition).or_default();
        if kept.contains(symbol) {
            instances.kept.insert(tag.instance);
        } else {
            instances.has_others = true;
        }
    }
    let mut preamble = format!("{SILENCE}\n{everywhere} {HELPERS}");
    let emptied = format!("asm volatile(\"{EMPTIED}\");");
    let text = rewritten(text, bodies, |definition, body| match definitions.get(&definition) {
        None | Some(Instances { has_others: false, .. }) => format!("{body}}}"),
        Some(instances) if instances.kept.is_empty() => {
            // A pragma other than a loop's can reach past the closing brace.
            let stays =
                |line: &&str| Marker::parse(line).is_some() || line.starts_with("#pragma") && !line.contains("unroll");
            let lines = body
                .split('\n')
                .enumerate()
                .map(|(index, line)| Some(line).filter(|line| index > 0 && stays(line)).unwrap_or(""));
            emptied.clone() + &Vec::from_iter(lines).join("\n") + &cursor.closing(bodies[definition].end)
        }
        Some(instances) => {
            let cases: String = instances.kept.iter().map(|hash| format!("case {hash}u: ")).collect();
            preamble += &format!(
                " {everywhere} constexpr bool __cudagen_keeps_{definition}(unsigned hash) \
                 {{ switch (hash) {{ {cases}return true; }} return false; }}"
            );
            let start = cursor.opening(bodies[definition].start);
            let end = cursor.closing(bodies[definition].end);
            format!(
                "if constexpr (__cudagen_keeps_{definition}({instance})) {{{start}{body}}} else {{ {emptied} }}{end}"
            )
        }
    });
    Rewritten { preamble, text }
}

/// Follows the line markers of a text, from its start towards its end.
#[derive(Default)]
struct Cursor<'a> {
    text: &'a str,
    keeps_columns: bool,
    line_start: usize,
    number: u64,
    file: &'a str,
    is_system: bool,
}

/// The compiler records only the first column that it meets on a line, and a marker starts a line anew.
impl Cursor<'_> {
    /// What must follow an insertion at the start of a body. On the line of the kernel's name, that is nothing.
    fn opening(&mut self, offset: usize) -> String {
        let marker = self.resume_at(offset);
        if self.text[self.line_start..offset].contains('(') { String::new() } else { marker }
    }

    /// The closing brace at this offset, after which all is in its place again.
    fn closing(&mut self, offset: usize) -> String {
        let marker = self.resume_at(offset);
        match self.text[self.line_start..offset].trim_ascii() {
            "" => marker + "}",
            _ => format!("}}{}", self.resume_at(offset + 1)),
        }
    }

    /// Text after which the compiler is at the file, the line and the column of this offset.
    fn resume_at(&mut self, offset: usize) -> String {
        /// Line information has no room for a higher column.
        const LAST_COLUMN: usize = 1 << 16;
        if !self.keeps_columns {
            return String::new();
        }
        while let Some(length) = search::find(&self.text.as_bytes()[self.line_start..offset], "\n") {
            self.number = self.number.saturating_add(1);
            if let Some(marker) = Marker::parse(&self.text[self.line_start..][..length]) {
                self.number = marker.number;
                self.file = marker.file.unwrap_or(self.file);
                self.is_system = marker.is_system;
            }
            self.line_start += length + 1;
        }
        let before = self.text[self.line_start..offset].chars().take(LAST_COLUMN);
        let padding = String::from_iter(before.map(|character| if character == '\t' { '\t' } else { ' ' }));
        format!("\n# {} \"{}\"{}\n{padding}", self.number, self.file, if self.is_system { " 3" } else { "" })
    }
}

/// Each replacement takes the place of a body and of its closing brace.
fn rewritten(text: &str, bodies: &[Range<usize>], mut replacement: impl FnMut(usize, &str) -> String) -> String {
    let mut result = String::with_capacity(text.len() + text.len() / 8);
    let mut copied = 0;
    for (definition, body) in bodies.iter().enumerate() {
        result.push_str(&text[copied..body.start]);
        result.push_str(&replacement(definition, &text[body.clone()]));
        copied = body.end + 1;
    }
    result + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::super::fingerprint::Kernel;
    use super::super::tag::Tag;
    use super::*;
    use cudagen_cpp::kernels;

    const TEXT: &str = "__attribute__((global)) void a() {\n#pragma unroll\none;\n# 1 \"h\"\n}\n\
                        template <int N> __attribute__((global)) void b() { two; }\n\
                        template <int N> __attribute__((global)) void unused() { three; }\n";

    #[test]
    fn a_slice_empties_definitions_chooses_among_instances_and_keeps_its_lines() {
        let kernel = |definition, instance| Kernel {
            hash: blake3::hash(b""),
            weight: 0,
            tag: Some(Tag { definition, instance }),
        };
        let kernels = [("a", kernel(0, 5)), ("b1", kernel(1, 6)), ("b2", kernel(1, 7))]
            .map(|(name, kernel)| (name.to_owned(), kernel));
        let all = Fingerprints { kernels: kernels.into(), ..Fingerprints::default() };
        let slice = |kept: &[&str]| {
            sliced(
                TEXT,
                &kernels::analyse(TEXT, |_| false).bodies,
                &all,
                &kept.iter().map(|name| name.to_string()).collect(),
                false,
                &GNU,
            )
        };
        assert_eq!(slice(&["a", "b1", "b2"]).text, TEXT);
        let Rewritten { preamble, text } = slice(&["b2"]);
        assert!(
            preamble.contains("{ case 7u: return true; }") && text.contains("{ two; } else") && text.contains("three")
        );
        assert!(!text.contains("one") && !text.contains("unroll") && text.contains("\n# 1 \"h\"\n"));
        assert_eq!(text.lines().count(), TEXT.lines().count());
    }

    #[test]
    fn tags_leave_no_trace_in_messages() {
        assert_eq!(without_tags(&tagged(TEXT, &kernels::analyse(TEXT, |_| false).bodies, &GNU).text), TEXT);
        let line = "__attribute__((global)) void k() { int idle; }";
        let with_caret = |line: &str| format!("{line}\n{}^\n", " ".repeat(line.find("idle").unwrap()));
        let quoted = tagged(line, &kernels::analyse(line, |_| false).bodies, &GNU).text;
        assert_eq!(without_tags(&with_caret(&quoted)), with_caret(line));
    }
}
