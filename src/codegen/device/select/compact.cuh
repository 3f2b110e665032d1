// Stream compaction: a block gives consecutive places to the Entries that reach a bound. The places come from
// a prefix sum and not from an atomic counter, so they are the same on every run.
#pragma once

#include "../tile/scan.cuh"
#include "team.cuh"

namespace xl {

/// A bit for each of a thread's Entries that passes a test. With it, the test runs once and is then counted
/// in one instruction.
template <int kCount>
class Marks {
 public:
  template <class Entry, class Test>
  XL_FN Marks(const Entry (&entries)[kCount], Test test) {
    XL_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (test(entries[i])) words_[i / 32] |= 1U << i % 32;
    }
  }

  XL_FN bool has(int i) const { return (words_[i / 32] & 1U << i % 32) != 0; }
  XL_FN u32 count() const {
    u32 count = 0;
    XL_UNROLL
    for (const u32 word : words_) count += countOnes(word);
    return count;
  }
  XL_FN void remove(const Marks& others) {
    XL_UNROLL
    for (int i = 0; i < kWords; ++i) words_[i] &= ~others.words_[i];
  }

 private:
  static constexpr int kWords = (kCount + 31) / 32;
  u32 words_[kWords] = {};
};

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
      const Prefix<u32> prefix = scan(countReaching(entries, bound), turn);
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

  /// Scans one number from each thread. Scans may follow each other with no barrier if they share a `turn`.
  XL_FN Prefix<u32> scan(u32 own, int& turn) { return scanBlock<Block>(own, totals_[turn ^= 1]); }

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
