// The network strategy's reduction: each thread keeps a sorted list of its best k Entries for each of its
// rows, and `combine` merges the lists of a row's threads into one list in shared memory.
#pragma once

#include "../../tile/all_reduce.cuh"
#include "../best_list.cuh"

namespace xl {

template <class Spec>
class RowLists {
  using Tile = typename Spec::Tile;
  using Entry = typename Spec::Entry;
  using Item = If<Spec::kSortsAsDoubles, f64, Entry>;
  using List = BestList<Item, Spec::kK, Spec::kRunBits>;

 public:
  struct Shared {
    /// One list for each warp of each row. The odd length puts the same place of neighbouring rows in
    /// different banks.
    Item parts[1 << Tile::kWarpSteps][Tile::kRows][Spec::kK | 1];
  };

  /// Returns one place of a row's list, after `combine`.
  XL_FN static Entry entryAt(const Shared& shared, int rowInTile, int place) {
    if constexpr (Spec::kSortsAsDoubles) return asEntry(shared.parts[0][rowInTile][place]);
    return shared.parts[0][rowInTile][place];
  }

  /// Calls `BestList::take` on the list of row slot `r`.
  template <int kCount, class EntryOf>
  XL_FN void take(int r, EntryOf entry, bool isEmpty) {
    const auto item = [&](int i) -> Item {
      if constexpr (Spec::kSortsAsDoubles) return asDouble(entry(i));
      return entry(i);
    };
    lists_[r].template take<kCount>(item, isEmpty);
  }

  /// Adds `entry(r, i)` for each i below `kAll`, dividing the i among the row's threads. `entry` is also
  /// called for a few i beyond the end, and must return 0 for them.
  template <int kAll, class EntryOf>
  XL_FN void takeDistributed(EntryOf entry) {
    constexpr int kOwn = (kAll + Tile::kThreadsPerRow - 1) / Tile::kThreadsPerRow;
    constexpr int kAtOnce = lesser(kOwn, 32);
    const u32 indexInRow = Tile::indexInRow(threadInBlock());
    XL_NO_UNROLL
    for (int first = 0; first < kOwn; first += kAtOnce) {
      XL_UNROLL
      for (int r = 0; r < Tile::kRowSlots; ++r)
        take<kAtOnce>(
            r, [&](int s) { return entry(r, (first + s) * Tile::kThreadsPerRow + indexInRow); },
            kOwn == kAtOnce);
    }
  }

  /// The whole block must call this. Until the next barrier, only a row's own threads may read its list.
  XL_FN void combine(Shared& shared) {
    const int thread = threadInBlock();
    const int part = Tile::indexInRow(thread) >> Tile::kLaneSteps;
    const bool stores = Tile::copy(thread) == 0 && Tile::indexInRow(thread) % (1 << Tile::kLaneSteps) == 0;
    const auto forEachList = [&](int ofPart, auto visit) {
      XL_UNROLL
      for (int r = 0; r < Tile::kRowSlots; ++r)
        visit(lists_[r], shared.parts[ofPart][Tile::row(thread, r * Tile::kColSlots)]);
    };
    const auto store = [&](const List& list, Item* to) {
      XL_UNROLL
      for (int i = 0; i < Spec::kK; ++i) to[i] = list.entries[i];
    };
    XL_UNROLL
    for (List& list : lists_) list = combineLanes(list);
    // The warps merge in a tree. A merge is long, so it would be slower for each warp to merge all the parts,
    // as warps do in an ordinary reduction.
    XL_NO_UNROLL
    for (int half = (1 << Tile::kWarpSteps) / 2; half > 0; half /= 2) {
      if (stores && part >= half && part < 2 * half) forEachList(part, store);
      syncBlock();
      if (part < half)
        forEachList(part + half, [](List& list, const Item* theirs) { list.merge(theirs, Spec::kK); });
    }
    if (stores && part == 0) forEachList(0, store);
    Tile::kWarpSteps > 0 ? syncBlock() : syncWarp();
  }

 private:
  /// Merges the lists of a row's lanes. Where one instruction gives a warp's maximum, taking the best Entry k
  /// times is quicker than five merges.
  XL_FN static List combineLanes(List own) {
    if constexpr (Tile::kLaneSteps == kWarpMaxSteps && !Spec::kSortsAsDoubles) {
      List best;
      XL_UNROLL
      for (int place = 0; place < Spec::kK; ++place) {
        best.entries[place] = maxOfLanes<Tile, kWarpMaxSteps>(own.entries[0]);
        const bool isDrawn = own.entries[0] == best.entries[place];
        XL_UNROLL
        for (int i = 1; i < Spec::kK - place; ++i)
          own.entries[i - 1] = isDrawn ? own.entries[i] : own.entries[i - 1];
      }
      return best;
    } else {
      return reduceLanes<Tile>(own, [](const List& a, const List& b) { return List::merged(a, b); });
    }
  }

  List lists_[Tile::kRowSlots] = {};
};

}  // namespace xl
