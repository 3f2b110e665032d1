// The verbs that combine a row's elements with one function: sum, mean, product, count, max, min, fold and
// dot. All but `dot` are the reducer `Fold` with a Rule.
#pragma once

#include "reducers.cuh"

namespace xl::row {

/// The base of every Rule, with the defaults of its flags. A Rule has:
///
///   State                  The type of a partial result. Each element is cast to it.
///   identity()             The State of no elements.
///   combine(a, b)          The State of two parts together.
///   finish(state, count)   The result, from the State of all `count` elements.
///   kIgnoresZeros          Whether zeros change nothing, so that an input's padding needs no mask.
///   kIsMax                 Whether the Rule is `max`, which has a quicker way over packed 16-bit pairs.
///   kIsCount               Whether the Rule is `count`. A thread counts in f32, since a conditional addition
///                          of floats runs beside the compares, and one of integers would queue behind them.
///   kIsUserDefined         Whether the functions are a user's, which must see only real rows.
struct RuleBase {
  static constexpr bool kIgnoresZeros = false, kIsMax = false, kIsCount = false, kIsUserDefined = false;
};

template <class X, class Rule>
struct Fold : Reducer<X> {
  using Engine = typename X::Engine;
  using State = typename Rule::State;
  static constexpr u32 kPadsLow = Rule::kIsMax && kIsPaddedInPlace<X> ? X::kReads : 0;
  Rule rule;

  XL_FN State identity() const { return rule.identity(); }
  XL_FN State combine(int /*r*/, const State& a, const State& b) const { return rule.combine(a, b); }

  XL_FN State partial(int r) const {
    if constexpr (Rule::kIsMax) {
      return Rule::slotsOf(this->operand()).max(r);
    } else if constexpr (Rule::kIsCount) {
      f32 count = 0;
      XL_UNROLL
      for (int s = 0; s < Engine::kSlots; ++s) count = this->element(r, s, false) ? count + 1 : count;
      return static_cast<int>(count);
    } else {
      return partial<Engine::kSlots>(r, 0);
    }
  }
  /// The State of `kCount` slots from `first` on.
  template <int kCount>
  XL_FN State partial(int r, int first) const {
    if constexpr (Rule::kIgnoresZeros && kIsLoaded<X>) padWithZeros(this->operand());
    State terms[kCount];
    XL_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if constexpr (Rule::kIgnoresZeros && kIsLoaded<X>) {
        terms[i] = static_cast<State>(this->operand()(r, first + i));
      } else if constexpr (Rule::kIsUserDefined) {
        const bool isReal = this->engine().hasRow(r) && this->engine().holds(r, first + i);
        terms[i] = isReal ? static_cast<State>(this->operand()(r, first + i)) : identity();
      } else {
        terms[i] = this->element(r, first + i, identity());
      }
    }
    return foldPairwise<kCount>(terms, [&](const State& a, const State& b) { return rule.combine(a, b); });
  }

  /// A user's `finish` is called only with the state of a real row.
  XL_FN auto finish(int r, const State& state, typename Engine::Col count) const {
    using Result = decltype(rule.finish(state, count));
    return Rule::kIsUserDefined && !this->engine().isLive(r) ? Result{} : rule.finish(state, count);
  }
  template <class StateOf>
  XL_FN auto result(StateOf stateOf) const {
    return perRow<Engine>([&](int r) { return finish(r, stateOf(r), this->engine().cols()); });
  }
};

/// Integers are added as the Engine's unsigned Integer type, so they wrap.
template <class Engine, class T>
struct SumRule : RuleBase {
  using State = If<kFloat<T>, T, typename Engine::Integer>;
  using Result = If<kFloat<T> || !kSigned<decltype(+T{})>, State, If<sizeof(State) == 8, i64, i32>>;
  static constexpr bool kIgnoresZeros = true;
  XL_FN static State identity() { return 0; }
  XL_FN static State combine(State a, State b) { return a + b; }
  XL_FN static Result finish(State sum, i64 /*count*/) { return static_cast<Result>(sum); }
};

template <class Engine, class T>
struct MeanRule : SumRule<Engine, T> {
  using Real = If<kFloat<T>, T, typename Engine::Real>;
  XL_FN static Real finish(typename MeanRule::State sum, typename Engine::Col count) {
    return static_cast<Real>(SumRule<Engine, T>::finish(sum, count)) / static_cast<Real>(count);
  }
};

template <class Engine, class T>
struct ProductRule : SumRule<Engine, T> {
  using State = typename ProductRule::SumRule::State;
  static constexpr bool kIgnoresZeros = false;
  XL_FN static State identity() { return 1; }
  XL_FN static State combine(State a, State b) { return a * b; }
};

template <class Engine, class T>
struct CountRule : RuleBase {
  static_assert(kSame<T, bool>, "count takes a condition, such as x > 0");
  using State = typename Engine::Col;
  static constexpr bool kIsCount = true;
  XL_FN static State identity() { return 0; }
  XL_FN static State combine(State a, State b) { return a + b; }
  XL_FN static State finish(State count, i64 /*count*/) { return count; }
};

/// The maximum or the minimum. Over no elements, it gives the lowest or the highest value of `Bound`.
template <class T, bool kMax, class Bound>
struct ExtremeRule : RuleBase {
  using State = decltype(+T{});
  static constexpr bool kIsMax = kMax;
  XL_FN static State identity() { return widen(kMax ? lowest<Bound>() : highest<Bound>()); }
  XL_FN static State combine(State a, State b) { return kMax ? maxOrNan(a, b) : minOrNan(a, b); }
  XL_FN static State finish(State extreme, i64 /*count*/) { return extreme; }
  template <class X>
  XL_FN static decltype(auto) slotsOf(const X& x) {
    return padded<State, Bound, kMax>(x);
  }
};
/// The type whose limits a maximum or a minimum starts from. For an input, this is its type in memory, which
/// may be narrower than the type that it is computed in.
template <class X, bool = kIsLoaded<X>>
struct RangeOf {
  using Type = decltype(+typename X::Value{});
};
template <class X>
struct RangeOf<X, true> {
  using Type = typename X::Element;
};
template <class X, bool kMax>
using ExtremeOf = ExtremeRule<typename X::Value, kMax, typename RangeOf<X>::Type>;

template <class T, class Combine, class Finish>
struct UserRule : RuleBase {
  using State = T;
  static constexpr bool kIsUserDefined = true;
  T neutral;
  Combine combine;
  Finish finish;
  XL_FN T identity() const { return neutral; }
};

/// Defines the reducer `nameOf(x)`, and the verb `name(x)` that runs it alone.
#define XL_FOLD(name, ...)                    \
  template <class A, class X = Lifted<A>>     \
  XL_FN auto name##Of(const A& x) {           \
    return Fold<X, __VA_ARGS__>{{{{x}}}, {}}; \
  }                                           \
  template <class A>                          \
  XL_FN auto name(const A& x) {               \
    return together(name##Of(x));             \
  }
XL_FOLD(sum, SumRule<typename X::Engine, typename X::Value>)
XL_FOLD(mean, MeanRule<typename X::Engine, typename X::Value>)
XL_FOLD(product, ProductRule<typename X::Engine, typename X::Value>)
XL_FOLD(count, CountRule<typename X::Engine, typename X::Value>)
XL_FOLD(max, ExtremeOf<X, true>)
XL_FOLD(min, ExtremeOf<X, false>)

/// A fold with the user's functions. `combine(a, b)` must be associative and commutative, since the layout
/// decides the order, and its result type is the state's type. The elements may be structs that `map` makes.
/// The result is `finish(state, count)`.
template <class X, class Identity, class Combine, class Finish>
XL_FN auto foldOf(const X& x, const Identity& identity, Combine combine, Finish finish) {
  using T = decltype(combine(declared<typename X::Value>(), declared<typename X::Value>()));
  return Fold<X, UserRule<T, Combine, Finish>>{{{{x}}}, {{}, static_cast<T>(identity), combine, finish}};
}
template <class X, class Identity, class Combine>
XL_FN auto foldOf(const X& x, const Identity& identity, Combine combine) {
  return foldOf(x, identity, combine, [](const auto& state, i64 /*count*/) { return state; });
}
template <class... Arguments>
XL_FN auto fold(const Arguments&... arguments) {
  return together(foldOf(arguments...));
}

/// The reducer of `dot`. Each product of floats is fused with its addition.
template <class X, class Y>
struct Dot : Reducer<X, Y> {
  using Engine = typename X::Engine;
  using Rule = SumRule<Engine, decltype(typename X::Value{} * typename Y::Value{})>;
  using State = typename Rule::State;

  XL_FN static State identity() { return 0; }
  XL_FN static State combine(int /*r*/, State a, State b) { return a + b; }
  XL_FN State partial(int r) const {
    if constexpr (kIsLoaded<X> && kIsLoaded<Y>) padWithZeros(this->operand()), padWithZeros(itemOf<1>(*this));
    State sum = 0;
    XL_UNROLL
    for (int s = 0; s < Engine::kSlots; ++s) {
      const auto x = static_cast<State>(this->operand()(r, s));
      const auto y = static_cast<State>(itemOf<1>(*this)(r, s));
      if (!(kIsLoaded<X> && kIsLoaded<Y>) && !this->engine().holds(r, s)) continue;
      if constexpr (kFloat<State>) {
        sum = xl::fma(x, y, sum);
      } else {
        sum += x * y;
      }
    }
    return sum;
  }
  template <class StateOf>
  XL_FN auto result(StateOf stateOf) const {
    return perRow<Engine>([&](int r) { return Rule::finish(stateOf(r), 0); });
  }
};
template <class X, class Y>
XL_FN auto dotOf(const X& x, const Y& y) {
  return Dot<X, Y>{{{{x}, {y}}}};
}
template <class X, class Y>
XL_FN auto dot(const X& x, const Y& y) {
  return together(dotOf(x, y));
}

}  // namespace xl::row
