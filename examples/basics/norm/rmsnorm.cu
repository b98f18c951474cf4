#include <cuda_bf16.h>
#include <cuda_fp16.h>

/// Keeps the division finite for a row of zeros.
constexpr float EPSILON = 1e-5f;

/// Divides each row of `x` by its root mean square, and adds `bias` unless that is null. One block takes one row.
/// @requires len(y) >= rows * cols && len(x) >= rows * cols
/// @requires !bias || len(bias) >= cols
/// @requires block.x == BLOCK && grid.x == rows
template <class T, int BLOCK>
__global__ void __launch_bounds__(BLOCK) rmsnorm(T *y, const T *x, const T *bias, int rows, int cols) {
  __shared__ float of_warp[BLOCK / 32];
  size_t start = size_t(blockIdx.x) * cols;

  float sum = 0;
  for (int i = threadIdx.x; i < cols; i += BLOCK)
    sum += float(x[start + i]) * float(x[start + i]);
  for (int distance = 16; distance > 0; distance /= 2)
    sum += __shfl_down_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0)
    of_warp[threadIdx.x / 32] = sum;
  __syncthreads();

  float total = 0;
  for (float part : of_warp)
    total += part;
  float scale = rsqrtf(total / cols + EPSILON);
  for (int i = threadIdx.x; i < cols; i += BLOCK)
    y[start + i] = T(float(x[start + i]) * scale + (bias ? float(bias[i]) : 0));
}
