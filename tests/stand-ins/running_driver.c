// A `libcuda` with two GPUs of compute capability 9.0, which keeps contexts, images and their variables in host memory.
//
// It reads the real machine code, but cannot run it. A launch writes to the kernel's first argument, an `int *`:
//   the low half of the first constant in the kernel's code that has 0x5eed as its high half,
//   plus 1000 times the `__constant__ int gain`, if the image has one,
//   plus 100000 times the `int` at the first address in the image's table of variables, which then grows by one.
#define _GNU_SOURCE
#include <elf.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, NOT_FOUND = 500 };
enum { GPUS = 2, MAX_DYNAMIC_SHARED = 8, USUAL_SHARED = 48 << 10 };

struct Context {
  int device;
  uint64_t id;
};

struct Stream {
  struct Context *context;
  int is_capturing;
};

struct Module {
  char *cubin;
  struct Context *context;
  // The contents of each section.
  char **memory;
};

struct Library {
  char *cubin;
  struct Module *modules[GPUS];
};

// A `CUfunction`, or with a library a `CUkernel`.
struct Function {
  struct Module *module;
  struct Library *library;
  char *name;
  int attributes[16];
  struct Function *in_context[GPUS];
};

static struct Context contexts[GPUS] = {{0, 1}, {1, 2}};
static __thread struct Context *current;
static atomic_int loaded;

static Elf64_Shdr *sections(char *cubin) { return (Elf64_Shdr *)(cubin + ((Elf64_Ehdr *)cubin)->e_shoff); }

static int section(char *cubin, const char *start, const char *rest) {
  Elf64_Ehdr *header = (Elf64_Ehdr *)cubin;
  for (int i = 0; i < header->e_shnum; i++) {
    char *name = cubin + sections(cubin)[header->e_shstrndx].sh_offset + sections(cubin)[i].sh_name;
    if (!strncmp(name, start, strlen(start)) && !strcmp(name + strlen(start), rest))
      return i;
  }
  return 0;
}

static Elf64_Sym *symbols(char *cubin) {
  return (Elf64_Sym *)(cubin + sections(cubin)[section(cubin, ".symtab", "")].sh_offset);
}

// The first machine code in a fatbin or behind its wrapper, which must not be compressed.
static char *copy_of_cubin(const char *image) {
  if (*(uint32_t *)image == 0x466243b1)
    image = *(char **)(image + 8);
  if (*(uint32_t *)image == 0xba55ed50)
    image = memmem(image, 16 + *(uint64_t *)(image + 8), ELFMAG, SELFMAG);
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
  size_t size = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
  loaded++;
  return memcpy(malloc(size), image, size);
}

static struct Module *instantiate(char *cubin) {
  int count = ((Elf64_Ehdr *)cubin)->e_shnum;
  struct Module *module = malloc(sizeof *module);
  *module = (struct Module){cubin, current, calloc(count, sizeof(char *))};
  for (int i = 0; i < count; i++) {
    Elf64_Shdr *one = &sections(cubin)[i];
    module->memory[i] = calloc(1, one->sh_size + 8);
    if (one->sh_type != SHT_NOBITS)
      memcpy(module->memory[i], cubin + one->sh_offset, one->sh_size);
  }
  Elf64_Shdr *table = &sections(cubin)[section(cubin, ".rela.nv.constant4", "")];
  for (Elf64_Rela *one = (void *)(cubin + table->sh_offset); (char *)one < cubin + table->sh_offset + table->sh_size;
       one++) {
    Elf64_Sym *symbol = &symbols(cubin)[ELF64_R_SYM(one->r_info)];
    *(char **)(module->memory[table->sh_info] + one->r_offset) = module->memory[symbol->st_shndx] + symbol->st_value;
  }
  return module;
}

#define SUCCEEDS(name)                                                                                                 \
  int name() { return 0; }
// Defines a function whose first parameter takes this value.
#define GIVES(name, type, value, ...)                                                                                  \
  int name(type *out, ##__VA_ARGS__) {                                                                                 \
    *out = value;                                                                                                      \
    return 0;                                                                                                          \
  }

static int attribute_of_gpu(int which) {
  int values[128] = {[1] = 1024, 1024,         1024,     64,       INT32_MAX,       65535,
                     65535,      USUAL_SHARED, [16] = 4, [75] = 9, [97] = 227 << 10};
  return values[which % 128];
}

static struct Stream *new_stream(void) {
  struct Stream *stream = calloc(1, sizeof *stream);
  stream->context = current;
  return stream;
}

// clang-format off
SUCCEEDS(cuInit) SUCCEEDS(cuDevicePrimaryCtxRelease_v2) SUCCEEDS(cuCtxSynchronize) SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamDestroy_v2) SUCCEEDS(cuStreamWaitEvent) SUCCEEDS(cuMemFree_v2) SUCCEEDS(cuEventCreate)
SUCCEEDS(cuEventRecord) SUCCEEDS(cuEventSynchronize) SUCCEEDS(cuEventDestroy_v2) SUCCEEDS(cuGraphAddKernelNode_v2)
SUCCEEDS(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags) SUCCEEDS(cuOccupancyMaxActiveClusters)
GIVES(cuDriverGetVersion, int, 99000)
GIVES(cuDeviceGetCount, int, GPUS)
GIVES(cuDeviceGet, int, ordinal, int ordinal)
GIVES(cuDeviceGetName, char, 0)
GIVES(cuDeviceGetAttribute, int, attribute_of_gpu(which), int which)
GIVES(cuDevicePrimaryCtxRetain, struct Context *, &contexts[device], int device)
GIVES(cuCtxGetCurrent, struct Context *, current)
GIVES(cuCtxGetDevice, int, current->device)
GIVES(cuStreamCreate, struct Stream *, new_stream())
GIVES(cuMemAlloc_v2, void *, calloc(1, size), size_t size)
GIVES(cuMemGetInfo_v2, size_t, (size_t)(100000 - loaded) << 20)
GIVES(cuEventElapsedTime, float, 2.0f)
GIVES(cuModuleLoadData, struct Module *, instantiate(copy_of_cubin(image)), const char *image)
GIVES(cuFuncGetModule, struct Module *, function->module, struct Function *function)
GIVES(cuFuncGetAttribute, int, function->attributes[which], int which, struct Function *function);
// clang-format on

int cuGetErrorString(int error, const char **out) { return *out = "the stand-in's words", 0; }
int cuCtxSetCurrent(struct Context *context) { return current = context, 0; }
int cuDevicePrimaryCtxReset_v2(int device) { return contexts[device].id += GPUS, 0; }
int cuFuncSetAttribute(struct Function *function, int which, int value) {
  return function->attributes[which] = value, 0;
}
int cuOccupancyMaxPotentialBlockSize(int *grid, int *block) { return *block = 384, 0; }
int cuModuleUnload(struct Module *module) { return loaded--, 0; }
int cuLibraryUnload(struct Library *library) { return loaded--, 0; }
int cuStreamBeginCapture_v2(struct Stream *stream) { return stream->is_capturing = 1, 0; }
int cuStreamEndCapture(struct Stream *stream) { return stream->is_capturing = 0; }
int cuStreamIsCapturing(struct Stream *stream, int *out) { return *out = stream && stream->is_capturing, 0; }
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t size) { return memcpy(to, from, size), 0; }
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t size) { return memcpy(to, from, size), 0; }
int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t size) { return memcpy(to, from, size), 0; }

int cuCtxGetId(struct Context *context, uint64_t *out) {
  context = context ? context : current;
  return context ? *out = context->id, 0 : INVALID_CONTEXT;
}

int cuStreamGetCtx(struct Stream *stream, struct Context **out) {
  *out = stream ? stream->context : current;
  return *out ? 0 : INVALID_CONTEXT;
}

int cuLibraryLoadData(struct Library **out, const char *image) {
  *out = calloc(1, sizeof **out);
  (*out)->cubin = copy_of_cubin(image);
  return 0;
}

int cuLibraryGetModule(struct Module **out, struct Library *library) {
  if (!current)
    return INVALID_CONTEXT;
  struct Module **module = &library->modules[current->device];
  *out = *module = *module ? *module : instantiate(library->cubin);
  return 0;
}

int cuModuleGetFunction(struct Function **out, struct Module *module, const char *name) {
  if (!section(module->cubin, ".text.", name))
    return NOT_FOUND;
  *out = malloc(sizeof **out);
  **out = (struct Function){module, NULL, strdup(name), {1024, [MAX_DYNAMIC_SHARED] = USUAL_SHARED}};
  return 0;
}

int cuLibraryGetKernel(struct Function **out, struct Library *library, const char *name) {
  *out = malloc(sizeof **out);
  **out = (struct Function){NULL, library, strdup(name)};
  return 0;
}

int cuKernelGetFunction(struct Function **out, struct Function *kernel) {
  struct Module *module;
  int status = cuLibraryGetModule(&module, kernel->library);
  if (!status && !kernel->in_context[current->device])
    status = cuModuleGetFunction(&kernel->in_context[current->device], module, kernel->name);
  *out = status ? NULL : kernel->in_context[current->device];
  return status;
}

int cuModuleGetGlobal_v2(int **address, size_t *size, struct Module *module, const char *name) {
  char *cubin = module->cubin;
  Elf64_Shdr *table = &sections(cubin)[section(cubin, ".symtab", "")];
  for (Elf64_Sym *one = symbols(cubin); one < symbols(cubin) + table->sh_size / sizeof *one; one++)
    if (!strcmp(cubin + sections(cubin)[table->sh_link].sh_offset + one->st_name, name))
      return *address = (int *)(module->memory[one->st_shndx] + one->st_value), *size = one->st_size, 0;
  return NOT_FOUND;
}

int cuLaunchKernel(struct Function *function, int x, int y, int z, int block_x, int block_y, int block_z, int shared,
                   struct Stream *stream, int ***arguments) {
  struct Context *context;
  if (cuStreamGetCtx(stream, &context) || (function->library && cuKernelGetFunction(&function, function)))
    return INVALID_CONTEXT;
  struct Module *module = function->module;
  if (module->context != context || current != context)
    return INVALID_HANDLE;
  if (shared > function->attributes[MAX_DYNAMIC_SHARED])
    return INVALID_VALUE;
  int code = section(module->cubin, ".text.", function->name), result = 0, *gain;
  uint32_t *words = (uint32_t *)module->memory[code];
  for (size_t i = 0; !result && i < sections(module->cubin)[code].sh_size / 4; i++)
    result = words[i] >> 16 == 0x5eed ? words[i] & 0xffff : 0;
  size_t size;
  if (!cuModuleGetGlobal_v2(&gain, &size, module, "gain"))
    result += 1000 * *gain;
  int table = section(module->cubin, ".nv.constant4", "");
  if (table)
    result += 100000 * atomic_fetch_add(*(atomic_int **)module->memory[table], 1);
  **arguments[0] = result;
  return 0;
}

int cuLaunchCooperativeKernel(void *function, int x, int y, int z, int block_x, int block_y, int block_z, int shared,
                              void *stream, int ***arguments) {
  return cuLaunchKernel(function, x, y, z, block_x, block_y, block_z, shared, stream, arguments);
}

int cuLaunchKernelEx(int *config, void *function, int ***arguments) {
  return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, config[6], *(void **)&config[8], arguments);
}

int cuGetProcAddress_v2(const char *name, void **out) {
  *out = !strcmp(name, "cuLibraryLoadData")    ? (void *)cuLibraryLoadData
         : !strcmp(name, "cuLibraryGetKernel") ? (void *)cuLibraryGetKernel
                                               : (void *)cuLaunchKernel;
  return 0;
}
