#include "codegen/schedule/rows/turn_tile.h"

#include <algorithm>
#include <cstdlib>

#include "codegen/schedule/rows/choose_rows.h"

namespace xorlane {
namespace {

/// Sixteen lanes fill a sector with 16-bit elements. With more lanes on rows, each lane would have to combine
/// more of its row's parts alone.
constexpr int kRowLanes = 16;
/// Half of the registers that a thread has in a block of 512 threads.
constexpr int kMostHeldInLargeBlock = 64;

/// Whether the result's bits depend only on each thread's columns and its `indexInRow`. A body's arithmetic
/// may also depend on whether it has room to keep values, and a thread that holds several rows of 8-bit
/// elements may lack that room.
bool orderFollowsFromThreads(const Problem& problem, const Design& design) {
  return problem.widestGroup() == 0 && !problem.hasScans() && problem.outputs(Per::column) == 0 &&
         (design.tile.rowSlots() == 1 || sizeOf(problem.type(kLead)) > 1);
}

}  // namespace

std::optional<Tile> turnTile(const Problem& problem, const Target& target, const Design& design,
                             int mostRowLanes) {
  const std::int64_t rowStride = std::abs(problem.rows.back().strides[kLead]);
  if (design.access.along == Along::rows || rowStride == 0 || !orderFollowsFromThreads(problem, design))
    return std::nullopt;

  const Tile& tile = design.tile;
  // Elements that are loaded singly are not packed, so each takes a register.
  const int registers = std::max(std::popcount(problem.inputs(Per::element)), heldBytes(problem) / 4);
  const int held = design.repeats * tile.colSlots() * registers;
  const int mostThreads = held <= kMostHeldInLargeBlock ? 2 * kBlockThreads : kBlockThreads;
  const int fitting = mostThreads * mostUsefulCluster(target) / tile.threadsPerRow();
  const std::int64_t adjacentRows = std::abs(problem.cols.back().strides[kLead]) / rowStride;
  const int lanes = pow2Between(adjacentRows, 1, std::min({kRowLanes, mostRowLanes, fitting}));
  if (lanes <= 1) return std::nullopt;

  const int threads = pow2Between(std::int64_t{lanes} * tile.threadsPerRow(), kBlockThreads, mostThreads);
  const int blocks = std::max(lanes * tile.threadsPerRow() / threads, 1);
  const TileShape across{.along = Along::rows,
                         .threads = threads,
                         .threadsPerRow = tile.threadsPerRow() / blocks,
                         .blocks = blocks,
                         .rowLanes = lanes};
  return Tile(identity1D(tile.colSlots(), "register", "col") * layoutOf(across, target), target.warpSize);
}

}  // namespace xorlane
