// A small top-k as a sorted list, on which top-p and the draw then need no further read.
#pragma once

#include "../select/select.cuh"
#include "../select/sort.cuh"
#include "survey.cuh"

namespace xl::sampling {

/// The greatest k that gets a list. Tokens depend on it, so no schedule may change it.
constexpr u32 kMostListed = 256;

/// Lives in shared memory.
template <class Spec>
class BestTokens {
  using Row = Survey<Spec>;
  using Block = typename Spec::BlockTile;
  static constexpr u32 kMostGathered = 1024;
  /// Up to so many are sorted sooner than thinned out.
  static constexpr u32 kFewToSort = 128;

  /// A bound that a few too many reach is found in fewer rounds than an exact one.
  XL_FN static constexpr u32 aFewOver(u32 k) { return k + k / 4 + 8; }

 public:
  Entry sorted[kMostListed];

  /// A barrier over the row must come between this and `gather`.
  XL_FN void clear() {
    if (threadInBlock() == 0) count_ = 0;
  }

  /// A floor that at least k tokens reach: one from each of the best k chunks.
  XL_FN Entry boundFromChunks(const Row& row) {
    const u32 k = row.request.topK;
    if (row.chunks <= aFewOver(k)) return 0;
    constexpr int kBatch = lesser<u32>(Row::kMostChunks / Block::kThreads + 1, 8);
    const auto chunks = sourceOf<Block::kThreads, kBatch>(
        row.chunks, [&](u32 chunk) { return entryOf(row.topOf(chunk), (chunk + 1) * Row::kChunk - 1); });
    return selector_.raise(chunks, k, aFewOver(k), 1);
  }

  /// Gives each block all the tokens that reach `floor`. Returns false if they are too many.
  XL_FN bool gather(const Row& row, Entry floor) {
    row.forEachToken(floor, ~Entry{0}, [&](Entry entry) {
      const u32 place = addTo(Row::inPeer(count_, 0), 1);
      if (place > kMostGathered) return;
      XL_UNROLL
      for (int block = 0; block < Spec::Tile::kBlocks; ++block) {
        if (block > 0) addTo(Row::inPeer(count_, block), 1);
        Row::inPeer(gathered_[place], block) = entry;
      }
    });
    Row::sync();
    return count_ <= kMostGathered;
  }

  /// Sorts the best k of those, and returns how many there are.
  XL_FN u32 sort(u32 k) {
    u32 count = count_;
    const Entry* list = gathered_;
    if (count > greater(aFewOver(k), kFewToSort)) {
      const auto all = sourceOf<Block::kThreads, 2>(count, [&](u32 i) { return gathered_[i]; });
      Entry bound = 1;
      count = selector_.gather(all, k, aFewOver(k), bound, thinned_, false);
      list = thinned_;
    }
    sortByCounting<Block::kThreads>(list, count, [&](u32 place, Entry entry) {
      if (place < k) sorted[place] = entry;
    });
    syncBlock();
    return lesser(count, k);
  }

 private:
  alignas(16) Entry gathered_[kMostGathered + 1];  // The one more tells every block of an overflow.
  alignas(16) Entry thinned_[aFewOver(kMostListed)];
  Selector<Block, Entry, Spec::kBinBits> selector_;
  u32 count_;
};

}  // namespace xl::sampling
