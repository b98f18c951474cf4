__global__ void mark(int *out) { *out = PATH; }

extern "C" int path() {
  int *out, result = -1;
  if (cudaMalloc(&out, sizeof(int)))
    return -1;
  mark<<<1, 1>>>(out);
  cudaMemcpy(&result, out, sizeof(int), cudaMemcpyDeviceToHost);
  return result;
}
