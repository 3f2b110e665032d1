// A histogram in shared memory, into which a team counts Entries, and the prefix sum over its bins.
//
// The bins divide the range that the Entries actually span, and not a fixed digit as in a classic radix sort,
// so no bin is wasted on high bits that all the Entries share. Bin 0 has the greatest Entries. For example, 4
// bins over the range 1 to 14 are 11-14, 7-10, 3-6 and 1-2.
#pragma once

#include "../tile/scan.cuh"
#include "team.cuh"

namespace xl {

/// The Entries from `low` to `high`, both included.
template <class Entry>
struct Range {
  Entry low;
  Entry high;

  XL_FN static Range none() { return {~Entry{0}, 0}; }
  XL_FN bool has(Entry entry) const { return high - entry <= high - low; }

  /// Widens this range to include each of `entries` that lies in the range `within`.
  template <int kCount>
  XL_FN void cover(const Entry (&entries)[kCount], Range within) {
    XL_UNROLL
    for (const Entry entry : entries) {
      if (within.has(entry)) *this = {lesser(low, entry), greater(high, entry)};
    }
  }
};

/// An instance lives in shared memory. Each thread of the team owns `kBinsPerThread` consecutive bins.
template <class Team, class Entry, int kBinBits>
class Histogram {
 public:
  static constexpr int kBins = 1 << kBinBits;
  static constexpr int kBinsPerThread = kBins / kTeamSize<Team>;

  /// Maps a range onto the bins, each of which is 2^shift wide.
  struct Scale {
    Range<Entry> range;
    int shift = greater(bitWidth(range.high - range.low) - kBinBits, 0);

    XL_FN u32 operator()(Entry entry) const { return static_cast<u32>((range.high - entry) >> shift); }
    XL_FN Range<Entry> rangeOf(u32 bin) const {
      const Entry high = range.high - (Entry{bin} << shift);
      return {high - lesser<Entry>(high - range.low, (Entry{1} << shift) - 1), high};
    }
  };

  /// The counts of this thread's bins, their total, and the total of all earlier bins.
  struct OwnBins {
    u32 counts[kBinsPerThread];
    u32 total;
    u32 before;
  };

  XL_FN u32& operator[](u32 bin) { return bins_[bin]; }
  XL_FN static u32 firstOwnBin() { return indexInTeam<Team>() * kBinsPerThread; }

  /// The bins are clear after the team's next barrier.
  XL_FN void clear() {
    XL_UNROLL
    for (int i = 0; i < kBinsPerThread; ++i) bins_[firstOwnBin() + i] = 0;
  }

  /// Clears the bins, and returns the smallest range that contains every thread's `seen`.
  XL_FN Range<Entry> clearAndFindRange(Range<Entry> seen) {
    clear();
    Ends ends[1] = {{{~seen.low, seen.high}}};
    allReduce<Team>(ends, endParts_, Ends::combiner());
    if (Team::kWarpSteps == 0) syncTeam<Team>();
    return {~ends[0].values[0], ends[0].values[1]};
  }

  /// Adds 1 to a bin and returns its earlier count. An item that is not `wanted` goes to a spare bin, which
  /// is cheaper than a branch.
  XL_FN u32 count(u32 bin, bool wanted) {
    return addTo(bins_[wanted ? bin : kBins + indexInTeam<Team>() % kSpareBins], 1);
  }

  /// Counts each of `entries` that lies in the scale's range.
  template <int kCount>
  XL_FN void add(const Entry (&entries)[kCount], const Scale& scale) {
    XL_UNROLL
    for (const Entry entry : entries) count(scale(entry), scale.range.has(entry));
  }

  /// Waits until every thread has counted its Entries, and then computes the prefix sum over the bins.
  XL_FN OwnBins scanOwnBins() {
    syncTeam<Team>();
    OwnBins own{};
    XL_UNROLL
    for (int i = 0; i < kBinsPerThread; ++i) own.total += own.counts[i] = bins_[firstOwnBin() + i];
    u32 before[1] = {own.total};
    scanRows<Team>(before, warpTotals_);
    own.before = before[0];
    return own;
  }

  /// Replaces each bin's count by the total of the earlier bins. The extra bin `kBins` gets the grand total.
  XL_FN void setStarts(const OwnBins& own) {
    u32 start = own.before;
    XL_UNROLL
    for (int i = 0; i < kBinsPerThread; start += own.counts[i++]) bins_[firstOwnBin() + i] = start;
    if (indexInTeam<Team>() == kTeamSize<Team> - 1) bins_[kBins] = own.before + own.total;
  }

 private:
  using Ends = Greatest<Entry, 2>;
  static constexpr int kSpareBins = 32;
  alignas(16) u32 bins_[kBins + kSpareBins];
  ReduceScratch<Team, u32> warpTotals_;
  ReduceScratch<Team, Ends> endParts_;
};

}  // namespace xl
