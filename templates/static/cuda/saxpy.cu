namespace {

__global__ void saxpy_kernel(float a, const float *x, float *y, size_t n) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) {
    y[i] = a * x[i] + y[i];
  }
}

struct DeviceBuffer {
  float *data = nullptr;
  ~DeviceBuffer() { cudaFree(data); }
};

} // namespace

#define TRY(call)                                                                                                      \
  if (cudaError_t error = (call)) {                                                                                    \
    return error;                                                                                                      \
  }

// y = a * x + y on the GPU, for two host arrays of n elements.
extern "C" cudaError_t saxpy(float a, const float *x, float *y, size_t n) {
  const size_t bytes = n * sizeof(float);
  DeviceBuffer x_gpu, y_gpu;
  TRY(cudaMalloc(&x_gpu.data, bytes));
  TRY(cudaMalloc(&y_gpu.data, bytes));
  TRY(cudaMemcpy(x_gpu.data, x, bytes, cudaMemcpyHostToDevice));
  TRY(cudaMemcpy(y_gpu.data, y, bytes, cudaMemcpyHostToDevice));

  const unsigned block = 256;
  saxpy_kernel<<<(n + block - 1) / block, block>>>(a, x_gpu.data, y_gpu.data, n);
  TRY(cudaGetLastError());
  return cudaMemcpy(y, y_gpu.data, bytes, cudaMemcpyDeviceToHost);
}

extern "C" const char *explain(cudaError_t error) { return cudaGetErrorString(error); }
