// The values of the row language. A value is a plain number, a PerRow, or an expression with a value for each
// element. Only the last is lazy: a verb or a store evaluates it, for each slot of each pass.
//
// Every value has these, as do the reducers and stores that are made of values:
//
//   Engine, engine()   what runs the body; only a value by element knows the instance
//   kByElement         whether it differs along the row
//   kReads             a bit for each operand that must be loaded before it is evaluated
//   kSteps             how many functions `map` applies to evaluate it, counting each use of a part again
//   kHasGroups         whether `prepare()` must also be called, once for each pass
#pragma once

#include "integers.cuh"

namespace xl::row {

template <class T>
constexpr bool kNever = false;

template <class A, class = void>
constexpr bool kIsValue = false;
template <class A>
constexpr bool kIsValue<A, decltype(static_cast<void>(sizeof(typename A::Value) + A::kByElement))> = true;

/// Bits of `kReads` besides the operands', which keep a value by place apart from one by element.
[[maybe_unused]] constexpr u32 kByPlace = 1u << 31, kByColumn = 1u << 30;

/// What an operand holds in the slots beyond its row.
enum class Padding : u8 { zeros, lowest, highest };

template <class Runner, bool kVaries, u32 kOperands = 0>
struct Leaf {
  using Engine = Runner;
  static constexpr bool kByElement = kVaries, kHasGroups = false;
  static constexpr u32 kReads = kOperands;
  static constexpr int kSteps = 0;
  XL_FN void prepare() const {}
};

template <class A, class = void>
constexpr bool kIsPart = false;
template <class A>
constexpr bool kIsPart<A, decltype(static_cast<void>(A::kByElement))> = true;

/// The operands that a reducer would pad with their lowest value, which their loads then do for nothing.
template <class Work, class = void>
constexpr u32 kPaddedLow = 0;
template <class Work>
constexpr u32 kPaddedLow<Work, decltype(static_cast<void>(Work::kPadsLow))> = Work::kPadsLow;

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

/// A value for each of the rows that a thread has a part of.
template <class Engine, class T>
struct PerRow : Leaf<Engine, false> {
  using Value = T;
  If<kSame<T, bool>, int, T> values[Engine::kRowSlots];  // HIP returns a struct of one bool through memory.

  XL_FN T operator()(int r, int /*s*/ = 0) const { return values[r]; }
  XL_FN explicit operator bool() const {
    static_assert(kNever<T>, "a row's value cannot decide a branch; use where(condition, a, b)");
    return false;
  }
};

template <class Engine, class ValueOf>
XL_FN auto perRow(ValueOf valueOf) {
  using Result = PerRow<Engine, decltype(valueOf(0))>;
  if constexpr (Engine::kRowSlots == 1) {  // A loop is slow to compile, even one of a single turn.
    return Result{{}, {valueOf(0)}};
  } else {
    Result result;
    XL_UNROLL
    for (int r = 0; r < Engine::kRowSlots; ++r) result.values[r] = valueOf(r);
    return result;
  }
}

/// The start of an expression by element.
template <class Engine, u32 kOperands = 0>
struct Source : Leaf<Engine, true, kOperands> {
  /// Nothing changes it, but it must be `mutable`. NVRTC searches the type of each `const` variable for a
  /// mutable member, and visits a base once for each class that derives from it. A search that finds none
  /// takes several times as long with each level of an expression: minutes for a polynomial of degree 10.
  /// This ends it at the first operand.
  mutable Engine* runner;

  XL_FN Source(Engine* engine) : runner(engine) {}
  XL_FN Engine& engine() const { return *runner; }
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

/// A base for each member of a tuple.
template <int kIndex, class T>
struct Item {
  T item;
};
template <int kIndex, class T>
XL_FN const T& itemOf(const Item<kIndex, T>& tuple) {
  return tuple.item;
}

/// As a member of a tuple, it takes no room.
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

/// The index of the smallest part by element, which is the shortest way to the engine.
template <class... Parts>
XL_FN constexpr int nearestToEngine() {
  constexpr u64 kSizes[] = {(Parts::kByElement ? sizeof(Parts) : ~u64{0})...};
  int nearest = 0;
  for (int i = 1; i < int{sizeof...(Parts)}; ++i) nearest = kSizes[i] < kSizes[nearest] ? i : nearest;
  return nearest;
}

template <class Order, class... Parts>
struct BundleOf;
template <int... kIndex, class... Parts>
struct BundleOf<Indices<kIndex...>, Parts...> : Item<kIndex, Parts>... {
  using Engine = typename FirstEngine<Parts...>::Type;
  static constexpr bool kByElement = (Parts::kByElement || ...), kHasGroups = (Parts::kHasGroups || ...);
  static constexpr u32 kReads = (Parts::kReads | ...);
  static constexpr int kSteps = (Parts::kSteps + ...);

  XL_FN auto& engine() const { return itemOf<nearestToEngine<Parts...>()>(*this).engine(); }
  XL_FN void prepare() const {
    if constexpr (kHasGroups) (Item<kIndex, Parts>::item.prepare(), ...);
  }
};
/// Several parts as one, which needs whatever any of them does. It and what derives from it are aggregates,
/// since each function that a kernel calls adds to its compile time.
template <class... Parts>
using Bundle = BundleOf<IndicesFor<Parts...>, Parts...>;

/// Only for `decltype`.
template <class T>
XL_FN T some();

}  // namespace xl::row
