#include <cuda_bf16.h>
#include <mma.h>
using namespace nvcuda;

// c = a b on Tensor Cores, which multiply two 16 x 16 tiles in one step; n is a multiple of 16.
// They take bf16 from compute capability 8.0 on, so Cargo.toml gives this module `requires = ">=80"`.
//
// A block is one warp and works out one tile. A fragment is a tile spread over the registers of
// the warp's threads, so all 32 must make each call together.
__global__ void product(const __nv_bfloat16 *a, const __nv_bfloat16 *b, float *c, int n) {
  int row = blockIdx.y * 16, column = blockIdx.x * 16;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, __nv_bfloat16, wmma::row_major> from_a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, __nv_bfloat16, wmma::row_major> from_b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  wmma::fill_fragment(sum, 0);
  for (int k = 0; k < n; k += 16) {
    wmma::load_matrix_sync(from_a, a + row * n + k, n);
    wmma::load_matrix_sync(from_b, b + k * n + column, n);
    wmma::mma_sync(sum, from_a, from_b, sum);
  }
  wmma::store_matrix_sync(c + row * n + column, sum, n, wmma::mem_row_major);
}
