// The functions that a row kernel's entry points call. Each builds an Engine (engine.cuh) and a Row, and runs
// the body on them. `generateRows` in print/rows.cpp decides which of them an operation needs.
#pragma once

#include "column_sums.cuh"
#include "engine.cuh"
#include "places.cuh"

namespace xl::row {

/// The body, as instantiated for one Engine.
template <class Engine, template <class> class Row>
using Body = void (*)(Row<Engine>&);

/// Runs the body on one row tile. `fragments` already holds any inputs that were staged through shared
/// memory.
template <class Spec, Phase kPhase, template <class> class Row, Body<Engine<Spec, kPhase>, Row> kBody>
XL_FN void runOn(TileView<Spec>& view, Fragments<Spec>& fragments, PartialSums<Spec>* sums) {
  PerRow<Engine<Spec, kPhase>, typename Spec::Col> limit;
  Engine<Spec, kPhase> engine(view, fragments, limit, sums);
  Row<Engine<Spec, kPhase>> row{{&engine}};
  kBody(row);
  engine.finish();
}

template <class Spec, Phase kPhase, template <class> class Row, Body<Engine<Spec, kPhase>, Row> kBody>
XL_FN void runBody(TileView<Spec> view) {
  if (Spec::kSkipsSlicesOf > 0 && view.slice >= view.parts()) return;
  Fragments<Spec> fragments;
  runOn<Spec, kPhase, Row, kBody>(view, fragments, nullptr);
}

/// Prefetches the inputs under dependent launch. This is safe before the previous kernel ends, because a
/// prefetch changes no result.
template <class Spec, class... Tensors>
XL_FN void prefetchInputs(const Arguments& arguments, List<Tensors...> /*inputs*/) {
  const TileView<Spec> view(arguments);
  (Fragment<Spec, Tensors>::prefetch(view), ...);
}

/// The Spec of a `Phase::finish` kernel. That kernel has a tile of its own, whose columns are a row's slices.
template <class Spec>
struct FinishSpec : Spec {
  using Tile = typename Spec::FinishTile;
  using Inputs = List<>;
  static constexpr int kBusyRows = 0, kFolds = 1, kRowsPerBatch = 0;
  static constexpr bool kPeelsHead = false, kHasRowVectors = false;
};

template <class Spec, class... Tensors>
XL_FN void storePartialSums(PartialSums<Spec>& sums, const TileView<Spec>& first,
                            List<Tensors...> /*outputs*/) {
  (static_cast<PartialSum<Spec, Tensors>&>(sums).finish(first), ...);
}

/// Copies a persistent tile's next rows to shared memory while it works on the current ones. The column sums
/// take so many registers that few blocks fit on a multiprocessor, and memory would otherwise be idle while
/// those blocks compute.
template <class Spec, class Tensors = typename Spec::StagedInputs>
struct Staging;
template <class Spec, class... Tensors>
struct Staging<Spec, List<Tensors...>> {
  template <class Tensor>
  XL_FN static auto& bufferOf() {
    using Staged = typename Fragment<Spec, Tensor>::Staged;
    static_assert(Tensor::kStagedAt + sizeof(Staged) <= Spec::kSharedBytes);
    return *reinterpret_cast<Staged*>(static_cast<u8*>(sharedMemory()) + Tensor::kStagedAt);
  }
  XL_FN static void start(const TileView<Spec>& view) {
    if (view.firstRow < view.arguments.rows) (Fragment<Spec, Tensors>::stage(view, bufferOf<Tensors>()), ...);
  }
  XL_FN static void take([[maybe_unused]] const TileView<Spec>& view,
                         [[maybe_unused]] Fragments<Spec>& fragments) {
    awaitCopies();
    (static_cast<Fragment<Spec, Tensors>&>(fragments).loadStaged(view, bufferOf<Tensors>()), ...);
  }
};

/// An input that is loaded in pieces cannot be staged, because a background copy must be aligned. Its next
/// rows are brought into the L2 cache instead.
template <class Spec, class... Tensors>
XL_FN void prefetchUnaligned(const TileView<Spec>& view, List<Tensors...> /*inputs*/) {
  if (Spec::kPasses > 1 || view.firstRow >= view.arguments.rows) return;
  ((Tensors::kJoined > Tensors::kAccess && (Spec::kLoadedFirst >> Tensors::kIndex & 1) != 0
        ? Fragment<Spec, Tensors>::prefetch(view)
        : void()),
   ...);
}

/// Places a tile by its index in the grid.
template <class Spec>
struct InGridOrder {
  const Arguments& arguments;

  XL_FN TileView<Spec> view(i64 skipped = 0) const {
    return TileView<Spec>(arguments, Spec::kSlices, skipped);
  }
};

/// Runs a body that has outputs by column, on one row tile after another. See column_sums.cuh.
template <class Spec, template <class> class Row, Body<Engine<Spec, Phase::whole>, Row> kBody,
          class Place = InGridOrder<Spec>>
XL_FN void runPersistent(const Arguments& arguments) {
  const Place place{arguments};
  PartialSums<Spec> sums;
  Staging<Spec>::start(place.view());
  XL_NO_UNROLL
  for (i64 skipped = 0;; skipped += Spec::kPersistentTiles) {
    TileView<Spec> view = place.view(skipped);
    if (view.firstRow >= arguments.rows) break;
    Fragments<Spec> fragments;
    Staging<Spec>::take(view, fragments);
    const TileView<Spec> next = place.view(skipped + Spec::kPersistentTiles);
    Staging<Spec>::start(next);
    prefetchUnaligned(next, typename Spec::Inputs{});
    runOn<Spec, Phase::whole, Row, kBody>(view, fragments, &sums);
    if constexpr (Spec::Tile::kWarpSteps > 0) syncBlock();
  }
  storePartialSums(sums, place.view(), typename Spec::ColumnOutputs{});
}

/// Does nothing if the output has no such set. That of an empty batch, 0 x 1 x C, has none at all.
template <class Spec, class Tensor>
XL_FN void addPartialsIfOwn(const Arguments& arguments, i64 rowTile, u32 set) {
  if constexpr (Tensor::kSets > 0) {
    if (set < Tensor::kSets) addPartials<Spec, Tensor>(arguments, rowTile, set % Tensor::kSets);
  }
}

/// The last kernel of a sum across rows. Consecutive blocks take the sets of the outputs in turn.
template <class Spec, class... Tensors>
XL_FN void finishColumns(const Arguments& arguments, List<Tensors...> /*outputs*/) {
  constexpr u64 kAllSets = (u64{Tensors::kSets} + ...);
  const i64 rowTile = arguments.firstRowTile + blockInGrid() / kAllSets;
  u32 set = blockInGrid() % kAllSets;
  ((addPartialsIfOwn<Spec, Tensors>(arguments, rowTile, set), set -= Tensors::kSets), ...);
}

}  // namespace xl::row
