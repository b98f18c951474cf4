use std::ffi::CStr;
use std::process::ExitCode;

mod ops {
    include!(concat!(env!("OUT_DIR"), "/cudagen/ops.rs"));
}

fn main() -> ExitCode {
    // This fails unless there is a driver, a GPU, and code for that GPU.
    if let Err(error) = ops::usable_context(0) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    let a = 2.0;
    let n = 1_000_000;
    let x: Vec<f32> = (0..n).map(|i| i as f32).collect();
    let mut y = vec![1.0f32; n];

    // SAFETY: both arrays hold `n` elements.
    let status = unsafe { ops::saxpy(a, x.as_ptr(), y.as_mut_ptr(), n) };
    if status != ops::cudaError::cudaSuccess {
        // SAFETY: `explain` gives a string that is never freed.
        let words = unsafe { CStr::from_ptr(ops::explain(status)) };
        eprintln!("error: {}", words.to_string_lossy());
        return ExitCode::FAILURE;
    }
    if let Some(i) = (0..n).find(|&i| y[i] != a * x[i] + 1.0) {
        eprintln!("error: the GPU and the CPU disagree on element {i}");
        return ExitCode::FAILURE;
    }
    println!("saxpy on the GPU: all {n} results match the CPU");
    ExitCode::SUCCESS
}
