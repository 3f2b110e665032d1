// A small top-k as a sorted list, on which top-p and the draw then need no further read. One block finds it.
#pragma once

#include "../select/select.cuh"
#include "rereader.cuh"

namespace xl::sampling {

/// The greatest k that gets a list. Tokens depend on it, so no schedule may change it.
constexpr u32 kMostSorted = 256;

/// Lives in shared memory.
template <class Spec>
class BestTokens {
  using Row = Survey<Spec>;
  using Block = typename Spec::BlockTile;

  // A bound that a few too many reach is found in fewer rounds than an exact one.
  XL_FN static constexpr u32 mostChunks(u32 k) { return k + k / 4 + 8; }
  XL_FN static constexpr u32 mostTokens(u32 k) { return k + k / 2 + 64; }

 public:
  Entry sorted[kMostSorted];

  /// A floor that at least k tokens reach: one from each of the best k chunks.
  XL_FN Entry boundFromChunks(const Row& row) {
    const u32 k = row.request.topK();
    if (row.chunks <= mostChunks(k)) return 0;
    constexpr int kBatch = lesser<u32>(Row::kMostChunks / Block::kThreads + 1, 8);
    const auto chunks = sourceOf<Block, kBatch>(
        row.chunks, [&](u32 chunk) { return entryOf(row.topOf(chunk), (chunk + 1) * Row::kChunk - 1); });
    return selector_.raise(chunks, k, mostChunks(k), 1);
  }

  /// Sorts the best k of the tokens that reach `floor`, which is no lower than that bound. Returns their
  /// number.
  XL_FN u32 sort(const Row& row, Rereader<Spec>& rereader, Entry floor) {
    const u32 k = row.request.topK();
    rereader.listAll(row, floor);
    const u32 count =
        selector_.gather(rereader.listedTokens(row, floor), k, mostTokens(k), floor, gathered_, true);
    // An Entry's place is the number of greater ones, which a few lanes count between them.
    using Counters = typename Spec::CounterTile;
    const u32 rank = Counters::indexInRow(threadInBlock());
    XL_NO_UNROLL
    for (u32 first = 0; first < count; first += Counters::kRows) {
      const u32 own = first + Counters::row(threadInBlock(), 0);
      const Entry entry = own < count ? gathered_[own] : 0;
      u32 place = 0;
      XL_UNROLL_BY(4)
      for (u32 i = rank; i < count; i += Counters::kThreadsPerRow) place += gathered_[i] > entry ? 1 : 0;
      place = reduceLanes<Counters>(place, [](u32 a, u32 b) { return a + b; });
      if (own < count && place < k && rank == 0) sorted[place] = entry;
    }
    return lesser(count, k);
  }

 private:
  alignas(16) Entry gathered_[mostTokens(kMostSorted)];
  Selector<Block, Entry, Spec::kBinBits> selector_;
};

}  // namespace xl::sampling
