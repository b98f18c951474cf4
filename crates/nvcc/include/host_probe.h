// Follows the user's declarations, so that cudagen can ask the host compiler about them.
// Each answer is a constant in the object file, behind a header that cudagen searches for.

typedef unsigned long long __cudagen_word;

#ifndef __cplusplus

#define __CUDAGEN_CONSTANT const

// This is `__cudagen::number` for C. An error inside a macro's expansion is traced to the line that uses it.
struct __cudagen_number {
  __cudagen_word kind, size, bits;
  double real;
};
#ifdef _MSC_VER
#define __CUDAGEN_ALIGNMENT __alignof
#define __CUDAGEN_SAME(A, B) _Generic((const volatile __typeof__(A) *)0, const volatile __typeof__(B) *: 1, default: 0)
#define __CUDAGEN_IS_REAL(n) _Generic(n, float: 1, double: 1, long double: 1, default: 0)
#define __CUDAGEN_WHOLE(n) _Generic(n, float: 0, double: 0, long double: 0, default: +n)
#else
#define __CUDAGEN_ALIGNMENT __alignof__
#define __CUDAGEN_SAME __builtin_types_compatible_p
#define __CUDAGEN_IS_REAL(n) (__builtin_classify_type(n) == 8)
#define __CUDAGEN_WHOLE(n) __builtin_choose_expr(__CUDAGEN_IS_REAL(n), 0, +n)
#endif
#define __CUDAGEN_NUMBER(n)                                                                                            \
  {__CUDAGEN_IS_REAL(n)     ? 3                                                                                        \
   : (__typeof__(+n))-1 < 0 ? 1                                                                                        \
                            : 2,                                                                                       \
   sizeof(+n) < 8 ? sizeof(+n) : 8, (__cudagen_word)__CUDAGEN_WHOLE(n), (double)+n}

#else

#define __CUDAGEN_CONSTANT extern constexpr
#define __CUDAGEN_ALIGNMENT alignof
// The first test also wants a trivial destructor, which has no bearing on the value.
#define __CUDAGEN_IS_ZEROED(T) (__is_trivially_constructible(T) || __has_trivial_constructor(T))

// Private members are asked about too, as is offsetof in any class.
#ifdef __CUDACC__
#pragma nv_diag_suppress 265, 308, 330, 410, 1427
#endif

namespace __cudagen {

template <class T> using type = T;
template <class...> struct types {};
template <class T> T value() noexcept;

template <class A, class B> struct same {
  static constexpr bool value = false;
};
template <class A> struct same<A, A> {
  static constexpr bool value = true;
};

template <class Result, class... Parameters> types<Result, Parameters...> signature(Result (*)(Parameters...));
template <class Result, class... Parameters> types<Result, Parameters...> signature(Result (*)(Parameters..., ...));

// The ABI passes a class directly only if it can be copied or moved, and each way of doing so is trivial.
template <class T, bool = __is_class(T) || __is_union(T)> struct hidden {
  static constexpr bool value = false;
};
template <class T> struct hidden<T, true> {
  static constexpr bool copies = __is_constructible(T, const T &), moves = __is_constructible(T, T &&);
  static constexpr bool value = !(copies || moves) || (copies && !__is_trivially_constructible(T, const T &)) ||
                                (moves && !__is_trivially_constructible(T, T &&));
};

// `msvc_results.h` has the cases in which this is true.
template <class T, bool = __is_class(T) || __is_union(T)> struct is_returned_indirectly {
  static constexpr bool value = false;
};

template <class Types> struct hidden_pointers {
  static constexpr __cudagen_word value = 0;
};
template <class First, class... Rest> struct hidden_pointers<types<First, Rest...>> {
  static constexpr __cudagen_word rest = hidden_pointers<types<Rest...>>::value;
  static constexpr __cudagen_word value = hidden<First>::value | rest << 1 | (rest & 1ull << 63);
};
template <class Result, class... Parameters>
constexpr __cudagen_word hidden_pointers_of(types<Result, Parameters...> *) {
  return hidden_pointers<types<Result, Parameters...>>::value | is_returned_indirectly<Result>::value;
}
template <class Result, class... Parameters> struct hidden<Result (*)(Parameters...), false> {
  static constexpr bool value = hidden_pointers_of((types<Result, Parameters...> *)nullptr) != 0;
};

// The kinds are 0 for no number, 1 for signed, 2 for unsigned, 3 for floating point and 4 for bool.
struct number {
  __cudagen_word kind, size, bits;
  double real;
};
constexpr number number_of(int n) { return {1, sizeof n, (__cudagen_word)n, 0}; }
constexpr number number_of(long n) { return {1, sizeof n, (__cudagen_word)n, 0}; }
constexpr number number_of(long long n) { return {1, sizeof n, (__cudagen_word)n, 0}; }
constexpr number number_of(unsigned n) { return {2, sizeof n, n, 0}; }
constexpr number number_of(unsigned long n) { return {2, sizeof n, n, 0}; }
constexpr number number_of(unsigned long long n) { return {2, sizeof n, n, 0}; }
constexpr number number_of(float n) { return {3, sizeof n, 0, (double)n}; }
constexpr number number_of(double n) { return {3, sizeof n, 0, n}; }
constexpr number number_of(long double n) { return {3, sizeof(double), 0, (double)n}; }
constexpr number number_of(bool n) { return {4, sizeof n, n, 0}; }
constexpr number number_of(const char *) { return {0, 0, 0, 0}; }
template <class T> number number_of(T *) = delete;

} // namespace __cudagen

#endif

#if defined(_MSC_VER) && !defined(__cplusplus)
#define __CUDAGEN_OFFSET(T, member) (&((T *)0)->member)
#else
#define __CUDAGEN_OFFSET __builtin_offsetof
#endif

// A value of which only one member is set. MSVC has no designators before C++20.
#if defined(_MSC_VER) && defined(__cplusplus)
#define __CUDAGEN_WITH(T, member, value)                                                                               \
  [] {                                                                                                                 \
    T whole{};                                                                                                         \
    whole.member = value;                                                                                              \
    return whole;                                                                                                      \
  }()
#else
#define __CUDAGEN_WITH(T, member, value) {.member = value}
#endif

#ifdef __GNUC__
#define __CUDAGEN_USED __attribute__((used))
#else
#define __CUDAGEN_USED
#endif

// The header of an answer is a mark, the question's number, and the size and the alignment of the value.
#define __CUDAGEN_ANSWER(number, ...)                                                                                  \
  __CUDAGEN_CONSTANT struct __cudagen_answer_##number {                                                                \
    __cudagen_word header[4];                                                                                          \
    __cudagen_type_##number value;                                                                                     \
  } __cudagen_value_##number __CUDAGEN_USED = {                                                                        \
      {0x216e656761647563, number, sizeof(__cudagen_type_##number), __CUDAGEN_ALIGNMENT(__cudagen_type_##number)},     \
      __VA_ARGS__};
