// Designs the kernels of an operation whose body is in the row language.
#pragma once

#include "codegen/schedule/rows/design_scans.h"

namespace xorlane {

/// How `partner` exchanges elements (device/row/partners.cuh).
struct PartnerDesign {
  /// What a thread sends at once, if some partners are in other warps.
  static constexpr int kBytesPerThread = 32;
  ColumnHolders holders;
  int lanes = 0;     ///< The size of a warp.
  int sharedAt = 0;  ///< The offset of the exchange's buffer in shared memory.
};

/// What the Engine (device/row/engine.cuh) needs besides the Design.
struct RowDesign {
  int exchangeBytes = 0;  ///< The size of each of the shared buffers that stages use in turn.
  /// The inputs that are loaded with the first verb. The others are loaded when they are first used.
  OperandSet loadedFirst = 0;
  /// Those inputs are loaded whole and at once, without waiting for the row's length or target.
  bool loadsEarly = false;
  std::optional<Tile> finish;  ///< The tile of the kernel that totals a split row's states, if there is one.

  std::optional<Tile> groups;  ///< The Design's tile, with each group of columns as a row.
  int groupsSharedAt = 0;      ///< The offset in shared memory of the groups' exchange buffer.
  std::optional<PartnerDesign> partners;
  std::optional<ScanDesign> scans;

  // The remaining fields are for sums across rows (device/row/column_sums.cuh).
  std::optional<Tile> columns;   ///< The tile of the kernel that adds up each column's partial sums.
  int mergedRows = 1;            ///< The adjacent rows whose sums a warp adds up before it writes them.
  std::int64_t partialCols = 0;  ///< The row's length, rounded up to whole vectors of partial sums.
  /// The inputs that a persistent tile copies ahead to shared memory, and their offsets there.
  OperandSet staged = 0;
  ByOperand<int> stagedAt{};
};

std::pair<Design, RowDesign> designRows(const Problem& problem, const Target& target,
                                        const Schedule& schedule);
/// The elements that a thread holds of one operand in a pass, with those at the edges.
int slotsOf(const Design& design);
/// Whether a kernel of its own totals a split row's states. Otherwise every block of the next kernel does.
bool totalsStates(const Problem& problem, const Design& design);
/// About how many registers the compiler gives a thread.
int expectedRegisters(const Problem& problem, const Design& design);
/// Sizes the states, and the shared and scratch memory through which threads and slices exchange them.
void planExchanges(const Problem& problem, const Target& target, Design& design, RowDesign& rowDesign);
/// Estimates the time of a Design's kernels on `rows` rows, in microseconds.
double estimateRows(const Problem& problem, const Target& target, const Design& design, std::int64_t rows);

}  // namespace xorlane
