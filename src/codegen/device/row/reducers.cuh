// What all verbs share. A verb `name(x)` makes a reducer with `nameOf(x)`, and `together` hands that reducer
// to the Engine. docs/adding-a-verb.md has the protocol that a reducer follows (State, identity, partial,
// combine and result), and a complete example.
#pragma once

#include "../tile/contracts.cuh"
#include "map.cuh"

namespace xl::row {

/// The base of a reducer. `X` is the value by element that it reduces, and `Others` are any further operands.
template <class X, class... Others>
struct Reducer : Composite<X, Others...> {
  static_assert(X::kByElement, "a verb takes a value by element, and this one is the same all along its row");

  XL_FN const X& operand() const { return Item<0, X>::item; }
  /// The operand's element in a slot, or `outside` if the slot is beyond the row.
  template <class T>
  XL_FN T element(int r, int s, T outside) const {
    const auto value = static_cast<T>(operand()(r, s));  // Under the condition, this would take a branch.
    return this->engine().holds(r, s) ? T(value) : T(outside);
  }
};

/// Whether a value is an input just as it was loaded. Such a value may lie in packed 16-bit pairs, and its
/// slots beyond the row can be padded.
template <class X, class = void>
constexpr bool kIsLoaded = false;
template <class X>
constexpr bool kIsLoaded<X, decltype(static_cast<void>(sizeof(typename X::Loaded)))> = true;

template <class X, bool = kIsLoaded<X>>
constexpr bool kIsProducts = false;
template <class X>
constexpr bool kIsProducts<X, true> = kSame<typename X::Loaded, ProductRows>;

template <class X>
constexpr bool kIsPaddedInPlace = kIsLoaded<X> && kFloat<typename X::Value>;

/// Shows a value's slots as Ts. The slots beyond the row get the lowest value of `Bound` if `kLow`, and
/// otherwise the highest.
template <class X, class T, class Bound, bool kLow>
struct Padded {
  const X& x;

  XL_FN T operator()(int r, int s) const {
    // Under the condition, this would take a branch, and the compiler would not share it between two uses.
    const auto value = static_cast<T>(x(r, s));
    return x.engine().holds(r, s) ? T(value)
                                  : static_cast<T>(widen(kLow ? lowest<Bound>() : highest<Bound>()));
  }
  XL_FN T max(int r) const {
    return maxOfSlots<X::Engine::kSlots>([&](int s) { return (*this)(r, s); });
  }
};
/// Returns `x` with that padding. An input of floats is padded in its registers, a vector at a time, so its
/// slots need no test.
template <class T, class Bound, bool kLow, class X>
XL_FN decltype(auto) padded(const X& x) {
  if constexpr (kIsPaddedInPlace<X>) {
    return x.engine().template padded<typename X::Loaded, kLow ? Padding::lowest : Padding::highest>();
  } else {
    return Padded<X, T, Bound, kLow>{x};
  }
}

/// An input up to the limit of `readUpTo`, and -inf from there on. `padded` sets those slots in the input's
/// own registers. With a `where`, a thread would hold a second copy of each element, as f32.
template <class Visible, class X>
struct UpToLimit : Composite<Visible, X> {
  using Value = typename X::Value;

  XL_FN Value operator()(int r, int s) const {
    return itemOf<0>(*this)(r, s) ? itemOf<1>(*this)(r, s) : lowest<Value>();
  }
};
template <class T, class Bound, bool kLow, class Visible, class X>
XL_FN decltype(auto) padded(const UpToLimit<Visible, X>& x) {
  static_assert(kLow, "the slots past the limit count as -inf");
  return x.engine().template paddedFromLimit<typename X::Loaded>();
}

/// Stands for -inf in `where(visible, x, MinusInfinity{})`, where `visible` is the result of `readUpTo`.
struct MinusInfinity {};
template <class Visible, class X>
XL_FN auto where(const Visible& visible, const X& x, MinusInfinity /*hidden*/) {
  if constexpr (kIsPaddedInPlace<X>) {
    if constexpr (X::Engine::template kPadsFromLimit<typename X::Loaded>) {
      return UpToLimit<Visible, X>{{{visible}, {x}}};
    } else {
      return where(visible, x, lowest<f32>());
    }
  } else {
    return where(visible, x, lowest<f32>());
  }
}

/// Pads an input with zeros, after which a sum over its slots needs no mask.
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
/// If the row is held, evaluates a costly value once and keeps it, which takes a register for each element.
/// Otherwise it returns the value unchanged.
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

/// The results of `together`, as plain members so that a structured binding can name them.
template <class... Results>
struct ResultTuple {
  static_assert(sizeof...(Results) <= 6, "together takes up to six reducers; put more in a togetherOf(...)");
};
// clang-format off
template <class A, class B> struct ResultTuple<A, B> { A a; B b; };
template <class A, class B, class C> struct ResultTuple<A, B, C> { A a; B b; C c; };
template <class A, class B, class C, class D> struct ResultTuple<A, B, C, D> { A a; B b; C c; D d; };
template <class A, class B, class C, class D, class E> struct ResultTuple<A, B, C, D, E> { A a; B b; C c; D d; E e; };
template <class A, class B, class C, class D, class E, class F>
struct ResultTuple<A, B, C, D, E, F> { A a; B b; C c; D d; E e; F f; };
// clang-format on

/// The inputs whose slots a reducer evaluates, and so widens from 16 bits to f32.
template <class Work>
constexpr u32 kWidens = Work::kReads;

/// Several reducers as one, whose State holds all of theirs.
template <class Order, class... Reducers>
struct JointReducer;
template <int... kIndex, class... Reducers>
struct JointReducer<Indices<kIndex...>, Reducers...> : Composite<Reducers...> {
  struct State : Item<kIndex, typename Reducers::State>... {};
  static constexpr u32 kPadsLow = (kPaddedLow<Reducers> | ...);

  XL_FN State identity() const { return {{itemOf<kIndex>(*this).identity()}...}; }
  XL_FN State partial(int r) const { return {{partialOf<kIndex>(r)}...}; }
  XL_FN State withPass(int r, const State& state) const {
    return {{row::withPass(itemOf<kIndex>(*this), r, itemOf<kIndex>(state))}...};
  }
  XL_FN State combine(int r, const State& a, const State& b) const {
    return {{itemOf<kIndex>(*this).combine(r, itemOf<kIndex>(a), itemOf<kIndex>(b))}...};
  }
  template <class StateOf>
  XL_FN auto result(StateOf stateOf) const {
    return ResultTuple<decltype(resultOf<kIndex>(stateOf))...>{resultOf<kIndex>(stateOf)...};
  }

 private:
  /// In a long row, keeping the elements that one reducer has widened for the next reducer would take too
  /// many registers, so the inputs are repacked in between.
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

template <class Order, class... Reducers>
constexpr bool kSeesEarlierPasses<JointReducer<Order, Reducers...>> = (kSeesEarlierPasses<Reducers> || ...);

struct SkippedReducer : Leaf<void, false> {
  using State = Nothing;
  XL_FN static State identity() { return {}; }
  XL_FN static State partial(int /*r*/) { return {}; }
  XL_FN static State combine(int /*r*/, State /*a*/, State /*b*/) { return {}; }
  template <class StateOf>
  XL_FN static int result(StateOf /*stateOf*/) {
    return 0;
  }
};
/// Gives `reducer` if `kIsWanted`, and otherwise a reducer that costs nothing and whose result is 0. It
/// cannot be the first argument of `together`.
template <bool kIsWanted, class Wanted>
XL_FN auto onlyIf(const Wanted& reducer) {
  if constexpr (kIsWanted) {
    return reducer;
  } else {
    return SkippedReducer{};
  }
}

/// Combines several reducers into one, without running it.
template <class... Reducers>
XL_FN auto togetherOf(const Reducers&... reducers) {
  return JointReducer<IndicesFor<Reducers...>, Reducers...>{{{reducers}...}};
}

/// Runs the reducers as one stage, with one sweep over the row and one exchange between its threads.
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
