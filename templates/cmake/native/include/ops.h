#pragma once
#include <cuda_runtime.h>

// y = a * x + y on the GPU, for two host arrays of n elements.
extern "C" cudaError_t saxpy(float a, const float *x, float *y, size_t n);

// What went wrong, in words. The string is never freed.
extern "C" const char *explain(cudaError_t error);
