// Counts the work of a body's kernels, for the cost model. docs/cost-model.md says how the constants were
// fitted.
#include <algorithm>
#include <cmath>

#include "codegen/schedule/cost_model.h"
#include "codegen/schedule/folding.h"
#include "codegen/schedule/rows/choose_rows.h"
#include "codegen/schedule/rows/design_rows.h"
#include "codegen/schedule/rows/traffic.h"

namespace xorlane {
namespace {

// Instructions.
/// The share of a body's instructions that adds to its time. The rest issue while memory is busy anyway.
constexpr double kExposedShare = 0.44;
constexpr double kF64Slowdown = 3.5;
constexpr double kInstructionsForPiece = 26;  ///< For each further load of an unaligned vector.
/// For each word of a state: in a shuffle, in combining two states within a thread, and in a scan's step.
constexpr double kInstructionsToShuffle = 1.3, kInstructionsToCombine = 4.6, kInstructionsInScanStep = 2.4;
/// The blocks on a multiprocessor hide each other's waits. A lone block issues this much more slowly.
constexpr double kSlowdownOfLoneBlock = 0.43;
/// Straight-line code gets slower by a factor of e for so many instructions, as it outgrows the instruction
/// caches.
constexpr double kLongCode = 13000;

// Latencies.
constexpr double kBarriersAcrossWarps = 4.8, kBarriersAcrossBlocks = 10;
constexpr double kBarriersForWordSent = 0.028, kBarriersForTableEntry = 0.66;
constexpr double kRoundTripsForPass = 1.8, kRoundTripsForTreeLevel = 0.51;
/// A split scan waits twice as long for its tree if each of the tile's rows has only this many threads.
constexpr double kThreadsForTree = 22;

// The shares of the bandwidth that are lost.
constexpr double kLossOfLoneBlock = 0.046;
/// For each doubling of the passes or of a scan's slices. Blocks then drift apart, and no longer read memory
/// in the order of its addresses.
constexpr double kLossForDrift = 0.017;
/// With a cluster of 16 blocks, which starts only when all of them fit in one GPC.
constexpr double kLossOfCluster = 0.072;
/// A byte of states or of partial sums costs as much as this many bytes of a row, since those are scattered.
constexpr double kCostOfStates = 11, kCostOfPartialSums = 4;
/// Rows that are read again come from memory in proportion to the bytes in use, and all do from this many on.
constexpr double kUncachedBytes = 100e6;

/// The part of the body that one launch runs.
struct Launch {
  int sweeps = 1;
  bool stores = false;
  int exchanges = 0;
  double gathers = 0;   ///< The stages whose states every block collects from all of the row's slices.
  double uncached = 1;  ///< The share of the inputs that the first sweep does not find in the L2 cache.
};

class RowEstimator : public Estimator {
 public:
  /// If the rows are folded, `problem` and `rows` are those of the subrows.
  RowEstimator(const Problem& problem, const Target& target, const Design& design, std::int64_t rows)
      : Estimator(problem, target, design, rows),
        loads_(trafficOf(problem, target, design, rows, problem.tiled() & ~problem.definition->written)),
        stores_(trafficOf(problem, target, design, rows, problem.tiled() & problem.definition->written)) {}

  double estimate() const {
    const bool stores = problem_.storesElements();
    double time = 0;
    if (design_.parts() == 1) {
      time = kernel({.sweeps = sweeps_, .stores = stores, .exchanges = stages_ + scans_});
    } else {
      const double gathers = totalsStates(problem_, design_) ? 0 : stages_;
      time = stages_ * kernel({.exchanges = 1, .gathers = std::max(gathers - 1, 0.0) / 2});
      if (gathers == 0) time += smallKernel(kCostOfStates * rows_ * slices_ * design_.stateBytes);
      const double uncached = stages_ > 0 ? std::min(loads_.bytes / kUncachedBytes, 1.0) : 1;
      if (stores)
        time +=
            kernel({.stores = true, .exchanges = stages_ + scans_, .gathers = gathers, .uncached = uncached});
    }
    if (design_.persistentTiles == 0) return time;
    const auto partials = static_cast<double>(design_.scratch.partialRows * design_.scratch.perPartialRow);
    return time +
           smallKernel(kCostOfPartialSums * partials * std::min(rowTiles_ / design_.persistentTiles, 1.0));
  }

 private:
  /// The time of a kernel that only clears or combines partial results.
  double smallKernel(double bytes) const {
    return microsecondsOf({.threads = kBlockThreads, .bytes = bytes}, target_);
  }

  double kernel(const Launch& launch) const {
    KernelWork work{.blocks = std::ceil(rowTiles_ / turns_) * tile_.blocks() * slices_,
                    .threads = tile_.threads(),
                    .sharedBytes = design_.sharedBytes,
                    .registers = registers(),
                    .roundTrips = roundTrips(launch),
                    .barriers = turns_ * barriers(launch),
                    .steps = turns_ * passes_ * reads(launch)};
    const double resident = residentBlocks(work, target_);
    work.instructions = turns_ * instructions(launch) * (1 + kSlowdownOfLoneBlock / resident);
    work.sectors = work.blocks * turns_ * cacheCycles(launch);
    work.bytes = bytes(launch, std::min(work.blocks, resident * target_.multiprocessors)) *
                 (1 + lostBandwidth(resident));
    return microsecondsOf(work, target_);
  }

  /// How often each pass is loaded. A row that is held is loaded once.
  double reads(const Launch& launch) const { return passes_ > 1 ? launch.sweeps : 1; }
  /// The slices' states that each thread loads.
  double gathered(const Launch& launch) const {
    return launch.gathers * tile_.rowSlots() * std::ceil(1.0 * design_.parts() / tile_.threadsPerRow());
  }
  /// The words that a block sends to its cluster in one exchange.
  double wordsSent() const { return tile_.blocks() > 1 ? stateWords_ * tile_.blocks() * tile_.rows() : 0; }
  /// The runs of neighbouring columns that a thread has in a pass. A scan's steps are for each of those.
  double runs() const {
    int run = 1;
    for (int bit = 0; bit < tile_.colSlotBits && std::cmp_equal(tile_.registerCol[bit], run); ++bit) run *= 2;
    return 1.0 * tile_.rowSlots() * tile_.colSlots() * design_.repeats / run;
  }

  // The next three functions count for one row tile.
  double instructions(const Launch& launch) const {
    const double share = kExposedShare * (problem_.realType() == DType::f64 ? kF64Slowdown : 1);
    const double code = 1.0 * slotsOf(design_) * cost_.perElement * launch.sweeps / sweeps_;
    const double accesses = reads(launch) * loads_.accesses + (launch.stores ? stores_.accesses : 0);
    // Each further axis of a row costs an access a division.
    const double inPass = share * code * std::exp(code / kLongCode) +
                          accesses * kInstructionsPerAccess * static_cast<double>(problem_.cols.size()) +
                          reads(launch) * loads_.pieces * kInstructionsForPiece;
    // A row's lanes divide among themselves the parts that come from other warps and blocks.
    const double parts = ((1 << tile_.warpSteps) + tile_.blocks() - 2.0) / (1 << tile_.laneSteps);
    const double shuffles = tile_.rowSlots() * launch.exchanges * static_cast<double>(tile_.steps.size());
    const double combines =
        tile_.rowSlots() * (launch.exchanges * parts + (passes_ > 1 ? passes_ : 0)) + gathered(launch);
    return passes_ * inPass + tile_.rowSlots() * share * cost_.perRow +
           gathered(launch) * kInstructionsPerAccess +
           stateWords_ * (shuffles * kInstructionsToShuffle + combines * kInstructionsToCombine +
                          scans_ * runs() * (tile_.laneSteps + 2) * kInstructionsInScanStep);
  }

  double barriers(const Launch& launch) const {
    const double inExchange = (tile_.warpSteps > 0 ? kBarriersAcrossWarps : 0) +
                              (tile_.blockSteps > 0 ? kBarriersAcrossBlocks : 0) +
                              wordsSent() * kBarriersForWordSent;
    // Up to a warp's lanes scan each row of the table, and each lane takes its entries one after another.
    const double entries = runs() / (1 << tile_.laneSteps) * std::max(threadsForRow_ / target_.warpSize, 1.0);
    return launch.exchanges * inExchange +
           (tile_.warpSteps > 0 ? scans_ * entries * kBarriersForTableEntry : 0);
  }

  /// The L1 cache looks up lines while it moves sectors, so the slower of the two decides.
  double cacheCycles(const Launch& launch) const {
    const double stores = launch.stores ? 1 : 0;
    const double warps = 1.0 * tile_.threads() / target_.warpSize;
    const double lines =
        reads(launch) * loads_.lines + stores * stores_.lines + gathered(launch) * kLanesPerLine;
    return passes_ *
               std::max(warps * lines, reads(launch) * loads_.sectorCycles + stores * stores_.sectorCycles) +
           launch.exchanges * wordsSent();
  }

  /// A persistent tile that holds its rows loads the next ones ahead, and so waits only for the first.
  double roundTrips(const Launch& launch) const {
    const double later = passes_ > 1 ? turns_ * passes_ * reads(launch) - 1 : 0;
    const double inTree =
        std::log2(slices_) * kRoundTripsForTreeLevel * (1 + kThreadsForTree / threadsForRow_);
    return 1 + later * kRoundTripsForPass + gathered(launch) / (2 * kUsualVectors) + scans_ * inTree;
  }

  /// `running` blocks are on the GPU at once, and the L2 cache may still have their rows for a second sweep.
  double bytes(const Launch& launch, double running) const {
    const double inUse = running * tile_.threads() * loads_.heldBytes * passes_;
    const double again = (reads(launch) - 1) * (1 - 1 / passes_) * std::min(inUse / kUncachedBytes, 1.0);
    return (launch.uncached + again) * loads_.costInBytes + (launch.stores ? stores_.costInBytes : 0) +
           rows_ / design_.access.folds * problem_.bytesOf(problem_.per(Per::row));
  }

  double lostBandwidth(double resident) const {
    const double doublings =
        (design_.access.along == Along::cols ? std::log2(passes_) : 0) + scans_ * std::log2(slices_);
    return kLossOfLoneBlock / resident + kLossForDrift * doublings +
           kLossOfCluster * std::pow(tile_.blockSteps / 4.0, 2);
  }

  double registers() const {
    if (design_.registers > 0) return design_.registers;
    return std::min(expectedRegisters(problem_, design_), kRegistersPerMultiprocessor / tile_.threads());
  }

  const Traffic loads_, stores_;
  const BodyCost cost_ = problem_.cost();
  const int stages_ = problem_.definition->spec.stages;
  const int scans_ = problem_.scans(false) + problem_.scans(true);
  const int sweeps_ = std::max(stages_ + (problem_.storesElements() ? 1 : 0), 1);
  const double stateWords_ = design_.stateBytes / 4.0;
  const double threadsForRow_ = 1.0 * tile_.threads() / tile_.rows();
  const double passes_ = static_cast<double>(design_.passes);
  /// The slices that have work, which in an any-length kernel may not be all.
  const double slices_ =
      std::min<double>(design_.slices, std::ceil(cols_ / static_cast<double>(design_.sliceCols())));
  const double rowTiles_ = std::ceil(rows_ / (design_.busyRows > 0 ? design_.busyRows : tile_.rows()));
  /// The row tiles that each persistent tile takes in turn.
  const double turns_ = design_.persistentTiles > 0 ? std::ceil(rowTiles_ / design_.persistentTiles) : 1;
};

/// An any-length kernel's strides are placeholders, so it is estimated for dense tensors of a typical length.
Problem typicalOf(Problem problem) {
  if (!problem.isAnyLength) return problem;
  const bool isDown = contiguousDim(problem) == Along::rows;
  Axis& col = problem.cols[0];
  col.extent -= col.extent / 4;
  const Axis near = isDown ? problem.rows.back() : col;
  for (const int operand : Members(problem.tiled())) {
    std::int64_t span = near.extent * std::max<std::int64_t>(near.strides[operand], 1);
    if (isDown) col.strides[operand] = std::exchange(span, span * col.extent);
    const bool hasRows = (problem.per(Per::column) & only(operand)) == 0;
    for (std::size_t i = problem.rows.size() - (isDown ? 1 : 0); i-- > 0;)
      problem.rows[i].strides[operand] = hasRows ? std::exchange(span, span * problem.rows[i].extent) : 0;
  }
  return problem;
}

}  // namespace

int slotsOf(const Design& design) {
  const Tile& tile = design.tile;
  return tile.rowSlots() * (design.repeats * tile.colSlots() +
                            static_cast<int>(ceilDiv(design.access.edgeCols, tile.threadsPerRow())));
}

/// A thread holds its operands, and the compiler overlaps the arithmetic of its elements. That takes up to
/// one more register for each. The compiler's own count is typically within a quarter of this one.
int expectedRegisters(const Problem& problem, const Design& design) {
  constexpr double kForAddressesAndStates = 13;
  constexpr double kFullOverlap = 30;
  constexpr double kInLoop = 1.2;
  const BodyCost cost = problem.cost();
  const double slots = slotsOf(design);
  const double real = sizeOf(problem.realType()) / 4.0;
  double held = slots * (real * std::min(cost.perElement / kFullOverlap, 1.0) + cost.liveBytes / 4.0) +
                design.tile.rowSlots() * std::popcount(problem.tiled());
  for (const int operand : Members(problem.tiled() & ~problem.definition->written))
    held += wordsHeld(problem, design, operand);
  return static_cast<int>(kForAddressesAndStates * real + held * (design.passes > 1 ? kInLoop : 1));
}

double estimateRows(const Problem& problem, const Target& target, const Design& design, std::int64_t rows) {
  const int folds = design.access.folds;
  return RowEstimator(folded(typicalOf(problem), folds), target, design, rows * folds).estimate();
}

}  // namespace xorlane
