// One read lists all of a row's Entries that reach a bound, which samples put a little below the k-th.
#pragma once

#include "../tile/scan.cuh"
#include "mesh.cuh"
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
    constexpr u32 kStep = Tile::kThreadsPerRow;
    constexpr u32 kInBlock = kStep >> Tile::kBlockSteps;
    const u32 rank = Tile::indexInRow(threadInTile<Tile>());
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

/// A list of drafts for each of a tile's rows. Lives in shared memory.
template <class Spec>
struct SievedLists {
  /// An odd length puts the same place of each list in another bank.
  alignas(16) typename Spec::Entry entries[Spec::Tile::kRows][Spec::kSieved + 1];
  /// Of all that reached the bound. The list is whole unless that is more than it holds.
  u32 counts[Spec::Tile::kRows];
};

/// Calls `visit(rowInTile, row)` for the rows that fall to this thread's team.
template <class Spec, class Team, class Visit>
XL_FN void forEachRowOfTeam(const TileView<Spec>& view, Visit visit) {
  constexpr int kRows = Spec::Tile::kRows;
  if constexpr (kRows == 1 && Team::kRows == 1) {
    visit(0, view.firstRow);
  } else {
    XL_NO_UNROLL
    for (int r = Team::row(threadInBlock(), 0); r < kRows; r += Team::kRows) {
      if (view.firstRow + r >= view.arguments.rows) break;
      visit(r, view.firstRow + r);
      syncTeam<Team>();
    }
  }
}

/// Writes the results of a tile's rows with the lanes along those, as they were for reading. `sorted` is this
/// thread's row's, and `kBlocks` consecutive blocks share the places.
template <u32 kBlocks, class Spec>
XL_FN void writeAcrossRows(const TileView<Spec>& view, const typename Spec::Entry* sorted) {
  if (!view.hasRow(0) || !view.owns()) return;
  constexpr u32 kThreadsPerRow = Spec::Tile::kThreadsPerRow;
  const u32 k = Spec::k(view.arguments);
  XL_UNROLL_BY(4)
  for (u32 place = blockInGrid() % kBlocks * kThreadsPerRow + Spec::Tile::indexInRow(view.thread); place < k;
       place += kBlocks * kThreadsPerRow)
    Winners<Spec>::write(view.arguments, view.row(0), place,
                         place < static_cast<u32>(view.length[0]) ? sorted[place] : 0);
}

/// Each thread has one row.
template <class Spec>
class Sieve {
  using Tile = typename Spec::Tile;
  using Entry = typename Spec::Entry;
  using Ranking = typename Winners<Spec>::Ranking;
  using Place = TileView<Spec>;
  static constexpr int kWords = Mesh<Spec>::kWords;

 public:
  XL_FN Sieve(Place& view, Entry bound) : view_(view), mesh_(view, bound) {}

  /// Adds to the row's list those of a pass's Entries that pass, from the slots whose bits are in `slots`.
  XL_FN void sift(int pass, SievedLists<Spec>& lists, u32 slots = ~0U) {
    view_.moveTo(pass);
    Fragment<Spec, typename Spec::Input> input;
    input.load(view_, Ranking::worst());
    u32 passing[kWords];
    u32 count = 0;
    XL_UNROLL
    for (int word = 0; word < kWords; ++word) {
      passing[word] = mesh_.passing(input, word) & (view_.owns() && view_.hasRow(0) ? slots : 0);
      count += countOnes(passing[word]);
    }

    const u32 place = reserve(lists.counts[view_.rowInTile(0)], count);
    if (place + count > Spec::kSieved) return;
    Appender<Entry> list(lists.entries[view_.rowInTile(0)] + place);
    // Or the compiler keeps a register for each slot's column from pass to pass.
    auto first = static_cast<u32>(view_.col(0, 0));
    makeOpaque(first, bitCast<f32>(place));
    XL_UNROLL
    for (int s = 0; s < Place::kSlots; ++s) {
      list.appendIf(passing[Mesh<Spec>::wordOf(s)] & Mesh<Spec>::bitOf(s),
                    Ranking::draftOf(input.element(0, s), first + static_cast<u32>(view_.distance(0, s))));
    }
  }

  /// Whether none of the tile's rows reaches into this pass or a later one.
  XL_FN bool endsBefore(int pass) {
    view_.moveTo(pass);
    const auto end = Tile::kRows == 1 ? view_.length[0] : view_.cols();
    return (Spec::kEndsAtLength || Spec::kAnyLength) && pass > 0 && view_.origin >= end;
  }

 private:
  /// One of the row's lanes adds for all of them.
  XL_FN static u32 reserve(u32& counter, u32 count) {
    const Prefix<u32> prefix = scanLanes<Tile>(count);
    const int lane = Tile::indexInRow(threadInBlock()) & ((1 << Tile::kLaneSteps) - 1);
    const u32 first = lane == 0 && prefix.total > 0 ? addTo(counter, prefix.total) : 0;
    return shuffle(first, Tile::step(lane)) + prefix.earlier;
  }

  Place& view_;
  const Mesh<Spec> mesh_;
};

}  // namespace xl
