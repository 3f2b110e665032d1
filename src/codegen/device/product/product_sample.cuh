// Top-k's first sweep for rows that are products. It multiplies a sample of the keys, to find a limit that
// few other scores reach.
//
// The sample is every kStride-th pass. Each thread divides its scores into kGroups groups, and keeps only the
// best of each. If k groups have a score that reaches a limit, then so do all of the row's winners. So the
// limit is the k-th best of the groups' scores, which `ProductTopK::findLimit` selects. For example, with
// k = 2 and the groups [3, 9], [1, 8] and [5, 4], the limit is 8.
//
// A few times k groups lose little against selecting from the whole sample, and about k * kStride of the
// row's scores then reach the limit. The sample only decides the time, and never the result.
//
// The Spec has a struct `Sample` with kStride, kGroups, and the kSlices blocks that share each tile of rows.
#pragma once

#include "ranked_tile.cuh"

namespace xl {

template <class Spec>
class ProductSample {
  using Tile = typename Spec::Tile;
  using Sample = typename Spec::Sample;
  /// The sample is some of the slices of a sweep that has kStride times as many.
  struct Strided : Spec {
    static constexpr int kSlices = Sample::kSlices * Sample::kStride;
  };
  /// When screening, a NaN stands for a key that has no lower bound.
  using Ranking = If<Spec::kScreens, GreatestNumber, ResultOrder<Spec>>;

 public:
  /// The number of Keys that the sweep leaves for each row.
  static constexpr u32 kCount = Sample::kSlices * Tile::kThreadsPerRow * Sample::kGroups;

  XL_FN static void run(const Arguments& arguments) {
    const u32 slice = blockInGrid() % Sample::kSlices;
    TileView<Strided> view(arguments, TilePosition{blockInGrid() / Sample::kSlices, slice * Sample::kStride});
    const f32 worst = Spec::kScreens ? lowest<f32>() : Ranking::worst();
    f32 best[Tile::kRowSlots][Sample::kGroups];
    XL_UNROLL
    for (int i = 0; i < Tile::kRowSlots * Sample::kGroups; ++i)
      best[i / Sample::kGroups][i % Sample::kGroups] = worst;

    RankedTile<Strided> scores;
    scores.start(view);
    scores.template sweep<true>(view, [&] {
      scores.padFrom(view, [&](int r) { return scores.length(r); }, worst);
      XL_UNROLL
      for (int r = 0; r < Tile::kRowSlots; ++r) {
        const auto isAllowed = scores.allowedSlots(view, r);
        XL_UNROLL
        for (int s = 0; s < Tile::kColSlots; ++s) {
          const f32 score = scores(r, s);
          f32& own = best[r][s % Sample::kGroups];
          own = Ranking::better(own, isAllowed(s) ? score : worst);
        }
      }
    });

    const u32 first = (slice * Tile::kThreadsPerRow + Tile::indexInRow(view.thread)) * Sample::kGroups;
    XL_UNROLL
    for (int r = 0; r < Tile::kRowSlots; ++r) {
      if (!view.hasRow(r)) continue;
      u32* const keys = ProductRow<Spec>::of(arguments, view.row(r)).sample() + first;
      XL_UNROLL
      for (int g = 0; g < Sample::kGroups; ++g) keys[g] = Ranking::keyOf(best[r][g]);
    }
  }
};

}  // namespace xl
