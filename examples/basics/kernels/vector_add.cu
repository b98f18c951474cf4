// A grid-stride loop: each thread takes every (number of threads)th element. The kernel is then
// right for any grid, and neighbouring threads read neighbouring addresses, which the GPU
// combines into few memory transactions.
__global__ void vector_add(const float *a, const float *b, float *sum, size_t n) {
  size_t stride = size_t(gridDim.x) * blockDim.x;
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < n; i += stride) {
    sum[i] = a[i] + b[i];
  }
}
