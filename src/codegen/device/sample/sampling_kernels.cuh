// The kernels of `sample` and `samplingProbs`. sampler.cuh has the algorithm.
#pragma once

#include "sampler.cuh"

namespace xl::sampling {

template <class Spec>
XL_FN i64 rowOfTile(const Arguments& arguments, u32 tilesPerRow = 1) {
  return arguments.firstRowTile + blockInGrid() / Spec::Tile::kBlocks / tilesPerRow;
}

/// The first kernel for a split row. It leaves the summaries in scratch memory for the operation's own
/// kernel.
template <class Spec>
XL_FN void summariseSlice(const Arguments& arguments) {
  Sampler<Spec>(arguments, rowOfTile<Spec>(arguments, Spec::kSlices))
      .row.summarise(blockInGrid() % Spec::kSlices, [] { return 1; });
}

/// Lets one thread write the row's element of an output, if the call has that output.
template <class Spec, class Tensor, class Value>
XL_FN void writeOnce(const Arguments& arguments, i64 row, Value value) {
  if constexpr (kPresent<Tensor>) {
    if (threadInTile<typename Spec::Tile>() == 0) *addressOf<Tensor>(arguments, row) = value;
  }
}

template <class Spec>
XL_FN void sample(const Arguments& arguments) {
  const i64 row = rowOfTile<Spec>(arguments);
  const RandomStream random = randomStreamOf<Spec>(arguments, row, row);
  Sampler<Spec> sampler(arguments, row);
  if (!sampler.readToDraw(random)) return;
  writeOnce<Spec, typename Spec::Valid>(arguments, row, sampler.isUsable());
  writeOnce<Spec, typename Spec::Tokens>(arguments, row, sampler.draw(random));
}

/// Writes every token's probability. A chunk whose maximum is below the cutoff gets zeros without being read
/// again.
template <class Spec>
XL_FN void samplingProbs(const Arguments& arguments) {
  using Chunks = typename Spec::ChunkTile;
  const i64 index = rowOfTile<Spec>(arguments);
  Sampler<Spec> sampler(arguments, index);
  sampler.read();
  const Distribution distribution = sampler.distribution();
  const RowSummary<Spec>& row = sampler.row;
  const u32 cols = Spec::cols(arguments);
  XL_NO_UNROLL
  for (u32 chunk = chunkInTile<Chunks>(); chunk * Chunks::kCols < cols; chunk += Chunks::kRows) {
    const bool matters = chunk < row.chunks && row.maxOf(chunk) >= logitOf(distribution.cutoff);
    const auto values = row.logits.valuesOf(row.logits.template load<Chunks>(matters ? chunk : row.chunks));
    ChunkFragment<Spec, Chunks, typename Spec::Probs>::store(arguments, index, chunk, cols, [&](int s) {
      return sampler.probabilityOf(distribution, values.of[s], tokenAt<Chunks>(chunk, s));
    });
  }
}

}  // namespace xl::sampling
