#include "codegen/schedule/cost_model.h"

#include <algorithm>
#include <cmath>

#include "codegen/schedule/tiling.h"

namespace xorlane {
namespace {

constexpr double kMostResidentBlocks = 32;
/// The shared memory that the driver reserves for each block.
constexpr double kReservedSharedBytes = 1024;
/// The cycles from one instruction of a warp to its next, when no other warp competes.
constexpr double kCyclesBetweenInstructions = 1.27;

double cube(double x) { return x * x * x; }

}  // namespace

double residentBlocks(const KernelWork& work, const Target& target) {
  const double fitting =
      std::min({kMostResidentBlocks, 1.0 * target.machine.threads / work.threads,
                kRegistersPerMultiprocessor / (work.registers * work.threads),
                (target.sharedBytes + kReservedSharedBytes) / (work.sharedBytes + kReservedSharedBytes)});
  return std::max(std::floor(fitting), 1.0);
}

double microsecondsOf(const KernelWork& work, const Target& target) {
  const Machine& machine = target.machine;
  const double cyclesPerMicrosecond = 1000 * machine.gigahertz;
  const double onBusiest = std::ceil(work.blocks / target.multiprocessors);
  const double waves = std::max(onBusiest / residentBlocks(work, target), 1.0);

  // This is the time of one block that has the GPU to itself.
  const double latency =
      work.roundTrips * machine.memoryMicroseconds +
      (work.instructions * kCyclesBetweenInstructions + work.barriers * machine.barrierCycles) /
          cyclesPerMicrosecond;
  const double memory = work.bytes / (1000 * machine.gigabytesPerSecond * target.multiprocessors);
  const double cache = onBusiest * work.sectors / work.blocks / cyclesPerMicrosecond;  // A sector a cycle.
  const double issue =
      onBusiest * work.threads * work.instructions / machine.instructionsPerCycle / cyclesPerMicrosecond;
  // These four limits overlap, so the greatest decides. A 3-norm is that maximum, plus a little where two of
  // them are close.
  return machine.launchMicroseconds + latency / work.steps +
         std::cbrt(cube(memory) + cube(cache) + cube(issue) + cube((waves - 1 / work.steps) * latency));
}

Estimator::Estimator(const Problem& problem, const Target& target, const Design& design, std::int64_t rows)
    : problem_(problem),
      target_(target),
      design_(design),
      tile_(design.tile),
      isDown_(contiguousDim(problem) == Along::rows),
      rows_(static_cast<double>(rows)),
      cols_(static_cast<double>(std::max<std::int64_t>(problem.colCount(), 1))),
      elements_(static_cast<double>(design.passes) * design.repeats * tile_.colSlots() * tile_.rowSlots()) {}

KernelWork Estimator::sweep(OperandSet operands) const {
  KernelWork work{
      .blocks = std::ceil(rows_ * design_.access.folds / tile_.rows()) * tile_.blocks() * design_.slices,
      .threads = tile_.threads(),
      .sharedBytes = design_.sharedBytes,
      .roundTrips = static_cast<double>(design_.passes)};
  if (design_.registers > 0) work.registers = design_.registers;
  for (const int operand : Members(operands)) {
    const int size = sizeOf(problem_.type(operand));
    work.bytes += rows_ * cols_ * size;
    work.sectors += rows_ * cols_ * sectorsEach(size, tile_.rows());
    work.instructions += elements_ * kInstructionsPerAccess / std::max(design_.access.widths[operand], 1);
  }
  return work;
}

double Estimator::sectorsEach(double size, int rowsTogether) const {
  if (!isDown_) return size / kSectorBytes;
  // If the inner dim is narrower than a sector, one sector has several columns of each row.
  const double inner = static_cast<double>(std::max<std::int64_t>(problem_.rows.back().extent, 1));
  return std::max(size / kSectorBytes,
                  std::min(inner * size / kSectorBytes, 1.0) / std::min<double>(rowsTogether, inner));
}

}  // namespace xorlane
