// The network strategy: top-k for a k up to 32, as a reduction whose state is a sorted list of k Entries.
//
// Each thread keeps the best k of its elements in registers, using sorting networks (best_list.cuh). The
// lists of a row's threads are then merged, first across lanes and then across warps (row_lists.cuh). The
// result is exact because each of the row's best k is also among the best k of any part of the row that
// contains it, so no merge drops it. The time does not depend on the data.
//
// For example, with k = 2, two threads that hold [3, 9, 4, 1] and [5, 2, 8, 6] keep [9, 4] and [8, 6]. Their
// merge compares one list with the other reversed, and keeps max(9, 6) and max(4, 8), which is [9, 8].
//
// A network costs several instructions for each element. If the row is many times longer than k, the kernel
// therefore runs the reduction twice: first on the maxima of short chunks, and then on the elements of the
// best k chunks. top_k_threshold.cuh explains why those chunks contain the answer.
#pragma once

#include "../top_k/entry_loader.cuh"
#include "../top_k/expert_groups.cuh"
#include "../top_k/row_lists.cuh"

namespace xl {

template <class Spec>
class NetworkTopK {
  using Tile = typename Spec::Tile;
  using Real = typename Spec::Real;
  using Entry = typename Spec::Entry;
  using Io = TopKIo<Spec>;
  using Ranking = typename Io::Ranking;
  using Sum = typename Io::Sum;
  using Lists = RowLists<Spec>;
  using Input = typename Spec::Input;
  static constexpr int kChunk = Spec::kChunk;
  static constexpr int kRowSlots = Tile::kRowSlots;
  static constexpr int kSlots = TileView<Spec>::kSlots;

  struct Shared {
    typename Lists::Shared lists;
    Sum sums[Io::kNeedsSum ? Tile::kRows : 1];
    ReduceScratch<Tile, If<Io::kNeedsSum, Sum, u8>> sumParts;
    Real scores[Spec::kRenormalizes ? Tile::kRows * Spec::kK : 1];
    If<(Spec::kGroups > 1), KeptExperts<Spec>, Absent> experts;
  };

 public:
  XL_FN explicit NetworkTopK(const Arguments& arguments) : arguments_(arguments), loader_(arguments, 1) {}

  XL_FN void run() {
    loader_.start();
    // Selecting by softmax scores needs each row's sum beforehand. Otherwise the sum is computed in the same
    // passes as the lists.
    constexpr bool kSumsFirst = Io::kNeedsSum && Io::kScoresAll;
    if constexpr (kSumsFirst) {
      forEachPass([&](int r, bool first) { addToSum(r, first); });
      finishSums();
    }
    Lists lists;
    if constexpr (Spec::kGroups > 1) {
      selectFromBestGroups(lists);
    } else {
      forEachPass([&](int r, bool first) {
        if constexpr (Io::kNeedsSum && !kSumsFirst) addToSum(r, first);
        const auto entry = [&](int i) {
          if constexpr (kChunk > 1) return loader_.template chunkAt<kChunk>(r, i * kChunk);
          return loader_.at(r, i, sums_[r]);
        };
        constexpr int kCount = kChunk > 1 ? TileView<Spec>::kBodySlots / kChunk : kSlots;
        lists.template take<kCount>(r, entry, Spec::kPasses == 1);
      });
    }
    if constexpr (Io::kNeedsSum && !kSumsFirst) finishSums();
    lists.combine(shared_.lists);
    if constexpr (kChunk > 1) selectFromBestChunks();

    if constexpr (Tile::kWarpSteps == 0) syncBlock();
    if constexpr (Spec::kRenormalizes) {
      writeRenormalized();
    } else {
      forEachWinner([&](int r, int place, i64 row, Entry entry) {
        Io::write(arguments_, row, place, entry, sumOf(r));
      });
    }
  }

 private:
  template <class Visit>
  XL_FN void forEachPass(Visit visit) {
    loader_.forEachPass([&](int pass) {
      XL_UNROLL
      for (int r = 0; r < kRowSlots; ++r) visit(r, pass == 0);
    });
  }

  XL_FN Entry entryAt(int rowInTile, int place) const {
    return Lists::entryAt(shared_.lists, rowInTile, place);
  }

  /// Calls `visit(rowInTile, place, row, entry)` for each result of the tile. Neighbouring threads get
  /// results that are neighbours in memory.
  template <class Visit>
  XL_FN void forEachWinner(Visit visit) const {
    constexpr u32 kNear = Spec::kNeighbouringRows;
    for (u32 i = threadInBlock(); i < Tile::kRows * Spec::kK; i += Tile::kThreads) {
      const int r = i / (kNear * Spec::kK) * kNear + i % kNear;
      const int place = i / kNear % Spec::kK;
      if (place < Spec::k(arguments_) && loader_.view.firstRow + r < arguments_.rows)
        visit(r, place, loader_.view.firstRow + r, entryAt(r, place));
    }
  }

  XL_FN Sum sumOf(int rowInTile) const { return Io::kNeedsSum ? shared_.sums[rowInTile] : Sum{}; }

  XL_FN void addToSum(int r, bool first) {
    const Sum part = loader_.sumOf(r);
    sums_[r] = first ? part : Sum::combine(sums_[r], part, loader_.decay(r));
  }

  XL_FN void finishSums() {
    allReduce<Tile>(sums_, shared_.sumParts,
                    [&](int r, const Sum& a, const Sum& b) { return Sum::combine(a, b, loader_.decay(r)); });
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      if (!loader_.view.leads(r)) continue;
      shared_.sums[loader_.view.rowInTile(r)] = sums_[r];
      Io::writeLogSumExp(arguments_, loader_.view.row(r), sums_[r]);
    }
  }

  /// Replaces each row's list of its best chunks by the list of its best elements. It reads those chunks
  /// again, and also the edge elements, which belong to no chunk.
  XL_FN void selectFromBestChunks() {
    constexpr int kAccess = Spec::kAlongRows ? 1 : lesser(Input::kAccess, kChunk);
    constexpr u32 kParts = kChunk / kAccess;
    constexpr int kOwn = (Spec::kK * kParts + Tile::kThreadsPerRow - 1) / Tile::kThreadsPerRow;
    constexpr int kRounds = (kOwn * kAccess + 31) / 32;
    constexpr int kAtOnce = (kOwn + kRounds - 1) / kRounds;
    TileView<Spec>& view = loader_.view;
    view.moveTo(0);
    Lists lists;
    XL_NO_UNROLL
    for (int round = 0; round < kRounds; ++round) {
      XL_UNROLL
      for (int r = 0; r < kRowSlots; ++r) {
        Vector<typename Input::Element, kAccess> parts[kAtOnce];
        typename Spec::Col starts[kAtOnce];
        const auto* const first = addressOf<Input>(arguments_, view.row(r));
        XL_UNROLL
        for (int i = 0; i < kAtOnce; ++i) {
          const u32 part = (round * kAtOnce + i) * Tile::kThreadsPerRow + Tile::indexInRow(view.thread);
          const Entry chunk =
              view.owns() ? entryAt(view.rowInTile(r), lesser<u32>(part / kParts, Spec::kK - 1)) : 0;
          const auto start = static_cast<typename Spec::Col>(Ranking::colOf(chunk) + part % kParts * kAccess);
          const bool exists = (part < Spec::kK * kParts) & (chunk != 0) & view.hasRow(r) &
                              (start - view.head[r] < view.bodyLength(r));
          starts[i] = exists ? start : -1;
          parts[i] = loadVector<kAccess>(exists, first + Input::colOffset(arguments_, start));
        }
        endLoads();
        const auto entry = [&](int i) {
          const auto start = starts[i / kAccess];
          const Entry own =
              Ranking::entryOf(Ranking::keyOf(parts[i / kAccess][i % kAccess]), start + i % kAccess);
          return start >= 0 ? own : 0;
        };
        lists.template take<kAtOnce * kAccess>(r, entry, kRounds == 1);
      }
    }
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      const auto edgeCols = [&](int i) {
        const int s = TileView<Spec>::kBodySlots + i;
        return Io::entryAt(arguments_, view.row(r), view.col(r, s), view.hasRow(r) && view.holds(r, s));
      };
      lists.template take<TileView<Spec>::kEdgeSlots>(r, edgeCols, false);
    }
    lists.combine(shared_.lists);
  }

  /// Ranks the groups of experts, and then divides the experts of the kept groups among the row's threads, so
  /// that the networks spend no time on the other experts.
  XL_FN void selectFromBestGroups(Lists& lists) {
    const TileView<Spec>& view = loader_.view;
    forEachPass([&](int r, bool /*first*/) {
      XL_UNROLL
      for (int s = 0; s < kSlots; ++s) {
        if (view.holds(r, s) && view.owns())
          shared_.experts.put(arguments_, view.rowInTile(r), view.col(r, s), loader_.keyAt(r, s, sums_[r]));
      }
    });
    shared_.experts.choose(arguments_, view.firstRow, [&](int r) { return sumOf(r); });

    const u32 size = ExpertGroups<Spec>::size(arguments_);
    lists.template takeDistributed<Spec::kCols / Spec::kGroups * Spec::kTopGroups>([&](int r, u32 i) {
      const bool exists = i < size * Spec::kTopGroups;
      return exists ? shared_.experts.entryAt(arguments_, view.rowInTile(r), i / size, i % size) : 0;
    });
  }

  XL_FN void writeRenormalized() const {
    forEachWinner([&](int r, int place, i64 row, Entry entry) {
      Sum sum = sumOf(r);
      if constexpr (Spec::kScores == Scores::softmax && !Io::kNeedsSum) {
        sum.max = Ranking::valueOf(entryAt(r, 0));
      }
      shared_.scores[r * Spec::kK + place] = Io::scoreAt(arguments_, row, entry, sum);
      Io::writeIndex(arguments_, row, place, entry);
    });
    syncBlock();
    forEachWinner([&](int r, int place, i64 row, Entry /*entry*/) {
      const Real* scores = shared_.scores + r * Spec::kK;
      const Real total = foldSlots<Spec::kK>([&](int i) { return i < Spec::k(arguments_) ? scores[i] : 0; },
                                             [](Real a, Real b) { return a + b; });
      Io::writeScore(arguments_, row, place, scores[place], total);
    });
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();
  EntryLoader<Spec> loader_;
  Sum sums_[kRowSlots] = {};
};

}  // namespace xl
