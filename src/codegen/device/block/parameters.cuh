// How a caller's arguments reach a device function.
#pragma once

#include "../platform/numbers.cuh"

// The vendors' 16-bit floats, whether or not the caller includes their headers.
struct __half;
struct __nv_bfloat16;
struct __hip_bfloat16;
struct hip_bfloat16;

namespace xl {

/// Whether a `Given` has the bits of a `T`, and is no more const.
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

/// A thread's array of 16-bit floats. It is copied in, and back unless `T` is const, since one type may not
/// be read as another. The compiler drops the copies.
template <class T, int kCount>
class Halves {
  using Element = typename Unqualified<T>::Type;

 public:
  template <class Given, class = typename If<kPassesFor<Given, T>, Unqualified<int>, int>::Type>
  XL_FN Halves(Given (&given)[kCount]) : given_(const_cast<typename Unqualified<Given>::Type*>(given)) {
    XL_UNROLL
    for (int i = 0; i < kCount; ++i) values_[i] = bitCast<Element>(given[i]);
  }
  Halves(const Halves&) = delete;
  XL_FN ~Halves() {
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

/// Only the host back end checks these. Larger blocks are fine unless warps exchange.
XL_FN void requireThreads(int threads, bool isExact) {
  expect(threadsInBlock() >= threads && (!isExact || threadsInBlock() == threads),
         "a call of a device function in a block that has not the threads of its layout");
}
XL_FN void requireCols(int cols, int most) {
  expect(cols <= most, "a call of a device function with more `cols` than its layout has");
}

}  // namespace xl
