// Runs the operations of rows.cuh on a tile that a caller's kernel already holds. They reach their elements
// only through a Window and Fragments, so those two are all that differs.
#pragma once

#include "../row/rows.cuh"
#include "registers.cuh"

namespace xl {

/// The Spec of one pass over one tile, with no other tensor.
template <class Given>
struct InRegisters : Given {
  using Col = int;
  using Output = typename Given::Input;
  using Mask = Absent;
  using Lengths = Absent;
  using Queries = Absent;
  using Scales = Absent;
  static constexpr int kCols = Given::Tile::kCols, kPasses = 1, kSlices = 1;
  static constexpr bool kBounded = false, kAlongRows = false;
};

template <class Spec>
struct Window<InRegisters<Spec>> {
  using Held = Slots<Spec, typename Spec::Input::Element>;
  static constexpr int kSlots = Spec::Tile::kColSlots;

  Held& held;
  int validCols;
  Arguments arguments;

  XL_FN int cols() const { return validCols; }
  XL_FN int row(int r) const { return Held::row(r); }
  XL_FN bool hasRow(int /*r*/) const { return true; }
  XL_FN int col(int r, int s) const { return Held::col(r, s); }
  XL_FN int distance(int r, int s) const { return col(r, s) - col(r, 0); }
  XL_FN bool holds(int r, int s) const { return validCols >= Spec::Tile::kCols || col(r, s) < validCols; }
};

template <class Spec, class Tensor>
class Fragment<InRegisters<Spec>, Tensor> {
  using Place = Window<InRegisters<Spec>>;
  using Element = typename Tensor::Element;

 public:
  template <class... Unused>
  XL_FN void load(const Place& window, Element fill = {}, Unused... /*wanted*/) {
    if constexpr (kPresent<Tensor>) {
      forEachSlot(
          [&](int r, int s) { values_(r, s) = window.holds(r, s) ? widen(window.held(r, s)) : widen(fill); });
    }
  }
  template <class Value>
  XL_FN static void store(const Place& window, Value value) {
    forEachSlot([&](int r, int s) { window.held(r, s) = narrow<Element>(value(r, s)); });
  }

  XL_FN Wide<Element> operator()(int r, int s) const { return values_(r, s); }
  XL_FN Wide<Element> max(int r) const {
    return maxOfSlots<Place::kSlots>([&](int s) { return values_(r, s); });
  }
  XL_FN void repack(f32 /*after*/) {}

 private:
  template <class Visit>
  XL_FN static void forEachSlot(Visit visit) {
    XL_UNROLL
    for (int i = 0; i < Place::Held::kCount; ++i) visit(i / Place::kSlots, i % Place::kSlots);
  }

  Slots<Spec, Wide<Element>> values_;
};

template <class Spec, class Op>
class BlockRows {
  using Tile = typename Spec::Tile;
  using Element = typename Spec::Input::Element;
  using Place = Window<InRegisters<Spec>>;
  using State = typename Op::State;

 public:
  using Scratch = ReduceScratch<Tile, State>;

  /// Returns whether this thread is the first of its rows. With `kEverywhere`, the others get the results
  /// too.
  template <bool kEverywhere, class Result, int kRegisters>
  XL_FN static bool reduce(const Element (&x)[kRegisters], Result (&results)[kRegisters], Scratch& scratch,
                           int cols) {
    auto held = Place::Held::of(x);
    const Place window{held, lesser(greater(cols, 0), int{Tile::kCols}), {}};
    Op op(window);
    State states[Tile::kRowSlots];
    reduceRows<kEverywhere>(op, states, scratch);
    Slots<Spec, Result> slots;
    XL_UNROLL
    for (int i = 0; i < slots.kCount; ++i)
      slots.values[i] = static_cast<Result>(op.result(states[i / Tile::kColSlots]));
    slots.copyTo(results);
    return Tile::copy(threadInBlock()) == 0 && Tile::rank(threadInBlock()) == 0;
  }

  template <int kRegisters>
  XL_FN static void map(Element (&x)[kRegisters], Scratch& scratch, f64 scale, int cols) {
    auto held = Place::Held::of(x);
    Place window{held, cols, {}};
    window.arguments.scale = scale;
    Op op(window);
    State states[Tile::kRowSlots];
    reduceRows<true>(op, states, scratch);
    op.store(states);
    held.copyTo(x);
  }

 private:
  template <bool kEverywhere>
  XL_FN static void reduceRows(Op& op, State (&states)[Tile::kRowSlots], Scratch& scratch) {
    op.load();
    XL_UNROLL
    for (int r = 0; r < Tile::kRowSlots; ++r) states[r] = op.partial(r);
    const auto combine = [&](int r, const State& a, const State& b) { return op.combine(r, a, b); };
    kEverywhere ? allReduce<Tile>(states, scratch, combine) : reduceToFirst<Tile>(states, scratch, combine);
  }
};

}  // namespace xl
