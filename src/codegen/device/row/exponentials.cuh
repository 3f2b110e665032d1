// The verb `exponentials`, which finds a row's maximum, its sum of exponentials and any means under its
// softmax in one stage.
//
// This is the online softmax. Each thread sums exp(x - m) over its own elements, where m is its own maximum.
// To combine two threads, the sum with the lower maximum is rescaled: (max 3, sum 1.5) and (max 1, sum 2)
// give (max 3, sum 1.5 + 2 exp(-2)). tile/exp_sum.cuh has that arithmetic. It computes each term as the
// square of a "root", exp((x - m) / 2), so that the fast exponential's flushing of subnormals loses nothing.
#pragma once

#include "../tile/exp_sum.cuh"
#include "reducers.cuh"

namespace xl::row {

XL_MISTAKE(the_body_asks_for_a_mean_that_exponentials_was_not_given)

/// Logits times a positive factor. `exponentials` subtracts the maximum before it applies the factor, so that
/// the product cannot overflow.
template <class X, class Scale>
struct Scaled : Composite<X, Scale> {
  static_assert(!Scale::kByElement, "scaled takes one factor for each row");
  using Value = If<kSame<typename X::Value, f64>, f64, typename X::Engine::Real>;
  using Logits = X;

  XL_FN const X& logits() const { return Item<0, X>::item; }
  XL_FN Decay<Value> decay(int r) const { return {static_cast<Value>(Item<1, Scale>::item(r))}; }
  XL_FN Value operator()(int r, int s) const { return logits()(r, s) * decay(r).scale; }
};
template <class X, class Scale>
XL_FN auto scaled(const X& x, const Scale& scale) {
  return Scaled<X, Lifted<Scale>>{{{x}, {scale}}};
}
template <class X>
XL_FN auto asScaled(const X& x) {
  return scaled(x, 1);
}
template <class X, class Scale>
XL_FN auto asScaled(const Scaled<X, Scale>& x) {
  return x;
}

/// What the body needs besides probabilities. A logarithm of the sum costs extra care, because the sum may be
/// barely above 1. The entropy costs one more weighted sum.
enum Logs : u8 { kNoLogs, kWithLogs, kWithEntropy };

/// The reducer's state. It has a weighted sum for each mean, and for the entropy a last one, of the logs of
/// the roots.
template <class Real, int kMeans>
struct WeightedSums {
  ExpSum<Real> sum;
  Real weighted[kMeans];
};
template <class Real>
struct WeightedSums<Real, 0> {
  ExpSum<Real> sum;
};

/// The roots of a thread's terms, relative to the thread's own maximum. They are stored only if `kKept`.
template <class Engine, class Real, bool kKept>
struct Roots {
  Real ownMax[Engine::kRowSlots];
  Real values[Engine::kRowSlots][Engine::kSlots];
};
template <class Engine, class Real>
struct Roots<Engine, Real, false> {};

template <class Engine, class Real>
struct KeptProbabilities : Source<Engine> {
  using Value = Real;
  Roots<Engine, Real, true> roots;
  PerRow<Engine, Real> factor;

  XL_FN Real operator()(int r, int s) const { return roots.values[r][s] * factor(r) * roots.values[r][s]; }
};

/// The verb's result. docs/row-language.md describes its members.
template <Logs kLogs, class X, int kMeans>
struct Exponentials {
  using Engine = typename X::Engine;
  using Real = typename X::Value;
  /// Keeping the roots saves computing them again for the probabilities, but takes a register for each
  /// element.
  static constexpr bool kKeepsRoots = kLogs == kNoLogs && Engine::kHasRoomToKeep;
  X x;
  PerRow<Engine, WeightedSums<Real, kMeans + (kLogs == kWithEntropy)>> sums;
  Roots<Engine, Real, kKeepsRoots> roots;

  XL_FN auto max() const {
    return perRow<Engine>([&](int r) { return sums(r).sum.max * x.decay(r).scale; });
  }
  XL_FN auto maxBeforeScale() const {
    return perRow<Engine>([&](int r) { return sums(r).sum.max; });
  }
  /// The probability of the maximum.
  XL_FN auto peakProbability() const {
    return perRow<Engine>([&](int r) { return 1 / (1 + sums(r).sum.rest); });
  }
  /// Whether every logit is -inf.
  XL_FN auto isEmpty() const {
    return perRow<Engine>([&](int r) { return sums(r).sum.max == lowest<Real>(); });
  }
  XL_FN auto logSumExp() const {
    static_assert(kLogs != kNoLogs, "exponentials<kNoLogs> gives no logarithm");
    return perRow<Engine>([&](int r) { return sums(r).sum.logSumExp(x.decay(r).scale); });
  }
  /// The logsumexp less the maximum. Subtracting two of these does not cancel as subtracting two logsumexps
  /// would.
  XL_FN auto logSum() const {
    static_assert(kLogs != kNoLogs, "exponentials<kNoLogs> gives no logarithm");
    return perRow<Engine>([&](int r) { return xl::log1p(sums(r).sum.rest); });
  }
  /// The logits are measured from their maximum, so nothing cancels.
  XL_FN auto entropy() const {
    static_assert(kLogs == kWithEntropy, "only exponentials<kWithEntropy> gives the entropy");
    return perRow<Engine>([&](int r) {
      const Real rest = sums(r).sum.rest;
      return xl::log1p(rest) - sums(r).weighted[kMeans] / ((1 + rest) * Decay<Real>::kHalfLog2OfE);
    });
  }
  /// The mean, under the softmax, of value number `which` among those that were given after the logits.
  XL_FN auto mean(int which = 0) const {
    static_assert(kMeans > 0, "for a mean, give exponentials a value after the logits");
    the_body_asks_for_a_mean_that_exponentials_was_not_given(which < 0 || which >= kMeans);
    return perRow<Engine>([&](int r) { return sums(r).weighted[which] / (1 + sums(r).sum.rest); });
  }

  XL_FN auto probabilities() const {
    if constexpr (kKeepsRoots) {
      const auto factor = perRow<Engine>([&](int r) {
        return Normalizer<Real, false>{x.decay(r), sums(r).sum.max, sums(r).sum.share()}(roots.ownMax[r]);
      });
      return KeptProbabilities<Engine, Real>{&x.engine(), roots, factor};
    } else {
      return normalized<false>(x.logits());
    }
  }
  /// `factor` times the probability of any unscaled logit up to the maximum. The factor is by row and costs
  /// nothing for each element. A factor of 0 gives 0, even in a row that holds NaN.
  template <class Logit, class Factor>
  XL_FN auto probabilityOf(const Logit& logits, const Factor& factor) const {
    const auto weigh = [](Real logit, const Normalizer<Real, false>& by) {
      const Real root = by.decay.root(logit - by.base);
      return saturate(root * root) * by.term;
    };
    return map(weigh, logits, perRow<Engine>([&](int r) {
                 const Real own = Lifted<Factor>(factor)(r);
                 return Normalizer<Real, false>{x.decay(r), sums(r).sum.max,
                                                own == 0 ? 0 : own * sums(r).sum.share()};
               }));
  }
  /// 1 - p for a logit by row, without cancellation when p is near 1.
  template <class Logit>
  XL_FN auto complementOf(const Logit& logit) const {
    return perRow<Engine>([&](int r) {
      const ExpSum<Real> sum = sums(r).sum;
      const Real root = x.decay(r).root(logit(r) - sum.max);
      return (xl::fma(-root, root, Real{1}) + sum.rest) * sum.share();
    });
  }
  XL_FN auto logProbabilities() const { return logProbabilityOf(x.logits()); }
  /// The log-probability of any unscaled logit, with the same bits that an equal element of the row gets.
  template <class Logit>
  XL_FN auto logProbabilityOf(const Logit& logit) const {
    static_assert(kLogs != kNoLogs, "exponentials<kNoLogs> gives no logarithm");
    return normalized<true>(logit);
  }

 private:
  template <bool kLog, class Logit>
  XL_FN auto normalized(const Logit& logits) const {
    return map([](Real logit, const Normalizer<Real, kLog>& normalize) { return normalize(logit); }, logits,
               perRow<Engine>([&](int r) { return Normalizer<Real, kLog>::of(sums(r).sum, x.decay(r)); }));
  }
};

template <Logs kLogs, class Order, class X, class... Y>
struct ExponentialsReducer;
template <Logs kLogs, int... kMean, class X, class... Y>
struct ExponentialsReducer<kLogs, Indices<kMean...>, X, Y...> : Reducer<X, Y...> {
  using Engine = typename X::Engine;
  using Real = typename X::Value;
  using Result = Exponentials<kLogs, X, sizeof...(Y)>;
  static constexpr int kMeans = sizeof...(Y);
  static constexpr bool kHasEntropy = kLogs == kWithEntropy;
  using State = WeightedSums<Real, kMeans + kHasEntropy>;
  static constexpr u32 kPadsLow = kIsPaddedInPlace<typename X::Logits> ? X::Logits::kReads : 0;
  mutable Roots<Engine, Real, Result::kKeepsRoots> roots;

  XL_FN static State identity() { return {ExpSum<Real>::none()}; }

  XL_FN State combine(int r, const State& a, const State& b) const {
    Decay<Real> decay = this->operand().decay(0);
    // An exchange may know r only at run time, and registers cannot be indexed, so this selects the scale.
    if constexpr (Engine::kRowSlots > 1) {
      XL_UNROLL
      for (int other = 1; other < Engine::kRowSlots; ++other)
        decay.scale = other == r ? this->operand().decay(other).scale : decay.scale;
    }
    State both{ExpSum<Real>::combine(a.sum, b.sum, decay)};
    if constexpr (kMeans > 0 || kHasEntropy) {
      const State high = a.sum.max > b.sum.max ? a : b;
      const State low = a.sum.max > b.sum.max ? b : a;
      const Real gap = low.sum.max - ExpSum<Real>::baseFor(both.sum.max);
      const Real root = decay.root(gap);
      ((both.weighted[kMean] = xl::fma(low.weighted[kMean], weightOf(root), high.weighted[kMean])), ...);
      if constexpr (kHasEntropy) {
        const Real shift = finiteLog(decay, gap) * (1 + low.sum.rest);
        both.weighted[kMeans] = xl::fma(low.weighted[kMeans] + shift, root * root, high.weighted[kMeans]);
      }
    }
    return both;
  }

  /// Keeping the maximum's term of 1 out of the additions costs two instructions for each element. It matters
  /// only in a pass that has a new maximum, and only if all the other terms together are small beside it.
  XL_FN State withPass(int r, const State& state) const {
    const State both = combine(r, state, partial<false>(r));
    if (both.sum.max == state.sum.max || both.sum.rest >= Real{0.25}) return both;
    return combine(r, state, partial(r));
  }

  template <bool kExactRest = kLogs != kNoLogs>
  XL_FN State partial(int r) const {
    const auto& logits = padded<Real, Real, true>(this->operand().logits());
    const auto logit = [&](int s) { return static_cast<Real>(logits(r, s)); };
    const Real max = logits.max(r);
    const Decay<Real> decay = this->operand().decay(r);
    State state{};
    if constexpr (Result::kKeepsRoots) roots.ownMax[r] = max;
    const auto visit = [&](int s, Real root) {
      if constexpr (Result::kKeepsRoots) roots.values[r][s] = root;
      if constexpr (kMeans > 0) {
        if (logit(s) != lowest<Real>()) addTerms(state, weightOf(root), r, s);
      }
      if constexpr (kHasEntropy) {
        const Real log = finiteLog(decay, logit(s) - ExpSum<Real>::baseFor(max));
        state.weighted[kMeans] = xl::fma(root * log, root, state.weighted[kMeans]);
      }
    };
    state.sum = ExpSum<Real>::template of<Engine::kSlots, kExactRest>(logit, max, decay, visit);
    return state;
  }

  template <class StateOf>
  XL_FN Result result(StateOf stateOf) const {
    return {this->operand(), perRow<Engine>(stateOf), roots};
  }

 private:
  /// The log of a root, limited to -2048. Any lower root is 0, and 0 times -inf would be NaN.
  XL_FN static Real finiteLog(Decay<Real> decay, Real distance) {
    return xl::fmax(decay.logOfRoot(distance), Real{-2048});
  }

  /// The square of the root, plus the smallest subnormal. The weight is never 0, so an infinite value gives
  /// an infinite mean and not NaN, however unlikely it is.
  XL_FN static Real weightOf(Real root) {
    return xl::fma(root, root, bitCast<Real>(Unsigned<sizeof(Real)>{1}));
  }

  XL_FN void addTerms(State& state, Real weight, int r, int s) const {
    ((state.weighted[kMean] =
          xl::fma(weight, static_cast<Real>(itemOf<kMean + 1>(*this)(r, s)), state.weighted[kMean])),
     ...);
  }
};

template <Logs kLogs, class Order, class X, class... Y>
constexpr bool kSeesEarlierPasses<ExponentialsReducer<kLogs, Order, X, Y...>> =
    kLogs != kNoLogs && kIsProducts<typename X::Logits>;

/// Each `y` is a value whose mean under the softmax of `x` is wanted. A logit of -inf adds nothing to a mean.
template <Logs kLogs = kWithLogs, class X, class... Y>
XL_FN auto exponentialsOf(const X& x, const Y&... y) {
  return ExponentialsReducer<kLogs, IndicesFor<Y...>, decltype(asScaled(x)), Lifted<Y>...>{
      {{{asScaled(x)}, {y}...}}, {}};
}
template <Logs kLogs = kWithLogs, class X, class... Y>
XL_FN auto exponentials(const X& x, const Y&... y) {
  return together(exponentialsOf<kLogs>(x, y...));
}

}  // namespace xl::row
