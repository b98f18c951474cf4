#include <cooperative_groups.h>

/// @requires len(out) >= n && block.x == BLOCK
template <class T, int BLOCK> __global__ void fill(T *out, T value, int n) {
  int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < n)
    out[i] = value;
}

/// @requires len(a) >= n && len(sum) >= n
template <class T, int STEP> __global__ void add(const T *a, const T *b, T *sum, int n) {
  if (threadIdx.x < n)
    sum[threadIdx.x] = a[threadIdx.x] + (b ? b[threadIdx.x] : STEP);
}

struct Operands {
  int n;
  const float *in[2];
  float *out;
};

/// @requires len(p.out) >= p.n
__global__ void multiply(Operands p) {
  if (threadIdx.x < p.n)
    p.out[threadIdx.x] = p.in[0][threadIdx.x] * p.in[1][threadIdx.x];
}

// Each element gets the one that the opposite end of the grid wrote, which takes a barrier over all blocks.
__global__ void reverse(int *scratch, int *out, int n) {
  auto grid = cooperative_groups::this_grid();
  for (int i = grid.thread_rank(); i < n; i += grid.size())
    scratch[i] = i;
  grid.sync();
  for (int i = grid.thread_rank(); i < n; i += grid.size())
    out[i] = scratch[n - 1 - i];
}

__global__ void step(unsigned *value) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  *value = *value * 3 + 1;
}

__global__ void count_blocks(unsigned *count) {
  if (threadIdx.x == 0)
    atomicAdd(count, 1);
}
