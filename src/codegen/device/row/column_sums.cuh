// Sums across rows (`sumOverRows`), such as the gradient of a norm's weights. They use no atomics, so each
// run gives the same bits.
//
// The grid has `kPersistentTiles` tiles, each of which takes every `kPersistentTiles`-th row tile in turn and
// keeps one running sum for each of its elements. It then writes these partial sums to scratch memory, and a
// last kernel adds them in an order that only its layout decides. For example, with 2 persistent tiles of 1
// row, tile 0 adds up rows 0, 2, 4... and tile 1 rows 1, 3, 5..., and the last kernel adds 2 partial sums for
// each column.
//
// Down an outer axis, a warp holds the same columns of many adjacent rows. It adds up the sums of each
// `kMergedRows` of those before it writes them, since it would otherwise write about as many partial sums as
// it has read elements.
//
// An output may keep some dims of rows, as B x 1 x C does beside B x T x C. It then has `kSets` sums for each
// column, here B. The host orders the rows so that row i belongs to the set i % kSets, and makes the
// persistent tiles' rows a multiple of kSets. So all the rows that a thread adds up belong to one set, and
// only the last kernel needs to know about sets.
#pragma once

#include "../tile/all_reduce.cuh"
#include "../tile/fragment.cuh"

namespace xl::row {

/// The partial sums of one output, as a Tensor (tile/contracts.cuh) in scratch memory. They lie after the
/// states of split rows.
template <class Spec, class Tensor>
struct Partials {
  using Element = typename Spec::Real;
  static constexpr int kAccess = lesser<int>(TileView<Spec>::kVector, 16 / sizeof(Element));
  static constexpr int kJoined = kAccess, kGroup = 1, kRowsAlike = 1;
  static constexpr bool kSameInRows = false, kIsGathered = false;
  static constexpr i64 kRows = i64{Spec::kPersistentTiles} * Spec::Tile::kRows / Spec::kMergedRows;

  XL_FN static Element* data(const Arguments& arguments) {
    u8* start = static_cast<u8*>(arguments.scratch) + (arguments.rows * Spec::kScratchPerRow + 15) / 16 * 16;
    return reinterpret_cast<Element*>(start) + Tensor::kPartialsAt;
  }
  /// A row starts a few elements late, so that the vectors after its head are aligned here too.
  XL_FN static i64 rowOffset(const Arguments& arguments, i64 row) {
    u32 delay = 0;
    if constexpr (Spec::kPeelsHead)
      delay = -headOf<TileView<Spec>::kVector>(addressOf<typename Spec::Anchor>(arguments, row)) % kAccess;
    return row / Spec::kMergedRows % kRows * Spec::kPartialsPerRow + delay;
  }
  XL_FN static i64 colOffset(const Arguments& /*arguments*/, i64 col) { return col; }
};

/// A thread's share of one output's partial sums. The sums stay in registers if the row is held. For a
/// streamed row, each pass adds to them in scratch memory.
template <class Spec, class Tensor>
class PartialSum {
  using Real = typename Spec::Real;
  using View = TileView<Spec>;
  using Tile = typename Spec::Tile;
  using Stored = Fragment<Spec, Partials<Spec, Tensor>>;
  static constexpr int kMergedRows = Spec::kMergedRows;
  /// The rows that are merged lie in a thread's first row slots, and then in its warp's lowest lanes.
  static constexpr int kMergedSlots = lesser(kMergedRows, Spec::kVector);
  static constexpr int kSums = View::kRowSlots / kMergedSlots;

 public:
  template <class X>
  XL_FN void add(const View& view, const X& x) {
    XL_UNROLL
    for (int i = 0; i < View::kRowSlots * View::kSlots; ++i) {
      const int r = i / View::kSlots, s = i % View::kSlots;
      Real& sum = sums_[r / kMergedSlots][s];
      if (Spec::kPasses > 1 && r % kMergedSlots == 0) sum = 0;
      if (view.hasRow(r)) sum += static_cast<Real>(x(r, s));
    }
    if constexpr (Spec::kPasses > 1)
      write(view, view.firstRow >= Partials<Spec, Tensor>::kRows * kMergedRows);
  }

  /// Stores the sums that were kept in registers. `view` is on the persistent tile's first rows.
  XL_FN void finish(const View& view) {
    if constexpr (Spec::kPasses == 1) write(view, false);
  }

 private:
  /// With `adds`, scratch memory already has the sums of the tile's earlier rows.
  XL_FN void write(const View& view, bool adds) {
    XL_UNROLL
    for (int i = 0; i < kSums * View::kSlots; ++i) {
      Real& sum = sums_[i / View::kSlots][i % View::kSlots];
      XL_UNROLL
      for (int lane = 1; lane < kMergedRows / kMergedSlots; lane *= 2) sum += shuffle(sum, lane);
    }
    const auto isFirst = [&](int r, int /*s*/) {
      return r % kMergedSlots == 0 && view.rowInTile(r) % kMergedRows == 0;
    };
    const auto sumOf = [&](int r, int s) { return sums_[r / kMergedSlots][s]; };
    if constexpr (Spec::kPasses == 1) {
      Stored::store(view, sumOf, isFirst);
    } else {
      Stored before;
      before.load(view, Zeros{}, [&](int r, int s) { return adds && isFirst(r, s); });
      Stored::store(view, [&](int r, int s) { return before(r, s) + sumOf(r, s); }, isFirst);
    }
  }

  Real sums_[kSums][View::kSlots] = {};
};

/// Adds up one set's partial sums of `ColumnTile::kRows` columns of one output. In `ColumnTile`, a row stands
/// for one of the output's columns, and the row's elements are that column's partial sums.
template <class Spec, class Tensor>
XL_FN void addPartials(const Arguments& arguments, i64 rowTile, u32 set) {
  using Tile = typename Spec::ColumnTile;
  using Real = typename Spec::Real;
  using Parts = Partials<Spec, Tensor>;
  const i64 col = rowTile * Tile::kRows + Tile::row(threadInBlock(), 0);
  const bool exists = col < Spec::cols(arguments);
  const i64 parts =
      exists ? lesser((arguments.rows + Spec::kMergedRows - 1) / Spec::kMergedRows, i64{Parts::kRows}) : 0;
  Real sum[1] = {};
  if (arguments.rows > 0) {  // With no rows, there is no scratch memory to point into.
    XL_UNROLL_BY(16)
    for (int first = 0; first < Parts::kRows / Tensor::kSets; first += Tile::kThreadsPerRow) {
      const i64 part = i64{first + Tile::indexInRow(threadInBlock())} * Tensor::kSets + set;
      sum[0] += loadVector<1>(
          part < parts, addressOf<Parts>(arguments, part < parts ? part * Spec::kMergedRows : 0, col))[0];
    }
  }
  reduceToFirst<Tile>(sum, sharedAs<ReduceScratch<Tile, Real>, Spec::kSharedBytes>(),
                      [](int /*r*/, Real a, Real b) { return a + b; });
  if (exists && Tile::indexInRow(threadInBlock()) == 0)
    *addressOf<Tensor>(arguments, set, col) = narrow<typename Tensor::Element>(sum[0]);
}

}  // namespace xl::row
