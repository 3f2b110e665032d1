// A Design is a Schedule with every choice made, and the sizes that follow from those choices. Each family
// has a pure function that makes one from a Problem and a Target: `designRows`, `designTopK` and
// `designSampling`. All of the heuristics are behind those three.
#pragma once

#include <stdexcept>

#include "codegen/schedule/access.h"
#include "codegen/schedule/product/product_design.h"
#include "codegen/schedule/segment/windows.h"
#include "codegen/schedule/select/strategy_designs.h"
#include "xorlane/schedule.h"
#include "xorlane/target.h"

namespace xorlane {

inline constexpr int kRegistersPerMultiprocessor = 1 << 16;
/// The static shared memory that each block of a cluster takes for its mbarriers.
inline constexpr int kMbarrierBytes = 32;

/// The scratch memory of a launch. Each row's slices leave `perRow` bytes. Any partial sums of columns
/// follow.
struct ScratchNeed {
  std::int64_t perRow = 0;
  std::int64_t partialRows = 0;  ///< The most partial sums that a column has.
  std::int64_t perPartialRow = 0;
  std::int64_t fixed = 0;  ///< The bytes that do not depend on the number of rows.

  std::int64_t bytes(std::int64_t rows) const {
    if (partialRows == 0) return fixed + perRow * rows;
    return fixed + roundUp(perRow * rows, kVectorBytes) + std::min(rows, partialRows) * perPartialRow;
  }
};

struct Design {
  Strategy strategy = Strategy::automatic;
  Tile tile;
  Access access;
  int busyRows = 0;  ///< The rows of the tile that are used, or 0 if all are.
  int repeats = 1;
  std::int64_t passes = 1;
  int slices = 1;
  bool interleaves = false;  ///< The slices take a row's passes in turn, which spreads a run of winners.
  int registers = 0;
  int stateBytes = 0;       ///< Only for bodies: the room for the state of one stage.
  int persistentTiles = 0;  ///< Only for sums across rows: the tiles that take all the rows in turn.
  /// Under dependent launch, the kernel lets the next one start early, since it leaves the GPU nearly free.
  bool releasesEarly = false;
  int sharedBytes = 0;
  ScratchNeed scratch;
  /// The family's estimate of these kernels' time on `rows` rows, in microseconds. See cost_model.h.
  double (*estimate)(const Problem& problem, const Target& target, const Design& design,
                     std::int64_t rows) = nullptr;
  std::optional<ProductDesign> products;
  std::optional<WindowRule> windows;  ///< Only for segments.

  // Only top-k uses the remaining fields.
  int entryBytes = 0;
  int colShift = 0;
  std::optional<SelectionDesign> selection;
  std::optional<Tile> expertGroups;  ///< Each row of this tile is one group of experts.
  std::optional<NetworkDesign> network;
  std::optional<BitonicDesign> bitonic;
  std::optional<GridDesign> grid;
  std::optional<SieveDesign> sieve;

  /// All the shared memory that a block takes, which is what must fit the Target.
  int blockBytes() const { return sharedBytes + mbarrierBytes(); }
  int mbarrierBytes() const { return tile.blocks() > 1 ? kMbarrierBytes : 0; }
  bool usesTma() const { return products && products->usesTma; }
  std::int64_t sliceCols() const { return passes * repeats * tile.cols(); }
  /// The parts of a row. If there are several, each leaves a state in scratch memory.
  int parts() const { return slices * access.folds; }
  int chunk() const {
    if (network) return network->chunk;
    if (products && products->lists && products->lists->sample) return products->lists->sample->stride;
    return selection && selection->chunkTile ? selection->chunkTile->cols() : 0;
  }
};

/// Returns an optional part of a Design whose family always has that part.
template <class Optional>
auto& present(Optional& part) {
  if (!part) throw std::logic_error("the design lacks a part of its family");
  return *part;
}

Design designTopK(const Problem& problem, const Target& target, const Schedule& schedule);

}  // namespace xorlane
