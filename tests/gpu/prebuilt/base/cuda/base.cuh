__device__ int scaled(int value);
extern "C" int base_runs_its_own_kernel(int *out);
