// Follows a probe's helpers where the host compiler is MSVC.
// Rust expects a small struct in a register. MSVC returns it there only if it is plain data by the rules of C++03.

namespace __cudagen {

template <bool> struct only_if {};
template <> struct only_if<true> {
  typedef void type;
};

template <class Of> struct any_base {
  template <class T, class = typename only_if<__is_base_of(T, Of) && !__is_base_of(Of, T)>::type> operator T() const;
};

// An aggregate's first initialiser is for its first base, if it has one.
template <class T> auto has_base(int) -> decltype(void(T{any_base<T>{}}), char());
template <class T> int has_base(...);

template <class T> struct is_returned_indirectly<T, true> {
  static constexpr bool is_small = sizeof(T) <= 8 && (sizeof(T) & (sizeof(T) - 1)) == 0;
  static constexpr bool is_plain = __is_pod(T) && __is_aggregate(T) && sizeof(has_base<T>(0)) != 1;
  static constexpr bool value = is_small && !is_plain;
};

} // namespace __cudagen
