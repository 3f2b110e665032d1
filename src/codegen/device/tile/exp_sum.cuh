// The arithmetic of an online softmax: the sum of exp(scale * x) over some logits, in a form that neither
// overflows nor cancels, and whose partial results can be combined.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

/// Computes exp(scale * d), for a distance d <= 0 from the maximum, as the square of `root(d)`. The fast
/// exponential flushes subnormal results to zero, but the root is never subnormal while its square is above
/// zero, so nothing is lost.
template <class Real>
struct Decay {
  Real scale;

  static constexpr Real kHalfLog2OfE = 0.72134752044448170368;

  XL_FN Real logOfRoot(Real d) const { return d * (scale * kHalfLog2OfE); }
  XL_FN Real root(Real d) const { return powerOf2(logOfRoot(d)); }
};

/// The greatest finite number, which stands for the infinite scale of a temperature of 0. Infinity itself,
/// times the maximum's distance of 0, would give NaN.
template <class Real>
XL_FN Real greedyScale() {
  return bitCast<Real>(bitCast<Unsigned<sizeof(Real)>>(highest<Real>()) - 1);
}

/// The call's `scale` times the row's `given` scale, or with `kDivides` over its `given` temperature. A
/// temperature of 0 gives `greedyScale`, and any other value that is not positive gives NaN. Adding 0 turns a
/// temperature of -0 into +0.
template <bool kDivides, class Real>
XL_FN Real rowScale(Real scale, Real given) {
  const Real own = kDivides ? 1 / (given + 0) : given;
  return own > 0 ? lesser(scale * own, greedyScale<Real>()) : notANumber<Real>();
}

/// Corrects a log-probability or a logsumexp for a temperature of 0. A result that grew with `greedyScale` is
/// only huge, and this makes it infinite.
template <class Real>
XL_FN Real inTheLimit(Real log, Real scale) {
  return scale == greedyScale<Real>() && fabs(log) > 64 ? log * highest<Real>() : log;
}

/// Represents the sum exp(scale * max) * (1 + rest). The maximum's own term of 1 is left out of `rest`, which
/// keeps the log accurate when the sum is barely above 1. For logits of 0 and -20, `rest` is 2e-9, which 1 +
/// rest would lose in f32. If no logit is above -inf, `rest` is -1.
template <class Real>
struct ExpSum {
  Real max;
  Real rest;

  XL_FN static ExpSum none() { return {lowest<Real>(), -1}; }

  /// What to subtract from logits whose maximum is `max`: -inf minus -inf would be NaN.
  XL_FN static Real baseFor(Real max) { return max == lowest<Real>() ? 0 : max; }

  /// The sum over `logit(0)` to `logit(kSlots - 1)`, whose greatest is `max`. `kExactRest` keeps the 1 out of
  /// the additions, which costs a comparison for each slot and matters only for a logarithm. `visit(s, root)`
  /// gets the square root of each term.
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

  /// The maximum's probability, 1 / (1 + rest). It uses one Newton step, because a division's code for
  /// extreme operands is slow to compile.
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
  Real term;  ///< With kLog, log(1 + rest). Otherwise 1 / (1 + rest).

  XL_FN static Normalizer of(const ExpSum<Real>& sum, Decay<Real> decay) {
    return {decay, sum.max, kLog ? log1p(sum.rest) : 1 / (1 + sum.rest)};
  }

  /// The subtraction comes before the scaling. As one multiply-add, equal logits of 1e10 would not cancel.
  XL_FN Real operator()(Real logit) const {
    if (kLog) return fma(logit - base, decay.scale, -term);
    const Real root = decay.root(logit - base);
    return root * term * root;
  }
};

}  // namespace xl
