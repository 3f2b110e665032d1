// Top-k's last kernels for rows that are products. They take the lists that product_lists.cuh has left for
// the slices of a row, which together hold all of the row's winners.
//
// `sort` is the radix strategy (top_k_radix.cuh) with those lists as its source. For `nearest`, the lists
// hold upper bounds, so `makeExact` runs first. It drops the keys that the other slices' keys rule out, and
// computes the exact results of the rest, of which there are usually few more than k.
#pragma once

#include "../select/compact.cuh"
#include "../select/top_k/candidate_list.cuh"
#include "product_lists.cuh"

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
  static constexpr auto kListed = static_cast<u32>(ProductScratch<Spec>::kKeptPerRow);

  struct Shared {
    CandidateList<Spec> list;
    Compactor<Block> compactor;
  };

 public:
  XL_FN ProductTopK(const Arguments& arguments, u32 blocksPerRow)
      : arguments_(arguments),
        row_(arguments.firstRowTile + blockInGrid() / blocksPerRow),
        firstPlace_(blockInGrid() % blocksPerRow * Spec::kPlacesPerBlock) {}

  /// The kernel with a block for each `kPlacesPerBlock` places of each row.
  XL_FN void sort() {
    u64 upperBound = ~u64{0};
    const auto source =
        sourceOf<Block, 4>(kListed, [&](u32 i) { return listed_[i] <= upperBound ? listed_[i] : 0; });
    const u32 places = lesser<u32>(Spec::kPlacesPerBlock, Spec::kK - firstPlace_);
    const u32 count = shared_.list.gather(source, upperBound, firstPlace_, places, countListed());
    shared_.list.finish(arguments_, row_, firstPlace_, places, count, {});
  }

  /// The kernel with one block for each row.
  XL_FN void makeExact() {
    const Screen<Spec> screen(arguments_, row_, Screen<Spec>::queryTermOf(arguments_, row_));
    u64 bound = 1;
    if (countListed() > Spec::kK)
      bound = screen.template boundOfWinners<Block>(shared_.list.selector, listed_, kListed);
    const u32 count =
        shared_.compactor.compact(sourceOf<Block, 4, true>(kListed, [&](u32 i) { return listed_[i]; }), bound,
                                  [&](u32 place, u64 entry) { listed_[place] = entry; });
    for (u32 i = count + threadInBlock(); i < kListed; i += Block::kThreads) listed_[i] = 0;
    screen.template makeExact<Block>(listed_, count);
  }

 private:
  XL_FN u32 countListed() {
    u32 own = 0;
    sourceOf<Block, 4>(kListed, [&](u32 i) { return listed_[i]; })(
        [&](const auto& entries) { own += countReaching(entries, u64{1}); });
    return shared_.compactor.sum(own);
  }

  const Arguments& arguments_;
  const i64 row_;
  const u32 firstPlace_;
  u64* const listed_ = ProductScratch<Spec>::keptOf(arguments_, row_);
  Shared& shared_ = sharedAs<Shared, Spec::kSortSharedBytes>();
};

}  // namespace xl
