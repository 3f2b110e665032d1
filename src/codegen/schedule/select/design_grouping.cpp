#include "codegen/schedule/select/design_grouping.h"

#include <algorithm>

#include "codegen/schedule/cost_model.h"
#include "codegen/schedule/tiling.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr int kGroupingThreads = 512;
constexpr int kChoicesInFlight = 8;
/// Every block reads every block's counts, so more blocks than this pay only if each has this many choices.
constexpr int kUsualGroupingBlocks = 64, kChoicesForABlock = 8192;
/// Each expert has a counter for each warp, and this many more for the block.
constexpr int kBlockCounters = 2;
/// The shared memory for the counters, which limits the warps if there are many experts.
constexpr int kMostCounterBytes = 48 << 10;

double estimateGrouping(const Problem& problem, const Target& target, const Design& design,
                        std::int64_t rows) {
  constexpr double kInstructionsToCount = 15;
  constexpr double kInstructionsToPlace = 70;
  constexpr double kInstructionsToFill = 6;
  const auto blocks = static_cast<double>(
      std::min<std::int64_t>(ceilDiv(rows, tokensPerGroupingBlock(problem, design)), design.slices));
  const auto choices = static_cast<double>(rows * problem.colCount());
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
  placing.sectors = choices + blocks * blocks * experts * 4 / kSectorBytes;
  placing.instructions += (choices * kInstructionsToPlace + padding * kInstructionsToFill) / threads;
  placing.roundTrips *= 2;
  placing.barriers = 5;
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
  design.repeats = schedule.repeats > 0 ? schedule.repeats : choices <= tile.threads() ? 1 : kChoicesInFlight;
  design.slices =
      schedule.slices > 0 ? schedule.slices
      : choices <= tile.threads() * kChoicesInFlight
          ? 1
          : static_cast<int>(std::max<std::int64_t>(
                std::min<std::int64_t>(choices / kChoicesForABlock, std::int64_t{target.multiprocessors} * 4),
                kUsualGroupingBlocks));
  if (design.slices > 1)
    design.scratch = {.partialRows = design.slices, .perPartialRow = 4 * std::int64_t{experts}};
  design.sharedBytes = static_cast<int>(roundUp(
                           4 * experts * (tile.threads() / target.warpSize + kBlockCounters), kVectorBytes)) +
                       reduceScratchBytes(teamOf(tile.threads(), target), 4);
  design.registers = schedule.registers;
  design.estimate = estimateGrouping;
  return design;
}

int tokensPerGroupingBlock(const Problem& problem, const Design& design) {
  const std::int64_t choices = std::int64_t{design.tile.threads()} * design.repeats;
  return static_cast<int>(ceilDiv(choices, std::max<std::int64_t>(problem.colCount(), 1)));
}

}  // namespace xorlane
