// The grid strategy: grid_select.cuh and grid_sort.cuh.
#include <algorithm>
#include <cmath>

#include "codegen/schedule/select/design_top_k.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kGridThreads = 512;
/// A sample costs a sector, so this many elements for each keep the sample's traffic a small part of the
/// row's.
constexpr int kColsPerSample = 64;
/// Beyond this share of the row, reading the input again is cheaper than writing Entries and reading those.
constexpr double kMostSifted = 0.125;

/// Selecting pays unless most of the row is wanted.
bool selectsFirst(const Problem& problem) {
  return !sortsResults(problem) || 2 * problem.k < problem.colCount();
}

std::int64_t listedOf(const Problem& problem) {
  return selectsFirst(problem) ? problem.k : std::max(problem.k, problem.colCount());
}

void addSearch(GridDesign& grid, const Problem& problem, const Design& design) {
  const std::int64_t cols = problem.colCount();
  grid.rounds = 1 + static_cast<int>(ceilDiv(8 * design.entryBytes - design.colShift, grid.searchBinBits));
  grid.bracketSamples = pow2Between(cols / kColsPerSample, design.tile.threads(), 16 * design.tile.threads());
  const double expected =
      static_cast<double>(problem.k) / static_cast<double>(std::max(cols, problem.k)) * grid.bracketSamples;
  const double share =
      (expected + 2 * GridDesign::kDeviations * (std::sqrt(expected) + 1)) / grid.bracketSamples;
  // With room for a pass that is all winners, as in sorted data.
  if (share <= kMostSifted)
    grid.segmentCapacity = std::llround(1.25 * share * static_cast<double>(design.sliceCols())) + 32 +
                           (design.passes > 4 ? design.sliceCols() / design.passes : 0);
}

/// The size of the device's GridScratch, with room for its alignment.
std::int64_t scratchBytesOf(const GridDesign& grid, const Design& design) {
  const std::int64_t entries = 4 * (grid.rounds + 2) +
                               design.slices * std::max<std::int64_t>(grid.segmentCapacity, 1) +
                               2 * (grid.sorts ? grid.sortLength : 1);
  const std::int64_t counts = (std::max(grid.rounds, 1) << grid.searchBinBits) + 2 * design.slices + 1;
  return roundUp(entries * design.entryBytes + counts * 4, kVectorBytes);
}

}  // namespace

bool gridBeatsRadix(const Problem& problem, const Target& target) {
  const std::int64_t batch = maxBatchOf(problem, target);
  if (problem.k <= batch) return false;
  // In nanoseconds on an H100. The radix strategy's are measured, and the grid's are its bytes and launches.
  const auto rows = static_cast<double>(tuningRows(problem));
  const auto cols = static_cast<double>(problem.colCount());
  const bool sorts = sortsResults(problem);
  const double blocks = rows * static_cast<double>(sorts ? ceilDiv(problem.k, batch) : 1);
  const double radix = std::ceil(blocks / target.multiprocessors) * cols * (sorts ? 1 : 0.5);
  const double selecting = selectsFirst(problem) ? cols * 0.003 + static_cast<double>(problem.k) * 0.016 : 0;
  const std::int64_t listed = sorts ? listedOf(problem) : 0;
  const double sorting = static_cast<double>(listed) * (0.012 + 0.006 * ceilLog2(ceilDiv(listed, batch)));
  return 2 * (30000 + rows * (selecting + sorting) * 132 / target.multiprocessors) < radix;
}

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
  setEntries(design, problem, entryBytesOf(problem, cols), cols + 1);  // So that no rank is 0.
  design.interleaves = true;
  // Each pass ends in a barrier, so a second block must keep the loads going.
  if (threads == kGridThreads && design.entryBytes <= 8 && target.vendor == Vendor::nvidia)
    design.registers = 64;

  GridDesign grid{
      .searchBinBits = std::max(std::min(ceilLog2(cols) - 5, ceilLog2(threads) + 3), ceilLog2(threads)),
      .sorts = sortsResults(problem),
      .sortLength = listedOf(problem)};
  if (selectsFirst(problem)) addSearch(grid, problem, design);
  const int run = pow2Between(grid.sortLength, threads, std::min(maxBatchOf(problem, target), 8 * threads));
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
