/// Stands in for cudarc's function of this name, which exists only where cudarc loads the driver at run time.
unsafe fn is_culib_present() -> bool {
    true
}

fn usable_context(tables: &'static Tables) -> Result<Arc<CudaContext>, String> {
    // SAFETY: looking for the driver runs only the driver's own initialisers.
    let has_driver = unsafe {
        use self::sys::*;
        is_culib_present()
    };
    if !has_driver {
        return Err("this machine has no NVIDIA driver".into());
    }
    let context = CudaContext::new(0).map_err(|cause| format!("there is no usable GPU: {}", in_words(cause)))?;
    let engine = Engine::new(&context, tables).map_err(|error| error.to_string())?;
    if engine.usable_architectures().is_empty() {
        return Err(format!("code for {} does not run on {}", tables.architectures.join(", "), engine.gpu().0));
    }
    Ok(context)
}

#[track_caller]
pub fn test_context(tables: &'static Tables) -> Option<Arc<CudaContext>> {
    use std::io::Write;
    let reason = match usable_context(tables) {
        Ok(context) => return Some(context),
        Err(reason) => reason,
    };
    let may_skip = std::env::var_os("CUDAGEN_REQUIRE_GPU").is_some_and(|value| value == "0");
    assert!(may_skip, "this test needs a GPU, but {}\nfix: run it on a GPU, or mark it `#[ignore]`", reason);
    // The test harness hides what `eprintln!` prints in a test that passes.
    let line = format!("SKIPPED {}: {}\n", std::thread::current().name().unwrap_or("a test"), reason);
    let _ = std::io::stderr().write_all(line.as_bytes());
    None
}
