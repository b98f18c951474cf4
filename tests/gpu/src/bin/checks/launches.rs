use crate::{Outcome, Skipped, Stream};
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg, result::ctx, sys};
use gpu_tests::features::{Error, ErrorKind, Held, Kernels, Launch, Nullable};

crate::checks!(
    blocks_for_elements,
    shared_memory_above_48_kib,
    a_raised_limit_stays_raised,
    preload_loads_every_kernel,
    limits_are_named,
    cooperative_launch,
    streams_are_ordered,
    other_threads_and_contexts,
    the_host_waits_for_unified_memory,
    the_callers_context_stays,
);

fn blocks_for_elements(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    for (launch, (width, height, depth)) in [
        (Launch::for_elements(100_003), (100_003, 1, 1)),
        (Launch::for_1d(1001, 64), (1001, 1, 1)),
        (Launch::for_2d((33, 17), (16, 8)), (33, 17, 1)),
        (Launch::for_3d((9, 10, 11), (4, 4, 4)), (9, 10, 11)),
        (LaunchConfig::for_num_elems(5000).into(), (5000, 1, 1)),
    ] {
        let mut out = stream.alloc_zeros::<u32>(width * height * depth)?;
        unsafe { k.number(stream, launch, &mut out, width, height, depth) }?;
        assert!(stream.clone_dtoh(&out)?.into_iter().eq(0..out.len() as u32), "{launch:?}");
    }
    assert_eq!(k.best_block_size("bounded", 0)?, 128);
    Ok(())
}

fn shared_memory_above_48_kib(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let slots = 15_000;
    let mut out = stream.alloc_zeros::<i32>(1)?;
    unsafe { k.sum_through_shared(stream, Launch::new(1, 256).shared_bytes(4 * slots), &mut out, slots as i32) }?;
    assert_eq!(stream.clone_dtoh(&out)?, [slots as i32]);
    Ok(())
}

fn a_raised_limit_stays_raised(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let mut out = stream.alloc_zeros::<i32>(1)?;
    let function = k.function("sum_through_shared")?;
    function.set_attribute(sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 64_000)?;
    unsafe { k.sum_through_shared(stream, Launch::new(1, 256).shared_bytes(52_000), &mut out, 13_000) }?;
    let config = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 64_000 };
    unsafe { stream.launch_builder(&function).arg(&mut out).arg(&16_000).launch(config) }?;
    assert_eq!(stream.clone_dtoh(&out)?, [29_000]);
    Ok(())
}

fn preload_loads_every_kernel(stream: &Stream) -> Outcome {
    // These are from CUDA 12.4, and the cudarc feature of this package declares only those of 12.0.
    type Count = unsafe extern "C" fn(*mut u32, sys::CUmodule) -> i32;
    type List = unsafe extern "C" fn(*mut sys::CUfunction, u32, sys::CUmodule) -> i32;
    type IsLoaded = unsafe extern "C" fn(*mut i32, sys::CUfunction) -> i32;
    let driver = unsafe { sys::culib() };
    let count = unsafe { driver.get::<Count>(b"cuModuleGetFunctionCount") }
        .map_err(|_| Skipped("it needs a driver for CUDA 12.4"))?;
    let list = unsafe { driver.get::<List>(b"cuModuleEnumerateFunctions") }?;
    let is_loaded = unsafe { driver.get::<IsLoaded>(b"cuFuncIsLoaded") }?;

    let k = Kernels::load(stream.context())?;
    let mut module = std::ptr::null_mut();
    let mut length = 0;
    unsafe { sys::cuFuncGetModule(&mut module, k.function("bounded")?.cu_function()) }.result()?;
    assert_eq!(unsafe { count(&mut length, module) }, 0);
    let mut functions = vec![std::ptr::null_mut(); length as usize];
    assert_eq!(unsafe { list(functions.as_mut_ptr(), length, module) }, 0);
    let loaded = |function: &&sys::CUfunction| {
        let mut state = 0;
        assert_eq!(unsafe { is_loaded(&mut state, **function) }, 0);
        state == 1
    };
    println!("        {} of {length} kernels were loaded before", functions.iter().filter(loaded).count());
    k.preload()?;
    assert!(length > 1 && functions.iter().filter(loaded).count() == functions.len());
    Ok(())
}

fn assert_limit(result: Result<(), Error>, words: &str) {
    let error = result.unwrap_err();
    println!("        {error}");
    assert!(error.kind() == ErrorKind::Limit && error.to_string().contains(words));
}

fn limits_are_named(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let mut out = stream.alloc_zeros::<u32>(2)?;
    assert_limit(unsafe { k.bounded(stream, Launch::new(1, 256)) }, "__launch_bounds__ allow 128");
    for (launch, words) in [
        (Launch::new(1, (64, 32)), "this GPU allows 1024"),
        (Launch::new((1, 70_000), 1), "1 to 65535 blocks"),
        (Launch::new(1, 1).shared_bytes(1 << 20), "shared memory, and this GPU allows"),
        (Launch::new(1 << 20, 256).cooperative(), "at once"),
    ] {
        assert_limit(unsafe { k.count_after_grid_sync(stream, launch, &mut out) }, words);
    }
    Ok(())
}

fn cooperative_launch(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let mut out = stream.clone_htod(&[0, u32::MAX])?;
    unsafe { k.count_after_grid_sync(stream, Launch::new(16, 64).cooperative(), &mut out) }?;
    assert_eq!(stream.clone_dtoh(&out)?, [1024, 1024]);
    Ok(())
}

fn streams_are_ordered(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let one = Launch::new(1, 1);
    let first = stream.context().new_stream()?;
    let second = stream.context().new_stream()?;
    let mut value = first.alloc_zeros::<i32>(1)?;
    // Loading waits for the whole GPU, and would hide a missing wait.
    unsafe { k.scale_i32_4(&second, one, &mut value) }?;
    unsafe { k.slowly_write(&first, one, &mut value, 100_000_000) }?;
    unsafe { k.scale_i32_4(&second, one, &mut value) }?;
    assert_eq!(second.clone_dtoh(&value)?, [28]);
    Ok(())
}

fn other_threads_and_contexts(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let results = std::thread::scope(|scope| {
        let threads = [0; 4].map(|_| scope.spawn(|| unsafe { k.bounded(stream, Launch::new(1, 1)) }));
        threads.map(|thread| thread.join().unwrap())
    });
    results.into_iter().collect::<Result<(), _>>()?;
    let foreign = CudaContext::new_non_primary(0, 0)?.default_stream();
    assert_eq!(unsafe { k.bounded(&foreign, Launch::new(1, 1)) }.unwrap_err().kind(), ErrorKind::WrongContext);
    Ok(())
}

fn the_host_waits_for_unified_memory(_: &Stream) -> Outcome {
    const CYCLES: i64 = 100_000_000;
    // A context with one stream is the case in which cudarc's guards record nothing.
    let context = CudaContext::new(0)?;
    let stream = &context.default_stream();
    let k = Kernels::load(&context)?;
    let one = Launch::new(1, 1);
    let mut value = unsafe { context.alloc_unified::<i32>(1, true) }?;
    for form in ["slice", "view", "nullable", "held"] {
        value.as_mut_slice()?[0] = 0;
        match form {
            "slice" => unsafe { k.slowly_write(stream, one, &mut value, CYCLES) },
            "view" => unsafe { k.slowly_write(stream, one, &mut value.slice_mut(..), CYCLES) },
            "nullable" => unsafe { k.slowly_write(stream, one, &mut Nullable::new(stream, Some(&mut value)), CYCLES) },
            _ => unsafe { k.slowly_write(stream, one, &mut Held::writing(stream, &mut value).raw(), CYCLES) },
        }?;
        assert_eq!(value.as_slice()?, [7], "{form}");
    }
    Ok(())
}

fn the_callers_context_stays(stream: &Stream) -> Outcome {
    let own = stream.context().new_stream()?;
    let mut value = own.clone_htod(&[2])?;
    let foreign = CudaContext::new_non_primary(0, 0)?;
    for callers in [Some(foreign.cu_ctx()), None] {
        // A null context only pops the thread's stack, onto which the foreign one was pushed.
        while ctx::get_current()? != callers {
            unsafe { ctx::set_current(callers.unwrap_or(std::ptr::null_mut())) }?;
        }
        let k = Kernels::load(stream.context())?;
        unsafe { k.scale_i32_4(&own, Launch::new(1, 1), &mut value) }?;
        k.first_bias()?.write(&own, &1)?;
        drop(k);
        assert_eq!(ctx::get_current()?, callers);
    }
    assert_eq!(own.clone_dtoh(&value)?, [32]);
    Ok(())
}
