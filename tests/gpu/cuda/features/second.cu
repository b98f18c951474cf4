#include "variables.cuh"

__global__ void read_bias(int *out) { *out = bias; }
