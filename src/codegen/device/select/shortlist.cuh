// What the forms of top-k that give a row to a block share: from a source of Entries to a row's results.
#pragma once

#include "select.cuh"
#include "winners.cuh"

namespace xl {

/// Lives in shared memory.
template <class Spec>
struct Shortlist {
  using Block = typename Spec::BlockTile;
  using Entry = typename Spec::Entry;
  using Result = Winners<Spec>;
  using Key = typename Result::Ranking::Key;
  using Sum = typename Result::Sum;

  union {
    alignas(16) Entry candidates[Spec::kCandidates];
    Key maxima[greater(Spec::kSharedMaxima, 1)];  // Of chunks; done with before there are candidates.
  };
  alignas(16) Entry spare[Spec::kCandidates];
  Selector<Block, Entry, Spec::kBinBits> selector;
  If<(Spec::kSamples > 0), BinSorter<Block, Entry, Spec::kBinBits, Spec::kSamples>, Absent> sorter;

  /// Calls `emit(place, entry)` for the best `k` of the first `count` candidates.
  template <class Emit>
  XL_FN void sort(u32 count, u32 k, Emit emit) {
    const auto emitBest = [&](u32 place, Entry entry) {
      if (place < k) emit(place, entry);
    };
    if constexpr (Spec::kSamples > 0) {
      sorter.template sort<Spec::kCandidates>(selector.bins, candidates, spare, count, k, emitBest);
    } else {
      sortByCounting<Block>(candidates, count, emitBest);
    }
  }

  /// Writes those, in order, from place `first` of the row on.
  XL_FN void finish(const Arguments& arguments, i64 row, i64 first, u32 k, u32 count, const Sum& sum,
                    typename Spec::Real total = 1) {
    sort(count, k,
         [&](u32 place, Entry entry) { Result::write(arguments, row, first + place, entry, sum, total); });
    Result::template pad<Block::kThreads>(arguments, row, first + count, first + k, sum);
    if (first == 0 && threadInBlock() == 0) Result::writeLogSumExp(arguments, row, sum);
  }
};

}  // namespace xl
