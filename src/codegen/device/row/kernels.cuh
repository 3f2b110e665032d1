// The kernels that run a body.
#pragma once

#include "column_sums.cuh"
#include "engine.cuh"
#include "operands.cuh"

namespace xl::row {

/// The body, as instantiated for one Engine.
template <class Engine, template <class> class Row>
using Body = void (*)(Row<Engine>&);

template <class Spec, Phase kPhase, template <class> class Row, Body<Engine<Spec, kPhase>, Row> kBody>
XL_FN void runBody(Window<Spec> window, BandSums<Spec>* sums = nullptr) {
  Fragments<Spec> fragments;
  PerRow<Engine<Spec, kPhase>, typename Spec::Col> limit;
  Engine<Spec, kPhase> engine(window, fragments, limit, sums);
  Row<Engine<Spec, kPhase>> row{{&engine}};
  kBody(row);
  engine.finish();
}

/// For `Phase::finish`: a tile of its own, whose columns are slices.
template <class Spec>
struct Finishing : Spec {
  using Tile = typename Spec::FinishTile;
  using Inputs = List<>;
  static constexpr bool kPeelsHead = false;
};

template <class Spec, class... Tensors>
XL_FN void finishBand(const BandSums<Spec>& sums, const Window<Spec>& first, List<Tensors...> /*outputs*/) {
  (static_cast<const BandSum<Spec, Tensors>&>(sums).finish(first), ...);
}

/// For a body with outputs by column: see column_sums.cuh.
template <class Spec, template <class> class Row, Body<Engine<Spec, Phase::whole>, Row> kBody>
XL_FN void runBands(const Arguments& arguments) {
  BandSums<Spec> sums;
  XL_NO_UNROLL
  for (i64 skipped = 0;; skipped += Spec::kBands) {
    const Window<Spec> window(arguments, Spec::kSlices, skipped);
    if (window.firstRow >= arguments.rows) break;
    runBody<Spec, Phase::whole, Row, kBody>(window, &sums);
    if constexpr (Spec::Tile::kWarpSteps > 0) syncBlock();
  }
  finishBand(sums, Window<Spec>(arguments), typename Spec::ColumnOutputs{});
}

template <class Spec, class... Tensors>
XL_FN void finishColumns(const Arguments& arguments, List<Tensors...> /*outputs*/) {
  (addPartials<Spec, Tensors>(arguments), ...);
}

}  // namespace xl::row
