// Appended to a preprocessed source, so that cudagen can ask nvcc about its types.

// Private members and types are asked about too, as is offsetof in any class.
#pragma nv_diag_suppress 265, 308, 330, 410, 1427

namespace __cudagen {

template <unsigned long long...> struct numbers;
template <class...> struct types;
template <class T> T value() noexcept;

template <class Result, class... Parameters> types<Result, Parameters...> *signature(Result (*)(Parameters...));

template <class T, bool = __is_enum(T)> struct sign {
  static constexpr bool negative = false;
};
template <class T> struct sign<T, true> {
  static constexpr bool negative = (__underlying_type(T))-1 < 0;
};

// `msvc_results.h` has the cases in which this is true.
template <class T, bool = __is_class(T) || __is_union(T)> struct is_returned_indirectly {
  static constexpr bool value = false;
};

template <class T> struct wrapped {
  T value;
  char end;
};

template <class T, class = void> struct layout {
  typedef numbers<0, 0, 0, 1> answer;
  typedef char complete;
};
template <class T> struct layout<T, decltype(void(sizeof(T)))> {
  typedef numbers<sizeof(T), alignof(T), sign<T>::negative, __is_trivially_constructible(T)> answer;
  typedef T complete;
};

} // namespace __cudagen
