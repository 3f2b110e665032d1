#include "codegen/schedule/tiling.h"

#include <algorithm>

#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kMaxSlots = 512;  // Twice the registers that a thread can have.
/// A batch-invariant schedule must not depend on the row count, so it assumes a tensor of this many elements,
/// which fills the GPU.
constexpr std::int64_t kInvariantElements = 1 << 24;

}  // namespace

LinearLayout withWarps(const LinearLayout& layout, int blocks, const Target& target) {
  const std::uint64_t warps = layout.getInDimSize("thread") / target.warpSize / blocks;
  return layout.reshapeIns({{"register", layout.getInDimSize("register")},
                            {"lane", target.warpSize},
                            {"warp", warps},
                            {"block", blocks}});
}

LinearLayout layoutOf(const TileShape& shape, const Target& target) {
  const auto threads = [](int count, DimName dim) { return identity1D(count, "thread", dim); };
  const int rowThreads = shape.threads / shape.threadsPerRow;
  // The lowest lanes take rows that are adjacent in memory. The next ones take columns, so that as many steps
  // of a reduction as possible are shuffles.
  const int firstRowThreads =
      shape.along == Along::rows
          ? std::min(rowThreads, std::max(shape.rowLanes, target.warpSize / shape.threadsPerRow))
          : 1;
  const int rowLanes =
      std::clamp(target.warpSize / firstRowThreads / shape.threadsPerRow, 1, rowThreads / firstRowThreads);
  const LinearLayout layout =
      identity1D(shape.vector, "register", shape.along == Along::rows ? "row" : "col") *
      threads(firstRowThreads, "row") * threads(shape.runLanes, "col") *
      identity1D(shape.run, "register", "col") * threads(shape.threadsPerRow / shape.runLanes, "col") *
      threads(rowLanes, "row") * identity1D(shape.rowSlots, "register", "row") *
      threads(rowThreads / firstRowThreads / rowLanes, "row") * threads(shape.blocks, "col");
  return withWarps(layout, shape.blocks, target);
}

Tile teamsOf(int threads, int size, const Target& target) {
  return {layoutOf({.threads = threads, .threadsPerRow = size}, target), target.warpSize};
}

std::int64_t tuningRows(const Problem& problem) {
  if (problem.hasProducts()) {
    // These blocks run for so long that a partly filled last wave matters, so the count keeps its 5 leading
    // bits.
    const std::int64_t all = problem.rowCount();
    return std::min(
        all <= 1024 ? ceilPow2(all) : roundUp(all, std::max<std::int64_t>(ceilPow2(all) / 32, 256)),
        kMostTuningRows);
  }
  const std::int64_t rows =
      problem.batchInvariant ? kInvariantElements / ceilPow2(problem.colCount()) : problem.rowCount();
  return std::min(ceilPow2(rows), kMostTuningRows);
}

int withinRow(const Problem& problem, int size) {
  return static_cast<int>(std::min<std::int64_t>(size, ceilPow2(problem.colCount())));
}

int groupColsOf(const Problem& problem) {
  return std::max(withinRow(problem, problem.groupSize()),
                  withinRow(problem, problem.partnerGroupSize()) / 2);
}

int pow2Between(std::int64_t n, std::int64_t low, std::int64_t high) {
  return static_cast<int>(std::min(std::max(ceilPow2(n), low), high));
}

void requireNoStrategy(const Schedule& schedule) {
  if (schedule.strategy != Strategy::automatic || schedule.chunk != 0)
    fail("only top-k takes a strategy or a chunk");
}

Design startDesign(const Problem& problem, const Target& target, const Schedule& schedule,
                   const LinearLayout& fallback) {
  Tile tile(schedule.layout.value_or(fallback), target.warpSize);
  if (problem.packed() != 0 && tile.vectorWidth(Along::cols, 2) == 1)  // A thread holds whole bytes.
    tile = Tile(identity1D(2, "register", "col") * tile.layout, target.warpSize);
  // A tile holds whole groups.
  if (const int missing = withinRow(problem, problem.widestGroup()) / tile.cols(); missing > 1)
    tile = Tile(tile.layout * identity1D(missing, "register", "col"), target.warpSize);
  if (tile.threads() > kMaxThreads)
    fail("the layout has {} threads in a block; the most is {}", tile.threads(), kMaxThreads);
  if (tile.blocks() > target.maxCluster) {
    fail("the layout spans {} blocks, but a cluster on {} has at most {}", tile.blocks(), target.name,
         target.maxCluster);
  }
  const Access access = deriveAccess(problem, tile);
  return {.tile = std::move(tile), .access = access};
}

void coverRow(Design& design, const Problem& problem, const Schedule& schedule, int mostSlots,
              std::int64_t slices) {
  const Tile& tile = design.tile;
  const std::int64_t tiles = std::max<std::int64_t>(ceilDiv(design.access.bodyCols(problem), tile.cols()), 1);
  const std::int64_t tileSlots = std::int64_t{tile.rowSlots()} * tile.colSlots();
  const std::int64_t repeats =
      schedule.repeats > 0 ? schedule.repeats : std::max<std::int64_t>(mostSlots / tileSlots, 1);
  if (repeats * tileSlots > kMaxSlots) {
    fail("the schedule gives a thread {} elements at once; the most is {}", repeats * tileSlots, kMaxSlots);
  }
  if (schedule.slices > 0) slices = schedule.slices;
  if (problem.hasScans()) slices = std::max(slices, ceilDiv(tiles, repeats));  // A scan takes one pass.
  const std::int64_t tilesInSlice = ceilDiv(tiles, slices);
  design.passes = ceilDiv(tilesInSlice, repeats);
  design.repeats = static_cast<int>(schedule.repeats > 0 ? repeats : ceilDiv(tilesInSlice, design.passes));
  design.slices = static_cast<int>(ceilDiv(tiles, design.passes * design.repeats));
}

int reduceScratchBytes(const Tile& tile, int stateBytes) {
  const auto parts = [](int steps) { return steps > 0 ? 1 << steps : 0; };
  const std::int64_t states = std::int64_t{parts(tile.warpSteps) + parts(tile.blockSteps)} * tile.rows();
  return static_cast<int>(
      std::min(roundUp(std::max<std::int64_t>(states, 1) * stateBytes, kVectorBytes), std::int64_t{1} << 28));
}

}  // namespace xorlane
