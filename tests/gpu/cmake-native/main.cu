#include <cstdio>

__global__ void set(int *value) { *value = 40; }

// Runs a kernel that CMake compiled, then one from the fatbin that is named on the command line.
int main(int, char **arguments) {
  int *on_gpu = nullptr, result = 0;
  cudaMalloc(&on_gpu, sizeof(int));
  set<<<1, 1>>>(on_gpu);
#if CUDART_VERSION >= 12080
  cudaLibrary_t library;
  cudaKernel_t add;
  void *parameters[] = {&on_gpu};
  cudaLibraryLoadFromFile(&library, arguments[1], nullptr, nullptr, 0, nullptr, nullptr, 0);
  cudaLibraryGetKernel(&add, library, "add");
  cudaLaunchKernel(add, 1, 1, parameters);
  const int expected = 42;
#else
  const int expected = 40;
#endif
  cudaMemcpy(&result, on_gpu, sizeof(int), cudaMemcpyDeviceToHost);
  std::printf("got %d, expected %d: %s\n", result, expected, cudaGetErrorString(cudaGetLastError()));
  return result != expected;
}
