#[track_caller]
pub fn test_context(tables: &'static Tables) -> Option<Context> {
    use std::io::Write;
    let error = match usable_context(tables, 0) {
        Ok(context) => return Some(context),
        Err(error) => error.to_string(),
    };
    let reason = error.lines().next().unwrap_or_default();
    let may_skip = std::env::var_os("CUDAGEN_REQUIRE_GPU").is_some_and(|value| value == "0");
    assert!(may_skip, "this test needs a GPU, but {}\nfix: run it on a GPU, or mark it `#[ignore]`", reason);
    // The test harness hides what `eprintln!` prints in a test that passes.
    let line = format!("SKIPPED {}: {}\n", std::thread::current().name().unwrap_or("a test"), reason);
    let _ = std::io::stderr().write_all(line.as_bytes());
    None
}
