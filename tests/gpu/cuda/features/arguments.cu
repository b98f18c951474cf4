#include <cstdint>
#include <cuda_fp16.h>

namespace sim {

enum class Mode : uint8_t { Add, Multiply = 5 };

struct Step {
  bool enabled;
  double amount;
  Mode mode;
  float4 offset;
  const float *weights;
};

__global__ void apply(Step step, float *values) {
  float value = step.mode == Mode::Add ? values[threadIdx.x] + step.amount : values[threadIdx.x] * step.amount;
  values[threadIdx.x] = step.enabled ? value * step.weights[threadIdx.x] + step.offset.w : 0;
}

} // namespace sim

extern "C" __global__ void mixed(char c, float4 v, sim::Mode mode, __half h, double d, __half *out) {
  out[0] = __float2half(c + v.x + v.w + int(mode) + __half2float(h) + d);
}

template <class T, int N> __global__ void scale(T *values) { values[threadIdx.x] *= N; }
template __global__ void scale<float, 3>(float *);
template __global__ void scale<int, 4>(int *);

__global__ void fill(int *out) { *out = 1; }
__global__ void fill(float *out) { *out = 2; }

__global__ void add(const float *a, const float *b, float *out) {
  out[threadIdx.x] = a[threadIdx.x] + (b ? b[threadIdx.x] : 100);
}

__global__ void copy_bytes(const void *from, void *to) {
  static_cast<char *>(to)[threadIdx.x] = static_cast<const char *>(from)[threadIdx.x];
}

#if __CUDA_ARCH__ < 800
__global__ void turing_only() {}
#endif
