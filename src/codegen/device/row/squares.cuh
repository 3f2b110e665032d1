// A row's sum of squares, in a unit in which it neither overflows nor vanishes.
#pragma once

#include "folds.cuh"

namespace xl::row {

/// The sum of (x * unit)^2. The unit is a power of two, and 1 in all but extreme rows.
template <class Engine, class Real>
struct Squares {
  PerRow<Engine, Real> sum, unit;
};

template <class X, class Floor>
struct Squaring : Reducer<X, Floor> {
  using Engine = typename X::Engine;
  using Real = typename X::Value;
  static_assert(kFloat<Real> && !Floor::kByElement, "squares takes floats, and one floor for each row");
  static constexpr bool kIsF64 = sizeof(Real) == 8;
  static constexpr Real kLeast = kIsF64 ? Real(0x1p-600) : Real(0x1p-70),
                        kMost = kIsF64 ? 1 / kLeast : Real(0x1p90);
  /// From one unit to the next. It takes what is beyond those limits well within them.
  static constexpr Real kStep = kIsF64 ? kLeast : Real(0x1p-86);

  struct State {
    Real sum;
    int steps;  ///< The unit is kStep to this power: -1, 0 or 1.
  };

  XL_FN static State identity() { return {0, -1}; }

  XL_FN static State combine(int /*r*/, const State& a, const State& b) {
    const int steps = greater(a.steps, b.steps);
    const auto converted = [&](const State& part) {
      const Real factor = part.steps == steps ? 1 : part.steps + 1 == steps ? +kStep : 0;
      return part.sum * factor * factor;
    };
    return {converted(a) + converted(b), steps};
  }

  XL_FN State partial(int r) const {
    const Real plain = dotOf(this->operand(), this->operand()).partial(r);
    if (plain + static_cast<Real>(itemOf<1>(*this)(r)) >= kLeast && plain <= kMost) return {plain, 0};
    State state{0, plain <= kMost ? -1 : 1};
    XL_UNROLL
    for (int s = 0; s < Engine::kSlots; ++s) {
      const Real x = this->element(r, s, Real{0}) * unitOf(state.steps);
      state.sum = xl::fma(x, x, state.sum);
    }
    return state;
  }

  template <class StateOf>
  XL_FN Squares<Engine, Real> result(StateOf stateOf) const {
    return {perRow<Engine>([&](int r) { return stateOf(r).sum; }),
            perRow<Engine>([&](int r) { return unitOf(stateOf(r).steps); })};
  }

 private:
  XL_FN static Real unitOf(int steps) { return steps == 0 ? 1 : steps > 0 ? +kStep : 1 / kStep; }
};

/// `floor` is what the body will add to their mean, and so says how small a square still counts.
template <class X, class Floor = int>
XL_FN auto squaresOf(const X& x, const Floor& floor = 0) {
  return Squaring<X, Lifted<Floor>>{{{{x}, {floor}}}};
}
template <class X, class Floor = int>
XL_FN auto squares(const X& x, const Floor& floor = 0) {
  return together(squaresOf(x, floor));
}

}  // namespace xl::row
