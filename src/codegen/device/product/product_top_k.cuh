// The kernels of top-k for rows that are products that take one row at a time.
//
// `findLimit` runs between the two sweeps. The others take the Entries that product_lists.cuh has left, which
// include all of the row's winners. `sort` is the radix strategy (top_k_radix.cuh) with those as its source.
// For `nearest` they are upper bounds, so `makeExact` runs first. It drops the keys that others rule out, and
// computes the exact results of the rest, of which there are usually few more than k.
#pragma once

#include "../select/compact.cuh"
#include "../select/top_k/candidate_list.cuh"
#include "product_lists.cuh"
#include "product_sample.cuh"

namespace xl {

/// The members of top_k_spec.cuh that are the same for all rows of products. Their Spec derives from this.
struct ProductTopKDefaults {
  using Entry = u64;
  static constexpr int kColShift = 0, kGroups = 1;
  static constexpr Scores kScores = Scores::raw;
  static constexpr bool kIsNetwork = false, kRenormalizes = false;
  using Allowed = Absent;
  using LogSumExp = Absent;
  using Scales = Absent;
  using Bias = Absent;
  using Padding = Absent;
  using Payload = Absent;
  using Starts = Absent;
  using Offsets = Absent;
  using PageTable = Absent;
};

template <class Spec>
class ProductTopK {
  using Block = typename Spec::TeamTile;

  struct Shared {
    CandidateList<Spec> list;
    Compactor<Block> compactor;
  };

 public:
  XL_FN ProductTopK(const Arguments& arguments, u32 blocksPerRow)
      : arguments_(arguments),
        row_(arguments.firstRowTile + blockInGrid() / blocksPerRow),
        firstPlace_(blockInGrid() % blocksPerRow * Spec::kPlacesPerBlock) {}

  /// A kernel with one block for each row. Without a sample, it lets every score pass.
  XL_FN void findLimit() {
    f32 limit = notANumber<f32>();
    if constexpr (kPresent<typename Spec::Sample>) {
      const u32* const keys = scratch_.sample();
      const auto source = sourceOf<Block, 4>(ProductSample<Spec>::kCount,
                                             [&](u32 i) { return ListOrder<Spec>::entryOf(keys[i], i); });
      limit = ListOrder<Spec>::valueOf(
          shared_.list.selector.raise(source, Spec::kK, Spec::kK + Spec::kK / 16, 1));
    }
    if (threadInBlock() == 0) scratch_ = {limit, 0};
  }

  /// A kernel with one block for each row.
  XL_FN void makeExact() {
    const Screen<Spec> screen(arguments_, row_, Screen<Spec>::queryTermOf(arguments_, row_));
    u64* const entries = scratch_.entries();
    u32 count = scratch_.count;
    if (count > Spec::kK) {
      const u64 bound = screen.template boundOfWinners<Block>(shared_.list.selector, entries, count);
      count = shared_.compactor.compact(sourceOf<Block, 4, true>(count, [&](u32 i) { return entries[i]; }),
                                        bound, [&](u32 place, u64 entry) { entries[place] = entry; });
      if (threadInBlock() == 0) scratch_.count = count;
    }
    screen.template makeExact<Block>(entries, count);
  }

  /// A kernel with a block for each `kPlacesPerBlock` places of each row.
  XL_FN void sort() {
    const u64* const entries = scratch_.entries();
    const u32 listed = scratch_.count, places = lesser<u32>(Spec::kPlacesPerBlock, Spec::kK - firstPlace_);
    u64 upperBound = ~u64{0};
    const auto source =
        sourceOf<Block, 4>(listed, [&](u32 i) { return entries[i] <= upperBound ? entries[i] : 0; });
    const u32 count = shared_.list.gather(source, upperBound, firstPlace_, places, listed);
    shared_.list.finish(arguments_, row_, firstPlace_, places, count, {});
  }

 private:
  const Arguments& arguments_;
  const i64 row_;
  const u32 firstPlace_;
  ProductRow<Spec>& scratch_ = ProductRow<Spec>::of(arguments_, row_);
  Shared& shared_ = sharedAs<Shared, Spec::kSortSharedBytes>();
};

}  // namespace xl
