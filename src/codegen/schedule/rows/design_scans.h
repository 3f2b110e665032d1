// Designs the scans of a body: the steps that its layout calls for, and the memory through which warps and
// slices pass on their totals. device/scan/tile_scan.cuh and scan_tree.cuh describe the algorithm.
#pragma once

#include "codegen/schedule/design.h"

namespace xorlane {

struct ScanDesign {
  /// The lowest bits of a column, which runs and butterfly steps take. The others number a row's parts.
  ColumnHolders holders;
  int lanes = 0;  ///< The size of a warp.
  /// The buffer of a butterfly step that leaves the warp. Only a caller's own layout can have such a step.
  int swapAt = 0;
  int swapBytesPerThread = 0;

  int rowLanes = 0;  ///< The lanes that scan one row of the table of parts, or 0 if no table is needed.
  int tableAt = 0;
  int tableStride = 0;

  // The remaining fields are for split rows.
  int radix = 0;
  int levels = 0;
  int ticketAt = 0;
  std::int64_t scratchAt = 0;      ///< The bytes for each row that come before the scans' scratch memory.
  std::int64_t scratchPerRow = 0;  ///< The counters, and a tree for each scan.
  int counterBytes = 0;
  std::int64_t treeBytes = 0;
};

/// Whether a split row's slices start in the order from last to first, as suits reverse scans.
bool areTicketsReversed(const Problem& problem);
/// The body's stages. In a split row, each scan against the order of the tickets is one too.
int stagesOf(const Problem& problem, const Design& design);
/// Adds the scans' shared and scratch memory to the Design's.
ScanDesign planScans(const Problem& problem, const Target& target, Design& design);

}  // namespace xorlane
