// Plans a body's kernels round the layout that was chosen: registers, shared memory and scratch.
#include <algorithm>

#include "codegen/schedule/folding.h"
#include "codegen/schedule/rows/choose_rows.h"
#include "codegen/schedule/rows/turn_tile.h"

namespace xorlane {
namespace {

constexpr int kMostRegisters = 255;
/// What a band takes for addresses, a row's values and the terms in hand.
constexpr int kWorkingRegisters = 64;

/// What a multiprocessor's bands should have on its way.
constexpr int kPersistentBytes = 32 << 10;

/// The number of bands follows from these. Each has a fixed share of the rows, so with more loads in flight
/// than memory can serve, the slowest multiprocessor holds up the rest.
int persistentRegisters(const Problem& problem, const Design& design) {
  const int slots = design.repeats * design.tile.colSlots() * design.tile.rowSlots();
  const int packing = design.access.widths[kLead] * sizeOf(problem.type(kLead)) < 4 ? 2 : 1;
  const int needed =
      slots * (heldBytes(problem) + problem.bytesOf(problem.inputs(Per::column))) * packing / 4 +
      kWorkingRegisters;
  const int perBlock = kRegistersPerMultiprocessor / design.tile.threads();
  const int inFlight = slots * design.tile.threads() * problem.bytesOf(problem.inputs(Per::element));
  const auto blocks = std::min<std::int64_t>(perBlock / roundUp(std::min(needed, kMostRegisters), 8),
                                             ceilDiv(kPersistentBytes, inFlight));
  return std::min(perBlock / static_cast<int>(std::max<std::int64_t>(blocks, 1)), kMostRegisters);
}

/// Left alone, the compiler spends on a long row the registers that would let one more block in.
int registerLimit(const Problem& problem, const Design& design) {
  if (problem.outputs(Per::column) != 0) return persistentRegisters(problem, design);
  if (design.access.along == Along::rows) {
    const int words = design.repeats * design.tile.colSlots() *
                      std::max(design.tile.rowSlots() * heldBytes(problem) / 4, 1);
    // Left alone, it would widen all of a pass at once.
    if (design.passes > 1 && stateBytes(problem) == kVectorBytes && problem.tiled() == only(kLead))
      return 128;
    return isLean(problem) && design.passes == 1 && design.parts() == 1 && words > 16 && words <= 40 ? 64 : 0;
  }
  const int held =
      design.repeats * design.tile.colSlots() * heldBytes(problem) / 4 + (design.access.edgeCols > 0 ? 4 : 0);
  const bool loadsOne = (problem.tiled() & ~problem.definition->written) == only(kLead);
  const bool isTight = isLean(problem) || (isCostly(problem) && loadsOne && design.tile.blocks() > 1);
  const bool applies = isTight && design.tile.rows() == 1 && design.passes == 1 && held > 32 && held <= 64;
  return !applies ? 0 : held <= 40 ? 64 : 80;
}

/// A short row's inputs by column come with it, so that no store waits for them. Once a row has a barrier,
/// their registers are better spent on another block, if there is one.
OperandSet loadedFirst(const Problem& problem, const Design& design, bool isSmall) {
  const bool isShort =
      design.tile.warpSteps == 0 && design.access.edgeCols == 0 &&
      design.repeats * design.tile.colSlots() * problem.bytesOf(problem.inputs(Per::column)) <=
          kMostVectors / 2 * kVectorBytes;
  return problem.inputs(Per::element) | (isShort || isSmall ? problem.inputs(Per::column) : 0);
}

/// A tile that ends within a narrow inner dim shares each of its sectors with another block, whose turn may
/// come too late for the cache. So it takes a whole number of that dim.
int busyRowsOf(const Problem& problem, const Design& design) {
  const std::int64_t inner = problem.rows.back().extent;
  const int rows = design.tile.rows();
  const bool applies = problem.storesElements() && design.access.along == Along::rows &&
                       problem.rows.size() > 1 && !problem.isAnyLength && problem.outputs(Per::column) == 0 &&
                       inner < rows && inner % design.access.vector == 0;
  return applies ? static_cast<int>(rows / inner * inner) : 0;
}

void planExchanges(const Problem& problem, const Target& target, Design& design, Stages& stages) {
  const int count = problem.definition->spec.stages;
  stages.stateBytes = stateBytes(problem);
  stages.exchangeBytes = reduceScratchBytes(design.tile, stages.stateBytes);
  if (design.parts() > 1) {
    const bool totals = design.access.along == Along::rows && count == 1 &&
                        problem.outputs(Per::column) == 0 && problem.groupSize() == 0;
    design.scratch.perRow =
        std::int64_t{count} * (design.parts() + (problem.revisits() ? 1 : 0)) * stages.stateBytes;
    if (!problem.storesElements() || totals) {
      const int threadsPerRow = pow2Between(design.parts() / 2, 1, kMaxThreads);
      const int threads = std::max(threadsPerRow, kBlockThreads / 2);
      const Tile& finish = stages.finish.emplace(
          problem.sharesOrder() ? design.tile.layout
                                : layoutOf({.threads = threads, .threadsPerRow = threadsPerRow}, target),
          target.warpSize);
      stages.exchangeBytes = std::max(stages.exchangeBytes, reduceScratchBytes(finish, stages.stateBytes));
    }
  }
  design.sharedBytes = stages.groupsSharedAt = std::min(count, 2) * stages.exchangeBytes;
  if (problem.groupSize() > 0) {
    const Tile& groups =
        stages.groups.emplace(splitIntoChunks(design.tile, groupColsOf(problem)), target.warpSize);
    design.sharedBytes += reduceScratchBytes(groups, stages.stateBytes);
  }
}

void planStaging(const Problem& problem, const Target& target, int resident, Design& design, Stages& stages) {
  const Tile& tile = design.tile;
  const std::int64_t slots =
      std::int64_t{design.repeats} * tile.colSlots() * tile.rowSlots() * tile.threads();
  for (const int operand :
       Members(design.passes == 1 && design.slices == 1 ? problem.inputs(Per::element) : 0)) {
    const int size = sizeOf(problem.type(operand));
    const std::int64_t end = design.sharedBytes + slots * size;
    if (resident == 1 && stages.staged != 0 && end >= 2 * kPersistentBytes) break;
    if (design.access.widths[operand] * size < 4 ||
        (end + design.mbarrierBytes()) * resident > target.sharedBytes)
      continue;
    stages.staged |= only(operand);
    stages.stagedAt[operand] = std::exchange(design.sharedBytes, static_cast<int>(end));
  }
}

/// As many bands as run at once, since each leaves partial sums to be written and read again.
void planColumnSums(const Problem& problem, const Target& target, Design& design, Stages& stages) {
  const Tile& tile = design.tile;
  const int resident = std::max(kRegistersPerMultiprocessor / design.registers / tile.threads(), 1);
  const std::int64_t persistentTiles =
      std::clamp<std::int64_t>(target.multiprocessors * resident / tile.blocks() / design.slices, 1,
                               ceilDiv(tuningRows(problem), tile.rows()));
  // Rows that are a vector's length apart have equal heads, so a thread keeps its columns.
  const int period = design.access.peelsHead ? std::max(design.access.vector / tile.rows(), 1) : 1;
  stages.persistentTiles = static_cast<int>(std::max<std::int64_t>(persistentTiles / period, 1) * period);
  planStaging(problem, target, resident, design, stages);
  const int real = sizeOf(problem.realType());
  stages.partialCols = roundUp(problem.colCount(), kVectorBytes / real);
  design.scratch.partialRows = std::int64_t{stages.persistentTiles} * tile.rows();
  design.scratch.perPartialRow = std::popcount(problem.outputs(Per::column)) * stages.partialCols * real;

  const int threads = 2 * kBlockThreads;
  const int lanes = pow2Between(problem.colCount() / target.multiprocessors, 1, kLanesPerLine);
  const int threadsPerRow = pow2Between(design.scratch.partialRows / kUsualVectors, 1, threads / lanes);
  const Tile& columns = stages.columns.emplace(
      layoutOf({.along = Along::rows, .threads = threads, .threadsPerRow = threadsPerRow, .rowLanes = lanes},
               target),
      target.warpSize);
  design.sharedBytes = std::max(design.sharedBytes, reduceScratchBytes(columns, real));
}

Design coverWith(const Problem& problem, const Target& target, const Schedule& schedule,
                 const Choice& choice) {
  Design design = startDesign(problem, target, schedule, layoutOf(choice.shape, target));
  coverRow(design, problem, schedule, choice.slots, schedule.layout ? 1 : choice.slices);
  return design;
}

/// Strands cost a launch, and a body that stores a second read. So they are for rows that `unfolded` splits
/// or reads twice as well, or that fill the largest cluster with accesses that split sectors.
bool shouldFold(const Problem& problem, const Target& target, const Schedule& schedule,
                const Design& unfolded) {
  const int folds = foldsOf(problem);
  if (folds == 1 || unfolded.access.along != Along::rows) return false;
  if (schedule.layout || schedule.slices > 0) return schedule.slices >= folds;
  const Tile& tile = unfolded.tile;
  const bool isStrained =
      splitsSectors(problem) && tile.blocks() == mostUsefulCluster(target) && tile.threads() > kBlockThreads;
  return unfolded.slices > 1 || (problem.revisits() && (unfolded.passes > 1 || isStrained));
}

/// A caller's slices count the strands.
Design coverFolded(const Problem& problem, const Target& target, Schedule schedule, int mostRowLanes) {
  const int folds = foldsOf(problem);
  const Problem subrows = folded(problem, folds);
  schedule.slices /= folds;
  Design design = coverWith(subrows, target, schedule, chooseSplitDown(subrows, target, mostRowLanes));
  design.access.folds = folds;
  design.access.edgeCols = problem.colCount() % folds == 0 ? 0 : static_cast<int>(problem.rows.size());
  return design;
}

std::pair<Design, Stages> designWith(const Problem& problem, const Target& target, const Schedule& schedule,
                                     int mostRowLanes) {
  const Choice choice = chooseRows(problem, target, mostRowLanes, schedule.dependentLaunch);
  Design design = coverWith(problem, target, schedule, choice);
  const bool folds = shouldFold(problem, target, schedule, design);
  if (folds) design = coverFolded(problem, target, schedule, mostRowLanes);
  if (problem.batchInvariant && !schedule.layout) {
    if (std::optional<Tile> turned = turnTile(problem, target, design, mostRowLanes)) design.tile = *turned;
  }
  design.busyRows = folds ? 0 : busyRowsOf(problem, design);
  design.registers = schedule.registers > 0 ? schedule.registers : registerLimit(problem, design);

  const std::int64_t blocks =
      ceilDiv(tuningRows(problem), design.busyRows > 0 ? design.busyRows : design.tile.rows()) *
      design.tile.blocks();
  const bool isSmall = blocks <= target.multiprocessors && design.passes == 1;
  design.releasesEarly = isSmall && design.parts() == 1 && problem.outputs(Per::column) == 0;
  Stages stages{.loadedFirst = loadedFirst(problem, design, isSmall), .isSmall = isSmall};
  planExchanges(problem, target, design, stages);
  if (problem.outputs(Per::column) != 0) planColumnSums(problem, target, design, stages);
  return {std::move(design), std::move(stages)};
}

}  // namespace

std::pair<Design, Stages> designRows(const Problem& problem, const Target& target, const Schedule& schedule) {
  requireNoStrategy(schedule);
  // Each of a tile's rows has its states in shared memory, so large ones get a tile of fewer rows.
  for (int rowLanes = target.warpSize;; rowLanes /= 2) {
    auto designed = designWith(problem, target, schedule, rowLanes);
    if (designed.first.blockBytes() <= target.sharedBytes || schedule.layout || rowLanes == 1)
      return designed;
  }
}

}  // namespace xorlane
