// Chooses top-k's Design. Every strategy that can take the call offers its designs as candidates, and the one
// with the least estimated time wins. estimate_top_k.cpp has the estimates.
#include "codegen/schedule/select/design_top_k.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "layout/fail.h"

namespace xorlane {
namespace {

/// The network strategy keeps grouped experts' Keys in shared memory. With more experts than this, too few
/// blocks would fit on a multiprocessor.
constexpr int kMostGroupedExperts = 2048;

/// A later candidate must be estimated to take less than this part of an earlier one's time. It often has
/// more kernels and scratch memory, which cost the host time that the estimate leaves out.
constexpr double kWorthwhileShare = 0.97;

/// Throws an ArgumentError with the reason if `strategy` cannot take the call.
std::vector<Design> designsOf(Strategy strategy, const Problem& problem, const Target& target,
                              const Schedule& schedule) {
  if (scoresOf(problem) >= Scores::softmax && strategy != Strategy::network && strategy != Strategy::radix)
    fail("expert routing needs the network strategy or the radix one");
  if (scoresOf(problem) != Scores::raw && strategy >= Strategy::bitonic)
    fail(
        "the bitonic strategy takes no log-probabilities, nor do the grid and the sieve with a payload, "
        "offsets or a page table");
  if (schedule.chunk != 0 && strategy != Strategy::threshold && strategy != Strategy::network)
    fail("only the threshold and network strategies take a chunk; set it to 0");
  if (schedule.slices > 1 && strategy != Strategy::threshold && strategy < Strategy::grid)
    fail("only the threshold, grid and sieve strategies take slices");
  switch (strategy) {
    case Strategy::network: return {designNetwork(problem, target, schedule)};
    case Strategy::threshold: return designThreshold(problem, target, schedule);
    case Strategy::bitonic: return {designBitonic(problem, target, schedule)};
    case Strategy::grid: return {designGrid(problem, target, schedule)};
    case Strategy::sieve: return designSieve(problem, target, schedule);
    default: return {designRadix(problem, target, schedule)};
  }
}

/// Returns the strategies that may compete, the simplest first.
std::vector<Strategy> strategiesFor(const Problem& problem, const Target& target, const Schedule& schedule) {
  using enum Strategy;
  if (schedule.strategy != automatic) return {schedule.strategy};
  // Routing has a fixed rule, so that a row's weights have the same bits in any batch.
  if (scoresOf(problem) >= Scores::softmax) {
    const bool fits =
        problem.k <= kMaxNetworkK && (groupsOf(problem) == 1 || problem.colCount() <= kMostGroupedExperts);
    return {fits ? network : radix};
  }
  std::vector<Strategy> strategies;
  // The network gives a row to one block, so it would take minutes over a row that the others refuse.
  if (problem.k <= kMaxNetworkK && problem.colCount() >> 32 == 0) strategies.push_back(network);
  // A softmax beside the network's long lists takes many registers, so the threshold wins a tie with it.
  const bool prefersThreshold = scoresOf(problem) != Scores::raw && problem.k > kMaxNetworkK / 2;
  strategies.insert(prefersThreshold ? strategies.begin() : strategies.end(), threshold);
  strategies.push_back(radix);
  // A layout, repeats or a chunk in a Schedule with no strategy are meant for one of those three.
  if (schedule.layout || schedule.repeats != 0 || schedule.chunk != 0) return strategies;
  if (problem.colCount() <= std::int64_t{kUsualBitonicSlots} * target.warpSize) strategies.push_back(bitonic);
  strategies.push_back(sieve);
  if (problem.k > maxPlacesPerBlockOf(problem, target) || schedule.slices > 1) strategies.push_back(grid);
  return strategies;
}

/// Returns the fewest registers that a Schedule may impose. A sort must not spill much: see kSortingBytes.
int leastRegistersOf(const Design& design) {
  if (!design.selection || design.selection->sortSamples == 0) return 0;
  const bool sortsSieveList = design.sieve && design.sieve->buckets == 0 && design.sieve->sorts;
  const int most = sortsSieveList ? design.sieve->listCapacity : design.selection->maxCandidates;
  return registersToSort(design.selection->teamTile, most, design.entryBytes);
}

}  // namespace

Design designTopK(const Problem& problem, const Target& target, const Schedule& schedule) {
  std::vector<Design> candidates;
  std::vector<std::string> refusals;
  for (const Strategy strategy : strategiesFor(problem, target, schedule)) {
    try {
      for (Design& design : designsOf(strategy, problem, target, schedule)) {
        design.strategy = strategy;
        design.estimate = estimateTopK;
        if (schedule.registers > 0) design.registers = std::max(schedule.registers, leastRegistersOf(design));
        candidates.push_back(std::move(design));
      }
    } catch (const ArgumentError& error) {
      if (std::ranges::count(refusals, error.what()) == 0) refusals.emplace_back(error.what());
    }
  }
  if (candidates.empty()) fail("{}", fmt::join(refusals, "; "));
  const Design* best = &candidates.front();  // If none fits in shared memory, `generate` reports that.
  double least = std::numeric_limits<double>::infinity();
  for (const Design& design : candidates) {
    const double microseconds = estimateTopK(problem, target, design, tuningRows(problem));
    if (design.blockBytes() <= target.sharedBytes && microseconds < kWorthwhileShare * least) {
      best = &design;
      least = microseconds;
    }
  }
  return *best;
}

}  // namespace xorlane
