//! Tells whether PTX does more with the address of a constant table than read from it.
//!
//! Each image has its own copy of a table. No program can tell, unless a kernel stores, passes or compares the address.

use super::ptx::{self, Item, Linkage, Names, Sort};
use cudagen_base::collections::Collect;
use std::collections::HashMap;

/// The instructions whose result is still an address in the same table.
const ARITHMETIC: &[&str] = &["mov", "cvta", "add", "sub", "mad", "selp"];

/// What becomes of the value in a register, or of a table's address.
#[derive(Default)]
struct Flow<'a> {
    /// The registers that are computed from it.
    results: Vec<&'a str>,
    /// Whether it is an operand of anything but [`ARITHMETIC`] or an access to memory.
    escapes: bool,
}

/// PTX that cannot be read counts as letting an address out.
pub(super) fn any_escapes(ptx: &str, linkage: &Linkage) -> bool {
    let Some(module) = ptx::parse(ptx, linkage) else { return true };
    let is_table = |item: &Item| {
        !item.is_code && matches!(item.sort, Sort::Common | Sort::Local) && !item.has(".extern") && !item.has(".shared")
    };
    let tables = Names::of(&module.items, is_table);
    // To read a table of addresses is to get an address. Equal strings need not share theirs.
    let pointed_at = Names::of(&module.items, |item| !item.name.starts_with("$str"));
    let holds_addresses =
        |item: &&Item| is_table(item) && pointed_at.uses_in(item.text).iter().any(|found| found.name != item.name);
    let of_addresses = module.items.iter().filter(holds_addresses).map(|item| item.name).into_set();
    module.items.iter().filter(|item| !is_table(item)).any(|item| {
        let used = Vec::from_iter(tables.uses_in(item.text).iter().map(|found| found.name));
        !used.is_empty()
            && (!item.is_code || used.iter().any(|name| of_addresses.contains(name)) || escapes_from(item.text, used))
    })
}

/// Follows the addresses of some tables through a function's registers, whatever the order of its statements.
fn escapes_from<'a>(function: &'a str, tables: Vec<&'a str>) -> bool {
    let mut flows = flows(function);
    let mut waiting = tables;
    while let Some(name) = waiting.pop() {
        let Some(flow) = flows.remove(name) else { continue };
        if flow.escapes {
            return true;
        }
        waiting.extend(flow.results);
    }
    false
}

fn flows(function: &str) -> HashMap<&str, Flow<'_>> {
    let mut flows = HashMap::<_, Flow>::new();
    for statement in function.split(';') {
        let words = operands(statement);
        // Labels and a predicate may stand before the opcode.
        let start = words.iter().position(|word| !word.ends_with(':') && !word.starts_with('@'));
        let Some((opcode, rest)) = words[start.unwrap_or(words.len())..].split_first() else { continue };
        let is_arithmetic = ARITHMETIC.contains(&opcode.split('.').next().unwrap_or_default());
        match rest {
            // Braces would hold the two halves of an address.
            [result, sources @ ..] if is_arithmetic && !statement.contains(&format!("{{{result}")) => {
                for source in sources {
                    flows.entry(*source).or_default().results.push(result);
                }
            }
            _ => {
                for operand in rest {
                    flows.entry(*operand).or_default().escapes = true;
                }
            }
        }
    }
    flows
}

/// A statement's words, without comments and without the addresses in square brackets that it reads or writes.
fn operands(statement: &str) -> Vec<&str> {
    let lines = statement.split('\n').filter(|line| !line.starts_with("\t.loc\t"));
    let code = lines.flat_map(|line| line.split("//").next());
    let outside = code.flat_map(|line| line.split(['[', ']']).step_by(2));
    let words = outside.flat_map(|part| part.split([' ', '\t', '\r', ',', '{', '}', '(', ')', '+']));
    words.filter(|word| !word.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn escapes(code: &str) -> bool {
        let ptx = format!(
            ".version 9.0\n.address_size 64\n.global .align 4 .b8 table[8] = {{1, 2}};\n\
             .global .align 1 .b8 $str[2] = {{97}};\n.global .align 8 .u64 names[1] = {{generic($str)}};\n\
             .global .align 8 .u64 tables[1] = {{generic(table)}};\n.const .align 4 .u32 _ZZ1fvE1t = 1;\n\
             .visible .entry k(\n\t.param .u64 p\n)\n{{\n\t.reg .b64 \t%rd<9>;\n\tld.param.u64 \t%rd1, [p];\n{code}\n\tret;\n}}\n"
        );
        any_escapes(&ptx, &Linkage { local_constants: ["_ZZ1fvE1t".to_owned()].into(), is_relocatable: false })
    }

    #[test]
    fn reading_a_table_is_no_escape() {
        for code in [
            "",
            "\t.loc\t1 2 3\nmov.u64 %rd2, table;",
            "ld.global.nc.u32 %r1, [table+4]; st.global.u32 [%rd1], %r1;",
            "mov.u64 %rd2, table;\n$L__BB0_1:\n@%p1 add.s64 %rd2, %rd2, 4; // st %rd2\nld.global.u32 %r1, [%rd2+8];",
            "mov.u64 %rd2, $str; st.global.u64 [%rd1], %rd2;",
            "ld.global.u64 %rd2, [names]; st.global.u64 [%rd1], %rd2;",
        ] {
            assert!(!escapes(code), "{code}");
        }
    }

    #[test]
    fn storing_passing_or_comparing_its_address_is_one() {
        for code in [
            "mov.u64 %rd2, table; cvta.global.u64 %rd3, %rd2; st.global.u64 [%rd1], %rd3;",
            "st.param.b64 [param0+0], %rd3; cvta.const.u64 %rd3, _ZZ1fvE1t;",
            "mov.u64 %rd2, table+4; setp.eq.s64 %p1, %rd1, %rd2;",
            "mov.u64 %rd2, table; mov.b64 {%r1, %r2}, %rd2;",
            "ld.global.u64 %rd2, [tables];",
        ] {
            assert!(escapes(code), "{code}");
        }
    }
}
