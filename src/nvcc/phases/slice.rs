//! Compiles some of a source's kernels alone, by emptying the others and cutting them out of the PTX.

use super::Job;
use super::preprocess::Unit;
use crate::base::codec::{Bytes, codec};
use crate::base::error::ErrorKind;
use crate::cpp::canonical;
use crate::cpp::reach::Analysis;
use crate::nvcc::signatures::{self, Intermediates};
use crate::nvcc::stage::Kernels;
use std::collections::{BTreeMap, BTreeSet};

/// nvcc's numbers for "declared but never referenced" and "set but never used".
const UNUSED_WARNINGS: &[&str] = &["#177-D", "#550-D"];

/// Stands in each emptied kernel and reaches the PTX, which then shows the kernels that nvcc takes for emptied.
const MARK: &str = "// emptied by cudagen";
pub(super) const LISTS_DIFFER: &str = "nvcc's list of kernels differs from what cudagen read in the source";
const NOT_ALONE: &str = "the edited ones do not compile alone";

/// What an image holds, for one whose kernels could live in different images.
#[derive(Default)]
pub(super) struct Contents {
    /// Each kernel's symbol, with its name in the source.
    pub kernels: BTreeMap<String, String>,
    constants: BTreeSet<String>,
}
codec! { struct Contents { kernels, constants } }

/// An image of some kernels, with the warnings for each unit.
pub(super) struct Slice {
    pub image: Bytes,
    pub warnings: Vec<String>,
}
codec! { struct Slice { image, warnings } }

impl Contents {
    /// Returns `None` for code with writable variables or indirect calls. Each image would have its own copy of a
    /// variable, and no image can call through another's function pointers.
    pub fn of<'a>(architectures: impl IntoIterator<Item = &'a Intermediates>) -> Option<Self> {
        let mut contents = Self::default();
        for Intermediates { ptx, lowered, .. } in architectures {
            if ptx.contains(".callprototype") || ptx.contains(".calltargets") {
                return None;
            }
            let survey = signatures::survey(ptx, lowered)?;
            contents.kernels.extend(survey.kernels);
            contents.constants.extend(survey.constants);
        }
        Some(contents)
    }
}

impl Job<'_> {
    /// Compiles the kernels that `kept` names. With none, this only checks the text for errors.
    ///
    /// Gives the reason if they do not compile alone, or no longer fit what the whole image, `base`, holds.
    pub(super) fn compile_slice(
        &self,
        units: &[Unit],
        analyses: &[Analysis],
        kept: &BTreeSet<&str>,
        base: &Contents,
    ) -> Result<Slice, &'static str> {
        let filler = format!("asm volatile(\"{MARK}\");");
        let slices: Vec<_> =
            units.iter().zip(analyses).map(|(unit, analysis)| analysis.slice(&unit.text, kept, &filler)).collect();
        let texts: Vec<_> = units.iter().zip(&slices).map(|(unit, slice)| (unit.arch, slice.as_str())).collect();
        let is_emptied = |symbol: &str| base.kernels.get(symbol).is_some_and(|name| !kept.contains(name.as_str()));
        let names = Vec::from_iter(kept.iter().copied());
        let (image, compiled) = match self.image(&texts, Kernels::Only(&names), &|ptx| without_kernels(ptx, is_emptied))
        {
            Ok(built) => built,
            Err(error) if error.kind() == ErrorKind::Internal => return Err(LISTS_DIFFER),
            Err(_) => return Err(NOT_ALONE),
        };

        // The edit may have brought in state, a kernel or a variable that the bindings do not know.
        let contents = Contents::of(compiled.iter().map(|compiled| &compiled.intermediates)).ok_or(NOT_ALONE)?;
        let wanted = base.kernels.keys().filter(|symbol| !is_emptied(symbol));
        if !contents.kernels.keys().eq(wanted) || !contents.constants.is_subset(&base.constants) {
            return Err(NOT_ALONE);
        }
        let warnings = (compiled.iter().zip(units).zip(analyses))
            .map(|((compiled, unit), analysis)| real_warnings(&compiled.warnings, &unit.text, analysis));
        Ok(Slice { image: Bytes(image), warnings: warnings.collect() })
    }
}

/// Drops the warnings about things outside function bodies that look unused only because their kernels were emptied.
fn real_warnings(warnings: &str, text: &str, analysis: &Analysis) -> String {
    let is_real = |warning: &&str| {
        !UNUSED_WARNINGS.iter().any(|number| warning.contains(number))
            || canonical::line_meant(warning, text).is_some_and(|line| analysis.is_in_a_body(text, line.trim()))
    };
    warnings.split("\n\n").filter(is_real).collect::<Vec<_>>().join("\n\n")
}

/// Cuts emptied kernels out of PTX. Having no code, each ends at its first closing brace.
///
/// Returns `None` unless the kernels that bear the mark are exactly those that were meant to be emptied.
fn without_kernels(ptx: &str, is_emptied: impl Fn(&str) -> bool) -> Option<String> {
    const ENTRY: &str = ".entry ";
    const END: &str = "\n}\n";
    let (mut result, mut rest) = (String::new(), ptx);
    while let Some(at) = rest.find(ENTRY) {
        let (line_start, name_start) = (rest[..at].rfind('\n').map_or(0, |end| end + 1), at + ENTRY.len());
        if is_emptied(rest[name_start..].split(['(', '\n']).next()?.trim()) {
            result += &rest[..line_start];
            let (kernel, after) = rest[at..].split_once(END)?;
            if !kernel.contains(MARK) {
                return None;
            }
            rest = after;
        } else {
            result += &rest[..name_start];
            rest = &rest[name_start..];
        }
    }
    Some(result + rest).filter(|kept| !kept.contains(MARK))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpp::reach;
    use crate::nvcc::captured;

    fn contents(ptx: String, lowered: &str) -> Option<Contents> {
        Contents::of([&Intermediates { ptx, lowered: captured(lowered), stub: String::new() }])
    }

    #[test]
    fn constants_may_be_split_from_their_kernels_and_variables_may_not() {
        let found = contents(captured("unit.ptx"), "unit.gpu").unwrap();
        assert_eq!(Vec::from_iter(found.kernels.values()), ["apply", "emptied", "fill"]);
        assert_eq!(Vec::from_iter(&found.constants), ["weights"]);
        assert!(contents(captured("state.ptx"), "state.gpu").is_none());
    }

    #[test]
    fn an_emptied_kernel_is_cut_out_and_the_others_stay_whole() {
        let unmarked = captured("unit.ptx");
        let (before, after) = unmarked.split_once(".entry emptied").unwrap();
        let ptx = format!("{before}.entry emptied{}", after.replacen("ret;", &format!("{MARK}\nret;"), 1));
        let cut = without_kernels(&ptx, |symbol| symbol == "emptied").unwrap();
        assert_eq!(Vec::from_iter(contents(cut.clone(), "unit.gpu").unwrap().kernels.values()), ["apply", "fill"]);
        assert_eq!(cut.matches("st.global").count(), 2);
        assert_eq!(without_kernels(&unmarked, |_| false).unwrap(), unmarked);
        assert_eq!(without_kernels(&ptx, |_| false), None, "a kernel was emptied by mistake");
        assert_eq!(without_kernels(&unmarked, |symbol| symbol == "emptied"), None, "a kernel was overlooked");
        assert_eq!(without_kernels(".entry emptied(\n)\n{\n", |_| true), None);
    }

    #[test]
    fn a_slice_keeps_its_lines_and_hides_what_only_looks_unused() {
        let text = "static __attribute__((device)) int helper() { return 1; }\n\
                    __attribute__((global)) void a(int* p) {\n*p = helper();\n}\n\
                    __attribute__((global)) void b() {\nint idle;\n}\n";
        let analysis = reach::analyse(text, |_| false).unwrap();
        assert_eq!(analysis.slice(text, &["b"].into(), ""), text.replace("*p = helper();", ""));
        let real = "k.cu(700000005): warning #177-D: variable \"idle\" was declared but never referenced";
        let warnings =
            format!("k.cu(700000000): warning #177-D: function \"helper\" was declared but never referenced\n\n{real}");
        assert_eq!(real_warnings(&warnings, text, &analysis), real);
    }
}
