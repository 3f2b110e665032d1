// A short cut for a top-k of up to 256, which gives a sorted list. Top-p and the draw then work on that list.
// It finds the same tokens as the general search (cutoff_search.cuh), but with so few instructions that a
// call on one row takes 6 us and not 10 (measured on an H200).
//
// The best k chunk maxima are k different tokens, so the k-th of them is a lower bound on the k-th best
// token. One block reads the chunks that pass this bound, gathers the tokens that pass it, and sorts them.
// If too many pass, as when logits tie, the k-th of the gathered tokens is a better bound for another read.
#pragma once

#include "../select/select.cuh"
#include "candidate_chunks.cuh"
#include "token_list.cuh"

namespace xl::sampling {

/// Lies in shared memory. All of the block's threads make each call together.
template <class Spec>
class BestTokens {
  using Row = RowSummary<Spec>;
  using Block = typename Spec::BlockTile;
  using Chunks = typename Spec::RereadTile;

  // A bound may let somewhat more than k chunks or tokens pass, because an exact one takes more rounds to
  // find.
  XL_FN static constexpr u32 mostChunks(u32 k) { return k + k / 4 + 8; }
  XL_FN static constexpr u32 mostTokens(u32 k) { return k + k / 2 + 64; }
  static constexpr u32 kCapacity = mostTokens(kMostSorted);

 public:
  Entry sorted[kMostSorted];

  /// Puts the best k of the tokens that pass `cutoff` in `sorted`, and returns how many there are. Returns 0
  /// if the row has too few chunks to give a bound, or if the bounds improve too slowly.
  XL_FN u32 sort(const Row& row, CandidateChunks<Spec>& candidates, Entry cutoff) {
    const u32 k = row.settings.topK();
    if (row.chunks <= mostChunks(k)) return 0;
    return sortFrom<true>(row, candidates, greater(cutoff, boundFromMaxima(row, k)), k);
  }

  /// Like `sort`, for any row and any k from 1 to `kMostSorted`. It ends, because each read drops some of the
  /// tokens that the last one gathered.
  XL_FN u32 sortAtAnyCost(const Row& row, CandidateChunks<Spec>& candidates, Entry cutoff, u32 k) {
    if (row.chunks > mostChunks(k)) cutoff = greater(cutoff, boundFromMaxima(row, k));
    return sortFrom<false>(row, candidates, cutoff, k);
  }

  /// How many of the first `count` sorted tokens pass `cutoff`. A barrier must follow the sort.
  XL_FN u32 countPassing(u32 count, Entry cutoff) const {
    u32 passing = 0;
    XL_NO_UNROLL
    for (u32 step = kMostSorted; step > 0; step /= 2)
      passing += passing + step <= count && sorted[passing + step - 1] >= cutoff ? step : 0;
    return passing;
  }

 private:
  XL_FN Entry boundFromMaxima(const Row& row, u32 k) {
    constexpr int kBatch = lesser<u32>(Row::kMostChunks / Block::kThreads + 1, 8);
    const auto maxima = sourceOf<Block, kBatch>(
        row.chunks, [&](u32 chunk) { return entryOfMax<Spec>(row.maxOf(chunk), chunk); });
    return selector_.raise(maxima, k, mostChunks(k), 1);
  }

  template <bool kMayGiveUp>
  XL_FN u32 sortFrom(const Row& row, CandidateChunks<Spec>& candidates, Entry cutoff, u32 k) {
    u32 count = ~0U;
    XL_NO_UNROLL
    for (;; cutoff = boundFromGathered(lesser(count, kCapacity), k, cutoff)) {
      const u32 earlier = count;
      count = gather(row, candidates, cutoff);
      if (count <= mostTokens(k)) break;
      if (kMayGiveUp && count > kCapacity && count > earlier / 2) return 0;
    }
    forEachPlace<Spec>(gathered_, count, [&](u32 place, Entry entry) {
      if (place < k) sorted[place] = entry;
    });
    return lesser(count, k);
  }

  /// Gathers as many of the tokens that pass `cutoff` as fit, and returns the number of all of them.
  XL_FN u32 gather(const Row& row, CandidateChunks<Spec>& candidates, Entry cutoff) {
    constexpr int kBatch = 8;
    const f32 least = logitOf(cutoff);
    if (threadInBlock() == 0) count_ = 0;
    candidates.readFew(row, cutoff, [&](u32 chunk, const Values<Chunks>& values) {
      XL_UNROLL
      for (int first = 0; first < Chunks::kColSlots; first += kBatch) {
        if (!(maxOfSlots<kBatch>([&](int i) { return values.of[first + i]; }) >= least)) continue;
        Entry entries[kBatch];
        XL_UNROLL
        for (int i = 0; i < kBatch; ++i)
          entries[i] = entryOf(values.of[first + i], row.logits.template tokenAt<Chunks>(chunk, first + i));
        const u32 passing = countReaching(entries, cutoff);
        if (passing == 0) continue;
        u32 place = addTo(count_, passing);
        if (place >= kCapacity) continue;
        XL_UNROLL
        for (const Entry entry : entries) {
          if (entry >= cutoff) gathered_[place++] = entry;
        }
      }
    });
    syncBlock();
    return count_;
  }

  XL_OUT_OF_LINE Entry boundFromGathered(u32 count, u32 k, Entry cutoff) {
    return selector_.raise(sourceOf<Block, 1>(count, [this](u32 i) { return gathered_[i]; }), k,
                           mostChunks(k), cutoff);
  }

  /// The last thread's batch may end past the capacity.
  alignas(16) Entry gathered_[kCapacity + 8];
  u32 count_;
  Selector<Block, Entry, lesser(Block::kLaneSteps + Block::kWarpSteps + 2, 10)> selector_;
};

}  // namespace xl::sampling
