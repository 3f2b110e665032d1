// Grouped expert routing: a row's experts form equal groups, and only the experts of the best groups may win.
//
// A group's score is the sum of its best `kGroupScoreOf` experts' scores, and the best `kTopGroups` groups
// are kept. For example, if the best two count, the groups [0.9, 0.1, 0.1] and [0.6, 0.5, 0.2] score 1.0 and
// 1.1. If only one group is kept, the expert with 0.9 cannot be chosen.
#pragma once

#include "../best_list.cuh"
#include "top_k_io.cuh"

namespace xl {

/// Ranks the groups of each of a tile's rows. An instance lives in shared memory.
template <class Spec>
class ExpertGroups {
  /// Each row of this tile is one group of experts, and lies within one warp.
  using GroupTile = typename Spec::GroupTile;
  using Io = TopKIo<Spec>;
  using Ranking = typename Io::Ranking;
  using Real = typename Spec::Real;
  using ByScore = Order<Real, Unsigned<2 * sizeof(Real)>, true>;
  using Best = BestList<typename Ranking::Key, Spec::kGroupScoreOf, Spec::kGroupRunBits>;
  static constexpr int kGroups = Spec::kGroups;
  static constexpr int kAll = Spec::Tile::kRows * kGroups;

 public:
  XL_FN static u32 size(const Arguments& arguments) { return u32(Spec::cols(arguments)) / kGroups; }

  /// The whole block must call this. `keyOf(rowInTile, group, member)` returns an expert's Key, and
  /// `sumOf(rowInTile)` returns a row's sum of exponentials.
  template <class KeyOf, class SumOf>
  XL_FN void choose(const Arguments& arguments, i64 firstRow, KeyOf keyOf, SumOf sumOf) {
    XL_NO_UNROLL
    for (int first = 0; first < kAll; first += GroupTile::kRows) {
      const u32 own = first + GroupTile::row(threadInBlock(), 0);
      const u32 r = lesser<u32>(own, kAll - 1) / kGroups;
      const Best best = bestOf(size(arguments), [&](u32 member) { return keyOf(r, own % kGroups, member); });
      if (GroupTile::indexInRow(threadInBlock()) != 0 || own >= kAll) continue;
      const Decay<Real> decay{scaleOf<Spec>(arguments, firstRow + r)};
      const auto scoreOf = [&](int i) -> Real {
        const auto value = Ranking::valueOf(Ranking::entryOf(best.entries[i], 0));
        return Io::kBiased ? value : Io::scoreOf(value, sumOf(r), decay);
      };
      keys_[own] =
          ByScore::keyOf(foldSlots<Spec::kGroupScoreOf>(scoreOf, [](Real a, Real b) { return a + b; }));
    }
    syncBlock();
    XL_NO_UNROLL
    for (u32 own = threadInBlock(); own < kAll; own += GroupTile::kThreads) {
      const u32 group = own % kGroups;
      u32 better = 0;
      for (u32 other = 0; other < kGroups; ++other) {
        const auto theirs = keys_[own - group + other];
        better += theirs > keys_[own] || (theirs == keys_[own] && other < group) ? 1 : 0;
      }
      isKept_[own] = better < Spec::kTopGroups;
      ranked_[own - group + better] = static_cast<u16>(group);
    }
    syncBlock();
  }

  /// Returns a row's `place`-th best group, counting from 0.
  XL_FN u32 groupAt(int rowInTile, u32 place) const { return ranked_[rowInTile * kGroups + place]; }

  /// Returns whether a column's group is kept. It is safe to pass a column beyond the row.
  XL_FN bool keeps(const Arguments& arguments, int rowInTile, u32 col) const {
    return isKept_[rowInTile * kGroups + lesser<u32>(col / size(arguments), kGroups - 1)];
  }

 private:
  template <class KeyOf>
  XL_FN static Best bestOf(u32 members, KeyOf keyOf) {
    Best best{};
    for (u32 first = 0; first < members; first += GroupTile::kCols) {
      const auto key = [&](int s) {
        const u32 member = first + GroupTile::col(threadInBlock(), s);
        return member < members ? keyOf(member) : 0;
      };
      best.template take<GroupTile::kColSlots>(key, first == 0);
    }
    return reduceLanes<GroupTile>(best, [](const Best& a, const Best& b) { return Best::merged(a, b); });
  }

  typename ByScore::Key keys_[kAll];
  u16 ranked_[kAll];
  bool isKept_[kAll];
};

/// ExpertGroups for a tile whose Keys all fit in shared memory, so that each Key is computed only once.
template <class Spec>
class KeptExperts {
  using Groups = ExpertGroups<Spec>;
  using Ranking = typename TopKIo<Spec>::Ranking;
  using Key = typename Ranking::Key;

 public:
  XL_FN void put(const Arguments& arguments, int rowInTile, u32 col, Key key) {
    keys_[rowInTile][col + col / Groups::size(arguments)] = key;
  }

  /// The whole block must call this, after it has `put` every Key.
  template <class SumOf>
  XL_FN void choose(const Arguments& arguments, i64 firstRow, SumOf sumOf) {
    syncBlock();
    const auto keyOf = [&](u32 r, u32 group, u32 member) { return keyAt(arguments, r, group, member); };
    groups_.choose(arguments, firstRow, keyOf, sumOf);
  }

  /// Returns the Entry of a member of the row's `place`-th best group.
  XL_FN typename Spec::Entry entryAt(const Arguments& arguments, int rowInTile, u32 place, u32 member) const {
    const u32 group = groups_.groupAt(rowInTile, place);
    return Ranking::entryOf(keyAt(arguments, rowInTile, group, member),
                            group * Groups::size(arguments) + member);
  }

 private:
  XL_FN Key keyAt(const Arguments& arguments, u32 rowInTile, u32 group, u32 member) const {
    return keys_[rowInTile][group * (Groups::size(arguments) + 1) + member];
  }

  /// One unused Key follows each group, so that the threads of different groups read different banks.
  Key keys_[Spec::Tile::kRows][Spec::kCols + Spec::kGroups];
  Groups groups_;
};

}  // namespace xl
