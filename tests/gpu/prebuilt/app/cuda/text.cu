extern "C" __global__ void seven(int *out) { *out = 7; }
