// A thread's share of a list, held in registers while its team reorders the list by bin.
//
// This is the counting sort of a list into bins. `count` adds each Entry to a histogram, and the atomic's
// result is the Entry's offset in its bin. The caller then scans the histogram, and `scatter` puts each Entry
// at its bin's start plus that offset.
#pragma once

#include "histogram.cuh"

namespace xl {

/// The list has from 1 to `kMost` Entries, and `kMost` is under 2^16.
template <class Team, class Entry, int kMost>
class ThreadItems {
  static constexpr int kPairs = (kMost + 2 * kTeamSize<Team> - 1) / (2 * kTeamSize<Team>);
  /// More than 12 pairs would not fit in registers anyway, and unrolling them takes long to compile.
  static constexpr int kUnroll = kPairs <= 12 ? kPairs : 1;

 public:
  XL_FN ThreadItems(const Entry* list, u32 count) : count_(count) {
    XL_UNROLL_BY(2 * kUnroll)
    for (int i = 0; i < 2 * kPairs; ++i) entries_[i] = list[lesser(placeOf(i), count - 1)];
  }

  /// Returns the least and the greatest of this thread's Entries.
  XL_FN Range<Entry> range() {
    auto seen = Range<Entry>::none();
    forEach([&](int i) { seen = {lesser(seen.low, entries_[i]), greater(seen.high, entries_[i])}; });
    return seen;
  }

  /// Counts each Entry in bin `binOf(entry)`, and remembers the bin and the Entry's offset in it.
  template <class Bins, class BinOf>
  XL_FN void count(Bins& bins, BinOf binOf) {
    forEach([&](int i) {
      const u32 bin = binOf(entries_[i]);
      targets_[i] = bin << 16 | static_cast<u16>(bins.count(bin, placeOf(i) < count_));
    });
  }

  template <class Change>
  XL_FN void replace(Change change) {
    forEach([&](int i) { entries_[i] = change(entries_[i]); });
  }

  /// Calls `put(bin, place, entry)` for each Entry, where `place` is `starts[bin]` plus the Entry's offset.
  template <class Starts, class Put>
  XL_FN void scatter(Starts& starts, Put put) {
    forEach([&](int i) {
      const u32 bin = targets_[i] >> 16;
      const u32 start = starts[bin];
      if (placeOf(i) < count_) put(bin, start + (targets_[i] & 0xffff), entries_[i]);
    });
  }

  /// Writes the list to `to` in order of bin. Each bin must already hold its start. `to` may be the list
  /// itself, because the Entries are in registers.
  template <class Bins>
  XL_FN void scatterByBin(Bins& bins, Entry* to) {
    scatter(bins, [&](u32 /*bin*/, u32 place, Entry entry) { to[place] = entry; });
    syncTeam<Team>();
  }

 private:
  XL_FN static u32 placeOf(int i) { return indexInTeam<Team>() + i * kTeamSize<Team>; }

  /// Visits the items two at a time, so that their memory accesses overlap. An item beyond the end of the
  /// list is a copy of the list's last Entry.
  template <class Visit>
  XL_FN void forEach(Visit visit) {
    XL_UNROLL_BY(kUnroll)
    for (int pair = 0; pair < kPairs; ++pair) {
      if (!warpHasItem(placeOf(2 * pair), count_)) break;
      visit(2 * pair);
      visit(2 * pair + 1);
    }
  }

  const u32 count_;
  Entry entries_[2 * kPairs];
  /// Each Entry's bin is in the high 16 bits, and its offset in that bin is in the low 16.
  u32 targets_[2 * kPairs];
};

}  // namespace xl
