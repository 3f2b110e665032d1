// The members of a body's Row: its inputs, its outputs, and the stores to those outputs. `printOperand` in
// print/rows.cpp picks one of these types for each operand of the spec.
#pragma once

#include "../tile/tile_view.cuh"
#include "random.cuh"
#include "values.cuh"

namespace xl::row {

/// The type in which a body sees an input: Real for any float, i32 for a narrower integer, and bool for a
/// boolean's byte.
template <class Engine, class Tensor>
using ValueOf = If<
    kFloat<typename Tensor::Element> || kMinifloat<typename Tensor::Element>, typename Engine::Real,
    If<Tensor::kIsBoolean, bool, If<(sizeof(typename Tensor::Element) < 4), i32, typename Tensor::Element>>>;

template <class Tensor, class T>
XL_FN auto forStoring(T value) {
  if constexpr (Tensor::kIsBoolean) {
    return static_cast<bool>(value);
  } else if constexpr (kInteger<typename Tensor::Element> && kInteger<T>) {
    return converted<typename Tensor::Element>(value);
  } else {
    return value;
  }
}

struct Incomplete;

/// An input by element, by column or by group.
template <class Engine, class Tensor>
struct Input : Source<Engine, 1u << Tensor::kIndex> {
  using Element = typename Tensor::Element;
  using Value = ValueOf<Engine, Tensor>;
  using InMemory = Tensor;
  /// See `kIsLoaded`. A verb cannot pad a minifloat in its registers, since it may have no infinity and no
  /// zero.
  using Loaded = If<kMinifloat<Element>, Incomplete, Tensor>;
  static constexpr bool kGiven = true;

  XL_FN Value operator()(int r, int s) const {
    return static_cast<Value>(this->engine().template held<Tensor>()(r, s));
  }
  template <class X>
  XL_FN void operator=(const X& /*x*/) const {
    static_assert(
        kNever<X>,
        "an input cannot be assigned to, nor can a copy of one; an output is `.written` in the spec");
  }
};

template <class Engine, class Tensor>
struct RowInput : PerRow<Engine, ValueOf<Engine, Tensor>> {
  using Element = typename Tensor::Element;
  static constexpr bool kGiven = true;

  XL_FN explicit RowInput(Engine* engine) {
    XL_UNROLL
    for (int r = 0; r < Engine::kRowSlots; ++r) {
      const Element* address = addressOf<Tensor>(engine->arguments(), engine->row(r));
      this->values[r] = static_cast<ValueOf<Engine, Tensor>>(widen(engine->hasRow(r) ? *address : Element{}));
    }
  }
};

/// The column at which each row meets the causal diagonal. This operand has strides but no memory, so a row's
/// offset is its query's index.
template <class Engine, class Tensor>
struct Diagonal : PerRow<Engine, i64> {
  static constexpr bool kGiven = true;

  XL_FN Diagonal(Engine* engine, i64 first) {
    XL_UNROLL
    for (int r = 0; r < Engine::kRowSlots; ++r)
      this->values[r] = first + Tensor::rowOffset(engine->arguments(), engine->row(r));
  }
};

/// NoInput and NoRowInput stand for an optional input that the call lacks. Their value is the spec's
/// fallback.
template <class Engine, class T>
struct NoInput : Source<Engine> {
  using Value = T;
  static constexpr bool kGiven = false;
  T fallback;

  XL_FN NoInput(Engine* engine, T value) : Source<Engine>(engine), fallback(value) {}
  XL_FN T operator()(int /*r*/, int /*s*/) const { return fallback; }
};
template <class Engine, class T>
struct NoRowInput : Leaf<Engine, false> {
  using Value = T;
  static constexpr bool kGiven = false;
  T fallback;

  XL_FN NoRowInput(Engine* /*engine*/, T value) : fallback(value) {}
  XL_FN T operator()(int /*r*/, int /*s*/ = 0) const { return fallback; }
};

template <class Engine>
struct Column : Source<Engine, kByColumn> {
  using Value = typename Engine::Col;
  XL_FN Value operator()(int r, int s) const { return this->engine().col(r, s); }
};

/// The value of `col < limit`. It compares each slot's constant distance from the thread's first column with
/// one register, whereas computing each column would take a register for each slot.
template <class Engine>
struct BeforeLimit : Source<Engine, kByColumn> {
  using Value = bool;
  PerRow<Engine, typename Engine::Col> limit;
  XL_FN bool operator()(int r, int s) const {
    return this->engine().distance(r, s) < limit(r) - this->engine().col(r, 0);
  }
};

/// The members that every Row has besides its operands, numbers and constants.
template <class Engine>
struct Basics {
  using Real = typename Engine::Real;
  Engine* engine_;
  Column<Engine> col{engine_};
  typename Engine::Col cols = engine_->cols();

  /// The row's index, as an i64. Rows count in the order of the first operand's dims, whatever its strides.
  XL_FN auto index() const {
    static_assert(Engine::kHasRowIndex, "row.index() and row.random(seed) need a spec with usesRowIndex");
    return perRow<Engine>([&](int r) { return engine_->index(r); });
  }
  template <class Seed>
  XL_FN auto random(const Seed& seed) const {
    return drawUniform(Lifted<Seed>(seed), index(), col);
  }

  /// Returns whether each column is before `limit`. Inputs may go unread from `limit` on, so their values
  /// there are unspecified.
  template <class Limit>
  XL_FN BeforeLimit<Engine> readUpTo(const Limit& limit) const {
    static_assert(!Lifted<Limit>::kByElement, "readUpTo takes one limit for each row");
    const auto clamped = perRow<Engine>([&](int r) {
      return static_cast<typename Engine::Col>(
          lesser<i64>(greater<i64>(converted<i64>(Lifted<Limit>(limit)(r)), 0), cols));
    });
    engine_->readUpTo(clamped);
    return {engine_, clamped};
  }
};

/// An output together with the value to store in it.
template <class Output, class X>
struct Into : Composite<Output, X> {
  static constexpr u32 kWrites = Output::kWrites, kOverwrites = Output::kOverwrites;
  XL_FN void write() const { itemOf<0>(*this).write(itemOf<1>(*this)); }
};
template <class Output, class X>
XL_FN auto into(const Output& output, const X& x) {
  if constexpr (Output::kGiven) {
    return Into<Output, Lifted<X>>{{{output}, {x}}};
  } else {
    return Into<Output, Scalar<int>>{{{output}, {0}}};
  }
}

template <int... kIndex, class... Stores>
XL_FN void storeAll(const CompositeOf<Indices<kIndex...>, Stores...>& all) {
  all.engine().template store<(Stores::kWrites | ...), (Stores::kOverwrites | ...)>(
      all, [](const auto& stores) { (itemOf<kIndex>(stores).write(), ...); });
}
/// Makes several stores in one sweep. Each pass is read before any of it is written, so the outputs may be in
/// place of the inputs.
template <class... Stores>
XL_FN void store(const Stores&... stores) {
  storeAll(Composite<Stores...>{{stores}...});
}

template <class X>
struct OverRows : Composite<X> {
  using Value = typename X::Value;
};
/// Marks a value to be summed across rows into an output by column. The order of the sum is the same on every
/// run.
template <class X>
XL_FN auto sumOverRows(const X& x) {
  return OverRows<Lifted<X>>{{{x}}};
}

template <class X, class Index, class Other>
struct Replaced : Composite<X, Index, Other> {
  static_assert(!Index::kByElement && !Other::kByElement,
                "replacedAt takes one index and one value for each row");
  using Value = typename X::Value;

  XL_FN Value operator()(int r, int s) const {
    const bool isOwn = this->engine().col(r, s) == itemOf<1>(*this)(r);
    return isOwn ? static_cast<Value>(itemOf<2>(*this)(r)) : itemOf<0>(*this)(r, s);
  }
};
/// Gives `where(row.col == index, other, x)`. If the result goes straight to an output, all of x is stored
/// and one element is then overwritten, which saves a comparison for each element.
template <class X, class Index, class Other>
XL_FN auto replacedAt(const X& x, const Index& index, const Other& other) {
  return Replaced<X, Lifted<Index>, Lifted<Other>>{{{x}, {index}, {other}}};
}

template <class Engine, class Tensor>
struct OutputBase : Source<Engine> {
  using Element = typename Tensor::Element;
  /// The type that a body should `wrap` to. It differs from Element for a boolean, whose Element is a byte.
  using Stored = If<Tensor::kIsBoolean, bool, Element>;
  XL_FN explicit OutputBase(Engine* engine) : Source<Engine>(engine) {}
  static constexpr bool kGiven = true;
  static constexpr u32 kWrites = 1u << Tensor::kIndex, kOverwrites = Tensor::kOverwrites;
};

/// An output by element or group.
template <class Engine, class Tensor>
struct Output : OutputBase<Engine, Tensor> {
  using OutputBase<Engine, Tensor>::OutputBase;

  template <class X>
  XL_FN void operator=(const X& x) const {
    store(into(*this, x));
  }
  template <class X>
  XL_FN void write(const OverRows<X>& /*x*/) const {
    static_assert(kNever<X>, "sumOverRows(x) goes to an output by column");
  }
  template <class X>
  XL_FN void write(const X& x) const {
    this->engine().template write<Tensor>([&](int r, int s) { return forStoring<Tensor>(x(r, s)); });
  }
  template <class X, class Index, class Other>
  XL_FN void write(const Replaced<X, Index, Other>& x) const {
    if constexpr (kPacked<typename Tensor::Element>) {
      this->engine().template write<Tensor>([&](int r, int s) { return x(r, s); });
    } else {
      write(itemOf<0>(x));
      this->engine().template overwrite<Tensor>(itemOf<1>(x),
                                                [&](int r) { return forStoring<Tensor>(itemOf<2>(x)(r)); });
    }
  }
};

template <class Engine, class Tensor>
struct RowOutput : OutputBase<Engine, Tensor> {
  using OutputBase<Engine, Tensor>::OutputBase;

  template <class X>
  XL_FN void operator=(const X& x) const {
    static_assert(!Lifted<X>::kByElement,
                  "this output has one value for each row; reduce the elements first");
    this->engine().template writeRows<Tensor>([&](int r) { return forStoring<Tensor>(Lifted<X>(x)(r, 0)); });
  }
};

template <class Engine, class Tensor>
struct ColumnOutput : OutputBase<Engine, Tensor> {
  using OutputBase<Engine, Tensor>::OutputBase;

  template <class X>
  XL_FN void operator=(const X& x) const {
    store(into(*this, x));
  }
  template <class X>
  XL_FN void write(const OverRows<X>& x) const {
    this->engine().template addToColumns<Tensor>(itemOf<0>(x));
  }
  template <class X>
  XL_FN void write(const X& /*x*/) const {
    static_assert(kNever<X>, "this output has one value for each column; give it sumOverRows(x)");
  }
};

/// An optional output that the call lacks. A value that is stored to it is not evaluated.
template <class Engine>
struct NoOutput : Source<Engine> {
  XL_FN explicit NoOutput(Engine* engine) : Source<Engine>(engine) {}
  static constexpr bool kGiven = false;
  static constexpr u32 kWrites = 0, kOverwrites = 0;

  template <class X>
  XL_FN void operator=(const X& /*x*/) const {}
  template <class X>
  XL_FN void write(const X& /*x*/) const {}
};

}  // namespace xl::row
