// One read lists all of a row's Entries that reach a bound, which samples put a little below the k-th.
#pragma once

#include "../tile/scan.cuh"
#include "samples.cuh"
#include "team.cuh"

namespace xl {

/// Where k is a small part of a row, many samples are needed and only the best matter. So they come in
/// groups, of which each gives its greatest. Those reach no higher than the samples of the same ranks.
template <class Spec>
class SampleGroups {
  using Entry = typename Spec::Entry;
  static constexpr u32 kGroups = Spec::kSampleGroups;

 public:
  XL_FN SampleGroups(const Arguments& arguments, i64 row)
      : size_(sizeFor(lengthOf<Spec>(arguments, row))), samples_(arguments, row, kGroups * size_) {}

  XL_FN u32 count() const { return lesser(kGroups, samples_.count()); }
  /// That of a bound which k Entries are all but sure to reach. Above `count()`, no bound is that sure.
  XL_FN u32 safeRank(u32 k) const { return static_cast<u32>(samples_.rankOf(k, Spec::kMargin)) + 1; }

  /// The threads of a `Tile`'s row call `put(group, greatest)` between them. The blocks of a cluster take the
  /// groups in turn, since each has only so many loads in flight.
  template <class Tile, class Put>
  XL_FN void take(Put put) const {
    constexpr u32 kStep = Tile::kRanks;
    constexpr u32 kInBlock = kStep >> Tile::kBlockSteps;
    const u32 rank = Tile::rank(threadInTile<Tile>());
    constexpr int kOwn = lesser<u32>((kGroups + kStep - 1) / kStep, kInFlight);
    constexpr int kMembersAtOnce = kInFlight / kOwn;
    XL_NO_UNROLL
    for (u32 first = rank % kInBlock << Tile::kBlockSteps | rank / kInBlock; first < kGroups;
         first += kOwn * kStep) {
      Entry best[kOwn] = {};
      XL_UNROLL_BY(kMembersAtOnce)
      for (u32 member = 0; member < size_; ++member) {
        XL_UNROLL
        for (int i = 0; i < kOwn; ++i)
          best[i] = greater(best[i], samples_[member * kGroups + first + i * kStep]);
      }
      XL_UNROLL
      for (int i = 0; i < kOwn; ++i) put(first + i * kStep, best[i]);
    }
  }

 private:
  static constexpr int kInFlight = 8;

  /// A shorter row has as many samples for each column, and so gets as close a bound.
  XL_FN static u32 sizeFor(i64 length) {
    return static_cast<u32>((Spec::kSampleGroupSize * length + Spec::kCols - 1) / Spec::kCols);
  }

  const u32 size_;
  const Samples<Spec> samples_;
};

/// A list for each of a tile's rows. Lives in shared memory.
template <class Spec>
struct SievedLists {
  /// An odd length puts the same place of each list in another bank.
  alignas(16) typename Spec::Entry entries[Spec::Tile::kRows][Spec::kSieved + 1];
  /// Of all that reached the bound. The list is whole unless that is more than it holds.
  u32 counts[Spec::Tile::kRows];
};

/// Calls `visit(rowInTile, row)` for the rows that fall to this thread's team.
template <class Spec, class Team, class Visit>
XL_FN void forEachRowOfTeam(const Window<Spec>& window, Visit visit) {
  constexpr int kRows = Spec::Tile::kRows;
  if constexpr (kRows == 1 && Team::kRows == 1) {
    visit(0, window.firstRow);
  } else {
    XL_NO_UNROLL
    for (int r = Team::row(threadInBlock(), 0); r < kRows; r += Team::kRows) {
      if (window.firstRow + r >= window.arguments.rows) break;
      visit(r, window.firstRow + r);
      syncTeam<Team>();
    }
  }
}

/// Writes the results of a tile's rows with the lanes along those, as they were for reading. `sorted` is this
/// thread's row's, and `kBlocks` consecutive blocks share the places.
template <u32 kBlocks, class Spec>
XL_FN void writeAcrossRows(const Window<Spec>& window, const typename Spec::Entry* sorted) {
  if (!window.hasRow(0) || !window.owns()) return;
  constexpr u32 kRanks = Spec::Tile::kRanks;
  const u32 k = Spec::k(window.arguments);
  XL_UNROLL_BY(4)
  for (u32 place = blockInGrid() % kBlocks * kRanks + Spec::Tile::rank(window.thread); place < k;
       place += kBlocks * kRanks)
    Winners<Spec>::write(window.arguments, window.row(0), place,
                         place < static_cast<u32>(window.length[0]) ? sorted[place] : 0);
}

/// Each thread has one row.
template <class Spec>
class Sieve {
  using Tile = typename Spec::Tile;
  using Entry = typename Spec::Entry;
  using Ranking = typename Winners<Spec>::Ranking;
  using Value = typename Ranking::Value;
  using Place = Window<Spec>;
  using Input = Fragment<Spec, typename Spec::Input>;
  static constexpr int kBodyWords = (Place::kBodySlots + 31) / 32;
  static constexpr int kWords = kBodyWords + (Place::kFringeSlots > 0 ? 1 : 0);

 public:
  XL_FN Sieve(Place& window, Entry bound)
      : window_(window),
        value_(Ranking::valueOf(bound)),
        lastTie_(static_cast<typename Place::Col>(lesser<i64>(Ranking::colOf(bound), window.cols()))),
        takesAll_(bound <= 1) {}

  /// Adds to the row's list those of a pass's Entries that pass, from the slots whose bits are in `slots`.
  /// They are all that reach the bound, and perhaps the next few.
  XL_FN void sift(int pass, SievedLists<Spec>& lists, u32 slots = ~0U) {
    window_.moveTo(pass);
    Input input;
    input.load(window_);
    u32 passing[kWords];
    u32 count = 0;
    XL_UNROLL
    for (int word = 0; word < kWords; ++word) {
      passing[word] = takesAll_ || value_ != value_
                          ? slotsWhere(word, [&](int s) { return passesNanOrNoBound(input(0, s), s); })
                          : slotsWhere(word, [&](int s) { return passes(input(0, s), s); });
      passing[word] &= window_.owns() && window_.hasRow(0) ? slots : 0;
      count += countOnes(passing[word]);
    }

    const u32 place = reserve(lists.counts[window_.rowInTile(0)], count);
    Entry* next = lists.entries[window_.rowInTile(0)] + lesser<u32>(place, Spec::kSieved);
    if (place + count > Spec::kSieved) return;
    XL_UNROLL
    for (int s = 0; s < Place::kSlots; ++s) {
      const int word = s < Place::kBodySlots ? s / 32 : kBodyWords;
      const Entry entry = Ranking::entryOf(Ranking::keyOf(input(0, s)), window_.col(0, s));
      if ((passing[word] >> (s - firstSlotOf(word)) & 1) != 0) *next++ = entry;
    }
  }

  /// Whether none of the tile's rows reaches into this pass or a later one.
  XL_FN bool endsBefore(int pass) {
    window_.moveTo(pass);
    const auto end = Tile::kRows == 1 ? window_.length[0] : window_.cols();
    return (Spec::kEndsAtLength || Spec::kBounded) && pass > 0 && window_.origin >= end;
  }

 private:
  XL_FN static int firstSlotOf(int word) { return word < kBodyWords ? 32 * word : Place::kBodySlots; }

  template <class Test>
  XL_FN u32 slotsWhere(int word, Test test) const {
    const int first = firstSlotOf(word);
    const int end = word < kBodyWords ? Place::kBodySlots : Place::kSlots;
    u32 bits = 0;
    XL_UNROLL
    for (int bit = 0; bit < 32; ++bit) {
      if (first + bit < end && (window_.holds(0, first + bit) & test(first + bit))) bits |= 1U << bit;
    }
    return bits;
  }

  /// A vector's ties pass together, which spares each a comparison of columns.
  XL_FN bool takesTies(int s) const {
    const int first = s < Place::kBodySlots ? s - s % Place::kVector : s;
    return window_.distance(0, first) <= lastTie_ - window_.col(0, 0);
  }
  XL_FN bool passes(Value value, int s) const {
    return (Spec::kLargest ? !(value < value_) : value <= value_) & (takesTies(s) | (value != value_));
  }
  XL_FN bool passesNanOrNoBound(Value value, int s) const {
    return takesAll_ | (value != value ? takesTies(s) : !Spec::kLargest);
  }

  /// One of the row's lanes adds for all of them.
  XL_FN static u32 reserve(u32& counter, u32 count) {
    const Prefix<u32> prefix = scanLanes<Tile>(count);
    const int lane = Tile::rank(threadInBlock()) & ((1 << Tile::kLaneSteps) - 1);
    const u32 first = lane == 0 && prefix.total > 0 ? addTo(counter, prefix.total) : 0;
    return shuffle(first, Tile::step(lane)) + prefix.earlier;
  }

  Place& window_;
  const Value value_;
  const typename Place::Col lastTie_;
  const bool takesAll_;
};

}  // namespace xl
