//! What only GPUs of compute capability 9.0 and later have.

use crate::{Outcome, Skipped, Stream};
use cudarc::driver::{CudaSlice, DevicePtr, sys};
use gpu_tests::attributes::{Error, ErrorKind, Kernels, Launch};
use gpu_tests::tensor_map;

crate::checks!(cluster_dims_shape_the_grid, block_size_shapes_the_grid, conflicts_are_named, cudarcs_tensor_map);

type Launcher = unsafe fn(&Kernels, &Stream, Launch, &mut CudaSlice<u32>) -> Result<(), Error>;

macro_rules! launcher {
    ($name:ident) => {
        |k: &Kernels, stream: &Stream, launch: Launch, out: &mut CudaSlice<u32>| unsafe { k.$name(stream, launch, out) }
    };
}

fn load(stream: &Stream) -> Result<Kernels, Box<dyn std::error::Error>> {
    if stream.context().compute_capability()?.0 < 9 {
        return Err(Skipped("this GPU is older than Hopper").into());
    }
    Ok(Kernels::load(stream.context())?)
}

/// Each case expects the grid's width, the block's width, the blocks in a cluster, and the threads that ran.
fn assert_shapes(stream: &Stream, cases: &[(Launcher, Launch, [u32; 4])]) -> Outcome {
    let k = load(stream)?;
    let mut wrong = Vec::new();
    for (launcher, launch, expected) in cases {
        let mut out = stream.alloc_zeros::<u32>(4)?;
        let launched = unsafe { launcher(&k, stream, *launch, &mut out) };
        let seen = stream.clone_dtoh(&out)?;
        if seen != expected {
            wrong.push(format!("{launch:?} gave {launched:?} and {seen:?}, not {expected:?}"));
        }
    }
    if wrong.is_empty() { Ok(()) } else { Err(wrong.join("\n").into()) }
}

fn cluster_dims_shape_the_grid(stream: &Stream) -> Outcome {
    let best = load(stream)?.best_block_size("sixteens", 0)?;
    assert_shapes(
        stream,
        &[
            (launcher!(pairs), Launch::for_1d(384, 128), [4, 128, 2, 512]),
            (launcher!(pairs), Launch::for_1d(512, 128), [4, 128, 2, 512]),
            (launcher!(pairs), Launch::for_1d(384, 128).cluster(2), [4, 128, 2, 512]),
            (launcher!(pairs), Launch::for_1d(384, 128).cooperative(), [4, 128, 2, 512]),
            (launcher!(pairs), Launch::new(6, 32), [6, 32, 2, 192]),
            (launcher!(squares), Launch::for_2d((17, 3), (8, 4)), [4, 8, 4, 256]),
            (launcher!(sixteens), Launch::for_1d(33, 32), [16, 32, 16, 512]),
            (launcher!(sixteens), Launch::for_elements(1), [16, best, 16, 16 * best]),
            (launcher!(any_cluster), Launch::for_1d(33, 32).cluster(4), [4, 32, 4, 128]),
        ],
    )
}

fn block_size_shapes_the_grid(stream: &Stream) -> Outcome {
    assert_eq!(load(stream)?.best_block_size("sized", 0)?, 96);
    assert_shapes(
        stream,
        &[
            (launcher!(sized), Launch::for_elements(1000), [11, 96, 1, 1056]),
            (launcher!(sized), Launch::for_1d(97, 96), [2, 96, 1, 192]),
            (launcher!(sized), Launch::new(3, 1), [3, 96, 1, 288]),
            (launcher!(sized_pairs), Launch::for_2d((65, 2), (32, 2)), [4, 32, 2, 256]),
            (launcher!(sized_pairs), Launch::for_elements(129).cluster(2), [6, 32, 2, 384]),
            (launcher!(sized_pairs), Launch::new(3, 1), [6, 32, 2, 384]),
            (launcher!(sized_sixteens), Launch::for_elements(513), [32, 32, 16, 1024]),
        ],
    )
}

fn conflicts_are_named(stream: &Stream) -> Outcome {
    let k = load(stream)?;
    let mut out = stream.alloc_zeros::<u32>(4)?;
    let cases: [(Launcher, _, _); 4] = [
        (launcher!(sized), Launch::for_1d(100, 64), "__block_size__ is [96, 1, 1]"),
        (launcher!(pairs), Launch::new(3, 32), "not whole clusters of the kernel's __cluster_dims__"),
        (launcher!(pairs), Launch::new(4, 32).cluster(4), "own cluster size is [2, 1, 1]"),
        (launcher!(any_cluster), Launch::new(4, 32), "give one with `Launch::cluster`"),
    ];
    for (launcher, launch, words) in cases {
        let error = unsafe { launcher(&k, stream, launch, &mut out) }.unwrap_err();
        println!("        {error}");
        assert!(error.kind() == ErrorKind::Limit && error.to_string().contains(words));
    }
    Ok(())
}

fn cudarcs_tensor_map(stream: &Stream) -> Outcome {
    load(stream)?;
    let k = tensor_map::Kernels::load(stream.context())?;
    let one = tensor_map::Launch::new(1, 1);
    let rows = stream.clone_htod(&Vec::from_iter(0..128u32))?;
    let mut out = stream.alloc_zeros::<u32>(32)?;
    let mut map = sys::CUtensorMap { opaque: [0; 16] };
    unsafe {
        sys::cuTensorMapEncodeTiled(
            &mut map,
            sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT32,
            2,
            rows.device_ptr(stream).0 as *mut _,
            [32, 4].as_ptr(),
            [128].as_ptr(),
            [32, 1].as_ptr(),
            [1, 1].as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
    }
    .result()?;
    unsafe { k.by_value(stream, one, 2, map, &mut out) }?;
    assert!(stream.clone_dtoh(&out)?.into_iter().eq(64..96));
    unsafe { k.in_struct(stream, one, tensor_map::Tagged { map, row: 3 }, &mut out) }?;
    assert!(stream.clone_dtoh(&out)?.into_iter().eq(96..128));
    Ok(())
}
