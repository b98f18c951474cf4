//! What the examples share: the generated kernels, opening the GPU, and comparing with the CPU.

use cudarc::driver::CudaStream;
use std::sync::Arc;

pub mod kernels {
    include!(concat!(env!("OUT_DIR"), "/cudagen/kernels.rs"));
}

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub fn open_gpu() -> Result<(Arc<CudaStream>, kernels::Kernels)> {
    let context = kernels::usable_context(0)?;
    Ok((context.default_stream(), kernels::Kernels::load(&context)?))
}

/// The GPU fuses multiplications with additions, so the last digits may differ.
pub fn compare(name: &str, gpu: &[f32], cpu: impl Fn(usize) -> f32) -> Result {
    let agrees = |i: &usize| (gpu[*i] - cpu(*i)).abs() <= 1e-4 * cpu(*i).abs().max(1.0);
    if let Some(i) = (0..gpu.len()).find(|i| !agrees(i)) {
        return Err(format!("{name}: element {i} is {} on the GPU and {} on the CPU", gpu[i], cpu(i)).into());
    }
    println!("{name}: all {} results match the CPU", gpu.len());
    Ok(())
}
