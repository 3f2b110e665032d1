// A row's maximum, its sum of exponentials and any means under its softmax, all in one stage.
#pragma once

#include "../tile/exp_sum.cuh"
#include "reducers.cuh"

namespace xl::row {

XL_MISTAKE(the_body_asks_for_a_mean_that_exponentials_was_not_given)

/// Logits times a positive factor. The verb subtracts their maximum first, so that they cannot overflow.
template <class X, class Scale>
struct Scaled : Bundle<X, Scale> {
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

/// exp(x) for x <= 0, as the verb computes it. An f32 takes one special instruction.
template <class X>
XL_FN auto quickExp(const X& x) {
  return map(
      [](typename X::Value power) {
        const auto root = Decay<typename X::Value>{1}.root(power);
        return root * root;
      },
      x);
}

/// Whether the body takes a logarithm of the sum, which then needs care when it is barely above 1.
enum Logs : bool { kNoLogs, kWithLogs };

template <class Real, int kMeans>
struct WeightedSums {
  ExpSum<Real> sum;
  Real weighted[kMeans];
};
template <class Real>
struct WeightedSums<Real, 0> {
  ExpSum<Real> sum;
};

/// The roots of a thread's terms, relative to its own maximum.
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

template <Logs kLogs, class X, int kMeans>
struct Exponentials {
  using Engine = typename X::Engine;
  using Real = typename X::Value;
  /// Keeping each root spares computing it again, at the price of a whole register for it.
  static constexpr bool kKeepsRoots = kLogs == kNoLogs && Engine::kHasRoomToKeep;
  X x;
  PerRow<Engine, WeightedSums<Real, kMeans>> sums;
  Roots<Engine, Real, kKeepsRoots> roots;

  XL_FN auto max() const {
    return perRow<Engine>([&](int r) { return sums(r).sum.max * x.decay(r).scale; });
  }
  /// Whether every logit is -inf.
  XL_FN auto isEmpty() const {
    return perRow<Engine>([&](int r) { return sums(r).sum.max == lowest<Real>(); });
  }
  XL_FN auto logSumExp() const {
    static_assert(kLogs == kWithLogs, "exponentials<kNoLogs> gives no logarithm");
    return perRow<Engine>([&](int r) { return sums(r).sum.logSumExp(x.decay(r).scale); });
  }
  /// The log of the sum once the maximum is taken out. The difference of two rows' does not cancel.
  XL_FN auto logSum() const {
    static_assert(kLogs == kWithLogs, "exponentials<kNoLogs> gives no logarithm");
    return perRow<Engine>([&](int r) { return xl::log1p(sums(r).sum.rest); });
  }
  /// Of the value that was given in that place after the logits.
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
      return normalized<false>();
    }
  }
  XL_FN auto logProbabilities() const {
    static_assert(kLogs == kWithLogs, "exponentials<kNoLogs> gives no logarithm");
    return normalized<true>();
  }

 private:
  template <bool kLog>
  XL_FN auto normalized() const {
    return map([](Real logit, const Normalizer<Real, kLog>& normalize) { return normalize(logit); },
               x.logits(),
               perRow<Engine>([&](int r) { return Normalizer<Real, kLog>::of(sums(r).sum, x.decay(r)); }));
  }
};

template <Logs kLogs, class Order, class X, class... Y>
struct Exponentiating;
template <Logs kLogs, int... kMean, class X, class... Y>
struct Exponentiating<kLogs, Indices<kMean...>, X, Y...> : Reducer<X, Y...> {
  using Engine = typename X::Engine;
  using Real = typename X::Value;
  using Result = Exponentials<kLogs, X, sizeof...(Y)>;
  using State = WeightedSums<Real, sizeof...(Y)>;
  static constexpr u32 kPadsLow = kIsPaddedInPlace<typename X::Logits> ? X::Logits::kReads : 0;
  mutable Roots<Engine, Real, Result::kKeepsRoots> roots;

  XL_FN static State identity() { return {ExpSum<Real>::none()}; }

  XL_FN State combine(int r, const State& a, const State& b) const {
    Decay<Real> decay = this->operand().decay(0);
    if constexpr (Engine::kRowSlots >
                  1) {  // An exchange may know r only at run time, and registers have no index.
      XL_UNROLL
      for (int other = 1; other < Engine::kRowSlots; ++other)
        decay.scale = other == r ? this->operand().decay(other).scale : decay.scale;
    }
    State both{ExpSum<Real>::combine(a.sum, b.sum, decay)};
    if constexpr (sizeof...(Y) > 0) {
      const bool aIsHigh = a.sum.max > b.sum.max;
      const Real weight =
          weightOf(decay.root((aIsHigh ? +b.sum.max : +a.sum.max) - ExpSum<Real>::baseFor(both.sum.max)));
      const auto add = [&](Real ofA, Real ofB) {
        return xl::fma(aIsHigh ? ofB : ofA, weight, aIsHigh ? ofA : ofB);
      };
      ((both.weighted[kMean] = add(a.weighted[kMean], b.weighted[kMean])), ...);
    }
    return both;
  }

  XL_FN State partial(int r) const {
    const auto& logits = padded<Real, Real, true>(this->operand().logits());
    const auto logit = [&](int s) { return static_cast<Real>(logits(r, s)); };
    const Real max = logits.max(r);
    State state{};
    if constexpr (Result::kKeepsRoots) roots.ownMax[r] = max;
    state.sum = ExpSum<Real>::template of<Engine::kSlots, kLogs>(logit, max, this->operand().decay(r),
                                                                 [&](int s, Real root) {
                                                                   if constexpr (Result::kKeepsRoots)
                                                                     roots.values[r][s] = root;
                                                                   if constexpr (sizeof...(Y) > 0) {
                                                                     if (logit(s) != lowest<Real>())
                                                                       addTerms(state, weightOf(root), r, s);
                                                                   }
                                                                 });
    return state;
  }

  template <class StateOf>
  XL_FN Result result(StateOf stateOf) const {
    return {this->operand(), perRow<Engine>(stateOf), roots};
  }

 private:
  /// Never 0, so that an infinite value stays so however unlikely it is.
  XL_FN static Real weightOf(Real root) {
    return xl::fma(root, root, bitCast<Real>(Unsigned<sizeof(Real)>{1}));
  }

  XL_FN void addTerms(State& state, Real weight, int r, int s) const {
    ((state.weighted[kMean] =
          xl::fma(weight, static_cast<Real>(itemOf<kMean + 1>(*this)(r, s)), state.weighted[kMean])),
     ...);
  }
};

/// Also takes the mean of each `y` under the softmax of `x`, to which a logit of -inf adds nothing.
template <Logs kLogs = kWithLogs, class X, class... Y>
XL_FN auto exponentialsOf(const X& x, const Y&... y) {
  return Exponentiating<kLogs, IndicesFor<Y...>, decltype(asScaled(x)), Lifted<Y>...>{
      {{{asScaled(x)}, {y}...}}, {}};
}
template <Logs kLogs = kWithLogs, class X, class... Y>
XL_FN auto exponentials(const X& x, const Y&... y) {
  return together(exponentialsOf<kLogs>(x, y...));
}

}  // namespace xl::row
