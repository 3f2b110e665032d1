// The schedule of the sampler, whose algorithm is at the head of device/sample/sampler.cuh.
#pragma once

#include "codegen/schedule/design.h"

namespace xorlane {

/// The tiles and sizes that the sampler needs besides its Design, whose own tile is for the first read.
struct SamplerDesign {
  /// One row over all of a block's threads.
  Tile block;
  /// One row over the block's leader warps, which sum and search the chunks' summaries.
  Tile leaders;
  /// The Design's tile, seen with each chunk as a row.
  Tile chunks;
  /// One block with each chunk as a row, for the chunks that are read a second time.
  Tile reread;
  /// A row for each token that is being sorted. The row's lanes count the tokens that rank above it.
  Tile counters;
  /// The number of chunks, padded so that every leader thread gets equally many summaries.
  std::int64_t summaries = 0;
  /// The tokens that the list of token_list.cuh holds.
  std::int64_t listed = 0;
  /// The log2 of the number of bins in token_histogram.cuh.
  int binBits = 0;
};

std::pair<Design, SamplerDesign> designSampling(const Problem& problem, const Target& target,
                                                const Schedule& schedule);
/// Estimates the time of a Design's kernels on `rows` rows, in microseconds.
double estimateSampling(const Problem& problem, const Target& target, const Design& design,
                        std::int64_t rows);

}  // namespace xorlane
