// Sums and searches over a few thousand items. A crew of a block's first warps does the work, since more of
// them would only repeat its instructions. All of the block's threads make each call, and get the result.
#pragma once

#include "../tile/scan.cuh"
#include "philox.cuh"

namespace xl {

template <class Crew>
XL_FN bool isInCrew() {
  return threadInBlock() < Crew::kThreads;
}

/// Of this thread's warp, which need not be the crew's.
template <class Crew>
XL_FN bool inAnyLane(bool holds) {
  return maxOfLanes<Crew, Crew::kLaneSteps>(u32{holds}) != 0;
}

/// Calls `visit(i, item)` for this thread's i-th of `kCount` items, which are a multiple of the crew.
template <class Crew, u32 kCount>
struct Share {
  static_assert(kCount % Crew::kThreads == 0);
  static constexpr u32 kItems = kCount / Crew::kThreads;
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
template <u32 kCount, class Crew, class State, class Value, class Combine>
XL_FN State reduceInCrew(ReduceScratch<Crew, State>& scratch, Value value, State state, Combine combine) {
  if (isInCrew<Crew>()) {
    Share<Crew, kCount>::forEach([&](u32 /*i*/, u32 item) { state = combine(state, value(item)); });
    state = reduceLanes<Crew>(state, combine);
    scratch.post(0, state);
  }
  if constexpr (Crew::kWarpSteps == 0) return state;
  syncBlock();
  return foldSlots<1 << Crew::kWarpSteps>([&](int warp) { return scratch.ofWarp(warp, 0); }, combine);
}

/// An item, and the weight of those before it and of those through it.
struct Covering {
  u32 item;
  u64 before;
  u64 through;
};

/// Lives in shared memory.
template <class Crew>
struct CumulativeScratch {
  ReduceScratch<Crew, u64> warpTotals;
  Covering found;
};

/// Lays `weightOf(0)` to `weightOf(kCount - 1)` end to end, to find the one that covers a point.
template <class Crew, u32 kCount, class WeightOf>
class Cumulative {
  using Own = Share<Crew, kCount>;

 public:
  XL_FN Cumulative(CumulativeScratch<Crew>& scratch, WeightOf weightOf)
      : scratch_(scratch), weightOf_(weightOf) {
    syncBlock();
    if (isInCrew<Crew>()) {
      Own::forEach([&](u32 i, u32 item) { kept_[Own::kIsUnrolled ? i : 0] = own_ += weightOf(item); });
      prefix_ = scanLanes<Crew>(own_);
      scratch.warpTotals.post(0, prefix_.total);
    }
    if constexpr (Crew::kWarpSteps > 0) {
      syncBlock();
      prefix_.total = 0;
      XL_UNROLL
      for (int warp = 0; warp < 1 << Crew::kWarpSteps; ++warp) {
        const u64 total = scratch.warpTotals.ofWarp(warp, 0);
        prefix_.earlier += warp < threadInBlock() >> Crew::kLaneSteps ? total : 0;
        prefix_.total += total;
      }
    }
  }

  XL_FN u64 total() const { return prefix_.total; }

  /// `point` must be less than the total, so the item that covers it has some weight.
  XL_FN Covering find(u64 point) const {
    if (const u64 inOwn = point - prefix_.earlier; inOwn < own_) {
      Covering found{Own::first(), 0, own_};
      const auto pass = [&](u64 through) {
        if (through <= inOwn) found = {found.item + 1, through, found.through};
        if (through > inOwn) found.through = lesser(found.through, through);
      };
      if constexpr (Own::kIsUnrolled) {
        XL_UNROLL
        for (const u64 through : kept_) pass(through);
      } else {
        u64 through = 0;
        Own::forEach([&](u32 /*i*/, u32 item) { pass(through += weightOf_(item)); });
      }
      scratch_.found = {found.item, prefix_.earlier + found.before, prefix_.earlier + found.through};
    }
    syncBlock();
    const Covering found = scratch_.found;
    syncBlock();
    return found;
  }

  /// As `find`, for the item alone. It spares a barrier, and so must be the last search.
  XL_FN u32 itemAt(u64 point) const {
    if constexpr (!Own::kIsUnrolled) return find(point).item;
    if (const u64 inOwn = point - prefix_.earlier; inOwn < own_) {
      scratch_.found.item = Own::first() + foldSlots<Own::kIsUnrolled ? Own::kItems : 1>(
                                               [&](int i) { return u32{kept_[i] <= inOwn}; },
                                               [](u32 a, u32 b) { return a + b; });
    }
    syncBlock();
    return scratch_.found.item;
  }

  XL_FN u32 draw(u64 bits) const { return itemAt(uniformBelow(total(), bits)); }

 private:
  CumulativeScratch<Crew>& scratch_;
  WeightOf weightOf_;
  u64 own_ = 0;
  /// This thread's running sums, if they fit its registers.
  u64 kept_[Own::kIsUnrolled ? Own::kItems : 1] = {};
  Prefix<u64> prefix_{};
};

template <u32 kCount, class Crew, class WeightOf>
XL_FN Cumulative<Crew, kCount, WeightOf> accumulate(CumulativeScratch<Crew>& scratch, WeightOf weightOf) {
  return {scratch, weightOf};
}

}  // namespace xl
