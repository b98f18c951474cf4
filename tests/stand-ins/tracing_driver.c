// A `libcuda` that runs nothing, and prints each call that orders work. Like the real one, it keeps a current context
// for each thread, and refuses a call that needs a context without one.
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum { INVALID_CONTEXT = 201, CAPTURE_ISOLATION = 905 };
enum { MAX_THREADS = 0, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, MEMORY_POOLS = 115 };

typedef unsigned long Handle;

static __thread Handle current;
static Handle handles, capturing;

static int in_context(void) { return current ? 0 : INVALID_CONTEXT; }

static int create(Handle *out) {
  *out = ++handles * 0x100;
  return in_context();
}

#define SUCCEEDS(name)                                                                                                 \
  int name() { return 0; }
#define NEEDS_CONTEXT(name)                                                                                            \
  int name() { return in_context(); }
#define CREATES(name)                                                                                                  \
  int name(Handle *out) { return create(out); }

// clang-format off
SUCCEEDS(cuInit) SUCCEEDS(cuDevicePrimaryCtxRelease_v2) SUCCEEDS(cuMemFree_v2) SUCCEEDS(cuStreamAttachMemAsync)
NEEDS_CONTEXT(cuCtxSynchronize) NEEDS_CONTEXT(cuEventDestroy_v2) NEEDS_CONTEXT(cuEventSynchronize)
NEEDS_CONTEXT(cuStreamDestroy_v2) NEEDS_CONTEXT(cuModuleUnload) NEEDS_CONTEXT(cuFuncSetAttribute)
NEEDS_CONTEXT(cuMemcpyHtoDAsync_v2) NEEDS_CONTEXT(cuMemcpyDtoHAsync_v2) NEEDS_CONTEXT(cuEventElapsedTime)
NEEDS_CONTEXT(cuOccupancyMaxPotentialBlockSize)
CREATES(cuMemAlloc_v2) CREATES(cuMemAllocManaged) CREATES(cuEventCreate) CREATES(cuStreamCreate)
CREATES(cuModuleLoadData) CREATES(cuModuleGetFunction);
// clang-format on

int cuGetErrorString(int error, const char **out) {
  *out = "the stand-in's words";
  return 0;
}

int cuDeviceGet(int *out, int ordinal) {
  *out = ordinal;
  return 0;
}

int cuDeviceGetAttribute(int *out, int which) {
  *out = which == CAPABILITY_MAJOR ? 9 : which == CAPABILITY_MINOR || which == MEMORY_POOLS ? 0 : 1024;
  return 0;
}

int cuDevicePrimaryCtxRetain(Handle *out, int device) {
  *out = device + 1;
  return 0;
}

int cuCtxGetCurrent(Handle *out) {
  *out = current;
  return 0;
}

int cuCtxSetCurrent(Handle context) {
  current = context;
  return 0;
}

int cuFuncGetAttribute(int *out, int which) {
  *out = which == MAX_THREADS ? 1024 : 0;
  return in_context();
}

int cuModuleGetGlobal_v2(Handle *address, size_t *bytes) {
  *bytes = sizeof(int);
  return create(address);
}

int cuStreamBeginCapture_v2(Handle stream) {
  capturing = stream;
  return in_context();
}

int cuStreamEndCapture(Handle stream, Handle *graph) {
  capturing = *graph = 0;
  return in_context();
}

// Standard output is not buffered here, so that these lines keep their place among the program's own.
int cuStreamWaitEvent(Handle stream, Handle event) {
  dprintf(1, "wait %lx for %lx\n", stream, event);
  return capturing && stream == capturing ? CAPTURE_ISOLATION : in_context();
}

int cuEventRecord(Handle event, Handle stream) {
  dprintf(1, "record %lx on %lx\n", event, stream);
  return in_context();
}

int cuStreamSynchronize(Handle stream) {
  dprintf(1, "synchronise %lx\n", stream);
  return in_context();
}

// Every kernel's first two arguments start with a pointer.
int cuLaunchKernel(Handle kernel, int gx, int gy, int gz, int bx, int by, int bz, int shared, Handle stream,
                   Handle **arguments) {
  dprintf(1, "launch on %lx in %lx with %lx %lx\n", stream, current, *arguments[0], *arguments[1]);
  return in_context();
}
