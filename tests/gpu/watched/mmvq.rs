//! Quantises ones with candle's kernel for ever, and says when the first byte of the result changes.

use cudarc::driver::{CudaContext, DevicePtr};

mod ops {
    include!(concat!(env!("OUT_DIR"), "/cudagen/ops.rs"));
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    ops::usable_context(0)?;
    let stream = CudaContext::new(0)?.default_stream();
    let x = stream.clone_htod(&[1.0f32; 256])?;
    let y = stream.alloc_zeros::<i8>(4096)?;
    let mut last = None;
    loop {
        let [from, to] = [x.device_ptr(&stream).0, y.device_ptr(&stream).0];
        unsafe { ops::launch_mmvq_gguf_quantize_q8_1_f32(from as _, to as _, 256, 256, 1, std::ptr::null_mut()) };
        let result = stream.clone_dtoh(&y)?[4];
        if last.replace(result) != Some(result) {
            println!("= {result}");
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}
