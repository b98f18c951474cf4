#include <cstdio>

// Defined in rust/src/lib.rs. Gives null, or what went wrong.
extern "C" const char *double_and_add_one(float *values, size_t n);

constexpr int n = 1000;
__device__ float squares[n];

__global__ void square() { squares[threadIdx.x] = threadIdx.x * threadIdx.x; }

int main() {
  float values[n] = {};
  square<<<1, n>>>();
  cudaError_t status = cudaMemcpyFromSymbol(values, squares, sizeof(values));
  const char *error = double_and_add_one(values, n);
  if (error || status != cudaSuccess) {
    std::fprintf(stderr, "error: %s\n", error ? error : cudaGetErrorString(status));
    return 1;
  }
  for (int i = 0; i < n; i++) {
    if (values[i] != 2.0f * i * i + 1) {
      std::fprintf(stderr, "error: the GPU and the CPU disagree on element %d\n", i);
      return 1;
    }
  }
  std::printf("CUDA through CMake and through Rust: all %d results match the CPU\n", n);
}
