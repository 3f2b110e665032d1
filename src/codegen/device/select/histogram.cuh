// A block counts Entries into bins that divide the range which they span.
//
// Entries come from a source: a function that calls its argument with arrays of this thread's share, in which
// 0 is no Entry. An array lets loads overlap. A source may be asked several times.
#pragma once

#include "../tile/scan.cuh"

namespace xl {

/// Whether this thread's warp has any of `count` items in a turn in which the thread would take item `own`.
/// A source's lanes must leave its loop together: after one that they leave apart, and that adds to shared
/// memory, CUDA 13.0 does not always bring them back together, and the next barrier or shuffle fails.
XL_FN bool warpHasItem(u32 own, u32 count) { return own - threadInBlock() % kLeastLanes < count; }

/// The source of `entry(0)` to `entry(count - 1)`. `kInStep` gives all the block's threads as many arrays.
template <int kThreads, int kBatch, bool kInStep = false, class EntryOf>
XL_FN auto sourceOf(u32 count, EntryOf entry) {
  return [=](auto visit) {
    XL_NO_UNROLL
    for (u32 first = threadInBlock(); kInStep ? first - threadInBlock() < count : warpHasItem(first, count);
         first += kBatch * kThreads) {
      decltype(entry(0)) entries[kBatch];
      XL_UNROLL
      for (int i = 0; i < kBatch; ++i) entries[i] = entry(lesser(first + i * kThreads, count - 1));
      XL_UNROLL
      for (int i = 0; i < kBatch; ++i) entries[i] = first + i * kThreads < count ? entries[i] : 0;
      visit(entries);
    }
  };
}

template <class Entry>
struct Range {
  Entry low;
  Entry high;

  XL_FN static Range none() { return {~Entry{0}, 0}; }
  XL_FN bool has(Entry entry) const { return high - entry <= high - low; }

  /// Widens to take in those of `entries` that are `within` another range.
  template <int kCount>
  XL_FN void cover(const Entry (&entries)[kCount], Range within) {
    XL_UNROLL
    for (const Entry entry : entries) {
      if (within.has(entry)) *this = {lesser(low, entry), greater(high, entry)};
    }
  }
};

/// Lives in shared memory. `Block` lays one row over all of a block's threads, in order.
template <class Block, class Entry, int kBinBits>
class Histogram {
 public:
  static constexpr int kBins = 1 << kBinBits;
  static constexpr int kBinsPerThread = kBins / Block::kThreads;

  /// Equal parts of a range. The greatest Entries fall in bin 0.
  struct Scale {
    Range<Entry> range;
    int shift = greater(bitWidth(range.high - range.low) - kBinBits, 0);

    XL_FN u32 operator()(Entry entry) const { return static_cast<u32>((range.high - entry) >> shift); }
    XL_FN Range<Entry> rangeOf(u32 bin) const {
      const Entry high = range.high - (Entry{bin} << shift);
      return {high - lesser<Entry>(high - range.low, (Entry{1} << shift) - 1), high};
    }
  };

  /// This thread's bins, and the total of those before them.
  struct Share {
    u32 counts[kBinsPerThread];
    u32 total;
    u32 before;
  };

  XL_FN u32& operator[](u32 bin) { return bins_[bin]; }
  XL_FN static u32 firstOwnBin() { return threadInBlock() * kBinsPerThread; }

  /// Takes effect at the next barrier.
  XL_FN void clear() {
    XL_UNROLL
    for (int i = 0; i < kBinsPerThread; ++i) bins_[firstOwnBin() + i] = 0;
  }

  /// Clears the bins, and fits them to all that the threads have `seen`, so that ties in the high bits waste
  /// none.
  XL_FN Scale fit(Range<Entry> seen) {
    clear();
    Ends ends[1] = {{{~seen.low, seen.high}}};
    allReduce<Block>(ends, endParts_, Ends::combiner());
    if (Block::kWarpSteps == 0) syncBlock();
    return {{~ends[0].values[0], ends[0].values[1]}};
  }

  /// Counts those of `entries` that are in `range`.
  template <int kCount, class BinOf>
  XL_FN void add(const Entry (&entries)[kCount], Range<Entry> range, BinOf binOf) {
    const u32 nowhere = kBins + threadInBlock() % kSpareBins;  // Cheaper than a branch for each Entry.
    XL_UNROLL
    for (const Entry entry : entries) {
      const u32 bin = binOf(entry);
      addTo(bins_[range.has(entry) ? bin : nowhere], 1);
    }
  }

  /// Waits until all threads have added theirs.
  XL_FN Share ownShare() {
    syncBlock();
    Share share{};
    XL_UNROLL
    for (int i = 0; i < kBinsPerThread; ++i) share.total += share.counts[i] = bins_[firstOwnBin() + i];
    u32 before[1] = {share.total};
    scanRows<Block>(before, warpTotals_);
    share.before = before[0];
    return share;
  }

 private:
  using Ends = Greatest<Entry, 2>;
  static constexpr int kSpareBins = 32;
  alignas(16) u32 bins_[kBins + kSpareBins];
  ReduceScratch<Block, u32> warpTotals_;
  ReduceScratch<Block, Ends> endParts_;
};

}  // namespace xl
