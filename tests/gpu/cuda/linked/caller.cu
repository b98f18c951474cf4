extern __device__ float scaled(float value);

__global__ void call_across_files(float *values) { values[threadIdx.x] = scaled(values[threadIdx.x]); }
