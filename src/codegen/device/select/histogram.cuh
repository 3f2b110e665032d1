// A team counts Entries into bins that divide the range which they span.
#pragma once

#include "../tile/scan.cuh"
#include "team.cuh"

namespace xl {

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

/// Lives in shared memory.
template <class Team, class Entry, int kBinBits>
class Histogram {
 public:
  static constexpr int kBins = 1 << kBinBits;
  static constexpr int kBinsPerThread = kBins / kTeamSize<Team>;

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
  XL_FN static u32 firstOwnBin() { return rankIn<Team>() * kBinsPerThread; }

  /// Takes effect at the next barrier.
  XL_FN void clear() {
    XL_UNROLL
    for (int i = 0; i < kBinsPerThread; ++i) bins_[firstOwnBin() + i] = 0;
  }

  /// Clears the bins. Returns all that the threads have `seen`: bins over that waste none on shared high
  /// bits.
  XL_FN Range<Entry> span(Range<Entry> seen) {
    clear();
    Ends ends[1] = {{{~seen.low, seen.high}}};
    allReduce<Team>(ends, endParts_, Ends::combiner());
    if (Team::kWarpSteps == 0) syncTeam<Team>();
    return {~ends[0].values[0], ends[0].values[1]};
  }

  /// Returns what the bin held. A spare one takes what is not `wanted`, which is cheaper than a branch.
  XL_FN u32 count(u32 bin, bool wanted) {
    return addTo(bins_[wanted ? bin : kBins + rankIn<Team>() % kSpareBins], 1);
  }

  /// Counts those of `entries` that are in the scale's range.
  template <int kCount>
  XL_FN void add(const Entry (&entries)[kCount], const Scale& scale) {
    XL_UNROLL
    for (const Entry entry : entries) count(scale(entry), scale.range.has(entry));
  }

  /// Waits until all threads have added theirs.
  XL_FN Share ownShare() {
    syncTeam<Team>();
    Share share{};
    XL_UNROLL
    for (int i = 0; i < kBinsPerThread; ++i) share.total += share.counts[i] = bins_[firstOwnBin() + i];
    u32 before[1] = {share.total};
    scanRows<Team>(before, warpTotals_);
    share.before = before[0];
    return share;
  }

  /// Replaces each count by the total before it. Bin `kBins` gets that of all.
  XL_FN void setStarts(const Share& share) {
    u32 start = share.before;
    XL_UNROLL
    for (int i = 0; i < kBinsPerThread; start += share.counts[i++]) bins_[firstOwnBin() + i] = start;
    if (rankIn<Team>() == kTeamSize<Team> - 1) bins_[kBins] = share.before + share.total;
  }

 private:
  using Ends = Greatest<Entry, 2>;
  static constexpr int kSpareBins = 32;
  alignas(16) u32 bins_[kBins + kSpareBins];
  ReduceScratch<Team, u32> warpTotals_;
  ReduceScratch<Team, Ends> endParts_;
};

}  // namespace xl
