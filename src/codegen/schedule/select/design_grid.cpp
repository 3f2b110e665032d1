// Designs the grid strategy: top_k_grid_select.cuh and top_k_grid_sort.cuh.
#include <algorithm>
#include <cmath>

#include "codegen/schedule/select/design_top_k.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kGridThreads = 512;
/// Each sample loads a whole sector. One sample for this many elements keeps that traffic small beside the
/// row's.
constexpr int kColsPerSample = 64;
/// If more than this fraction of the row reaches the bracket, reading the input again is cheaper than writing
/// Entries to the segments and reading them back.
constexpr double kMostInSegments = 0.125;

/// Selecting before the sort pays unless at least half of the row is wanted.
bool selectsFirst(const Problem& problem) {
  return !sortsResults(problem) || 2 * problem.k < problem.colCount();
}

std::int64_t sortLengthOf(const Problem& problem) {
  return selectsFirst(problem) ? problem.k : std::max(problem.k, problem.colCount());
}

void addSearch(GridDesign& grid, const Problem& problem, const Design& design) {
  const std::int64_t cols = problem.colCount();
  // Each round settles `searchBinBits` bits of the k-th Entry, and one more round covers a bracket that
  // missed.
  grid.rounds = 1 + static_cast<int>(ceilDiv(8 * design.entryBytes - design.colShift, grid.searchBinBits));
  grid.bracketSamples = pow2Between(cols / kColsPerSample, design.tile.threads(), 16 * design.tile.threads());
  const double expected =
      static_cast<double>(problem.k) / static_cast<double>(std::max(cols, problem.k)) * grid.bracketSamples;
  const double share =
      (expected + 2 * GridDesign::kDeviations * (std::sqrt(expected) + 1)) / grid.bracketSamples;
  // A segment of a long slice also has room for one pass in which every element wins, as in sorted data.
  if (share <= kMostInSegments)
    grid.segmentCapacity = std::llround(1.25 * share * static_cast<double>(design.sliceCols())) + 32 +
                           (design.passes > 4 ? design.sliceCols() / design.passes : 0);
}

/// Returns the size of the device's GridScratch, with room for its alignment.
std::int64_t scratchBytesOf(const GridDesign& grid, const Design& design) {
  const std::int64_t entries = 4 * (grid.rounds + 2) +
                               design.slices * std::max<std::int64_t>(grid.segmentCapacity, 1) +
                               2 * (grid.sorts ? grid.sortLength : 1);
  const std::int64_t counts = (std::max(grid.rounds, 1) << grid.searchBinBits) + 2 * design.slices + 1;
  return roundUp(entries * design.entryBytes + counts * 4, kVectorBytes);
}

}  // namespace

Design designGrid(const Problem& problem, const Target& target, const Schedule& schedule) {
  const std::int64_t cols = problem.colCount();
  if (cols >> 32 != 0) fail("the grid strategy takes rows of under 2^32 elements");
  const int usual = pow2Between(cols / 16, target.warpSize, kGridThreads);
  Design design = startOneRow(
      problem, target, schedule,
      layoutOf({.vector = usefulVector(problem, Along::cols), .threads = usual, .threadsPerRow = usual},
               target));
  if (design.tile.blocks() > 1)
    fail("the grid strategy takes a layout of one block, not {}", design.tile.blocks());
  const int threads = design.tile.threads();
  const std::int64_t slices =
      std::min(ceilDiv(2 * target.multiprocessors, tuningRows(problem)), ceilDiv(cols + 1, 16 * threads));
  coverRow(design, problem, schedule, 16, slices);
  // With room for column `cols + 1`, no Entry is 0 even after the search has trimmed its low bits.
  setEntries(design, problem, entryBytesOf(problem, cols), cols + 1);
  design.interleaves = true;
  // Each pass ends in a barrier, so a second block must fit on the multiprocessor to keep loads in flight.
  if (threads == kGridThreads && design.entryBytes <= 8 && target.vendor == Vendor::nvidia)
    design.registers = 64;

  GridDesign grid{
      .searchBinBits = std::max(std::min(ceilLog2(cols) - 5, ceilLog2(threads) + 3), ceilLog2(threads)),
      .sorts = sortsResults(problem),
      .sortLength = sortLengthOf(problem)};
  if (selectsFirst(problem)) addSearch(grid, problem, design);
  const int run =
      pow2Between(grid.sortLength, threads, std::min(maxPlacesPerBlockOf(problem, target), 8 * threads));
  const SelectionDesign& selection = addSelection(design, problem, target, threads, run, run);
  grid.merges = grid.sorts ? ceilLog2(ceilDiv(grid.sortLength, run)) : 0;
  grid.searchSharedBytes = (4 << grid.searchBinBits) +
                           reduceScratchBytes(selection.teamTile, 2 * design.entryBytes + 12) + kSharedSlack;
  grid.mergeSharedBytes = (std::max(run, threads) + threads + 2) * design.entryBytes;
  design.sharedBytes = std::max({design.sharedBytes, grid.searchSharedBytes, grid.mergeSharedBytes});
  design.scratch.perRow = scratchBytesOf(grid, design);
  design.grid = grid;
  return design;
}

}  // namespace xorlane
