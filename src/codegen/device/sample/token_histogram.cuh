// A histogram of tokens in shared memory, with its running totals. A token adds an amount to its bin: 1 if
// the question is about ranks, and its weight if it is about probability.
//
// Bin 0 takes the tokens above a range of Entries, and the other bins divide that range equally, best first.
// If the bins hold 5, 16, 0, 8 and 7, their running totals are 5, 21, 21, 29 and 36. A limit of 22 is then
// reached in bin 3, so the token that reaches it lies in that bin's part of the range.
#pragma once

#include "../select/histogram.cuh"
#include "row_summary.cuh"

namespace xl::sampling {

/// A question about a row: going down from the best token, at which one does the total reach `limit`?
struct Goal {
  u64 limit;
  /// Whether a token adds its weight to the total, and not 1.
  bool isByWeight;
};

/// A barrier after which no other block of the cluster still reads this block's shared memory. It needs no
/// fence, since each block comes to it after a barrier of its own that follows those reads.
template <class Tile>
XL_FN void awaitReaders() {
  if constexpr (Tile::kBlocks > 1) {
    joinCluster();
    awaitCluster();
  }
}

/// Lies in shared memory. All of the block's threads make each call together, except those that change one
/// bin.
template <class Spec>
class TokenHistogram {
  using Tile = typename Spec::Tile;
  using Block = typename Spec::BlockTile;
  static constexpr int kBinBits = Spec::kBinBits;
  using Division = typename Histogram<Block, Entry, kBinBits>::Scale;

 public:
  static constexpr u32 kBins = 1 << kBinBits;

  /// Maps a range of Entries onto the bins from 1 on. Between logits of -1 and 20, nearly all Entries stand
  /// for tiny logits that no token has, so a range that spans several powers of two is divided by logit
  /// instead.
  class Scale {
   public:
    XL_FN explicit Scale(Range<Entry> range)
        : division_{range}, high_(logitOf(range.high)), width_(high_ - logitOf(range.low)) {
      if (division_(range.low) == kBins - 1) ++division_.shift;
      if ((range.high - range.low) >> 56 == 0 || !(width_ > 0x1p-20F && width_ < 0x1p12F)) width_ = 0;
    }
    XL_FN bool isByLogit() const { return width_ > 0; }

    /// The bin of an Entry in the range.
    XL_FN u32 binOf(Entry entry) const {
      if (!isByLogit()) return division_(entry) + 1;
      return static_cast<u32>((high_ - logitOf(entry)) * ((kBins - 2) * reciprocal(width_))) + 1;
    }
    /// The part of the range that a bin has. A division by logit rounds, so its parts overlap a little.
    XL_FN Range<Entry> rangeOf(u32 bin) const {
      if (!isByLogit()) return division_.rangeOf(bin - 1);
      const auto logitAt = [&](f32 bins) { return high_ - bins * (width_ * (1.0F / (kBins - 2))); };
      const auto end = static_cast<f32>(bin);
      return {greater(entryOf(logitAt(end + 0x1p-6F), ~u32{0}), division_.range.low),
              lesser(entryOf(logitAt(end - 1 - 0x1p-6F), 0), division_.range.high)};
    }

   private:
    Division division_;
    f32 high_;
    f32 width_;
  };

  /// Empties the bins. A barrier must follow.
  XL_FN void clear() {
    XL_UNROLL
    for (u32 i = 0; i < kOwnBins; ++i) bins_[threadInBlock() * kOwnBins + i] = {};
  }

  XL_FN void set(u32 bin, u64 amount) { bins_[bin] = bitCast<Bin>(amount); }
  XL_FN void add(u32 bin, u64 amount) {
    const auto rest = static_cast<u32>((addTo(bins_[bin].low, static_cast<u32>(amount)) + amount) >> 32);
    if (rest != 0) addTo(bins_[bin].high, rest);
  }

  XL_FN void addOne(u32 bin) { addTo(bins_[bin].low, 1); }

  /// Computes the running totals, and empties the bins. If `isShared`, all of the cluster's blocks make this
  /// call, and each gets the totals of all their bins.
  XL_OUT_OF_LINE void accumulate(bool isShared) {
    isShared &= Tile::kBlocks > 1;
    isShared ? syncRow<Tile>() : syncBlock();
    u64 own[kOwnBins];
    u64 total = 0;
    XL_UNROLL
    for (u32 i = 0; i < kOwnBins; ++i) {
      Bin& bin = bins_[threadInBlock() * kOwnBins + i];
      own[i] = total += isShared ? sumOverCluster(bin) : bin.amount();
    }
    const u64 earlier = scanBlock<Block>(total, warpTotals_).earlier;
    if (isShared) awaitReaders<Tile>();
    clear();
    XL_UNROLL
    for (u32 i = 0; i < kOwnBins; ++i) totals_[threadInBlock() * kOwnBins + i] = earlier + own[i];
    syncBlock();
  }

  /// The total of the bins up to and including `bin`.
  XL_FN u64 through(u32 bin) const { return totals_[lesser(bin, kBins - 1)]; }

  /// The first bin whose running total reaches `limit`, or `kBins` if none does. A warp's lanes first look at
  /// the ends of equal runs of bins, and then at the bins of one run.
  XL_OUT_OF_LINE u32 firstReaching(u64 limit) const {
    constexpr u32 kRun = kBins / kLanes;
    const u32 lane = threadInBlock() % kLanes;
    const auto countShort = [&](u32 bin) {
      return maxOfLanes<Block, Block::kLaneSteps>(through(bin) < limit ? bin + 1 : 0);
    };
    const u32 first = countShort(lane * kRun + kRun - 1);
    return lesser(greater(first, countShort(first + lane % kRun)), kBins);
  }

 private:
  static constexpr u32 kOwnBins = kBins / Block::kThreads;
  static constexpr u32 kLanes = 1 << Block::kLaneSteps;

  /// A 64-bit counter in two halves with a carry, since a GPU's atomic addition in shared memory has 32 bits.
  struct alignas(8) Bin {
    u32 low;
    u32 high;

    /// A `bitCast` would read another block's bin one byte at a time.
    XL_FN u64 amount() const { return u64{high} << 32 | low; }
  };

  XL_FN static u64 sumOverCluster(Bin& bin) {
    u64 amounts[Tile::kBlocks];
    XL_UNROLL
    for (int block = 0; block < Tile::kBlocks; ++block) amounts[block] = inPeer<Tile>(bin, block).amount();
    endLoads();
    return foldPairwise<Tile::kBlocks>(amounts, [](u64 a, u64 b) { return a + b; });
  }

  alignas(16) Bin bins_[kBins];
  alignas(16) u64 totals_[kBins];
  ReduceScratch<Block, u64> warpTotals_;
};

}  // namespace xl::sampling
