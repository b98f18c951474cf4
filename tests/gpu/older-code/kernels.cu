__device__ int scaled(int value);

namespace {
__global__ void call_across_files(int *value) { *value = scaled(*value); }
} // namespace

extern "C" cudaError_t scale_on_gpu(int *value) {
  int *on_gpu;
  if (cudaError_t error = cudaMalloc(&on_gpu, sizeof(int)))
    return error;
  cudaMemcpy(on_gpu, value, sizeof(int), cudaMemcpyHostToDevice);
  call_across_files<<<1, 1>>>(on_gpu);
  cudaMemcpy(value, on_gpu, sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(on_gpu);
  return cudaGetLastError();
}
