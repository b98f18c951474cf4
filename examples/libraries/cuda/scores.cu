#include <cstdio>
#include <cublas_v2.h>
#include <memory>
#include <stdexcept>
#include <thrust/device_vector.h>
#include <thrust/sort.h>

// Every CUDA call can fail, and a failure that is ignored shows up later, somewhere else.
static void check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(cudaGetErrorString(status));
  }
}

static void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error(cublasGetStatusString(status));
  }
}

// Multiplies a matrix with a vector (cuBLAS), and sorts the results (Thrust). All pointers are the host's.
// On failure it returns false and leaves the reason in `message`: an exception must never reach Rust.
extern "C" bool sorted_scores(const float *matrix, const float *weights, int rows, int columns, float *scores,
                              char *message, size_t capacity) try {
  check(cudaSetDevice(0));
  // These allocate and copy, throw where that fails, and free their memory on every way out.
  thrust::device_vector<float> a(matrix, matrix + size_t(rows) * columns), x(weights, weights + columns), y(rows);
  cublasHandle_t handle;
  check(cublasCreate(&handle));
  std::unique_ptr<cublasContext, decltype(&cublasDestroy)> owner(handle, cublasDestroy);

  // cuBLAS stores columns together, so it sees a matrix of rows as its transpose.
  const float one = 1, zero = 0;
  check(cublasSgemv(handle, CUBLAS_OP_T, columns, rows, &one, a.data().get(), columns, x.data().get(), 1, &zero,
                    y.data().get(), 1));
  thrust::sort(y.begin(), y.end());
  // Kernels run in the background, so this is also where their errors arrive.
  check(cudaMemcpy(scores, y.data().get(), rows * sizeof(float), cudaMemcpyDeviceToHost));
  return true;
} catch (const std::exception &error) {
  snprintf(message, capacity, "%s", error.what());
  return false;
}
