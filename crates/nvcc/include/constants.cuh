// Appended to a preprocessed source after probe.cuh, so that cudagen can ask nvcc for the values of constants.

namespace __cudagen {

template <class T, bool = __is_enum(T)> struct number {
  typedef T type;
};
template <class T> struct number<T, true> {
  typedef __underlying_type(T) type;
};

template <class T> constexpr wrapped<T> hold(const T &value) { return {value, 1}; }

template <class T, unsigned long long N> constexpr wrapped<T[N]> hold(const T (&values)[N]) {
  wrapped<T[N]> all{{}, 1};
  for (unsigned long long i = 0; i < N; i++)
    all.value[i] = values[i];
  return all;
}

// Only a pointer to characters has a value that means something in Rust.
template <class T> struct text;
template <> struct text<char> {
  typedef wrapped<char[4096]> type;
};
template <class T> constexpr typename text<T>::type hold(const T *const &characters) {
  typename text<T>::type all{{}, 1};
  for (int i = 0; (all.value[i] = characters[i]); i++) {
  }
  return all;
}

// The numbers are the array's length, or 0, and the size of an element.
template <class T> struct held;
template <class T> struct held<const wrapped<T>> {
  typedef numbers<0, sizeof(T)> sizes;
  typedef types<T, typename number<T>::type> elements;
};
template <class T, unsigned long long N> struct held<const wrapped<T[N]>> {
  typedef numbers<N, sizeof(T)> sizes;
  typedef types<T, typename number<T>::type> elements;
};

} // namespace __cudagen
