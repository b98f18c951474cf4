use crate::{Outcome, Stream};
use cudarc::driver::CudaContext;
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use gpu_tests::features::{Kernels, Launch};

crate::checks!(a_graph_replays_typed_launches, a_capture_that_fails_names_the_fix);

const MODE: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;

/// Nothing is preloaded, so the capture also holds the first loads and the opt-in for shared memory.
fn a_graph_replays_typed_launches(_: &Stream) -> Outcome {
    let context = CudaContext::new(0)?;
    unsafe { context.disable_event_tracking() };
    let stream = context.new_stream()?;
    let k = Kernels::load(&context)?;
    let mut value = stream.alloc_zeros::<i32>(1)?;

    stream.begin_capture(MODE)?;
    unsafe { k.sum_through_shared(&stream, Launch::for_elements(1).shared_bytes(60_000), &mut value, 15_000) }?;
    unsafe { k.scale_i32_4(&stream, Launch::new(1, 1), &mut value) }?;
    let graph = stream.end_capture(CUgraphInstantiate_flags(0))?.ok_or("nothing was captured")?;

    for expected in [0, 60_000, 300_000] {
        assert_eq!(stream.clone_dtoh(&value)?, [expected]);
        graph.launch()?;
    }
    Ok(stream.synchronize()?)
}

fn a_capture_that_fails_names_the_fix(_: &Stream) -> Outcome {
    for is_preloaded in [false, true] {
        let context = CudaContext::new(0)?;
        let stream = context.new_stream()?;
        let k = Kernels::load(&context)?;
        let mut value = stream.alloc_zeros::<i32>(1)?;
        if is_preloaded {
            k.preload()?;
        }
        stream.begin_capture(MODE)?;
        let launched = unsafe { k.scale_i32_4(&stream, Launch::new(1, 1), &mut value) };
        // cudarc keeps an error for its next call, which would then not end the capture.
        let _ = context.check_err();
        let _ = stream.end_capture(CUgraphInstantiate_flags(0));
        let error = launched.unwrap_err().to_string();
        println!("        {error}");
        assert!(error.contains("disable_event_tracking") && !error.contains("rebuild"));
    }
    Ok(())
}
