#include "codegen/schedule/segment/design_segments.h"

#include <algorithm>
#include <cstdlib>

#include "codegen/schedule/tiling.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr std::int64_t kMostNarrowCols = 1 << 29, kMostWideCols = std::int64_t{1} << 56;
/// A thread loads this many vectors in a pass, or this many single elements.
constexpr int kVectorsPerPass = 4, kSinglesPerPass = 8;
/// With fewer lanes, a team's loads would use too little of each sector.
constexpr int kLeastTeamLanes = 4;
/// Each size of team has this many times the lanes of the one before.
constexpr int kTeamGrowth = 4;
/// The most bytes that the states of a thread's rows may take.
constexpr int kMostStateBytes = 128;
/// Four warps for each of the 32 that a multiprocessor runs at once. Fewer leave it idle while the last ones
/// end, and more spend too long on searching. The widest tiles take half as many, whose states are large.
constexpr int kWarpsPerMultiprocessor = 128;
constexpr int kInvariantWindowPasses = 16;

/// Adds a dim that steps from each column to the next. Alignments then follow as for rows that may start at
/// any column.
Problem startingAnywhere(const Problem& problem) {
  Problem any = problem;
  any.isAnyLength = true;
  any.rows = {{2, problem.cols[0].strides}};
  for (const Axis& axis : problem.rows) any.rows.push_back(axis);
  return any;
}

/// A design for `shape.threads` lanes. Its Tile takes those lanes for a whole warp.
Design designLanes(const Problem& problem, const Target& target, const TileShape& shape) {
  Target lanes = target;
  lanes.warpSize = shape.threads;
  Design design{.tile = Tile(layoutOf(shape, lanes), shape.threads)};
  design.access = deriveAccess(problem, design.tile);
  design.repeats = shape.vector > 1 ? kVectorsPerPass : kSinglesPerPass;
  design.passes = 2;  // The Engine asks the segment, and needs to know only that there may be several.
  return design;
}

double estimateSegments(const Problem& problem, const Target& target, const Design& design,
                        std::int64_t rows) {
  const Machine& machine = target.machine;
  const std::int64_t perRow = problem.colCount() * problem.bytesOf(problem.tiled()) +
                              problem.segments.extent * problem.bytesOf(problem.per(Per::row));
  const bool maySplit = present(design.windows).windowsFor(problem, rows).maySplit;
  const int launches = !maySplit ? 1 : problem.storesElements() ? 3 : 2;
  return launches * (machine.launchMicroseconds + 3 * machine.memoryMicroseconds) +
         static_cast<double>(rows * perRow) / (1000 * machine.gigabytesPerSecond * target.multiprocessors);
}

}  // namespace

Windows WindowRule::windowsFor(const Problem& problem, std::int64_t rows) const {
  const std::int64_t rowTiles = ceilDiv(rows, tileRows);
  const std::int64_t work = problem.colCount() + weight * problem.segments.extent;
  const std::int64_t wanted = ceilDiv(wantedWarps, std::max<std::int64_t>(rowTiles, 1));
  const std::int64_t width =
      passCols * std::clamp<std::int64_t>(ceilDiv(work, wanted * passCols), leastPasses, mostPasses);
  const std::int64_t count = work / width + 1;
  const bool maySplit = problem.colCount() / 2 >= width && stages > 0;
  const std::int64_t notes = roundUp(count * sizeOf(DType::i64), kVectorBytes);
  const std::int64_t states = (problem.colCount() / width + 1) * 2 * rows * stages * stateBytes;
  return {width, count, count * rowTiles, maySplit, maySplit ? notes + states : 0};
}

bool hasWideColumns(const Problem& problem) {
  return std::max(problem.colCount(), problem.segments.extent) > kMostNarrowCols;
}

OperandSet stridesAroundSegments(const Problem& problem) {
  OperandSet found = 0;
  for (const int operand : Members(problem.given)) {
    const std::int64_t along =
        std::max(std::abs(problem.cols[0].strides[operand]), std::abs(problem.segments.strides[operand]));
    if (along != 0 && std::abs(problem.rows[0].strides[operand]) > along) found |= only(operand);
  }
  return found;
}

Problem forAnySegments(const Problem& problem) {
  Problem any = problem;
  any.cols[0].extent = hasWideColumns(problem) ? kMostWideCols : kMostNarrowCols;
  any.segments.extent = 0;
  // Of such a stride, the design needs only the alignment. Even that does not matter if the vectors lie along
  // the axis and all operands have the same, since each row then finds its own.
  const OperandSet around = stridesAroundSegments(problem);
  const auto alignmentOf = [&](int operand) { return problem.rows[0].strides[operand] & (kVectorBytes - 1); };
  bool areInStep = contiguousDim(any) == Along::cols && (problem.tiled() & ~around) == 0;
  for (const int operand : Members(problem.tiled())) areInStep &= alignmentOf(operand) == alignmentOf(kLead);
  for (const int operand : Members(around)) {
    const bool matters = !areInStep && (problem.tiled() & only(operand)) != 0;
    any.rows[0].strides[operand] = kMostWideCols + (matters ? alignmentOf(operand) : 0);
  }
  return any;
}

SegmentDesign designSegments(const Problem& problem, const Target& target, const Schedule& schedule,
                             int stateBytes) {
  if (schedule.layout || schedule.repeats != 0 || schedule.slices != 0 || schedule.chunk != 0 ||
      schedule.strategy != Strategy::automatic)
    fail("each segment's length decides its layout, so the schedule takes only `registers`");
  const Problem any = startingAnywhere(problem);
  TileShape shape{.along = contiguousDim(any), .threads = target.warpSize, .rowLanes = 1};
  shape.vector = usefulVector(any, shape.along);
  if (shape.along == Along::rows) {
    while (shape.vector > 1 && shape.vector * stateBytes > kMostStateBytes) shape.vector /= 2;
    shape.rowLanes = pow2Between(ceilDiv(problem.rows.back().extent, shape.vector), 1, target.warpSize);
  }
  shape.threadsPerRow = shape.threads / shape.rowLanes;
  const TileShape oneRow{.threads = target.warpSize, .threadsPerRow = target.warpSize};
  SegmentDesign design{.warp = designLanes(any, target, shape),
                       .totals = Tile(layoutOf(oneRow, target), target.warpSize)};
  const auto passColsOf = [](const Design& own) { return std::int64_t{own.repeats} * own.tile.cols(); };

  // A pass of so wide a tile would have very few columns.
  if (shape.threadsPerRow <= 2) design.warp.repeats *= 2;
  if (shape.along == Along::cols) shape.vector = 1;  // Most of a short segment would be edge elements.
  for (shape.threads = std::max(shape.rowLanes, kLeastTeamLanes); shape.threads < target.warpSize;
       shape.threads *= kTeamGrowth) {
    shape.threadsPerRow = shape.threads / shape.rowLanes;
    design.teams.push_back(designLanes(any, target, shape));
    design.teams.back().passes = 1;
  }

  design.warp.sharedBytes = kVectorBytes;  // A warp's exchanges use none, but the Engine needs an address.
  design.warp.registers = schedule.registers;
  design.warp.estimate = estimateSegments;
  // A slice has under two windows, and the limit on its passes bounds the error of its sum.
  design.warp.windows = {
      .tileRows = design.warp.tile.rows(),
      .passCols = passColsOf(design.warp),
      .leastPasses = problem.batchInvariant ? kInvariantWindowPasses : 1,
      .mostPasses = problem.batchInvariant ? kInvariantWindowPasses : kMostPasses / 2,
      .wantedWarps =
          std::int64_t{target.multiprocessors} * kWarpsPerMultiprocessor / (design.teams.empty() ? 2 : 1),
      .weight = static_cast<int>(passColsOf(design.teams.empty() ? design.warp : design.teams[0]) / 2),
      .stages = problem.definition->spec.stages,
      .stateBytes = stateBytes};
  design.warp.stateBytes = stateBytes;
  for (Design& team : design.teams) team.stateBytes = stateBytes;
  return design;
}

}  // namespace xorlane
