//! Launchers for the bare driver, and libraries that load at their first use.

use crate::{Outcome, Stream};
use cudarc::driver::{CudaContext, CudaSlice, DevicePtr, result, sys};
use gpu_tests::bare::{self, ErrorKind, Filled, Kernels, Launch, Raw};
use gpu_tests::lazy;

crate::checks!(
    raw_launches_are_checked_and_right,
    each_context_has_its_own_variables_and_the_current_one_stays,
    a_graph_captures_a_raw_launch,
    cublas_and_the_driver_load_lazily,
);

fn raw<T>(buffer: &CudaSlice<T>) -> Raw<T> {
    Raw::at(buffer.device_ptr(buffer.stream()).0).with_len(buffer.len())
}

fn raw_launches_are_checked_and_right(stream: &Stream) -> Outcome {
    let k = Kernels::load()?;
    let handle = stream.cu_stream().cast();
    let [a, out] = [stream.alloc_zeros::<f32>(1000)?, stream.alloc_zeros(1000)?];
    let [scratch, reversed] = [stream.alloc_zeros::<i32>(5000)?, stream.alloc_zeros(5000)?];
    let operands =
        Filled::new(bare::Operands { n: 32, ..Default::default() }).in_(0, raw(&a)).in_(1, raw(&a)).out(raw(&out));
    unsafe {
        k.preload(handle)?;
        let fill = k.fill::<f32>(256)?;
        fill.launch(handle, Launch::for_elements(1000), raw(&a), 3.0, 1000)?;
        let refused = fill.launch(handle, Launch::for_elements(1001), raw(&a), 4.0, 1001);
        assert_eq!(refused.map_err(|error| error.kind()), Err(ErrorKind::Requirement));
        k.multiply(handle, Launch::new(1, 32).shared_bytes(60_000).priority(-1), *operands)?;
        k.reverse(handle, Launch::resident().cooperative(), raw(&scratch), raw(&reversed), 5000)?;
        let time =
            bare::Timer::new(handle).median(|| fill.launch(handle, Launch::for_elements(1000), raw(&a), 3.0, 1000))?;
        assert!(!time.is_zero());
    }
    assert_eq!(stream.clone_dtoh(&out)?[31..33], [9.0, 0.0]);
    assert!(stream.clone_dtoh(&reversed)?.into_iter().eq((0..5000).rev()));
    Ok(())
}

fn each_context_has_its_own_variables_and_the_current_one_stays(stream: &Stream) -> Outcome {
    let k = Kernels::load()?;
    let other = CudaContext::new_non_primary(0, 0)?.new_stream()?;
    let outs = [stream.alloc_zeros::<i32>(1)?, other.alloc_zeros(1)?];
    let pointers = [raw(&outs[0]), raw(&outs[1])];
    stream.context().bind_to_thread()?;
    unsafe {
        k.offset()?.write(other.cu_stream().cast(), &100)?;
        for _ in 0..2 {
            k.count_launch(other.cu_stream().cast(), Launch::new(1, 1), pointers[1])?;
        }
        assert_eq!(result::ctx::get_current()?, Some(stream.context().cu_ctx()));
        let on_new_thread = || {
            k.count_launch(std::ptr::null_mut(), Launch::new(1, 1), pointers[0]).map(|()| result::ctx::get_current())
        };
        let current =
            std::thread::scope(|scope| scope.spawn(|| on_new_thread().map(|current| current == Ok(None))).join());
        assert!(current.is_ok_and(|is_none| is_none.is_ok_and(|is_none| is_none)));
        assert_eq!(k.launches()?.read(other.cu_stream().cast())?, 2);
    }
    assert_eq!([stream.clone_dtoh(&outs[0])?, other.clone_dtoh(&outs[1])?], [[2], [102]]);
    // The kernels outlive one of their contexts.
    drop((outs, other));
    drop(k);
    Ok(stream.context().bind_to_thread()?)
}

fn a_graph_captures_a_raw_launch(stream: &Stream) -> Outcome {
    let k = Kernels::load()?;
    let stream = stream.context().new_stream()?;
    let out = stream.alloc_zeros::<i32>(1)?;
    let pointer = raw(&out);
    stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    unsafe { k.count_launch(stream.cu_stream().cast(), Launch::for_1d(1, 1), pointer) }?;
    let graph = stream.end_capture(sys::CUgraphInstantiate_flags(0))?.ok_or("nothing was captured")?;
    (0..3).try_for_each(|_| graph.launch())?;
    assert_eq!(stream.clone_dtoh(&out)?, [4]);
    Ok(())
}

fn cublas_and_the_driver_load_lazily(stream: &Stream) -> Outcome {
    let is_loaded = || std::fs::read_to_string("/proc/self/maps").is_ok_and(|maps| maps.contains("libcublas"));
    assert!(!is_loaded());
    assert_eq!(lazy::usable_context(0)?, stream.context().cu_ctx().cast());
    assert!(is_loaded());
    let values = stream.clone_htod(&[3.0f32, 4.0])?;
    assert_eq!(unsafe { lazy::squared_length(values.device_ptr(stream).0, 2) }, 25.0);
    Ok(())
}
