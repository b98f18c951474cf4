// run.sh replaces the numbers from 101 up, and expects the program to print them.
#include <cstdio>

extern __device__ int outside(int);
__device__ int base = 1000;
static __device__ int calls;

__global__ void plain(int *out) { out[0] = outside(base) + 101; }

template <class T> __global__ void generic(T *out) {
  __shared__ T tile[2];
  tile[threadIdx.x] = threadIdx.x * 102;
  __syncthreads();
  out[1] = tile[1];
}

namespace {
__global__ void hidden(int *out) { out[2] = 103; }
} // namespace

__global__ void count(int *) { calls++; }
__global__ void counted(int *out) { out[3] = calls * 104; }

__global__ void overrun(int *out) {
  out[1 << 28] = 1; // overrun
}

int main(int count_of_words, char **) {
  int *out, seen[4], changed = 2000;
  cudaMalloc(&out, sizeof seen);
  cudaMemcpyToSymbol(base, &changed, sizeof changed);
  plain<<<1, 1>>>(out);
  generic<<<1, 2>>>(out);
  hidden<<<1, 1>>>(out);
  count<<<1, 1>>>(out);
  counted<<<1, 1>>>(out);
  if (count_of_words > 1)
    overrun<<<1, 1>>>(out);
  cudaError_t launched = cudaGetLastError();
  cudaError_t status = cudaMemcpy(seen, out, sizeof seen, cudaMemcpyDeviceToHost);
  printf("%d %d %d %d\n", seen[0] - 4000, seen[1], seen[2], seen[3]);
  return launched != cudaSuccess || status != cudaSuccess;
}
