//! Launches the scaffold's kernel for ever. It says when the result changes, and how much of the GPU's memory is free.

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/cudagen/kernels.rs"));
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = kernels::usable_context(0)?;
    let stream = context.default_stream();
    let k = kernels::Kernels::load(&context)?;
    let x = stream.clone_htod(&[0.0f32])?;
    let mut y = stream.clone_htod(&[0.0f32])?;
    let mut last = None;
    loop {
        stream.memset_zeros(&mut y)?;
        unsafe { k.saxpy(&stream, kernels::Launch::for_elements(1), 2.0, &x, &mut y, 1) }?;
        let result = stream.clone_dtoh(&y)?[0];
        if last.replace(result) != Some(result) {
            println!("= {result} {}", context.mem_get_info()?.0);
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}
