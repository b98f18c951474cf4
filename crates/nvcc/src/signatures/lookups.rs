//! Has nvcc work out the constants in a `@requires`, at the place where their kernel is defined.
//!
//! A macro may be defined anew further down, and a namespace may hide a name, so the end of the source will not do.

use super::constants::{as_expression, value};
use super::host_text;
use super::probe::{PLACE, Probe, Question};
use crate::Nvcc;
use crate::survey::Survey;
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, Result};
use cudagen_base::text::join;
use cudagen_config::arch::Arch;
use cudagen_config::plan::Source;
use cudagen_cpp::declarations::sites::{self, ATTRIBUTE, Site};
use cudagen_cpp::interface::{Lookup, Meaning, Meanings, Value};
use cudagen_cpp::own;
use cudagen_cpp::tokens::{self, Kind};
use std::collections::BTreeSet;

/// The meaning of each lookup whose kernel some architecture has.
pub fn resolve(nvcc: &Nvcc, source: &Source, architectures: &[Arch], lookups: &BTreeSet<Lookup>) -> Result<Meanings> {
    let expressions = Vec::from_iter(lookups.iter().map(|lookup| lookup.expression.as_str()).into_set());
    let list = join(expressions.iter().map(|expression| format!("({expression})")), ", ");
    let carrier = match nvcc.toolchain.target.is_msvc() {
        true => format!("__declspec({ATTRIBUTE}({list}))"),
        false => format!("__attribute__(({ATTRIBUTE}({list})))"),
    };
    let redefined = |space: &str| format!("#undef __{space}__\n#define __{space}__ {carrier} __location__({space})\n");
    let prelude = redefined("global") + &redefined("tile_global");
    let for_arch = |arch: &Arch| {
        let survey = Survey { nvcc, path: &source.path, flags: &source.flags, arch: *arch };
        survey.read_after(&prelude, &[nvcc.keep_macros()], lookups, |text| ask(&survey, text, &expressions, lookups))
    };
    let mut all = Meanings::new();
    for (lookup, meaning) in Error::gather(nvcc.executor.jobs.map(architectures, |_| 0, for_arch))?.concat() {
        let joined = all.remove(&lookup).into_iter().fold(meaning, Meaning::and);
        all.insert(lookup, joined);
    }
    Ok(all)
}

/// Each kernel of `text` carries the expansions of `expressions`.
fn ask(
    survey: &Survey,
    text: &str,
    expressions: &[&str],
    lookups: &BTreeSet<Lookup>,
) -> Result<Vec<(Lookup, Meaning)>> {
    let nvcc = survey.nvcc;
    let mut meanings = Vec::new();
    let mut asked = Vec::new();
    let mut questions = Vec::new();
    let mut declarations = Vec::new();
    let mut source = String::new();
    let mut copied = 0;
    for site in sites::read(text, &|file| nvcc.is_system(file)) {
        let first = Lookup { kernel: site.name.clone(), line: site.line, expression: String::new() };
        for lookup in lookups.range(first..).take_while(|one| one.kernel == site.name && one.line == site.line) {
            let index = expressions.binary_search(&lookup.expression.as_str()).ok();
            let Some(expansion) = index.and_then(|index| as_expression(site.expansions.get(index)?)) else {
                meanings.push((lookup.clone(), Meaning::Unknown));
                continue;
            };
            if let Some(name) = own_name(&site, &lookup.expression).or(own_name(&site, &expansion)) {
                meanings.push((lookup.clone(), Meaning::KernelsOwn(name)));
                continue;
            }
            let variable = format!("__cudagen_lookup_{}", questions.len());
            let namespaces = String::from_iter(site.name.split_inclusive("::").filter(|part| part.ends_with("::")));
            let enclose = |inner: String, namespace: &String| format!("namespace {namespace} {{ {inner} }}");
            let declaration = format!("constexpr auto {variable} = {expansion};");
            declarations.push(site.qualifiers.iter().rev().fold(declaration, enclose));
            questions.push(Question::Constant(format!("::{namespaces}{variable}")));
            asked.push(lookup.clone());
            source.extend([&text[copied..site.start], PLACE]);
            copied = site.start;
        }
    }
    if questions.is_empty() {
        return Ok(meanings);
    }
    source += &text[copied..];
    let is_code = |line: &&str| !line.starts_with("#define ") && !line.starts_with("#undef ");
    let source = String::from_iter(source.split_inclusive('\n').filter(is_code));
    let content = own::outline_hash(&source, |file| nvcc.is_system(file));
    let inputs = (&nvcc.tool, Vec::from_iter(survey.flags.arguments()), content, &questions, &declarations);
    let values: Vec<Option<Value>> = nvcc.executor.cache.memoize(&inputs, || {
        let probe = Probe { nvcc, flags: survey.flags, arch: survey.arch, source: host_text::for_probe(&source) };
        let (_, answers) = probe.ask_with(&questions, &declarations).map_err(|error| error.within(survey.path))?;
        Ok(answers.into_iter().map(|answer| value(answer?)).collect())
    })?;
    let answers = values.into_iter().map(|value| value.map_or(Meaning::Unknown, Meaning::Constant));
    meanings.extend(asked.into_iter().zip(answers));
    Ok(meanings)
}

/// The first name in an expression that the kernel declares itself, and that so means something else inside it.
fn own_name(site: &Site, expression: &str) -> Option<String> {
    let all = tokens::split(expression);
    let is_free = |at: &usize| all[*at].kind == Kind::Word && (*at == 0 || ![".", "::"].contains(&all[at - 1].text));
    (0..all.len()).filter(is_free).find_map(|at| site.own_names.get(all[at].text).cloned())
}
