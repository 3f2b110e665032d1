// A tanh with no branch, for the softcaps of the losses and the sampler.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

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

}  // namespace xl
