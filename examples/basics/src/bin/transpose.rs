use basics::kernels::Launch;
use cudarc::driver::{CudaSlice, CudaStream};
use std::sync::Arc;
use std::time::Instant;

/// Large enough that the matrix does not fit in the GPU's cache.
const N: usize = 8192;
const ROUNDS: u32 = 20;

/// Gigabytes read and written each second.
fn rate(stream: &Arc<CudaStream>, mut work: impl FnMut() -> basics::Result) -> basics::Result<f64> {
    // The first launch also loads the code.
    work()?;
    stream.synchronize()?;
    let start = Instant::now();
    (0..ROUNDS).try_for_each(|_| work())?;
    // A launch returns at once; only this waits for the GPU.
    stream.synchronize()?;
    Ok((2 * N * N * size_of::<f32>()) as f64 * f64::from(ROUNDS) / start.elapsed().as_secs_f64() / 1e9)
}

fn main() -> basics::Result {
    let (stream, k) = basics::open_gpu()?;
    let matrix: Vec<f32> = (0..N * N).map(|i| (i % 1009) as f32).collect();
    let input = stream.clone_htod(&matrix)?;
    let mut out: CudaSlice<f32> = stream.alloc_zeros(N * N)?;
    let launch = Launch::new((N as u32 / 32, N as u32 / 32), (32, 8));

    // A transpose moves as many bytes as a copy, so a copy is the best that it could do.
    let copy = rate(&stream, || Ok(stream.memcpy_dtod(&input, &mut out)?))?;
    println!("copy: {copy:.0} GB/s");
    for name in ["naive", "tiled"] {
        stream.memset_zeros(&mut out)?;
        let speed = rate(&stream, || match name {
            "naive" => Ok(unsafe { k.transpose_naive(&stream, launch, &input, &mut out, N) }?),
            _ => Ok(unsafe { k.transpose_tiled(&stream, launch, &input, &mut out, N) }?),
        })?;
        println!("{name}: {speed:.0} GB/s, {:.0}% of the copy rate", 100.0 * speed / copy);
        basics::compare(name, &stream.clone_dtoh(&out)?, |i| matrix[i % N * N + i / N])?;
    }
    Ok(())
}
