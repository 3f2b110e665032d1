// The verb `squares`, which gives a row's sum of squares without overflow or underflow.
//
// Each thread first sums plain squares. If that sum is too large or too small, which is rare, the thread sums
// again with its elements multiplied by a power of two, called the unit. For example, f32 elements near 2^70
// would overflow, so they get the unit 2^-86, and their squares are then near 2^-32.
#pragma once

#include "folds.cuh"

namespace xl::row {

/// The verb's result: the sum of (x * unit)^2, and the unit. The unit is 1 in all but extreme rows.
template <class Engine, class Real>
struct Squares {
  PerRow<Engine, Real> sum, unit;
};

template <class Real>
struct SumInUnits {
  static constexpr bool kIsF64 = sizeof(Real) == 8;
  static constexpr Real kLeast = kIsF64 ? Real(0x1p-600) : Real(0x1p-70),
                        kMost = kIsF64 ? 1 / kLeast : Real(0x1p90);
  /// The ratio between one unit and the next. It brings a sum that is beyond kLeast or kMost well within
  /// them.
  static constexpr Real kStep = kIsF64 ? kLeast : Real(0x1p-86);
  Real sum;
  int steps;  ///< The unit is kStep to this power: -1, 0 or 1.

  /// The `steps` that suit a row, given its plain sum of squares.
  XL_FN static int stepsFor(Real plain, Real epsilon) {
    return !(plain <= kMost) ? 1 : plain + epsilon >= kLeast ? 0 : -1;
  }
  XL_FN Real unit() const { return steps == 0 ? 1 : steps > 0 ? +kStep : 1 / kStep; }
};

/// The reducer's state: a sum with its unit, in a form that threads can add.
template <class Real>
struct WideSum {
  SumInUnits<Real> part;

  XL_FN static WideSum of(SumInUnits<Real> part) { return {part}; }
  XL_FN SumInUnits<Real> inUnits(Real /*epsilon*/) const { return part; }
  XL_FN WideSum operator+(const WideSum& other) const {
    const int steps = greater(part.steps, other.part.steps);
    const auto converted = [&](const SumInUnits<Real>& own) {
      const Real factor = own.steps == steps ? 1 : own.steps + 1 == steps ? +own.kStep : 0;
      return own.sum * factor * factor;
    };
    return {{converted(part) + converted(other.part), steps}};
  }
};
/// For f32, the state is an f64, which has the range for all units and adds in one instruction. It is stored
/// as two words, so that it needs no alignment padding beside other states.
template <>
struct WideSum<f32> {
  u32 words[2];

  XL_FN static WideSum of(SumInUnits<f32> part) {
    if (part.steps == 0) return bitCast<WideSum>(f64{part.sum});
    return bitCast<WideSum>(part.sum * (part.steps > 0 ? 1 / kSquaredStep : +kSquaredStep));
  }
  XL_FN SumInUnits<f32> inUnits(f32 epsilon) const {
    const auto plain = static_cast<f32>(bitCast<f64>(*this));
    const int steps = SumInUnits<f32>::stepsFor(plain, epsilon);
    if (steps == 0) return {plain, 0};
    return {static_cast<f32>(bitCast<f64>(*this) * (steps > 0 ? +kSquaredStep : 1 / kSquaredStep)), steps};
  }
  XL_FN WideSum operator+(const WideSum& other) const {
    return bitCast<WideSum>(bitCast<f64>(*this) + bitCast<f64>(other));
  }

 private:
  static constexpr f64 kSquaredStep = f64{SumInUnits<f32>::kStep} * SumInUnits<f32>::kStep;
};

template <class X, class Epsilon>
struct SquaresReducer : Reducer<X, Epsilon> {
  using Engine = typename X::Engine;
  using Real = typename X::Value;
  using State = WideSum<Real>;
  static_assert(kFloat<Real> && !Epsilon::kByElement, "squares takes floats, and one epsilon for each row");

  XL_FN static State identity() { return State::of({0, -1}); }
  XL_FN static State combine(int /*r*/, const State& a, const State& b) { return a + b; }

  XL_FN State partial(int r) const {
    const Real plain = dotOf(this->operand(), this->operand()).partial(r);
    SumInUnits<Real> part{0, SumInUnits<Real>::stepsFor(plain, epsilonOf(r))};
    if (part.steps == 0) return State::of({plain, 0});
    XL_UNROLL
    for (int s = 0; s < Engine::kSlots; ++s) {
      const Real x = this->element(r, s, Real{0}) * part.unit();
      part.sum = xl::fma(x, x, part.sum);
    }
    return State::of(part);
  }

  template <class StateOf>
  XL_FN Squares<Engine, Real> result(StateOf stateOf) const {
    const auto all = perRow<Engine>([&](int r) { return stateOf(r).inUnits(epsilonOf(r)); });
    return {perRow<Engine>([&](int r) { return all(r).sum; }),
            perRow<Engine>([&](int r) { return all(r).unit(); })};
  }

 private:
  XL_FN Real epsilonOf(int r) const { return static_cast<Real>(itemOf<1>(*this)(r)); }
};

/// `epsilon` is what the body will add to the mean of the squares. Squares that are negligible beside it may
/// underflow.
template <class X, class Epsilon = int>
XL_FN auto squaresOf(const X& x, const Epsilon& epsilon = 0) {
  return SquaresReducer<X, Lifted<Epsilon>>{{{{x}, {epsilon}}}};
}
template <class X, class Epsilon = int>
XL_FN auto squares(const X& x, const Epsilon& epsilon = 0) {
  return together(squaresOf(x, epsilon));
}

}  // namespace xl::row
