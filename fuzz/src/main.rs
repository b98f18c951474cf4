#![no_main]
#![allow(clippy::disallowed_methods)]

use std::sync::LazyLock;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| cudagen::fuzzing::parse(&PARSER, bytes));
