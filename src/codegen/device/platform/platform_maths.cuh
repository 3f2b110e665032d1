// The maths that any device code may use, with or without `xl::`. docs/device-functions.md lists it.
#pragma once

// clang-format off
#define XL_EACH_MATH_1(X) \
  X(atan) X(ceil) X(cos) X(erf) X(exp) X(exp2) X(expm1) X(fabs) X(floor) X(log) X(log1p) X(log2) X(rint) X(round) \
  X(sin) X(sqrt) X(tanh) X(trunc)
#define XL_EACH_MATH_2(X) X(copysign) X(fmax) X(fmin) X(fmod) X(pow)
// clang-format on

// NVRTC before 12.3 has no `__builtin_bit_cast`. It folds these divisions in a constant's initializer only.
#if defined(__CUDACC_RTC__) && __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 3 && !defined(INFINITY)
namespace xl {
[[maybe_unused]] XL_CONSTANT f32 kOneOverZero = 1.0F / 0.0F, kZeroOverZero = -(0.0F / 0.0F);
}
#define INFINITY (+::xl::kOneOverZero)
#define NAN (+::xl::kZeroOverZero)
#endif
#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#endif
#ifndef NAN
#define NAN __builtin_bit_cast(float, 0x7fffffff)
#endif

namespace xl {

XL_FN f16::operator f32() const { return widen(*this); }
XL_FN bf16::operator f32() const { return bitCast<f32>(u32{bits} << 16); }

XL_EACH_MATH_1(XL_MATH_1)
XL_EACH_MATH_2(XL_MATH_2)

/// The templates below cover what a compiler's own overloads lack, such as a float with an integer.
/// `IfNumber` keeps them from matching the row language's values, which have functions of the same names.
template <class T>
using IfNumber = decltype(static_cast<f64>(T{}));
template <class T, class = IfNumber<T>>
XL_FN T abs(T x) {
  return x <= 0 ? 0 - x : x;
}
template <class A, class B, class = IfNumber<A>, class = IfNumber<B>>
XL_FN auto max(A a, B b) {
  return +(a > b || b != b ? a : b);
}
template <class A, class B, class = IfNumber<A>, class = IfNumber<B>>
XL_FN auto min(A a, B b) {
  return +(a < b || b != b ? a : b);
}

}  // namespace xl

#if defined(__CUDACC__) || defined(__HIP__)
namespace xl {
using ::isfinite, ::isinf, ::isnan, ::rsqrt;
}
#else
/// The global maths functions that the GPU compilers declare by themselves. Each is a template, so that a
/// program's own function of the same name wins.
namespace xl::globals {

template <class... T>
using Floating = If<(kSame<decltype(+T{}), f32> && ...), f32, f64>;
#define XL_GLOBAL(name)                              \
  template <class... T, class Real = Floating<T...>> \
  XL_FN Real name(T... x) {                          \
    return xl::name(static_cast<Real>(x)...);        \
  }                                                  \
  template <class... T>                              \
  XL_FN f32 name##f(T... x) {                        \
    return xl::name(static_cast<f32>(x)...);         \
  }
XL_EACH_MATH_1(XL_GLOBAL)
XL_EACH_MATH_2(XL_GLOBAL)
XL_GLOBAL(fma)
using xl::abs, xl::max, xl::min;

template <class T, class = IfNumber<T>, class Real = Floating<T>>
XL_FN Real rsqrt(T x) {
  return 1 / sqrt(static_cast<Real>(x));
}
template <class T>
XL_FN f32 rsqrtf(T x) {
  return rsqrt(static_cast<f32>(x));
}
template <class T, class = IfNumber<T>>
XL_FN bool isnan(T x) {
  return x != x;
}
template <class T, class = IfNumber<T>>
XL_FN bool isinf(T x) {
  return abs(x) == INFINITY;
}
template <class T, class = IfNumber<T>>
XL_FN bool isfinite(T x) {
  return abs(x) < INFINITY;
}

}  // namespace xl::globals

namespace xl {
using globals::isfinite, globals::isinf, globals::isnan, globals::rsqrt;
}
using namespace xl::globals;
#endif

namespace xl {

/// a * b, to within an ulp. Two finite factors give a finite product.
XL_FN f64 saturatedProduct(f64 a, f64 b) {
#ifdef __CUDA_ARCH__
  return __dmul_rz(a, b);
#else
  const f64 product = a * b;
  return isinf(product) && isfinite(a) && isfinite(b) ? xl::copysign(1.7976931348623157e308, product)
                                                      : product;
#endif
}

}  // namespace xl
