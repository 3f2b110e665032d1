#include "codegen/schedule/select/design_grouping.h"

#include <algorithm>
#include <cmath>

#include "codegen/schedule/cost_model.h"
#include "codegen/schedule/tiling.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kGroupingThreads = 512;
constexpr int kChoicesInFlight = 8;
/// Each expert has a counter for each warp, and this many more for the block.
constexpr int kBlockCounters = 2;
/// The shared memory for the counters, which limits the warps if there are many experts.
constexpr int kMostCounterBytes = 48 << 10;

double estimateGrouping(const Problem& problem, const Target& target, const Design& design,
                        std::int64_t rows) {
  constexpr double kInstructionsToCount = 15;
  constexpr double kInstructionsToPlace = 70;
  constexpr double kInstructionsToFill = 6;
  const auto choices = static_cast<double>(rows * problem.colCount());
  const double blocks =
      std::clamp(std::ceil(choices / design.tile.threads() / design.repeats), 1.0, 1.0 * design.slices);
  const double threads = blocks * design.tile.threads();
  const double experts = problem.constant("count");
  const double padding = experts * (problem.constant("block") - 1);
  const KernelWork counting{.blocks = blocks,
                            .threads = design.tile.threads(),
                            .sharedBytes = design.sharedBytes,
                            .bytes = choices * sizeOf(problem.type(kLead)),
                            .instructions = choices / threads * kInstructionsToCount,
                            .roundTrips = std::max(choices / threads / design.repeats, 1.0),
                            .barriers = 2};
  KernelWork placing = counting;
  placing.bytes += (choices + padding) * sizeOf(problem.type(problem.definition->operandNamed("slots")));
  placing.sectors = (placing.bytes + blocks * blocks * experts * 4) / kSectorBytes;
  placing.instructions += (choices * kInstructionsToPlace + padding * kInstructionsToFill) / threads;
  // Every block reads every block's counts, 32 at a time in each thread.
  placing.roundTrips += std::ceil(blocks * experts / design.tile.threads() / 32);
  placing.barriers = 5 * counting.roundTrips;
  return microsecondsOf(placing, target) + (design.slices > 1 ? microsecondsOf(counting, target) : 0);
}

}  // namespace

Design designGrouping(const Problem& problem, const Target& target, const Schedule& schedule) {
  requireNoStrategy(schedule);
  const int experts = problem.constant("count");
  const auto warps = static_cast<int>(floorPow2(kMostCounterBytes / 4 / experts - kBlockCounters));
  const int threads = std::min(kGroupingThreads, warps * target.warpSize);
  Design design = startDesign(problem, target, schedule,
                              layoutOf({.threads = threads, .threadsPerRow = threads}, target));
  const Tile& tile = design.tile;
  if (tile.blocks() > 1) fail("the layout must be that of one block");
  if (schedule.repeats > 4 * kChoicesInFlight)
    fail("the schedule's repeats may be up to {}", 4 * kChoicesInFlight);

  // One kernel takes as many choices as a block loads at once. Decoding, with a choice for each thread or
  // fewer, gets the shortest code.
  const std::int64_t choices = tuningRows(problem) * problem.colCount();
  // A call that fills the GPU with tiles of twice the size gets those, since their runs are longer.
  const std::int64_t usual = std::int64_t{tile.threads()} * kChoicesInFlight;
  const int repeats = choices <= tile.threads()                       ? 1
                      : choices <= 4 * usual * target.multiprocessors ? kChoicesInFlight
                                                                      : 2 * kChoicesInFlight;
  design.repeats = schedule.repeats > 0 ? schedule.repeats : repeats;
  const bool isOneBlock = schedule.slices > 0 ? schedule.slices == 1 : choices <= usual;
  const int counters = experts * (tile.threads() / target.warpSize + kBlockCounters);
  design.sharedBytes =
      static_cast<int>(
          roundUp(4 * (counters + (isOneBlock ? 1 : tile.threads() * design.repeats)), kVectorBytes)) +
      reduceScratchBytes(teamOf(tile.threads(), target), 4);
  design.registers = schedule.registers;
  design.estimate = estimateGrouping;
  if (isOneBlock) return design;

  // More blocks on each multiprocessor hide each other's waits, but have more counts to add up.
  const auto timeWith = [&](int resident) {
    design.slices = resident * target.multiprocessors;
    return estimateGrouping(problem, target, design, tuningRows(problem));
  };
  design.slices = schedule.slices > 0
                      ? schedule.slices
                      : std::max(std::ranges::min({1, 2}, {}, timeWith) * target.multiprocessors, 2);
  design.scratch.fixed = std::int64_t{4} * experts * design.slices;
  return design;
}

}  // namespace xorlane
