__constant__ int offset = 1;
__device__ int launches;

__global__ void count_launch(int *out) { *out = offset + ++launches; }
