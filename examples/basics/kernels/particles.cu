// A structure of arrays. With an array of structures, a warp that wants 32 heights would load 32
// whole particles; here they lie side by side. In Rust, the pointers are device addresses.
struct Particles {
  float *height;
  float *speed;
};

// Lets particles fall and bounce.
__global__ void fall(Particles particles, size_t n, float seconds, int steps) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= n) {
    return;
  }
  // In registers for all the steps, so memory is read once and written once.
  float height = particles.height[i], speed = particles.speed[i];
  for (int step = 0; step < steps; step++) {
    speed -= 10 * seconds;
    height += speed * seconds;
    if (height < 0) {
      height = -height;
      speed = -speed;
    }
  }
  particles.height[i] = height;
  particles.speed[i] = speed;
}
