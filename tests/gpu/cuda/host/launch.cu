__global__ void call_across_files(float *values);
extern "C" int threads_for(int count);

extern "C" cudaError_t scale_on(cudaStream_t stream, float *values, int count) {
  call_across_files<<<1, threads_for(count), 0, stream>>>(values);
  return cudaGetLastError();
}
