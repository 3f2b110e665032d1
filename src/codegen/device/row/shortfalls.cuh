// The verb `shortfalls`, which gives the sum of weight * (max - x) over a row, as label smoothing needs.
// Computing that from a plain sum of the elements would cancel when they are large.
//
// Each thread measures from its own maximum. When two threads combine, the sum with the lower maximum grows
// by the difference of the maxima times its total weight.
#pragma once

#include "reducers.cuh"

namespace xl::row {

template <class Engine, class Real>
struct Shortfalls {
  PerRow<Engine, Real> sum, weights;
};

template <class X, class Weight>
struct ShortfallsReducer : Reducer<X, Weight> {
  using Engine = typename X::Engine;
  using Real = typename X::Value;
  static_assert(kFloat<Real>, "shortfalls takes floats");
  static constexpr u32 kPadsLow = kIsPaddedInPlace<X> ? X::kReads : 0;
  struct State {
    Real max, sum, weights;
  };

  XL_FN static State identity() { return {lowest<Real>(), 0, 0}; }

  XL_FN static State combine(int /*r*/, const State& a, const State& b) {
    const Real max = maxOrNan(a.max, b.max);
    const auto below = [&](const State& part) {
      return part.weights == 0 || part.max == max ? part.sum
                                                  : xl::fma(max - part.max, part.weights, part.sum);
    };
    return {max, below(a) + below(b), a.weights + b.weights};
  }

  XL_FN State partial(int r) const {
    const auto& slots = padded<Real, Real, true>(this->operand());
    State state{slots.max(r), 0, 0};
    const Real base = state.max == lowest<Real>() ? 0 : state.max;
    XL_UNROLL
    for (int s = 0; s < Engine::kSlots; ++s) {
      const auto weight = static_cast<Real>(itemOf<1>(*this)(r, s));
      if (!this->engine().holds(r, s) || weight == 0) continue;
      state.sum = xl::fma(base - slots(r, s), weight, state.sum);
      state.weights += weight;
    }
    return state;
  }

  template <class StateOf>
  XL_FN Shortfalls<Engine, Real> result(StateOf stateOf) const {
    return {perRow<Engine>([&](int r) { return stateOf(r).sum; }),
            perRow<Engine>([&](int r) { return stateOf(r).weights; })};
  }
};

/// An element whose weight is 0 adds nothing, even if it is -inf.
template <class X, class Weight>
XL_FN auto shortfallsOf(const X& x, const Weight& weight) {
  return ShortfallsReducer<X, Lifted<Weight>>{{{{x}, {weight}}}};
}
template <class X, class Weight>
XL_FN auto shortfalls(const X& x, const Weight& weight) {
  return together(shortfallsOf(x, weight));
}

}  // namespace xl::row
