//! Runs a tile kernel beside an ordinary one of the same source.

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/cudagen/kernels.rs"));
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = cudarc::driver::CudaContext::new(0)?;
    let stream = context.default_stream();
    let k = kernels::Kernels::load(&context)?;
    let mut input = stream.clone_htod(&Vec::from_iter(0..1024))?;
    let mut output = stream.alloc_zeros::<i32>(1024)?;
    unsafe { k.negate(&stream, kernels::Launch::new(1, 1024), &mut input) }?;
    unsafe { k.add_to_tiles(256)?.launch(&stream, kernels::Launch::new(4, 1), &input, &mut output, 7) }?;
    assert!(stream.clone_dtoh(&output)?.into_iter().eq((0..1024).map(|i| 7 - i)));
    println!("a tile kernel ran, and its results match the CPU");
    Ok(())
}
