//! Reading and comparing committed files, with no compiler.

use super::facts::{Extent, Facts, Subject, Topic};
use super::{Build, Committed, Format, Stored, second_format};

fn usable(text: &str) -> Committed {
    match Stored::parse(text).unwrap() {
        Stored::Usable(committed) => *committed,
        Stored::Obsolete => panic!("the file counts as obsolete"),
    }
}

fn of_second_format(lines: &[[&str; 3]]) -> Facts {
    let mut facts = Facts::default();
    for line in lines {
        second_format::add_fact(&mut facts, line).unwrap();
    }
    facts
}

/// The error that a build with the facts `now` gives, or nothing.
fn staleness(facts: Facts, now: &Facts) -> String {
    let build = Build { architectures: &[], left_out: &[], members_on: &|_| Ok(Vec::new()) };
    let committed = Committed { facts, format: Format::Second, ..Committed::default() };
    committed.checked(now, &build, &mut Vec::new()).err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn every_fact_of_the_second_format_becomes_a_record_that_the_third_keeps() {
    let subjects = [
        ("`kind`", Subject::new(Topic::Setting, "kind")),
        ("`bind = false`", Subject::new(Topic::Setting, "bind = false")),
        ("the launcher", Subject::new(Topic::Launcher, "")),
        ("`sim::P` in `types`", Subject::within(Topic::Entry, "sim::P", "types")),
        ("the image `k`", Subject::new(Topic::Image, "k")),
        ("the kernel `step` of `k`", Subject::within(Topic::Kernel, "step", "k")),
        ("the variable `gain` of `k`", Subject::within(Topic::Variable, "gain", "k")),
        ("the function `f`", Subject::new(Topic::Function, "f")),
        ("the type `P`", Subject::new(Topic::Type, "P")),
        ("the constant `cuMode::Fast`", Subject::within(Topic::Enumerator, "Fast", "cuMode")),
        ("the lack of a `Default` for `P`", Subject::new(Topic::NoDefault, "P")),
        ("the alias `real`", Subject::new(Topic::Alias, "real")),
        ("the value of `N`", Subject::new(Topic::Constant, "N")),
        ("what bindgen reads", Subject::new(Topic::MainFiles, "")),
        ("the macro `WIDE`", Subject::new(Topic::Macro, "WIDE")),
        ("the sources' macro `WIDE`", Subject::new(Topic::MacroOfSources, "WIDE")),
        ("the flag `-fshort-enums`", Subject::new(Topic::Flag, "-fshort-enums")),
    ];
    let extents = [
        ("always", Extent::Always),
        ("where present", Extent::WherePresent),
        ("with P", Extent::WithType("P".into())),
        ("80 90a", Extent::On(vec!["80".into(), "90a".into()])),
    ];
    for ((words, subject), (where_, extent)) in subjects.into_iter().zip(extents.into_iter().cycle()) {
        let mut expected = Facts::default();
        expected.add(subject, "value", extent);
        let facts = of_second_format(&[[words, "value", where_]]);
        assert_eq!(facts, expected);
        assert_eq!(usable(&Committed { facts, ..Committed::default() }.text()).facts, expected);
    }
}

#[test]
fn a_files_text_and_its_branches_are_told_apart() {
    let file = |value| of_second_format(&[["the file `a.h`", value, "always"]]);
    let against = |value| staleness(file("text 01 with the branches [0 2]"), &file(value));
    assert_eq!(against("text 01 with the branches [0 2]"), "");
    assert!(against("text 01 with the branches [0 1]").contains(":\n  - the file `a.h` takes other branches of"));
    assert!(against("text 02 with the branches [0 1]").contains(":\n  - the file `a.h` has changed\nfix"));
}

#[test]
fn a_constant_that_the_second_format_renamed_is_still_checked() {
    let constant = |subject, value| of_second_format(&[[subject, value, "always"]]);
    let against =
        |value| staleness(constant("the value of `SYMBOLS_`", "4"), &constant("the value of `SYMBOLS`", value));
    assert_eq!(against("4"), "");
    assert!(against("5").contains("the value of `SYMBOLS` was 4, and is 5"));
}

#[test]
fn stored_files_are_upgraded_or_obsolete() {
    let first = include_str!("../../../../tests/fixtures/stored/package/bindings/k.rs");
    assert!(matches!(Stored::parse(first), Ok(Stored::Obsolete)));
    let second = include_str!("../../../../tests/fixtures/stored/0.2.0/bindings/k.rs");
    let api = usable(second).api;
    assert!(second.contains("launch_checked") && !(api.methods + &api.fronts).contains("launch_checked"));
}
