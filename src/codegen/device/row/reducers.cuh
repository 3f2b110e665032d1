// What all verbs share. Each is a reducer, which `together` hands to the engine:
//
//   State, identity(), combine(r, a, b)   the reduction, which must commute exactly
//   partial(r)                            the State of a thread's slots in the pass that is loaded
//   result(stateOf)                       what the body gets, given `stateOf(r)`
#pragma once

#include "map.cuh"

namespace xl::row {

template <class X, class... Others>
struct Reducer : Bundle<X, Others...> {
  static_assert(X::kByElement, "a verb takes a value by element, and this one is the same all along its row");

  XL_FN const X& operand() const { return Item<0, X>::item; }
  /// Its element in a slot, or `outside` if the slot is beyond the row.
  template <class T>
  XL_FN T element(int r, int s, T outside) const {
    return this->engine().holds(r, s) ? static_cast<T>(operand()(r, s)) : outside;
  }
};

/// Whether a value is an operand just as it was loaded: perhaps in packed pairs, and padded beyond the row.
template <class X, class = void>
constexpr bool kIsLoaded = false;
template <class X>
constexpr bool kIsLoaded<X, decltype(static_cast<void>(sizeof(typename X::Loaded)))> = true;

template <class X>
constexpr bool kIsPaddedInPlace = kIsLoaded<X> && kFloat<typename X::Value>;

/// A thread's slots of one row, as T's, with an end of the range of `Bound` in those beyond the row.
template <class X, class T, class Bound, bool kLow>
struct Padded {
  const X& x;

  XL_FN T operator()(int r, int s) const {
    return x.engine().holds(r, s) ? static_cast<T>(x(r, s))
                                  : widen(kLow ? lowest<Bound>() : highest<Bound>());
  }
  XL_FN T max(int r) const {
    return maxOfSlots<X::Engine::kSlots>([&](int s) { return (*this)(r, s); });
  }
};
/// An operand is padded a vector at a time.
template <class T, class Bound, bool kLow, class X>
XL_FN decltype(auto) padded(const X& x) {
  if constexpr (kIsPaddedInPlace<X>) {
    return x.engine().template padded<typename X::Loaded, kLow ? Padding::lowest : Padding::highest>();
  } else {
    return Padded<X, T, Bound, kLow>{x};
  }
}
/// After this, a sum of an operand needs no mask.
template <class X>
XL_FN void padWithZeros(const X& x) {
  x.engine().template padded<typename X::Loaded, Padding::zeros>();
}

template <class X>
struct Kept : Source<typename X::Engine, X::kReads> {
  using Value = typename X::Value;
  Value values[X::Engine::kRowSlots][X::Engine::kSlots];

  XL_FN Value operator()(int r, int s) const { return values[r][s]; }
};
/// In a row that stays in registers, evaluates a costly value once, and takes a register for each element.
template <class X>
XL_FN auto keep(const X& x) {
  using Engine = typename X::Engine;
  if constexpr (Engine::kHoldsRow) {
    Kept<X> kept{&x.engine()};
    x.engine().sweep(x, [&] {
      XL_UNROLL
      for (int i = 0; i < Engine::kRowSlots * Engine::kSlots; ++i)
        kept.values[i / Engine::kSlots][i % Engine::kSlots] = x(i / Engine::kSlots, i % Engine::kSlots);
    });
    return kept;
  } else {
    return x;
  }
}

/// For structured bindings.
template <class... Results>
struct Several {
  static_assert(sizeof...(Results) <= 6, "together takes up to six reducers; put more in a togetherOf(...)");
};
// clang-format off
template <class A, class B> struct Several<A, B> { A a; B b; };
template <class A, class B, class C> struct Several<A, B, C> { A a; B b; C c; };
template <class A, class B, class C, class D> struct Several<A, B, C, D> { A a; B b; C c; D d; };
template <class A, class B, class C, class D, class E> struct Several<A, B, C, D, E> { A a; B b; C c; D d; E e; };
template <class A, class B, class C, class D, class E, class F>
struct Several<A, B, C, D, E, F> { A a; B b; C c; D d; E e; F f; };
// clang-format on

/// The operands whose slots a reducer evaluates.
template <class Work>
constexpr u32 kWidens = Work::kReads;

template <class Order, class... Reducers>
struct Joint;
template <int... kIndex, class... Reducers>
struct Joint<Indices<kIndex...>, Reducers...> : Bundle<Reducers...> {
  struct State : Item<kIndex, typename Reducers::State>... {};
  static constexpr u32 kPadsLow = (kPaddedLow<Reducers> | ...);

  XL_FN State identity() const { return {{itemOf<kIndex>(*this).identity()}...}; }
  XL_FN State partial(int r) const { return {{partialOf<kIndex>(r)}...}; }
  XL_FN State combine(int r, const State& a, const State& b) const {
    return {{itemOf<kIndex>(*this).combine(r, itemOf<kIndex>(a), itemOf<kIndex>(b))}...};
  }
  template <class StateOf>
  XL_FN auto result(StateOf stateOf) const {
    return Several<decltype(resultOf<kIndex>(stateOf))...>{resultOf<kIndex>(stateOf)...};
  }

 private:
  /// In a long row, the elements that one reducer has widened would take too many registers to serve the
  /// next.
  template <int kWhich>
  XL_FN auto partialOf(int r) const {
    constexpr u32 kWidened = ((kIndex < kWhich ? kWidens<Reducers> : 0) | ...);
    constexpr u32 kOwn = ((kIndex == kWhich ? kWidens<Reducers> : 0) | ...);
    if constexpr ((kWidened & kOwn) != 0) this->engine().repackIfLong();
    return itemOf<kWhich>(*this).partial(r);
  }

  template <int kWhich, class StateOf>
  XL_FN auto resultOf(StateOf stateOf) const {
    return itemOf<kWhich>(*this).result([&](int r) { return itemOf<kWhich>(stateOf(r)); });
  }
};

struct Skipped : Leaf<void, false> {
  using State = Nothing;
  XL_FN static State identity() { return {}; }
  XL_FN static State partial(int /*r*/) { return {}; }
  XL_FN static State combine(int /*r*/, State /*a*/, State /*b*/) { return {}; }
  template <class StateOf>
  XL_FN static int result(StateOf /*stateOf*/) {
    return 0;
  }
};
/// For `together`, after its first: a reducer that costs nothing and gives 0 unless `kIsWanted`.
template <bool kIsWanted, class Wanted>
XL_FN auto onlyIf(const Wanted& reducer) {
  if constexpr (kIsWanted) {
    return reducer;
  } else {
    return Skipped{};
  }
}

/// Several reducers as one.
template <class... Reducers>
XL_FN auto togetherOf(const Reducers&... reducers) {
  return Joint<IndicesFor<Reducers...>, Reducers...>{{{reducers}...}};
}

/// One stage: a sweep over the row and one exchange between its threads, for all the reducers.
template <class First, class... Others>
XL_FN auto together(const First& first, const Others&... others) {
  static_assert(!kIsValue<First> && (!kIsValue<Others> && ...),
                "together takes reducers: sumOf(x), not sum(x)");
  if constexpr (sizeof...(Others) == 0) {
    return first.engine().reduce(first);
  } else {
    return first.engine().reduce(togetherOf(first, others...));
  }
}

}  // namespace xl::row
