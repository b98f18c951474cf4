#include <cuda_bf16.h>
#include <cuda_fp16.h>

/// Computes `silu(gate) * value`, the activation of many language models, in one pass.
/// @requires len(gate) >= n && len(value) >= n && len(out) >= n
template <class T> __global__ void swiglu(const T *gate, const T *value, T *out, size_t n) {
  size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) {
    float g = gate[i];
    out[i] = g / (1 + expf(-g)) * float(value[i]);
  }
}
