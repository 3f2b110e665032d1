// The verbs that fold a row's elements with one function.
#pragma once

#include "reducers.cuh"

namespace xl::row {

/// A Rule has a State, `identity()`, `combine(a, b)`, and `finish(state, count)`.
struct PlainRule {
  static constexpr bool kIgnoresZeros = false, kIsMax = false, kIsUsers = false;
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
    } else {
      return partial<Engine::kSlots>(r, 0);
    }
  }
  /// Of `kCount` slots from `first` on.
  template <int kCount>
  XL_FN State partial(int r, int first) const {
    if constexpr (Rule::kIgnoresZeros && kIsLoaded<X>) padWithZeros(this->operand());
    State terms[kCount];
    XL_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if constexpr (Rule::kIgnoresZeros && kIsLoaded<X>) {
        terms[i] = static_cast<State>(this->operand()(r, first + i));
      } else {
        terms[i] = Rule::kIsUsers && !this->engine().hasRow(r) ? identity()
                                                               : this->element(r, first + i, identity());
      }
    }
    return foldPairwise<kCount>(terms, [&](const State& a, const State& b) { return rule.combine(a, b); });
  }

  /// A user's function sees no state that is not a real row's.
  XL_FN auto finish(int r, const State& state, typename Engine::Col count) const {
    using Result = decltype(rule.finish(state, count));
    return Rule::kIsUsers && !this->engine().isLive(r) ? Result{} : rule.finish(state, count);
  }
  template <class StateOf>
  XL_FN auto result(StateOf stateOf) const {
    return perRow<Engine>([&](int r) { return finish(r, stateOf(r), this->engine().cols()); });
  }
};

/// Integers wrap, in the engine's width.
template <class Engine, class T>
struct Adding : PlainRule {
  using State = If<kFloat<T>, T, typename Engine::Integer>;
  using Result = If<kFloat<T> || !kSigned<decltype(+T{})>, State, If<sizeof(State) == 8, i64, i32>>;
  static constexpr bool kIgnoresZeros = true;
  XL_FN static State identity() { return 0; }
  XL_FN static State combine(State a, State b) { return a + b; }
  XL_FN static Result finish(State sum, i64 /*count*/) { return static_cast<Result>(sum); }
};

template <class Engine, class T>
struct Averaging : Adding<Engine, T> {
  using Real = If<kFloat<T>, T, typename Engine::Real>;
  XL_FN static Real finish(typename Averaging::State sum, typename Engine::Col count) {
    return static_cast<Real>(Adding<Engine, T>::finish(sum, count)) / static_cast<Real>(count);
  }
};

template <class Engine, class T>
struct Multiplying : Adding<Engine, T> {
  using State = typename Multiplying::Adding::State;
  static constexpr bool kIgnoresZeros = false;
  XL_FN static State identity() { return 1; }
  XL_FN static State combine(State a, State b) { return a * b; }
};

template <class Engine, class T>
struct Counting : PlainRule {
  static_assert(kSame<T, bool>, "count takes a condition, such as x > 0");
  using State = typename Engine::Col;
  XL_FN static State identity() { return 0; }
  XL_FN static State combine(State a, State b) { return a + b; }
  XL_FN static State finish(State count, i64 /*count*/) { return count; }
};

/// Over no element, it is the limit of `Bound`.
template <class T, bool kMax, class Bound>
struct Extreme : PlainRule {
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
/// An operand's own type, which may be narrower than its values'.
template <class X, bool = kIsLoaded<X>>
struct RangeOf {
  using Type = decltype(+typename X::Value{});
};
template <class X>
struct RangeOf<X, true> {
  using Type = typename X::Element;
};
template <class X, bool kMax>
using ExtremeOf = Extreme<typename X::Value, kMax, typename RangeOf<X>::Type>;

template <class T, class Combine, class Finish>
struct UsersRule : PlainRule {
  using State = T;
  static constexpr bool kIsUsers = true;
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
XL_FOLD(sum, Adding<typename X::Engine, typename X::Value>)
XL_FOLD(mean, Averaging<typename X::Engine, typename X::Value>)
XL_FOLD(product, Multiplying<typename X::Engine, typename X::Value>)
XL_FOLD(count, Counting<typename X::Engine, typename X::Value>)
XL_FOLD(max, ExtremeOf<X, true>)
XL_FOLD(min, ExtremeOf<X, false>)

/// `combine(a, b)` is associative and commutative, since the layout decides the order. The elements may be
/// structs, which `map` makes. The state has the type that `combine` returns. The result is `finish(state,
/// count)`.
template <class X, class Identity, class Combine, class Finish>
XL_FN auto foldOf(const X& x, const Identity& identity, Combine combine, Finish finish) {
  using T = decltype(combine(some<typename X::Value>(), some<typename X::Value>()));
  return Fold<X, UsersRule<T, Combine, Finish>>{{{{x}}}, {{}, static_cast<T>(identity), combine, finish}};
}
template <class X, class Identity, class Combine>
XL_FN auto foldOf(const X& x, const Identity& identity, Combine combine) {
  return foldOf(x, identity, combine, [](const auto& state, i64 /*count*/) { return state; });
}
template <class... Arguments>
XL_FN auto fold(const Arguments&... arguments) {
  return together(foldOf(arguments...));
}

/// The sum of products, each fused with its addition.
template <class X, class Y>
struct Dot : Reducer<X, Y> {
  using Engine = typename X::Engine;
  using Rule = Adding<Engine, decltype(typename X::Value{} * typename Y::Value{})>;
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
