//! Takes chosen kernels out of several PTX modules of one source, and makes one module of them.

use super::slice::EMPTIED;
use crate::base::search;
use std::collections::{BTreeSet, HashMap};

/// The starts of the names of the compiler's own constants: strings, initial values and the maths library's tables.
const COMPILERS_OWN: &[&str] = &["$str", "__unnamed_", "__const_$", "__cudart_", "__nv_static_"];

pub(super) const INDIRECT: &str = "its kernels call through pointers";
const MISSING: &str = "a kernel is missing from the part that should hold it";

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Kernel,
    /// What the optimiser may have fitted to the kernels beside it, so that each module keeps its own.
    Private,
    /// A variable that all kernels share with the host, or a declaration of something external.
    Common,
}

struct Item<'a> {
    text: &'a str,
    name: &'a str,
    sort: Sort,
}

/// Joins modules, each with the symbols of the kernels to take from it. `local_constants` may differ between modules.
///
/// The error says why the kernels cannot be compiled apart.
pub(super) fn merge(
    modules: &[(&str, &BTreeSet<String>)],
    local_constants: &BTreeSet<String>,
) -> Result<String, &'static str> {
    let (mut merged, mut common) = (Vec::<String>::new(), HashMap::<&str, usize>::new());
    let mut taken = BTreeSet::new();
    for (number, (ptx, kernels)) in modules.iter().enumerate() {
        let (header, items) = parse(ptx, local_constants).ok_or("its PTX has something unknown in it")?;
        if number == 0 {
            merged.push(header.to_owned());
        }
        let private: BTreeSet<_> =
            items.iter().filter(|item| item.sort == Sort::Private).map(|item| item.name).collect();
        let is_root =
            |item: &Item| item.sort == Sort::Common || item.sort == Sort::Kernel && kernels.contains(item.name);
        let uses = uses(&items, &private, is_root);
        let present: BTreeSet<_> =
            items.iter().filter(|item| item.sort == Sort::Kernel && is_root(item)).map(|item| item.name).collect();
        if present.len() != kernels.len() {
            return Err(MISSING);
        }
        // The first module may be the result of an earlier merge, so the ending must be new to it.
        let ending = (number..)
            .map(|number| format!("${number}p"))
            .find(|ending| !taken.iter().any(|name: &String| name.ends_with(ending)))
            .unwrap_or_default();
        let ending = if number == 0 { "" } else { &ending };
        taken.extend(private.iter().map(|name| format!("{name}{ending}")));
        for (item, ends) in items.iter().zip(uses).filter_map(|(item, ends)| Some((item, ends?))) {
            if search::contains(item.text, EMPTIED) {
                return Err(MISSING);
            } else if calls_through_pointers(item.text) {
                return Err(INDIRECT);
            }
            let (mut text, mut copied) = (String::with_capacity(item.text.len()), 0);
            for end in ends {
                text.extend([&item.text[copied..end], ending]);
                copied = end;
            }
            text += &item.text[copied..];
            match common.get(item.name).filter(|_| item.sort == Sort::Common) {
                Some(&first) => {
                    merged[first] =
                        most_aligned(&merged[first], &text).ok_or("a variable has different types in its parts")?
                }
                None => {
                    if item.sort == Sort::Common {
                        common.insert(item.name, merged.len());
                    }
                    merged.push(text);
                }
            }
        }
    }
    Ok(merged.join("\n") + "\n")
}

/// No image can call through another's function pointers, and each module would have its own copy of a function.
pub(super) fn calls_through_pointers(ptx: &str) -> bool {
    search::contains(ptx, ".callprototype") || search::contains(ptx, ".calltargets")
}

/// The optimiser raises a variable's alignment for the kernels that it sees. Returns `None` if more than that differs.
fn most_aligned(first: &str, other: &str) -> Option<String> {
    fn parts(text: &str) -> (&str, u64, &str) {
        let head = text.split(['=', ';']).next().unwrap_or_default();
        let aligned = head.split_once(".align ").and_then(|(before, rest)| {
            let (number, after) = rest.split_once(' ')?;
            Some((before, number.parse().ok()?, after.trim_end()))
        });
        aligned.unwrap_or((head, 0, ""))
    }
    let ((before, old, after), (other_before, new, other_after)) = (parts(first), parts(other));
    let raised = || first.replacen(&format!(".align {old} "), &format!(".align {} ", old.max(new)), 1);
    ((before, after) == (other_before, other_after)).then(raised)
}

/// For each item that the roots reach, where in its text the private names end.
fn uses(items: &[Item], private: &BTreeSet<&str>, is_root: impl Fn(&Item) -> bool) -> Vec<Option<Vec<usize>>> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for (index, item) in items.iter().enumerate().filter(|(_, item)| item.sort == Sort::Private) {
        by_name.entry(item.name).or_default().push(index);
    }
    let mut found = vec![None; items.len()];
    let mut waiting: Vec<_> = (0..items.len()).filter(|index| is_root(&items[*index])).collect();
    while let Some(index) = waiting.pop() {
        let named = names_in(items[index].text, private);
        waiting.extend(named.iter().filter_map(|(name, _)| by_name.remove(name)).flatten());
        found[index] = Some(named.into_iter().map(|(_, end)| end).collect());
    }
    found
}

/// Each use of one of the names, with where it ends. This sees megabytes without optimisation, hence the plain loop.
fn names_in<'a>(text: &'a str, names: &BTreeSet<&str>) -> Vec<(&'a str, usize)> {
    let (mut found, mut shapes) = (Vec::new(), [0u64; 256]);
    for name in names {
        shapes[name.as_bytes()[0] as usize] |= 1 << (name.len() % 64);
    }
    let (bytes, length, mut at, mut start) = (text.as_bytes(), if names.is_empty() { 0 } else { text.len() }, 0, 0);
    while at < length {
        match bytes[at] {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | b'%' | b'.' => {}
            _ => {
                if at > start
                    && shapes[bytes[start] as usize] >> ((at - start) % 64) & 1 == 1
                    && names.contains(&text[start..at])
                {
                    found.push((&text[start..at], at));
                }
                start = at + 1;
            }
        }
        at += 1;
    }
    found
}

/// The directives at the top, and the declarations after them.
fn parse<'a>(ptx: &'a str, local_constants: &BTreeSet<String>) -> Option<(&'a str, Vec<Item<'a>>)> {
    let last = ptx.find("\n.address_size ")? + 1;
    let (header, mut rest) = ptx.split_at(last + ptx[last..].find('\n')? + 1);
    let mut items = Vec::new();
    loop {
        rest = rest.trim_ascii_start();
        if rest.is_empty() {
            return Some((header, items));
        } else if rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after);
            continue;
        }
        let first_line = rest.split(['\n', '=']).next()?;
        let has = |directive: &str| first_line.split([' ', '\t']).any(|word| word == directive);
        let is_code = has(".entry") || has(".func");
        let text;
        (text, rest) = rest.split_at(if is_code { end_of_code(rest)? } else { rest.find(';')? + 1 });
        let name = declared_name(text)?;
        let sort = if has(".entry") {
            Sort::Kernel
        } else if has(".extern") {
            Sort::Common
        } else if is_code
            || has(".shared")
            || name.split('$').next().is_some_and(|bare| local_constants.contains(bare))
            || COMPILERS_OWN.iter().any(|start| name.starts_with(start))
        {
            Sort::Private
        } else if has(".global") || has(".const") {
            Sort::Common
        } else {
            return None;
        };
        items.push(Item { text, name, sort });
    }
}

/// The first word outside parentheses that is neither a directive nor a number.
fn declared_name(text: &str) -> Option<&str> {
    let (mut depth, mut start) = (0usize, 0);
    for (at, byte) in text.bytes().enumerate() {
        if byte.is_ascii_whitespace() || b"()[=;".contains(&byte) {
            let word = &text[start..at];
            if depth == 0 && word.starts_with(|c: char| c != '.' && !c.is_ascii_digit()) {
                return Some(word);
            }
            depth = (depth + usize::from(byte == b'(')).saturating_sub(usize::from(byte == b')'));
            start = at + 1;
        }
    }
    None
}

/// The length of a function's definition or prototype. Inline PTX may put a brace at the start of a line.
fn end_of_code(text: &str) -> Option<usize> {
    let (bytes, length, mut at, mut depth, mut line) = (text.as_bytes(), text.len(), 0, 0usize, 0);
    while at < length {
        match bytes[at] {
            b'\n' => line = at + 1,
            b'{' => depth += 1,
            b'}' if depth <= 1 => return Some(at + 1),
            b'}' => depth -= 1,
            b';' if depth == 0 && !text[line..].trim_ascii_start().starts_with(".pragma") => return Some(at + 1),
            b'/' if bytes.get(at + 1) == Some(&b'/') => at += text[at..].find('\n')? - 1,
            b'/' if bytes.get(at + 1) == Some(&b'*') => at += text[at..].find("*/")? + 1,
            _ => {}
        }
        at += 1;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn module(alignment: u32, a: &str, b: &str) -> String {
        format!(
            ".version 9.0\n.address_size 64\n\n.func  (.param .b32 r) f\n(\n)\n;\n.global .align {alignment} .b8 state[8];\n\
             .global .align 1 .b8 $str[2] = {{{alignment}}};\n.func  (.param .b32 r) f(\n)\n{{\n\tmov.u64 %rd1, $str;\n}}\n\
             \t// .globl\ta\n.visible .entry a(\n)\n.pragma \"x\";\n{{\n{{\n}}\n\t{a}\n}}\n.entry b()\n{{\n\t{b}\n}}\n"
        )
    }

    fn merged(first: &str, second: &str) -> Option<String> {
        merge(&[(first, &["a".to_owned()].into()), (second, &["b".to_owned()].into())], &BTreeSet::new()).ok()
    }

    #[test]
    fn each_kernel_keeps_its_own_functions_and_all_share_the_variables() {
        let ptx = merged(&module(4, "call f, ();", EMPTIED), &module(8, EMPTIED, "call f, (state);")).unwrap();
        for (text, count) in [
            (".entry", 2),
            (".align 8 .b8 state[8];", 1),
            ("state[", 1),
            ("call f,", 1),
            ("call f$1p, (state)", 1),
            ("$str$1p", 2),
        ] {
            assert_eq!(ptx.matches(text).count(), count, "{text} in {ptx}");
        }
        let again = merge(
            &[(&ptx, &["b".to_owned()].into()), (&module(4, "call f, ();", ""), &["a".to_owned()].into())],
            &BTreeSet::new(),
        )
        .unwrap();
        assert!(
            again.contains("call f$1p, (state)") && again.contains("call f$2p, ()") && !again.contains(" f("),
            "{again}"
        );
    }

    #[test]
    fn what_cannot_be_joined_is_refused() {
        let good = module(4, "", "");
        for bad in [
            module(4, "", EMPTIED),
            module(4, "", ".callprototype"),
            good.replace("entry b", "entry c"),
            good.replace("state[8]", "state[9]"),
            good.clone() + ".file 1 \"a\";",
        ] {
            assert!(merged(&good, &bad).is_none(), "{bad}");
        }
    }
}
