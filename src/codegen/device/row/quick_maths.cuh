// Maths functions with no branch and one special-function instruction, for bodies that would otherwise be
// bound by arithmetic.
#pragma once

#include "../tile/exp_sum.cuh"
#include "../tile/tanh.cuh"
#include "maths.cuh"

namespace xl::row {

/// exp(x) for x <= 0, as `exponentials` computes it.
template <class X>
XL_FN auto quickExp(const X& x) {
  return map(
      [](typename X::Value power) {
        const auto root = Decay<typename X::Value>{1}.root(power);
        return root * root;
      },
      x);
}

template <class A, class T = Float<A>>
XL_FN auto quickTanh(const A& a) {
  return map([](T x) { return tanhByRatio(x); }, a);
}

/// tanh(x * factor) in a third of quickTanh's instructions. Its error of 3e-7 is absolute, not relative.
template <class A, class T = Float<A>>
XL_FN auto roughTanh(const A& a, decltype(T{}) factor) {
  constexpr T kTwiceLog2OfE = 4 * Decay<T>::kHalfLog2OfE;
  return map([rate = factor *
                     kTwiceLog2OfE](T x) { return xl::fma(reciprocal(1 + powerOf2(x * rate)), T{-2}, T{1}); },
             a);
}

/// 1 / sqrt(x) to about an ulp, by one Newton step.
template <class A, class T = Float<A>>
XL_FN auto quickRsqrt(const A& a) {
  return map(
      [](T x) {
        const T rough = reciprocalRoot(x);
        const T better = xl::fma(xl::fma(-x * rough, rough, T{1}), rough / 2, rough);
        return better == better ? better : rough;
      },
      a);
}

/// a / b, for a finite quotient and a normal b. The product with the reciprocal is corrected by its
/// remainder, so a quotient that the type can hold comes out exact.
template <class A, class B, class T = Float<A, B>>
XL_FN auto quickQuotient(const A& a, const B& b) {
  return map(
      [](T x, T y) {
        const T rough = x * reciprocal(y);
        return xl::fma(-xl::fma(rough, y, -x), reciprocal(y), rough);
      },
      a, b);
}

// The functions below take plain numbers. The passes of python/xorlane/row put them in traced bodies.

/// exp(x / 2). Its square is exp(x), and is not flushed to zero where that is subnormal.
template <class T>
XL_FN T rootOfExp(T x) {
  return Decay<T>{1}.root(x);
}

/// 1 / (1 + exp(-x)), by one Newton step. The step needs a finite divisor, so infinity is limited to 2^127,
/// whose reciprocal is made 0.
XL_FN f32 logistic(f32 x) {
  const f32 divisor = minOrNan(1 + xl::exp(-x), 0x1p127F);
  const f32 guess = divisor == 0x1p127F ? 0 : reciprocal(divisor);
  return xl::fma(xl::fma(-divisor, guess, 1.0F), guess, guess);
}
XL_FN f64 logistic(f64 x) { return 1 / (1 + xl::exp(-x)); }
XL_FN f32 roughLogistic(f32 x) { return reciprocal(1 + powerOf2(x * (-2 * Decay<f32>::kHalfLog2OfE))); }

/// The power of two that scales b into [0.5, 1), or as near as a normal number can.
XL_FN f32 unitFor(f32 b) {
  const u32 exponent = lesser(greater(bitCast<u32>(b) & 0x7f800000u, 1u << 23), 252u << 23);
  return bitCast<f32>((253u << 23) - exponent);
}

/// a / b, correctly rounded, from the correctly rounded `inverse` of b (Markstein's correction). If the
/// product is 0, infinite or NaN, it is already right, and the correction would spoil it.
XL_FN f32 correctedQuotient(f32 a, f32 b, f32 inverse) {
  const f32 rough = a * inverse;
  const f32 better = xl::fma(xl::fma(-rough, b, a), inverse, rough);
  return xl::fabs(better) > 0 ? better : rough;
}

}  // namespace xl::row
