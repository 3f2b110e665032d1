// The sampler's top-k for a k up to 256, as a sorted list. Top-p and the draw then work on that list, with no
// further read of the row.
//
// The best k chunk maxima are k different tokens, so the k-th of them is a lower bound on the k-th best
// token. One block reads the chunks that pass this bound, gathers the tokens that pass it, and sorts them.
#pragma once

#include "../select/select.cuh"
#include "candidate_chunks.cuh"

namespace xl::sampling {

/// The greatest k that gets a sorted list. Seeded tokens depend on this number, so no schedule may change it.
constexpr u32 kMostSorted = 256;

/// Lies in shared memory.
template <class Spec>
class BestTokens {
  using Row = RowSummary<Spec>;
  using Block = typename Spec::BlockTile;

  // A bound may let somewhat more than k chunks or tokens pass, because an exact one takes more rounds to
  // find.
  XL_FN static constexpr u32 mostChunks(u32 k) { return k + k / 4 + 8; }
  XL_FN static constexpr u32 mostTokens(u32 k) { return k + k / 2 + 64; }

 public:
  Entry sorted[kMostSorted];

  /// A cutoff that at least k tokens pass: the maxima of the best k chunks. It is 0 if the row has few
  /// chunks.
  XL_FN Entry boundFromChunks(const Row& row) {
    const u32 k = row.settings.topK();
    if (row.chunks <= mostChunks(k)) return 0;
    constexpr int kBatch = lesser<u32>(Row::kMostChunks / Block::kThreads + 1, 8);
    const auto chunks = sourceOf<Block, kBatch>(
        row.chunks, [&](u32 chunk) { return entryOf(row.maxOf(chunk), (chunk + 1) * Row::kChunk - 1); });
    return selector_.raise(chunks, k, mostChunks(k), 1);
  }

  /// Puts the best k of the tokens that pass `cutoff` in `sorted`, and returns how many there are. `cutoff`
  /// must be at least `boundFromChunks`, so that few chunks pass it.
  XL_FN u32 sort(const Row& row, CandidateChunks<Spec>& candidates, Entry cutoff) {
    const u32 k = row.settings.topK();
    candidates.listAll(row, cutoff);
    const u32 count =
        selector_.gather(candidates.listedTokens(row, cutoff), k, mostTokens(k), cutoff, gathered_, true);
    // An Entry's place in the list is the number of greater Entries. A few lanes share that count.
    using Counters = typename Spec::CounterTile;
    const u32 lane = Counters::indexInRow(threadInBlock());
    XL_NO_UNROLL
    for (u32 first = 0; first < count; first += Counters::kRows) {
      const u32 own = first + Counters::row(threadInBlock(), 0);
      const Entry entry = own < count ? gathered_[own] : 0;
      u32 place = 0;
      XL_UNROLL_BY(4)
      for (u32 i = lane; i < count; i += Counters::kThreadsPerRow) place += gathered_[i] > entry ? 1 : 0;
      place = reduceLanes<Counters>(place, [](u32 a, u32 b) { return a + b; });
      if (own < count && place < k && lane == 0) sorted[place] = entry;
    }
    return lesser(count, k);
  }

 private:
  alignas(16) Entry gathered_[mostTokens(kMostSorted)];
  Selector<Block, Entry, Spec::kBinBits> selector_;
};

}  // namespace xl::sampling
