// Values by place, of which each row has a few, such as the tokens whose logits are wanted. A value by place
// is lazy like a value by element, but `s` in `value(r, s)` is the place and not a slot. When one is stored,
// the row's threads share out the places. The verb `ranks` is here too.
#pragma once

#include "operands.cuh"
#include "positions.cuh"

namespace xl::row {

template <class Engine, class Tensor>
struct PlaceInput : Source<Engine, kByPlace> {
  using Value = ValueOf<Engine, Tensor>;
  static constexpr bool kGiven = true;

  XL_FN Value operator()(int r, int place) const {
    return static_cast<Value>(this->engine().template fetch<Tensor>(r, place));
  }
};

template <class Engine, class Tensor>
struct PlaceOutput : OutputBase<Engine, Tensor> {
  using OutputBase<Engine, Tensor>::OutputBase;

  template <class X>
  XL_FN void operator=(const X& x) const {
    static_assert((Lifted<X>::kReads & ~kByPlace) == 0, "this output has one value for each place");
    this->engine().template writePlaces<Tensor>(
        [&](int r, int place) { return forStoring<Tensor>(Lifted<X>(x)(r, place)); });
  }
  /// Writes `valueOf(r, place)` to up to `count` places from `first` on.
  template <class ValueOf>
  XL_FN void writeSome(int first, int count, ValueOf valueOf) const {
    this->engine().template writePlaces<Tensor>(valueOf, first, lesser(first + count, Engine::kPlaces));
  }
};

template <class X>
constexpr bool kIsInput = false;
template <class Engine, class Tensor>
constexpr bool kIsInput<Input<Engine, Tensor>> = true;

template <class X, class Index>
struct Picked : Composite<Source<typename X::Engine>, Index> {
  using Value = typename X::Value;

  XL_FN Value operator()(int r, int s) const {
    const auto col = static_cast<u64>(itemOf<1>(*this)(r, s));
    const bool isInRow = col < static_cast<u64>(this->engine().cols());
    return isInRow ? static_cast<Value>(this->engine().template fetch<typename X::InMemory>(r, col))
                   : Value{};
  }
};

/// An input's element at each index, or 0 for an index outside the row. The element is read from memory, so
/// this is not a stage.
template <class X, class Index>
XL_FN auto pick(const X& x, const Index& index) {
  using Engine = typename X::Engine;
  static_assert(!kFloat<typename Lifted<Index>::Value>, "pick takes integers as its indices");
  if constexpr (!X::kGiven) {
    return x.fallback;
  } else {
    static_assert(!kIsProducts<X>, "pick reads memory, and products are never stored; use at(x, index)");
    static_assert(kIsInput<X> && (X::kReads & Engine::kMayBeOverwritten) == 0,
                  "pick takes an input that no output is in place of; use at(x, index)");
    const Picked<X, Lifted<Index>> picked{{{&x.engine()}, {index}}};
    if constexpr (Lifted<Index>::kByElement) {
      return picked;
    } else {
      return perRow<Engine>([&](int r) { return picked(r, 0); });
    }
  }
}

template <class Engine, class T>
struct PlaceArray {
  /// Up to 32 places are unrolled, so that they stay in registers. More would take too long to compile.
  static constexpr bool kAreFew = Engine::kRanked <= 32;
  T values[greater(Engine::kRanked, 1)];

  template <class Visit>
  XL_FN static void forEach(Visit visit) {
    if constexpr (kAreFew) {
      XL_UNROLL
      for (int place = 0; place < Engine::kRanked; ++place) visit(place);
    } else {
      XL_NO_UNROLL
      for (int place = 0; place < Engine::kRanked; ++place) visit(place);
    }
  }
  XL_FN T operator[](int place) const {
    if constexpr (!kAreFew) return values[place];
    T found = values[0];
    forEach([&](int other) {
      const T value = values[other];  // A read under a condition would keep the whole Engine in local memory.
      if (other == place) found = value;
    });
    return found;
  }
};

/// A value by place that a verb has found.
template <class Engine, class T>
struct HeldPlaces : Source<Engine, kByPlace> {
  using Value = T;
  PerRow<Engine, PlaceArray<Engine, T>> held;

  XL_FN Value operator()(int r, int place) const {
    static_assert(Engine::kRanked == Engine::kPlaces, "ranks go to an output of integers");
    return held.values[r][place];
  }
};

template <class X>
struct RanksReducer : Reducer<X> {
  using Engine = typename X::Engine;
  using State = PlaceArray<Engine, typename Engine::Col>;
  using Bounds = PlaceArray<Engine, typename X::Value>;
  PerRow<Engine, Bounds> bounds;

  XL_FN static State identity() { return {}; }
  XL_FN static State combine(int /*r*/, State a, const State& b) {
    State::forEach([&](int place) { a.values[place] += b.values[place]; });
    return a;
  }
  XL_FN State partial(int r) const {
    State state{};
    State::forEach([&](int place) {
      XL_UNROLL
      for (int s = 0; s < Engine::kSlots; ++s) {
        if (this->engine().holds(r, s) && this->operand()(r, s) >= bounds.values[r].values[place])
          ++state.values[place];
      }
    });
    return state;
  }
  template <class StateOf>
  XL_FN HeldPlaces<Engine, typename Engine::Col> result(StateOf stateOf) const {
    return {&this->engine(), perRow<Engine>(stateOf)};
  }
};

/// For each place, counts the elements that are at least that place's bound.
template <class X, class Bound>
XL_FN auto ranksOf(const X& x, const Bound& bound) {
  static_assert(Bound::kReads == kByPlace, "ranks takes a bound for each place");
  return RanksReducer<X>{{{{x}}}, perRow<typename X::Engine>([&](int r) {
                           typename RanksReducer<X>::Bounds bounds{};
                           bounds.forEach([&](int place) { bounds.values[place] = bound(r, place); });
                           return bounds;
                         })};
}
template <class X, class Bound>
XL_FN auto ranks(const X& x, const Bound& bound) {
  return together(ranksOf(x, bound));
}

/// `At` for each place. It stands in for `pick` where the rows are products, and so are not in memory.
template <class X>
struct AtPlaces : Reducer<X> {
  using Engine = typename X::Engine;
  using One = At<X, Scalar<i64>>;
  using State = PlaceArray<Engine, typename One::State>;
  PerRow<Engine, PlaceArray<Engine, typename Engine::Col>> cols;  ///< -1 for an index outside the row.

  XL_FN static State identity() { return {}; }
  XL_FN static State combine(int r, State a, const State& b) {
    State::forEach([&](int place) { a.values[place] = One::combine(r, a.values[place], b.values[place]); });
    return a;
  }
  XL_FN State partial(int r) const {
    State state;
    State::forEach([&](int place) {
      state.values[place] = One::findInProducts(this->operand(), r, cols.values[r].values[place]);
    });
    return state;
  }
  template <class StateOf>
  XL_FN HeldPlaces<Engine, typename One::T> result(StateOf stateOf) const {
    return {&this->engine(),
            perRow<Engine>([&](int r) { return bitCast<PlaceArray<Engine, typename One::T>>(stateOf(r)); })};
  }
};
template <class X, class Index>
XL_FN auto atPlacesOf(const X& x, const Index& index) {
  using Engine = typename X::Engine;
  return AtPlaces<X>{
      {{{x}}}, perRow<Engine>([&](int r) {
        PlaceArray<Engine, typename Engine::Col> cols{};
        cols.forEach([&](int place) { cols.values[place] = colOrNone(x.engine(), index(r, place)); });
        return cols;
      })};
}

}  // namespace xl::row
