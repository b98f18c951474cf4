//! Takes chosen kernels out of several PTX modules of one source, and makes one module of them.

use super::ptx::{self, Item, Module, Names, Sort};
use super::slice::EMPTIED;
use cudagen_base::collections::Collect;
use cudagen_base::search;
use std::collections::{BTreeSet, HashMap};

pub(super) const INDIRECT: &str = "its kernels use pointers to functions";
const MISSING: &str = "a kernel is missing from the part that should hold it";

/// Joins modules, each with the symbols of the kernels to take from it.
///
/// One of the `local_constants` may differ between modules only where the kernels that are taken do not reach it. The
/// error says why the kernels cannot be compiled apart.
pub(super) fn merge(
    modules: &[(&str, &BTreeSet<String>)],
    local_constants: &BTreeSet<String>,
) -> Result<String, &'static str> {
    let mut merged = Vec::<String>::new();
    // The place in `merged` of each item that there must be only one of.
    let mut single = HashMap::<&str, usize>::new();
    let mut taken = BTreeSet::new();
    for (number, (ptx, kernels)) in modules.iter().enumerate() {
        let Module { header, items } = ptx::parse(ptx, local_constants).ok_or("its PTX has something unknown in it")?;
        if number == 0 {
            merged.push(header.to_owned());
        }
        let is_root =
            |item: &Item| item.sort == Sort::Common || item.sort == Sort::Kernel && kernels.contains(item.name);
        let present: BTreeSet<_> =
            items.iter().filter(|item| item.sort == Sort::Kernel && is_root(item)).map(|item| item.name).into_set();
        if present.len() != kernels.len() {
            return Err(MISSING);
        }
        // The first module may be the result of an earlier merge, so the ending must be new to it.
        let ending = (number..)
            .map(|number| format!("${number}p"))
            .find(|ending| !taken.iter().any(|name: &String| name.ends_with(ending)))
            .unwrap_or_default();
        let ending = if number == 0 { "" } else { &ending };
        let private = items.iter().filter(|item| item.sort == Sort::Private);
        taken.extend(private.map(|item| format!("{}{ending}", item.name)));
        for (item, ends) in items.iter().zip(uses(&items, is_root)).filter_map(|(item, ends)| Some((item, ends?))) {
            if search::contains(item.text, EMPTIED) {
                return Err(MISSING);
            }
            let mut text = String::with_capacity(item.text.len());
            let mut copied = 0;
            for end in ends {
                text.extend([&item.text[copied..end], ending]);
                copied = end;
            }
            text += &item.text[copied..];
            let is_single = matches!(item.sort, Sort::Common | Sort::Local);
            match single.get(item.name).filter(|_| is_single) {
                Some(&first) => {
                    merged[first] =
                        most_aligned(&merged[first], &text).ok_or("a variable has different types in its parts")?
                }
                None => {
                    if is_single {
                        single.insert(item.name, merged.len());
                    }
                    merged.push(text);
                }
            }
        }
    }
    Some(merged.join("\n") + "\n").filter(|whole| !ptx::has_function_pointers(whole)).ok_or(INDIRECT)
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
    let (before, old, after) = parts(first);
    let (other_before, new, other_after) = parts(other);
    let raised = || first.replacen(&format!(".align {old} "), &format!(".align {} ", old.max(new)), 1);
    ((before, after) == (other_before, other_after)).then(raised)
}

/// For each item that the roots reach, where in its text the private names end.
fn uses(items: &[Item], is_root: impl Fn(&Item) -> bool) -> Vec<Option<Vec<usize>>> {
    let is_optional = |item: &Item| matches!(item.sort, Sort::Private | Sort::Local);
    let optional = Names::of(items, is_optional);
    let local = items.iter().filter(|item| item.sort == Sort::Local).map(|item| item.name).into_set();
    let mut unreached = HashMap::<_, Vec<_>>::new();
    for (index, item) in items.iter().enumerate().filter(|(_, item)| is_optional(item)) {
        unreached.entry(item.name).or_default().push(index);
    }
    let mut found = vec![None; items.len()];
    let mut waiting: Vec<_> = (0..items.len()).filter(|index| is_root(&items[*index])).collect();
    while let Some(index) = waiting.pop() {
        let named = optional.uses_in(items[index].text);
        waiting.extend(named.iter().filter_map(|one| unreached.remove(one.name)).flatten());
        found[index] = Some(named.iter().filter(|one| !local.contains(one.name)).map(|one| one.end).collect());
    }
    found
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
    fn a_functions_static_constant_is_defined_once_and_by_a_module_whose_kernel_reaches_it() {
        let with_constant = |value: u32, a: &str, b: &str| {
            module(4, a, b)
                .replace("\n.global .align 1", &format!("\n.global .u32 _ZZ1fvE1t = {value};\n.global .align 1"))
        };
        let joined = |first: &str, second: &str| {
            let modules = [(first, &["a".to_owned()].into()), (second, &["b".to_owned()].into())];
            merge(&modules, &["_ZZ1fvE1t".to_owned()].into()).unwrap()
        };
        let used = "mov.u64 %rd1, _ZZ1fvE1t;";
        let shared = joined(&with_constant(1, used, ""), &with_constant(1, "", used));
        assert_eq!((shared.matches("_ZZ1fvE1t = ").count(), shared.matches(used).count()), (1, 2), "{shared}");
        let edited = joined(&with_constant(1, "", used), &with_constant(2, "", used));
        assert!(edited.contains("_ZZ1fvE1t = 2;") && !edited.contains("_ZZ1fvE1t = 1;"), "{edited}");
    }

    #[test]
    fn what_cannot_be_joined_is_refused() {
        let good = module(4, "", "");
        for bad in [
            module(4, "", EMPTIED),
            module(4, "", ".callprototype"),
            module(4, "", "mov.u64 \t%rd1, f;"),
            good.replace("entry b", "entry c"),
            good.replace("state[8]", "state[9]"),
            good.clone() + ".file 1 \"a\";",
        ] {
            assert!(merged(&good, &bad).is_none(), "{bad}");
        }
    }
}
