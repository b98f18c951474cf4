// Stands in for all of Microsoft's headers. It has what CUDA's own need, and hardly any C++ library.
#pragma once

#ifndef WITH_ANY_RUNTIME
#ifdef _DLL
#pragma detect_mismatch("RuntimeLibrary", "MD_DynamicRelease")
#else
#pragma detect_mismatch("RuntimeLibrary", "MT_StaticRelease")
#endif
#endif

#define _CRTIMP
#define _ACRTIMP
#define __CRTDECL __cdecl
#define NULL 0
#define offsetof(type, field) __builtin_offsetof(type, field)
#define assert(condition) ((void)0)
#define stderr __acrt_iob_func(2)
#define CHAR_BIT 8
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffu
#define INFINITY __builtin_huge_valf()

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
// cudafe++ puts an `#include` right after this name.
typedef unsigned long long size_t;
typedef long long int64_t, ptrdiff_t, intptr_t, time_t;
typedef unsigned long long uint64_t, uintptr_t;
typedef long clock_t;
typedef char *va_list;
typedef struct _iobuf FILE;

#ifdef __cplusplus
namespace std {
using ::int16_t;
using ::int32_t;
using ::int64_t;
using ::int8_t;
using ::ptrdiff_t;
using ::size_t;
using ::uint16_t;
using ::uint32_t;
using ::uint64_t;
using ::uint8_t;
template <class T> constexpr T &&move(T &value) { return static_cast<T &&>(value); }
template <class T, class U> constexpr T &&forward(U &&value) { return static_cast<T &&>(value); }
template <bool, class T> struct enable_if {};
template <class T> struct enable_if<true, T> {
  typedef T type;
};
template <bool B, class T = void> using enable_if_t = typename enable_if<B, T>::type;
template <class, class> constexpr bool is_same_v = false;
template <class T> constexpr bool is_same_v<T, T> = true;
template <class T, class U> struct is_same {
  static constexpr bool value = is_same_v<T, U>;
};
template <class T> constexpr bool is_arithmetic_v = false;
template <class, class> using _Common_float_type_t = double;
} // namespace std
template <class T> bool isnan(T x) { return x != x; }
template <class T> bool isinf(T x) { return x == x && x - x != 0; }
template <class T> bool isfinite(T x) { return x - x == 0; }
extern "C" {
#else
#define bool _Bool
#define true 1
#define false 0
#endif

void *malloc(size_t), *calloc(size_t, size_t), free(void *), exit(int);
void *memcpy(void *, const void *, size_t), *memmove(void *, const void *, size_t), *memset(void *, int, size_t);
int memcmp(const void *, const void *, size_t), atexit(void (*)(void)), printf(const char *, ...);
size_t strlen(const char *), fwrite(const void *, size_t, size_t, FILE *);
FILE *fopen(const char *, const char *), *__acrt_iob_func(unsigned);
int fclose(FILE *), fprintf(FILE *, const char *, ...), snprintf(char *, size_t, const char *, ...);
void _Exit(int);
double _j0(double), _j1(double), _jn(int, double), _y0(double), _y1(double), _yn(int, double);
unsigned short _byteswap_ushort(unsigned short);
unsigned long _byteswap_ulong(unsigned long);
uint64_t _byteswap_uint64(uint64_t);

#ifdef __cplusplus
}
namespace std {
using ::fprintf;
using ::printf;
} // namespace std
#endif
