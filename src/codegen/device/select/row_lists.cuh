// The best Entries of each of a tile's rows: a list in each thread's registers, and then one in shared
// memory.
#pragma once

#include "../tile/all_reduce.cuh"
#include "best_list.cuh"

namespace xl {

template <class Spec>
class RowLists {
  using Tile = typename Spec::Tile;
  using Entry = typename Spec::Entry;
  using Item = If<Spec::kRanksDoubles, f64, Entry>;
  using List = BestList<Item, Spec::kK, Spec::kRunBits>;

 public:
  struct Shared {
    /// One for each warp of a row. An odd length puts the same place of each row's in another bank.
    Item parts[1 << Tile::kWarpSteps][Tile::kRows][Spec::kK | 1];
  };

  XL_FN static Entry entryAt(const Shared& shared, int rowInTile, int place) {
    if constexpr (Spec::kRanksDoubles) return asEntry(shared.parts[0][rowInTile][place]);
    return shared.parts[0][rowInTile][place];
  }

  /// As BestList's, for a row slot.
  template <int kCount, class EntryOf>
  XL_FN void take(int r, EntryOf entry, bool isEmpty) {
    const auto item = [&](int i) -> Item {
      if constexpr (Spec::kRanksDoubles) return asDouble(entry(i));
      return entry(i);
    };
    lists_[r].template take<kCount>(item, isEmpty);
  }

  /// Takes in `entry(r, i)` for each i below `kAll`, which a row's threads share out.
  template <int kAll, class EntryOf>
  XL_FN void shareOut(EntryOf entry) {
    constexpr int kOwn = (kAll + Tile::kThreadsPerRow - 1) / Tile::kThreadsPerRow;
    constexpr int kAtOnce = lesser(kOwn, 32);
    const u32 rank = Tile::indexInRow(threadInBlock());
    XL_NO_UNROLL
    for (int first = 0; first < kOwn; first += kAtOnce) {
      XL_UNROLL
      for (int r = 0; r < Tile::kRowSlots; ++r)
        take<kAtOnce>(
            r, [&](int s) { return entry(r, (first + s) * Tile::kThreadsPerRow + rank); }, kOwn == kAtOnce);
    }
  }

  /// For the whole block. Only a row's own threads may read its list before the next barrier.
  XL_FN void combine(Shared& shared) {
    const int thread = threadInBlock();
    const int part = Tile::indexInRow(thread) >> Tile::kLaneSteps;
    const bool posts = Tile::copy(thread) == 0 && Tile::indexInRow(thread) % (1 << Tile::kLaneSteps) == 0;
    const auto forEachList = [&](int ofPart, auto visit) {
      XL_UNROLL
      for (int r = 0; r < Tile::kRowSlots; ++r)
        visit(lists_[r], shared.parts[ofPart][Tile::row(thread, r * Tile::kColSlots)]);
    };
    const auto post = [&](const List& list, Item* to) {
      XL_UNROLL
      for (int i = 0; i < Spec::kK; ++i) to[i] = list.entries[i];
    };
    XL_UNROLL
    for (List& list : lists_) list = combineLanes(list);
    // A merge is long, so warps halve their number, where a reduction's would each combine all the parts.
    XL_NO_UNROLL
    for (int half = (1 << Tile::kWarpSteps) / 2; half > 0; half /= 2) {
      if (posts && part >= half && part < 2 * half) forEachList(part, post);
      syncBlock();
      if (part < half)
        forEachList(part + half, [](List& list, const Item* theirs) { list.merge(theirs, Spec::kK); });
    }
    if (posts && part == 0) forEachList(0, post);
    Tile::kWarpSteps > 0 ? syncBlock() : syncWarp();
  }

 private:
  /// Where one instruction gives a warp's maximum, drawing the best one by one is quicker than five merges.
  XL_FN static List combineLanes(List own) {
    if constexpr (Tile::kLaneSteps == kWarpMaxSteps && !Spec::kRanksDoubles) {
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
