// Top-k for a small k, as a reduction whose state is a sorted list. It takes the same time on any data.
#pragma once

#include "contenders.cuh"
#include "expert_groups.cuh"

namespace xl {

template <class Spec>
class NetworkTopK {
  using Tile = typename Spec::Tile;
  using Real = typename Spec::Real;
  using Entry = typename Spec::Entry;
  using Result = Winners<Spec>;
  using Ranking = typename Result::Ranking;
  using Sum = typename Result::Sum;
  using List = BestList<Entry, Spec::kK, Spec::kRunBits>;
  static constexpr int kRowSlots = Tile::kRowSlots;
  static constexpr int kSlots = Window<Spec>::kSlots;

  struct Shared {
    List lists[Tile::kRows];
    ReduceScratch<Tile, List> listParts;
    Sum sums[Result::kNeedsSum ? Tile::kRows : 1];
    ReduceScratch<Tile, If<Result::kNeedsSum, Sum, u8>> sumParts;
    Real scores[Spec::kRenormalizes ? Tile::kRows * Spec::kK : 1];
    If<(Spec::kGroups > 1), KeptExperts<Spec>, Absent> experts;
  };

 public:
  XL_FN explicit NetworkTopK(const Arguments& arguments) : arguments_(arguments), row_(arguments, 1) {}

  XL_FN void run() {
    row_.start();
    // A choice among softmax scores needs each row's sum first. Any other finds it on the way.
    constexpr bool kSumsFirst = Result::kNeedsSum && Result::kScoresAll;
    if constexpr (kSumsFirst) {
      forEachPass([&](int r, bool first) { addToSum(r, first); });
      finishSums();
    }
    List lists[kRowSlots] = {};
    if constexpr (Spec::kGroups > 1) {
      selectFromBestGroups(lists);
    } else {
      forEachPass([&](int r, bool first) {
        if constexpr (Result::kNeedsSum && !kSumsFirst) addToSum(r, first);
        const List part = List::template of<kSlots>([&](int s) { return row_.at(r, s, sums_[r]); });
        lists[r] = first ? part : List::merge(lists[r], part);
      });
    }
    if constexpr (Result::kNeedsSum && !kSumsFirst) finishSums();
    allReduce<Tile>(lists, shared_.listParts,
                    [](int /*r*/, const List& a, const List& b) { return List::merge(a, b); });

    // Through shared memory, so that neighbouring threads write neighbouring results.
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      if (row_.window.leads(r)) shared_.lists[row_.window.rowInTile(r)] = lists[r];
    }
    syncBlock();
    if constexpr (Spec::kRenormalizes) {
      writeRenormalized();
    } else {
      forEachWinner([&](int r, int place, i64 row, Entry entry) {
        Result::write(arguments_, row, place, entry, sumOf(r));
      });
    }
  }

 private:
  template <class Visit>
  XL_FN void forEachPass(Visit visit) {
    row_.forEachPass([&](int pass) {
      XL_UNROLL
      for (int r = 0; r < kRowSlots; ++r) visit(r, pass == 0);
    });
  }

  template <class Visit>
  XL_FN void forEachWinner(Visit visit) const {
    const int count =
        static_cast<int>(lesser<i64>(arguments_.rows - row_.window.firstRow, Tile::kRows)) * Spec::kK;
    for (int i = threadInBlock(); i < count; i += Tile::kThreads) {
      const int r = i / Spec::kK;
      const int place = i % Spec::kK;
      if (place < Spec::k(arguments_))
        visit(r, place, row_.window.firstRow + r, shared_.lists[r].entries[place]);
    }
  }

  XL_FN Sum sumOf(int rowInTile) const { return Result::kNeedsSum ? shared_.sums[rowInTile] : Sum{}; }

  XL_FN void addToSum(int r, bool first) {
    const Sum part = row_.sumOf(r);
    sums_[r] = first ? part : Sum::combine(sums_[r], part, row_.decay(r));
  }

  XL_FN void finishSums() {
    allReduce<Tile>(sums_, shared_.sumParts,
                    [&](int r, const Sum& a, const Sum& b) { return Sum::combine(a, b, row_.decay(r)); });
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      if (!row_.window.leads(r)) continue;
      shared_.sums[row_.window.rowInTile(r)] = sums_[r];
      Result::writeLogSumExp(arguments_, row_.window.row(r), sums_[r]);
    }
  }

  /// The experts that stay are dealt out anew, so that the networks spend nothing on the others.
  XL_FN void selectFromBestGroups(List (&lists)[kRowSlots]) {
    const Window<Spec>& window = row_.window;
    forEachPass([&](int r, bool /*first*/) {
      XL_UNROLL
      for (int s = 0; s < kSlots; ++s) {
        if (window.holds(r, s) && window.owns())
          shared_.experts.put(arguments_, window.rowInTile(r), window.col(r, s), row_.keyAt(r, s, sums_[r]));
      }
    });
    shared_.experts.choose(arguments_, window.firstRow, [&](int r) { return sumOf(r); });

    constexpr int kOwn = (Spec::kCols / Spec::kGroups * Spec::kTopGroups + Tile::kRanks - 1) / Tile::kRanks;
    constexpr int kAtOnce = lesser(kOwn, 32);
    const u32 size = ExpertGroups<Spec>::size(arguments_);
    const u32 rank = Tile::rank(window.thread);
    XL_NO_UNROLL
    for (int first = 0; first < kOwn; first += kAtOnce) {
      XL_UNROLL
      for (int r = 0; r < kRowSlots; ++r) {
        const List part = List::template of<kAtOnce>([&](int s) {
          const u32 item = (first + s) * Tile::kRanks + rank;
          const bool exists = item < size * Spec::kTopGroups;
          return exists ? shared_.experts.entryAt(arguments_, window.rowInTile(r), item / size, item % size)
                        : 0;
        });
        lists[r] = first == 0 ? part : List::merge(lists[r], part);
      }
    }
  }

  XL_FN void writeRenormalized() const {
    forEachWinner([&](int r, int place, i64 row, Entry entry) {
      Sum sum = sumOf(r);
      if constexpr (Spec::kScores == Scores::softmax && !Result::kNeedsSum) {
        sum.max = Ranking::valueOf(shared_.lists[r].entries[0]);
      }
      shared_.scores[r * Spec::kK + place] = Result::scoreAt(arguments_, row, entry, sum);
      Result::writeIndex(arguments_, row, place, entry);
    });
    syncBlock();
    forEachWinner([&](int r, int place, i64 row, Entry /*entry*/) {
      const Real* scores = shared_.scores + r * Spec::kK;
      const Real total = foldSlots<Spec::kK>([&](int i) { return i < Spec::k(arguments_) ? scores[i] : 0; },
                                             [](Real a, Real b) { return a + b; });
      Result::writeScore(arguments_, row, place, scores[place], total);
    });
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();
  Contenders<Spec> row_;
  Sum sums_[kRowSlots] = {};
};

}  // namespace xl
