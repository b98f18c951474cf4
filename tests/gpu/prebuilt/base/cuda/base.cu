#include "base.cuh"

__device__ int scaled(int value) { return FACTOR * value; }

static __global__ void own(int *out) { *out = scaled(1); }

int base_runs_its_own_kernel(int *out) {
  own<<<1, 1>>>(out);
  return cudaDeviceSynchronize();
}
