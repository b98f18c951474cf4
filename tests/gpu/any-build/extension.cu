#include <torch/extension.h>

__global__ void scale(float *values, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count)
    values[index] = values[index] * 2.0f;
}

torch::Tensor scaled(torch::Tensor input) {
  auto output = input.clone();
  scale<<<(output.numel() + 255) / 256, 256>>>(output.data_ptr<float>(), output.numel());
  return output;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("scaled", &scaled); }
