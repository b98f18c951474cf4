#include <chrono>
#include <cublas_v2.h>
#include <cuda.h>
#include <dlfcn.h>
#include <string>

// The dot product of `n` floats on the GPU with themselves, or a negative number.
extern "C" float squared_length(unsigned long long address, int n) {
  cublasHandle_t handle;
  CUcontext context;
  float result = -1;
  if (cuCtxGetCurrent(&context) || !context || cublasCreate(&handle))
    return result;
  cublasSdot(handle, n, (const float *)address, 1, (const float *)address, 1, &result);
  cublasDestroy(handle);
  return result;
}

// The nanoseconds that one of cuBLAS's shortest functions takes, through its stub or straight from the library.
extern "C" double time_of_call(bool through_stub) {
  constexpr int CALLS = 1000000;
  cublasGetStatusName(CUBLAS_STATUS_SUCCESS);
  void *library = dlopen(("libcublas.so." + std::to_string(CUBLAS_VER_MAJOR)).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  auto real = (decltype(&cublasGetStatusName))dlsym(library, "cublasGetStatusName");
  auto *volatile function = through_stub ? cublasGetStatusName : real;
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < CALLS; i++)
    function(CUBLAS_STATUS_SUCCESS);
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / CALLS;
}
