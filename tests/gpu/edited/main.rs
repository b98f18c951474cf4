//! An edited kernel runs its new code from an image of its own, and its neighbours still run.

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/cudagen/kernels.rs"));
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    assert!(kernels::image_for("edited") != kernels::image_for("neighbour"), "the whole file was compiled");
    let context = cudarc::driver::CudaContext::new(0)?;
    let stream = context.default_stream();
    let k = kernels::Kernels::load(&context)?;
    let one = kernels::Launch::new(1, 1);
    let mut out = stream.alloc_zeros::<i32>(3)?;
    unsafe {
        k.edited(&stream, one, &mut out, 1)?;
        k.neighbour(&stream, one, &mut out, 0)?;
        k.other_neighbour(&stream, one, &mut out)?;
    }
    assert_eq!(stream.clone_dtoh(&out)?, [205, 305, 3]);
    println!("the edited kernel runs its new code, and its neighbours theirs");
    Ok(())
}
