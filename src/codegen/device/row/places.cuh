// Values by place: a few for each row, such as the tokens whose logits are wanted. One is as lazy as a value
// by element, and its slot is the place. A row's threads share out the places when they store it.
#pragma once

#include "operands.cuh"
#include "reducers.cuh"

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
struct PlaceOutput : Written<Engine, Tensor> {
  using Written<Engine, Tensor>::Written;

  template <class X>
  XL_FN void operator=(const X& x) const {
    static_assert((Lifted<X>::kReads & ~kByPlace) == 0, "this output has one value for each place");
    this->engine().template writePlaces<Tensor>(
        [&](int r, int place) { return forStoring<Tensor>(Lifted<X>(x)(r, place)); });
  }
};

template <class X, class Index>
struct Picked : Bundle<Source<typename X::Engine>, Index> {
  using Value = typename X::Value;

  XL_FN Value operator()(int r, int s) const {
    const auto col = static_cast<u64>(itemOf<1>(*this)(r, s));
    const bool isInRow = col < static_cast<u64>(this->engine().cols());
    return isInRow ? static_cast<Value>(this->engine().template fetch<typename X::Loaded>(r, col)) : Value{};
  }
};

/// An input's element at each index, or 0 outside the row. It is read from memory, and so is no stage.
template <class X, class Index>
XL_FN auto pick(const X& x, const Index& index) {
  using Engine = typename X::Engine;
  static_assert(!kFloat<typename Lifted<Index>::Value>, "pick takes integers as its indices");
  if constexpr (!X::kGiven) {
    return x.fallback;
  } else {
    static_assert(kIsLoaded<X> && (X::kReads & Engine::kMayBeOverwritten) == 0,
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
struct ForPlaces {
  /// Few places stay in registers, which have no index. More would take too long to compile.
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
    forEach([&](int other) { found = other == place ? values[other] : found; });
    return found;
  }
};

template <class Engine>
struct Ranks : Source<Engine, kByPlace> {
  using Value = typename Engine::Col;
  PerRow<Engine, ForPlaces<Engine, Value>> counts;

  XL_FN Value operator()(int r, int place) const {
    static_assert(Engine::kRanked == Engine::kPlaces, "ranks go to an output of integers");
    return counts.values[r][place];
  }
};

template <class X>
struct Ranking : Reducer<X> {
  using Engine = typename X::Engine;
  using State = ForPlaces<Engine, typename Engine::Col>;
  using Bounds = ForPlaces<Engine, typename X::Value>;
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
  XL_FN Ranks<Engine> result(StateOf stateOf) const {
    return {&this->engine(), perRow<Engine>(stateOf)};
  }
};

/// For each place, how many elements are at least its bound.
template <class X, class Bound>
XL_FN auto ranksOf(const X& x, const Bound& bound) {
  static_assert(Bound::kReads == kByPlace, "ranks takes a bound for each place");
  return Ranking<X>{{{{x}}}, perRow<typename X::Engine>([&](int r) {
                      typename Ranking<X>::Bounds bounds{};
                      bounds.forEach([&](int place) { bounds.values[place] = bound(r, place); });
                      return bounds;
                    })};
}
template <class X, class Bound>
XL_FN auto ranks(const X& x, const Bound& bound) {
  return together(ranksOf(x, bound));
}

}  // namespace xl::row
