use basics::kernels::Launch;

fn main() -> basics::Result {
    let (stream, k) = basics::open_gpu()?;
    let n = 1_000_003;
    let a: Vec<f32> = (0..n).map(|i| i as f32).collect();
    let b: Vec<f32> = (0..n).map(|i| (i % 7) as f32).collect();
    let a_gpu = stream.clone_htod(&a)?;
    let b_gpu = stream.clone_htod(&b)?;
    let mut sum = stream.alloc_zeros::<f32>(n)?;

    // Far fewer threads than elements: the kernel's loop takes care of the rest.
    unsafe { k.vector_add(&stream, Launch::new(128, 256), &a_gpu, &b_gpu, &mut sum, n) }?;

    basics::compare("vector add", &stream.clone_dtoh(&sum)?, |i| a[i] + b[i])
}
