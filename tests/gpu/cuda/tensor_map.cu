#include <cuda.h>

struct Tagged {
  CUtensorMap map;
  int row;
};

// Copies one row of 32 values through the tensor map, which must be where the kernel's parameters are.
__device__ void copy_row(const CUtensorMap *map, int row, unsigned *out) {
  __shared__ alignas(128) unsigned values[32];
  __shared__ alignas(8) unsigned long long barrier;
  unsigned to = __cvta_generic_to_shared(values), at = __cvta_generic_to_shared(&barrier), done = 0;
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(at) : "memory");
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;" ::"r"(at) : "memory");
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, %2}], [%3];"
               :
               : "r"(to), "l"(map), "r"(row), "r"(at)
               : "memory");
  // The wait is bounded, so that a wrong map fails the check and does not hang the GPU.
  for (int tries = 0; tries < 1000 && !done; ++tries) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(at)
                 : "memory");
  }
  for (int i = 0; i < 32; ++i) {
    out[i] = values[i];
  }
}

__global__ void by_value(int row, const __grid_constant__ CUtensorMap map, unsigned *out) { copy_row(&map, row, out); }

__global__ void in_struct(const __grid_constant__ Tagged tagged, unsigned *out) {
  copy_row(&tagged.map, tagged.row, out);
}
