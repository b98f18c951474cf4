namespace {
#include "kernel.cu"
} // namespace

// Launches in one of the runtime's four ways.
extern "C" int ENTRY(int way) {
  constexpr int SHARED = 60000;
  static int *out;
  if (!out) {
    int three = 3;
    cudaMalloc(&out, sizeof *out);
    steady<<<1, 1>>>(out);
    cudaMemcpyToSymbol(gain, &three, sizeof three);
    cudaFuncSetAttribute(digits, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED);
  }
  void *arguments[] = {&out};
  cudaLaunchConfig_t config = {1, 1, SHARED};
  if (way == 0)
    digits<<<1, 1, SHARED>>>(out);
  else if (way == 1)
    cudaLaunchKernel((void *)digits, 1, 1, arguments, SHARED);
  else if (way == 2)
    cudaLaunchKernelEx(&config, digits, out);
  else
    cudaLaunchCooperativeKernel((void *)digits, 1, 1, arguments, SHARED);
  int result = 0, counted = 0;
  cudaMemcpy(&result, out, sizeof result, cudaMemcpyDeviceToHost);
  cudaMemcpyFromSymbol(&counted, launches, sizeof counted);
  return cudaGetLastError() || counted != result % 100 + 1 ? -__LINE__ : result;
}
