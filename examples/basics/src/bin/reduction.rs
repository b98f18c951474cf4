use basics::kernels::Launch;

const BLOCK: u32 = 256;

fn main() -> basics::Result {
    let (stream, k) = basics::open_gpu()?;
    // Small whole numbers, whose sum is the same in any order.
    let values: Vec<f32> = (0..3_000_017).map(|i| (i % 5) as f32).collect();
    let values_gpu = stream.clone_htod(&values)?;
    let mut total = stream.alloc_zeros::<f32>(1)?;

    let launch = Launch::new(200, BLOCK).shared_bytes(BLOCK / 32 * size_of::<f32>() as u32);
    unsafe { k.sum(&stream, launch, &values_gpu, &mut total, values.len()) }?;

    let gpu = stream.clone_dtoh(&total)?[0];
    let cpu = values.iter().sum::<f32>();
    basics::compare("reduction", &[gpu - cpu], |_| 0.0)
}
