//! Fits the launchers of format 2 to today's runtime.
//!
//! They pass fewer lengths, and order their buffers in other ways. Their signatures say all that a body needs, so the
//! bodies are written anew from those.

use crate::api::Api;
use crate::passing::{self, Passing, Receiver};
use crate::style::Style;
use crate::writer::RustWriter;
use cudagen_base::collections::Collect;
use std::collections::BTreeSet;

const END_OF_HEAD: &str = ") -> Result<(), Error> {";

pub(super) fn rewrite(api: &mut Api) {
    let structs = structs_with_pointers(&api.methods);
    api.fronts = fronts(&api.fronts, &structs);
    api.methods = rewritten(&api.methods, &Receiver::MODULE, &|_, ty| structs.contains(ty));
}

fn fronts(code: &str, structs: &BTreeSet<&str>) -> String {
    let upgraded = |front: &str| {
        let can_be_filled = |name: &str, ty: &str| {
            let associated = ty.rsplit("::").next().unwrap_or_default();
            let stands_for = |one: &&str| {
                front.contains(&format!("type {associated} = {one};"))
                    || front.contains(&format!("impl {ty} for {one} "))
            };
            structs.contains(ty) || front.contains(&format!("fn fill_{name}<")) || structs.iter().any(stands_for)
        };
        rewritten(front, &Receiver::INSTANCE, &can_be_filled)
    };
    // Each front ends with a brace in the first column.
    code.split_inclusive("\n}\n").map(upgraded).collect()
}

fn structs_with_pointers(methods: &str) -> BTreeSet<&str> {
    methods.lines().filter_map(|line| line.trim().strip_prefix("impl<'a> Filled<'a, ")?.strip_suffix("> {")).into_set()
}

/// `can_be_filled` gets a parameter's name and its type.
fn rewritten(code: &str, receiver: &Receiver, can_be_filled: &dyn Fn(&str, &str) -> bool) -> String {
    let mut lines = code.lines().peekable();
    RustWriter::render(|out| {
        while let Some(line) = lines.next() {
            let Some(head) = Head::parse(line, can_be_filled) else {
                out.line(line);
                continue;
            };
            let has_own_body = lines.peek().is_some_and(|next| next.ends_with(".check_stream(stream)?;"));
            if !has_own_body {
                out.line(&head.text);
                continue;
            }
            lines.find(|line| line.trim() == "}");
            out.between(&head.text, "}", |out| {
                passing::write_launch(out, Style::Cudarc, &head.passing, &head.names, receiver)
            });
        }
    })
}

/// The first line of a function that launches.
struct Head {
    /// The line as it is written today.
    text: String,
    /// The kernel's own parameters.
    names: Vec<String>,
    passing: Vec<Passing>,
}

impl Head {
    fn parse(line: &str, can_be_filled: &dyn Fn(&str, &str) -> bool) -> Option<Self> {
        line.trim_start().trim_start_matches("pub ").strip_prefix("unsafe fn ")?;
        let (name_and_generics, rest) = line.trim_end().strip_suffix(END_OF_HEAD)?.split_once("(&self, ")?;
        let generics = Vec::from_iter(name_and_generics.split(['<', ',', '>']).skip(1).map(str::trim));
        let mut head = Self { text: format!("{name_and_generics}(&self"), names: Vec::new(), passing: Vec::new() };
        let mut is_kernels_own = false;
        for (name, ty) in parameters(rest) {
            let mut written = ty.to_owned();
            if is_kernels_own {
                let passing = passing_of(ty, &generics).with_lengths_if(can_be_filled(name, ty));
                if let Passing::Struct(ty) = &passing {
                    written = passing::with_lengths(ty);
                }
                head.names.push(name.to_owned());
                head.passing.push(passing);
            }
            is_kernels_own |= name == "config";
            head.text += &format!(", {name}: {written}");
        }
        head.text += END_OF_HEAD;
        Some(head)
    }
}

/// The name and the type of each parameter in a list. A type may have commas, but no colon with a space after it.
fn parameters(list: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut rest = list;
    std::iter::from_fn(move || {
        let (name, after) = rest.split_once(": ")?;
        let end = after.find(": ").and_then(|next| after[..next].rfind(", "));
        rest = end.map_or("", |end| &after[end + 2..]);
        Some((name, &after[..end.unwrap_or(after.len())]))
    })
}

/// The opposite of [`passing::signature`]. An element that is one of the function's generics stands for `void`.
fn passing_of(ty: &str, generics: &[&str]) -> Passing {
    let inner = |start: &str, end: &str| ty.strip_prefix(start)?.strip_suffix(end);
    let pointer = |element: &str, constant| Passing::Pointer {
        element: (!generics.contains(&element)).then(|| element.to_owned()),
        constant,
    };
    (inner("&impl DevicePtr<", ">").map(|element| pointer(element, true)))
        .or_else(|| inner("&mut impl DevicePtrMut<", ">").map(|element| pointer(element, false)))
        .unwrap_or_else(|| Passing::Value(ty.to_owned()))
}
