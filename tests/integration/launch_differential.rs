//! Typed launches against cudarc's untyped ones, by the calls that each makes to a driver that prints them.
//!
//! `LAUNCHES_SEED` picks other launches.

use crate::support::{CUDARC, ROOT, Run, Space};
use std::collections::BTreeSet;
use std::process::Command;

fn package(main: &str) -> Space {
    let space =
        Space::new().package(&format!("[dependencies]\n{CUDARC}\n[@.module.k]\nsources = ['k/kernels.cu']"), "");
    space.fixture("launches", "k");
    space.write("src/main.rs", &space.read(&format!("k/{main}")));
    let driver = format!("{ROOT}/tests/stand-ins/tracing_driver.c");
    space.command("cc").args(["-shared", "-fPIC", "-o", "libcuda.so", &driver]).succeeds();
    space
}

fn program(space: &Space) -> Command {
    space.cargo("build").succeeds();
    let mut command = space.command(space.program());
    command.env("LD_LIBRARY_PATH", &space.root);
    command
}

/// What one launch asked of the driver. The order among the waits does not matter, nor that among the records.
#[derive(Debug, Default, PartialEq)]
struct Calls<'a> {
    before: BTreeSet<&'a str>,
    launch: Option<&'a str>,
    after: BTreeSet<&'a str>,
    result: &'a str,
}

impl<'a> Calls<'a> {
    fn read(log: &'a str) -> Self {
        let mut calls = Self::default();
        for line in log.lines() {
            match line.split_once(' ').unwrap() {
                ("result", result) => calls.result = result,
                ("launch", _) => assert!(calls.launch.replace(line).is_none()),
                _ if calls.launch.is_none() => drop(calls.before.insert(line)),
                _ => drop(calls.after.insert(line)),
            }
        }
        calls
    }
}

/// Returns each step's choices, as words.
fn compare_launches(steps: u32) -> Vec<Vec<String>> {
    let seed = std::env::var("LAUNCHES_SEED").unwrap_or_else(|_| "1".into());
    let log = program(&package("differential.rs")).arg(&seed).arg(steps.to_string()).succeeds().stdout;
    let compare = |step: &str| {
        let (choices, logs) = step.split_once("\nend\n").unwrap().0.split_once('\n').unwrap();
        let (untyped, typed) = logs.split_once("typed\n").unwrap();
        let [untyped, mut typed] = [untyped, typed].map(Calls::read);
        let context = format!("seed {seed}, {choices}:\n{logs}");
        assert_eq!((typed.result, typed.launch), (untyped.result, untyped.launch), "{context}");
        if untyped.launch.is_some() {
            // A kept buffer of unified memory waits once more, for the readers that may have come in between.
            if choices.ends_with("held") || choices.ends_with("filled") {
                typed.after.retain(|call| !untyped.before.contains(call));
            }
            // For a buffer of a twin context, a second stream is forked to make it wait.
            if choices.starts_with("twin") {
                typed.before.retain(|call| untyped.before.contains(call));
            }
            assert_eq!(typed, untyped, "{context}");
        }
        let outcome = if untyped.launch.is_some() { "launched" } else { untyped.result };
        choices.split(' ').chain([outcome]).map(str::to_owned).collect()
    };
    let compared = Vec::from_iter(log.split("step ").skip(1).map(compare));
    assert_eq!(compared.len(), steps as usize);
    compared
}

#[test]
fn typed_launches_order_their_buffers_as_cudarc_does() {
    let steps = compare_launches(5000);
    let seen = |columns: &[usize]| {
        BTreeSet::from_iter(steps.iter().map(|words| Vec::from_iter(columns.iter().map(|column| &words[*column]))))
            .len()
    };
    // Each of five stream modes met each of five inputs and four outputs, in each of four forms.
    assert_eq!([seen(&[2, 3, 5]), seen(&[2, 4, 5])], [5 * 5 * 4, 5 * 4 * 4]);
    assert_eq!(seen(&[6]), 3, "launches succeed, break a capture, or lack access to unified memory");
}

#[test]
#[ignore = "slow: a long run of the test above"]
fn a_long_series_of_typed_launches_orders_its_buffers_as_cudarc_does() {
    compare_launches(500_000);
}

#[test]
fn the_callers_context_stays_and_lengths_travel_even_with_the_bindings_of_the_second_release() {
    let space = package("main.rs");
    let assert_program_holds = || {
        let log = program(&space).succeeds().stdout;
        let (streams, calls) = log.split_once("held ").unwrap().1.split_once('\n').unwrap();
        let (own, other) = streams.split_once(' ').unwrap();
        let calls = Vec::from_iter(calls.lines());
        let event = calls[0].strip_prefix("record ").unwrap().strip_suffix(&format!(" on {own}")).unwrap();
        assert_eq!([calls[1], calls[3]], [format!("wait {other} for {event}"), format!("synchronise {other}")]);
        assert!(calls[2].starts_with(&format!("launch on {other}")), "{calls:?}");
    };
    assert_program_holds();
    space.replace("Cargo.toml", "sources =", "bindings = 'k/bindings-0.2.0'\nsources =");
    assert_program_holds();

    let unsound = "let held = Held::reading(&own, &x);\n\
                   own.memset_zeros(&mut held.raw())?;\n\
                   own.memcpy_dtoh(&Raw::<u8>::at(&own, 8), &mut [0; 8])?;";
    space.replace("src/main.rs", "let held = Held::reading(&own, &x);", unsound);
    space.cargo("build").fails().says(&["DevicePtrMut<_>` is not", "Raw<'_, f32, false>"]);
    space.replace("src/main.rs", "own.memset_zeros(&mut held.raw())?;", "");
    space.cargo("build").fails().says(&["call to unsafe function", "::at`"]);
}
