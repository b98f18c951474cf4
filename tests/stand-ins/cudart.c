// A stand-in for the CUDA runtime, with a `main` that calls the program's `run`. It prints what is registered and
// launched, and writes each registered fatbin to a file in the current folder. It fails where the real runtime would
// be misused: on a handle that is not live, on a kernel that is not registered, and on an image that is left at exit.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "not true: %s\n", #condition), _Exit(1)))

enum { MOST = 1024 };
enum State { UNUSED, OPEN, COMPLETE, UNREGISTERED };

typedef struct {
  unsigned x, y, z;
} dim3;

struct Header {
  uint32_t magic;
  uint16_t version, header_size;
  uint64_t size;
};

struct Wrapper {
  uint32_t magic, version;
  const struct Header *fatbin;
};

static struct Image {
  enum State state;
  char file[32];
} images[MOST];

static struct Kernel {
  const void *stub;
  const char *symbol;
  const struct Image *image;
} kernels[MOST];

static int image_count, kernel_count;

static struct {
  dim3 grid, block;
  size_t shared;
  void *stream;
} pushed;

struct Image *__cudaRegisterFatBinary(const struct Wrapper *wrapper) {
  REQUIRE(image_count < MOST);
  REQUIRE(wrapper->magic == 0x466243b1 && wrapper->fatbin->magic == 0xba55ed50);
  REQUIRE((uintptr_t)wrapper->fatbin % 8 == 0);
  struct Image *image = &images[image_count];
  snprintf(image->file, sizeof image->file, "%d.fatbin", image_count++);
  FILE *file = fopen(image->file, "wb");
  REQUIRE(file && fwrite(wrapper->fatbin, wrapper->fatbin->header_size + wrapper->fatbin->size, 1, file) == 1);
  REQUIRE(fclose(file) == 0);
  image->state = OPEN;
  return image;
}

void __cudaRegisterFatBinaryEnd(struct Image *image) {
  REQUIRE(image->state == OPEN);
  image->state = COMPLETE;
}

void __cudaUnregisterFatBinary(struct Image *image) {
  REQUIRE(image->state == COMPLETE);
  image->state = UNREGISTERED;
}

void __cudaRegisterFunction(struct Image *image, const void *stub, char *device_function, const char *symbol, ...) {
  REQUIRE(image->state == OPEN && kernel_count < MOST);
  kernels[kernel_count++] = (struct Kernel){stub, symbol, image};
  printf("kernel %s %s\n", symbol, image->file);
}

void __cudaRegisterVar(struct Image *image, char *host, char *device, const char *symbol, int is_extern, size_t size,
                       int is_constant, int is_global) {
  REQUIRE(image->state == OPEN);
  printf("variable %s %s\n", symbol, image->file);
  printf("sized %s %zu constant=%d\n", symbol, size, is_constant);
}

char __cudaInitModule(struct Image *image) { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void *stream) {
  pushed.grid = grid, pushed.block = block, pushed.shared = shared, pushed.stream = stream;
  return 0;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void **stream) {
  *grid = pushed.grid, *block = pushed.block, *shared = pushed.shared, *stream = pushed.stream;
  return 0;
}

// Every kernel's first parameter must be a pointer.
int cudaLaunchKernel(const void *stub, dim3 grid, dim3 block, void **arguments, size_t shared, void *stream) {
  const struct Kernel *kernel = kernels;
  while (kernel->stub && kernel->stub != stub)
    kernel++;
  REQUIRE(kernel->stub && kernel->image->state == COMPLETE);
  printf("launch %s grid=%u block=%u shared=%zu %p\n", kernel->symbol, grid.x, block.x, shared, *(void **)*arguments);
  return 0;
}

// CUDA 13 launches through a handle, for which the stub's address serves here.
int __cudaGetKernel(const void **handle, const void *stub) {
  *handle = stub;
  return 0;
}

int __cudaLaunchKernel(const void *handle, dim3 grid, dim3 block, void **arguments, size_t shared, void *stream) {
  return cudaLaunchKernel(handle, grid, block, arguments, shared, stream);
}

#ifndef _WIN32
// The lowest priority that a program may use makes this run after all the object's own handlers.
__attribute__((destructor(101))) static void require_all_unregistered(void) {
  for (int i = 0; i < image_count; i++)
    REQUIRE(images[i].state == UNREGISTERED);
}
#endif

long run(void);

int main(void) { printf("returned %ld\n", run()); }
