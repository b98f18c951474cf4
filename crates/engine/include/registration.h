// Takes the place of the file in which nvcc spells out an object's fatbin. The sections are filled in afterwards, so
// that the host code does not depend on the device code.
#include "fatbinary_section.h"

#ifdef _MSC_VER
#ifdef __CUDAGEN_RELOCATABLE
#define __CUDAGEN_SECTION "__nv_relfatbin"
#define __CUDAGEN_WRAPPER extern const __fatBinC_Wrapper_t __FATIDNAME(__NV_MODULE_ID)
#else
#define __CUDAGEN_SECTION ".nv_fatbin"
#define __CUDAGEN_WRAPPER static const __fatBinC_Wrapper_t __fatDeviceText
#endif
#pragma const_seg(__CUDAGEN_SECTION)
static const __declspec(allocate(__CUDAGEN_SECTION)) unsigned long long fatbinData[] = {1};
#pragma const_seg(".nvFatBinSegment")
extern "C" {
__declspec(allocate(".nvFatBinSegment")) __declspec(align(8)) __CUDAGEN_WRAPPER = {0x466243b1, 1, fatbinData, 0};
}
#pragma const_seg()
#elif defined(__CUDAGEN_RELOCATABLE)
extern "C" const unsigned long long fatbinData[];
asm(".pushsection __nv_relfatbin, \"a\"\n.balign 8\nfatbinData:\n.quad 0\n.popsection\n");
extern "C" const __fatBinC_Wrapper_t __FATIDNAME(__NV_MODULE_ID)
    __attribute__((aligned(8), section(".nvFatBinSegment"))) = {0x466243b1, 1, fatbinData, 0};
#else
extern "C" const unsigned long long fatbinData[];
asm(".pushsection .nv_fatbin, \"a\"\n.balign 8\nfatbinData:\n.quad 0\n.popsection\n");
static const __fatBinC_Wrapper_t __fatDeviceText
    __attribute__((aligned(8), section(".nvFatBinSegment"))) = {0x466243b1, 1, fatbinData, 0};
#endif

#ifdef __CUDAGEN_IMAGES
// The table holds the number of images and the offset of each. Then come the kernels that the first image does not
// serve, each as the byte that numbers its image and its name. A zero byte ends them.
#ifdef _MSC_VER
#pragma const_seg(".rdata$cudagen_images")
static const __declspec(allocate(".rdata$cudagen_images")) unsigned long long __cudagen_table_start[] = {1};
#pragma const_seg()
// The compiler must not take the table's content for known.
static const unsigned long long *volatile __cudagen_table = __cudagen_table_start;
// It has no built-in `strcmp`, and the source need not include a header.
static int __cudagen_compare(const char *one, const char *other) {
  while (*one && *one == *other)
    one++, other++;
  return *one - *other;
}
#else
asm(".pushsection .rodata.cudagen_images, \"a\"\n.balign 8\n__cudagen_table:\n.quad 0\n.popsection\n");
extern "C" const unsigned long long __cudagen_table[];
#define __cudagen_compare __builtin_strcmp
#endif

static __fatBinC_Wrapper_t __cudagen_wrappers[__CUDAGEN_IMAGES];
static void **__cudagen_handles[__CUDAGEN_IMAGES];
static unsigned __cudagen_current;

static bool __cudagen_is_served(const char *name) {
  const char *entry = (const char *)(__cudagen_table + 1 + __cudagen_table[0]);
  while (*entry && __cudagen_compare(entry + 1, name) != 0)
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
