// The kernels that run a body.
#pragma once

#include "column_sums.cuh"
#include "engine.cuh"
#include "places.cuh"

namespace xl::row {

/// The body, as instantiated for one Engine.
template <class Engine, template <class> class Row>
using Body = void (*)(Row<Engine>&);

/// `fragments` has those inputs that were staged.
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
  Fragments<Spec> fragments;
  runOn<Spec, kPhase, Row, kBody>(view, fragments, nullptr);
}

/// For a kernel that has started early. What it asks of the cache, no one can tell from not asking.
template <class Spec, class... Tensors>
XL_FN void prefetchInputs(const Arguments& arguments, List<Tensors...> /*inputs*/) {
  const TileView<Spec> view(arguments);
  (Fragment<Spec, Tensors>::prefetch(view), ...);
}

/// For `Phase::finish`: a tile of its own, whose columns are slices.
template <class Spec>
struct Finishing : Spec {
  using Tile = typename Spec::FinishTile;
  using Inputs = List<>;
  static constexpr int kBusyRows = 0, kFolds = 1;
  static constexpr bool kPeelsHead = false, kHasRowVectors = false;
};

template <class Spec, class... Tensors>
XL_FN void storePartialSums(const PartialSums<Spec>& sums, const TileView<Spec>& first,
                            List<Tensors...> /*outputs*/) {
  (static_cast<const PartialSum<Spec, Tensors>&>(sums).finish(first), ...);
}

/// A band's next rows, on their way through shared memory. Its sums leave room for few blocks, which would
/// otherwise leave memory idle while they compute.
template <class Spec, class Tensors = typename Spec::StagedInputs>
struct Staging;
template <class Spec, class... Tensors>
struct Staging<Spec, List<Tensors...>> {
  template <class Tensor>
  XL_FN static auto& roomOf() {
    using Staged = typename Fragment<Spec, Tensor>::Staged;
    static_assert(Tensor::kStagedAt + sizeof(Staged) <= Spec::kSharedBytes);
    return *reinterpret_cast<Staged*>(static_cast<u8*>(sharedMemory()) + Tensor::kStagedAt);
  }
  XL_FN static void start(const TileView<Spec>& view) {
    if (view.firstRow < view.arguments.rows) (Fragment<Spec, Tensors>::stage(view, roomOf<Tensors>()), ...);
  }
  XL_FN static void take([[maybe_unused]] const TileView<Spec>& view,
                         [[maybe_unused]] Fragments<Spec>& fragments) {
    awaitCopies();
    (static_cast<Fragment<Spec, Tensors>&>(fragments).loadStaged(view, roomOf<Tensors>()), ...);
  }
};

/// For a body with outputs by column: see column_sums.cuh.
template <class Spec, template <class> class Row, Body<Engine<Spec, Phase::whole>, Row> kBody>
XL_FN void runPersistent(const Arguments& arguments) {
  PartialSums<Spec> sums;
  Staging<Spec>::start(TileView<Spec>(arguments));
  XL_NO_UNROLL
  for (i64 skipped = 0;; skipped += Spec::kPersistentTiles) {
    TileView<Spec> view(arguments, Spec::kSlices, skipped);
    if (view.firstRow >= arguments.rows) break;
    Fragments<Spec> fragments;
    Staging<Spec>::take(view, fragments);
    Staging<Spec>::start(TileView<Spec>(arguments, Spec::kSlices, skipped + Spec::kPersistentTiles));
    runOn<Spec, Phase::whole, Row, kBody>(view, fragments, &sums);
    if constexpr (Spec::Tile::kWarpSteps > 0) syncBlock();
  }
  storePartialSums(sums, TileView<Spec>(arguments), typename Spec::ColumnOutputs{});
}

/// Consecutive blocks take an output each.
template <class Spec, class... Tensors>
XL_FN void finishColumns(const Arguments& arguments, List<Tensors...> /*outputs*/) {
  const i64 group = arguments.firstRowTile + blockInGrid() / sizeof...(Tensors);
  u32 output = 0;
  ((blockInGrid() % sizeof...(Tensors) == output++ ? addPartials<Spec, Tensors>(arguments, group) : void()),
   ...);
}

}  // namespace xl::row
