// A row's mean and variance in one stage, without cancellation.
#pragma once

#include "reducers.cuh"

namespace xl::row {

/// A mean is measured from one of its elements, so that it keeps its precision when the spread is far below
/// the magnitude, and is exact when there is none.
template <class Real>
struct Spread {
  Real count;
  Real pivot;
  Real mean;     ///< Less the pivot.
  Real squares;  ///< Times `shareOf` the row, so that they overflow only if the variance does.

  /// Chan's update, in a form that commutes exactly.
  XL_FN static Spread combine(const Spread& a, const Spread& b, Real weight) {
    const Real count = a.count + b.count;
    const Real pivot = xl::fmin(a.pivot, b.pivot);
    const auto meanOf = [&](const Spread& part) {
      return part.count > 0 ? (part.pivot - pivot) + part.mean : 0;
    };
    const Real share = reciprocal(greater<Real>(count, 1));
    const Real gap = meanOf(a) - meanOf(b);
    return {count, pivot, (a.count * meanOf(a) + b.count * meanOf(b)) * share,
            xl::fma(gap * (a.count * b.count * share * weight), gap, a.squares + b.squares)};
  }
};

/// The root of about 1 / cols, or less. As a power of two, it costs no precision.
template <class Real, class Col>
XL_FN Real rootOfShare(Col cols) {
  return bitCast<f32>(static_cast<u32>(127 - (bitWidth(cols) + 1) / 2) << 23);
}
template <class Real, class Col>
XL_FN Real shareOf(Col cols) {
  return rootOfShare<Real>(cols) * rootOfShare<Real>(cols);
}

template <class X, class Real>
struct Moments {
  using Engine = typename X::Engine;
  X x;
  PerRow<Engine, Spread<Real>> spread;

  XL_FN auto mean() const {
    return map(
        [](const Spread<Real>& all) { return all.count > 0 ? all.pivot + all.mean : notANumber<Real>(); },
        spread);
  }
  /// The sum of squared deviations, over the count minus `correction`.
  XL_FN auto variance(Real correction = 0) const {
    const auto count = x.engine().cols();
    const Real freedom = greater<Real>(static_cast<Real>(count) - correction, 0) * shareOf<Real>(count);
    return map(
        [&](const Spread<Real>& all) { return count > 0 ? all.squares / freedom : notANumber<Real>(); },
        spread);
  }
  /// Each element less the mean, which is not rounded on the way.
  XL_FN auto centred() const {
    return map([](Real element, const Spread<Real>& all) { return (element - all.pivot) - all.mean; }, x,
               spread);
  }
};

/// Two passes over a thread's registers, and then Chan's update between threads.
template <class X>
struct Spreading : Reducer<X> {
  using Engine = typename X::Engine;
  using Real = If<kSame<typename X::Value, f64>, f64, typename Engine::Real>;
  using State = Spread<Real>;

  XL_FN static State identity() { return {0, highest<Real>(), 0, 0}; }
  XL_FN Real weight() const { return shareOf<Real>(this->engine().cols()); }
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
        if (this->engine().holds(r, s)) sum = add(sum, static_cast<Real>(this->operand()(r, s)) - pivot);
      }
      return sum;
    };
    const Real count = total([](Real sum, Real /*x*/) { return sum + 1; });
    const Real mean = total([](Real sum, Real x) { return sum + x; }) * reciprocal(greater<Real>(count, 1));
    const Real root = rootOfShare<Real>(this->engine().cols());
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
  return Spreading<X>{{{{x}}}};
}
template <class X>
XL_FN auto moments(const X& x) {
  return together(momentsOf(x));
}

}  // namespace xl::row
