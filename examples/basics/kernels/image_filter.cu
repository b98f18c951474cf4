// Constant memory is cached, and quickest when all the threads of a warp read the same address,
// as they do here. Rust fills it through the generated `weights()` accessor.
__constant__ float weights[3][3];

// One thread for each pixel, in a two-dimensional grid.
__global__ void image_filter(const float *image, float *out, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  // The grid is made of whole blocks, so it overhangs the image.
  if (x >= width || y >= height) {
    return;
  }
  float sum = 0;
  for (int row = 0; row < 3; row++) {
    for (int column = 0; column < 3; column++) {
      int from_x = min(max(x + column - 1, 0), width - 1);
      int from_y = min(max(y + row - 1, 0), height - 1);
      sum += weights[row][column] * image[from_y * width + from_x];
    }
  }
  out[y * width + x] = sum;
}
