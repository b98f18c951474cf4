#include <base.cuh>

static __global__ void again(int *out) { *out = scaled(*out) + FACTOR; }

extern "C" int through_both_crates() {
  int *out, result = -1;
  if (cudaMalloc(&out, sizeof(int)) || base_runs_its_own_kernel(out))
    return -1;
  again<<<1, 1>>>(out);
  cudaMemcpy(&result, out, sizeof(int), cudaMemcpyDeviceToHost);
  return result;
}
