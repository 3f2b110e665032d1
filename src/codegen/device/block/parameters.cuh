// The parameter types of a DeviceHeader's functions, which let a caller pass the vendors' 16-bit floats, and
// the checks of a call.
#pragma once

#include "../platform/numbers.cuh"

// The vendors' 16-bit floats are declared here, because the caller may not include their headers.
struct __half;
struct __nv_bfloat16;
struct __hip_bfloat16;
struct hip_bfloat16;

namespace xl {

/// Whether a `Given` may be passed as a `T`: it has the same bits, and passing it drops no const.
template <class Given, class T>
constexpr bool kPassesFor = kSame<Given, T> || (kSame<T, f16> && kSame<Given, __half>) ||
                            (kSame<T, bf16> && (kSame<Given, __nv_bfloat16> || kSame<Given, __hip_bfloat16> ||
                                                kSame<Given, hip_bfloat16>));
template <class Given, class T>
constexpr bool kPassesFor<Given, const T> = kPassesFor<Given, T>;
template <class Given, class T>
constexpr bool kPassesFor<const Given, const T> = kPassesFor<Given, T>;

template <class T>
struct Unqualified {
  using Type = T;
};
template <class T>
struct Unqualified<const T> : Unqualified<T> {};

/// A parameter for a thread's array of 16-bit floats. C++ does not allow reading one type as another, so the
/// array is copied in, and copied back unless `T` is const. The compiler removes the copies.
template <class T, int kCount>
class HalfArray {
  using Element = typename Unqualified<T>::Type;

 public:
  template <class Given, class = typename If<kPassesFor<Given, T>, Unqualified<int>, int>::Type>
  XL_FN HalfArray(Given (&given)[kCount]) : given_(const_cast<typename Unqualified<Given>::Type*>(given)) {
    XL_UNROLL
    for (int i = 0; i < kCount; ++i) values_[i] = bitCast<Element>(given[i]);
  }
  HalfArray(const HalfArray&) = delete;
  XL_FN ~HalfArray() {
    if constexpr (kSame<T, Element>) {
      XL_UNROLL
      for (int i = 0; i < kCount; ++i)
        XL_COPY(static_cast<Element*>(given_) + i, values_ + i, sizeof(Element));
    }
  }

  XL_FN auto& values() { return static_cast<T(&)[kCount]>(values_); }

 private:
  void* given_;
  Element values_[kCount];
};

template <class T>
class HalfPointer {
 public:
  XL_FN HalfPointer(T* given) : address_(given) {}
  template <class Given, class = typename If<kPassesFor<Given, T>, Unqualified<int>, int>::Type>
  XL_FN HalfPointer(Given* given) : address_(reinterpret_cast<T*>(given)) {}
  XL_FN operator T*() const { return address_; }

 private:
  T* address_;
};

/// Only the host back end makes these two checks. A block may be larger than the layout, unless its warps
/// exchange data.
XL_FN void requireThreads(int threads, bool isExact) {
  expect(threadsInBlock() >= threads && (!isExact || threadsInBlock() == threads),
         "a call of a device function in a block that has not the threads of its layout");
}
XL_FN void requireCols(int cols, int most) {
  expect(cols <= most, "a call of a device function with more `cols` than its layout has");
}

}  // namespace xl
