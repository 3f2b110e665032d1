// `inGroups`, which folds each group of neighbouring columns, as block-wise quantisation needs.
//
// The schedule gives each tile whole groups. `GroupTile` is the tile's own layout with each group seen as a
// row, so a group's threads combine their states just as a row's threads do. For example, a tile of 1 x 512
// with groups of 128 has a GroupTile of 4 x 128.
#pragma once

#include "by_pass.cuh"
#include "folds.cuh"

namespace xl::row {

/// A value that gives each element the result of its group. It is not a stage: the groups are folded again
/// for each pass that is loaded.
template <class Folding>
struct InGroups : Composite<Folding> {
  using Engine = typename Folding::Engine;
  using Col = typename Engine::Col;
  using Tile = typename Engine::Tile;
  using Groups = typename Engine::GroupTile;
  using State = typename Folding::State;
  using Value = decltype(declared<Folding>().finish(0, declared<State>(), 0));
  static constexpr int kRepeats = Engine::kSlots / Tile::kColSlots;
  /// The groups of a held row are folded once, in the constructor, however often they are used.
  static constexpr bool kHasGroups = !Engine::kHoldsRow;
  mutable Value results[kRepeats][Groups::kRowSlots];

  XL_FN explicit InGroups(const Folding& folding) : Composite<Folding>{{folding}} {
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

/// The same value, for an `x` that is equal in all the columns of a group. A thread computes it once for each
/// of its groups. The compiler would repeat a division or a conversion for each element.
template <class X>
XL_FN auto onceInGroups(const X& x) {
  using Engine = typename X::Engine;
  static_assert(Engine::kHasGroupTile, "onceInGroups needs a spec with a groupSize");
  return byPass<typename X::Value>(
      [](BySlot<Engine, typename X::Value>& slots, const X& own) {
        XL_UNROLL
        for (int i = 0; i < Engine::kRowSlots * Engine::kSlots; ++i)
          slots[i] = i % Engine::GroupTile::kColSlots == 0 ? own(i / Engine::kSlots, i % Engine::kSlots)
                                                           : slots[i - 1];
      },
      x);
}

}  // namespace xl::row
