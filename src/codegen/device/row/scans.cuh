// The scans: scan, cumsum, cumprod, cummax, cummin and logcumsumexp. A scan takes a value by element and
// gives one. It is computed once, where the body makes it, and its result stays in registers.
//
// Each scan is a Rule (folds.cuh), whose `combine(a, b)` always gets the earlier elements as `a`. The
// algorithm is in scan/tile_scan.cuh, which only an operation that declares scans includes.
#pragma once

#include "../tile/exp_sum.cuh"
#include "by_pass.cuh"
#include "folds.cuh"

namespace xl::row {

/// A scan's options, which may be joined with `|`. kReverse starts at the row's last column. kExclusive
/// leaves out each element itself, so that the first one gets the identity.
[[maybe_unused]] constexpr int kReverse = 1, kExclusive = 2;

template <class Spec, class Rule, int kOptions>
class TileScan;

template <int kOptions, class X, class Rule>
XL_FN auto scanBy(const X& x, const Rule& rule) {
  static_assert(X::kByElement && (X::kReads & kByPlace) == 0, "a scan takes a value by element");
  static_assert((kOptions & ~(kReverse | kExclusive)) == 0, "a scan's options are kReverse and kExclusive");
  using Engine = typename X::Engine;
  static_assert(kPresent<typename Engine::Scans>, "a scan needs a spec that counts it in `scans`");
  // The result reads no input, so the body may still use it after a store in place.
  ComputedOnce<Engine, decltype(rule.finish(rule.identity(), 0)), kByColumn> scanned{&x.engine()};
  if constexpr (kPresent<typename Engine::Scans>)
    x.engine().template scan<TileScan, kOptions>(x, rule, scanned.values);
  return scanned;
}

/// A scan with the user's function, which must be associative and need not commute. Its result type is the
/// state's type. The elements may be structs that `map` makes.
template <int kOptions = 0, class A, class Identity, class Combine, class X = Lifted<A>>
XL_FN auto scan(const A& x, const Identity& identity, Combine combine) {
  using T = decltype(combine(declared<typename X::Value>(), declared<typename X::Value>()));
  const auto finish = [](const T& state, i64 /*count*/) { return state; };
  return scanBy<kOptions>(
      X(x), UserRule<T, Combine, decltype(finish)>{{}, static_cast<T>(identity), combine, finish});
}

/// A state of several numbers, each of which `itemOf<i>` gives.
template <class Order, class... T>
struct Several;
template <int... kIndex, class... T>
struct Several<Indices<kIndex...>, T...> : Item<kIndex, T>... {
  template <class Other>
  XL_FN static Several of(const Other& other) {
    return {{static_cast<T>(itemOf<kIndex>(other))}...};
  }
  template <class Combine>
  XL_FN static Several combined(const Combine& combine, const Several& a, const Several& b) {
    return of(combine(itemOf<kIndex>(a)..., itemOf<kIndex>(b)...));
  }
};
template <class... T>
XL_FN Several<IndicesFor<T...>, T...> several(T... numbers) {
  return {{numbers}...};
}
/// The form of `scan` that python/xorlane/row prints. `combine` takes the numbers of both states as plain
/// arguments. It and `identity` give `several` numbers, which are converted to the types of the `x`.
template <int kOptions = 0, class Combine, class Identity, class... X>
XL_FN auto scanSeveral(Combine combine, const Identity& identity, const X&... x) {
  using State = Several<IndicesFor<X...>, typename X::Value...>;
  return scan<kOptions>(map([](typename X::Value... numbers) { return several(numbers...); }, x...),
                        State::of(identity),
                        [combine](const State& a, const State& b) { return State::combined(combine, a, b); });
}

/// log(1 + x) for x >= -1, within 2e-6 relative. `log1p` takes three times the instructions. Near 1 the error
/// of `roughLog2` is absolute, so a small x takes the series.
XL_FN f32 quickLog1p(f32 x) {
  f32 series = -1.0F / 6;
  XL_UNROLL
  for (int n = 5; n > 0; --n) series = xl::fma(series, x, (n % 2 == 0 ? -1.0F : 1.0F) / static_cast<f32>(n));
  return xl::fabs(x) < 0.125F ? series * x : roughLog2(1 + x) * 0.69314718F;
}
XL_FN f64 quickLog1p(f64 x) { return xl::log1p(x); }

/// The State is an ExpSum, whose own `combine` gives NaN for two infinities. Here `fmin` turns their
/// difference into 0, so they tie as any equal maxima do.
template <class Real>
struct LogSumExpRule : RuleBase {
  struct State : ExpSum<Real> {
    State() = default;
    XL_FN explicit State(Real max, Real rest = 0) : ExpSum<Real>{max, rest} {}
  };
  XL_FN static State identity() { return State(lowest<Real>(), -1); }
  XL_FN static State combine(const State& a, const State& b) {
    constexpr Real kLog2OfE = 2 * Decay<Real>::kHalfLog2OfE;
    const Real weight = powerOf2(xl::fmin(xl::fabs(a.max - b.max) * -kLog2OfE, Real{0}));
    const Real rest = a.max > b.max ? xl::fma(b.rest, weight, a.rest) : xl::fma(a.rest, weight, b.rest);
    return State(maxOrNan(a.max, b.max), rest + weight);
  }
  XL_FN static Real finish(const State& state, i64 /*count*/) { return state.max + quickLog1p(state.rest); }
};

// A scan multiplies stretches of the row that a serial loop never would, and those must not overflow or
// underflow: in f32, the second half of [0, 1, 1e20, 1e20] would turn the zeros into NaN.

/// A stretch is the quotient of two results, so f64 holds any stretch between two that f32 can hold. After a
/// result of 0, a stretch may be any size, but must stay finite.
struct F32CumprodRule : RuleBase {
  using State = f64;
  XL_FN static f64 identity() { return 1; }
  XL_FN static f64 combine(f64 a, f64 b) { return saturatedProduct(a, b); }
  XL_FN static f32 finish(f64 product, i64 /*count*/) { return static_cast<f32>(product); }
};

/// The State is a fraction near 1 and a power of two. A 0, an infinity or a NaN is its own fraction.
struct F64CumprodRule : RuleBase {
  static constexpr int kFractionBits = 52, kBias = 1023;
  XL_FN static f64 twoTo(int power) { return bitCast<f64>(static_cast<u64>(power + kBias) << kFractionBits); }
  XL_FN static int clampedTo(int most, int power) { return xl::min(xl::max(power, -most), most); }

  struct State {
    f64 fraction;
    int power;

    State() = default;
    /// Stands for x * 2^`more`.
    XL_FN explicit State(f64 x, int more = 0) {
      const int biased = static_cast<int>(bitCast<u64>(x) >> kFractionBits) & (2 * kBias + 1);
      const int own = xl::min(biased - kBias, kBias - 1);
      fraction = x * twoTo(-own);
      power = own + more;
    }
  };
  XL_FN static State identity() { return State(1); }
  XL_FN static State combine(const State& a, const State& b) {
    return State(a.fraction * b.fraction, clampedTo(1 << 29, a.power + b.power));  // A long row would wrap.
  }
  /// The power goes in as two factors, each of which is in range. Only the second product rounds.
  XL_FN static f64 finish(const State& state, i64 /*count*/) {
    const int power = clampedTo(2 * (kBias - 1), state.power), half = power >> 1;
    return state.fraction * twoTo(half) * twoTo(power - half);
  }
};

template <class Engine, class T>
using CumprodRule =
    If<kSame<T, f32>, F32CumprodRule, If<kSame<T, f64>, F64CumprodRule, ProductRule<Engine, T>>>;

#define XL_SCAN(name, ...)                                  \
  template <int kOptions = 0, class A, class X = Lifted<A>> \
  XL_FN auto name(const A& x) {                             \
    return scanBy<kOptions>(X(x), __VA_ARGS__{});           \
  }
XL_SCAN(cumsum, SumRule<typename X::Engine, typename X::Value>)
XL_SCAN(cumprod, CumprodRule<typename X::Engine, typename X::Value>)
XL_SCAN(cummax, ExtremeOf<X, true>)
XL_SCAN(cummin, ExtremeOf<X, false>)
XL_SCAN(logcumsumexp,
        LogSumExpRule<If<kFloat<typename X::Value>, typename X::Value, typename X::Engine::Real>>)

}  // namespace xl::row
