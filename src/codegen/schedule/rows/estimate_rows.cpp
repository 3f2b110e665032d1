// Counts the work of a body's kernels, for the cost model. If the spec has no `cost`, every sweep is taken to
// cost what a softmax's does.
#include <algorithm>

#include "codegen/schedule/cost_model.h"
#include "codegen/schedule/rows/choose_rows.h"
#include "codegen/schedule/rows/design_rows.h"
#include "codegen/schedule/tiling.h"

namespace xorlane {
namespace {

constexpr double kInstructionsInSweep = 4;
/// For each word of a state, a step of an exchange takes a shuffle or an access to shared memory, and its
/// share of the arithmetic that combines two states.
constexpr double kInstructionsInStep = 3;
/// What a stage spends on its barrier and its addresses, if the row has several warps, and more if several
/// blocks.
constexpr double kInstructionsAcrossWarps = 12, kInstructionsAcrossBlocks = 50;
/// Straight-line code of more than 64 KB runs partly out of the L2 cache. Its slowdown is a guess.
constexpr double kMostCachedInstructions = 4096, kUncachedSlowdown = 1.25;

class RowEstimator : public Estimator {
 public:
  using Estimator::Estimator;

  double estimate() const {
    const OperandSet inputs = problem_.inputs(Per::element);
    const OperandSet outputs = problem_.outputs(Per::element);
    const int stages = stagesOf(problem_, design_);
    const int stores = problem_.storesElements() ? 1 : 0;
    // A kernel that only combines partial results takes about as long as a launch and a load.
    const double combining = microsecondsOf({.threads = kBlockThreads}, target_);
    const double clearing = problem_.hasScans() ? combining : 0;
    if (design_.parts() > 1)
      return clearing + stages * kernel(inputs, 1) + (stores != 0 ? kernel(inputs | outputs, 1) : combining);
    return kernel(inputs | outputs, stages + stores) + (design_.scratch.partialRows > 0 ? combining : 0);
  }

 private:
  /// A streamed row is read again for each sweep, but from the cache.
  double kernel(OperandSet operands, int sweeps) const {
    KernelWork work = sweep(operands);
    work.bytes += rows_ * problem_.bytesOf(problem_.per(Per::row));
    work.instructions += kFixedInstructions;
    if (design_.passes > 1) work.roundTrips *= sweeps;
    work.barriers = sweeps * (tile_.warpSteps + tile_.blockSteps);
    const BodyCost cost = problem_.cost();
    if (cost.perElement == 0) {
      work.instructions += sweeps * elements_ * kInstructionsInSweep;
      return microsecondsOf(work, target_);
    }
    const int stages = problem_.definition->spec.stages;
    const int allSweeps = std::max(stages + (problem_.storesElements() ? 1 : 0), 1);
    work.instructions += elements_ * cost.perElement * sweeps / allSweeps +
                         tile_.rowSlots() * (cost.perRow + stages * exchangeInstructions());
    const int slots = design_.repeats * tile_.colSlots() * tile_.rowSlots();
    if (static_cast<double>(slots) * cost.perElement > kMostCachedInstructions)
      work.instructions *= kUncachedSlowdown;
    work.registers =
        std::min(expectedRegisters(problem_, design_), design_.registers > 0 ? design_.registers : 255);
    for (const int operand : Members(operands)) {  // The cache serves a broadcast input.
      if (isBroadcast(operand)) work.bytes -= rows_ * cols_ * sizeOf(problem_.type(operand));
    }
    if (design_.passes > 1) work.sectors *= sweeps;
    // Clusters of more than 2 blocks leave about an eighth of the multiprocessors idle, as `planColumnSums`
    // says.
    if (tile_.blocks() > 2) work.blocks *= 8.0 / 7;
    return microsecondsOf(work, target_);
  }

  bool isBroadcast(int operand) const {
    const auto repeats = [&](const Axis& axis) {
      return axis.strides[operand] == 0 && axis.strides[kLead] != 0;
    };
    return std::ranges::any_of(problem_.rows, repeats) || std::ranges::any_of(problem_.cols, repeats);
  }

  double exchangeInstructions() const {
    const double words = stateBytes(problem_) / 4.0;
    return static_cast<double>(tile_.steps.size()) * words * kInstructionsInStep +
           (tile_.warpSteps > 0 ? kInstructionsAcrossWarps : 0) +
           (tile_.blockSteps > 0 ? kInstructionsAcrossBlocks : 0);
  }
};

}  // namespace

/// A thread holds its operands, and the compiler overlaps the arithmetic of its elements. That takes up to
/// one more register for each, in a body of 40 instructions or more.
int expectedRegisters(const Problem& problem, const Design& design) {
  constexpr int kForAddressesAndStates = 16;
  constexpr int kFullOverlap = 40;
  const std::int64_t slots = std::int64_t{design.repeats} * design.tile.colSlots() * design.tile.rowSlots();
  std::int64_t bytes = slots * heldBytes(problem);
  for (const int operand : Members(problem.inputs(Per::column)))
    bytes += slots / design.tile.rowSlots() * sizeOf(problem.type(operand));
  const std::int64_t overlapped = slots * std::min(problem.cost().perElement, kFullOverlap) / kFullOverlap;
  return static_cast<int>(kForAddressesAndStates + bytes / 4 + overlapped * sizeOf(problem.realType()) / 4);
}

double estimateRows(const Problem& problem, const Target& target, const Design& design, std::int64_t rows) {
  return RowEstimator(problem, target, design, rows).estimate();
}

}  // namespace xorlane
