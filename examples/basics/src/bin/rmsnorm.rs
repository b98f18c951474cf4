use basics::kernels::{Launch, Nullable, Timer};
use cudarc::driver::{CudaStream, DeviceRepr, ValidAsZeroBits};
use half::{bf16, f16};
use std::sync::Arc;

mod norm {
    include!(concat!(env!("OUT_DIR"), "/cudagen/norm.rs"));
}

const ROWS: i32 = 4096;
const COLS: i32 = 2048;

fn main() -> basics::Result {
    let (stream, _) = basics::open_gpu()?;
    let k = norm::Kernels::load(stream.context())?;
    normalise::<f32>(&k, &stream, |value| value, 1e-5)?;
    normalise(&k, &stream, f16::from_f32, 2e-3)?;
    normalise(&k, &stream, bf16::from_f32, 2e-2)
}

fn normalise<E>(k: &norm::Kernels, stream: &Arc<CudaStream>, convert: fn(f32) -> E, tolerance: f32) -> basics::Result
where
    E: norm::rmsnorm::T + DeviceRepr + ValidAsZeroBits + Copy + Into<f32>,
{
    let x: Vec<E> = (0..ROWS * COLS).map(|i| convert((i % 97 - 40) as f32 / 16.0)).collect();
    let bias: Vec<E> = (0..COLS).map(|i| convert((i % 3) as f32)).collect();
    let x_gpu = stream.clone_htod(&x)?;
    let mut y_gpu = stream.alloc_zeros::<E>(x.len())?;
    let bias_gpu = Some(stream.clone_htod(&bias)?);

    let mut run = |block: i32| {
        let launch = Launch::new(ROWS as u32, block as u32);
        let bias = Nullable::new(stream, bias_gpu.as_ref());
        // SAFETY: the kernel's `@requires` lines cover every access, and each launch checks them.
        unsafe { k.rmsnorm::<E>(block)?.launch(stream, launch, &mut y_gpu, &x_gpu, &bias, ROWS, COLS) }
    };
    let (block, time) = Timer::new(stream).fastest(norm::rmsnorm::BLOCK, &mut run)?;
    run(block)?;

    let y = stream.clone_dtoh(&y_gpu)?;
    let name = std::any::type_name::<E>();
    for (row, (x, y)) in x.chunks(COLS as usize).zip(y.chunks(COLS as usize)).enumerate() {
        let mean = x.iter().map(|value| (*value).into().powi(2)).sum::<f32>() / COLS as f32;
        let expected = |i: usize| x[i].into() / (mean + norm::EPSILON).sqrt() + bias[i].into();
        if let Some(i) = (0..x.len()).find(|i| (y[*i].into() - expected(*i)).abs() > tolerance) {
            return Err(
                format!("{name}: row {row} has {} on the GPU and {} on the CPU", y[i].into(), expected(i)).into()
            );
        }
    }
    println!("rmsnorm of {name}: all results match the CPU; blocks of {block} are fastest, with {time:.1?}");
    Ok(())
}
