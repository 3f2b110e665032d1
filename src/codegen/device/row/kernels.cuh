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
XL_FN void runOn(Window<Spec>& window, Fragments<Spec>& fragments, BandSums<Spec>* sums) {
  PerRow<Engine<Spec, kPhase>, typename Spec::Col> limit;
  Engine<Spec, kPhase> engine(window, fragments, limit, sums);
  Row<Engine<Spec, kPhase>> row{{&engine}};
  kBody(row);
  engine.finish();
}

template <class Spec, Phase kPhase, template <class> class Row, Body<Engine<Spec, kPhase>, Row> kBody>
XL_FN void runBody(Window<Spec> window) {
  Fragments<Spec> fragments;
  runOn<Spec, kPhase, Row, kBody>(window, fragments, nullptr);
}

/// For a kernel that has started early. What it asks of the cache, no one can tell from not asking.
template <class Spec, class... Tensors>
XL_FN void prefetchInputs(const Arguments& arguments, List<Tensors...> /*inputs*/) {
  const Window<Spec> window(arguments);
  (Fragment<Spec, Tensors>::prefetch(window), ...);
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
XL_FN void finishBand(const BandSums<Spec>& sums, const Window<Spec>& first, List<Tensors...> /*outputs*/) {
  (static_cast<const BandSum<Spec, Tensors>&>(sums).finish(first), ...);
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
  XL_FN static void start(const Window<Spec>& window) {
    if (window.firstRow < window.arguments.rows)
      (Fragment<Spec, Tensors>::stage(window, roomOf<Tensors>()), ...);
  }
  XL_FN static void take([[maybe_unused]] const Window<Spec>& window,
                         [[maybe_unused]] Fragments<Spec>& fragments) {
    awaitCopies();
    (static_cast<Fragment<Spec, Tensors>&>(fragments).loadStaged(window, roomOf<Tensors>()), ...);
  }
};

/// For a body with outputs by column: see column_sums.cuh.
template <class Spec, template <class> class Row, Body<Engine<Spec, Phase::whole>, Row> kBody>
XL_FN void runBands(const Arguments& arguments) {
  BandSums<Spec> sums;
  Staging<Spec>::start(Window<Spec>(arguments));
  XL_NO_UNROLL
  for (i64 skipped = 0;; skipped += Spec::kBands) {
    Window<Spec> window(arguments, Spec::kSlices, skipped);
    if (window.firstRow >= arguments.rows) break;
    Fragments<Spec> fragments;
    Staging<Spec>::take(window, fragments);
    Staging<Spec>::start(Window<Spec>(arguments, Spec::kSlices, skipped + Spec::kBands));
    runOn<Spec, Phase::whole, Row, kBody>(window, fragments, &sums);
    if constexpr (Spec::Tile::kWarpSteps > 0) syncBlock();
  }
  finishBand(sums, Window<Spec>(arguments), typename Spec::ColumnOutputs{});
}

/// Consecutive blocks take an output each.
template <class Spec, class... Tensors>
XL_FN void finishColumns(const Arguments& arguments, List<Tensors...> /*outputs*/) {
  const i64 group = arguments.firstGroup + blockInGrid() / sizeof...(Tensors);
  u32 output = 0;
  ((blockInGrid() % sizeof...(Tensors) == output++ ? addPartials<Spec, Tensors>(arguments, group) : void()),
   ...);
}

}  // namespace xl::row
