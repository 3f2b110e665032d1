// The exact floor of a top-k or a top-p of any size: histograms of weight narrow a range down to one token.
#pragma once

#include "../select/histogram.cuh"
#include "rereader.cuh"

namespace xl::sampling {

/// Lives in shared memory.
template <class Spec>
class Descent {
  using Row = Survey<Spec>;
  using Tile = typename Spec::Tile;
  using Block = typename Spec::BlockTile;
  static constexpr int kBinBits = 10;
  static constexpr u32 kBins = 1 << kBinBits;
  using Scale = typename Histogram<Block, Entry, kBinBits>::Scale;
  using Ends = Greatest<Entry, 2>;

  /// GPUs add 32 bits at a time in shared memory.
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
  /// Raises `floor` to the last token whose betters weigh less than `limit`, by `weightOf(entry)`.
  template <class WeightOf>
  XL_FN Entry raise(const Row& row, Rereader<Spec>& rereader, Entry floor, u64 limit, WeightOf weightOf) {
    // Only a few tokens for each chunk reach the least of the chunks' tops, and most limits lie among them.
    Ends least[1] = {};
    for (u32 chunk = threadInBlock(); chunk < row.chunks; chunk += Block::kThreads)
      least[0].values[0] = greater(least[0].values[0], ~entryOf(row.topOf(chunk), ~u32{0}));
    combineInRow(least, endParts_, Ends::combiner());
    Range<Entry> range{greater(floor, ~least[0].values[0]), entryOf(row.greatest(), 0)};

    XL_NO_UNROLL
    for (;;) {
      const Scale scale{range};
      const Range<Entry> seen = fill(row, rereader, scale, weightOf);
      const auto bins = accumulate<kBins>(row.shared.cumulative, [&](u32 bin) {
        return foldSlots<Tile::kBlocks>(
            [&](int block) { return bitCast<u64>(inPeer<Tile>(bins_[bin], block)); },
            [](u64 a, u64 b) { return a + b; });
      });
      const bool crosses = bins.total() >= limit;
      const Covering crossing = crosses ? bins.find(limit - 1) : Covering{0, bins.total(), 0};
      syncRow<Tile>();  // Until here, other blocks read these bins.
      if (crosses && seen.low == seen.high) return seen.low;
      if (!crosses && range.low == floor) return floor;
      limit -= crossing.before;
      const Range<Entry> bin = scale.rangeOf(crossing.item);
      range = crosses ? Range<Entry>{greater(bin.low, seen.low), lesser(bin.high, seen.high)}
                      : Range<Entry>{floor, range.low - 1};
    }
  }

 private:
  /// Returns what the tokens in the scale's range span.
  template <class WeightOf>
  XL_FN Range<Entry> fill(const Row& row, Rereader<Spec>& rereader, const Scale& scale, WeightOf weightOf) {
    for (u32 bin = threadInBlock(); bin < kBins; bin += Block::kThreads) bins_[bin] = {};
    Ends ends[1] = {};
    rereader.forEachToken(row, scale.range.low, scale.range.high, [&](Entry entry) {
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
