// The values of the row language. A value is a plain number (Scalar), a value by row (PerRow), or a value by
// element. A value by element is a lazy expression, which a verb or a store evaluates for each slot of each
// pass. `value(r, s)` gives the number in row slot r and slot s (see tile/contracts.cuh).
//
// Every value has the members below, and so do the reducers and stores that are made of values:
//
//   Value              The type of its numbers. Reducers and stores have none.
//   Engine, engine()   The Engine that runs the body. Only a value by element knows the instance.
//   kByElement         Whether the value differs along the row.
//   kReads             A bit for each operand that must be loaded before the value is evaluated.
//   kSteps             How many functions `map` applies to evaluate it, counting a part again at each use.
//   kHasGroups         Whether `prepare()` must also be called, once for each pass.
#pragma once

#include "integers.cuh"

namespace xl::row {

template <class T>
constexpr bool kNever = false;

template <class A, class = void>
constexpr bool kIsValue = false;
template <class A>
constexpr bool kIsValue<A, decltype(static_cast<void>(sizeof(typename A::Value) + A::kByElement))> = true;

/// Two bits of `kReads` that belong to no operand. They mark a value by place and a value that uses
/// `row.col`, so that mixing values by place and by element can be refused.
[[maybe_unused]] constexpr u32 kByPlace = 1u << 31, kByColumn = 1u << 30;

/// What an operand holds in the slots beyond its row.
enum class Padding : u8 { zeros, lowest, highest };

/// The base of a value that is not made of other values.
template <class EngineType, bool kVaries, u32 kOperands = 0>
struct Leaf {
  using Engine = EngineType;
  static constexpr bool kByElement = kVaries, kHasGroups = false;
  static constexpr u32 kReads = kOperands;
  static constexpr int kSteps = 0;
  XL_FN void prepare() const {}
};

template <class A, class = void>
constexpr bool kIsPart = false;
template <class A>
constexpr bool kIsPart<A, decltype(static_cast<void>(A::kByElement))> = true;

/// The inputs that a reducer will pad with their lowest value. The Engine fills those slots as it loads,
/// which costs nothing.
template <class Work, class = void>
constexpr u32 kPaddedLow = 0;
template <class Work>
constexpr u32 kPaddedLow<Work, decltype(static_cast<void>(Work::kPadsLow))> = Work::kPadsLow;

/// Whether a reducer has `withPass(r, state)`, which saves work by knowing the state of the earlier passes.
template <class Work>
constexpr bool kSeesEarlierPasses = false;

/// The state of a row's earlier passes, combined with that of the current one.
template <class Reducer, class State>
XL_FN State withPass(const Reducer& reducer, int r, const State& state) {
  if constexpr (kSeesEarlierPasses<Reducer>) {
    return reducer.withPass(r, state);
  } else {
    return reducer.combine(r, state, reducer.partial(r));
  }
}

/// A plain number as a value.
template <class T>
struct Scalar : Leaf<void, false> {
  static_assert(
      !kIsPart<T>,
      "this is no value: an output cannot be read, and sumOf(x) is for together; alone, it is sum(x)");
  using Value = T;
  T value;

  XL_FN Scalar(T number) : value(number) {}
  XL_FN T operator()(int /*r*/, int /*s*/ = 0) const { return value; }
};
template <class A>
using Lifted = If<kIsValue<A>, A, Scalar<A>>;

/// A value by row. A thread holds one T for each of its row slots.
template <class Engine, class T>
struct PerRow : Leaf<Engine, false> {
  using Value = T;
  // A bool is held as an int, because HIP returns a struct of one bool through memory.
  If<kSame<T, bool>, int, T> values[Engine::kRowSlots];

  XL_FN T operator()(int r, int /*s*/ = 0) const { return values[r]; }
  XL_FN explicit operator bool() const {
    static_assert(kNever<T>, "a row's value cannot decide a branch; use where(condition, a, b)");
    return false;
  }
};

template <class Engine, class ValueOf>
XL_FN auto perRow(ValueOf valueOf) {
  using Result = PerRow<Engine, decltype(valueOf(0))>;
  if constexpr (Engine::kRowSlots == 1) {  // A loop is slow to compile, even if it has one iteration.
    return Result{{}, {valueOf(0)}};
  } else {
    Result result;
    XL_UNROLL
    for (int r = 0; r < Engine::kRowSlots; ++r) result.values[r] = valueOf(r);
    return result;
  }
}

/// The base of the leaves of an expression by element. A Source knows the Engine.
template <class Engine, u32 kOperands = 0>
struct Source : Leaf<Engine, true, kOperands> {
  /// The pointer never changes, but it must be `mutable`. NVRTC searches the type of each `const` variable
  /// for a mutable member, and visits a base once for each class that derives from it. A search that finds
  /// none takes several times as long with each level of an expression, which is minutes for a polynomial of
  /// degree 10. With `mutable`, the search ends at the first operand.
  mutable Engine* enginePointer;

  XL_FN Source(Engine* engine) : enginePointer(engine) {}
  XL_FN Engine& engine() const { return *enginePointer; }
};

template <int... kIndex>
struct Indices {};
template <int kCount, int... kIndex>
struct CountTo : CountTo<kCount - 1, kCount - 1, kIndex...> {};
template <int... kIndex>
struct CountTo<0, kIndex...> {
  using Type = Indices<kIndex...>;
};

template <class... T>
using IndicesFor = typename CountTo<sizeof...(T)>::Type;

/// A tuple derives from one Item for each of its members.
template <int kIndex, class T>
struct Item {
  T item;
};
template <int kIndex, class T>
XL_FN const T& itemOf(const Item<kIndex, T>& tuple) {
  return tuple.item;
}

/// A member of this type takes no room in a tuple.
struct Nothing {};
template <int kIndex>
struct Item<kIndex, Nothing> {
  Item() = default;
  XL_FN Item(Nothing /*item*/) {}
};
template <int kIndex>
XL_FN Nothing itemOf(const Item<kIndex, Nothing>& /*tuple*/) {
  return {};
}

template <class... Parts>
struct FirstEngine {
  using Type = void;
};
template <class Part, class... Others>
struct FirstEngine<Part, Others...> {
  using Type =
      If<kSame<typename Part::Engine, void>, typename FirstEngine<Others...>::Type, typename Part::Engine>;
};

/// The index of the smallest part by element, through which the Engine is reached in the fewest calls.
template <class... Parts>
XL_FN constexpr int nearestToEngine() {
  constexpr u64 kSizes[] = {(Parts::kByElement ? sizeof(Parts) : ~u64{0})...};
  int nearest = 0;
  for (int i = 1; i < int{sizeof...(Parts)}; ++i) nearest = kSizes[i] < kSizes[nearest] ? i : nearest;
  return nearest;
}

template <class Order, class... Parts>
struct CompositeOf;
template <int... kIndex, class... Parts>
struct CompositeOf<Indices<kIndex...>, Parts...> : Item<kIndex, Parts>... {
  using Engine = typename FirstEngine<Parts...>::Type;
  static constexpr bool kByElement = (Parts::kByElement || ...), kHasGroups = (Parts::kHasGroups || ...);
  static constexpr u32 kReads = (Parts::kReads | ...);
  static constexpr int kSteps = (Parts::kSteps + ...);

  XL_FN auto& engine() const { return itemOf<nearestToEngine<Parts...>()>(*this).engine(); }
  XL_FN void prepare() const {
    if constexpr (kHasGroups) (Item<kIndex, Parts>::item.prepare(), ...);
  }
};
/// A tuple of values, which reads whatever any of them reads. A Composite and the types that derive from it
/// are aggregates, because each constructor that a kernel calls adds to its compile time.
template <class... Parts>
using Composite = CompositeOf<IndicesFor<Parts...>, Parts...>;

/// Like `std::declval`, this is declared only for use in `decltype`.
template <class T>
XL_FN T declared();

}  // namespace xl::row
