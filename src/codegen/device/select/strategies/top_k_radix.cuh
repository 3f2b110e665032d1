// The radix strategy for any k, any row and any scores. top_k_radix_held.cuh has a faster form for raw values
// of a row that fits in registers.
//
// One block runs radix selection (select.cuh) over the whole row, which it reads again for each step unless
// one pass covers it. For unsorted results, it finds the k-th Entry and compacts the Entries that reach it.
// For sorted results, it gathers at least k candidates in shared memory, sorts them, and writes the best k.
//
// If k candidates do not fit in shared memory, each of several blocks finds `kPlacesPerBlock` places. For
// example, take [12, 3, 9, 14, 6, 8, 1, 11], k = 4, and 2 places for each block. The first block writes 14
// and 12. The second finds a bound that exactly 2 Entries reach, ignores those two, and writes the best 2 of
// the rest: 11 and 9.
//
// The result is exact because every bound comes from counting all of the row's Entries, which are distinct.
#pragma once

#include "../compact.cuh"
#include "../top_k/candidate_list.cuh"
#include "../top_k/entry_loader.cuh"
#include "../top_k/expert_groups.cuh"

namespace xl {

template <class Spec>
class RadixTopK {
  using Tile = typename Spec::Tile;
  using Block = typename Spec::TeamTile;
  using Entry = typename Spec::Entry;
  using Real = typename Spec::Real;
  using Io = TopKIo<Spec>;
  using Sum = typename Io::Sum;
  static constexpr u32 kBlocksPerRow = (Spec::kK + Spec::kPlacesPerBlock - 1) / Spec::kPlacesPerBlock;
  static constexpr bool kHasGroups = Spec::kGroups > 1;

  struct Shared {
    CandidateList<Spec> list;
    ReduceScratch<Tile, Sum> sumParts;
    ReduceScratch<Tile, Real> totalParts;
    Compactor<Block> compactor;
    If<kHasGroups, ExpertGroups<Spec>, Absent> groups;
  };

 public:
  XL_FN RadixTopK(const Arguments& arguments, u32 blocksPerRow)
      : arguments_(arguments), loader_(arguments, blocksPerRow) {
    loader_.start();
  }

  /// The kernel for sorted results, with a block for each `kPlacesPerBlock` places of each row.
  XL_FN void sorted() {
    const u32 first = blockInGrid() % kBlocksPerRow * Spec::kPlacesPerBlock;
    if (first >= k()) return;
    sum_ = sumRow();
    if constexpr (kHasGroups) chooseGroups();
    const Real total = Spec::kRenormalizes ? totalOfWinners() : 1;

    Entry upperBound = ~Entry{0};
    const auto source = loader_.sourceOf([&](int s) {
      const Entry entry = entryAt(s);
      return entry <= upperBound ? entry : 0;
    });
    auto& list = shared_.list;
    const u32 places = lesser<u32>(Spec::kPlacesPerBlock, k() - first);
    const u32 count = list.gather(source, upperBound, first, places, length());
    list.finish(arguments_, loader_.view.firstRow, first, places, count, sum_, total);
  }

  /// The kernel for unsorted results, with a block for each row.
  XL_FN void unsorted() {
    const i64 row = loader_.view.firstRow;
    Entry* const list = shared_.list.candidates;
    // If the winners fit in shared memory they pass through it, so that the stores coalesce.
    constexpr bool kFits = Spec::kK <= Spec::kMaxCandidates;
    const u32 count = shared_.compactor.compact(all(), boundOfWinners(), [&](u32 place, Entry entry) {
      kFits ? void(list[place] = entry) : Io::write(arguments_, row, place, entry);
    });
    for (u32 place = threadInBlock(); kFits && place < count; place += Block::kThreads)
      Io::write(arguments_, row, place, list[place]);
    Io::template pad<Block::kThreads>(arguments_, row, count, k());
  }

 private:
  XL_FN u32 k() const { return Spec::k(arguments_); }
  /// Returns how many Entries may be chosen, which excludes the experts of dropped groups.
  XL_FN u32 length() const {
    return static_cast<u32>(loader_.view.length[0]) / Spec::kGroups * Spec::kTopGroups;
  }

  XL_FN void chooseGroups() {
    const i64 row = loader_.view.firstRow;
    const auto keyOf = [&](u32 /*r*/, u32 group, u32 member) {
      const u32 col = group * shared_.groups.size(arguments_) + member;
      const auto biasOf = [&] { return Io::biasAt(arguments_, row, col); };
      return Io::keyOf(widen(*addressOf<typename Spec::Input>(arguments_, row, col)), biasOf, sum_,
                       loader_.decay(0));
    };
    shared_.groups.choose(arguments_, row, keyOf, [&](u32 /*r*/) { return sum_; });
  }

  XL_FN Entry entryAt(int s) const {
    if constexpr (kHasGroups) {
      if (!shared_.groups.keeps(arguments_, 0, loader_.view.col(0, s))) return 0;
    }
    return loader_.at(0, s, sum_);
  }
  XL_FN auto all() {
    return loader_.sourceOf([this](int s) { return entryAt(s); });
  }

  XL_FN Entry boundOfWinners() {
    auto& list = shared_.list;
    return length() > k() ? list.selector.exactBound(all(), k(), list.candidates, Spec::kMaxCandidates) : 1;
  }

  /// Returns the sum of the winners' scores. Each thread adds the winners in its own slots, so the rounding
  /// does not depend on the list's order, which changes from run to run.
  XL_FN Real totalOfWinners() {
    Real total[1] = {0};
    if constexpr (Spec::kRenormalizes) {
      const Entry bound = boundOfWinners();
      loader_.forEachPass([&](int /*pass*/) {
        XL_UNROLL
        for (int s = 0; s < EntryLoader<Spec>::kSlots; ++s)
          total[0] += entryAt(s) >= bound ? loader_.scoreAt(0, s, sum_) : 0;
      });
      allReduce<Tile>(total, shared_.totalParts, [](int /*r*/, Real a, Real b) { return a + b; });
    }
    return total[0];
  }

  XL_FN Sum sumRow() {
    Sum sum[1] = {Sum::none()};
    if constexpr (Io::kNeedsSum) {
      const Decay<Real> decay = loader_.decay(0);
      const auto combine = [&](int /*r*/, const Sum& a, const Sum& b) { return Sum::combine(a, b, decay); };
      loader_.forEachPass([&](int /*pass*/) { sum[0] = combine(0, sum[0], loader_.sumOf(0)); });
      allReduce<Tile>(sum, shared_.sumParts, combine);
    }
    return sum[0];
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();
  EntryLoader<Spec> loader_;
  Sum sum_ = Sum::none();
};

}  // namespace xl
