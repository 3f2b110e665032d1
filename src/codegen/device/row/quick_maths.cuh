// Maths functions with no branch and one special-function instruction, for bodies that would otherwise be
// bound by arithmetic.
#pragma once

#include "../tile/exp_sum.cuh"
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

/// tanh(x) as x P(x^2) / Q(x^2), fitted for the least relative error up to x = 9, where tanh rounds to 1.
/// With rounding, the relative error is 4e-7.
XL_FN f32 tanhByRatio(f32 given) {
  const f32 x = limitSize(given, 9.0F);
  const auto series = [square = x * x](f32 a, f32 b, f32 c, f32 d) {
    return xl::fma(xl::fma(xl::fma(xl::fma(d, square, c), square, b), square, a), square, 1.0F);
  };
  return x * series(0.133839801F, 3.49899638e-3F, 2.06612676e-5F, 1.34198279e-8F) *
         reciprocal(series(0.46717301F, 2.58902069e-2F, 3.29103874e-4F, 7.80473215e-7F));
}
XL_FN f64 tanhByRatio(f64 x) { return xl::tanh(x); }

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

}  // namespace xl::row
