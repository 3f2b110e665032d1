// What the threshold and radix forms of top-k share: from a source of Entries to a row's results.
#pragma once

#include "select.cuh"
#include "sort.cuh"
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

  /// Writes the best `k` of the first `count` candidates, in order, from place `first` of the row on.
  XL_FN void finish(const Arguments& arguments, i64 row, i64 first, u32 k, u32 count, const Sum& sum) {
    const auto write = [&](u32 place, Entry entry) {
      if (place < k) Result::write(arguments, row, first + place, entry, sum);
    };
    if constexpr (Spec::kSamples > 0) {
      sorter.sort(selector.bins, candidates, spare, count, k, write);
    } else {
      sortByCounting<Block::kThreads>(candidates, count, write);
    }
    if constexpr (Spec::kEndsAtLength) {
      for (u32 place = count + threadInBlock(); place < k; place += Block::kThreads) write(place, 0);
    }
    if (first == 0 && threadInBlock() == 0) Result::writeLogSumExp(arguments, row, sum);
  }
};

}  // namespace xl
