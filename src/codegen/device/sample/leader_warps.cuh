// Sums and searches over a few thousand items, such as a row's chunk summaries. Only the block's first few
// warps, the leader warps, do this work: it is a chain of dependent instructions, which more than one warp
// for each of the multiprocessor's schedulers would only slow. All of the block's threads make each call, and
// all get the result.
//
// `Leaders` is a Tile of one row over the threads of those warps.
#pragma once

#include "../platform/philox.cuh"
#include "../tile/scan.cuh"

namespace xl {

template <class Leaders>
XL_FN bool isLeader() {
  return threadInBlock() < Leaders::kThreads;
}

/// Whether `holds` is true in any lane of this thread's warp, which need not be a leader warp.
template <class Leaders>
XL_FN bool inAnyLane(bool holds) {
  return maxOfLanes<Leaders, Leaders::kLaneSteps>(u32{holds}) != 0;
}

/// Gives each leader thread an equal run of `kCount` items. `forEach` calls `visit(i, item)` for the i-th
/// item of this thread's run.
template <class Leaders, u32 kCount>
struct LeaderItems {
  static_assert(kCount % Leaders::kThreads == 0);
  static constexpr u32 kItems = kCount / Leaders::kThreads;
  static constexpr bool kIsUnrolled = kItems <= 17;
  static constexpr int kUnroll = kIsUnrolled ? kItems : 4;

  XL_FN static u32 first() { return threadInBlock() * kItems; }

  template <class Visit>
  XL_FN static void forEach(Visit visit) {
    XL_UNROLL_BY(kUnroll)
    for (u32 i = 0; i < kItems; ++i) visit(i, first() + i);
  }
};

/// Combines `value(0)` to `value(kCount - 1)`. A barrier must come between two uses of `scratch`.
template <u32 kCount, class Leaders, class State, class Value, class Combine>
XL_FN State reduceInLeaders(ReduceScratch<Leaders, State>& scratch, Value value, State state,
                            Combine combine) {
  if (isLeader<Leaders>()) {
    LeaderItems<Leaders, kCount>::forEach([&](u32 /*i*/, u32 item) { state = combine(state, value(item)); });
    state = reduceLanes<Leaders>(state, combine);
    scratch.post(0, state);
  }
  if constexpr (Leaders::kWarpSteps == 0) return state;
  syncBlock();
  return foldSlots<1 << Leaders::kWarpSteps>([&](int warp) { return scratch.ofWarp(warp, 0); }, combine);
}

/// An item, and the weight of the items up to and including it.
struct Reached {
  u32 item;
  u64 total;
};

/// Lies in shared memory.
template <class Leaders>
struct CumulativeScratch {
  ReduceScratch<Leaders, u64> warpTotals;
  u32 found;
  Reached reached;
};

/// Lays `weightOf(0)` to `weightOf(kCount - 1)` end to end, to find the item that covers a point. With
/// weights of 12, 24 and 4, item 1 covers the points from 12 to 35, so a uniform point below 40 draws it 24
/// times in 40.
template <class Leaders, u32 kCount, class WeightOf>
class Cumulative {
  using Own = LeaderItems<Leaders, kCount>;

 public:
  XL_FN Cumulative(CumulativeScratch<Leaders>& scratch, WeightOf weightOf)
      : scratch_(scratch), weightOf_(weightOf) {
    syncBlock();
    if (isLeader<Leaders>()) {
      Own::forEach([&](u32 i, u32 item) { runningSums_[Own::kIsUnrolled ? i : 0] = own_ += weightOf(item); });
      prefix_ = scanLanes<Leaders>(own_);
      scratch.warpTotals.post(0, prefix_.total);
    }
    if constexpr (Leaders::kWarpSteps > 0) {
      syncBlock();
      prefix_.total = 0;
      XL_UNROLL
      for (int warp = 0; warp < 1 << Leaders::kWarpSteps; ++warp) {
        const u64 total = scratch.warpTotals.ofWarp(warp, 0);
        prefix_.earlier += warp < threadInBlock() >> Leaders::kLaneSteps ? total : 0;
        prefix_.total += total;
      }
    }
  }

  XL_FN u64 total() const { return prefix_.total; }

  /// The item with which the running total reaches `limit`, which must be from 1 to the total. This is only
  /// for a few hundred items, and only once for each object.
  XL_FN Reached reach(u64 limit) const {
    static_assert(Own::kIsUnrolled);
    if (const u64 inOwn = limit - 1 - prefix_.earlier; inOwn < own_) {
      Reached reached{Own::first(), own_};
      XL_UNROLL
      for (const u64 sum : runningSums_)
        reached = sum > inOwn ? Reached{reached.item, lesser(reached.total, sum)}
                              : Reached{reached.item + 1, reached.total};
      scratch_.reached = {reached.item, prefix_.earlier + reached.total};
    }
    syncBlock();
    return scratch_.reached;
  }

  /// Draws an item with 64 uniform bits, from those that cover the points below `end`. That must not be 0,
  /// and the item never has a weight of 0. No other draw from this object may follow.
  XL_FN u32 draw(u64 bits, u64 end) const {
    if (const u64 inOwn = uniformBelow(end, bits) - prefix_.earlier; inOwn < own_) {
      u32 found = Own::first();
      u64 sum = 0;
      Own::forEach([&](u32 i, u32 item) {
        sum = Own::kIsUnrolled ? runningSums_[Own::kIsUnrolled ? i : 0] : sum + weightOf_(item);
        found += sum <= inOwn ? 1 : 0;
      });
      scratch_.found = found;
    }
    syncBlock();
    return scratch_.found;
  }
  XL_FN u32 draw(u64 bits) const { return draw(bits, total()); }

 private:
  CumulativeScratch<Leaders>& scratch_;
  WeightOf weightOf_;
  u64 own_ = 0;
  /// This thread's running sums, if they fit its registers.
  u64 runningSums_[Own::kIsUnrolled ? Own::kItems : 1] = {};
  Prefix<u64> prefix_{};
};

template <u32 kCount, class Leaders, class WeightOf>
XL_FN Cumulative<Leaders, kCount, WeightOf> accumulate(CumulativeScratch<Leaders>& scratch,
                                                       WeightOf weightOf) {
  return {scratch, weightOf};
}

}  // namespace xl
