// A block lays integer weights end to end, and finds the one that covers a point.
#pragma once

#include "../tile/scan.cuh"
#include "philox.cuh"

namespace xl {

/// An item, and the weight of those before it and of those through it.
struct Covering {
  u32 item;
  u64 before;
  u64 through;
};

/// Lives in shared memory.
template <class Block>
struct CumulativeScratch {
  ReduceScratch<Block, u64> warpTotals;
  Covering found;
};

/// Of `weightOf(0)` to `weightOf(count - 1)`, where `count` is at most `kMost`. All of a block's threads take
/// part in each call.
template <class Block, u32 kMost, class WeightOf>
class Cumulative {
  static constexpr u32 kShare = (kMost + Block::kThreads - 1) / Block::kThreads;
  static constexpr int kUnroll = kShare <= 8 ? kShare : 4;

 public:
  XL_FN Cumulative(CumulativeScratch<Block>& scratch, u32 count, WeightOf weightOf)
      : scratch_(scratch), count_(count), weightOf_(weightOf) {
    forOwnItems([&](u32 /*item*/, u64 weight) { own_ += weight; });
    syncBlock();
    prefix_ = scanBlock<Block>(own_, scratch.warpTotals);
  }

  XL_FN u64 total() const { return prefix_.total; }

  /// `point` must be less than the total, so the item that covers it has some weight.
  XL_FN Covering find(u64 point) const {
    syncBlock();
    if (u64 before = prefix_.earlier; point - before < own_) {
      forOwnItems([&](u32 item, u64 weight) {
        if (point - before < weight) scratch_.found = {item, before, before + weight};
        before += weight;
      });
    }
    syncBlock();
    return scratch_.found;
  }

  XL_FN u32 draw(u64 bits) const { return find(uniformBelow(total(), bits)).item; }

 private:
  template <class Visit>
  XL_FN void forOwnItems(Visit visit) const {
    const u32 first = threadInBlock() * kShare;
    if (first >= count_) return;
    XL_UNROLL_BY(kUnroll)
    for (u32 i = 0; i < kShare; ++i) {
      const u64 weight = weightOf_(lesser(first + i, count_ - 1));  // Either way, which spares a branch.
      visit(first + i, first + i < count_ ? weight : 0);
    }
  }

  CumulativeScratch<Block>& scratch_;
  u32 count_;
  WeightOf weightOf_;
  u64 own_ = 0;
  Prefix<u64> prefix_;
};

template <u32 kMost, class Block, class WeightOf>
XL_FN Cumulative<Block, kMost, WeightOf> accumulate(CumulativeScratch<Block>& scratch, u32 count,
                                                    WeightOf weightOf) {
  return {scratch, count, weightOf};
}

}  // namespace xl
