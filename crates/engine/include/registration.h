// Takes the place of the file in which nvcc spells out an object's fatbin. The sections are filled in afterwards, so
// that the host code does not depend on the device code.
#include "fatbinary_section.h"

extern "C" const unsigned long long fatbinData[];
#ifdef __CUDAGEN_RELOCATABLE
asm(".pushsection __nv_relfatbin, \"a\"\n.balign 8\nfatbinData:\n.quad 0\n.popsection\n");
extern "C" const __fatBinC_Wrapper_t __FATIDNAME(__NV_MODULE_ID)
    __attribute__((aligned(8), section(".nvFatBinSegment"))) = {0x466243b1, 1, fatbinData, 0};
#else
asm(".pushsection .nv_fatbin, \"a\"\n.balign 8\nfatbinData:\n.quad 0\n.popsection\n");
static const __fatBinC_Wrapper_t __fatDeviceText
    __attribute__((aligned(8), section(".nvFatBinSegment"))) = {0x466243b1, 1, fatbinData, 0};
#endif

#ifdef __CUDAGEN_IMAGES
// The table holds the number of images and the offset of each. Then come the kernels that the first image does not
// serve, each as the byte that numbers its image and its name. A zero byte ends them.
asm(".pushsection .rodata.cudagen_images, \"a\"\n.balign 8\n__cudagen_table:\n.quad 0\n.popsection\n");
extern "C" const unsigned long long __cudagen_table[];

static __fatBinC_Wrapper_t __cudagen_wrappers[__CUDAGEN_IMAGES];
static void **__cudagen_handles[__CUDAGEN_IMAGES];
static unsigned __cudagen_current;

static bool __cudagen_is_served(const char *name) {
  const char *entry = (const char *)(__cudagen_table + 1 + __cudagen_table[0]);
  while (*entry && __builtin_strcmp(entry + 1, name) != 0)
    entry += __builtin_strlen(entry) + 1;
  return (unsigned)*entry == __cudagen_current;
}

static void __cudagen_unregister(void) {
  for (unsigned image = 1; image < __cudagen_table[0]; image++)
    __cudaUnregisterFatBinary(__cudagen_handles[image]);
}

// nvcc's own callback runs once for each image, and registers what that image serves.
static void __cudagen_register_patches(void (*callback)(void **)) {
  for (__cudagen_current = 1; __cudagen_current < __cudagen_table[0]; __cudagen_current++) {
    __fatBinC_Wrapper_t *wrapper = &__cudagen_wrappers[__cudagen_current];
    *wrapper = __fatDeviceText;
    wrapper->data = fatbinData + __cudagen_table[1 + __cudagen_current] / 8;
    void **handle = __cudagen_handles[__cudagen_current] = __cudaRegisterFatBinary(wrapper);
    callback(handle);
    __cudaRegisterFatBinaryEnd(handle);
  }
  if (__cudagen_table[0] > 1)
    atexit(__cudagen_unregister);
}

#define __cudagenRegisterEntry(handle, pointer, name, ...)                                                             \
  if (__cudagen_is_served(#name))                                                                                      \
  __cudaRegisterEntry(handle, pointer, name, __VA_ARGS__)
#define __cudagenRegisterBinary(callback)                                                                              \
  __cudaRegisterBinary(callback);                                                                                      \
  __cudagen_register_patches(callback)
#endif

#if defined(__CUDAGEN_QUICK_STUBS) && defined(__OPTIMIZE__) && !defined(__clang__)
#define __CUDAGEN_PUSHED_OPTIONS
#pragma GCC push_options
#pragma GCC optimize("O0")
#endif
