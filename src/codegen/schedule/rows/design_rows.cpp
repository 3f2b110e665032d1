// Designs a body's kernels. The usual layout (choose_rows.h) and the other candidates (candidates.h) each get
// their registers, shared memory and scratch memory here, and the one with the least estimated time wins.
#include "codegen/schedule/rows/design_rows.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "codegen/schedule/folding.h"
#include "codegen/schedule/rows/candidates.h"
#include "codegen/schedule/rows/turn_tile.h"

namespace xorlane {
namespace {

constexpr int kMostRegisters = 255;
/// The registers that a thread of a persistent tile needs for addresses, values by row and temporaries.
constexpr int kWorkingRegisters = 64;

/// Along the last axis, the usual layout is within a few percent of the best for most calls, which is closer
/// than the estimate can tell. So another replaces it only if its estimated time is less than this share.
constexpr double kShareToWin = 0.95;
/// From this many expected registers on, a thread is likely to spill.
constexpr int kCrowdedRegisters = 176;
constexpr double kSmallBytes = 8 << 20;
/// The body of a plain scan has up to this many instructions for each element.
constexpr int kMostPlainScanInstructions = 40;

/// The bytes that the persistent tiles on one multiprocessor need in flight to keep memory busy.
constexpr int kPersistentBytes = 32 << 10;

/// The register limit of a persistent tile, from which the number of tiles follows. Each tile has a fixed
/// share of the rows, so if more loads are in flight than memory can serve, the slowest multiprocessor holds
/// up the rest.
int persistentRegisters(const Problem& problem, const Design& design) {
  const int slots = design.repeats * design.tile.colSlots() * design.tile.rowSlots();
  const int packing = design.access.joined[kLead] * sizeOf(problem.type(kLead)) < 4 ? 2 : 1;
  const int needed =
      slots * (heldBytes(problem) + problem.bytesOf(problem.inputs(Per::column))) * packing / 4 +
      kWorkingRegisters;
  const int perBlock = kRegistersPerMultiprocessor / design.tile.threads();
  const int inFlight = slots * design.tile.threads() * problem.bytesOf(problem.inputs(Per::element));
  const auto blocks = std::min<std::int64_t>(perBlock / roundUp(std::min(needed, kMostRegisters), 8),
                                             ceilDiv(kPersistentBytes, inFlight));
  return std::min(perBlock / static_cast<int>(std::max<std::int64_t>(blocks, 1)), kMostRegisters);
}

/// Returns 0 for no limit. Without a limit, the compiler spends so many registers on a long row that one
/// block fewer fits on a multiprocessor.
int registerLimit(const Problem& problem, const Target& target, const Design& design) {
  if (problem.outputs(Per::column) != 0) return persistentRegisters(problem, design);
  if (problem.hasScans()) {
    // A split row's blocks wait for each other, so memory stays busy only if a multiprocessor has many.
    const bool isPlain = problem.costForRules().perElement <= kMostPlainScanInstructions &&
                         problem.costForRules().liveBytes == 0 && std::popcount(problem.tiled()) == 2 &&
                         problem.definition->spec.stages == 0 &&
                         problem.scans(false) + problem.scans(true) == 1 && stateBytes(problem) <= 8;
    const int held =
        design.repeats * design.tile.colSlots() * design.tile.rowSlots() * heldBytes(problem) / 4;
    return isPlain && design.slices > 1 && held <= 32 ? (stateBytes(problem) == 4 ? 64 : 80) : 0;
  }
  if (design.access.along == Along::rows) {
    const int words = design.repeats * design.tile.colSlots() *
                      std::max(design.tile.rowSlots() * heldBytes(problem) / 4, 1);
    // Without a limit, the compiler would widen all the elements of a pass at once.
    if (design.passes > 1 && stateBytes(problem) == kVectorBytes && problem.tiled() == only(kLead))
      return 128;
    return isLean(problem) && design.passes == 1 && design.parts() == 1 && words > 16 && words <= 40 ? 64 : 0;
  }
  const int held =
      design.repeats * design.tile.colSlots() * heldBytes(problem) / 4 + (design.access.edgeCols > 0 ? 4 : 0);
  const bool loadsOne = (problem.tiled() & ~problem.definition->written) == only(kLead);
  const bool isTight = isLean(problem) || (isCostly(problem) && loadsOne && design.tile.blocks() > 1);
  const bool applies = isTight && design.tile.rows() == 1 && design.passes == 1 && held > 32 && held <= 64;
  // From sm_100 on, a log-softmax that holds 40 registers spills under a limit of 64.
  const int mostUnder64 = target.computeCapability() >= 100 ? 36 : 40;
  return !applies ? 0 : held <= mostUnder64 ? 64 : 80;
}

/// Inputs by column, such as weights, are loaded together with a short row, so that no store waits for them.
/// That saves 1 to 2% where one warp holds the row. Where a block holds it, their registers cost 5% in
/// occupancy, unless the call is too small to have a second block for each multiprocessor.
OperandSet loadedFirst(const Problem& problem, const Design& design, bool isSmall) {
  const bool isShort =
      design.tile.warpSteps == 0 && design.access.edgeCols == 0 &&
      design.repeats * design.tile.colSlots() * problem.bytesOf(problem.inputs(Per::column)) <=
          kMostVectors / 2 * kVectorBytes;
  return problem.inputs(Per::element) | (isShort || isSmall ? problem.inputs(Per::column) : 0);
}

/// The rows that a tile uses, or 0 for all. A tile that ends within a narrow inner dim shares each of its
/// sectors with another block, which may write its part after the cache has evicted the sector. A tile that
/// takes a whole number of inner dims is up to 1.5 times as fast.
int busyRowsOf(const Problem& problem, const Design& design) {
  const std::int64_t inner = problem.rows.back().extent;
  const int rows = design.tile.rows();
  const bool applies = problem.storesElements() && design.access.along == Along::rows &&
                       problem.rows.size() > 1 && !problem.isAnyLength && problem.outputs(Per::column) == 0 &&
                       inner < rows && inner % design.access.vector == 0;
  return applies ? static_cast<int>(rows / inner * inner) : 0;
}

/// Chooses the inputs that a persistent tile copies ahead to shared memory. `resident` is the number of
/// blocks on each multiprocessor.
void planStaging(const Problem& problem, const Target& target, int resident, Design& design,
                 RowDesign& rowDesign) {
  const Tile& tile = design.tile;
  const std::int64_t slots =
      std::int64_t{design.repeats} * tile.colSlots() * tile.rowSlots() * tile.threads();
  for (const int operand :
       Members(design.passes == 1 && design.slices == 1 ? problem.inputs(Per::element) : 0)) {
    const int size = sizeOf(problem.type(operand));
    const std::int64_t end = design.sharedBytes + slots * size;
    if (resident == 1 && rowDesign.staged != 0 && end >= 2 * kPersistentBytes) break;
    if (design.access.widths[operand] * size < 4 ||
        (end + design.mbarrierBytes()) * resident > target.sharedBytes)
      continue;
    rowDesign.staged |= only(operand);
    rowDesign.stagedAt[operand] = std::exchange(design.sharedBytes, static_cast<int>(end));
  }
}

/// Down an outer axis, returns how many adjacent rows a warp holds the same columns of: those of a vector,
/// times those of the lowest lanes.
int mergedRowsOf(const Problem& problem, const Target& target, const Design& design) {
  if (design.access.along != Along::rows || problem.sets() > 1) return 1;
  const Tile& tile = design.tile;
  int rows = design.access.vector;
  for (int lane = 0; lane < ceilLog2(target.warpSize); ++lane, rows *= 2) {
    if (tile.threadCol[lane] != 0 || std::cmp_not_equal(tile.threadRow[lane], rows)) break;
  }
  // No other bit of a thread or a register may lead to one of those rows.
  const auto isWithin = [&](Word row) { return row % rows != 0; };
  const auto within =
      std::ranges::count_if(tile.threadRow, isWithin) + std::ranges::count_if(tile.registerRow, isWithin);
  return within == ceilLog2(rows) ? rows : 1;
}

/// There are only as many persistent tiles as can run at once, since each leaves partial sums that must be
/// written and read again.
void planColumnSums(const Problem& problem, const Target& target, Design& design, RowDesign& rowDesign) {
  const Tile& tile = design.tile;
  const int resident = std::max(kRegistersPerMultiprocessor / design.registers / tile.threads(), 1);
  // A cluster lies within one GPC, which has an even number of multiprocessors but not always a multiple
  // of 4. A tile that did not fit would start only after the others had ended, which doubles the time.
  const int usable = tile.blocks() > 2 ? target.multiprocessors * 7 / 8 : target.multiprocessors;
  const std::int64_t persistentTiles = std::clamp<std::int64_t>(
      usable * resident / tile.blocks() / design.slices, 1, ceilDiv(tuningRows(problem), tile.rows()));
  // Rows whose indices differ by a multiple of the vector width have heads of the same length. If a tile
  // advances by such a multiple, each thread keeps the same columns. Likewise, it keeps the same set if the
  // tile advances by a multiple of the number of sets.
  const std::int64_t rowPeriod = design.access.peelsHead ? design.access.vector : problem.sets();
  const std::int64_t period = rowPeriod / std::gcd(rowPeriod, tile.rows());
  design.persistentTiles = static_cast<int>(std::max<std::int64_t>(persistentTiles / period, 1) * period);
  planStaging(problem, target, resident, design, rowDesign);
  const int real = sizeOf(problem.realType());
  rowDesign.partialCols =
      roundUp(problem.colCount(), kVectorBytes / real) + (design.access.peelsHead ? kVectorBytes / real : 0);
  rowDesign.mergedRows = mergedRowsOf(problem, target, design);
  design.scratch.partialRows = std::int64_t{design.persistentTiles} * tile.rows() / rowDesign.mergedRows;
  design.scratch.perPartialRow = std::popcount(problem.outputs(Per::column)) * rowDesign.partialCols * real;

  const int threads = 2 * kBlockThreads;
  std::int64_t fewestSets = problem.sets();
  for (const int output : Members(problem.outputs(Per::column)))
    fewestSets = std::clamp<std::int64_t>(problem.setsOf(output), 1, fewestSets);
  const int lanes = pow2Between(problem.colCount() * fewestSets / target.multiprocessors, 1, kLanesPerLine);
  const int threadsPerRow =
      pow2Between(design.scratch.partialRows / fewestSets / kUsualVectors, 1, threads / lanes);
  const Tile& columns = rowDesign.columns.emplace(
      layoutOf({.along = Along::rows, .threads = threads, .threadsPerRow = threadsPerRow, .rowLanes = lanes},
               target),
      target.warpSize);
  design.sharedBytes = std::max(design.sharedBytes, reduceScratchBytes(columns, real));
}

/// The `slices` of a caller's schedule include the subrows.
Design coverWith(const Problem& problem, const Target& target, Schedule schedule,
                 const LayoutChoice& choice) {
  const Problem subrows = folded(problem, choice.folds);
  Design design = startDesign(subrows, target, schedule, layoutOf(choice.shape, target));
  // A caller's layout of one row cannot be folded.
  if (choice.folds > 1 && design.access.along != Along::rows)
    return coverWith(problem, target, schedule, {choice.shape, choice.slots});
  schedule.slices /= choice.folds;
  coverRow(design, subrows, schedule, choice.slots, schedule.layout ? 1 : choice.slices);
  if (choice.folds == 1) return design;
  design.access.folds = choice.folds;
  design.access.edgeCols = problem.colCount() % choice.folds == 0 ? 0 : static_cast<int>(problem.rows.size());
  return design;
}

std::pair<Design, RowDesign> designWith(const Problem& problem, const Target& target,
                                        const Schedule& schedule, const LayoutChoice& choice,
                                        int mostRowLanes) {
  Design design = coverWith(problem, target, schedule, choice);
  if (problem.batchInvariant && !schedule.layout) {
    if (std::optional<Tile> turned = turnTile(problem, target, design, mostRowLanes)) design.tile = *turned;
  }
  design.busyRows = design.access.folds > 1 ? 0 : busyRowsOf(problem, design);
  design.registers = schedule.registers > 0 ? schedule.registers : registerLimit(problem, target, design);

  const std::int64_t blocks =
      ceilDiv(tuningRows(problem), design.busyRows > 0 ? design.busyRows : design.tile.rows()) *
      design.tile.blocks();
  // All of a small call's blocks run at once, so the call takes as long as one block.
  const bool isSmall = blocks <= target.multiprocessors && design.passes == 1;
  // A kernel that lets the next one start early leaves it only the multiprocessors that happen to be free,
  // which can cost the next kernel 28%. Starting one of a call's own kernels early gains nothing.
  design.releasesEarly = isSmall && design.parts() == 1 && problem.outputs(Per::column) == 0;
  RowDesign rowDesign{.loadedFirst = loadedFirst(problem, design, isSmall)};
  // Skipping half of these bytes would save no more than the trip to memory for the rows' limits costs.
  const double bytes =
      static_cast<double>(tuningRows(problem) * problem.bytesOf(problem.inputs(Per::element))) *
      static_cast<double>(problem.colCount());
  rowDesign.loadsEarly = problem.hasPositions() && design.passes == 1 && problem.outputs(Per::column) == 0 &&
                         !problem.hasScans() && bytes <= kSmallBytes;
  planExchanges(problem, target, design, rowDesign);
  if (problem.outputs(Per::column) != 0) planColumnSums(problem, target, design, rowDesign);
  design.estimate = estimateRows;
  return {std::move(design), std::move(rowDesign)};
}

/// Each of a tile's rows has its states in shared memory, so a body with large states gets a tile of fewer
/// rows. Returns the choice, and that limit on the lanes that take adjacent rows.
std::pair<LayoutChoice, int> usualChoice(const Problem& problem, const Target& target,
                                         const Schedule& schedule) {
  for (int rowLanes = target.warpSize;; rowLanes /= 2) {
    const LayoutChoice choice = chooseRows(problem, target, rowLanes);
    if (schedule.layout || rowLanes == 1 ||
        designWith(problem, target, schedule, choice, rowLanes).first.blockBytes() <= target.sharedBytes)
      return {choice, rowLanes};
  }
}

/// Returns the candidate with the least estimated time. `folds` is 0 unless the caller has decided those.
LayoutChoice quickestChoice(const Problem& problem, const Target& target, const LayoutChoice& usual,
                            int folds) {
  // Down the axis 0 of a dense matrix, the stride that a kernel has compiled in is also the number of rows.
  const bool isDown = contiguousDim(problem) == Along::rows;
  const bool knowsRows =
      isDown && problem.rows.size() == 1 && problem.rowCount() == problem.cols.back().strides[kLead];
  const std::int64_t rows = knowsRows ? problem.rowCount() : tuningRows(problem);
  const auto timeOf = [&](const LayoutChoice& choice) {
    const Design design = designWith(problem, target, {}, choice, target.warpSize).first;
    // The limits that `registerLimit` sets were measured.
    const bool spills = design.registers == 0 &&
                        expectedRegisters(problem, design) >
                            std::min(kRegistersPerMultiprocessor / design.tile.threads(), kCrowdedRegisters);
    return spills || design.blockBytes() > target.sharedBytes ? std::numeric_limits<double>::infinity()
                                                              : estimateRows(problem, target, design, rows);
  };
  LayoutChoice best = usual;
  double least = timeOf(usual) * (!isDown || problem.hasScans() ? kShareToWin : 1);
  for (const LayoutChoice& choice : candidatesFor(problem, target)) {
    if (folds != 0 && choice.folds != folds) continue;
    if (const double time = timeOf(choice); time < least) std::tie(best, least) = std::pair(choice, time);
  }
  return best;
}

}  // namespace

bool totalsStates(const Problem& problem, const Design& design) {
  // A scan has a slice for each pass, which can be too many for every block to combine.
  const bool isDown = design.access.along == Along::rows;
  const int stages = problem.definition->spec.stages;
  const bool hasManyStates =
      problem.hasScans() ? stages > 0 && (isDown || design.slices > kMaxThreads) : isDown && stages == 1;
  return !problem.storesElements() ||
         (hasManyStates && problem.outputs(Per::column) == 0 && problem.widestGroup() == 0);
}

void planExchanges(const Problem& problem, const Target& target, Design& design, RowDesign& rowDesign) {
  const int count = stagesOf(problem, design);
  design.stateBytes = stateBytes(problem);
  rowDesign.exchangeBytes = reduceScratchBytes(design.tile, design.stateBytes);
  if (design.parts() > 1) {
    design.scratch.perRow =
        std::int64_t{count} * (design.parts() + (problem.revisits() ? 1 : 0)) * design.stateBytes;
    if (totalsStates(problem, design)) {
      const int threadsPerRow = pow2Between(design.parts() / 2, 1, kMaxThreads);
      const int threads = std::max(threadsPerRow, kBlockThreads / 2);
      const Tile& finish = rowDesign.finish.emplace(
          problem.sharesOrder() ? design.tile.layout
                                : layoutOf({.threads = threads, .threadsPerRow = threadsPerRow}, target),
          target.warpSize);
      rowDesign.exchangeBytes =
          std::max(rowDesign.exchangeBytes, reduceScratchBytes(finish, design.stateBytes));
    }
  }
  design.sharedBytes = rowDesign.groupsSharedAt = std::min(count, 2) * rowDesign.exchangeBytes;
  if (problem.groupSize() > 0) {
    const Tile& groups = rowDesign.groups.emplace(
        splitIntoChunks(design.tile, withinRow(problem, problem.groupSize())), target.warpSize);
    design.sharedBytes += reduceScratchBytes(groups, design.stateBytes);
  }
  if (problem.partnerGroupSize() > 0) {
    const int bits = ceilLog2(withinRow(problem, problem.partnerGroupSize()));
    const PartnerDesign& partners = rowDesign.partners.emplace(
        PartnerDesign{holdersOfColumns(design.tile, bits), target.warpSize, design.sharedBytes});
    const auto leavesWarp = [&](Word mask) { return std::cmp_greater_equal(mask, target.warpSize); };
    if (std::ranges::any_of(partners.holders.threads, leavesWarp))
      design.sharedBytes += design.tile.threads() * PartnerDesign::kBytesPerThread;
  }
  if (problem.hasScans()) rowDesign.scans = planScans(problem, target, design);
}

std::pair<Design, RowDesign> designRows(const Problem& problem, const Target& target,
                                        const Schedule& schedule) {
  requireNoStrategy(schedule);
  auto [choice, rowLanes] = usualChoice(problem, target, schedule);
  // A caller's schedule asks for folds by having at least as many slices.
  if (schedule.slices >= foldsOf(problem)) choice.folds = foldsOf(problem);
  // The order of a batch-invariant sum must depend neither on the rows nor on the GPU's record.
  if (!schedule.layout && !problem.batchInvariant && problem.colCount() > 0) {
    // Under dependent launch, each kernel starts while the one before it ends.
    Target launching = target;
    if (schedule.dependentLaunch) launching.machine.launchMicroseconds /= 4;
    choice = quickestChoice(problem, launching, choice, schedule.slices > 0 ? choice.folds : 0);
  }
  return designWith(problem, target, schedule, choice, rowLanes);
}

}  // namespace xorlane
