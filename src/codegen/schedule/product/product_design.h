// What the kernels of rows that are products need besides the Design. device/product/product_spec.cuh has a
// map of their code.
#pragma once

#include <optional>

#include "layout/analysis/tile.h"
#include "xorlane/products.h"

namespace xorlane {

/// Top-k's sample: see device/product/product_sample.cuh.
struct SampleDesign {
  int stride = 1;
  int groups = 1;
  int slices = 1;
};

/// Top-k's lists: see device/product/product_lists.cuh.
struct ListDesign {
  Tile warpTile;
  int warpBinBits = 0;
  std::optional<SampleDesign> sample;
  std::int64_t likely = 0;  ///< About this many of a row's scores reach the sample's limit.
  std::int64_t pruned = 0, kept = 0, capacity = 0;
  std::int64_t rowBytes = 0;
  int sweepingBlocks = 0;
  int sortSharedBytes = 0;
  /// If the scores only screen the keys: the room for one batch's key terms. Otherwise 0.
  std::int64_t keyTerms = 0;
  bool findsKeyTerms = false;  ///< The kernel of the lists computes the terms, and no kernel before it.
  double relativeError = 0;
};

struct ProductDesign {
  ProductInstruction instruction;
  /// Maps each register of the Design's tile to the instruction's own number for it.
  LinearLayout accumulator;
  /// Maps a byte of a chunk, and then a row, to its offset in a buffer.
  LinearLayout swizzle;
  /// For mma.sync: these map the number of an ldmatrix, and then a thread, to the offset that the thread
  /// gives.
  std::optional<LinearLayout> queryMatrices, keyMatrices;
  Tile pieceTile;
  /// The power of two that bounds the number of keys. The kernel takes the number itself at launch.
  std::int64_t mostKeys = 0;
  std::int64_t rowsPerBatch = 0;
  int residentBlocks = 1;  ///< On each multiprocessor.
  int buffers = 0;
  int buffersAt = 0;
  bool keepsQueries = false;
  bool usesTma = false;
  std::optional<ListDesign> lists;
};

}  // namespace xorlane
