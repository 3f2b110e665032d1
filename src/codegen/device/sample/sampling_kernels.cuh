// The kernels of sample and samplingProbs.
#pragma once

#include "sampler.cuh"

namespace xl::sampling {

template <class Spec>
XL_FN i64 rowOfTile(const Arguments& arguments, u32 tilesPerRow = 1) {
  return arguments.firstRowTile + blockInGrid() / Spec::Tile::kBlocks / tilesPerRow;
}

/// A row that is split leaves its summaries in scratch memory, for one of the kernels below.
template <class Spec>
XL_FN void streamSlice(const Arguments& arguments) {
  Sampler<Spec>(arguments, rowOfTile<Spec>(arguments, Spec::kSlices))
      .row.stream(blockInGrid() % Spec::kSlices, [] { return 1; });
}

template <class Spec, class Tensor, class Value>
XL_FN void writeOnce(const Arguments& arguments, i64 row, Value value) {
  if constexpr (kPresent<Tensor>) {
    if (threadInTile<typename Spec::Tile>() == 0) *addressOf<Tensor>(arguments, row) = value;
  }
}

template <class Spec>
XL_FN void sample(const Arguments& arguments) {
  const i64 row = rowOfTile<Spec>(arguments);
  const Dice dice = diceOf<Spec>(arguments, row, row);
  Sampler<Spec> sampler(arguments, row);
  if (!sampler.readToDraw(dice)) return;
  writeOnce<Spec, typename Spec::Valid>(arguments, row, sampler.isUsable());
  writeOnce<Spec, typename Spec::Tokens>(arguments, row, sampler.draw(dice));
}

template <class Spec>
XL_FN void samplingProbs(const Arguments& arguments) {
  using Chunks = typename Spec::ChunkTile;
  const i64 index = rowOfTile<Spec>(arguments);
  Sampler<Spec> sampler(arguments, index);
  sampler.read();
  const Distribution distribution = sampler.distribution();
  const Survey<Spec>& row = sampler.row;
  const u32 cols = Spec::cols(arguments);
  XL_NO_UNROLL
  for (u32 chunk = teamOf<Chunks>(); chunk * Chunks::kCols < cols; chunk += Chunks::kRows) {
    const bool matters = chunk < row.chunks && row.topOf(chunk) >= logitOf(distribution.floor);
    const auto values = row.logits.valuesOf(row.logits.template load<Chunks>(matters ? chunk : row.chunks));
    ChunkShare<Spec, Chunks, typename Spec::Probs>::store(arguments, index, chunk, cols, [&](int s) {
      return sampler.probabilityOf(distribution, values.of[s], tokenAt<Chunks>(chunk, s));
    });
  }
}

}  // namespace xl::sampling
