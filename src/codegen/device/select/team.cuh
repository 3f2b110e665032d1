// The threads that work on one list in shared memory: a whole block, or each of its warps by itself.
//
// A Team is a Tile with one row for each such group of consecutive threads.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

template <class Team>
constexpr int kTeamSize = Team::kThreads / Team::kRows;

template <class Team>
XL_FN u32 rankIn() {
  return Team::kRows == 1 ? threadInBlock() : threadInBlock() & (kTeamSize<Team> - 1);
}

template <class Team>
XL_FN void syncTeam() {
  Team::kRows == 1 ? syncBlock() : syncWarp();
}

/// Whether this thread's warp has any of `count` items in a turn in which the thread would take item `own`.
/// A source's lanes must leave its loop together: after one that they leave apart, and that adds to shared
/// memory, CUDA 13.0 does not always bring them back together, and the next barrier or shuffle fails.
XL_FN bool warpHasItem(u32 own, u32 count) { return own - threadInBlock() % kLeastLanes < count; }

/// Entries come from a source: a function that calls its argument with arrays of this thread's share, in
/// which 0 is no Entry. An array lets loads overlap. A source may be asked several times.
///
/// This is that of `entry(0)` to `entry(count - 1)`. `kInStep` gives all the threads as many arrays.
template <class Team, int kBatch, bool kInStep = false, class EntryOf>
XL_FN auto sourceOf(u32 count, EntryOf entry) {
  return [=](auto visit) {
    constexpr int kStep = kTeamSize<Team>;
    XL_NO_UNROLL
    for (u32 first = rankIn<Team>(); kInStep ? first - rankIn<Team>() < count : warpHasItem(first, count);
         first += kBatch * kStep) {
      decltype(entry(0)) entries[kBatch];
      XL_UNROLL
      for (int i = 0; i < kBatch; ++i) entries[i] = entry(lesser(first + i * kStep, count - 1));
      XL_UNROLL
      for (int i = 0; i < kBatch; ++i) entries[i] = first + i * kStep < count ? entries[i] : 0;
      visit(entries);
    }
  };
}

template <class Entry, int kCount>
XL_FN u32 countReaching(const Entry (&entries)[kCount], Entry bound) {
  u32 count = 0;
  XL_UNROLL
  for (const Entry entry : entries) count += entry >= bound ? 1 : 0;
  return count;
}

}  // namespace xl
