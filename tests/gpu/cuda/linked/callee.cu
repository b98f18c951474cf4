__constant__ float factor = 3;

__device__ float scaled(float value) { return value * factor; }
