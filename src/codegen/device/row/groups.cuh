// Folds within groups of columns. The schedule gives a tile whole groups, and `GroupTile` is the same layout
// with each group as a row, so a group's threads combine as a row's do.
#pragma once

#include "folds.cuh"

namespace xl::row {

/// Gives each element its group's result. That is no stage: it is found again with each pass that is loaded.
template <class Folding>
struct InGroups : Bundle<Folding> {
  using Engine = typename Folding::Engine;
  using Col = typename Engine::Col;
  using Tile = typename Engine::Tile;
  using Groups = typename Engine::GroupTile;
  using State = typename Folding::State;
  using Value = decltype(some<Folding>().finish(0, some<State>(), 0));
  static constexpr int kRepeats = Engine::kSlots / Tile::kColSlots;
  /// A row that stays in registers has its groups folded once, however often they are used.
  static constexpr bool kHasGroups = !Engine::kHoldsRow;
  mutable Value results[kRepeats][Groups::kRowSlots];

  XL_FN explicit InGroups(const Folding& folding) : Bundle<Folding>{{folding}} {
    if constexpr (!kHasGroups) this->engine().sweep(folding, [&] { foldGroups(); });
  }

  XL_FN void prepare() const {
    if constexpr (kHasGroups) {
      itemOf<0>(*this).prepare();
      foldGroups();
    }
  }

  XL_FN Value operator()(int r, int s) const {
    return results[s / Tile::kColSlots][(r * Tile::kColSlots + s % Tile::kColSlots) / Groups::kColSlots];
  }

 private:
  XL_FN void foldGroups() const {
    const Folding& folding = itemOf<0>(*this);
    Engine& engine = this->engine();
    XL_UNROLL
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      const auto rowOf = [](int g) { return g * Groups::kColSlots / Tile::kColSlots; };
      const auto slotOf = [&](int g) {
        return repeat * Tile::kColSlots + g * Groups::kColSlots % Tile::kColSlots;
      };
      State states[Groups::kRowSlots];
      XL_UNROLL
      for (int g = 0; g < Groups::kRowSlots; ++g)
        states[g] = folding.template partial<Groups::kColSlots>(rowOf(g), slotOf(g));
      engine.exchangeInGroups(
          states, [&](int /*g*/, const State& a, const State& b) { return folding.combine(0, a, b); });
      XL_UNROLL
      for (int g = 0; g < Groups::kRowSlots; ++g) {
        const Col rest = engine.cols() - (engine.col(rowOf(g), slotOf(g)) & -Groups::kCols);
        results[repeat][g] =
            rest > 0 ? folding.finish(rowOf(g), states[g], lesser<Col>(rest, Groups::kCols)) : Value{};
      }
    }
  }
};

template <class Folding>
constexpr bool kIsFold = false;
template <class X, class Rule>
constexpr bool kIsFold<Fold<X, Rule>> = true;

template <class Folding>
XL_FN auto inGroups(const Folding& folding) {
  static_assert(kIsFold<Folding>, "inGroups takes sumOf, meanOf, productOf, countOf, maxOf, minOf or foldOf");
  static_assert(Folding::Engine::kHasGroupTile, "inGroups needs a spec with a groupSize");
  return InGroups<Folding>(folding);
}

}  // namespace xl::row
