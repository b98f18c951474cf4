use basics::kernels::{Launch, int3};

const SIZE: (usize, usize, usize) = (70, 50, 30);
const RATE: f32 = 0.1;
const STEPS: usize = 10;

fn step_on_cpu(before: &[f32]) -> Vec<f32> {
    let row = SIZE.0;
    let plane = SIZE.0 * SIZE.1;
    let cell = |i: usize| {
        let places = [(i % row, SIZE.0), (i / row % SIZE.1, SIZE.1), (i / plane, SIZE.2)];
        if places.iter().any(|&(at, size)| at == 0 || at == size - 1) {
            return before[i];
        }
        let around: f32 = [1, row, plane].iter().map(|step| before[i - step] + before[i + step]).sum();
        before[i] + RATE * (around - 6.0 * before[i])
    };
    (0..before.len()).map(cell).collect()
}

fn main() -> basics::Result {
    let (stream, k) = basics::open_gpu()?;
    let mut expected: Vec<f32> = (0..SIZE.0 * SIZE.1 * SIZE.2).map(|i| (i * 37 % 101) as f32).collect();
    let mut before = stream.clone_htod(&expected)?;
    let mut after = stream.alloc_zeros::<f32>(expected.len())?;
    let size = int3 { x: SIZE.0 as i32, y: SIZE.1 as i32, z: SIZE.2 as i32 };

    for _ in 0..STEPS {
        // Launches on one stream run in order, so the end of a kernel is a barrier for the whole grid.
        unsafe { k.stencil(&stream, Launch::for_3d(SIZE, (32, 4, 2)), &before, &mut after, size, RATE) }?;
        std::mem::swap(&mut before, &mut after);
        expected = step_on_cpu(&expected);
    }
    basics::compare("stencil", &stream.clone_dtoh(&before)?, |i| expected[i])
}
