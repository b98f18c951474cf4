// The 32 threads of a warp can read each other's registers. After five halvings, lane 0 has the sum.
__device__ float warp_sum(float value) {
  for (int distance = warpSize / 2; distance > 0; distance /= 2) {
    value += __shfl_down_sync(0xffffffff, value, distance);
  }
  return value;
}

// Adds all the values to *total, in three stages: each thread, each warp, each block.
// The block size must be a multiple of 32.
__global__ void sum(const float *values, float *total, size_t n) {
  // One number for each warp. Its size is given at the launch, so any block size works.
  extern __shared__ float of_warps[];
  int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;

  float own = 0;
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < n; i += size_t(gridDim.x) * blockDim.x) {
    own += values[i];
  }
  own = warp_sum(own);
  if (lane == 0) {
    of_warps[warp] = own;
  }
  __syncthreads();

  if (warp == 0) {
    own = warp_sum(lane < blockDim.x / warpSize ? of_warps[lane] : 0);
    // Blocks cannot wait for each other, so they meet in one atomic addition each.
    if (lane == 0) {
      atomicAdd(total, own);
    }
  }
}
