// The reductions and the softmax of a DeviceHeader. They run the row language's reducers on a tile that the
// caller's kernel already holds in registers. `useRowLanguage` in header/tiles.cpp prints their Spec.
#pragma once

#include "../row/exponentials.cuh"
#include "../row/maths.cuh"
#include "../row/moments.cuh"
#include "../row/positions.cuh"
#include "../tile/all_reduce.cuh"
#include "../tile/registers.cuh"

namespace xl::row {

/// A small replacement for the Engine, with only what one verb needs when the tile is in registers.
template <class Spec>
struct BlockEngine {
  using Tile = typename Spec::Tile;
  using Element = typename Spec::Element;
  using Held = Slots<Spec, Element>;
  using Real = typename Spec::Real;
  using Col = int;
  using Integer = typename Spec::Integer;
  static constexpr int kRowSlots = Tile::kRowSlots, kSlots = Tile::kColSlots;
  static constexpr bool kHasRoomToKeep = sizeof(Element) == sizeof(Real) || kRowSlots * kSlots <= 40;

  struct Elements : Source<BlockEngine> {
    using Value = Wide<Element>;
    XL_FN Value operator()(int r, int s) const { return widen(this->engine().held(r, s)); }
  };
  struct Columns : Source<BlockEngine> {
    using Value = int;
    XL_FN int operator()(int r, int s) const { return col(r, s); }
  };

  Held held;
  int validCols;

  XL_FN int cols() const { return validCols; }
  XL_FN static bool hasRow(int /*r*/) { return true; }
  XL_FN static int col(int r, int s) { return Held::col(r, s); }
  XL_FN static int distance(int r, int s) { return col(r, s) - col(r, 0); }
  XL_FN bool holds(int r, int s) const { return validCols >= Tile::kCols || col(r, s) < validCols; }
  XL_FN static bool isLive(int /*r*/) { return true; }

  /// Runs one stage. Unless `kEverywhere` is set, only the first thread of each row gets the result.
  template <bool kEverywhere, class Reducer, class Scratch>
  XL_FN static auto reduce(const Reducer& reducer, Scratch& storage) {
    using State = typename Reducer::State;
    static_assert(sizeof(ReduceScratch<Tile, State>) <= sizeof(Scratch));
    auto& scratch = reinterpret_cast<ReduceScratch<Tile, State>&>(storage);
    State states[kRowSlots];
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) states[r] = reducer.partial(r);
    const auto combine = [&](int r, const State& a, const State& b) { return reducer.combine(r, a, b); };
    kEverywhere ? allReduce<Tile>(states, scratch, combine) : reduceToFirst<Tile>(states, scratch, combine);
    return reducer.result([&](int r) { return states[r]; });
  }
};

/// `Verb::of(x, col)` gives a reducer, and `Verb::valueOf(result)` picks a value by row from that reducer's
/// result.
template <class Spec, class Verb>
class BlockReduce {
  using Engine = BlockEngine<Spec>;
  using Tile = typename Spec::Tile;
  using Elements = typename Engine::Elements;
  using Columns = typename Engine::Columns;

 public:
  /// StateStorage for one State. It is declared by size, because nvcc does not let code outside a device
  /// function name a type that such a function deduces.
  struct StateStorage {
    u32 words[Spec::kStateWords];
  };
  using Scratch = ReduceScratch<Tile, StateStorage>;

  /// Returns whether this thread is the first of its rows.
  template <bool kEverywhere, class Result, int kRegisters>
  XL_FN static bool run(const typename Spec::Element (&x)[kRegisters], Result (&results)[kRegisters],
                        Scratch& scratch, int cols) {
    Engine engine{Engine::Held::of(x), lesser(greater(cols, 0), int{Tile::kCols})};
    const auto values = Verb::valueOf(
        Engine::template reduce<kEverywhere>(Verb::of(Elements{&engine}, Columns{&engine}), scratch));
    Slots<Spec, Result> slots;
    XL_UNROLL
    for (int i = 0; i < slots.kCount; ++i) slots.values[i] = static_cast<Result>(values(i / Tile::kColSlots));
    slots.copyTo(results);
    return Tile::copy(threadInBlock()) == 0 && Tile::indexInRow(threadInBlock()) == 0;
  }
};

template <class Spec, Logs kLog, bool kZeroesMaskedRows>
class BlockSoftmax {
  using Engine = BlockEngine<Spec>;
  using Real = typename Spec::Real;

 public:
  using Scratch = ReduceScratch<typename Spec::Tile, WeightedSums<Real, 0>>;

  template <int kRegisters>
  XL_FN static void run(typename Spec::Element (&x)[kRegisters], Scratch& scratch, Real scale, int cols) {
    Engine engine{Engine::Held::of(x), cols};
    const auto counts = cols >= Spec::Tile::kCols || typename Engine::Columns{&engine} < cols;
    const auto logits = where(counts, typename Engine::Elements{&engine}, -kInfinity);
    const auto sums = Engine::template reduce<true>(exponentialsOf<kLog>(scaled(logits, scale)), scratch);
    const auto results = [&] {
      if constexpr (kLog == kWithLogs) {
        return where(kZeroesMaskedRows && sums.isEmpty(), -kInfinity, sums.logProbabilities());
      } else {
        return where(kZeroesMaskedRows && sums.isEmpty(), 0, sums.probabilities());
      }
    }();
    typename Engine::Held normalized;
    XL_UNROLL
    for (int i = 0; i < normalized.kCount; ++i)
      normalized.values[i] = narrow<typename Spec::Element>(results(i / Engine::kSlots, i % Engine::kSlots));
    normalized.copyTo(x);
  }
};

}  // namespace xl::row
