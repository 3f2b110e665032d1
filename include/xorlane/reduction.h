#pragma once

#include <cstdint>
#include <string>

#include "xorlane/dtype.h"

namespace xorlane {

enum class Reduction : std::uint8_t {
  sum,  ///< For sum, product and sumOfSquares, integers accumulate in 64 bits and wrap.
  product,
  sumOfSquares,
  mean,
  variance,
  logSumExp,
  max,
  min,
  argmax,  ///< Over several axes, the index into those axes flattened.
  argmin,
};

/// A reduction of your own, as C++ expressions. They may call exp, fabs, fma, fmax, fmin, log, log1p, pow,
/// sqrt and tanh on every back end. A mistake in one throws CompileError, whose message names the field.
struct CustomReduction {
  /// The type of `x`, `a`, `b` and each expression. It has 32 or 64 bits.
  DType accumulator = DType::f32;
  /// Transforms an element `x`, whose index is `i`.
  std::string map = "x";
  /// Combines two partial results `a` and `b`. It must be associative and commutative, since the layout
  /// decides the order.
  std::string combine;
  std::string identity;
  /// Gives the result from the total `a` and the number of elements `n`.
  std::string finish = "a";
};

}  // namespace xorlane
