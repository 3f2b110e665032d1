// Values by element that are computed for all of a thread's slots at once, because the slots share work (one
// load, or one draw of random bits) or the threads do (an exchange). In a held row that happens once, where
// the body makes the value. Otherwise it happens for each pass of each sweep that uses the value.
#pragma once

#include "values.cuh"

namespace xl::row {

/// One T for each of a thread's slots, at the index `r * kSlots + s`.
template <class Engine, class T>
using BySlot = T[Engine::kRowSlots * Engine::kSlots];

template <class Engine, class T, u32 kOperands>
struct ComputedOnce : Source<Engine, kOperands> {
  using Value = T;
  BySlot<Engine, T> values;

  XL_FN T operator()(int r, int s) const { return values[r * Engine::kSlots + s]; }
};

template <class T, class Fill, class X>
struct ComputedByPass : Composite<X> {
  using Engine = typename X::Engine;
  using Value = T;
  static constexpr bool kHasGroups = true;
  Fill fill;
  mutable BySlot<Engine, T> values;

  XL_FN void prepare() const {
    itemOf<0>(*this).prepare();
    fill(values, itemOf<0>(*this));
  }
  XL_FN T operator()(int r, int s) const { return values[r * Engine::kSlots + s]; }
};

/// The value whose slots `fill(slots, x)` sets, when the pass's inputs of the value by element `x` are
/// loaded.
template <class T, class Fill, class X>
XL_FN auto byPass(Fill fill, const X& x) {
  using Engine = typename X::Engine;
  if constexpr (Engine::kHoldsRow) {
    ComputedOnce<Engine, T, X::kReads> computed{&x.engine()};
    if constexpr (X::kReads == kByColumn && !X::kHasGroups) {
      fill(computed.values, x);
    } else {
      x.engine().sweep(x, [&] { fill(computed.values, x); });
    }
    return computed;
  } else {
    return ComputedByPass<T, Fill, X>{{{x}}, fill};
  }
}

/// The same value, computed for all slots at once.
template <class X>
XL_FN auto asVariable(const X& x) {
  using Engine = typename X::Engine;
  return byPass<typename X::Value>(
      [](BySlot<Engine, typename X::Value>& slots, const X& own) {
        XL_UNROLL
        for (int i = 0; i < Engine::kRowSlots * Engine::kSlots; ++i)
          slots[i] = own(i / Engine::kSlots, i % Engine::kSlots);
      },
      x);
}

template <class Engine, class T, u32 kOperands>
struct Reference : Source<Engine, kOperands> {
  using Value = T;
  const T* values;

  XL_FN T operator()(int r, int s) const { return values[r * Engine::kSlots + s]; }
};
/// Refers to a variable that holds the result of `asVariable`. Any other use of that variable would copy it,
/// with all that it is made of, and compute the copy again. The verb or the store must take its operand by
/// `afterVariables`.
template <class X>
XL_FN auto referenceTo(const X& variable) {
  return Reference<typename X::Engine, typename X::Value, X::kReads>{&variable.engine(), variable.values};
}

template <class X, class Prepare>
struct After : Composite<X> {
  using Value = typename X::Value;
  static constexpr bool kHasGroups = !X::Engine::kHoldsRow;
  Prepare prepareVariables;

  XL_FN void prepare() const {
    prepareVariables();
    itemOf<0>(*this).prepare();
  }
  XL_FN Value operator()(int r, int s) const { return itemOf<0>(*this)(r, s); }
};
/// The value `x`, for which each pass first computes the variables, in the order given.
template <class X, class... Variables>
XL_FN auto afterVariables(const X& x, const Variables&... variables) {
  const auto prepare = [&variables...] { (variables.prepare(), ...); };
  return After<X, decltype(prepare)>{{{x}}, prepare};
}

template <int kCount>
struct Width {
  static constexpr int kValue = kCount;
};
/// Calls `visit(r, s, Width<n>{})` for each run of n slots that hold neighbouring columns. A run of the row's
/// body has `kWidth` slots, which must divide a vector, and an edge element is a run of its own.
template <class Engine, int kWidth, class Visit>
XL_FN void forEachRun(Visit visit) {
  XL_UNROLL
  for (int r = 0; r < Engine::kRowSlots; ++r) {
    XL_UNROLL
    for (int s = 0; s < Engine::kBodySlots; s += kWidth) visit(r, s, Width<kWidth>{});
    if constexpr (Engine::kSlots > Engine::kBodySlots) {
      XL_UNROLL
      for (int s = Engine::kBodySlots; s < Engine::kSlots; ++s) visit(r, s, Width<1>{});
    }
  }
}

}  // namespace xl::row
