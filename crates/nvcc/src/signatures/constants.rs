//! Has nvcc work out the values and the types of the constants whose names the user asks for.

use super::host_text;
use super::probe::{Answer, Probe, Question};
use crate::Nvcc;
use crate::survey::Survey;
use cudagen_base::codec::codec;
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, Result};
use cudagen_base::files;
use cudagen_config::arch::Arch;
use cudagen_config::flags::{Flags, Opt};
use cudagen_cpp::comments::Comments;
use cudagen_cpp::declarations::{self, Declaration, Form};
use cudagen_cpp::interface::{Constant, Scalar, Value};
use cudagen_cpp::own;
use cudagen_cpp::tokens::{self, Kind};
use cudagen_exec::spelling;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Stands before and after each macro that is to be expanded.
const MARK: &str = "__cudagen_macro";
/// A macro with one of these would only cost another run of the compiler.
const NOT_IN_EXPRESSIONS: &[&str] =
    &[";", "__attribute__", "__declspec", "inline", "static", "extern", "constexpr", "do"];
const NO_CONSTANT: &str = "the compiler does not take it for a number, a string or an array of numbers";

/// What one source or header has.
#[derive(Default)]
pub struct Found {
    pub constants: Vec<Constant>,
    /// The globs that fit some name.
    pub used: BTreeSet<String>,
    /// The names of its other constants, for a guess at what was meant.
    pub others: Vec<String>,
}
codec! { struct Found { constants, used, others } }

/// `path` is read as CUDA, whatever its ending.
pub fn read(nvcc: &Nvcc, path: &str, flags: &Flags, arch: Arch, globs: &[String]) -> Result<Found> {
    let survey = Survey { nvcc, path, flags, arch };
    survey.read(&[nvcc.keep_macros()], &globs, |text| {
        nvcc.confirm_macros(text)?;
        let text = macros_of_command_line(nvcc, flags) + text;
        let mut all = declarations::read(&text, &|file| nvcc.is_system(file), true);
        let is_wanted = |one: &&Declaration| is_candidate(one) && globs.iter().any(|glob| fits(glob, one));
        let files = all.iter().filter(is_wanted).map(|one| files::tidy(&nvcc.root().join(&one.file))).into_set();
        let read = |path: &Path| files::read_text(files.get(path)?).ok();
        // Members are kept until here, so that none of their comments is taken for a constant's on the same line.
        Comments::new(nvcc.root(), &read).attach(&mut all);
        all.retain(is_candidate);
        let mut found = Found::default();
        let mut wanted = Vec::new();
        for declaration in all {
            let fitting = Vec::from_iter(globs.iter().filter(|glob| fits(glob, &declaration)).cloned());
            match fitting.is_empty() {
                true => found.others.push(declaration.name),
                false => wanted.push(declaration),
            }
            found.used.extend(fitting);
        }
        if !wanted.is_empty() {
            found.constants = evaluate(&survey, wanted)?;
        }
        Ok(found)
    })
}

/// The lines in which gcc would name them, where the compiler is MSVC. Their values are asked for later.
fn macros_of_command_line(nvcc: &Nvcc, flags: &Flags) -> String {
    if !nvcc.host.is_msvc() {
        return String::new();
    }
    let all = Flags::host(crate::implicit::for_every_tool(flags));
    let names = all.values(Opt::DefineMacro).filter_map(|definition| definition.split('=').next());
    names.map(|name| format!("# 1 \"<command-line>\"\n#define {name} 1\n")).collect()
}

fn is_candidate(declaration: &Declaration) -> bool {
    match declaration.form {
        // The command line also has nvcc's own macros.
        Form::Macro if declaration.file == "<command-line>" => {
            !declaration.name.starts_with('_') && !declaration.name.starts_with("CUDA_")
        }
        Form::Macro => !declaration.file.starts_with('<'),
        Form::Variable { is_constant, .. } => is_constant,
        Form::Enumerator { .. } => true,
        Form::Kernel(_) | Form::Instance { .. } | Form::Function | Form::Type | Form::Field => false,
    }
}

/// A glob may leave out the scopes. One that fits an enum fits each of its constants.
fn fits(glob: &str, declaration: &Declaration) -> bool {
    let Ok(pattern) = glob::Pattern::new(glob) else { return false };
    let fits_an_ending = |name: &str| {
        let mut endings = std::iter::once(0).chain(name.match_indices("::").map(|(at, _)| at + 2));
        !name.is_empty() && endings.any(|start| pattern.matches(&name[start..]))
    };
    fits_an_ending(&declaration.name) || matches!(&declaration.form, Form::Enumerator { of } if fits_an_ending(of))
}

fn evaluate(survey: &Survey, wanted: Vec<Declaration>) -> Result<Vec<Constant>> {
    let nvcc = survey.nvcc;
    let is_system = |file: &str| survey.nvcc.is_system(file);
    let macros = wanted.iter().filter(|one| one.form == Form::Macro).map(|one| one.name.clone()).into_set();
    let lines = String::from_iter(
        macros.iter().map(|name| format!("#ifdef {name}\n{MARK} {name} {MARK}\n#else\n{MARK} ; {MARK}\n#endif\n")),
    );
    let main = format!("#include \"{}\"\n{lines}", nvcc.root().join(survey.path).display());
    let text = survey.run(&survey.action().input("constants.cu", spelling::of_includes(&main).into_bytes()))?;
    let mut pieces = text.split(MARK);
    let text = pieces.next().unwrap_or_default();
    let expansions = macros.iter().zip(pieces.step_by(2).map(as_expression)).into_map();

    // A macro may be defined several times, and hides a variable of its name.
    let mut expressions = BTreeMap::new();
    for declaration in wanted {
        let expression = expansions.get(&declaration.name).cloned().unwrap_or(Some(format!("::{}", declaration.name)));
        expressions.insert(declaration.name.clone(), (expression, declaration));
    }
    let questions = Vec::from_iter(expressions.values().filter_map(|(one, _)| one.clone().map(Question::Constant)));

    let has_names = |text: &String| tokens::split(text).iter().any(|token| token.kind == Kind::Word);
    let needed = match expansions.values().flatten().any(has_names) {
        true => text.len(),
        false => deciding_length(text, nvcc, expressions.values().map(|(_, declaration)| declaration)),
    };
    let content = (needed > 0).then(|| own::outline_hash(&text[..needed], is_system));
    let inputs = (&nvcc.tool, Vec::from_iter(survey.flags.arguments()), content, &questions);
    let values: Vec<Option<Value>> = nvcc.executor.cache.memoize(&inputs, || {
        let probe = Probe { nvcc, flags: survey.flags, arch: survey.arch, source: host_text::for_probe(text) };
        let (_, answers) = probe.ask(&questions).map_err(|error: Error| error.within(survey.path))?;
        Ok(answers.into_iter().map(|answer| value(answer?)).collect())
    })?;

    let mut values = values.into_iter();
    let constant = |(name, (expression, declaration)): (String, (Option<String>, Declaration))| {
        let mut value = expression.and_then(|_| values.next()?).ok_or_else(|| NO_CONSTANT.to_owned());
        if let (Ok(value), Form::Variable { is_size: true, .. }) = (&mut value, &declaration.form)
            && value.scalar == Scalar::Unsigned(64)
        {
            value.scalar = Scalar::Usize;
        }
        (declaration.end, Constant { name, value, doc: declaration.doc })
    };
    let mut constants = Vec::from_iter(expressions.into_iter().map(constant));
    constants.sort_by_key(|(place, _)| *place);
    Ok(constants.into_iter().map(|(_, constant)| constant).collect())
}

/// How much of the text decides these constants. Sources that share a header of them then ask the compiler once.
fn deciding_length<'a>(text: &str, nvcc: &Nvcc, wanted: impl Iterator<Item = &'a Declaration>) -> usize {
    // A member may get its value outside its class, and an enum's type follows from all its constants.
    let mut names = BTreeSet::new();
    for declaration in wanted {
        match &declaration.form {
            Form::Enumerator { of } if of.is_empty() => return text.len(),
            Form::Enumerator { of } => names.extend(of.rsplit("::").next()),
            _ => _ = names.insert(declaration.split_name().1),
        }
    }
    let all = declarations::read(text, &|file| nvcc.is_system(file), true);
    all.iter().filter(|one| names.contains(one.split_name().1)).map(|one| one.end).max().unwrap_or(0)
}

/// A macro's expansion on one line, unless it could spoil the questions around it.
pub(super) fn as_expression(expansion: &str) -> Option<String> {
    let lines = expansion.lines().filter(|line| !line.starts_with('#'));
    let text = format!("({})", cudagen_base::text::join(lines, " ").trim());
    let all = tokens::split(&text);
    let is_whole = all.len() > 2 && tokens::closing(&all, 0) == Some(all.len() - 1);
    (is_whole && all.iter().all(|token| !NOT_IN_EXPRESSIONS.contains(&token.text) && token.kind != Kind::Directive))
        .then_some(text)
}

pub(super) fn value(Answer { mut bytes, numbers, types, .. }: Answer) -> Option<Value> {
    let (&[length, size], [declared, number]) = (&numbers[..], &types[..]) else { return None };
    let scalar = Scalar::of_spelling(number, size == 4).filter(|scalar| scalar.size() == size)?;
    // PTX leaves out no byte of the value, because a 1 follows it.
    bytes = bytes.get(..usize::try_from(length.max(1) * size).ok()?)?.to_vec();
    let of_enum = Some(declared.clone()).filter(|name| name != number && !name.contains('{'));
    Some(Value { scalar, of_enum, is_array: length > 0, bytes })
}
