// A block gives consecutive places to the Entries that reach a bound, in an order that is the same on every
// run.
#pragma once

#include "../tile/scan.cuh"
#include "team.cuh"

namespace xl {

/// Lives in shared memory.
template <class Block>
class Compactor {
 public:
  /// Calls `emit(place, entry)`, and returns how often. All threads must get as many arrays from the source.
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

  /// Of a number from each thread.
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
  /// Taken in turn, which spares each array a second barrier.
  ReduceScratch<Block, u32> totals_[2];
};

}  // namespace xl
