// The bundle builds this, changes the marked number, and builds it again in the dev profile.
__device__ const int offsets[2] = {100, 200};

__device__ int helper(int i) { return offsets[i] + 1 /* edited to 5 */; }

extern "C" __global__ void edited(int *out, int i) { out[0] = helper(i); }
extern "C" __global__ void neighbour(int *out, int i) { out[1] = out[0] + offsets[i]; }
extern "C" __global__ void other_neighbour(int *out) { out[2] = 3; }
