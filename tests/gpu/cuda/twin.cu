// Several modules compile this file, each with its own TILE and ENTRY.

namespace state {
__device__ int calls;
}

template <class T> __device__ __noinline__ T tile() { return TILE; }

template <class T> __global__ void fill(T *out) { out[0] = tile<T>(); }

__global__ void count(int *out) { out[1] = state::calls += TILE; }

extern "C" cudaError_t ENTRY(int *out) {
  fill<<<1, 1>>>(out);
  count<<<1, 1>>>(out);
  return cudaDeviceSynchronize();
}
