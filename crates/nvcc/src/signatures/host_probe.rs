//! Asks the host compiler about declarations, through nvcc and with the flags that the real sources get.
//!
//! Each question becomes one line that defines a constant, and the answers are read from the object file. Nothing is
//! run, so this serves cross-builds too.

use super::{FILE, SUBJECT, refused_lines};
use crate::stage::Stage;
use crate::{Nvcc, implicit};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_config::flags::{Flag, Flags, Opt};
use cudagen_config::sources::Language;
use cudagen_cpp::depfile;
use cudagen_cpp::interface::{HostAnswer, HostQuestion};
use cudagen_cpp::marker::Marker;
use cudagen_exec::{Action, Failure, Key, Outcome, spelling};
use std::path::PathBuf;

const HELPERS: &str = include_str!("../../include/host_probe.h");
/// The first word of each answer's header.
const MARK: &[u8] = b"cudagen!";
const HEADER_SIZE: usize = 32;
const UNCONFIRMED: &str = "list in `headers` only files that the host compiler accepts together, \
                           or set `bind = false` and write the declarations yourself";

/// A way in which some real source sees a set of declarations.
#[derive(Clone, Hash, PartialEq)]
pub struct HostView {
    pub language: Language,
    /// nvcc's arguments.
    pub arguments: Vec<String>,
    /// The `#include` lines that bring in the declarations.
    pub text: String,
}

impl HostView {
    /// An action on the view's text with `rest` after it.
    fn action<'a>(&self, nvcc: &'a Nvcc, rest: &str) -> Action<'a> {
        let name = match self.language {
            Language::Cuda => "view.cu",
            Language::Cxx => "view.cpp",
            Language::C => "view.c",
        };
        let flags = Flags::nvcc(&self.arguments);
        nvcc.action_for_one_architecture()
            .args(flags.without(Opt::Language))
            .arg("-w")
            .input(name, (spelling::of_includes(&self.text) + rest).into_bytes())
    }

    /// The view's text after preprocessing, with its `#define` lines kept, and the files that it included.
    pub fn preprocess(&self, nvcc: &Nvcc) -> Result<(String, Vec<PathBuf>)> {
        let action = self.action(nvcc, "\n#define __CUDAGEN_LISTED\n");
        let action = action.args(["-E", "-U__CUDA_ARCH__", nvcc.keep_macros()]).output("-o", "text");
        let (text, read) = nvcc.read_preprocessed(&nvcc.run(&action, &Stage::ReadHeaders.of(SUBJECT))?, "text")?;
        nvcc.confirm_macros(&text)?;
        Ok((text, read))
    }

    /// Returns an answer for each question that compiles, and the files that were included.
    pub fn ask(&self, nvcc: &Nvcc, questions: &[HostQuestion]) -> Result<(Vec<Option<HostAnswer>>, Vec<PathBuf>)> {
        let executor = nvcc.executor;
        let Some((key, read)) = executor.has_shared_cache().then(|| self.portable_key(nvcc, questions)).flatten()
        else {
            return self.compile_questions(nvcc, questions);
        };
        if let Some(answers) = executor.shared_value(key, &Stage::MeasureTypes.of(SUBJECT)) {
            return Ok((answers, read));
        }
        let (answers, read) = self.compile_questions(nvcc, questions)?;
        // A header may have changed while the compiler ran.
        if self.portable_key(nvcc, questions).is_some_and(|(now, _)| now == key) {
            executor.share_value(key, &answers);
        }
        Ok((answers, read))
    }

    /// A key of the answers that holds nothing of this machine, and the files that the view includes.
    ///
    /// The preprocessed text stands for the options that lead to those files.
    fn portable_key(&self, nvcc: &Nvcc, questions: &[HostQuestion]) -> Option<(Key, Vec<PathBuf>)> {
        let (text, read) = self.preprocess(nvcc).ok()?;
        let code = Vec::from_iter(text.split('\n').filter(|line| Marker::parse(line).is_none()));
        let flags = Flags::nvcc(implicit::for_every_tool(&Flags::nvcc(&self.arguments)));
        let is_for_text = |flag: &&Flag| {
            matches!(flag.option, Opt::IncludePath | Opt::SystemInclude | Opt::PreInclude | Opt::CompilerOptions)
                || implicit::maps_paths(&flag.arguments[0])
        };
        let arguments = Vec::from_iter(flags.iter().filter(|flag| !is_for_text(flag)).map(|flag| &flag.arguments));
        let inputs = (nvcc.portable_identity()?, self.language, arguments, code.join("\n"), questions);
        Some((Key::of(&inputs), read))
    }

    fn compile_questions(
        &self,
        nvcc: &Nvcc,
        questions: &[HostQuestion],
    ) -> Result<(Vec<Option<HostAnswer>>, Vec<PathBuf>)> {
        let mut lines: Vec<_> =
            questions.iter().enumerate().map(|(number, question)| self.line(number, question, "")).collect();
        // A struct is spelled without its keyword, which C needs, and C++ too where a function has the struct's name.
        // Those get a second try with it. A further try as a union would spoil the other questions about that struct.
        let may_lack_keyword =
            |question: &HostQuestion| self.language == Language::C || matches!(question, HostQuestion::Layout(_));
        let mut has_second_try = Vec::from_iter(questions.iter().map(may_lack_keyword));
        // With `-fwhole-program`, gcc generates no code for the functions of a source that is asked about.
        // MSVC would make each `extern constexpr` internal, and could then drop it.
        let options: &[&str] = match (nvcc.toolchain.target.is_msvc(), self.language) {
            (true, Language::C) => &["-Xcompiler=/GL-,/Zc:inline-,/std:c17"],
            (true, _) => &["-Xcompiler=/GL-,/Zc:inline-,/Zc:externConstexpr"],
            (false, Language::C) => &["-Xcompiler=-fno-lto,-g0,-fwhole-program"],
            (false, _) => &["-Xcompiler=-fno-lto,-g0,-fwhole-program,-fno-access-control"],
        };
        let helpers = [HELPERS, if self.language == Language::C { "" } else { super::rule_for_results(nvcc) }].concat();
        loop {
            let rest = format!("\n#ifndef __CUDA_ARCH__\n{helpers}#line 1 \"{FILE}\"\n{}\n#endif\n", lines.join("\n"));
            let action = self.action(nvcc, &rest).args(options.iter().copied()).args(["-c", "-MD"]);
            let action = action.output("-MF", "read.d").output("-o", "answers.o");
            let Failure { finished, command_line } =
                match nvcc.executor.run(&action, &Stage::MeasureTypes.of(SUBJECT))? {
                    Outcome::Failed(failure) => failure,
                    Outcome::Succeeded(outputs) => {
                        let mut read = depfile::parse(&outputs.text("read.d")?);
                        read.retain(|path| !outputs.scratch.holds(path) && !path.ends_with(FILE));
                        let answers = answers(&outputs.bytes("answers.o")?, questions.len());
                        if answers.iter().all(Option::is_none) && lines.iter().any(|line| !line.is_empty()) {
                            let summary = "the compiler left its answers about the declarations out of its object";
                            return Err(Error::new(ErrorKind::Tool, summary).fix(UNCONFIRMED));
                        }
                        return Ok((answers, read));
                    }
                };
            let mut refused = refused_lines(&finished.output());
            refused.retain(|index| lines.get(*index).is_some_and(|line| !line.is_empty()));
            if refused.is_empty() {
                let error = finished.into_error("the compiler could not confirm the declarations", command_line);
                return Err(if error.kind() == ErrorKind::OutOfMemory { error } else { error.fix(UNCONFIRMED) });
            }
            for index in refused {
                let next =
                    std::mem::take(&mut has_second_try[index]).then(|| self.line(index, &questions[index], "struct "));
                lines[index] = next.filter(|line| *line != lines[index]).unwrap_or_default();
            }
        }
    }

    /// The code of one question. It is empty for one that means nothing in this language.
    ///
    /// `keyword` goes in front of the name of the type that the question is about.
    fn line(&self, number: usize, question: &HostQuestion, keyword: &str) -> String {
        let answer = |ty: &str, array: &str, value: &str| {
            format!("typedef {ty} __cudagen_type_{number}{array}; __CUDAGEN_ANSWER({number}, {value})")
        };
        let words = |words: &[&str]| {
            let values = cudagen_base::text::join(words.iter().map(|word| format!("(__cudagen_word)({word})")), ", ");
            answer("__cudagen_word", &format!("[{}]", words.len()), &format!("{{{values}}}"))
        };
        let is_c = self.language == Language::C;
        // The alias gives any type a one-word name, which macros such as `offsetof` can take.
        let alias = format!("__cudagen_of_{number}");
        let named = |ty: &str, rest: String| {
            let spelled = if is_c { format!("{keyword}{ty}") } else { format!("__cudagen::type< {keyword}{ty} >") };
            format!("typedef {spelled} __cudagen_of_{number}; {rest}")
        };
        let same = |a: &str, b: &str| {
            if is_c { format!("__CUDAGEN_SAME({a}, {b})") } else { format!("__cudagen::same< {a}, {b} >::value") }
        };
        let type_of = if is_c { "__typeof__" } else { "decltype" };
        match question {
            HostQuestion::Layout(ty) => {
                let zeros = if is_c { "1".to_owned() } else { format!("__CUDAGEN_IS_ZEROED({alias})") };
                named(ty, words(&[&format!("sizeof({alias})"), &format!("__CUDAGEN_ALIGNMENT({alias})"), &zeros]))
            }
            // C does not tell the type of a bit-field.
            HostQuestion::Field { bit_field: true, .. } if is_c => String::new(),
            HostQuestion::Field { of, name, ty, bit_field } => {
                let offset = if *bit_field { "0".to_owned() } else { format!("__CUDAGEN_OFFSET({alias}, {name})") };
                named(of, words(&[&same(&format!("{type_of}((({alias} *)0)->{name})"), ty), &offset]))
            }
            HostQuestion::Variable { name, ty } => words(&[&same(&format!("{type_of}({name})"), ty)]),
            HostQuestion::Same(a, b) => words(&[&same(a, b)]),
            HostQuestion::Signature { function, result, parameters, variadic } if is_c => {
                let list = if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") };
                let spelled = format!("__typeof__({result}) ({list}{})", if *variadic { ", ..." } else { "" });
                // `__typeof__` would also take a variable that has the name of the result's type.
                words(&[&format!("{} && {}", same(result, result), same(&format!("__typeof__({function})"), &spelled))])
            }
            HostQuestion::Signature { function, result, parameters, .. } => {
                let list = cudagen_base::text::join(std::iter::once(result).chain(parameters), ", ");
                words(&[&same(
                    &format!("decltype(__cudagen::signature(&{function}))"),
                    &format!("__cudagen::types< {list} >"),
                )])
            }
            HostQuestion::Overload { .. } | HostQuestion::HiddenPointers(_) if is_c => words(&["0"]),
            HostQuestion::Overload { function, result, parameters, variadic } => {
                let list = cudagen_base::text::join(
                    parameters.iter().map(String::as_str).chain(variadic.then_some("...")),
                    ", ",
                );
                words(&[&format!("sizeof(static_cast<__cudagen::type< {result} > (*)({list})>(&{function}))")])
            }
            HostQuestion::Bits { of, name } => {
                let cast = if is_c { String::new() } else { format!("(decltype({alias}::{name}))") };
                let with = |value| format!("__CUDAGEN_WITH({alias}, {name}, {cast}{value})");
                named(of, answer(&alias, "[2]", &format!("{{{}, {}}}", with("0"), with("-1"))))
            }
            HostQuestion::HiddenPointers(pointer) => words(&[&format!(
                "__cudagen::hidden_pointers_of((decltype(__cudagen::signature({pointer})) *)nullptr)"
            )]),
            HostQuestion::Text(value) => answer("char", &format!("[sizeof({value})]"), value),
            HostQuestion::Macro(name) if is_c => {
                answer("struct __cudagen_number", "", &format!("__CUDAGEN_NUMBER(({name}))"))
            }
            _ if is_c => String::new(),
            HostQuestion::Number(value) | HostQuestion::Macro(value) => {
                answer("__cudagen::number", "", &format!("__cudagen::number_of(({value}))"))
            }
            HostQuestion::NeverThrows { function, parameters } => {
                let arguments = parameters.iter().map(|ty| format!("__cudagen::value< {ty} >()"));
                words(&[&format!("noexcept((::{function})({}))", cudagen_base::text::join(arguments, ", "))])
            }
            HostQuestion::Initial { ty, pointers } => {
                let null: String =
                    pointers.iter().map(|path| format!("static_assert(!{alias}{{}}{path}, \"\"); ")).collect();
                named(ty, null + &answer(&alias, "", &format!("{alias}{{}}")))
            }
        }
    }
}

/// Finds the answers to `count` questions in an object file.
fn answers(object: &[u8], count: usize) -> Vec<Option<HostAnswer>> {
    let read = |record: &[u8]| {
        let [_, number, size, align] = HostAnswer(record.get(..HEADER_SIZE)?.to_vec()).words()[..] else { return None };
        let start = HEADER_SIZE.max(usize::try_from(align).ok()?);
        Some((usize::try_from(number).ok()?, record.get(start..)?.get(..usize::try_from(size).ok()?)?.to_vec()))
    };
    let mut answers = vec![None; count];
    let mut at = 0;
    // A plain loop, because build scripts are compiled without optimisation.
    while at < object.len() {
        if object[at] == MARK[0]
            && object[at..].starts_with(MARK)
            && let Some((number, bytes)) = read(&object[at..]).filter(|(number, _)| *number < count)
        {
            at += HEADER_SIZE + bytes.len();
            answers[number] = Some(HostAnswer(bytes));
        } else {
            at += 1;
        }
    }
    answers
}
