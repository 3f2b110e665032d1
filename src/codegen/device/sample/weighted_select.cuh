// A radix select by weight, which finds the exact cutoff of a top-p, or of a top-k of any size (where each
// token weighs 1).
//
// Each round divides a range of Entries into 1024 equal bins, best first, and adds each token's weight to its
// bin. The bin in which the running total reaches the limit becomes the next range, until the range holds one
// token. For example, if the bins weigh 16, 0, 8 and 7 and the limit is 22, the next round looks only at the
// third bin, with a limit of 22 - 16 = 6. Each round reads only the chunks whose maximum is not below the
// range. In a cluster each block fills its own bins, and reads those of all the blocks.
#pragma once

#include "../select/histogram.cuh"
#include "candidate_chunks.cuh"

namespace xl::sampling {

/// Lies in shared memory.
template <class Spec>
class WeightedRadixSelect {
  using Row = RowSummary<Spec>;
  using Tile = typename Spec::Tile;
  using Block = typename Spec::BlockTile;
  static constexpr int kBinBits = 10;
  static constexpr u32 kBins = 1 << kBinBits;
  using Scale = typename Histogram<Block, Entry, kBinBits>::Scale;
  using Ends = Greatest<Entry, 2>;

  /// A 64-bit counter in two halves with a carry, since a GPU's atomic addition in shared memory has 32 bits.
  struct alignas(8) Bin {
    u32 low;
    u32 high;

    XL_FN void add(u64 weight) {
      const auto part = static_cast<u32>(weight);
      const auto rest = static_cast<u32>((u64{addTo(low, part)} + weight) >> 32);
      if (rest != 0) addTo(high, rest);
    }
  };

 public:
  /// Of the tokens that pass `cutoff`, returns the last one for which the better ones weigh less than
  /// `limit`, by `weightOf(entry)`. Returns `cutoff` itself if all of them together weigh less.
  template <class WeightOf>
  XL_FN Entry findCutoff(const Row& row, CandidateChunks<Spec>& candidates, Entry cutoff, u64 limit,
                         WeightOf weightOf) {
    // The first range ends at the least of the chunks' maxima. Only a few tokens of each chunk lie above
    // that, and most limits are reached among them. If this one is not, the next range is all that lies
    // below.
    Ends least[1] = {};
    for (u32 chunk = threadInBlock(); chunk < row.chunks; chunk += Block::kThreads)
      least[0].values[0] = greater(least[0].values[0], ~entryOf(row.maxOf(chunk), ~u32{0}));
    combineInRow(least, endParts_, Ends::combiner());
    Range<Entry> range{greater(cutoff, ~least[0].values[0]), entryOf(row.rowMax(), 0)};

    XL_NO_UNROLL
    for (;;) {
      const Scale scale{range};
      const Range<Entry> seen = fill(row, candidates, scale, weightOf);
      const auto bins = accumulate<kBins>(row.shared.cumulative, [&](u32 bin) {
        return foldSlots<Tile::kBlocks>(
            [&](int block) { return bitCast<u64>(inPeer<Tile>(bins_[bin], block)); },
            [](u64 a, u64 b) { return a + b; });
      });
      const bool crosses = bins.total() >= limit;
      const CumulativeInterval crossing =
          crosses ? bins.find(limit - 1) : CumulativeInterval{0, bins.total(), 0};
      syncRow<Tile>();  // Other blocks must finish reading these bins before they are cleared.
      if (crosses && seen.low == seen.high) return seen.low;
      if (!crosses && range.low == cutoff) return cutoff;
      limit -= crossing.start;
      const Range<Entry> bin = scale.rangeOf(crossing.item);
      range = crosses ? Range<Entry>{greater(bin.low, seen.low), lesser(bin.high, seen.high)}
                      : Range<Entry>{cutoff, range.low - 1};
    }
  }

 private:
  /// Fills this block's bins. Returns the least and the greatest Entry that any block found in the scale's
  /// range.
  template <class WeightOf>
  XL_FN Range<Entry> fill(const Row& row, CandidateChunks<Spec>& candidates, const Scale& scale,
                          WeightOf weightOf) {
    for (u32 bin = threadInBlock(); bin < kBins; bin += Block::kThreads) bins_[bin] = {};
    Ends ends[1] = {};
    candidates.forEachToken(row, scale.range.low, scale.range.high, [&](Entry entry) {
      bins_[scale(entry)].add(weightOf(entry));
      ends[0] = Ends::combine(ends[0], {{~entry, entry}});
    });
    combineInRow(ends, endParts_, Ends::combiner());
    return {~ends[0].values[0], ends[0].values[1]};
  }

  Bin bins_[kBins];
  ReduceScratch<Tile, Ends> endParts_;
};

}  // namespace xl::sampling
