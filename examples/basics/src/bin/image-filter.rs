use basics::kernels::Launch;

const SHARPEN: [[f32; 3]; 3] = [[0.0, -1.0, 0.0], [-1.0, 5.0, -1.0], [0.0, -1.0, 0.0]];

fn main() -> basics::Result {
    let (stream, k) = basics::open_gpu()?;
    let width = 1000;
    let height = 750;
    let image: Vec<f32> = (0..width * height).map(|i| (i * 37 % 256) as f32).collect();
    let image_gpu = stream.clone_htod(&image)?;
    let mut out = stream.alloc_zeros::<f32>(image.len())?;

    k.weights()?.write(&stream, &SHARPEN)?;
    // 32 threads across, so that a warp reads one stretch of a row.
    let launch = Launch::for_2d((width, height), (32, 8));
    unsafe { k.image_filter(&stream, launch, &image_gpu, &mut out, width as i32, height as i32) }?;

    basics::compare("image filter", &stream.clone_dtoh(&out)?, |i| {
        let near = |position: usize, step: usize, size: usize| (position + step).saturating_sub(1).min(size - 1);
        let pixel = |row, column| image[near(i / width, row, height) * width + near(i % width, column, width)];
        (0..9).map(|tap| SHARPEN[tap / 3][tap % 3] * pixel(tap / 3, tap % 3)).sum()
    })
}
