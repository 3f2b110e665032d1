// The kernels of every operation that reduces rows. The operation is a class with
//
//   State, identity(), combine(r, a, b)   the reduction
//   load(), partial(r)                    reads the Window's current pass, and reduces a row slot of it
//   result(state)                         if the operation gives one value a row
//   store(states)                         if it gives a whole row, from the pass that is loaded
#pragma once

#include "../tile/all_reduce.cuh"
#include "../tile/fragment.cuh"

namespace xl {

template <class Spec, class Tile, class Op>
XL_FN void combineThreads(const Op& op, typename Op::State (&states)[Tile::kRowSlots]) {
  using State = typename Op::State;
  allReduce<Tile>(states, sharedAs<ReduceScratch<Tile, State>, Spec::kSharedBytes>(),
                  [&](int r, const State& a, const State& b) { return op.combine(r, a, b); });
}

/// Reduces the Window's slice, and leaves its last pass loaded.
template <class Spec, class Op>
XL_FN void reduceSlice(Window<Spec>& window, Op& op, typename Op::State (&states)[Spec::Tile::kRowSlots]) {
  prepareAllReduce<typename Spec::Tile>();
  XL_UNROLL
  for (auto& state : states) state = Op::identity();
  XL_NO_UNROLL
  for (int pass = 0; pass < Spec::kPasses; ++pass) {
    window.moveTo(pass);
    op.load();
    XL_UNROLL
    for (int r = 0; r < Spec::Tile::kRowSlots; ++r) {
      states[r] = Spec::kPasses == 1 ? op.partial(r) : op.combine(r, states[r], op.partial(r));
    }
  }
  combineThreads<Spec, typename Spec::Tile>(op, states);
}

/// Where the slices of a split row leave their states for the second kernel.
template <class Spec, class State>
XL_FN State* sliceStates(const Arguments& arguments, i64 row) {
  return static_cast<State*>(arguments.scratch) + row * Spec::kSlices;
}

/// Combines the states of each row's slices, in an order that only the layout decides.
template <class Spec, class Tile, class Op>
XL_FN void combineSlices(const Arguments& arguments, i64 firstRow, const Op& op,
                         typename Op::State (&states)[Tile::kRowSlots]) {
  prepareAllReduce<Tile>();
  const int thread = threadInTile<Tile>();
  XL_UNROLL
  for (int r = 0; r < Tile::kRowSlots; ++r) {
    const i64 row = lesser(firstRow + Tile::row(thread, r * Tile::kColSlots), arguments.rows - 1);
    const auto* slices = sliceStates<Spec, typename Op::State>(arguments, row);
    states[r] = Op::identity();
    XL_UNROLL_BY(8)
    for (int first = 0; first < Spec::kSlices; first += Tile::kRanks) {
      const int slice = first + Tile::rank(thread);
      states[r] = op.combine(r, states[r], slice < Spec::kSlices ? slices[slice] : Op::identity());
    }
  }
  combineThreads<Spec, Tile>(op, states);
}

/// The first of a split's two kernels.
template <class Spec, class Op>
XL_FN void reduceSlices(const Arguments& arguments) {
  Window<Spec> window(arguments);
  Op op(window);
  typename Op::State states[Spec::Tile::kRowSlots];
  reduceSlice(window, op, states);
  XL_UNROLL
  for (int r = 0; r < Spec::Tile::kRowSlots; ++r) {
    if (window.leads(r))
      sliceStates<Spec, typename Op::State>(arguments, window.row(r))[window.slice] = states[r];
  }
}

template <class Spec, class Op>
XL_FN void storeResult(const Arguments& arguments, i64 row, const Op& op, const typename Op::State& state) {
  using Output = typename Spec::Output;
  *addressOf<Output>(arguments, row) = narrow<typename Output::Element>(op.result(state));
}

/// One value a row.
template <class Spec, class Op>
XL_FN void reduceRows(const Arguments& arguments) {
  Window<Spec> window(arguments);
  Op op(window);
  typename Op::State states[Spec::Tile::kRowSlots];
  reduceSlice(window, op, states);
  XL_UNROLL
  for (int r = 0; r < Spec::Tile::kRowSlots; ++r) {
    if (window.leads(r)) storeResult<Spec>(arguments, window.row(r), op, states[r]);
  }
}

/// One value a row, after `reduceSlices`. It has a tile of its own, whose columns are slices.
template <class Spec, class Op>
XL_FN void finishRows(const Arguments& arguments) {
  using Tile = typename Spec::FinishTile;
  const Window<Spec> window(arguments);
  const Op op(window);
  const i64 firstRow = (arguments.firstGroup + blockInGrid()) * Tile::kRows;
  typename Op::State state[1];
  combineSlices<Spec, Tile>(arguments, firstRow, op, state);
  const i64 row = firstRow + Tile::row(threadInBlock(), 0);
  if (Tile::rank(threadInBlock()) == 0 && row < arguments.rows)
    storeResult<Spec>(arguments, row, op, state[0]);
}

/// A row for a row. A row of one pass is read once. Of a longer one the latest passes are read again first,
/// while the cache still has them.
template <class Spec, class Op>
XL_FN void mapRows(const Arguments& arguments) {
  Window<Spec> window(arguments);
  Op op(window);
  typename Op::State states[Spec::Tile::kRowSlots];
  if constexpr (Spec::kSlices == 1) {
    reduceSlice(window, op, states);
  } else {
    window.moveTo(Spec::kPasses - 1);
    op.load();
    combineSlices<Spec, typename Spec::Tile>(arguments, window.firstRow, op, states);
  }
  op.store(states);
  XL_NO_UNROLL
  for (int pass = Spec::kPasses - 2; pass >= 0; --pass) {
    window.moveTo(pass);
    op.load();
    op.store(states);
  }
}

}  // namespace xl
