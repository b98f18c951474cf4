//! Asks nvcc's front end which variables a source's device code has, and what refers to what.

use super::Nvcc;
use super::signatures::lowering::Lowering;
use super::stage::Stage;
use super::tools::cicc::Depth;
use super::without_code;
use cudagen_base::codec::codec;
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, Result};
use cudagen_config::arch::Arch;
use cudagen_config::plan::Source;
use cudagen_cpp::tokens::{self, Kind, Token, closing};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct DeviceSymbols {
    /// For each function's body and each variable's first value, the functions and variables that it names.
    pub references: BTreeMap<String, BTreeSet<String>>,
    /// The `__device__`, `__constant__` and `__managed__` variables, apart from the toolkit's.
    pub variables: BTreeSet<String>,
    /// Those of the variables that are not `const`.
    pub mutable: BTreeSet<String>,
}
codec! { struct DeviceSymbols { references, variables, mutable } }

impl DeviceSymbols {
    /// The symbols of these sources, on all of these architectures.
    pub fn of(nvcc: &Nvcc, sources: &[&Source], architectures: &[Arch]) -> Result<Self> {
        let views =
            Vec::from_iter(sources.iter().flat_map(|source| architectures.iter().map(move |arch| (*source, *arch))));
        let mut all = Self::default();
        for one in Error::gather(nvcc.executor.jobs.map(&views, |_| 0, |(source, arch)| ask(nvcc, source, *arch)))? {
            all.add(one);
        }
        Ok(all)
    }

    pub fn add(&mut self, other: Self) {
        for (name, references) in other.references {
            self.references.entry(name).or_default().extend(references);
        }
        self.variables.extend(other.variables);
        self.mutable.extend(other.mutable);
    }

    /// Every name that some definition refers to.
    pub fn used(&self) -> BTreeSet<&str> {
        self.references.values().flatten().map(String::as_str).into_set()
    }
}

fn ask(nvcc: &Nvcc, source: &Source, arch: Arch) -> Result<DeviceSymbols> {
    let inputs = (&nvcc.tool, &source.path, Vec::from_iter(source.flags.arguments()), &source.instances, arch);
    let tracking =
        cudagen_exec::TrackedSource { path: &source.path, variant: "device symbols", search_path: &nvcc.search_path };
    let tracked = nvcc.executor.cache.memoize_tracked(&(inputs, tracking.variant), &tracking, |_| {
        let (text, read) = without_code::preprocess(nvcc, source, arch, false)?;
        let lowering = Lowering { nvcc, flags: &source.flags, arch, depth: Depth::Lowering };
        let lowered = lowering.run(text, &Stage::Check.for_arch(&source.path, &arch.to_string()))?.lowered;
        Ok((parse(&lowered, &|file| nvcc.is_system(file)), read))
    })?;
    Ok(tracked.value)
}

/// Reads device code that was lowered to C.
fn parse(lowered: &str, is_system: &dyn Fn(&str) -> bool) -> DeviceSymbols {
    let all = tokens::split(lowered);
    let mut symbols = DeviceSymbols::default();
    let mut declared = BTreeSet::new();
    let mut head = Vec::<Token>::new();
    let mut file = "";
    let mut at = 0;
    while let Some(token) = all.get(at) {
        at += 1;
        if token.kind == Kind::Directive {
            file = token.marked_file().unwrap_or(file);
            continue;
        }
        let end = match token.text {
            "{" => closing(&all, at - 1).unwrap_or(all.len()),
            "=" => at + all[at..].iter().take_while(|token| token.text != ";").count(),
            ";" => at,
            _ => {
                head.push(*token);
                continue;
            }
        };
        let has = |word: &str| head.iter().any(|token| token.text == word);
        let is_variable = ["__device__", "__constant__", "__managed__"].into_iter().any(has) && !has("__shared__");
        if let Some(position) = position_of_name(&head) {
            let name = head[position].text;
            declared.insert(name);
            if token.text != ";" {
                let words = all[at..end].iter().filter(|token| token.kind == Kind::Word);
                symbols.references.entry(name.to_owned()).or_default().extend(words.map(|word| word.text.to_owned()));
            }
            // The names that start with two underscores and a T are the front end's own temporaries.
            if is_variable && !name.starts_with("__T") && !name.starts_with("_ZT") && !is_system(file) {
                symbols.variables.insert(name.to_owned());
                let mut qualifiers = head[..position].iter().rev().take_while(|token| token.text != "*");
                if !qualifiers.any(|token| token.text == "const") {
                    symbols.mutable.insert(name.to_owned());
                }
            }
        }
        head.clear();
        at = if token.text == ";" { end } else { end + 1 };
    }
    for references in symbols.references.values_mut() {
        references.retain(|name| declared.contains(name.as_str()));
    }
    symbols
}

/// The place of the name in the declaration of a function or a variable. A type's declaration has none.
fn position_of_name(head: &[Token]) -> Option<usize> {
    if head.first().is_none_or(|first| ["struct", "union", "enum", "typedef"].contains(&first.text)) {
        return None;
    }
    let mut at = 0;
    while let Some(token) = head.get(at) {
        let after = |distance: usize| head.get(at + distance).map_or(";", |token| token.text);
        let is_attribute = token.text.starts_with("__") && token.text.ends_with("__");
        match after(1) {
            "(" if is_attribute => at = closing(head, at + 1)?,
            // The parenthesis belongs to a pointer to a function or to an array, and the name is inside it.
            "(" if after(2) == "*" => {}
            "(" | "[" | ")" | ";" if token.kind == Kind::Word && !is_attribute => return Some(at),
            _ => {}
        }
        at += 1;
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn variables_are_told_from_constants_and_functions() {
        let lowered = "# 1 \"/cuda/curand.h\"\nstatic __device__ int theirs;\n# 1 \"a.cu\"\n\
            struct S { int counter; };\n\
            ___device__(extern __no_sc__) int _Z4lookv(void);\n\
            __device__ __var_used__ __attribute__((aligned(8))) int counter;\n\
            static __device__ const int table[2] = {1, 2};\n\
            __constant__ const int *pointer = table;\n\
            __device__ int (*const fixed)(void) = _Z4lookv;\n\
            __shared__ __device__ int scratch;\n\
            ___device__( __no_sc__) int _Z4lookv(void){{ int own = 1; return counter + own + theirs; }}\n\
            __global__ __launch_bounds__(32) void _Z1kv(void){{ fixed(); }}";
        let symbols = super::parse(lowered, &|file| file.starts_with("/cuda"));
        assert_eq!(Vec::from_iter(&symbols.variables), ["counter", "fixed", "pointer", "table"]);
        assert_eq!(Vec::from_iter(&symbols.mutable), ["counter", "pointer"]);
        assert_eq!(Vec::from_iter(symbols.used()), ["_Z4lookv", "counter", "fixed", "table", "theirs"]);
        assert_eq!(Vec::from_iter(&symbols.references["_Z1kv"]), ["fixed"]);
    }
}
