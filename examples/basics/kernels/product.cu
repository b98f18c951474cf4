#include <cuda_bf16.h>

// c = a b for n x n matrices, with one thread for each result. It runs on every GPU.
__global__ void product_plain(const __nv_bfloat16 *a, const __nv_bfloat16 *b, float *c, int n) {
  int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= n || column >= n) {
    return;
  }
  float sum = 0;
  for (int k = 0; k < n; k++) {
    sum += __bfloat162float(a[row * n + k]) * __bfloat162float(b[k * n + column]);
  }
  c[row * n + column] = sum;
}
