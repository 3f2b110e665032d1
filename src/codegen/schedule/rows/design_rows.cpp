// Completes the design of a body's kernels once the layout is chosen: registers, shared memory and scratch
// memory. Rules choose the layout. If the spec has the body's cost, other layouts then compete with that one
// by their estimated times.
#include "codegen/schedule/rows/design_rows.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "codegen/schedule/folding.h"
#include "codegen/schedule/rows/choose_rows.h"
#include "codegen/schedule/rows/turn_tile.h"

namespace xorlane {
namespace {

constexpr int kMostRegisters = 255;
/// The registers that a thread of a persistent tile needs for addresses, values by row and temporaries.
constexpr int kWorkingRegisters = 64;

/// The rules were measured, on bodies that memory bounds, and the estimate was not. So another design
/// replaces theirs only if its estimated time is less than a share of theirs. The share is smaller for a
/// design that reads the row again, since the estimate does not know how the arithmetic divides between the
/// sweeps.
constexpr double kShareToWin = 0.9, kShareToWinRereading = 0.75;
/// The expected registers of a thread in a design that replaces the rules'. The compiler may take a quarter
/// more, and two blocks of 256 threads should still fit on a multiprocessor.
constexpr int kRoomyRegisters = 104;
/// From this many expected registers on, the rules' design is likely to spill.
constexpr int kCrowdedRegisters = 192;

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
int registerLimit(const Problem& problem, const Design& design) {
  if (problem.outputs(Per::column) != 0) return persistentRegisters(problem, design);
  if (problem.hasScans()) {
    // A split row's blocks wait for each other, so memory stays busy only if a multiprocessor has many.
    const bool isPlain = problem.cost().perElement == 0 && std::popcount(problem.tiled()) == 2 &&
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
  return !applies ? 0 : held <= 40 ? 64 : 80;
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

/// Down an outer axis, returns how many adjacent rows a warp holds the same columns of: those of a vector, times
/// those of the lowest lanes.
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
  rowDesign.persistentTiles = static_cast<int>(std::max<std::int64_t>(persistentTiles / period, 1) * period);
  planStaging(problem, target, resident, design, rowDesign);
  const int real = sizeOf(problem.realType());
  rowDesign.partialCols =
      roundUp(problem.colCount(), kVectorBytes / real) + (design.access.peelsHead ? kVectorBytes / real : 0);
  rowDesign.mergedRows = mergedRowsOf(problem, target, design);
  design.scratch.partialRows = std::int64_t{rowDesign.persistentTiles} * tile.rows() / rowDesign.mergedRows;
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

Design coverWith(const Problem& problem, const Target& target, const Schedule& schedule,
                 const LayoutChoice& choice) {
  Design design = startDesign(problem, target, schedule, layoutOf(choice.shape, target));
  coverRow(design, problem, schedule, choice.slots, schedule.layout ? 1 : choice.slices);
  return design;
}

/// Folding adds a kernel launch, and makes an operation that writes elements read its input twice. So rows
/// are folded only if the `unfolded` design would also split them or read them twice, or would fill the
/// largest cluster with accesses that split sectors.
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

/// The `slices` of a caller's schedule include the subrows.
Design coverFolded(const Problem& problem, const Target& target, Schedule schedule, int mostRowLanes) {
  const int folds = foldsOf(problem);
  const Problem subrows = folded(problem, folds);
  schedule.slices /= folds;
  Design design = coverWith(subrows, target, schedule, chooseOuterAxisSplit(subrows, target, mostRowLanes));
  design.access.folds = folds;
  design.access.edgeCols = problem.colCount() % folds == 0 ? 0 : static_cast<int>(problem.rows.size());
  return design;
}

std::pair<Design, RowDesign> designWith(const Problem& problem, const Target& target,
                                        const Schedule& schedule, const LayoutChoice& choice,
                                        int mostRowLanes) {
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
  // All of a small call's blocks run at once, so the call takes as long as one block.
  const bool isSmall = blocks <= target.multiprocessors && design.passes == 1;
  // A kernel that lets the next one start early leaves it only the multiprocessors that happen to be free,
  // which can cost the next kernel 28%. Starting one of a call's own kernels early gains nothing.
  design.releasesEarly = isSmall && design.parts() == 1 && problem.outputs(Per::column) == 0;
  RowDesign rowDesign{.loadedFirst = loadedFirst(problem, design, isSmall)};
  planExchanges(problem, target, design, rowDesign);
  if (problem.outputs(Per::column) != 0) planColumnSums(problem, target, design, rowDesign);
  design.estimate = estimateRows;
  return {std::move(design), std::move(rowDesign)};
}

/// The design of the rules in choose_rows.cpp and choose_columns.cpp.
std::pair<Design, RowDesign> designByRules(const Problem& problem, const Target& target,
                                           const Schedule& schedule) {
  // Each of a tile's rows has its states in shared memory, so a body with large states gets a tile of fewer
  // rows.
  for (int rowLanes = target.warpSize;; rowLanes /= 2) {
    const LayoutChoice choice = chooseRows(problem, target, rowLanes, schedule.dependentLaunch);
    auto designed = designWith(problem, target, schedule, choice, rowLanes);
    if (designed.first.blockBytes() <= target.sharedBytes || schedule.layout || rowLanes == 1)
      return designed;
  }
}

/// Whether a thread is likely to need no more than `most` registers, and no more than its block leaves it.
bool fitsRegisters(const Problem& problem, const Design& design, int most) {
  return expectedRegisters(problem, design) <=
         std::min(kRegistersPerMultiprocessor / design.tile.threads(), most);
}

}  // namespace

void planExchanges(const Problem& problem, const Target& target, Design& design, RowDesign& rowDesign) {
  const int count = stagesOf(problem, design);
  rowDesign.stateBytes = stateBytes(problem);
  rowDesign.exchangeBytes = reduceScratchBytes(design.tile, rowDesign.stateBytes);
  if (design.parts() > 1) {
    // A scan has a slice for each pass, which can be too many for every block to combine.
    const bool hasManyStates = problem.hasScans()
                                   ? problem.definition->spec.stages > 0 &&
                                         (design.access.along == Along::rows || design.slices > kMaxThreads)
                                   : design.access.along == Along::rows && count == 1;
    const bool totals = hasManyStates && problem.outputs(Per::column) == 0 && problem.widestGroup() == 0;
    design.scratch.perRow =
        std::int64_t{count} * (design.parts() + (problem.revisits() ? 1 : 0)) * rowDesign.stateBytes;
    if (!problem.storesElements() || totals) {
      const int threadsPerRow = pow2Between(design.parts() / 2, 1, kMaxThreads);
      const int threads = std::max(threadsPerRow, kBlockThreads / 2);
      const Tile& finish = rowDesign.finish.emplace(
          problem.sharesOrder() ? design.tile.layout
                                : layoutOf({.threads = threads, .threadsPerRow = threadsPerRow}, target),
          target.warpSize);
      rowDesign.exchangeBytes =
          std::max(rowDesign.exchangeBytes, reduceScratchBytes(finish, rowDesign.stateBytes));
    }
  }
  design.sharedBytes = rowDesign.groupsSharedAt = std::min(count, 2) * rowDesign.exchangeBytes;
  if (problem.groupSize() > 0) {
    const Tile& groups = rowDesign.groups.emplace(
        splitIntoChunks(design.tile, withinRow(problem, problem.groupSize())), target.warpSize);
    design.sharedBytes += reduceScratchBytes(groups, rowDesign.stateBytes);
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
  auto best = designByRules(problem, target, schedule);
  const bool isFree = !schedule.layout && schedule.repeats == 0 && schedule.slices == 0;
  if (problem.cost().perElement == 0 || !isFree) return best;

  const auto timeOf = [&](const Design& design) {
    return estimateRows(problem, target, design, tuningRows(problem));
  };
  const auto rereads = [&](const Design& design) {
    return problem.definition->spec.stages > 0 && (design.passes > 1 || design.parts() > 1);
  };
  const bool wasRereading = rereads(best.first);
  // The rules' own register limits were measured.
  const bool mayStay = best.first.registers > 0 || fitsRegisters(problem, best.first, kCrowdedRegisters);
  double least = mayStay ? timeOf(best.first) : std::numeric_limits<double>::infinity();
  for (const LayoutChoice& choice : otherChoices(problem, target)) {
    auto other = designWith(problem, target, schedule, choice, target.warpSize);
    const Design& design = other.first;
    const double time =
        timeOf(design) / (rereads(design) && !wasRereading ? kShareToWinRereading : kShareToWin);
    if (time < least && fitsRegisters(problem, design, kRoomyRegisters) &&
        design.blockBytes() <= target.sharedBytes) {
      least = time;
      best = std::move(other);
    }
  }
  return best;
}

}  // namespace xorlane
