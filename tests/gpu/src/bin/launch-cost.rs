//! Times a typed launch against cudarc's untyped one. A benchmark: it reports, and never fails on time.

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use gpu_tests::features::Kernels;
use std::time::Instant;

/// Few enough to fit the driver's queue, so that the time is the host's and not the GPU's.
const LAUNCHES: u32 = 500;
const ROUNDS: usize = 401;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = CudaContext::new(0)?;
    let (stream, k) = (context.default_stream(), Kernels::load(&context)?);
    let (x, mut y) = (stream.alloc_zeros::<f32>(32)?, stream.alloc_zeros::<f32>(32)?);
    let (function, config) =
        (k.function("add")?, LaunchConfig { grid_dim: (1, 1, 1), block_dim: (32, 1, 1), shared_mem_bytes: 0 });

    let mut times = [Vec::new(), Vec::new()];
    for round in 0..2 * ROUNDS {
        // Untyped, typed, typed, untyped, so that neither always goes first.
        let typed = matches!(round % 4, 1 | 2);
        stream.synchronize()?;
        let start = Instant::now();
        for _ in 0..LAUNCHES {
            if typed {
                unsafe { k.add(&stream, config, &x, &x, &mut y) }?;
            } else {
                unsafe { stream.launch_builder(&function).arg(&x).arg(&x).arg(&mut y).launch(config) }?;
            }
        }
        times[usize::from(typed)].push(start.elapsed() / LAUNCHES);
    }
    let [untyped, typed] = times.map(|mut times| {
        times.sort();
        times[times.len() / 2]
    });
    println!("typed {typed:?}, untyped {untyped:?}, ratio {:.3}", typed.as_secs_f64() / untyped.as_secs_f64());
    Ok(())
}
