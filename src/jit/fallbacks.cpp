// Finds a fallback kernel: one that a frozen Context can run in place of the kernel that it would have to
// compile.
//
// The search tries, in order: the call's any-length kernel, the fallback for misaligned tensors, any suitable
// kernel in memory, the kernels for other row counts, the slow fallback for any strides, and the kernels for
// any k.
#include <algorithm>
#include <numeric>

#include "codegen/schedule/any_length.h"
#include "codegen/schedule/tiling.h"
#include "jit/runtime.h"

namespace xorlane {
namespace {

/// Whether an exact kernel for `compiledFor` also runs `wanted`. Only the outermost row extent may differ.
bool hasShapeOf(const Problem& compiledFor, const Problem& wanted) {
  return wanted.cols == compiledFor.cols && wanted.rows[0].strides == compiledFor.rows[0].strides &&
         std::ranges::equal(std::span(wanted.rows).subspan(1), std::span(compiledFor.rows).subspan(1));
}

/// The representative of `problem`, if an any-length kernel may serve it.
std::optional<Problem> anyLengthFormOf(const Problem& problem, const Schedule& schedule) {
  if (problem.isAnyLength) return problem;
  if (schedule.fit == Fit::exact || problem.batchInvariant || !supportsAnyLength(problem))
    return std::nullopt;
  return representativeFor(problem, boundFor(problem), problem.rowCount());
}

/// Copies of `problem` with each other row count that schedules distinguish, the nearest first.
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
  const std::optional<Problem> representative = anyLengthFormOf(problem, schedule);
  const auto serves = [&](const CachedKernel& cached) {
    if (cached.kind != key.kind() || cached.executable->program.cluster > clusterLimit) return false;
    const Problem& compiledFor = *cached.problem;
    const Access& access = cached.executable->program.access;
    if (!compiledFor.isAnyLength)
      return !problem.isAnyLength && hasShapeOf(compiledFor, problem) && !findMisaligned(problem, access);
    // The bound decides the order of a sum, so a batch-invariant call needs its own bound.
    return representative && covers(compiledFor, *representative) &&
           !findMisaligned(*representative, access) &&
           (!problem.batchInvariant || compiledFor.colCount() == representative->colCount());
  };
  const auto slowness = [&](const CachedKernel& cached) {
    const Problem& compiledFor = *cached.problem;
    const auto& widths = cached.executable->program.access.widths;
    // The source breaks ties, so the hash map's order does not.
    return std::tuple(compiledFor.isAnyLength, isStridedFallback(compiledFor), compiledFor.colCount(),
                      -std::reduce(widths.begin(), widths.end()),
                      std::abs(ceilLog2(compiledFor.rowCount()) - ceilLog2(problem.rowCount())),
                      std::string_view(cached.executable->program.source));
  };

  const std::shared_lock<std::shared_mutex> lock(mutex_);
  const CachedKernel* best = nullptr;
  for (const auto& [ownKey, cached] : kernels_) {
    if (serves(cached) && (best == nullptr || slowness(cached) < slowness(*best))) best = &cached;
  }
  return best != nullptr ? best->executable : nullptr;
}

SharedExecutable Runtime::findFallback(const Problem& problem, const Schedule& schedule, int clusterLimit) {
  const auto tryToLoad = [&](const Problem& representative) -> SharedExecutable {
    try {
      return load(generateRequest(representative, schedule, clusterLimit));
    } catch (const FrozenError&) {
      return nullptr;
    } catch (const ArgumentError&) {
      return nullptr;
    }
  };
  // The disk cache and a bundle know a kernel only by its source, and cannot be searched. This function
  // therefore generates each kernel that a warm-up may have compiled, and asks for it.
  const std::optional<Problem> representative = anyLengthFormOf(problem, schedule);
  SharedExecutable found = representative ? tryToLoad(*representative) : nullptr;
  if (representative && !found) found = tryToLoad(misalignedFallbackFor(*representative));
  if (!found) found = findLoaded(problem, schedule, clusterLimit);
  for (const Problem& form : {problem, representative.value_or(problem)}) {
    for (const Problem& other : found ? std::vector<Problem>() : atOtherRowCounts(form)) {
      if (!found && tryToLoad(other)) found = findLoaded(problem, schedule, clusterLimit);
    }
  }
  if (!representative || problem.batchInvariant) return found;
  for (std::int64_t bound = representative->colCount(); !found && bound <= kGreatestBound; bound *= 2)
    found = tryToLoad(stridedFallbackFor(*representative, bound));
  if (!supportsAnyK(problem)) return found;
  for (std::int64_t k = ceilPow2(problem.k); !found && k <= kGreatestBound; k *= 2)
    found = findLoaded(withAnyK(*representative, k), schedule, clusterLimit);
  for (std::int64_t bound = representative->colCount(); !found && bound <= kGreatestBound; bound *= 2) {
    for (std::int64_t k = ceilPow2(problem.k); !found && k <= bound; k *= 2)
      found = tryToLoad(withAnyK(stridedFallbackFor(*representative, bound), k));
  }
  return found;
}

}  // namespace xorlane
