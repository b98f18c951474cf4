//! Turns a kernel's `@requires` lines into the terms that `runtime/requirements.rs` checks before a launch.

mod scope;
mod term;

pub(super) use scope::Surroundings;
pub(super) use term::BlockBounds;

use super::declared::Declared;
use super::families::Argument;
use super::slots::slots;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_cpp::comments::DocLine;
use cudagen_cpp::condition::{self, Expression};
use cudagen_cpp::interface::{Kernel, Lookup, Parameter, Type};
use scope::KernelScope;

/// What each launch of a kernel must meet.
pub(super) struct Requirements {
    /// A `Requirement` in Rust for each condition.
    pub rust: Vec<String>,
    pub block: BlockBounds,
}

/// The constants in a kernel's conditions, for each of its definitions.
pub(super) fn lookups(declared: &Declared, is_windows: bool) -> Result<Vec<Lookup>> {
    let mut expressions = Vec::new();
    for declaration in &declared.all {
        let Some(signature) = declaration.signature() else { continue };
        for line in &declaration.doc {
            for (_, expression) in conditions(line)? {
                scope::add_constants(&expression, signature, is_windows, &mut expressions);
            }
        }
    }
    Ok(expressions.iter().flat_map(|expression| declared.lookups(expression)).collect())
}

pub(super) fn of_kernel(kernel: &Kernel, declared: &Declared, around: Surroundings) -> Result<Requirements> {
    let mut all = Requirements { rust: for_filled_structs(kernel, around), block: BlockBounds::ANY };
    let arguments = &Argument::of(kernel);
    for declaration in &declared.all {
        let (Some(signature), Ok(parameters)) = (declaration.signature(), &kernel.parameters) else { continue };
        let scope = KernelScope { around, declared, signature, parameters, arguments };
        for line in &declaration.doc {
            for (text, expression) in conditions(line)? {
                let term =
                    scope.term(&expression).map_err(|fault| unchecked(line, kernel, &fault.why).fix(fault.fix))?;
                term.narrow(&mut all.block);
                let requirement = format!("Requirement {{ text: {text:?}, term: {term} }}");
                if !all.rust.contains(&requirement) {
                    all.rust.push(requirement);
                }
            }
        }
    }
    Ok(all)
}

/// Only a typed launcher checks conditions, so a kernel that has none cannot have any.
pub(super) fn refuse_without_launcher(kernel: &Kernel, declared: &Declared) -> Result<()> {
    let (Err(reason), Some(line)) = (&kernel.parameters, declared.requirements().next()) else { return Ok(()) };
    Err(unchecked(line, kernel, &format!("it has no typed launcher: {reason}"))
        .fix("give the kernel parameters that Rust can express, or remove the `@requires`"))
}

/// The parts of a line's condition, each with its text. Any other line has none.
fn conditions(line: &DocLine) -> Result<Vec<(String, Expression)>> {
    let Some(text) = line.requirement() else { return Ok(Vec::new()) };
    condition::parse(text).map_err(|why| {
        error(line, "does not parse", &why).fix(
            "write a condition as in `@requires len(y) >= rows * cols && block.x == 256`, \
             and leave an empty line between it and any prose",
        )
    })
}

fn unchecked(line: &DocLine, kernel: &Kernel, why: &str) -> Error {
    error(line, &format!("cannot be checked for `{}`", kernel.name), why)
}

fn error(line: &DocLine, what: &str, why: &str) -> Error {
    Error::new(ErrorKind::Bindings, format!("error: `{}` {what}, because {why}", line.text)).within(line.place())
}

/// A struct's buffers were ordered on one stream when it was filled, and the launch must use that one.
fn for_filled_structs(kernel: &Kernel, around: Surroundings) -> Vec<String> {
    let mut all = Vec::new();
    for (index, Parameter { name, ty }) in kernel.parameters.iter().flatten().enumerate() {
        let Type::Named(ty) = ty else { continue };
        let slots = slots(ty, around.types, around.mapped);
        let offsets =
            slots.iter().flat_map(|slot| (0..slot.count.unwrap_or(1)).map(|element| slot.offset + 8 * element));
        let offsets = Vec::from_iter(offsets);
        if !offsets.is_empty() {
            let name = name.clone().unwrap_or_else(|| format!("arg{index}"));
            all.push(format!("Requirement {{ text: {name:?}, term: Ordered({index}, &{offsets:?}) }}"));
        }
    }
    all
}
