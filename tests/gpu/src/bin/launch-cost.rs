//! Times typed launches against cudarc's untyped ones. A benchmark: it reports, and never fails on time.

use cudarc::driver::{CudaContext, CudaStream, LaunchConfig, PushKernelArg};
use gpu_tests::{checked, features};
use std::hint::black_box;
use std::time::Instant;

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Few enough to fit the driver's queue, so that the time is the host's and not the GPU's.
const LAUNCHES: u32 = 500;
const ROUNDS: usize = 401;

fn main() -> Outcome {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let k = features::Kernels::load(&context)?;
    let checked = checked::Kernels::load(&context)?;
    let x = stream.alloc_zeros::<f32>(32)?;
    let mut y = stream.alloc_zeros::<f32>(32)?;
    let config = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (32, 1, 1), shared_mem_bytes: 0 };

    let function = k.function("add")?;
    compare("typed", &stream, |typed| {
        match typed {
            true => unsafe { k.add(&stream, config, &x, &x, &mut y) }?,
            false => drop(unsafe { stream.launch_builder(&function).arg(&x).arg(&x).arg(&mut y).launch(config) }?),
        }
        Ok(())
    })?;

    let function = checked.function("add<float, 5>")?;
    compare("generic with two requirements", &stream, |typed| {
        match typed {
            true => unsafe { checked.add::<f32>(black_box(5))?.launch(&stream, config, &x, &x, &mut y, 32) }?,
            false => {
                drop(unsafe { stream.launch_builder(&function).arg(&x).arg(&x).arg(&mut y).arg(&32).launch(config) }?)
            }
        }
        Ok(())
    })
}

/// `launch` is told whether to make the typed launch or the untyped one.
fn compare(name: &str, stream: &CudaStream, mut launch: impl FnMut(bool) -> Outcome) -> Outcome {
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..2 * ROUNDS {
        // Untyped, typed, typed, untyped, so that neither always goes first.
        let typed = matches!(round % 4, 1 | 2);
        stream.synchronize()?;
        let start = Instant::now();
        for _ in 0..LAUNCHES {
            launch(typed)?;
        }
        times[usize::from(typed)].push(start.elapsed() / LAUNCHES);
    }
    let [untyped, typed] = times.map(|mut times| {
        times.sort();
        times[times.len() / 2]
    });
    println!("{name}: {typed:?}, untyped: {untyped:?}, ratio {:.3}", typed.as_secs_f64() / untyped.as_secs_f64());
    Ok(())
}
