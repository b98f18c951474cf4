//! Brings a file of format 2 into today's form. That format states each fact in English.

use super::facts::{Extent, Fact, Facts, Subject, Topic};
use super::old_launchers;
use crate::api::Api;

/// The words in front of the name, for each subject that has one name and ends with it.
const NAMED: &[(&str, Topic)] = &[
    ("the image ", Topic::Image),
    ("the function ", Topic::Function),
    ("the type ", Topic::Type),
    ("the lack of a `Default` for ", Topic::NoDefault),
    ("the alias ", Topic::Alias),
    ("the value of ", Topic::Constant),
    ("the file ", Topic::File),
    ("the macro ", Topic::Macro),
    ("the sources' macro ", Topic::MacroOfSources),
    ("the flag ", Topic::Flag),
    ("", Topic::Setting),
];

/// Adds the fact in a line's fields. Returns `None` if they are no fact.
pub(super) fn add_fact(facts: &mut Facts, fields: &[&str]) -> Option<()> {
    let [subject, value, extent] = *fields else { return None };
    let subject = read_subject(subject)?;
    if subject.topic == Topic::File {
        let (hash, branches) = value.strip_prefix("text ")?.strip_suffix(']')?.split_once(" with the branches [")?;
        facts.add_file(&subject.name, hash, branches);
    } else {
        facts.add(subject, value, read_extent(extent));
    }
    Some(())
}

fn read_subject(text: &str) -> Option<Subject> {
    let quoted = |before: &str| text.strip_prefix(before)?.strip_prefix('`')?.strip_suffix('`');
    let owned = |topic, before: &str, between: &str| {
        let (name, owner) = quoted(before)?.rsplit_once(between)?;
        Some(Subject::within(topic, name, owner))
    };
    match text {
        "the launcher" => Some(Subject::new(Topic::Launcher, "")),
        "what bindgen reads" => Some(Subject::new(Topic::MainFiles, "")),
        _ if text.starts_with("the constant ") => {
            let (of_enum, name) = quoted("the constant ")?.split_once("::")?;
            Some(Subject::within(Topic::Enumerator, name, of_enum))
        }
        _ => owned(Topic::Kernel, "the kernel ", "` of `")
            .or_else(|| owned(Topic::Variable, "the variable ", "` of `"))
            .or_else(|| owned(Topic::Entry, "", "` in `"))
            .or_else(|| NAMED.iter().find_map(|(before, topic)| Some(Subject::new(*topic, quoted(before)?)))),
    }
}

fn read_extent(text: &str) -> Extent {
    match text {
        "always" => Extent::Always,
        "where present" => Extent::WherePresent,
        _ => match text.strip_prefix("with ") {
            Some(name) => Extent::WithType(name.to_owned()),
            None => Extent::On(text.split(' ').map(str::to_owned).collect()),
        },
    }
}

/// Fits the Rust to today's runtime.
pub(super) fn upgrade(api: &mut Api) {
    old_launchers::rewrite(api);
    api.types = with_unwinding(&api.types);
}

/// Declares every function as one that may throw, because the format does not say which can.
pub(super) fn with_unwinding(types: &str) -> String {
    types.replace("unsafe extern \"C\" {", "unsafe extern \"C-unwind\" {")
}

/// The format has `_` behind a constant that has the name of a generated item. This gives its fact today's name.
pub(super) fn rename_constants(committed: &mut Facts, now: &Facts) {
    for (Fact { mut subject, value }, extent) in std::mem::take(&mut committed.all) {
        if subject.topic == Topic::Constant
            && !now.has(&subject)
            && let Some(name) = subject.name.strip_suffix('_')
            && now.has(&Subject::new(Topic::Constant, name))
        {
            subject.name.pop();
        }
        committed.add(subject, &value, extent);
    }
}
