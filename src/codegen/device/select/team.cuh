// The two contracts on which the selection and sorting code is built: teams and sources.
//
// A team is the set of threads that work on one list in shared memory: either a whole block, or each of its
// warps by itself. A `Team` template parameter is a Tile (see tile/contracts.cuh) with one row for each team,
// whose threads are consecutive. Unless a function says otherwise, all threads of a team must call it
// together.
//
// A source supplies Entries (see order.cuh) without storing them. It is a callable `source(visit)` that calls
// `visit(entries)` on successive arrays of this thread's share, in which 0 means "no Entry". It passes arrays
// so that several loads are in flight at once. An algorithm may run a source several times, and must get the
// same Entries each time.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

template <class Team>
constexpr int kTeamSize = Team::kThreads / Team::kRows;

template <class Team>
XL_FN u32 indexInTeam() {
  return Team::kRows == 1 ? threadInBlock() : threadInBlock() & (kTeamSize<Team> - 1);
}

template <class Team>
XL_FN void syncTeam() {
  Team::kRows == 1 ? syncBlock() : syncWarp();
}

/// Returns whether any lane of this warp has one of `count` items, in a loop iteration in which this thread
/// would take item `own`. A source uses this as its loop condition, so that its lanes leave the loop
/// together. If they leave apart a loop that has atomics on shared memory, CUDA 13.0 does not always
/// reconverge them, and the next barrier or shuffle fails.
XL_FN bool warpHasItem(u32 own, u32 count) { return own - threadInBlock() % kLeastLanes < count; }

/// Returns the source of `entry(0)` to `entry(count - 1)`, in arrays of `kBatch`. With `kInStep`, every
/// thread of the team gets the same number of arrays, so that `visit` may contain a barrier.
template <class Team, int kBatch, bool kInStep = false, class EntryOf>
XL_FN auto sourceOf(u32 count, EntryOf entry) {
  return [=](auto visit) {
    constexpr int kStep = kTeamSize<Team>;
    XL_NO_UNROLL
    for (u32 first = indexInTeam<Team>();
         kInStep ? first - indexInTeam<Team>() < count : warpHasItem(first, count); first += kBatch * kStep) {
      decltype(entry(0)) entries[kBatch];
      XL_UNROLL
      for (int i = 0; i < kBatch; ++i) entries[i] = entry(lesser(first + i * kStep, count - 1));
      XL_UNROLL
      for (int i = 0; i < kBatch; ++i) entries[i] = first + i * kStep < count ? entries[i] : 0;
      visit(entries);
    }
  };
}

/// Counts the Entries that reach the bound. To "reach" a bound is to be greater than or equal to it.
template <class Entry, int kCount>
XL_FN u32 countReaching(const Entry (&entries)[kCount], Entry bound) {
  u32 count = 0;
  XL_UNROLL
  for (const Entry entry : entries) count += entry >= bound ? 1 : 0;
  return count;
}

}  // namespace xl
