#include <base.cuh>

__global__ void scale(int *out, int value) { *out = scaled(value); }
