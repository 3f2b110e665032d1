// The kernels of `sample` and `samplingProbs`. sampler.cuh has the algorithm.
#pragma once

#include "logprobs.cuh"

namespace xl::sampling {

template <class Spec>
XL_FN i64 rowOfTile(const Arguments& arguments, u32 tilesPerRow = 1) {
  return arguments.firstRowTile + blockInGrid() / Spec::Tile::kBlocks / tilesPerRow;
}

/// The first kernel for a split row. It leaves the summaries in scratch memory for the operation's own
/// kernel.
template <class Spec>
XL_FN void summariseSlice(const Arguments& arguments) {
  Sampler<Spec> sampler(arguments, rowOfTile<Spec>(arguments, Spec::kSlices));
  sampler.summarise(blockInGrid() % Spec::kSlices, [&] {
    sampler.row.loadSettings();
    return 1;
  });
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
  const RandomStream<Spec> random(arguments, row, row);
  Sampler<Spec> sampler(arguments, row);
  if (!sampler.readToDraw(random)) return;
  writeOnce<Spec, typename Spec::Valid>(arguments, row, sampler.isUsable());
  const u32 token = sampler.draw(random);
  writeOnce<Spec, typename Spec::Tokens>(arguments, row, token);
  if constexpr (kPresent<typename Spec::Logprobs>) {
    if (blockInGrid() % Spec::Tile::kBlocks == 0) LogprobWriter<Spec>(arguments, row).write(sampler, token);
  }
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
  const auto load = [&](u32 chunk) {
    const bool matters =
        !distribution.isCertain && chunk < row.chunks && row.mayPass(chunk, distribution.cutoff);
    return row.logits.template load<Chunks>(matters ? chunk : row.chunks);
  };
  // A few chunks' loads are in flight at once.
  constexpr int kAhead = lesser(Spec::kRepeats, 4);
  typename Logits<Spec>::template Loaded<Chunks> loaded[kAhead];
  XL_NO_UNROLL
  for (u32 first = chunkInTile<Chunks>(); first * Chunks::kCols < cols; first += kAhead * Chunks::kRows) {
    XL_UNROLL
    for (int i = 0; i < kAhead; ++i) loaded[i] = load(first + i * Chunks::kRows);
    XL_UNROLL
    for (int i = 0; i < kAhead; ++i) {
      const u32 chunk = first + i * Chunks::kRows;
      Values<Chunks> values = row.logits.valuesOf(loaded[i]);
      const f32 least = row.logits.dropLateTies(values, chunk, distribution.cutoff);
      ChunkFragment<Spec, Chunks, typename Spec::Probs>::store(row.logits, chunk, cols, [&](int s) {
        return sampler.probabilityOf(distribution, values.of[s], least);
      });
    }
  }
  // A certain row has only zeros so far, since none of its chunks was loaded.
  if (!distribution.isCertain) return;
  keepStoresInOrder();
  syncRow<typename Spec::Tile>();
  if (threadInTile<Chunks>() == 0)
    *addressOf<typename Spec::Probs>(arguments, index, tokenOf(distribution.cutoff)) =
        narrow<typename Spec::Probs::Element>(1.0F);
}

}  // namespace xl::sampling
