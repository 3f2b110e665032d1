// Top-k's main sweep for rows that are products. It lists the scores that may win, from which
// product_top_k.cuh then selects.
//
// Each row starts with the limit of its sample (product_sample.cuh). After a pass, a thread compares the best
// of its scores with the limit, which is nearly all that most passes cost. Where a group of 8 has a score
// that reaches the limit, the thread only copies the whole group to its warp's queue, since the other lanes
// are idle meanwhile. When the queue is full, each lane takes one group, and appends the scores that reach
// the limit to the slice's list for their row, as Entries (select/order.cuh).
//
// If the sample was a poor one, a list fills up, and the warp prunes it: radix selection finds a higher limit
// that k Entries still reach, and the rest are dropped. With k = 2, the scores [3, 9, 1, 8] prune to [9, 8].
// Later keys lose ties, so of the next pass [2, 8, 11, 7], only 11 is appended. A list always has room for a
// whole queue and a pass, so nothing is ever cut, and the result is exact for any data.
//
// Besides the members of ranked_tile.cuh, the Spec has:
//   kWarpBinBits       The size of a warp's histogram.
//   kCapacity          The most Entries that a list has.
//   kPruned, kKept     The most that it has after pruning, and at the end of its slice.
//   kSweepingBlocks    The blocks that take the tiles' slices in turn. Each has one set of lists.
#pragma once

#include "../select/select.cuh"
#include "ranked_tile.cuh"

namespace xl {

template <class Spec>
class ProductLists {
  using Tile = typename Spec::Tile;
  using Warp = typename Spec::WarpTile;
  using View = TileView<Spec>;
  using Ranked = RankedTile<Spec>;
  using AllowedSlots = typename Ranked::AllowedSlots;
  using Ranking = ListOrder<Spec>;
  static constexpr bool kGreatestWins = Spec::kScreens || Spec::kLargest;
  static constexpr int kLanes = Ranked::kLanes, kWarpRows = Ranked::kWarpRows;
  static constexpr int kGroup = 8, kGroups = Tile::kColSlots / kGroup;

  struct RowState {
    u32 count;
    f32 limit;  ///< The worst score that may still win. NaN lets every score pass.
    u32 length;
  };
  /// A warp's queue has a place for each lane. The scores lie in pairs, as they do in the accumulators.
  struct Queue {
    struct alignas(8) Pair {
      f32 scores[2];
    } pairs[kGroup / 2][kLanes];
    struct alignas(8) Group {
      u32 firstCol;
      /// The low 16 bits are the row in the tile. Each higher bit marks a key that is not allowed.
      u32 rowAndHidden;
    } groups[kLanes];
  };
  struct Shared : Ranked::Shared {
    RowState rows[Tile::kRows];
    union {
      Queue queue;
      Selector<Warp, u64, Spec::kWarpBinBits> selector;
    } warps[Warp::kRows];
  };

 public:
  XL_FN explicit ProductLists(const Arguments& arguments) : arguments_(arguments) {}

  XL_FN void run() {
    if (blockInGrid() >= Spec::kSweepingBlocks) return;
    XL_NO_UNROLL
    for (u64 part = blockInGrid();; part += Spec::kSweepingBlocks) {
      View view(arguments_,
                TilePosition{static_cast<i64>(part / Spec::kSlices), static_cast<u32>(part % Spec::kSlices)});
      if (view.firstRow >= arguments_.rows) return;
      scores_.start(view);
      startRows(view);
      const auto last = view.originOf(scores_.passesOf(view) - 1);
      scores_.template sweep<false>(view, [&] { takePass(view, view.origin == last); });
      writeKept(view);
    }
  }

 private:
  static constexpr u32 kNearlyFull = Spec::kCapacity - kLanes * kGroup - Tile::kCols;
  static constexpr int kAllGroups = Tile::kRowSlots * kGroups;

  XL_FN static bool mayReach(f32 score, f32 limit) {
    return kGreatestWins ? !(score < limit) : !(score > limit);
  }
  XL_FN static LaneSet<kLanes> earlierLanes() { return (LaneSet<kLanes>{1} << indexInTeam<Warp>()) - 1; }
  XL_FN static f32 worstNumber() { return kGreatestWins ? lowest<f32>() : highest<f32>(); }

  XL_FN auto& ofWarp() const { return shared_.warps[Warp::row(threadInBlock(), 0)]; }
  XL_FN u64* listOf(int rowInTile) const {
    constexpr i64 kUsedRows =
        Spec::kRowsPerBatch > 0 ? lesser<i64>(Spec::kRowsPerBatch, Tile::kRows) : Tile::kRows;
    const i64 row = blockInGrid() / Spec::kSlices * kUsedRows + rowInTile;
    return reinterpret_cast<u64*>(&ProductRow<Spec>::of(arguments_, arguments_.rows)) +
           (row * Spec::kSlices + blockInGrid() % Spec::kSlices) * Spec::kCapacity;
  }

  /// A row that does not exist has the best possible limit, so that it stays on the quick path.
  XL_FN void startRows(const View& view) {
    XL_UNROLL
    for (int r = 0; r < Tile::kRowSlots; ++r) {
      limits_[r] = view.hasRow(r) ? ProductRow<Spec>::of(arguments_, view.row(r)).limit : -worstNumber();
      if (Tile::indexInRow(view.thread) == 0)
        shared_.rows[view.rowInTile(r)] = {0, limits_[r], scores_.length(r)};
    }
    syncWarp();
  }

  /// Each branch here follows a vote, from which the compiler knows that the warp stays converged.
  XL_FN void takePass(const View& view, bool isLast) {
    const auto better = [](f32 a, f32 b) { return Ranking::better(a, b); };
    f32 best[Tile::kRowSlots][kGroups];
    AllowedSlots allowed[Tile::kRowSlots];
    bool reaches = isLast;
    XL_UNROLL
    for (int r = 0; r < Tile::kRowSlots; ++r) {
      // The limit is that of the allowed keys. If those are few, many of the others would reach it.
      allowed[r] = scores_.allowedSlots(view, r);
      const auto counted = [&](int s) {
        const f32 score = scores_(r, s);
        return allowed[r](s) ? score : worstNumber();
      };
      XL_UNROLL
      for (int g = 0; g < kGroups; ++g)
        best[r][g] = foldSlots<kGroup>([&](int i) { return counted(g * kGroup + i); }, better);
      reaches |= mayWin(view, r, foldPairwise<kGroups>(best[r], better));
    }
    if (!anyLane<kLanes>(reaches)) return;
    u32 wanted = 0;
    XL_UNROLL
    for (int number = 0; number < kAllGroups; ++number)
      wanted |= mayWin(view, number / kGroups, best[number / kGroups][number % kGroups]) ? 1U << number : 0;
    // Pruning waits for the end of the pass, when the accumulators' registers are free.
    bool mustPrune = isLast;
    XL_NO_UNROLL
    do {
      enqueue(view, wanted, allowed);
      if (!anyLane<kLanes>(wanted != 0 || mustPrune)) return;
      mustPrune |= emptyQueue();
    } while (anyLane<kLanes>(wanted != 0));
    if (mustPrune) pruneAbove(view, isLast ? Spec::kKept : kNearlyFull);
  }

  XL_FN bool mayWin(const View& view, int r, f32 score) const {
    const bool isOpen =
        !kPresent<typename Spec::Lengths> || static_cast<u32>(view.origin) < scores_.length(r);
    return isOpen & mayReach(score, limits_[r]);
  }

  /// Each lane copies its `wanted` groups one at a time, and clears their bits, until the queue has no room.
  XL_FN void enqueue(const View& view, u32& wanted, const AllowedSlots (&allowed)[Tile::kRowSlots]) {
    XL_NO_UNROLL
    do {
      const LaneSet<kLanes> wanting = ballot<kLanes>(wanted != 0);
      const u32 place = queued_ + countLanes(wanting & earlierLanes()), end = queued_ + countLanes(wanting);
      if (anyLane<kLanes>(end > kLanes)) return;
      if (wanted != 0) copyFirstGroup<0, kAllGroups>(view, wanted, allowed, place);
      queued_ = end;
      wanted &= wanted - 1;
    } while (anyLane<kLanes>(wanted != 0));
  }

  /// Finds the first wanted group by halving, since registers cannot be indexed at run time.
  template <int kFirst, int kCount>
  XL_FN void copyFirstGroup(const View& view, u32 wanted, const AllowedSlots (&allowed)[Tile::kRowSlots],
                            u32 place) const {
    if constexpr (kCount > 1) {
      constexpr int kMiddle = kFirst + kCount / 2;
      wanted % (1U << kMiddle) != 0 ? copyFirstGroup<kFirst, kCount / 2>(view, wanted, allowed, place)
                                    : copyFirstGroup<kMiddle, kCount / 2>(view, wanted, allowed, place);
    } else {
      constexpr int kRow = kFirst / kGroups, kSlot = kFirst % kGroups * kGroup;
      u32 hidden = 0;
      XL_UNROLL
      for (int i = 0; i < kGroup; ++i) hidden |= allowed[kRow](kSlot + i) ? 0 : 1U << i;
      Queue& queue = ofWarp().queue;
      queue.groups[place] = {static_cast<u32>(view.col(kRow, kSlot)), view.rowInTile(kRow) | hidden << 16};
      XL_UNROLL
      for (int i = 0; i < kGroup; i += 2)
        queue.pairs[i / 2][place] = {{scores_(kRow, kSlot + i), scores_(kRow, kSlot + i + 1)}};
      keepStoresInOrder();  // Otherwise the compiler merges the branches' stores, and selects each word.
    }
  }

  /// Each lane takes those of its group's scores that reach the limit one at a time, since it seldom has two.
  /// Returns whether a list is nearly full.
  XL_FN bool emptyQueue() {
    syncWarp();
    const Queue& queue = ofWarp().queue;
    const u32 lane = indexInTeam<Warp>();
    const bool hasGroup = lane < queued_;
    if (!anyLane<kLanes>(hasGroup)) return false;
    const auto scoreAt = [&](int i) { return queue.pairs[i / 2][lane].scores[i % 2]; };
    const auto [firstCol, rowAndHidden] = queue.groups[hasGroup ? lane : 0];
    RowState& row = shared_.rows[rowAndHidden & 0xffff];
    u64* const list = listOf(rowAndHidden & 0xffff);
    u32 marked = 0;
    XL_UNROLL
    for (int i = 0; i < kGroup; ++i) marked |= mayReach(scoreAt(i), row.limit) ? 1U << i : 0;
    XL_NO_UNROLL
    for (marked &= hasGroup ? ~rowAndHidden >> 16 : 0; anyLane<kLanes>(marked != 0); marked &= marked - 1) {
      const int slot = countOnes((marked - 1) & ~marked) % kGroup;
      const u32 col = firstCol + Tile::col(0, slot);
      if (marked != 0 && col < row.length)
        list[addTo(row.count, 1)] = Ranking::entryOf(Ranking::keyOf(scoreAt(slot)), col);
    }
    queued_ = 0;
    syncWarp();
    return anyLane<kLanes>(row.count > kNearlyFull);
  }

  /// Prunes each of the warp's lists that has over `most` Entries.
  XL_FN void pruneAbove(const View& view, u32 most) {
    syncWarp();
    const u32 lane = indexInTeam<Warp>();
    u64 due = ballot<kLanes>(lane < kWarpRows && shared_.rows[Ranked::firstWarpRow() + lane].count > most);
    XL_NO_UNROLL
    for (; due != 0; due &= due - 1) prune(view, Ranked::firstWarpRow() + bitWidth(due & -due) - 1);
    XL_UNROLL
    for (int r = 0; r < Tile::kRowSlots; ++r) limits_[r] = shared_.rows[view.rowInTile(r)].limit;
  }

  XL_FN void prune(const View& view, int rowInTile) {
    auto& selector = ofWarp().selector;
    u64* const list = listOf(rowInTile);
    u32 count = shared_.rows[rowInTile].count;
    const auto keepBest = [&] {
      const u64 bound = selector.raise(sourceOf<Warp, 4>(count, [&](u32 i) { return list[i]; }), Spec::kK,
                                       Spec::kPruned, 1);
      count = keepReaching(list, count, bound);
      return bound;
    };
    f32 limit;
    if constexpr (Spec::kScreens) {
      const Screen<Spec> screen(arguments_, view.firstRow + rowInTile, Ranked::queryTerm(rowInTile));
      const u64 bound = screen.template boundOfWinners<Warp>(selector, list, count);
      count = keepReaching(list, count, bound);
      if (count > Spec::kPruned) {  // Too many ranges overlap, so only exact results can tell the keys apart.
        screen.template makeExact<Warp>(list, count);
        keepBest();
        for (u32 i = indexInTeam<Warp>(); i < count; i += kLanes) list[i] = screen.boundOfExact(list[i]);
      }
      limit = Ranking::valueOf(bound);
    } else {
      limit = Ranking::valueAfter(keepBest());
    }
    if (indexInTeam<Warp>() == 0) {
      shared_.rows[rowInTile].count = count;
      shared_.rows[rowInTile].limit = limit;
    }
    syncWarp();
  }

  /// Moves the Entries that reach the bound to the front of the list, and returns their number.
  XL_FN static u32 keepReaching(u64* list, u32 count, u64 bound) {
    u32 kept = 0;
    sourceOf<Warp, 4, true>(count, [&](u32 i) { return list[i]; })([&](const auto& entries) {
      syncWarp();
      XL_UNROLL
      for (const u64 entry : entries) {
        const LaneSet<kLanes> keeping = ballot<kLanes>(entry >= bound);
        if (entry >= bound) list[kept + countLanes(keeping & earlierLanes())] = entry;
        kept += countLanes(keeping);
      }
    });
    syncWarp();
    return kept;
  }

  /// Appends each list to its row's Entries. The threads of a row each take a share of the list.
  XL_FN void writeKept(const View& view) const {
    XL_UNROLL
    for (int r = 0; r < Tile::kRowSlots; ++r) {
      const u32 count = shared_.rows[view.rowInTile(r)].count, own = Tile::indexInRow(view.thread);
      if (own >= count) continue;
      const u32 share = (count - own + Tile::kThreadsPerRow - 1) / Tile::kThreadsPerRow;
      ProductRow<Spec>& row = ProductRow<Spec>::of(arguments_, view.row(r));
      u64* __restrict__ const to = row.entries() + addInGrid(row.count, share);
      const u64* __restrict__ const from = listOf(view.rowInTile(r)) + own;
      XL_UNROLL_BY(8)
      for (u32 i = 0; i < share; ++i) to[i] = from[i * Tile::kThreadsPerRow];
    }
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kBuffersAt>();
  Ranked scores_;
  f32 limits_[Tile::kRowSlots];
  u32 queued_ = 0;
};

}  // namespace xl
