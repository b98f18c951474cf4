#include <cooperative_groups.h>

__global__ void cluster_size(unsigned *out) {
  // Only sm_90a has this instruction.
  asm volatile("wgmma.fence.sync.aligned;");
  *out = cooperative_groups::this_cluster().num_blocks();
}
