// Grouped routing: each row keeps the groups of experts whose best few scores have the greatest sum.
#pragma once

#include "best_list.cuh"
#include "winners.cuh"

namespace xl {

/// Lives in shared memory. It reads the rows by itself, since groups of any size suit no one layout.
template <class Spec>
class ExpertGroups {
  using Teams = typename Spec::GroupTile;  // Each of its rows is a group, within one warp.
  using Result = Winners<Spec>;
  using Real = typename Spec::Real;
  using Sum = typename Result::Sum;
  using ByScore = Order<Real, Unsigned<2 * sizeof(Real)>, true>;
  using Key = typename ByScore::Key;
  using Best = BestList<Key, Spec::kGroupScoreOf, Spec::kGroupRunBits>;
  static constexpr int kGroups = Spec::kGroups;
  static constexpr int kAll = Spec::Tile::kRows * kGroups;

 public:
  /// For the whole block. `sumOf(rowInTile)` may read what was written to shared memory before.
  template <class SumOf>
  XL_FN void choose(const Arguments& arguments, i64 firstRow, SumOf sumOf) {
    if constexpr (Result::kNeedsSum) syncBlock();
    XL_NO_UNROLL
    for (int first = 0; first < kAll; first += Teams::kRows) {
      const int own = lesser(first + Teams::row(threadInBlock(), 0), kAll - 1);
      const i64 row = lesser(firstRow + own / kGroups, arguments.rows - 1);
      const Key key = keyOfGroup(arguments, row, own % kGroups, sumOf(static_cast<int>(row - firstRow)));
      if (Teams::rank(threadInBlock()) == 0 && own == first + Teams::row(threadInBlock(), 0))
        keys_[own] = key;
    }
    syncBlock();
    XL_NO_UNROLL
    for (int own = threadInBlock(); own < kAll; own += Teams::kThreads) {
      const int group = own % kGroups;
      int better = 0;
      for (int other = 0; other < kGroups; ++other) {
        const Key theirs = keys_[own - group + other];
        better += theirs > keys_[own] || (theirs == keys_[own] && other < group) ? 1 : 0;
      }
      isKept_[own] = better < Spec::kTopGroups;
    }
    syncBlock();
  }

  /// The column may lie outside the row.
  XL_FN bool keeps(const Arguments& arguments, int rowInTile, u32 col) const {
    return isKept_[rowInTile * kGroups + lesser<u32>(col / sizeOfGroups(arguments), kGroups - 1)];
  }

 private:
  XL_FN static u32 sizeOfGroups(const Arguments& arguments) { return u32(Spec::cols(arguments)) / kGroups; }

  XL_FN static Key keyOfGroup(const Arguments& arguments, i64 row, int group, const Sum& sum) {
    const u32 size = sizeOfGroups(arguments);
    const Decay<Real> decay{scaleOf<Spec>(arguments, row)};
    Best best{};
    for (u32 first = 0; first < size; first += Teams::kCols) {
      const Best part = Best::template of<Teams::kColSlots>([&](int s) -> Key {
        const u32 member = first + Teams::col(threadInBlock(), s);
        const i64 col = i64{group} * size + lesser(member, size - 1);
        Real bias = 0;
        if constexpr (Result::kBiased) bias = widen(*addressOf<typename Spec::Bias>(arguments, row, col));
        const Real x = widen(*addressOf<typename Spec::Input>(arguments, row, col));
        const Key key = ByScore::keyOf(Result::choiceScoreOf(x, bias, sum, decay));
        return member < size ? key : 0;
      });
      best = first == 0 ? part : Best::merge(best, part);
    }
    best = reduceLanes<Teams>(best, [](const Best& a, const Best& b) { return Best::merge(a, b); });
    return ByScore::keyOf(foldSlots<Spec::kGroupScoreOf>(
        [&](int i) { return ByScore::valueOf(ByScore::entryOf(best.entries[i], 0)); },
        [](Real a, Real b) { return a + b; }));
  }

  Key keys_[kAll];
  bool isKept_[kAll];
};

/// Stands in where there are no groups.
struct AllExperts {
  template <class SumOf>
  XL_FN void choose(const Arguments& /*arguments*/, i64 /*firstRow*/, SumOf /*sumOf*/) {}
  XL_FN bool keeps(const Arguments& /*arguments*/, int /*rowInTile*/, u32 /*col*/) const { return true; }
};

template <class Spec>
using GroupsOf = If<(Spec::kGroups > 1), ExpertGroups<Spec>, AllExperts>;

}  // namespace xl
