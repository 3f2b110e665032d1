// Functions that are compiled once and called. All other code is inlined and copied for each of a thread's
// slots, which makes a long function slow to compile.
#pragma once

#include "maths.cuh"

namespace xl::row {

template <class Function, class... A>
XL_OUT_OF_LINE auto callOutOfLine(Function function, A... a) {
  return function(a...);
}
/// Wraps a function of plain numbers for `map`, so that it is called and not inlined.
template <class Function>
XL_FN auto outOfLine(Function function) {
  return [function](auto... a) { return callOutOfLine(function, a...); };
}

/// Out-of-line forms of the maths functions, for a function that uses very many of them.
namespace called {
#define XL_CALLED(name)              \
  template <class... A>              \
  XL_OUT_OF_LINE auto name(A... a) { \
    return row::name(a...);          \
  }
XL_EACH_MATH_1(XL_CALLED)
XL_EACH_MATH_2(XL_CALLED)
XL_CALLED(rsqrt)
}  // namespace called

}  // namespace xl::row
