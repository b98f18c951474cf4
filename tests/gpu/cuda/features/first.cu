#include "variables.cuh"

__constant__ float table[4];
__device__ unsigned launches;
__device__ const int primes[3] = {2, 3, 5};
__managed__ int managed;

extern "C" __global__ void look_up(float *out) {
  out[threadIdx.x] = table[threadIdx.x] + bias + managed;
  atomicAdd(&launches, primes[threadIdx.x % 3]);
}
