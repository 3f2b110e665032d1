// The verbs that find an element's column (argmax and argmin), or a column's element (at).
#pragma once

#include "folds.cuh"

namespace xl::row {

/// Finds the column of the first NaN, or else of the first extreme. A slot beyond the row holds the identity,
/// so it can tie only when every element equals the identity, and column 0 then wins the tie.
template <class X, bool kMax>
struct ArgExtreme : Fold<X, ExtremeOf<X, kMax>> {
  using Engine = typename X::Engine;
  using Col = typename Engine::Col;
  using Rule = ExtremeOf<X, kMax>;
  using T = typename Rule::State;
  struct State {
    T value;
    Col col;
  };

  XL_FN static State identity() { return {Rule::identity(), highest<Col>()}; }

  XL_FN static State combine(int /*r*/, const State& a, const State& b) {
    const T best = Rule::combine(a.value, b.value);
    const auto colOf = [&](const State& s) {
      return s.value == best || s.value != s.value ? s.col : highest<Col>();
    };
    return {best, lesser(colOf(a), colOf(b))};
  }

  XL_FN State partial(int r) const {
    const auto& slots = Rule::slotsOf(this->operand());
    const T best = bestOf(slots, r);
    if (best != best) return {best, firstCol(r, [&](int s) { return slots(r, s) != slots(r, s); })};
    return {best, firstCol(r, [&](int s) { return slots(r, s) == best; })};
  }
  /// Finding the column costs twice as much as finding the extreme. The passes of products come in order, so
  /// a later one wins no tie.
  XL_FN State withPass(int r, const State& state) const {
    const T best = bestOf(Rule::slotsOf(this->operand()), r);
    if (Rule::combine(state.value, best) == state.value && state.col != highest<Col>()) return state;
    return state.value != state.value ? state : partial(r);
  }

  template <class StateOf>
  XL_FN auto result(StateOf stateOf) const {
    return perRow<Engine>([&](int r) { return this->engine().cols() > 0 ? stateOf(r).col : -1; });
  }

 private:
  template <class Slots>
  XL_FN static T bestOf(const Slots& slots, int r) {
    if constexpr (kMax) {
      return slots.max(r);
    } else {
      return foldSlots<Engine::kSlots>([&](int s) { return static_cast<T>(slots(r, s)); },
                                       [](T a, T b) { return Rule::combine(a, b); });
    }
  }

  template <class Test>
  XL_FN Col firstCol(int r, Test test) const {
    if constexpr (kIsProducts<X>) {
      // An accumulator's slots are in the order of their columns. Slot s adds 4^-s, so the sum's exponent
      // names the first. An addition runs beside the compares, where a selection would queue behind them.
      f32 sum = 0;
      XL_UNROLL
      for (int s = 0; s < Engine::kSlots; ++s) sum = test(s) ? sum + bitCast<f32>((127 - 2 * s) << 23) : sum;
      return this->engine().col(r, 0) + Engine::Tile::col(0, (127 - (bitCast<i32>(sum) >> 23)) >> 1);
    } else {
      Col nearest = highest<Col>();
      XL_UNROLL
      for (int s = Engine::kSlots - 1; s >= 0; --s) {
        if (test(s)) nearest = lesser(nearest, this->engine().distance(r, s));
      }
      return this->engine().col(r, 0) + nearest;
    }
  }
};

template <class X, bool kMax>
constexpr bool kSeesEarlierPasses<ArgExtreme<X, kMax>> = kIsProducts<X>;

template <class X, bool = kIsLoaded<X>>
constexpr bool kIsFetched = false;
template <class X>
constexpr bool kIsFetched<X, true> = !X::Loaded::kIsGathered && !kIsProducts<X>;

/// The index as a column, or -1 if it is outside the row.
template <class Engine>
XL_FN typename Engine::Col colOrNone(const Engine& engine, u64 index) {
  return index < static_cast<u64>(engine.cols()) ? static_cast<typename Engine::Col>(index) : -1;
}

/// Finds the element at an index. One thread has the element's bits and all others have 0, so an OR combines
/// them. Because this is a stage, the element is read before any in-place store can overwrite it. An input's
/// element is fetched from memory, which saves comparing each column with the index.
template <class X, class Index>
struct At : Reducer<X, Index> {
  using Engine = typename X::Engine;
  using Col = typename Engine::Col;
  using T = decltype(+typename X::Value{});
  using State = Unsigned<sizeof(T)>;
  static_assert(!Index::kByElement && !kFloat<typename Index::Value>, "at takes one integer for each row");

  XL_FN static State identity() { return 0; }
  XL_FN static State combine(int /*r*/, State a, State b) { return a | b; }

  XL_FN State partial(int r) const {
    const X& x = this->operand();
    const Engine& engine = x.engine();
    const auto index = static_cast<u64>(itemOf<1>(*this)(r));
    if constexpr (kIsProducts<X>) return findInProducts(x, r, colOrNone(engine, index));
    if (index >= static_cast<u64>(engine.cols())) return 0;
    if constexpr (kIsFetched<X>) {
      if (!engine.startsRow()) return 0;
      return bitCast<State>(
          +static_cast<typename X::Value>(engine.template fetch<typename X::Loaded>(r, index)));
    }
    const Col distance = static_cast<Col>(index) - engine.col(r, 0);
    T found = 0;
    XL_UNROLL
    for (int s = 0; s < Engine::kSlots; ++s) {
      if (engine.holds(r, s) && engine.distance(r, s) == distance) found = x(r, s);
    }
    return bitCast<State>(found);
  }

  /// Only the pass that has the column looks at its slots.
  XL_FN static State findInProducts(const X& x, int r, Col col) {
    const Col distance = col - x.engine().col(r, 0);
    if (static_cast<u64>(distance) >= Engine::Tile::kCols) return 0;
    T found = 0;
    XL_UNROLL
    for (int s = 0; s < Engine::kSlots; ++s) {
      const T score = x(r, s);  // A read under a condition could move the accumulators to local memory.
      found = x.engine().distance(r, s) == distance ? T(score) : T(found);
    }
    return bitCast<State>(found);
  }

  template <class StateOf>
  XL_FN auto result(StateOf stateOf) const {
    return perRow<Engine>([&](int r) { return bitCast<T>(stateOf(r)); });
  }
};

template <class X, class Index>
constexpr u32 kWidens<At<X, Index>> = kIsFetched<X> ? 0 : X::kReads;

template <class X>
XL_FN auto argmaxOf(const X& x) {
  return ArgExtreme<X, true>{{{{{x}}}, {}}};
}
template <class X>
XL_FN auto argminOf(const X& x) {
  return ArgExtreme<X, false>{{{{{x}}}, {}}};
}
/// The result is 0 for an index outside the row.
template <class X, class Index>
XL_FN auto atOf(const X& x, const Index& index) {
  return At<X, Lifted<Index>>{{{{x}, {index}}}};
}

template <class X>
XL_FN auto argmax(const X& x) {
  return together(argmaxOf(x));
}
template <class X>
XL_FN auto argmin(const X& x) {
  return together(argminOf(x));
}
template <class X, class Index>
XL_FN auto at(const X& x, const Index& index) {
  return together(atOf(x, index));
}

}  // namespace xl::row
