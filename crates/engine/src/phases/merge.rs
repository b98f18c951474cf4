//! Takes chosen kernels out of several PTX modules of one source, and makes one module of them.

use super::line_table::LineTable;
use super::ptx::{self, Item, Linkage, Module, Sort};
use super::slice::EMPTIED;
use cudagen_base::collections::Collect;
use cudagen_base::search;
use std::collections::{BTreeSet, HashMap};

pub(super) const INDIRECT: &str = "its kernels use pointers to functions";
pub(super) const UNKNOWN: &str = "its PTX has something unknown in it";
const MISSING: &str = "a kernel is missing from the part that should hold it";

/// Joins modules, each with the symbols of the kernels to take from it.
///
/// A constant inside a function may differ between modules only where the kernels that are taken do not reach it. The
/// error says why the kernels cannot be compiled apart.
pub(super) fn merge(modules: &[(&str, &BTreeSet<String>)], linkage: &Linkage) -> Result<String, &'static str> {
    let mut merged = Vec::<String>::new();
    // The place in `merged` of each item that there must be only one of.
    let mut single = HashMap::<&str, usize>::new();
    let mut exported = BTreeSet::new();
    let mut taken = BTreeSet::new();
    let mut all_lines = LineTable::default();
    for (number, (ptx, kernels)) in modules.iter().enumerate() {
        let Module { header, items, lines } = ptx::parse(ptx, linkage).ok_or(UNKNOWN)?;
        if number == 0 {
            merged.push(header.to_owned());
            all_lines = lines.clone();
        }
        let is_root = |item: &Item| match item.sort {
            Sort::Common => true,
            Sort::Exported => !exported.contains(item.name),
            Sort::Kernel => kernels.contains(item.name),
            Sort::Private | Sort::Local => false,
        };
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
        let private = items.iter().filter(|item| item.sort == Sort::Private).map(|item| item.name).into_set();
        taken.extend(private.iter().map(|name| format!("{name}{ending}")));
        let reached = ptx::reached(&items, &is_root, &|item| matches!(item.sort, Sort::Private | Sort::Local));
        for (item, uses) in items.iter().zip(reached).filter_map(|(item, uses)| Some((item, uses?))) {
            if search::contains(item.text, EMPTIED) {
                return Err(MISSING);
            }
            let mut text = String::with_capacity(item.text.len());
            let mut copied = 0;
            for one in uses.iter().filter(|one| private.contains(one.name)) {
                text.extend([&item.text[copied..one.end], ending]);
                copied = one.end;
            }
            text += &item.text[copied..];
            if number > 0 && item.is_code {
                text = all_lines.adopt(&text, &lines).ok_or(UNKNOWN)?;
            }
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
        exported.extend(items.iter().filter(|item| item.sort == Sort::Exported).map(|item| item.name));
    }
    let whole = merged.join("\n") + "\n" + &all_lines.to_string();
    if ptx::has_function_pointers(&whole) { Err(INDIRECT) } else { Ok(whole) }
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
        merge(&[(first, &["a".to_owned()].into()), (second, &["b".to_owned()].into())], &Linkage::default()).ok()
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
            &Linkage::default(),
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
            merge(&modules, &Linkage { local_constants: ["_ZZ1fvE1t".to_owned()].into(), is_relocatable: false })
                .unwrap()
        };
        let used = "mov.u64 %rd1, _ZZ1fvE1t;";
        let shared = joined(&with_constant(1, used, ""), &with_constant(1, "", used));
        assert_eq!((shared.matches("_ZZ1fvE1t = ").count(), shared.matches(used).count()), (1, 2), "{shared}");
        let edited = joined(&with_constant(1, "", used), &with_constant(2, "", used));
        assert!(edited.contains("_ZZ1fvE1t = 2;") && !edited.contains("_ZZ1fvE1t = 1;"), "{edited}");
    }

    #[test]
    fn relocatable_code_keeps_one_of_each_function_that_others_can_call_and_of_each_static_variable() {
        let relocatable = |a: &str, b: &str| {
            let text = module(4, a, b).replace("\n.func ", "\n.visible .func ");
            text.replace("state", "__nv_static_1_x_state") + ".extern .func unused();\n"
        };
        let first = relocatable("call f, ();", EMPTIED);
        let second = relocatable(EMPTIED, "call f, (state);");
        let modules = [(&first[..], &["a".to_owned()].into()), (&second[..], &["b".to_owned()].into())];
        let ptx = merge(&modules, &Linkage { is_relocatable: true, ..Linkage::default() }).unwrap();
        for (text, count) in [("r) f(", 1), ("call f,", 2), ("state[", 1), ("$1p", 0), ("unused", 0)] {
            assert_eq!(ptx.matches(text).count(), count, "{text} in {ptx}");
        }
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
            good.clone() + ".section .debug_info { }",
        ] {
            assert!(merged(&good, &bad).is_none(), "{bad}");
        }
    }
}
