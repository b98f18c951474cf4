use cudarc::driver::CudaContext;
use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/cudagen/kernels.rs"));
}

fn main() -> ExitCode {
    if let Err(error) = run() {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run() -> Result<(), Box<dyn Error>> {
    // This fails unless there is a driver, a GPU, and code for that GPU.
    let ctx = kernels::usable_context(0)?;
    let n = 1_000_000;
    check_saxpy(&ctx, n)?;
    println!("saxpy on {}: all {n} results match the CPU", ctx.name()?);
    Ok(())
}

fn check_saxpy(ctx: &Arc<CudaContext>, n: usize) -> Result<(), Box<dyn Error>> {
    let stream = ctx.default_stream();
    let k = kernels::Kernels::load(ctx)?;

    let a = 2.0;
    let x: Vec<f32> = (0..n).map(|i| i as f32).collect();
    let y = vec![1.0f32; n];
    let x_gpu = stream.clone_htod(&x)?;
    let mut y_gpu = stream.clone_htod(&y)?;

    let launch = kernels::Launch::for_elements(n);
    // SAFETY: the kernel touches `n` elements of each buffer, which its `@requires` line checks.
    unsafe { k.saxpy(&stream, launch, a, &x_gpu, &mut y_gpu, n) }?;

    let result = stream.clone_dtoh(&y_gpu)?;
    if let Some(i) = (0..n).find(|&i| result[i] != a * x[i] + y[i]) {
        return Err(format!("the GPU and the CPU disagree on element {i}").into());
    }
    Ok(())
}

#[test]
fn saxpy_matches_the_cpu_where_the_last_block_is_not_full() -> Result<(), Box<dyn Error>> {
    // This test fails on a machine without a GPU. Mark it `#[ignore]` if your CI has none.
    let ctx = kernels::test_context().ok_or("there is no GPU")?;
    check_saxpy(&ctx, 1025)
}
