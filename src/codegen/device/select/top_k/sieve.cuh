// What the two forms of the sieve strategy share: the samples that give a bound a little below the k-th
// Entry, and the read that lists every Entry that reaches the bound. top_k_sieve.cuh has a worked example.
#pragma once

#include "../../tile/scan.cuh"
#include "../team.cuh"
#include "bound_filter.cuh"
#include "samples.cuh"

namespace xl {

/// If k is a small part of a row, many samples are needed but only the best few matter. The samples therefore
/// come in sets, and only each set's greatest is kept. The n-th best of these maxima is no greater than the
/// n-th best sample, so a bound that is taken from them errs on the low side, which only lengthens the list.
template <class Spec>
class SampleSets {
  using Entry = typename Spec::Entry;
  static constexpr u32 kSets = Spec::kSampleSets;

 public:
  XL_FN SampleSets(const Arguments& arguments, i64 row)
      : size_(sizeFor(lengthOf<Spec>(arguments, row))), samples_(arguments, row, kSets * size_) {}

  XL_FN u32 count() const { return lesser(kSets, samples_.count()); }
  /// Returns the rank, among the sets' maxima, of a bound that k Entries are almost sure to reach. A rank
  /// above `count()` means that no sample is low enough.
  XL_FN u32 safeRank(u32 k) const { return static_cast<u32>(samples_.rankOf(k, Spec::kMargin)) + 1; }

  /// The threads of a row of `Tile` load the samples, and call `put(set, greatest)` for each set. A cluster's
  /// blocks take the sets in turn, because each block can have only so many loads in flight.
  template <class Tile, class Put>
  XL_FN void take(Put put) const {
    constexpr u32 kStep = Tile::kThreadsPerRow;
    constexpr u32 kInBlock = kStep >> Tile::kBlockSteps;
    const u32 thread = Tile::indexInRow(threadInTile<Tile>());
    constexpr int kOwn = lesser<u32>((kSets + kStep - 1) / kStep, kInFlight);
    constexpr int kMembersAtOnce = kInFlight / kOwn;
    XL_NO_UNROLL
    for (u32 first = thread % kInBlock << Tile::kBlockSteps | thread / kInBlock; first < kSets;
         first += kOwn * kStep) {
      Entry best[kOwn] = {};
      XL_UNROLL_BY(kMembersAtOnce)
      for (u32 member = 0; member < size_; ++member) {
        XL_UNROLL
        for (int i = 0; i < kOwn; ++i)
          best[i] = greater(best[i], samples_[member * kSets + first + i * kStep]);
      }
      XL_UNROLL
      for (int i = 0; i < kOwn; ++i) put(first + i * kStep, best[i]);
    }
  }

 private:
  static constexpr int kInFlight = 8;

  /// Returns the samples in each set. A shorter row keeps the same number of samples per column, so that its
  /// bound is as tight.
  XL_FN static u32 sizeFor(i64 length) {
    return static_cast<u32>((Spec::kSamplesPerSet * length + Spec::kCols - 1) / Spec::kCols);
  }

  const u32 size_;
  const Samples<Spec> samples_;
};

/// A list of raw Entries (see `Order::rawEntryOf`) for each of a tile's rows. An instance lives in shared
/// memory.
template <class Spec>
struct SieveLists {
  /// The odd length puts the same place of neighbouring lists in different banks.
  alignas(16) typename Spec::Entry entries[Spec::Tile::kRows][Spec::kListCapacity + 1];
  /// How many Entries passed. If that is more than the capacity, the list is incomplete and must not be used.
  u32 counts[Spec::Tile::kRows];
};

/// Divides a tile's rows among the block's teams, and calls `visit(rowInTile, row)` for this team's rows.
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

/// Writes a tile's results with the layout in which it was read, so that down an outer axis the stores
/// coalesce. `sorted` has the results of this thread's row, and `kBlocks` consecutive blocks share the
/// places.
template <u32 kBlocks, class Spec>
XL_FN void writeAcrossRows(const TileView<Spec>& view, const typename Spec::Entry* sorted) {
  if (!view.hasRow(0) || !view.owns()) return;
  constexpr u32 kThreadsPerRow = Spec::Tile::kThreadsPerRow;
  const u32 k = Spec::k(view.arguments);
  XL_UNROLL_BY(4)
  for (u32 place = blockInGrid() % kBlocks * kThreadsPerRow + Spec::Tile::indexInRow(view.thread); place < k;
       place += kBlocks * kThreadsPerRow)
    TopKIo<Spec>::write(view.arguments, view.row(0), place,
                        place < static_cast<u32>(view.length[0]) ? sorted[place] : 0);
}

/// Reads a tile and lists the Entries that pass a bound. Each thread must have one row.
template <class Spec>
class Sieve {
  using Tile = typename Spec::Tile;
  using Entry = typename Spec::Entry;
  using Ranking = typename TopKIo<Spec>::Ranking;
  using View = TileView<Spec>;
  static constexpr int kWords = BoundFilter<Spec>::kWords;

 public:
  XL_FN Sieve(View& view, Entry bound) : view_(view), filter_(view, bound) {}

  /// Loads one pass, and appends the Entries that pass the filter to the row's list. Only the slots whose
  /// bits are set in `slots` take part, and that mask repeats every 32 slots.
  XL_FN void filterPass(int pass, SieveLists<Spec>& lists, u32 slots = ~0U) {
    view_.moveTo(pass);
    Fragment<Spec, typename Spec::Input> input;
    input.load(view_, Ranking::worst());
    u32 passing[kWords];
    u32 count = 0;
    XL_UNROLL
    for (int word = 0; word < kWords; ++word) {
      passing[word] = filter_.passing(input, word) & (view_.owns() && view_.hasRow(0) ? slots : 0);
      count += countOnes(passing[word]);
    }

    const u32 place = reserve(lists.counts[view_.rowInTile(0)], count);
    if (place + count > Spec::kListCapacity) return;
    Appender<Entry> list(lists.entries[view_.rowInTile(0)] + place);
    // Without `makeOpaque`, the compiler keeps each slot's column in a register from pass to pass.
    auto first = static_cast<u32>(view_.col(0, 0));
    makeOpaque(first, bitCast<f32>(place));
    // This kernel is bound by instructions and shared memory. On an H200, a predicated store for every slot
    // is quicker than a loop over the slots that pass.
    XL_UNROLL
    for (int s = 0; s < View::kSlots; ++s) {
      list.appendIf(passing[BoundFilter<Spec>::wordOf(s)] & BoundFilter<Spec>::bitOf(s),
                    Ranking::rawEntryOf(input.element(0, s), first + static_cast<u32>(view_.distance(0, s))));
    }
  }

  /// Returns whether all of the tile's rows end before this pass.
  XL_FN bool endsBefore(int pass) {
    view_.moveTo(pass);
    const auto end = Tile::kRows == 1 ? view_.length[0] : view_.cols();
    return (Spec::kEndsAtLength || Spec::kAnyLength) && pass > 0 && view_.origin >= end;
  }

 private:
  /// Reserves `count` places in a list and returns the first. One lane does the atomic for all of a row's
  /// lanes in the warp.
  XL_FN static u32 reserve(u32& counter, u32 count) {
    const Prefix<u32> prefix = scanLanes<Tile>(count);
    const int lane = Tile::indexInRow(threadInBlock()) & ((1 << Tile::kLaneSteps) - 1);
    const u32 first = lane == 0 && prefix.total > 0 ? addTo(counter, prefix.total) : 0;
    return shuffle(first, Tile::step(lane)) + prefix.earlier;
  }

  View& view_;
  const BoundFilter<Spec> filter_;
};

}  // namespace xl
