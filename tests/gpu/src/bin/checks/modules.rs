use crate::{Outcome, Skipped, Stream};
use cudarc::driver::{DevicePtrMut, LaunchConfig, PushKernelArg};
use gpu_tests::{host, linked, optimised, text, twin_8, twin_16, twin_32, twin_64};

crate::checks!(
    rdc_call_across_files,
    lto_call_across_files,
    static_library_with_rdc,
    twin_modules_run_their_own_kernels,
    ptx_module,
    cluster_launch_on_90a
);

fn rdc_call_across_files(stream: &Stream) -> Outcome {
    let k = linked::Kernels::load(stream.context())?;
    let mut values = stream.clone_htod(&[1f32, 2.0])?;
    k.factor()?.write(stream, &5.0)?;
    unsafe { k.call_across_files(stream, linked::Launch::new(1, 2), &mut values) }?;
    assert_eq!(stream.clone_dtoh(&values)?, [5.0, 10.0]);
    Ok(())
}

fn lto_call_across_files(stream: &Stream) -> Outcome {
    let k = optimised::Kernels::load(stream.context())?;
    let mut values = stream.clone_htod(&[1f32, 2.0])?;
    k.factor()?.write(stream, &7.0)?;
    unsafe { k.call_across_files(stream, optimised::Launch::new(1, 2), &mut values) }?;
    assert_eq!(stream.clone_dtoh(&values)?, [7.0, 14.0]);
    Ok(())
}

fn static_library_with_rdc(stream: &Stream) -> Outcome {
    let mut values = stream.clone_htod(&[1f32, 2.0])?;
    let (address, guard) = values.device_ptr_mut(stream);
    assert_eq!(unsafe { host::scale_on(stream.cu_stream(), address as *mut f32, 2) }, host::cudaError::cudaSuccess);
    drop(guard);
    assert_eq!((stream.clone_dtoh(&values)?, unsafe { host::threads_for(5000) }), (vec![3.0, 6.0], 1024));
    Ok(())
}

fn twin_modules_run_their_own_kernels(stream: &Stream) -> Outcome {
    let mut out = stream.alloc_zeros::<i32>(8)?;
    let (address, guard) = out.device_ptr_mut(stream);
    let at = |index| (address as *mut i32).wrapping_add(index);
    let errors = unsafe {
        [twin_8::tile_8(at(0)).0, twin_16::tile_16(at(2)).0, twin_32::tile_32(at(4)).0, twin_64::tile_64(at(6)).0]
    };
    drop(guard);
    assert_eq!((errors, stream.clone_dtoh(&out)?), ([0; 4], vec![8, 8, 16, 16, 32, 32, 64, 64]));
    Ok(())
}

fn ptx_module(stream: &Stream) -> Outcome {
    let function = stream.context().load_module(text::FIRST.into())?.load_function("look_up")?;
    let mut out = stream.clone_htod(&[9f32; 4])?;
    let config = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (4, 1, 1), shared_mem_bytes: 0 };
    unsafe { stream.launch_builder(&function).arg(&mut out).launch(config) }?;
    assert_eq!(stream.clone_dtoh(&out)?, [0.0; 4]);
    Ok(())
}

fn cluster_launch_on_90a(stream: &Stream) -> Outcome {
    if stream.context().compute_capability()? == (9, 0) {
        #[cfg(cudagen_hopper)]
        {
            use gpu_tests::hopper::{ErrorKind, Kernels, Launch};
            let k = Kernels::load(stream.context())?;
            let mut out = stream.alloc_zeros::<u32>(1)?;
            for size in [4, 16] {
                unsafe { k.cluster_size(stream, Launch::for_1d(1000, 128).cluster(size), &mut out) }?;
                assert_eq!(stream.clone_dtoh(&out)?, [size]);
            }
            let error = unsafe { k.cluster_size(stream, Launch::new(64, 128).cluster(64), &mut out) }.unwrap_err();
            println!("        {error}");
            assert_eq!(error.kind(), ErrorKind::Limit);
            return Ok(());
        }
    }
    Err(Skipped("it needs a GPU of compute capability 9.0, and code for it").into())
}
