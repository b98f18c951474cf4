//! Declares each function that can throw as `extern "C-unwind"`. An exception that leaves an `extern "C"` function
//! is undefined behaviour in Rust.

use super::functions::spellings;
use super::interview::Interview;
use super::output::Output;
use super::survey::{FunctionDeclaration, Survey};
use cudagen_codegen::Request;
use cudagen_cpp::interface::HostQuestion;
use syn::Item;

fn question(function: &FunctionDeclaration) -> HostQuestion {
    let (_, parameters) = spellings(&function.values);
    HostQuestion::NeverThrows { function: function.name.clone(), parameters }
}

pub(crate) fn questions(survey: &Survey, output: &Output) -> Vec<HostQuestion> {
    output.functions().iter().filter_map(|function| survey.functions.get(&function.symbol)).map(question).collect()
}

pub(crate) fn review(survey: &Survey, interview: &Interview, request: &Request, output: &mut Output) {
    let never_throws = |symbol: &String| {
        let is_confirmed =
            |question: HostQuestion| !interview.answers(&question).is_empty() && !interview.is_denied(&question);
        request.is_all_c
            || request.never_throwing.contains(symbol)
            || survey.functions.get(symbol).map(question).is_some_and(is_confirmed)
    };
    let throwing = output.functions().into_iter().filter(|one| !never_throws(&one.symbol)).map(|one| one.index);
    for index in Vec::from_iter(throwing) {
        // The other conventions, such as `win64`, have the same suffix.
        if let Item::ForeignMod(block) = &mut output.items_mut()[index]
            && let Some(abi) = &mut block.abi.name
        {
            *abi = syn::LitStr::new(&format!("{}-unwind", abi.value()), abi.span());
        }
    }
}
