// A thread's share of a list, in its registers, while a team deals the list into bins.
#pragma once

#include "histogram.cuh"

namespace xl {

/// For a list of 1 to `kMost` Entries, which is under 2^16.
template <class Team, class Entry, int kMost>
class Hand {
  static constexpr int kPairs = (kMost + 2 * kTeamSize<Team> - 1) / (2 * kTeamSize<Team>);
  /// More would not fit the registers anyway, and take long to compile.
  static constexpr int kUnroll = kPairs <= 12 ? kPairs : 1;

 public:
  XL_FN Hand(const Entry* list, u32 count) : count_(count) {
    XL_UNROLL_BY(2 * kUnroll)
    for (int i = 0; i < 2 * kPairs; ++i) entries_[i] = list[lesser(placeOf(i), count - 1)];
  }

  XL_FN Range<Entry> range() {
    auto seen = Range<Entry>::none();
    forEach([&](int i) { seen = {lesser(seen.low, entries_[i]), greater(seen.high, entries_[i])}; });
    return seen;
  }

  /// Counts each in its bin, which also gives it a place there.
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

  /// Calls `put(bin, place, entry)`, with the places counted on from each bin's start.
  template <class Starts, class Put>
  XL_FN void scatter(Starts& starts, Put put) {
    forEach([&](int i) {
      const u32 bin = targets_[i] >> 16;
      const u32 start = starts[bin];
      if (placeOf(i) < count_) put(bin, start + (targets_[i] & 0xffff), entries_[i]);
    });
  }

  /// Once each bin holds its start. `to` may be the list itself.
  template <class Bins>
  XL_FN void deal(Bins& bins, Entry* to) {
    scatter(bins, [&](u32 /*bin*/, u32 place, Entry entry) { to[place] = entry; });
    syncTeam<Team>();
  }

 private:
  XL_FN static u32 placeOf(int i) { return rankIn<Team>() + i * kTeamSize<Team>; }

  /// In pairs, so that their accesses overlap. Those beyond the list repeat its last.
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
  u32 targets_[2 * kPairs];  // A bin, above a place in it.
};

}  // namespace xl
