// The verb `moments`, which finds a row's mean and variance in one stage, without cancellation.
//
// Each thread makes two passes over its registers: one for the mean of its elements, and one for their
// squared deviations from that mean. Threads then combine by Chan's update: two parts of n and m elements
// whose means differ by d have d^2 n m / (n + m) more squared deviation together than apart.
#pragma once

#include "reducers.cuh"

namespace xl::row {

/// The mean is measured from a pivot, which is one of the elements. It therefore keeps its precision when the
/// elements differ by far less than their magnitude, and is exact when they are all equal.
template <class Real>
struct MomentsState {
  Real count;
  Real pivot;
  Real mean;  ///< The mean less the pivot.
  /// The sum of squared deviations times `scaleOfSquares(cols)`, which overflows only if the variance does.
  Real squares;

  /// Chan's update, in a form that gives the same bits when a and b are swapped.
  XL_FN static MomentsState combine(const MomentsState& a, const MomentsState& b, Real weight) {
    const Real count = a.count + b.count;
    const Real pivot = xl::fmin(a.pivot, b.pivot);
    const auto meanOf = [&](const MomentsState& part) {
      return part.count > 0 ? (part.pivot - pivot) + part.mean : 0;
    };
    const Real share = reciprocal(greater<Real>(count, 1));
    const Real gap = meanOf(a) - meanOf(b);
    return {count, pivot, (a.count * meanOf(a) + b.count * meanOf(b)) * share,
            xl::fma(gap * (a.count * b.count * share * weight), gap, a.squares + b.squares)};
  }
};

/// A power of two that is about 1 / sqrt(cols), and no greater. ProductRule by a power of two loses no
/// precision.
template <class Real, class Col>
XL_FN Real rootOfScale(Col cols) {
  return bitCast<f32>(static_cast<u32>(127 - (bitWidth(cols) + 1) / 2) << 23);
}
template <class Real, class Col>
XL_FN Real scaleOfSquares(Col cols) {
  return rootOfScale<Real>(cols) * rootOfScale<Real>(cols);
}

template <class X, class Real>
struct Moments {
  using Engine = typename X::Engine;
  X x;
  PerRow<Engine, MomentsState<Real>> state;

  XL_FN auto mean() const {
    return map(
        [](const MomentsState<Real>& all) {
          return all.count > 0 ? all.pivot + all.mean : notANumber<Real>();
        },
        state);
  }
  /// The two terms of the mean, which `centred` subtracts in turn.
  XL_FN auto pivot() const {
    return perRow<Engine>([&](int r) { return state(r).pivot; });
  }
  XL_FN auto meanFromPivot() const {
    return perRow<Engine>([&](int r) { return state(r).mean; });
  }
  /// The sum of squared deviations, over the count minus `correction`.
  XL_FN auto variance(Real correction = 0) const {
    const auto count = x.engine().cols();
    const Real freedom =
        greater<Real>(static_cast<Real>(count) - correction, 0) * scaleOfSquares<Real>(count);
    return map(
        [&](const MomentsState<Real>& all) { return count > 0 ? all.squares / freedom : notANumber<Real>(); },
        state);
  }
  /// Each element less the mean. The pivot is subtracted first, so the mean is never rounded to the elements'
  /// magnitude.
  XL_FN auto centred() const {
    return map([](Real element, const MomentsState<Real>& all) { return (element - all.pivot) - all.mean; },
               x, state);
  }
};

template <class X>
struct MomentsReducer : Reducer<X> {
  using Engine = typename X::Engine;
  using Real = If<kSame<typename X::Value, f64>, f64, typename Engine::Real>;
  using State = MomentsState<Real>;

  XL_FN static State identity() { return {0, highest<Real>(), 0, 0}; }
  XL_FN Real weight() const { return scaleOfSquares<Real>(this->engine().cols()); }
  XL_FN State combine(int /*r*/, const State& a, const State& b) const {
    return State::combine(a, b, weight());
  }

  XL_FN State partial(int r) const {
    Real pivot = highest<Real>();
    XL_UNROLL
    for (int s = Engine::kSlots - 1; s >= 0; --s) pivot = this->element(r, s, pivot);
    const auto total = [&](auto add) {
      Real sum = 0;
      XL_UNROLL
      for (int s = 0; s < Engine::kSlots; ++s) {
        const Real distance = static_cast<Real>(this->operand()(r, s)) - pivot;
        if (this->engine().holds(r, s)) sum = add(sum, distance);
      }
      return sum;
    };
    const Real count = total([](Real sum, Real /*x*/) { return sum + 1; });
    const Real mean = total([](Real sum, Real x) { return sum + x; }) * reciprocal(greater<Real>(count, 1));
    const Real root = rootOfScale<Real>(this->engine().cols());
    const auto addSquare = [&](Real sum, Real x) {
      const Real deviation = xl::fma(x, root, -mean * root);
      return xl::fma(deviation, deviation, sum);
    };
    return {count, pivot, mean, total(addSquare)};
  }

  template <class StateOf>
  XL_FN Moments<X, Real> result(StateOf stateOf) const {
    return {this->operand(), perRow<Engine>(stateOf)};
  }
};

template <class X>
XL_FN auto momentsOf(const X& x) {
  return MomentsReducer<X>{{{{x}}}};
}
template <class X>
XL_FN auto moments(const X& x) {
  return together(momentsOf(x));
}

}  // namespace xl::row
