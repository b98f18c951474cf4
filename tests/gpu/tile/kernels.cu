#include <cuda_tile.h>

namespace tiles = cuda::tiles;

/// @requires len(in) >= grid.x * WIDTH && len(out) >= grid.x * WIDTH
template <int WIDTH> __tile_global__ void add_to_tiles(const int *in, int *out, int amount) {
  auto places = tiles::iota<tiles::tile<int, tiles::shape<WIDTH>>>() + int(tiles::bid().x * WIDTH);
  tiles::store(out + places, tiles::load(in + places) + amount);
}

__global__ void negate(int *values) { values[threadIdx.x] *= -1; }
