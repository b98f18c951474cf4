//! Asks nvcc what the lowered C leaves out.
//!
//! Lowered C has no sizes or offsets, drops types that no code dereferences, and shows scoped enums
//! as integers. Each question is a one-line kernel appended to the preprocessed source, and the
//! answer is in that kernel's mangled name.

use super::lowered::{self, Lowered};
use super::lowering::Lowering;
use super::{FILE, SUBJECT, refused_lines};
use crate::Nvcc;
use crate::stage::Stage;
use crate::tools::cicc::Depth;
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_config::arch::Arch;
use cudagen_config::flags::Flags;
use cudagen_cpp::demangle;
use cudagen_exec::{Failure, Outcome};
use std::collections::BTreeSet;

const HELPERS: &str = include_str!("../../include/probe.cuh");
const FOR_CONSTANTS: &str = include_str!("../../include/constants.cuh");
/// Marks a place in a probe's source, for [`Probe::ask_with`].
pub(super) const PLACE: &str = "\n#pragma cudagen_place\n";
const VARIABLE: &str = "__cudagen_initial_";
const KERNEL: &str = "__cudagen_question_";

/// A question about the types, members or functions that it names in C++. Each says what its [`Answer`] holds.
#[derive(Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    /// Numbers: size (0 if incomplete), alignment, 1 for a signed enum, 1 if `T{}` only fills it with zeros.
    Layout(String),
    /// Types: the member's. Numbers: its offset, unless it is a bit-field.
    Member { of: String, name: String, bit_field: bool },
    /// Bytes: those of `T{}`, if that is a constant.
    Initial(String),
    /// Bytes: none. There is an answer only if the default constructor does nothing. `Initial` must be asked with it.
    EmptyConstructor(String),
    /// Types: the variable's.
    Variable(String),
    /// Types: the result, then the parameters. Numbers: 1 if it cannot throw. The kernel's first parameter points to
    /// the function.
    Function(String),
    /// Bytes: the expression's. Numbers: an array's length or 0, and an element's size. Types: an element's, and the
    /// number type that it is or that underlies it.
    Constant(String),
}

#[derive(Default)]
pub(crate) struct Answer {
    pub bytes: Vec<u8>,
    pub symbol: String,
    pub numbers: Vec<u64>,
    pub types: Vec<String>,
}

pub struct Probe<'a> {
    pub nvcc: &'a Nvcc<'a>,
    pub flags: &'a Flags,
    pub arch: Arch,
    /// The preprocessed source, best without its kernels' bodies, which take nearly all of the time.
    pub source: String,
}

impl Probe<'_> {
    /// A question that does not compile, as about a type that C++ cannot name, gets no answer.
    pub fn ask(&self, questions: &[Question]) -> Result<(Lowered, Vec<Option<Answer>>)> {
        self.ask_with(questions, &[])
    }

    /// As [`Self::ask`], where each question needs a declaration at the next [`PLACE`] in the source.
    pub fn ask_with(&self, questions: &[Question], declarations: &[String]) -> Result<(Lowered, Vec<Option<Answer>>)> {
        let target = &self.nvcc.toolchain.target;
        let attribute = |name: &str| {
            if target.is_msvc() { format!("__declspec(__{name}__)") } else { format!("__attribute__(({name}))") }
        };
        let mut lines: Vec<_> = questions.iter().enumerate().map(|(n, question)| question.code(n, attribute)).collect();
        let has_constants = questions.iter().any(|question| matches!(question, Question::Constant(_)));
        let helpers =
            [HELPERS, super::rule_for_results(self.nvcc), if has_constants { FOR_CONSTANTS } else { "" }].concat();
        let helpers: String =
            helpers.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect();
        let source = with_builtin_types_shown(&self.source);
        let mut refused = BTreeSet::new();
        let lowering = Lowering { nvcc: self.nvcc, flags: self.flags, arch: self.arch, depth: Depth::Ptx };
        let outputs = loop {
            let source = with_declarations(&source, declarations, &lines);
            let text = format!("{source}\n#line 1 \"cudagen\"\n{helpers}#line 1 \"{FILE}\"\n{}\n", lines.join("\n"));
            let Failure { finished, command_line } =
                match lowering.try_to_run(text, &Stage::MeasureTypes.of(SUBJECT))? {
                    Outcome::Succeeded(outputs) => break outputs,
                    Outcome::Failed(failure) => failure,
                };
            let is_asked = |index: &usize| lines.get(*index).is_some_and(|line| !line.is_empty());
            // After a syntax error, as a macro can cause, the front end misreads the questions that follow.
            let output = finished.output();
            let first_misread = output
                .lines()
                .filter(|line| has_constants && line.contains("expected a"))
                .flat_map(refused_lines)
                .min();
            let is_trusted = |index: &usize| first_misread.is_none_or(|first| *index <= first);
            let mut dropped: Vec<_> = refused_lines(&output).into_iter().filter(is_asked).filter(is_trusted).collect();
            refused.extend(dropped.iter().copied());
            if dropped.is_empty() {
                // nvcc accepts an empty constructor, and only then finds, at no line, that its base's is host code.
                let is_about_constructor = |index: &usize| matches!(questions[*index], Question::EmptyConstructor(_));
                dropped = (0..lines.len()).filter(is_asked).filter(is_about_constructor).collect();
            }
            if dropped.is_empty() {
                return Err(finished.into_error("nvcc could not be asked about types", command_line));
            }
            for index in dropped {
                lines[index].clear();
            }
        };
        let lowered = lowered::parse(&outputs.lowered, target.is_windows());
        let mut answers = answers(&lowered, questions.len());
        if has_constants || questions.iter().any(|question| matches!(question, Question::Initial(_))) {
            let ptx = outputs.ptx;
            let refused: BTreeSet<_> = refused.into_iter().map(|index| &questions[index]).into_set();
            for (number, (slot, question)) in answers.iter_mut().zip(questions).enumerate() {
                let bytes = match question {
                    Question::Initial(_) => initial_bytes(&ptx, &format!("{VARIABLE}{number}")),
                    // nvcc takes a variable only if its value is a constant, or if its constructor does nothing.
                    Question::EmptyConstructor(ty) => {
                        (!refused.contains(question) && refused.contains(&Question::Initial(ty.clone()))).then(Vec::new)
                    }
                    Question::Constant(_) => {
                        let bytes = initial_bytes(&ptx, &format!("{VARIABLE}{number}"));
                        *slot = slot.take().zip(bytes).map(|(answer, bytes)| Answer { bytes, ..answer });
                        continue;
                    }
                    _ => continue,
                };
                *slot = bytes.map(|bytes| Answer { bytes, ..Answer::default() });
            }
        }
        Ok((lowered, answers))
    }
}

/// Each declaration claims to be in its question's line, so that it is dropped with that if it does not compile.
fn with_declarations(source: &str, declarations: &[String], lines: &[String]) -> String {
    let mut text = String::with_capacity(source.len());
    for (index, piece) in source.splitn(declarations.len() + 1, PLACE).enumerate() {
        text += piece;
        if let Some(declaration) = declarations.get(index).filter(|_| !lines[index].is_empty()) {
            text += &format!("\n#line {} \"{FILE}\"\n{declaration}\n#line 1 \"cudagen\"\n", index + 1);
        }
    }
    text
}

/// The answer to each of `count` questions, from the symbols of the kernels that were compiled.
fn answers(lowered: &Lowered, count: usize) -> Vec<Option<Answer>> {
    let mut answers: Vec<_> = (0..count).map(|_| None).collect();
    for (index, answer) in lowered.kernels.keys().filter_map(|symbol| answer(symbol)) {
        if let Some(slot) = answers.get_mut(index) {
            *slot = Some(answer);
        }
    }
    answers
}

impl Question {
    /// `attribute` spells `__global__` or `__device__` as the preprocessor would have.
    fn code(&self, number: usize, attribute: impl Fn(&str) -> String) -> String {
        let kernel = match self {
            Self::EmptyConstructor(ty) => return format!("{} ::{ty} {VARIABLE}{number};", attribute("device")),
            // The wrapper makes PTX show even a struct of one number as bytes.
            Self::Initial(ty) => {
                let wrapped = format!("__cudagen::wrapped< ::{ty} >");
                return format!(
                    "constexpr {wrapped} {VARIABLE}{number}_constant{{{{}}, 1}}; {} {wrapped} {VARIABLE}{number} = {VARIABLE}{number}_constant;",
                    attribute("device")
                );
            }
            Self::Constant(expression) => {
                let constant = format!("{VARIABLE}{number}_constant");
                let [device, global] = ["device", "global"].map(attribute);
                let held = format!("__cudagen::held<decltype({constant})>");
                return format!(
                    "constexpr auto {constant} = __cudagen::hold({expression}); {device} auto {VARIABLE}{number} = {constant}; \
                     {global} void {KERNEL}{number}({held}::sizes*, {held}::elements*) {{}}"
                );
            }
            Self::Layout(ty) => {
                let layout = format!("__cudagen::layout< ::{ty} >");
                format!("({layout}::answer*, {layout}::complete* p, void** out) {{ *out = p + 1; }}")
            }
            Self::Member { of, name, bit_field } => {
                let offset = if *bit_field { String::new() } else { format!("__builtin_offsetof(::{of}, {name})") };
                format!("(__cudagen::numbers<{offset}>*, __cudagen::types<decltype(::{of}::{name})>*) {{}}")
            }
            Self::Variable(name) => format!("(__cudagen::types<decltype(::{name})>*) {{}}"),
            // Before C++17, only a call shows whether a function is `noexcept`.
            Self::Function(name) => {
                return format!(
                    "template <class R, class... P> __cudagen::numbers<noexcept(::{name}(__cudagen::value<P>()...)), \
                     __cudagen::is_returned_indirectly<R>::value> \
                     *{VARIABLE}{number}(R (*)(P...)); {} void {KERNEL}{number}(decltype(&::{name}), \
                     decltype(__cudagen::signature(&::{name})), decltype({VARIABLE}{number}(&::{name}))) {{}}",
                    attribute("global")
                );
            }
        };
        format!("{} void {KERNEL}{number}{kernel}", attribute("global"))
    }
}

/// The bytes with which PTX initialises a variable, as far as it lists them. Returns `None` if one is an address.
fn initial_bytes(ptx: &str, symbol: &str) -> Option<Vec<u8>> {
    let line = ptx.lines().find(|line| line.starts_with('.') && line.contains(&format!(" {symbol}[")))?;
    let (declaration, values) = line.split_once(" = {")?;
    let bits: usize =
        declaration.split_whitespace().rev().nth(1)?.trim_start_matches(['.', 'b', 'u', 's']).parse().ok()?;
    let values = values.split('}').next()?.split(',').map(|value| value.trim().parse::<i128>().ok());
    Some(
        values
            .collect::<Option<Vec<_>>>()?
            .iter()
            .flat_map(|value| value.to_le_bytes().into_iter().take(bits / 8))
            .collect(),
    )
}

/// Lowering leaves out the definitions of types that the toolkit marks as built in, such as `float4`.
fn with_builtin_types_shown(source: &str) -> String {
    let mut text = source.to_owned();
    for marker in ["__attribute__((device_builtin))", "__declspec(__device_builtin__)"] {
        let pieces: Vec<_> = text.split(marker).collect();
        let is_type =
            |piece: &str| ["struct", "union", "enum"].iter().any(|keyword| piece.trim_end().ends_with(keyword));
        let kept = |index: usize| if index + 1 == pieces.len() || is_type(pieces[index]) { "" } else { marker };
        text = (0..pieces.len()).flat_map(|index| [pieces[index], kept(index)]).collect();
    }
    text
}

fn answer(symbol: &str) -> Option<(usize, Answer)> {
    let signature = symbol.contains(KERNEL).then(|| demangle::signature(symbol))?;
    let index = signature.strip_prefix(KERNEL)?.split('(').next()?.parse().ok()?;
    let parameters = demangle::last_list(&signature);
    let list = |template: &str| {
        let found = parameters.iter().find(|parameter| parameter.starts_with(template));
        found.map(|parameter| demangle::last_list(parameter)).unwrap_or_default()
    };
    let numbers = list("__cudagen::numbers<")
        .into_iter()
        .map(|text| text.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok());
    let types = list("__cudagen::types<").into_iter().map(str::to_owned).collect();
    Some((
        index,
        Answer { symbol: symbol.to_owned(), numbers: numbers.collect::<Option<_>>()?, types, bytes: Vec::new() },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::captured;

    #[test]
    fn answers_are_read_from_the_symbols_of_the_questions() {
        let answers = answers(&lowered::parse(&captured("probe.gpu"), false), 3);
        let [Some(layout), None, Some(member)] = &answers[..] else { panic!("question 1 was not asked") };
        assert_eq!(layout.numbers, [16, 8, 0, 1]);
        assert_eq!((&member.numbers[..], &member.types[..]), (&[8][..], &["int const*".to_owned()][..]));
    }

    #[test]
    fn initial_bytes_are_read_unless_one_is_an_address() {
        let ptx = ".global .align 4 .b8 a[8] = {0, 0, 192, 63, 1};\n.global .align 8 .u64 b[2] = {258, 1};\n\
                   .global .align 8 .u64 c[2] = {generic($str), 1};";
        assert_eq!(initial_bytes(ptx, "a").unwrap(), [0, 0, 192, 63, 1]);
        assert_eq!(initial_bytes(ptx, "b").unwrap()[..9], [2, 1, 0, 0, 0, 0, 0, 0, 1]);
        assert!(initial_bytes(ptx, "c").is_none());
    }

    #[test]
    fn an_error_names_the_question_that_does_not_compile() {
        assert_eq!(refused_lines(&captured("probe-errors.txt")), [1].into());
        assert_eq!(refused_lines("instantiation at line 7 of cudagen-questions\nk.cu(3): error"), [6].into());
    }
}
