// The schedule of the sampler, whose algorithm is at the head of device/sample/sampler.cuh.
#pragma once

#include "codegen/schedule/design.h"

namespace xorlane {

/// The longest logit bias of a row, which is also vLLM's limit. The list lies in shared memory.
inline constexpr int kMostBiasedTokens = 1024;
/// The most tokens that the sampler sorts, and so the most whose log-probabilities it gives.
inline constexpr int kMostSortedTokens = 256;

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
  /// 2 if the kernel also summarises the raw logits or a draft model's (plain_row.cuh), and otherwise 1.
  int summarySets = 1;
  /// The shared memory of token_bias.cuh and of plain_row.cuh. It follows the sampler's own, in this order.
  int biasBytes = 0;
  int plainRowBytes = 0;
};

std::pair<Design, SamplerDesign> designSampling(const Problem& problem, const Target& target,
                                                const Schedule& schedule);
/// Estimates the time of a Design's kernels on `rows` rows, in microseconds.
double estimateSampling(const Problem& problem, const Target& target, const Design& design,
                        std::int64_t rows);

}  // namespace xorlane
