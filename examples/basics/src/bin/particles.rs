use basics::kernels::{Filled, Launch, Particles};

const N: usize = 100_000;
/// A power of two, so that the CPU and the GPU round alike and every bounce comes at the same step.
const SECONDS: f32 = 1.0 / 64.0;
const STEPS: i32 = 200;

fn fall_on_cpu(mut height: f32) -> f32 {
    let mut speed = 0.0;
    for _ in 0..STEPS {
        speed -= 10.0 * SECONDS;
        height += speed * SECONDS;
        if height < 0.0 {
            (height, speed) = (-height, -speed);
        }
    }
    height
}

fn main() -> basics::Result {
    let (_, k) = basics::open_gpu()?;
    let start = |swarm: usize, i: usize| ((i + swarm) % 64) as f32;
    let mut swarms = Vec::new();
    for swarm in 0..4 {
        // Unified memory has one address for the CPU and the GPU. Its pages move to whichever touches them.
        let allocate = || unsafe { k.context().alloc_unified::<f32>(N, true) };
        let mut height = allocate()?;
        let mut speed = allocate()?;
        height.as_mut_slice()?.iter_mut().enumerate().for_each(|(i, height)| *height = start(swarm, i));
        speed.as_mut_slice()?.fill(0.0);
        swarms.push((k.context().new_stream()?, height, speed));
    }

    // Work on different streams may run side by side.
    for (stream, height, speed) in &mut swarms {
        // `Filled` sets a struct's pointers from buffers, and keeps those in order with the launch.
        let particles = Filled::new(stream, Particles::default()).height(height).speed(speed);
        unsafe { k.fall(stream, Launch::for_elements(N), *particles, N, SECONDS, STEPS) }?;
    }
    // Older GPUs forbid the CPU to touch unified memory while any kernel runs.
    k.context().synchronize()?;

    for (swarm, (_, height, _)) in swarms.iter().enumerate() {
        basics::compare(&format!("swarm {swarm}"), height.as_slice()?, |i| fall_on_cpu(start(swarm, i)))?;
    }
    Ok(())
}
