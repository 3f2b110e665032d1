// A Schedule with every choice made, and what follows from it. All heuristics are behind the last three
// functions, which are pure.
#pragma once

#include "codegen/schedule/access.h"
#include "codegen/schedule/select/strategy_designs.h"
#include "xorlane/schedule.h"
#include "xorlane/target.h"

namespace xorlane {

inline constexpr int kRegistersPerMultiprocessor = 1 << 16;
/// What a block of a cluster has besides its dynamic shared memory.
inline constexpr int kMbarrierBytes = 32;

/// The scratch memory of a launch: what each row's slices leave, and then the partial sums of columns.
struct ScratchNeed {
  std::int64_t perRow = 0;
  std::int64_t partialRows = 0;  ///< The most that there are.
  std::int64_t perPartialRow = 0;

  std::int64_t bytes(std::int64_t rows) const {
    if (partialRows == 0) return perRow * rows;
    return roundUp(perRow * rows, kVectorBytes) + std::min(rows, partialRows) * perPartialRow;
  }
};

struct Design {
  Strategy strategy = Strategy::automatic;
  Tile tile;
  Access access;
  int busyRows = 0;  ///< Of a tile, if it leaves some of its rows idle.
  int repeats = 1;
  std::int64_t passes = 1;
  int slices = 1;
  bool interleaves = false;  ///< The slices take a row's passes in turn, and so share any run of winners.
  int registers = 0;
  bool releasesEarly = false;  ///< Under dependent launch: it leaves the GPU nearly free for the next kernel.
  int sharedBytes = 0;
  ScratchNeed scratch;
  int entryBytes = 0;  ///< For top-k, as is all that follows.
  int colShift = 0;
  std::optional<SelectionDesign> selection;
  std::optional<Tile> expertGroups;  ///< Each of its rows is a group.
  std::optional<NetworkDesign> network;
  std::optional<BitonicDesign> bitonic;
  std::optional<GridDesign> grid;
  std::optional<SieveDesign> sieve;

  /// All the shared memory that a block takes, which is what must fit the Target.
  int blockBytes() const { return sharedBytes + mbarrierBytes(); }
  int mbarrierBytes() const { return tile.blocks() > 1 ? kMbarrierBytes : 0; }
  std::int64_t sliceCols() const { return passes * repeats * tile.cols(); }
  /// Of a row, each of which leaves a state in scratch memory if there are several.
  int parts() const { return slices * access.folds; }
  int chunk() const {
    if (network) return network->chunk;
    return selection && selection->chunkTile ? selection->chunkTile->cols() : 0;
  }
};

/// What the row language's engine needs besides.
struct Stages {
  int stateBytes = 0;
  int exchangeBytes = 0;  ///< Of each of the buffers in shared memory that stages take in turn.
  /// The inputs that are loaded with the first verb. The others wait until they are used.
  OperandSet loadedFirst = 0;
  std::optional<Tile> finish;  ///< For the kernel that totals a split row's states, if there is one.

  std::optional<Tile> groups;
  int groupsSharedAt = 0;

  std::optional<Tile> columns;  ///< For the kernel that adds up the columns' partial sums.
  int persistentTiles = 0;
  std::int64_t partialCols = 0;
  /// The inputs that reach a band through shared memory, and where each lies there.
  OperandSet staged = 0;
  ByOperand<int> stagedAt{};
  bool isSmall = false;  ///< All of the call's blocks run at once, so its time is that of one.
};

std::pair<Design, Stages> designRows(const Problem& problem, const Target& target, const Schedule& schedule);
Design designTopK(const Problem& problem, const Target& target, const Schedule& schedule);

}  // namespace xorlane
