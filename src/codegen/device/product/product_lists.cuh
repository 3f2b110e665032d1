// Top-k's first kernel for rows that are products. It leaves a short list for each slice of each row, which
// holds the slice's best k and perhaps a few more. product_top_k.cuh then merges the lists.
//
// Each row has a bound, and a list of the Entries (select/order.cuh) that have reached it. After a pass, a
// thread compares the best of its scores with the bound, which is nearly all that most passes cost. Only
// scores that reach the bound are appended. From time to time the warp prunes a list: radix selection finds a
// higher bound that k Entries still reach, and the rest are dropped. With k = 2, the scores [3, 9, 1, 8]
// prune to [9, 8] and the bound 8. Of the next pass [2, 5, 11, 7], only 11 is appended.
//
// A list always has room for a whole pass, because it is pruned as soon as it has not. So nothing is ever
// cut, and the result is exact for any data. The order of the passes only decides the time. They are
// scattered over the keys, so that even sorted keys seldom beat the bound: each fourfold increase in the keys
// seen brings about 3k new Entries. All warps also prune after 1, 4, 16 and so on passes, so that they stall
// together.
//
// Besides the members of product_spec.cuh and top_k_spec.cuh, the Spec has:
//   WarpTile, kWarpBinBits   The Team of each warp, and the size of its histogram.
//   kKept, kCapacity         The most Entries that a list has after pruning, and at any time.
//   kPersistentTiles         The row tiles in the grid. Each block takes several in turn, with one set of
//                            lists.
//   kScreens                 Whether the Entries are upper bounds (screening.cuh), and not yet results.
//   kFindsKeyTerms           Whether this kernel computes the keys' norms for those bounds. With few queries,
//                            a kernel of their own would double the time, by reading the keys again.
//   kNanLoses                Whether NaN ranks last even if the largest values win.
//   Allowed                  The Tensor with a bit for each key that may win, or `Absent`.
#pragma once

#include "../select/select.cuh"
#include "product_tile.cuh"
#include "screening.cuh"

namespace xl {

/// Scratch memory holds the key terms, then each row's kept lists, and then the blocks' working lists.
template <class Spec>
struct ProductScratch {
  static constexpr i64 kKeptPerRow = i64{Spec::kSlices} * Spec::kKept;
  static constexpr i64 kWorkingPerRow = i64{Spec::kSlices} * Spec::kCapacity;

  XL_FN static u64* keptOf(const Arguments& arguments, i64 row) {
    i64 batches = 1;
    if constexpr (Spec::kRowsPerBatch > 0) batches = arguments.rows / Spec::kRowsPerBatch;
    return static_cast<u64*>(arguments.scratch) + batches * Spec::kKeyTerms / 2 + row * kKeptPerRow;
  }
  /// The list of this block's first row. Those of its other rows follow, kWorkingPerRow apart.
  XL_FN static u64* workingListsOf(const Arguments& arguments) {
    constexpr i64 kRows = Spec::Tile::kRows;
    constexpr i64 kUsedRows = Spec::kRowsPerBatch > 0 ? lesser<i64>(Spec::kRowsPerBatch, kRows) : kRows;
    const i64 row = blockInGrid() / Spec::kSlices * kUsedRows;
    return keptOf(arguments, arguments.rows) +
           (row * Spec::kSlices + blockInGrid() % Spec::kSlices) * Spec::kCapacity;
  }
};

template <class Spec>
class ProductLists {
  using Tile = typename Spec::Tile;
  using Warp = typename Spec::WarpTile;
  using View = TileView<Spec>;
  using Scratch = ProductScratch<Spec>;
  using Ranking = If<Spec::kScreens, Order<f32, u64, true>, ResultOrder<Spec>>;
  static constexpr bool kGreatestWins = Spec::kScreens || Spec::kLargest;
  static constexpr int kLanes = kTeamSize<Warp>, kWarpRows = Tile::kRows / Warp::kRows;
  /// The slots that are compared with the bound together, once any of a thread's slots has reached it.
  static constexpr int kGroup = 8, kGroups = Tile::kColSlots / kGroup;

  struct RowState {
    /// The worst score that can reach the bound in a column up to the bound's own, and in a later column,
    /// where a tie loses. NaN lets every score pass.
    f32 limit, laterLimit;
    u64 bound;
    u32 count, length;
    f32 queryTerm;
  };
  /// The bits of `Allowed` for one row in one pass, shifted so that a slot's bit has a constant place.
  struct AllowedSlots {
    u32 words[Tile::kCols / 32];

    XL_FN bool operator()(int s) const {
      return !kPresent<typename Spec::Allowed> ||
             (words[Tile::col(0, s) / 32] >> Tile::col(0, s) % 32 & 1) != 0;
    }
  };
  struct Shared {
    RowState rows[Tile::kRows];
    Selector<Warp, u64, Spec::kWarpBinBits> selectors[Warp::kRows];
  };

 public:
  XL_FN explicit ProductLists(const Arguments& arguments) : arguments_(arguments) {}

  XL_FN void run() {
    XL_NO_UNROLL
    for (i64 skipped = 0;; skipped += Spec::kPersistentTiles) {
      View view(arguments_, Spec::kSlices, skipped);
      if (view.firstRow >= arguments_.rows) return;
      startRows(view);
      const PassOrder order = PassOrder::scattered(scores_.passesOf(view));
      scores_.sweep(
          view, order, [&](Stage stage) { addSquares(stage); },
          [&](int done) {
            if constexpr (Spec::kScreens) makeUpperBounds(view);
            const bool hasAppended = appendPass(view);
            const bool isPowerOf4 = (done & (done - 1)) == 0 && (done & 0x55555555) != 0;
            if (!hasAppended && !isPowerOf4 && done != order.count) return;
            pruneAbove(view, done == order.count ? Spec::kKept
                             : isPowerOf4        ? lesser<u32>(2 * Spec::kKept, Spec::kCapacity - Tile::kCols)
                                                 : Spec::kCapacity - Tile::kCols);
          });
      writeKept(view);
    }
  }

 private:
  XL_FN static int firstWarpRow() { return Tile::row(threadInBlock() & -kLanes, 0); }

  XL_FN void startRows(const View& view) {
    using Pieces = typename Spec::PieceTile;
    static_assert(kWarpRows % (kLanes / Pieces::kThreadsPerRow) == 0);
    XL_NO_UNROLL
    for (int i = indexInTeam<Warp>() / Pieces::kThreadsPerRow; i < kWarpRows;
         i += kLanes / Pieces::kThreadsPerRow) {
      const int own = firstWarpRow() + i;
      const i64 row = view.firstRow + own;
      const bool exists = view.hasRowInTile(own);
      RowState state{};
      // A row that does not exist has the best possible limit, so that it stays on the quick path.
      state.limit = state.laterLimit = exists          ? notANumber<f32>()
                                       : kGreatestWins ? highest<f32>()
                                                       : lowest<f32>();
      state.bound = 1;
      state.length = exists ? static_cast<u32>(view.cols()) : 0;
      if constexpr (kPresent<typename Spec::Lengths>) {
        const i64 given = exists ? *addressOf<typename Spec::Lengths>(arguments_, row) : 0;
        state.length = static_cast<u32>(lesser<i64>(greater<i64>(given, 0), state.length));
      }
      if constexpr (Spec::kScreens) state.queryTerm = Screen<Spec>::queryTermOf(arguments_, row, exists);
      if (Pieces::indexInRow(threadInBlock()) == 0) shared_.rows[own] = state;
    }
    syncWarp();
  }

  XL_FN void addSquares(Stage stage) {
    if constexpr (Spec::kFindsKeyTerms) {
      using Piece = typename ProductOperands<Spec>::Piece;
      if (threadInBlock() >= Tile::kCols) return;
      XL_UNROLL
      for (int byte = 0; byte < kChunkBytes; byte += kPieceBytes) {
        const int offset = Spec::Swizzle::ofThread(threadInBlock()) ^ Spec::Swizzle::ofRegister(byte);
        const Piece piece = *reinterpret_cast<const Piece*>(stage.keys + offset);
        XL_UNROLL
        for (int i = 0; i < ProductOperands<Spec>::kPerPiece; ++i)
          squares_ = fma(piece[i], piece[i], squares_);
      }
    }
  }

  XL_FN void makeUpperBounds(const View& view) {
    if constexpr (Spec::kFindsKeyTerms) {
      static_assert(Tile::kThreads >= Tile::kCols);
      if (threadInBlock() < Tile::kCols)
        Screen<Spec>::writeKeyTerm(arguments_, view.firstRow, view.origin + threadInBlock(), squares_);
      squares_ = 0;
      syncBlock();
    }
    const f32* keyTerms = Screen<Spec>::keyTermsOf(arguments_, view.firstRow) + view.col(0, 0);
    f32 queryTerms[Tile::kRowSlots];
    XL_UNROLL
    for (int r = 0; r < Tile::kRowSlots; ++r) queryTerms[r] = shared_.rows[view.rowInTile(r)].queryTerm;
    scores_.changeByKey([&](int s) { return keyTerms[view.distance(0, s)]; },
                        [&](int r, f32 score, f32 keyTerm) {
                          return Screen<Spec>::upperBound(score, keyTerm, queryTerms[r]);
                        });
  }

  XL_FN static bool isAnywhere(bool holds) { return ballot<kLanes>(holds) != 0; }
  XL_FN static bool mayReach(f32 score, f32 limit) {
    return kGreatestWins ? !(score < limit) : !(score > limit);
  }

  XL_FN AllowedSlots allowedSlotsOf(const View& view, int r, u32 length) const {
    AllowedSlots allowed{};
    if constexpr (kPresent<typename Spec::Allowed>) {
      const auto origin = static_cast<u32>(view.origin);
      XL_UNROLL
      for (u32 i = 0; i < Tile::kCols / 32; ++i) {
        const auto* word = addressOf<typename Spec::Allowed>(arguments_, view.row(r), origin / 32 + i);
        allowed.words[i] =
            static_cast<u32>(loadVector<1>(origin + 32 * i < length, word)[0]) >> Tile::col(view.thread, 0);
      }
    }
    return allowed;
  }

  /// Returns whether the warp may have appended anything. All the branches are the same for the whole warp.
  XL_FN bool appendPass(const View& view) {
    const auto better = [](f32 a, f32 b) { return Ranking::better(a, b); };
    bool hasAppended = false;
    XL_UNROLL
    for (int r = 0; r < Tile::kRowSlots; ++r) {
      const RowState& state = shared_.rows[view.rowInTile(r)];
      const auto origin = static_cast<u32>(view.origin);
      const f32 limit =
          origin > static_cast<u32>(Ranking::colOf(state.bound)) ? state.laterLimit : state.limit;
      const bool isOpen = origin < state.length;
      // The bound is that of the allowed keys. If those are few, many of the others would reach it.
      const AllowedSlots isAllowed = allowedSlotsOf(view, r, state.length);
      const auto counted = [&](int s) {
        const f32 score = scores_(r, s);
        return isAllowed(s) ? score : kGreatestWins ? lowest<f32>() : highest<f32>();
      };
      f32 best[kGroups];
      XL_UNROLL
      for (int g = 0; g < kGroups; ++g)
        best[g] = foldSlots<kGroup>([&](int i) { return counted(g * kGroup + i); }, better);
      if (!isAnywhere(isOpen && mayReach(foldPairwise<kGroups>(best, better), limit))) continue;
      hasAppended = true;
      XL_UNROLL
      for (int g = 0; g < kGroups; ++g) {
        if (isAnywhere(isOpen && mayReach(best[g], limit)))
          appendGroup(view, r, g * kGroup, limit, isOpen, isAllowed);
      }
    }
    syncWarp();
    return hasAppended;
  }

  /// Each lane takes those of its scores that may reach the bound one at a time, since it seldom has two.
  XL_FN void appendGroup(const View& view, int r, int first, f32 limit, bool isOpen, AllowedSlots isAllowed) {
    u32 marked = 0;
    XL_UNROLL
    for (int i = 0; i < kGroup; ++i)
      marked |= mayReach(scores_(r, first + i), limit) && isAllowed(first + i) ? 1U << i : 0;
    marked = isOpen ? marked : 0;
    XL_NO_UNROLL
    do {
      const int slot = countOnes((marked - 1) & ~marked);
      f32 scores[kGroup];
      XL_UNROLL
      for (int i = 0; i < kGroup; ++i) scores[i] = scores_(r, first + i);
      const auto col = static_cast<u32>(view.col(r, first) + Tile::col(0, slot % kGroup));
      append(view, r, marked != 0, itemAt(scores, slot), col);
      marked &= marked - 1;
    } while (isAnywhere(marked != 0));
  }

  /// `values[index]`, by halving. An index that is known only at run time would put them in local memory.
  template <int kCount>
  XL_FN static f32 itemAt(const f32 (&values)[kCount], int index) {
    if constexpr (kCount == 1) {
      return values[0];
    } else {
      f32 half[kCount / 2];
      XL_UNROLL
      for (int i = 0; i < kCount / 2; ++i) {
        const f32 low = values[i], high = values[i + kCount / 2];
        half[i] = (index & kCount / 2) != 0 ? high : low;
      }
      return itemAt(half, index);
    }
  }

  XL_FN void append(const View& view, int r, bool isWanted, f32 score, u32 col) {
    RowState& state = shared_.rows[view.rowInTile(r)];
    const u64 entry = Ranking::entryOf(Ranking::keyOf(score), col);
    isWanted &= (col < state.length) & (entry >= state.bound);
    if (isWanted) workingLists_[view.rowInTile(r) * Scratch::kWorkingPerRow + addTo(state.count, 1)] = entry;
  }

  /// Prunes each of the warp's lists that has over `most` Entries.
  XL_FN void pruneAbove(const View& view, u32 most) {
    const u32 lane = indexInTeam<Warp>();
    u64 due = ballot<kLanes>(lane < kWarpRows && shared_.rows[firstWarpRow() + lane].count > most);
    XL_NO_UNROLL
    for (; due != 0; due &= due - 1) prune(view, firstWarpRow() + bitWidth(due & -due) - 1);
  }

  XL_FN void prune(const View& view, int rowInTile) {
    RowState& state = shared_.rows[rowInTile];
    auto& selector = shared_.selectors[Warp::row(threadInBlock(), 0)];
    u64* const list = workingLists_ + rowInTile * Scratch::kWorkingPerRow;
    u32 count = state.count;
    u64 bound = state.bound;
    const auto keepBest = [&](u64 least) {
      least = selector.raise(sourceOf<Warp, 4>(count, [&](u32 i) { return list[i]; }), Spec::kK, Spec::kKept,
                             least);
      count = keepReaching(list, count, least);
      return least;
    };
    if constexpr (Spec::kScreens) {
      const Screen<Spec> screen(arguments_, view.firstRow + rowInTile, state.queryTerm);
      bound = greater(bound, screen.template boundOfWinners<Warp>(selector, list, count));
      count = keepReaching(list, count, bound);
      if (count > Spec::kKept) {  // Too many ranges overlap, so only exact results can tell the keys apart.
        screen.template makeExact<Warp>(list, count);
        keepBest(1);
        for (u32 i = indexInTeam<Warp>(); i < count; i += kLanes) list[i] = screen.boundOfExact(list[i]);
      }
    } else {
      bound = keepBest(bound);
    }
    if (indexInTeam<Warp>() == 0) {
      state.count = count;
      state.bound = bound;
      state.limit = Ranking::valueOf(bound);
      // A bound need not be one of the Entries. If it has the Key of -0, which no Entry has, +0 is above it.
      const bool canTie = Ranking::keyOf(state.limit) == bound >> Ranking::kKeyShift;
      state.laterLimit = canTie ? Ranking::valueAfter(bound) : state.limit;
    }
    syncWarp();
  }

  /// Moves the Entries that reach the bound to the front of the list, and returns their number.
  XL_FN static u32 keepReaching(u64* list, u32 count, u64 bound) {
    const auto earlierLanes = (LaneSet<kLanes>{1} << indexInTeam<Warp>()) - 1;
    u32 kept = 0;
    sourceOf<Warp, 4, true>(count, [&](u32 i) { return list[i]; })([&](const auto& entries) {
      syncWarp();
      XL_UNROLL
      for (const u64 entry : entries) {
        const LaneSet<kLanes> keeping = ballot<kLanes>(entry >= bound);
        if (entry >= bound) list[kept + countLanes(keeping & earlierLanes)] = entry;
        kept += countLanes(keeping);
      }
    });
    syncWarp();
    return kept;
  }

  /// Copies the warp's lists to their rows' place in scratch memory, padded with 0.
  XL_FN void writeKept(const View& view) const {
    XL_UNROLL_BY(4)
    for (u32 i = indexInTeam<Warp>(); i < kWarpRows * u64{Spec::kKept}; i += kLanes) {
      const int own = firstWarpRow() + i / Spec::kKept;
      const u32 place = i % Spec::kKept;
      if (!view.hasRowInTile(own)) break;
      Scratch::keptOf(arguments_, view.firstRow + own)[view.slice * i64{Spec::kKept} + place] =
          place < shared_.rows[own].count ? workingLists_[own * Scratch::kWorkingPerRow + place] : 0;
    }
    syncWarp();
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kBuffersAt>();
  u64* const workingLists_ = Scratch::workingListsOf(arguments_);
  ProductTile<Spec> scores_;
  f32 squares_ = 0;  // Of the key in the current pass that has this thread's index.
};

}  // namespace xl
