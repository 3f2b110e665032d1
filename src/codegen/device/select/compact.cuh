// Stream compaction: a block gives consecutive places to the Entries that reach a bound. The places come from
// a prefix sum and not from an atomic counter, so they are the same on every run.
#pragma once

#include "../tile/scan.cuh"
#include "team.cuh"

namespace xl {

/// An instance lives in shared memory. `Block` is a Team (see team.cuh) of the whole block.
template <class Block>
class Compactor {
 public:
  /// Calls `emit(place, entry)` for each Entry that reaches `bound`, and returns their number. The source
  /// must give every thread the same number of arrays, because each array has a barrier.
  template <class Source, class Entry, class Emit>
  XL_FN u32 compact(Source source, Entry bound, Emit emit) {
    u32 count = 0;
    int turn = 0;
    source([&](const auto& entries) {
      const Prefix<u32> prefix = scanBlock<Block>(countReaching(entries, bound), totals_[turn ^= 1]);
      u32 place = count + prefix.earlier;
      count += prefix.total;
      XL_UNROLL
      for (const Entry entry : entries) {
        if (entry >= bound) emit(place++, entry);
      }
    });
    syncBlock();
    return count;
  }

  /// Adds up one number from each thread.
  XL_FN u32 sum(u32 own) {
    const u32 total = scanBlock<Block>(own, totals_[0]).total;
    syncBlock();
    return total;
  }

  XL_FN u32 sumOf(const u32* numbers, u32 count) {
    u32 own = 0;
    for (u32 i = threadInBlock(); i < count; i += Block::kThreads) own += numbers[i];
    return sum(own);
  }

 private:
  /// Successive scans alternate between two buffers, which saves each scan a second barrier.
  ReduceScratch<Block, u32> totals_[2];
};

}  // namespace xl
