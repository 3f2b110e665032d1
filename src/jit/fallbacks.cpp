// What a frozen Context runs in place of a kernel that it would have to compile.
#include <algorithm>
#include <numeric>

#include "codegen/schedule/any_length.h"
#include "codegen/schedule/tiling.h"
#include "jit/runtime.h"

namespace xorlane {
namespace {

/// Whether a kernel for exactly `made` also runs `wanted`.
bool hasShapeOf(const Problem& made, const Problem& wanted) {
  return wanted.cols == made.cols && wanted.rows[0].strides == made.rows[0].strides &&
         std::ranges::equal(std::span(wanted.rows).subspan(1), std::span(made.rows).subspan(1));
}

/// The sample that stands for `problem`, if a kernel for any length may serve it.
std::optional<Problem> anyLengthFormOf(const Problem& problem, const Schedule& schedule) {
  if (problem.isAnyLength) return problem;
  if (schedule.fit == Fit::exact || problem.batchInvariant || !supportsAnyLength(problem))
    return std::nullopt;
  return representativeFor(problem, boundFor(problem), problem.rowCount());
}

/// One for each count that schedules are tuned for, the nearest first.
std::vector<Problem> atOtherRowCounts(const Problem& problem) {
  std::vector<Problem> others;
  const std::int64_t inner = problem.rowCount() / problem.rows[0].extent;
  const int own = ceilLog2(tuningRows(problem));
  for (int step = 1; !problem.batchInvariant && step <= ceilLog2(kMostTuningRows); ++step) {
    for (const int bits : {own + step, own - step}) {
      if (bits >= ceilLog2(inner) && bits <= ceilLog2(kMostTuningRows))
        others.emplace_back(problem).rows[0].extent = (std::int64_t{1} << bits) / inner;
    }
  }
  return others;
}

}  // namespace

SharedExecutable Runtime::findLoaded(const Problem& problem, const Schedule& schedule, int clusterLimit) {
  ProblemKey key;
  key.assign(problem, schedule, clusterLimit);
  const std::optional<Problem> sample = anyLengthFormOf(problem, schedule);
  const auto serves = [&](const Entry& entry) {
    if (entry.kind != key.kind() || entry.executable->program.cluster > clusterLimit) return false;
    const Problem& made = *entry.problem;
    const Access& access = entry.executable->program.access;
    if (!made.isAnyLength)
      return !problem.isAnyLength && hasShapeOf(made, problem) && !findMisaligned(problem, access);
    // The bound decides the order of a sum.
    return sample && covers(made, *sample) && !findMisaligned(*sample, access) &&
           (!problem.batchInvariant || made.colCount() == sample->colCount());
  };
  const auto slowness = [&](const Entry& entry) {
    const Problem& made = *entry.problem;
    const auto& widths = entry.executable->program.access.widths;
    return std::tuple(
        made.isAnyLength, isStridedFallback(made), made.colCount(),
        -std::reduce(widths.begin(), widths.end()),
        std::abs(ceilLog2(made.rowCount()) - ceilLog2(problem.rowCount())),
        std::string_view(entry.executable->program.source));  // So that a tie is always broken alike.
  };

  const std::shared_lock<std::shared_mutex> lock(mutex_);
  const Entry* best = nullptr;
  for (const auto& [ownKey, entry] : entries_) {
    if (serves(entry) && (best == nullptr || slowness(entry) < slowness(*best))) best = &entry;
  }
  return best != nullptr ? best->executable : nullptr;
}

SharedExecutable Runtime::findFallback(const Problem& problem, const Schedule& schedule, int clusterLimit) {
  const auto load = [&](const Problem& sample) -> SharedExecutable {
    try {
      return make(order(sample, schedule, clusterLimit));
    } catch (const FrozenError&) {
      return nullptr;
    } catch (const ArgumentError&) {
      return nullptr;
    }
  };
  // Stored kernels are known by their source, so only those that a warm-up may have made can be asked for.
  const std::optional<Problem> sample = anyLengthFormOf(problem, schedule);
  SharedExecutable found = sample ? load(*sample) : nullptr;
  if (sample && !found) found = load(misalignedFallbackFor(*sample));
  if (!found) found = findLoaded(problem, schedule, clusterLimit);
  for (const Problem& like : {problem, sample.value_or(problem)}) {
    for (const Problem& other : found ? std::vector<Problem>() : atOtherRowCounts(like)) {
      if (!found && load(other)) found = findLoaded(problem, schedule, clusterLimit);
    }
  }
  if (!sample || problem.batchInvariant) return found;
  for (std::int64_t bound = sample->colCount(); !found && bound <= kGreatestBound; bound *= 2)
    found = load(stridedFallbackFor(*sample, bound));
  if (!supportsAnyK(problem)) return found;
  for (std::int64_t k = ceilPow2(problem.k); !found && k <= kGreatestBound; k *= 2)
    found = findLoaded(withAnyK(*sample, k), schedule, clusterLimit);
  for (std::int64_t bound = sample->colCount(); !found && bound <= kGreatestBound; bound *= 2) {
    for (std::int64_t k = ceilPow2(problem.k); !found && k <= bound; k *= 2)
      found = load(withAnyK(stridedFallbackFor(*sample, bound), k));
  }
  return found;
}

}  // namespace xorlane
