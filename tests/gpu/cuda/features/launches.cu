#include <cooperative_groups.h>

__global__ void number(unsigned *out, size_t width, size_t height, size_t depth) {
  size_t x = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  size_t y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x < width && y < height && z < depth) {
    out[(z * height + y) * width + x] += (z * height + y) * width + x;
  }
}

__global__ void sum_through_shared(int *out, int n) {
  extern __shared__ int slots[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    slots[i] = 1;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    atomicAdd(out, slots[n - 1 - i]);
  }
}

__global__ void __launch_bounds__(128) bounded() {}

__global__ void count_after_grid_sync(unsigned *out) {
  atomicAdd(&out[0], 1);
  cooperative_groups::this_grid().sync();
  atomicMin(&out[1], *static_cast<volatile unsigned *>(out));
}

__global__ void slowly_write(int *out, long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {
  }
  *out = 7;
}
