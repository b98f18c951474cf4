extern "C" __global__ void add(int *value) { *value += STEP; }
