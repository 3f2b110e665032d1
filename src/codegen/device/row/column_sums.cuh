// Sums across rows. Each of `kPersistentTiles` tiles takes every `kPersistentTiles`-th group of rows in turn,
// and so leaves a partial sum for each row of the tile. A last kernel adds those in an order that only its
// layout decides.
#pragma once

#include "../tile/all_reduce.cuh"
#include "../tile/fragment.cuh"

namespace xl::row {

/// An output's partial sums, as a tensor in scratch memory. They follow the states of the rows' slices.
template <class Spec, class Tensor>
struct Partials {
  using Element = typename Spec::Real;
  static constexpr int kAccess =
      Spec::kPeelsHead ? 1 : lesser<int>(TileView<Spec>::kVector, 16 / sizeof(Element));
  static constexpr int kGroup = 1, kRowsAlike = 1;
  static constexpr bool kSameInRows = false, kIsGathered = false;
  static constexpr i64 kRows = i64{Spec::kPersistentTiles} * Spec::Tile::kRows;

  XL_FN static Element* data(const Arguments& arguments) {
    u8* start = static_cast<u8*>(arguments.scratch) + (arguments.rows * Spec::kScratchPerRow + 15) / 16 * 16;
    return reinterpret_cast<Element*>(start) + Tensor::kPartialsAt;
  }
  XL_FN static i64 rowOffset(const Arguments& /*arguments*/, i64 row) {
    return row % kRows * Spec::kPartialsPerRow;
  }
  XL_FN static i64 colOffset(const Arguments& /*arguments*/, i64 col) { return col; }
};

/// A thread's share of the partial sums. It stays in registers if the row does.
template <class Spec, class Tensor>
class PartialSum {
  using Real = typename Spec::Real;
  using Place = TileView<Spec>;
  using Stored = Fragment<Spec, Partials<Spec, Tensor>>;

 public:
  template <class X>
  XL_FN void add(const Place& view, const X& x) {
    if constexpr (Spec::kPasses == 1) {
      XL_UNROLL
      for (int i = 0; i < Place::kRowSlots * Place::kSlots; ++i) {
        const int r = i / Place::kSlots;
        if (view.hasRow(r)) sums_[r][i % Place::kSlots] += static_cast<Real>(x(r, i % Place::kSlots));
      }
    } else {
      Stored before;
      before.load(view, Zeros{},
                  [&](int /*r*/, int /*s*/) { return view.firstRow >= Partials<Spec, Tensor>::kRows; });
      Stored::store(view, [&](int r, int s) { return before(r, s) + static_cast<Real>(x(r, s)); });
    }
  }

  /// Given the Window on the band's first group.
  XL_FN void finish(const Place& view) const {
    if constexpr (Spec::kPasses == 1) Stored::store(view, [&](int r, int s) { return sums_[r][s]; });
  }

 private:
  Real sums_[Place::kRowSlots][Place::kSlots] = {};
};

/// Under `ColumnTile`, a row is one of the output's columns, and its elements are that column's partial sums.
template <class Spec, class Tensor>
XL_FN void addPartials(const Arguments& arguments, i64 group) {
  using Tile = typename Spec::ColumnTile;
  using Real = typename Spec::Real;
  using Parts = Partials<Spec, Tensor>;
  const i64 col = group * Tile::kRows + Tile::row(threadInBlock(), 0);
  const bool exists = col < Spec::cols(arguments);
  const i64 parts = exists ? lesser(arguments.rows, i64{Parts::kRows}) : 0;
  Real sum[1] = {};
  if (arguments.rows > 0) {  // Or else there is no scratch to point into.
    XL_UNROLL_BY(16)
    for (int first = 0; first < Parts::kRows; first += Tile::kThreadsPerRow) {
      const i64 part = first + Tile::indexInRow(threadInBlock());
      sum[0] += loadVector<1>(part < parts, Parts::data(arguments) + part * Spec::kPartialsPerRow + col)[0];
    }
  }
  reduceToFirst<Tile>(sum, sharedAs<ReduceScratch<Tile, Real>, Spec::kSharedBytes>(),
                      [](int /*r*/, Real a, Real b) { return a + b; });
  if (exists && Tile::indexInRow(threadInBlock()) == 0)
    *addressOf<Tensor>(arguments, 0, col) = narrow<typename Tensor::Element>(sum[0]);
}

}  // namespace xl::row
