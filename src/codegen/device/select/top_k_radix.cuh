// Top-k for any k, by selection over the whole row. A sorted k beyond shared memory is cut into batches of
// places, each of which a block of its own finds between two exact bounds.
#pragma once

#include "compact.cuh"
#include "contenders.cuh"
#include "expert_groups.cuh"
#include "shortlist.cuh"

namespace xl {

template <class Spec>
class RadixTopK {
  using Tile = typename Spec::Tile;
  using Block = typename Spec::BlockTile;
  using Entry = typename Spec::Entry;
  using Real = typename Spec::Real;
  using Result = Winners<Spec>;
  using Sum = typename Result::Sum;
  static constexpr u32 kBatches = (Spec::kK + Spec::kBatch - 1) / Spec::kBatch;
  static constexpr bool kHasGroups = Spec::kGroups > 1;

  struct Shared {
    Shortlist<Spec> shortlist;
    ReduceScratch<Tile, Sum> sumParts;
    ReduceScratch<Tile, Real> totalParts;
    Compactor<Block> compactor;
    If<kHasGroups, ExpertGroups<Spec>, Absent> groups;
  };

 public:
  XL_FN RadixTopK(const Arguments& arguments, u32 blocksPerRow)
      : arguments_(arguments), row_(arguments, blocksPerRow) {
    row_.start();
  }

  XL_FN void sorted() {
    const u32 first = blockInGrid() % kBatches * Spec::kBatch;
    if (first >= k()) return;
    sum_ = sumRow();
    if constexpr (kHasGroups) chooseGroups();
    const Real total = Spec::kRenormalizes ? totalOfWinners() : 1;

    Entry ceiling = ~Entry{0};
    const auto source = row_.sourceOf([&](int s) {
      const Entry entry = entryAt(s);
      return entry <= ceiling ? entry : 0;
    });
    auto& list = shared_.shortlist;
    const u32 places = lesser<u32>(Spec::kBatch, k() - first);
    u32 count = 0;
    if (first < length()) {
      if (kBatches > 1 && first > 0) ceiling = list.selector.raise(source, first, first, 1) - 1;
      Entry bound = 1;
      count = list.selector.gather(source, places, Spec::kCandidates, bound, list.candidates,
                                   length() - first <= Spec::kCandidates);
    }
    list.finish(arguments_, row_.view.firstRow, first, places, count, sum_, total);
  }

  /// Once the k-th Entry is known, the winners only need places.
  XL_FN void unsorted() {
    const i64 row = row_.view.firstRow;
    Entry* const list = shared_.shortlist.candidates;
    // Through shared memory if they fit, so that neighbouring threads write neighbouring results.
    constexpr bool kFits = Spec::kK <= Spec::kCandidates;
    const u32 count = shared_.compactor.compact(all(), boundOfWinners(), [&](u32 place, Entry entry) {
      kFits ? void(list[place] = entry) : Result::write(arguments_, row, place, entry);
    });
    for (u32 place = threadInBlock(); kFits && place < count; place += Block::kThreads)
      Result::write(arguments_, row, place, list[place]);
    Result::template pad<Block::kThreads>(arguments_, row, count, k());
  }

 private:
  XL_FN u32 k() const { return Spec::k(arguments_); }
  /// The Entries that may be chosen.
  XL_FN u32 length() const {
    return static_cast<u32>(row_.view.length[0]) / Spec::kGroups * Spec::kTopGroups;
  }

  XL_FN void chooseGroups() {
    const i64 row = row_.view.firstRow;
    const auto keyOf = [&](u32 /*r*/, u32 group, u32 member) {
      const u32 col = group * shared_.groups.size(arguments_) + member;
      const auto biasOf = [&] { return Result::biasAt(arguments_, row, col); };
      return Result::keyOf(widen(*addressOf<typename Spec::Input>(arguments_, row, col)), biasOf, sum_,
                           row_.decay(0));
    };
    shared_.groups.choose(arguments_, row, keyOf, [&](u32 /*r*/) { return sum_; });
  }

  XL_FN Entry entryAt(int s) const {
    if constexpr (kHasGroups) {
      if (!shared_.groups.keeps(arguments_, 0, row_.view.col(0, s))) return 0;
    }
    return row_.at(0, s, sum_);
  }
  XL_FN auto all() {
    return row_.sourceOf([this](int s) { return entryAt(s); });
  }

  XL_FN Entry boundOfWinners() {
    auto& list = shared_.shortlist;
    return length() > k() ? list.selector.exactBound(all(), k(), list.candidates, Spec::kCandidates) : 1;
  }

  /// Each thread adds its own, so the order does not depend on the lists'.
  XL_FN Real totalOfWinners() {
    Real total[1] = {0};
    if constexpr (Spec::kRenormalizes) {
      const Entry bound = boundOfWinners();
      row_.forEachPass([&](int /*pass*/) {
        XL_UNROLL
        for (int s = 0; s < Contenders<Spec>::kSlots; ++s)
          total[0] += entryAt(s) >= bound ? row_.scoreAt(0, s, sum_) : 0;
      });
      allReduce<Tile>(total, shared_.totalParts, [](int /*r*/, Real a, Real b) { return a + b; });
    }
    return total[0];
  }

  XL_FN Sum sumRow() {
    Sum sum[1] = {Sum::none()};
    if constexpr (Result::kNeedsSum) {
      const Decay<Real> decay = row_.decay(0);
      const auto combine = [&](int /*r*/, const Sum& a, const Sum& b) { return Sum::combine(a, b, decay); };
      row_.forEachPass([&](int /*pass*/) { sum[0] = combine(0, sum[0], row_.sumOf(0)); });
      allReduce<Tile>(sum, shared_.sumParts, combine);
    }
    return sum[0];
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();
  Contenders<Spec> row_;
  Sum sum_ = Sum::none();
};

}  // namespace xl
