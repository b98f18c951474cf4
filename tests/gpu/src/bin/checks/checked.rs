//! Generic fronts, `@requires`, pointers from buffers, and launch attributes. The module shares another's runtime.

use crate::{Outcome, Skipped, Stream};
use cudarc::driver::CudaContext;
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use gpu_tests::checked::{Filled, Kernels, Operands};
use gpu_tests::features::{Error, ErrorKind, Held, Launch, Nullable, Timer};

crate::checks!(
    a_short_view_and_a_wrong_block_are_refused,
    options_and_fields_take_buffers,
    filled_structs_keep_their_own_lengths,
    a_resident_grid_can_be_cooperative,
    a_resident_grid_has_whole_clusters,
    a_graph_holds_programmatic_launches,
    attributes_reach_the_driver,
);

fn assert_refused(launched: Result<(), Error>, numbers: &str) {
    let error = launched.unwrap_err();
    println!("        {error}");
    assert!(error.kind() == ErrorKind::Requirement && error.to_string().contains(numbers));
}

fn a_short_view_and_a_wrong_block_are_refused(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let mut arena = stream.alloc_zeros::<f32>(2000)?;
    let fill = k.fill::<f32>(256)?;
    let all = Launch::for_elements(2000);
    assert_refused(
        unsafe { fill.launch(stream, all, &mut arena.slice_mut(..1000), 1.0, 2000) },
        "len(out) = 1000, n = 2000",
    );
    assert_refused(unsafe { fill.launch(stream, all.block(128), &mut arena, 1.0, 2000) }, "block.x = 128, BLOCK = 256");
    assert_eq!(stream.clone_dtoh(&arena)?, [0.0; 2000]);
    unsafe { fill.launch(stream, all, &mut arena, 1.0, 2000) }?;
    assert_eq!(stream.clone_dtoh(&arena)?, [1.0; 2000]);
    assert_eq!(k.function("fill<float, 256>")?.cu_function(), fill.function()?.cu_function());
    Ok(())
}

fn options_and_fields_take_buffers(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let launch = Launch::new(1, 32);
    let a = stream.clone_htod(&[1.0f32, 2.0, 3.0])?;
    let mut out = stream.alloc_zeros::<f32>(3)?;
    for (b, expected) in [(None, [6.0, 7.0, 8.0]), (Some(&a), [2.0, 4.0, 6.0])] {
        unsafe { k.add::<f32>(5)?.launch(stream, launch, &a, &Nullable::new(stream, b), &mut out, 3) }?;
        assert_eq!(stream.clone_dtoh(&out)?, expected);
    }
    {
        let both = Held::writing(stream, &mut out);
        assert_refused(
            unsafe { k.add::<f32>(5)?.launch(stream, launch, &both.raw(), &a, &mut both.raw(), 4) },
            "len(a) = 3",
        );
    }
    for n in [4, 3] {
        let operands = Filled::new(stream, Operands { n, ..Default::default() }).in_(0, &a).in_(1, &a).out(&mut out);
        match unsafe { k.multiply(stream, launch, *operands) } {
            launched if n == 4 => assert_refused(launched, "len(p.out) = 3, p.n = 4"),
            launched => launched?,
        }
    }
    assert_eq!(stream.clone_dtoh(&out)?, [1.0, 4.0, 9.0]);
    Ok(())
}

fn filled_structs_keep_their_own_lengths(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let launch = Launch::new(1, 32);
    let a = stream.clone_htod(&[1.0f32, 2.0, 3.0])?;
    let mut out = unsafe { stream.context().alloc_unified::<f32>(3, true) }?;
    let start = || Filled::new(stream, Operands { n: 3, ..Default::default() }).in_(0, &a).in_(1, &a);
    {
        let mut head = out.slice_mut(..2);
        let short = start().out(&mut head);
        assert_refused(unsafe { k.multiply(stream, launch, *short) }, "len(p.out) = 2, p.n = 3");
    }
    let outlived = *start().out(&mut out);
    let whole = start().out(&mut out);
    let copies = [outlived, *whole];
    let launch_both = || copies.map(|operands| unsafe { k.multiply(stream, launch, operands) });
    let [refused, launched] = std::thread::scope(|scope| scope.spawn(launch_both).join().unwrap());
    assert_refused(refused, "`Filled` that has been dropped");
    launched?;
    drop(whole);
    assert_eq!(out.as_slice()?, [1.0, 4.0, 9.0]);
    Ok(())
}

fn a_resident_grid_can_be_cooperative(stream: &Stream) -> Outcome {
    let k = Kernels::load(stream.context())?;
    let n = 1 << 20;
    let mut scratch = stream.alloc_zeros::<i32>(n)?;
    let mut out = stream.alloc_zeros::<i32>(n)?;
    let too_many =
        unsafe { k.reverse(stream, Launch::for_elements(n).cooperative(), &mut scratch, &mut out, n as i32) };
    assert!(too_many.unwrap_err().to_string().contains("Launch::resident()"));
    for launch in [Launch::resident(), Launch::resident().block(64).shared_bytes(60_000).priority(-1)] {
        stream.memset_zeros(&mut scratch)?;
        unsafe { k.reverse(stream, launch.cooperative(), &mut scratch, &mut out, n as i32) }?;
        assert!(stream.clone_dtoh(&out)?.into_iter().eq((0..n as i32).rev()));
    }
    Ok(())
}

fn a_resident_grid_has_whole_clusters(stream: &Stream) -> Outcome {
    if stream.context().compute_capability()?.0 < 9 {
        return Err(Skipped("clusters need compute capability 9.0").into());
    }
    let k = Kernels::load(stream.context())?;
    let mut count = stream.alloc_zeros::<u32>(1)?;
    unsafe { k.count_blocks(stream, Launch::resident().cluster(4).cooperative(), &mut count) }?;
    let blocks = stream.clone_dtoh(&count)?[0];
    assert!(blocks > 4 && blocks % 4 == 0, "{blocks}");
    Ok(())
}

fn a_graph_holds_programmatic_launches(_: &Stream) -> Outcome {
    const STEPS: u32 = 200;
    let context = CudaContext::new(0)?;
    unsafe { context.disable_event_tracking() };
    let stream = context.new_stream()?;
    let k = Kernels::load(&context)?;
    for launch in [Launch::new(1, 1), Launch::new(1, 1).programmatic()] {
        let mut value = stream.alloc_zeros::<u32>(1)?;
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
        for _ in 0..STEPS {
            unsafe { k.step(&stream, launch, &mut value) }?;
        }
        let graph = stream.end_capture(CUgraphInstantiate_flags(0))?.ok_or("nothing was captured")?;
        graph.launch()?;
        assert_eq!(
            stream.clone_dtoh(&value)?,
            [(0..STEPS).fold(0u32, |value, _| value.wrapping_mul(3).wrapping_add(1))]
        );
        println!("        {:?} for each kernel", Timer::new(&stream).median(|| Ok(graph.launch()?))? / STEPS);
    }
    Ok(())
}

fn attributes_reach_the_driver(stream: &Stream) -> Outcome {
    const COOPERATIVE: u32 = 2;
    let k = Kernels::load(stream.context())?;
    let mut count = stream.alloc_zeros::<u32>(1)?;
    let launch = |blocks: u32| Launch::new(blocks, 32).attribute(COOPERATIVE, &1i32.to_ne_bytes());
    assert_eq!(unsafe { k.count_blocks(stream, launch(1 << 20), &mut count) }.unwrap_err().kind(), ErrorKind::Limit);
    unsafe { k.count_blocks(stream, launch(3), &mut count) }?;
    assert_eq!(stream.clone_dtoh(&count)?, [3]);
    Ok(())
}
