#include "codegen/schedule/rows/design_scans.h"

#include <algorithm>

#include "codegen/schedule/rows/choose_rows.h"

namespace xorlane {
namespace {

/// A larger table of parts would limit the blocks on a multiprocessor.
constexpr int kMostTableBytes = 24 << 10;
/// With fewer children to a node, the tree would have many levels, each of which is a wait.
constexpr int kLeastRadix = 8;

std::int64_t entriesOf(const Design& design, int bits) {
  return (std::int64_t{design.repeats} * design.tile.cols() >> bits) + design.access.edgeCols;
}

/// The stride is odd, so that the same entries of neighbouring rows lie in different banks.
std::int64_t tableBytes(const Design& design, int bits, int stateBytes) {
  return roundUp((entriesOf(design, bits) | 1) * design.tile.rows() * stateBytes, kVectorBytes);
}

void planTrees(const Problem& problem, Design& design, ScanDesign& scans) {
  scans.radix = std::max(scans.rowLanes, kLeastRadix);
  std::int64_t nodes = 0;
  for (std::int64_t count = design.slices; count > 1; count = ceilDiv(count, scans.radix), ++scans.levels)
    nodes += count;
  // Each word of a state has a flag of its own size beside it.
  scans.treeBytes = roundUp(nodes * 2 * stateBytes(problem), kVectorBytes);
  scans.counterBytes =
      static_cast<int>(roundUp(std::int64_t{4} * (stagesOf(problem, design) + 1), kVectorBytes));
  scans.scratchAt = roundUp(design.scratch.perRow, kVectorBytes);
  scans.scratchPerRow = scans.counterBytes + (problem.scans(false) + problem.scans(true)) * scans.treeBytes;
  design.scratch.perRow = scans.scratchAt + scans.scratchPerRow;
  scans.ticketAt = std::exchange(design.sharedBytes, design.sharedBytes + kVectorBytes);
}

}  // namespace

bool areTicketsReversed(const Problem& problem) { return problem.scans(true) > problem.scans(false); }

int stagesOf(const Problem& problem, const Design& design) {
  return problem.definition->spec.stages +
         (design.slices > 1 ? problem.scans(!areTicketsReversed(problem)) : 0);
}

ScanDesign planScans(const Problem& problem, const Target& target, Design& design) {
  const Tile& tile = design.tile;
  const int state = stateBytes(problem);
  const auto leavesWarp = [&](Word mask) { return std::cmp_greater_equal(mask, target.warpSize); };
  // Shuffles take the bits up to the first that leaves the warp. If that is a low bit, there are too many
  // parts for a table, and slower steps take some more.
  const BitMap threads = holdersOfColumns(tile, tile.colBits).threads;
  const auto inWarp = static_cast<int>(std::ranges::find_if(threads, leavesWarp) - threads.begin());
  int bits = inWarp;
  while (bits < tile.colBits && tableBytes(design, bits, state) > kMostTableBytes) ++bits;

  ScanDesign scans{.holders = holdersOfColumns(tile, bits), .lanes = target.warpSize};
  if (bits > inWarp) {
    scans.swapBytesPerThread = std::max(state, kVectorBytes);
    scans.swapAt =
        std::exchange(design.sharedBytes, design.sharedBytes + tile.threads() * scans.swapBytesPerThread);
  }
  if (bits == tile.colBits && design.access.edgeCols == 0 && design.slices == 1) return scans;

  const std::int64_t entries = entriesOf(design, bits);
  scans.rowLanes = pow2Between(std::max<std::int64_t>(entries, design.slices), 1,
                               std::clamp(tile.threads() / tile.rows(), 1, target.warpSize));
  scans.tableStride = static_cast<int>(entries | 1);
  scans.tableAt = design.sharedBytes;
  design.sharedBytes += static_cast<int>(std::min(tableBytes(design, bits, state), std::int64_t{1} << 28));
  if (design.slices > 1) planTrees(problem, design, scans);
  return scans;
}

}  // namespace xorlane
