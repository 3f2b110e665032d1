// The sum of exp(scale * x) over some logits, in a form that neither overflows nor cancels.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

/// exp(scale * d) for d <= 0, as the square of `root(d)`. The root is never subnormal where its square is
/// above zero, so the fast exponential's flushing loses nothing.
template <class Real>
struct Decay {
  Real scale;

  static constexpr Real kHalfLog2OfE = 0.72134752044448170368;

  XL_FN Real logOfRoot(Real d) const { return d * (scale * kHalfLog2OfE); }
  XL_FN Real root(Real d) const { return powerOf2(logOfRoot(d)); }
};

/// What stands for an infinite scale, which would make NaN of the maximum's distance of 0.
template <class Real>
XL_FN Real greedyScale() {
  return bitCast<Real>(bitCast<Unsigned<sizeof(Real)>>(highest<Real>()) - 1);
}

/// A call's scale, times a row's own scale or over its temperature. A temperature of 0 gives the limit, and
/// any other that is not positive NaN.
template <bool kDivides, class Real>
XL_FN Real rowScale(Real scale, Real given) {
  const Real own = kDivides ? 1 / (given + 0) : given;
  return own > 0 ? lesser(scale * own, greedyScale<Real>()) : notANumber<Real>();
}

/// A log-probability or a logsumexp under `scale`. In the limit, all that grows with the scale is infinite.
template <class Real>
XL_FN Real inTheLimit(Real log, Real scale) {
  return scale == greedyScale<Real>() && fabs(log) > 64 ? log * highest<Real>() : log;
}

/// Stands for exp(scale * max) * (1 + rest). Leaving the maximum's own 1 out keeps the log of a sum that is
/// barely above 1 accurate. With no logit above -inf, `rest` is -1.
template <class Real>
struct ExpSum {
  Real max;
  Real rest;

  XL_FN static ExpSum none() { return {lowest<Real>(), -1}; }

  /// What to subtract from logits whose maximum is `max`: -inf minus -inf would be NaN.
  XL_FN static Real baseFor(Real max) { return max == lowest<Real>() ? 0 : max; }

  /// Over `logit(0)` to `logit(kSlots - 1)`, whose greatest is `max`. Only a logarithm needs `kExactRest`,
  /// which costs a comparison. `visit(s, root)` gets the root of each term.
  template <int kSlots, bool kExactRest, class Logit, class Visit>
  XL_FN static ExpSum of(Logit logit, Real max, Decay<Real> decay, Visit visit) {
    const Real base = baseFor(max);
    Real sum = 0;
    Real ties = -1;
    XL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      const Real distance = logit(s) - base;
      const Real root = decay.root(distance);
      const bool tied = kExactRest && distance == 0;
      visit(s, root);
      sum = tied ? sum : fma(root, root, sum);
      ties = tied ? ties + 1 : ties;
    }
    return {max, sum + ties};
  }

  XL_FN static ExpSum combine(const ExpSum& a, const ExpSum& b, Decay<Real> decay) {
    const ExpSum high = a.max > b.max ? a : b;
    const ExpSum low = a.max > b.max ? b : a;
    const Real max = maxOrNan(a.max, b.max);
    const Real root = decay.root(low.max - baseFor(max));
    const Real weight = root * root;
    return {max, fma(low.rest, weight, high.rest) + weight};
  }

  /// 1 / (1 + rest), by a step of Newton's. A division's code for extreme operands is slow to compile.
  XL_FN Real share() const {
    const Real guess = reciprocal(1 + rest);
    return fma(fma(-(1 + rest), guess, Real{1}), guess, guess);
  }

  XL_FN Real logSumExp(Real scale) const {
    return max == highest<Real>() ? max : fma(max, scale, log1p(rest));
  }
};

/// Turns a row's logits into probabilities, or into their logs.
template <class Real, bool kLog>
struct Normalizer {
  Decay<Real> decay;
  Real base;
  Real term;  ///< The log of the sum, or its reciprocal.

  XL_FN static Normalizer of(const ExpSum<Real>& sum, Decay<Real> decay) {
    return {decay, sum.max, kLog ? log1p(sum.rest) : 1 / (1 + sum.rest)};
  }

  /// Subtracts before it scales: as one multiply-add, equal logits of 1e10 would not cancel.
  XL_FN Real operator()(Real logit) const {
    if (kLog) return fma(logit - base, decay.scale, -term);
    const Real root = decay.root(logit - base);
    return root * term * root;
  }
};

}  // namespace xl
