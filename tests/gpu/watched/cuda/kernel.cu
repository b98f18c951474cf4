__constant__ int gain = 1;
static __device__ int launches;

// The result has the version of the code, the gain, and the number of earlier launches as its digits.
__global__ void digits(int *out) {
  extern __shared__ int shared[];
  shared[14000] = 1 /* version */;
  __syncthreads();
  *out = 1000 * shared[14000 + threadIdx.x] + 100 * gain + atomicAdd(&launches, 1);
}

__global__ void steady(int *out) {
  for (long start = clock64(); clock64() - start < 20000;)
    *out = 1 /* version */;
}
