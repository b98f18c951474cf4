#include <cooperative_groups.h>

// Writes the grid's width, the block's width, the blocks in a cluster, and the threads that ran.
__device__ void report(unsigned *out) {
  out[0] = gridDim.x;
  out[1] = blockDim.x;
  out[2] = cooperative_groups::this_cluster().num_blocks();
  atomicAdd(&out[3], 1);
}

__global__ void __cluster_dims__(2, 1, 1) pairs(unsigned *out) { report(out); }
__global__ void __cluster_dims__(2, 2, 1) squares(unsigned *out) { report(out); }
__global__ void __cluster_dims__(16, 1, 1) sixteens(unsigned *out) { report(out); }
__global__ void __cluster_dims__() any_cluster(unsigned *out) { report(out); }
__global__ void __block_size__((96, 1, 1)) sized(unsigned *out) { report(out); }
__global__ void __block_size__((32, 2, 1), (2, 1, 1)) sized_pairs(unsigned *out) { report(out); }
__global__ void __block_size__((32, 1, 1), (16, 1, 1)) sized_sixteens(unsigned *out) { report(out); }
