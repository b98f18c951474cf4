#undef NDEBUG
#include <cassert>

__global__ void assert_positive(int value) { assert(value > 0); }
