// What operations share whose reduction is a plain sum of reals.
#pragma once

#include "rows.cuh"

namespace xl {

template <class Spec>
class Summing {
 public:
  using State = typename Spec::Real;

  XL_FN explicit Summing(const Window<Spec>& window) : window_(window) {}
  XL_FN static State identity() { return 0; }
  XL_FN static State combine(int /*r*/, State a, State b) { return a + b; }

 protected:
  /// The sum of `a(s) * b(s)` over a thread's slots.
  template <class A, class B>
  XL_FN static State dot(A a, B b) {
    State sum = 0;
    XL_UNROLL
    for (int s = 0; s < Window<Spec>::kSlots; ++s)
      sum = fma(static_cast<State>(a(s)), static_cast<State>(b(s)), sum);
    return sum;
  }

  const Window<Spec>& window_;
};

}  // namespace xl
