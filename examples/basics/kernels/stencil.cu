// One step of heat spreading through a block of material: each cell moves towards its six
// neighbours. A three-dimensional grid gives each cell a thread. x varies fastest in memory and
// among a warp's threads, so a warp reads one stretch of a row.
__global__ void stencil(const float *__restrict__ before, float *__restrict__ after, int3 size, float rate) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x >= size.x || y >= size.y || z >= size.z) {
    return;
  }
  size_t row = size.x, plane = row * size.y, i = z * plane + y * row + x;
  // The faces keep their temperature.
  if (x == 0 || y == 0 || z == 0 || x == size.x - 1 || y == size.y - 1 || z == size.z - 1) {
    after[i] = before[i];
    return;
  }
  float around =
      before[i - 1] + before[i + 1] + before[i - row] + before[i + row] + before[i - plane] + before[i + plane];
  // Into a second buffer: blocks run in any order, so a neighbour may not have been read yet.
  after[i] = before[i] + rate * (around - 6 * before[i]);
}
