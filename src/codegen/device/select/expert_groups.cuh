// Grouped routing: each row keeps the groups of experts whose best few scores have the greatest sum.
#pragma once

#include "best_list.cuh"
#include "winners.cuh"

namespace xl {

/// Lives in shared memory.
template <class Spec>
class ExpertGroups {
  using Teams = typename Spec::GroupTile;  // Each of its rows is a group, within one warp.
  using Result = Winners<Spec>;
  using Ranking = typename Result::Ranking;
  using Real = typename Spec::Real;
  using ByScore = Order<Real, Unsigned<2 * sizeof(Real)>, true>;
  using Best = BestList<typename Ranking::Key, Spec::kGroupScoreOf, Spec::kGroupRunBits>;
  static constexpr int kGroups = Spec::kGroups;
  static constexpr int kAll = Spec::Tile::kRows * kGroups;

 public:
  XL_FN static u32 size(const Arguments& arguments) { return u32(Spec::cols(arguments)) / kGroups; }

  /// For the whole block. `keyOf(rowInTile, group, member)` ranks an expert, and `sumOf(rowInTile)` is its
  /// row's.
  template <class KeyOf, class SumOf>
  XL_FN void choose(const Arguments& arguments, i64 firstRow, KeyOf keyOf, SumOf sumOf) {
    XL_NO_UNROLL
    for (int first = 0; first < kAll; first += Teams::kRows) {
      const u32 own = first + Teams::row(threadInBlock(), 0);
      const u32 r = lesser<u32>(own, kAll - 1) / kGroups;
      const Best best = bestOf(size(arguments), [&](u32 member) { return keyOf(r, own % kGroups, member); });
      if (Teams::indexInRow(threadInBlock()) != 0 || own >= kAll) continue;
      const Decay<Real> decay{scaleOf<Spec>(arguments, firstRow + r)};
      const auto scoreOf = [&](int i) -> Real {
        const auto value = Ranking::valueOf(Ranking::entryOf(best.entries[i], 0));
        return Result::kBiased ? value : Result::scoreOf(value, sumOf(r), decay);
      };
      keys_[own] =
          ByScore::keyOf(foldSlots<Spec::kGroupScoreOf>(scoreOf, [](Real a, Real b) { return a + b; }));
    }
    syncBlock();
    XL_NO_UNROLL
    for (u32 own = threadInBlock(); own < kAll; own += Teams::kThreads) {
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

  /// A row's `place`-th best group.
  XL_FN u32 groupAt(int rowInTile, u32 place) const { return ranked_[rowInTile * kGroups + place]; }

  /// The column may lie outside the row.
  XL_FN bool keeps(const Arguments& arguments, int rowInTile, u32 col) const {
    return isKept_[rowInTile * kGroups + lesser<u32>(col / size(arguments), kGroups - 1)];
  }

 private:
  template <class KeyOf>
  XL_FN static Best bestOf(u32 members, KeyOf keyOf) {
    Best best{};
    for (u32 first = 0; first < members; first += Teams::kCols) {
      const auto key = [&](int s) {
        const u32 member = first + Teams::col(threadInBlock(), s);
        return member < members ? keyOf(member) : 0;
      };
      best.template take<Teams::kColSlots>(key, first == 0);
    }
    return reduceLanes<Teams>(best, [](const Best& a, const Best& b) { return Best::merged(a, b); });
  }

  typename ByScore::Key keys_[kAll];
  u16 ranked_[kAll];
  bool isKept_[kAll];
};

/// The same for a tile whose Keys fit in shared memory, so that each is worked out once.
template <class Spec>
class KeptExperts {
  using Groups = ExpertGroups<Spec>;
  using Ranking = typename Winners<Spec>::Ranking;
  using Key = typename Ranking::Key;

 public:
  XL_FN void put(const Arguments& arguments, int rowInTile, u32 col, Key key) {
    keys_[rowInTile][col + col / Groups::size(arguments)] = key;
  }

  /// For the whole block, once all are put.
  template <class SumOf>
  XL_FN void choose(const Arguments& arguments, i64 firstRow, SumOf sumOf) {
    syncBlock();
    const auto keyOf = [&](u32 r, u32 group, u32 member) { return keyAt(arguments, r, group, member); };
    groups_.choose(arguments, firstRow, keyOf, sumOf);
  }

  /// A member of the row's `place`-th best group.
  XL_FN typename Spec::Entry entryAt(const Arguments& arguments, int rowInTile, u32 place, u32 member) const {
    const u32 group = groups_.groupAt(rowInTile, place);
    return Ranking::entryOf(keyAt(arguments, rowInTile, group, member),
                            group * Groups::size(arguments) + member);
  }

 private:
  XL_FN Key keyAt(const Arguments& arguments, u32 rowInTile, u32 group, u32 member) const {
    return keys_[rowInTile][group * (Groups::size(arguments) + 1) + member];
  }

  /// With a gap after each group, so that their threads read different banks.
  Key keys_[Spec::Tile::kRows][Spec::kCols + Spec::kGroups];
  Groups groups_;
};

}  // namespace xl
