// A block of 32 x 8 threads moves one tile of 32 x 32 numbers of an n x n matrix; n is a multiple of 32.
constexpr int TILE = 32, ROWS = 8;

// A warp reads 32 neighbours in one transaction, but writes to 32 different rows, in 32.
__global__ void transpose_naive(const float *in, float *out, size_t n) {
  size_t x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
  for (int row = 0; row < TILE; row += ROWS) {
    out[x * n + y + row] = in[(y + row) * n + x];
  }
}

// The tile is turned in shared memory, so that both reading and writing go along rows.
__global__ void transpose_tiled(const float *in, float *out, size_t n) {
  // Shared memory has 32 banks, each serving one thread at a time. With rows of 32, a column would
  // lie in one bank; one more number in each row spreads it over all.
  __shared__ float tile[TILE][TILE + 1];
  size_t x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
  for (int row = 0; row < TILE; row += ROWS) {
    tile[threadIdx.y + row][threadIdx.x] = in[(y + row) * n + x];
  }
  // Each thread is about to read what others wrote.
  __syncthreads();
  x = blockIdx.y * TILE + threadIdx.x, y = blockIdx.x * TILE + threadIdx.y;
  for (int row = 0; row < TILE; row += ROWS) {
    out[(y + row) * n + x] = tile[threadIdx.x][threadIdx.y + row];
  }
}
