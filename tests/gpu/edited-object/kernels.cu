// The bundle defines VARIABLES and builds this in the dev profile. It then makes each of the two marked edits, which
// turn a 1 into a 5, and builds again. The object so ends with kernels of three builds.
#include <cstdio>
#include <initializer_list>

#define REQUIRE(condition)                                                                                             \
  if (!(condition)) {                                                                                                  \
    fprintf(stderr, "line %d: %s is not true (%s)\n", __LINE__, #condition, cudaGetErrorName(cudaGetLastError()));     \
    return false;                                                                                                      \
  }
#define TRY(call) REQUIRE((call) == cudaSuccess)

enum Slot { EDITED, NEIGHBOUR, ANONYMOUS, ANONYMOUS_NEIGHBOUR, INTERNAL, INSTANCES, LARGE = INSTANCES + 6, SLOTS };

// More than a kernel gets without `cudaFuncSetAttribute`.
constexpr int LARGE_BYTES = 64 * 1024;
__device__ const int offsets[2] = {100, 200};

#if VARIABLES
__device__ int written = 7;
__constant__ int gain = 1;
__global__ void writer(int value) { written += value; }
__device__ int from_variables() { return written * gain; }
#else
__device__ int from_variables() { return 0; }
#endif

extern "C" __global__ void edited(int *out, int i) { out[EDITED] = from_variables() + offsets[i] + 1 /* first edit */; }
extern "C" __global__ void neighbour(int *out, int i) { out[NEIGHBOUR] = out[EDITED] + offsets[i]; }
static __global__ void internal(int *out) { out[INTERNAL] = 3; }

namespace {
__global__ void anonymous(int *out) { out[ANONYMOUS] = 1 /* second edit */; }
__global__ void anonymous_neighbour(int *out) { out[ANONYMOUS_NEIGHBOUR] = 4; }
} // namespace

// The second edit reaches only the instance for 2.
template <int N> struct Factor {
  static constexpr int value = 1;
};
template <> struct Factor<2> {
  static constexpr int value = 1 /* second edit */;
};
template <int N> __global__ void instance(int *out) { out[INSTANCES + N] = N * Factor<N>::value; }

__global__ void large(int *out) {
  extern __shared__ int tile[];
  volatile int *last = tile + LARGE_BYTES / sizeof(int) - 1;
  *last = 1 /* first edit */;
  out[LARGE] = *last;
}

static void launch_all(int *out, cudaStream_t stream) {
  edited<<<1, 1, 0, stream>>>(out, 1);
  neighbour<<<1, 1, 0, stream>>>(out, 0);
  internal<<<1, 1, 0, stream>>>(out);
  anonymous<<<1, 1, 0, stream>>>(out);
  anonymous_neighbour<<<1, 1, 0, stream>>>(out);
  for (auto kernel : {instance<0>, instance<1>, instance<2>, instance<3>, instance<4>, instance<5>})
    kernel<<<1, 1, 0, stream>>>(out);
  large<<<1, 1, LARGE_BYTES, stream>>>(out);
}

// Checks the results, and spoils them for the next round.
static bool has_results(int *out, cudaStream_t stream, int from_variables) {
  int found[SLOTS];
  const int expected[SLOTS] = {205 + from_variables, 305 + from_variables, 5, 4, 3, 0, 1, 10, 3, 4, 5, 5};
  TRY(cudaMemcpyAsync(found, out, sizeof found, cudaMemcpyDeviceToHost, stream));
  TRY(cudaMemsetAsync(out, 0xff, sizeof found, stream));
  TRY(cudaStreamSynchronize(stream));
  bool is_right = true;
  for (int slot = 0; slot < SLOTS; slot++) {
    if (found[slot] != expected[slot]) {
      fprintf(stderr, "slot %d holds %d instead of %d\n", slot, found[slot], expected[slot]);
      is_right = false;
    }
  }
  return is_right;
}

extern "C" bool check_kernels() {
  const int host_edit = 1 /* second edit */;
  REQUIRE(host_edit == 5);
  int *out, from_variables = 0;
  cudaStream_t stream;
  TRY(cudaMalloc(&out, SLOTS * sizeof(int)));
  TRY(cudaStreamCreate(&stream));
  TRY(cudaMemsetAsync(out, 0xff, SLOTS * sizeof(int), stream));

#if VARIABLES
  // Each load of the library starts again from the variable's first value.
  int new_gain = 3, read_back = 0;
  TRY(cudaMemcpyToSymbol(gain, &new_gain, sizeof(int)));
  writer<<<1, 1>>>(1000);
  TRY(cudaMemcpyFromSymbol(&read_back, written, sizeof(int)));
  REQUIRE(read_back == 1007);
  from_variables = 3021;
#endif

  cudaFuncAttributes attributes;
  TRY(cudaFuncSetAttribute(large, cudaFuncAttributeMaxDynamicSharedMemorySize, LARGE_BYTES));
  TRY(cudaFuncGetAttributes(&attributes, large));
  REQUIRE(attributes.maxDynamicSharedSizeBytes == LARGE_BYTES);

  // The capture comes first, so that images which are loaded lazily are loaded inside it.
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  TRY(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launch_all(out, stream);
  TRY(cudaGetLastError());
  TRY(cudaStreamEndCapture(stream, &graph));
  TRY(cudaGraphInstantiate(&executable, graph));
  for (int round = 0; round < 2; round++) {
    TRY(cudaGraphLaunch(executable, stream));
    REQUIRE(has_results(out, stream, from_variables));
  }
  TRY(cudaGraphExecDestroy(executable));
  TRY(cudaGraphDestroy(graph));

  launch_all(out, stream);
  TRY(cudaGetLastError());
  REQUIRE(has_results(out, stream, from_variables));
  TRY(cudaStreamDestroy(stream));
  TRY(cudaFree(out));
  return true;
}
