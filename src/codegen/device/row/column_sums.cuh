// Sums across rows (`sumOverRows`), such as the gradient of a norm's weights. They use no atomics, so each
// run gives the same bits.
//
// The grid has `kPersistentTiles` tiles, each of which takes every `kPersistentTiles`-th row tile in turn and
// keeps one running sum for each of its elements. It then writes these partial sums to scratch memory, and a
// last kernel adds them in an order that only its layout decides. For example, with 2 persistent tiles of 1
// row, tile 0 adds up rows 0, 2, 4... and tile 1 rows 1, 3, 5..., and the last kernel adds 2 partial sums for
// each column.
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
  static constexpr i64 kRows = i64{Spec::kPersistentTiles} * Spec::Tile::kRows;

  XL_FN static Element* data(const Arguments& arguments) {
    u8* start = static_cast<u8*>(arguments.scratch) + (arguments.rows * Spec::kScratchPerRow + 15) / 16 * 16;
    return reinterpret_cast<Element*>(start) + Tensor::kPartialsAt;
  }
  /// A row starts a few elements late, so that the vectors after its head are aligned here too.
  XL_FN static i64 rowOffset(const Arguments& arguments, i64 row) {
    u32 delay = 0;
    if constexpr (Spec::kPeelsHead)
      delay = -headOf<TileView<Spec>::kVector>(addressOf<typename Spec::Anchor>(arguments, row)) % kAccess;
    return row % kRows * Spec::kPartialsPerRow + delay;
  }
  XL_FN static i64 colOffset(const Arguments& /*arguments*/, i64 col) { return col; }
};

/// A thread's share of one output's partial sums. The sums stay in registers if the row is held. For a
/// streamed row, each pass adds to them in scratch memory.
template <class Spec, class Tensor>
class PartialSum {
  using Real = typename Spec::Real;
  using View = TileView<Spec>;
  using Stored = Fragment<Spec, Partials<Spec, Tensor>>;

 public:
  template <class X>
  XL_FN void add(const View& view, const X& x) {
    if constexpr (Spec::kPasses == 1) {
      XL_UNROLL
      for (int i = 0; i < View::kRowSlots * View::kSlots; ++i) {
        const int r = i / View::kSlots;
        if (view.hasRow(r)) sums_[r][i % View::kSlots] += static_cast<Real>(x(r, i % View::kSlots));
      }
    } else {
      Stored before;
      before.load(view, Zeros{},
                  [&](int /*r*/, int /*s*/) { return view.firstRow >= Partials<Spec, Tensor>::kRows; });
      Stored::store(view, [&](int r, int s) { return before(r, s) + static_cast<Real>(x(r, s)); });
    }
  }

  /// Stores the sums that were kept in registers. `view` is on the persistent tile's first rows.
  XL_FN void finish(const View& view) const {
    if constexpr (Spec::kPasses == 1) Stored::store(view, [&](int r, int s) { return sums_[r][s]; });
  }

 private:
  Real sums_[View::kRowSlots][View::kSlots] = {};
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
  const i64 parts = exists ? lesser(arguments.rows, i64{Parts::kRows}) : 0;
  Real sum[1] = {};
  if (arguments.rows > 0) {  // With no rows, there is no scratch memory to point into.
    XL_UNROLL_BY(16)
    for (int first = 0; first < Parts::kRows / Tensor::kSets; first += Tile::kThreadsPerRow) {
      const i64 part = i64{first + Tile::indexInRow(threadInBlock())} * Tensor::kSets + set;
      sum[0] += loadVector<1>(part < parts, addressOf<Parts>(arguments, part < parts ? part : 0, col))[0];
    }
  }
  reduceToFirst<Tile>(sum, sharedAs<ReduceScratch<Tile, Real>, Spec::kSharedBytes>(),
                      [](int /*r*/, Real a, Real b) { return a + b; });
  if (exists && Tile::indexInRow(threadInBlock()) == 0)
    *addressOf<Tensor>(arguments, set, col) = narrow<typename Tensor::Element>(sum[0]);
}

}  // namespace xl::row
