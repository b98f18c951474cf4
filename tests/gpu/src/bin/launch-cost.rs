//! Times typed launches against untyped ones, and a stub against its function. A benchmark: it reports, and never fails on time.

use cudarc::driver::{CudaContext, CudaStream, DevicePtr, LaunchConfig, PushKernelArg, sys};
use gpu_tests::{bare, checked, features, lazy};
use std::hint::black_box;
use std::ptr::null_mut;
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
    })?;
    let addresses = [x.device_ptr(&stream).0, y.device_ptr(&stream).0];
    compare_with_bare_driver("the default stream", &stream, addresses)?;
    compare_with_bare_driver("another stream", &*context.new_stream()?, addresses)?;

    let [direct, through_stub] = [false, true]
        .map(|through_stub| (0..9).map(|_| unsafe { lazy::time_of_call(through_stub) }).fold(f64::MAX, f64::min));
    println!("a call through a stub: {through_stub:.2} ns, straight to the library: {direct:.2} ns");
    Ok(())
}

fn compare_with_bare_driver(which: &str, stream: &CudaStream, [mut x, mut y]: [u64; 2]) -> Outcome {
    let k = bare::Kernels::load()?;
    let handle = stream.cu_stream();
    let function = unsafe { k.function(handle.cast(), "add<float, 5>") }?.cast();
    let [from, to] = [x, y].map(|address| bare::Raw::<f32>::at(address).with_len(32));
    let mut n = 32;
    let mut arguments = [(&raw mut x).cast(), (&raw mut x).cast(), (&raw mut y).cast(), (&raw mut n).cast()];
    let config = bare::Launch::new(1, 32);
    compare(&format!("for the driver on {which}, generic with two requirements"), stream, |typed| {
        match typed {
            true => unsafe { k.add::<f32>(black_box(5))?.launch(handle.cast(), config, from, from, to, 32) }?,
            false => unsafe {
                sys::cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, handle, arguments.as_mut_ptr(), null_mut())
            }
            .result()?,
        }
        Ok(())
    })?;
    let function = unsafe { k.function(handle.cast(), "count_blocks") }?.cast();
    compare(&format!("for the driver on {which}"), stream, |typed| {
        match typed {
            true => unsafe { k.count_blocks(handle.cast(), config, bare::Raw::at(black_box(y))) }?,
            false => unsafe {
                sys::cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, handle, arguments[2..].as_mut_ptr(), null_mut())
            }
            .result()?,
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
