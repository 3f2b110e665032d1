#include "codegen/schedule/any_length.h"

#include <algorithm>

#include "codegen/launch_words.h"
#include "codegen/schedule/access.h"

namespace xorlane {
namespace {

constexpr std::int64_t kLeastBound = 4;

/// Row counts that differ by less than about this factor share a kernel.
constexpr std::int64_t kRowClassFactor = 8;

/// One count for all the spare kernels, so that a Context can tell their source without the warm-up.
constexpr std::int64_t kFallbackRows = 256;

// Stand-ins for strides: along the dim in which memory is nearest, and along any other.
constexpr std::int64_t kNearStride = 3;
constexpr std::int64_t kFarStride = 2 * kVectorBytes;

/// The count to tune for: the middle of its class.
std::int64_t representativeRowCount(std::int64_t count) {
  std::int64_t most = kRowClassFactor;
  while (most < count) most *= kRowClassFactor;
  return most / 2;
}

/// Rows start anywhere. Behind a peeled head, a tensor keeps its vectors if it moves in step with the input.
void generaliseAlongCols(Problem& sample, const Problem& problem, std::int64_t rowCount) {
  for (const int operand : Members(problem.given)) {
    const auto inStep = [&](const Axis& axis) { return axis.strides[operand] == axis.strides[kLead]; };
    const int width = std::min(widestVector(problem, operand), widestVector(problem, kLead));
    const bool isAligned = (problem.tiled() & only(operand)) != 0 &&
                           std::ranges::all_of(problem.rows, inStep) &&
                           (problem.misalignments[operand] - problem.misalignments[kLead]) % width == 0;
    sample.misalignments[operand] = isAligned || !canPeel(sample) ? 1 : 2;
    for (Axis& axis : sample.rows) axis.strides[operand] = kFarStride;
  }
  for (Axis& axis : sample.rows) axis.extent = 1;
  sample.rows[0].extent = representativeRowCount(rowCount);
}

/// Vectors lie across rows, so the length does not disturb them. Each size keeps whether they divide it.
void generaliseAlongRows(Problem& sample, const Problem& problem, std::int64_t rowCount) {
  const int vector = widestVector(problem, kLead);
  const Axis& near = problem.rows.back();
  for (const int operand : Members(problem.given)) {
    const auto isAligned = [&](const Axis& axis) {
      return &axis == &near || axis.strides[operand] % vector == 0;
    };
    sample.misalignments[operand] = near.extent % vector == 0 && problem.misalignments[operand] == 0 &&
                                            std::ranges::all_of(problem.rows, isAligned) &&
                                            isAligned(problem.cols[0])
                                        ? 0
                                        : 1;
    sample.cols[0].strides[operand] = kFarStride;
    for (Axis& axis : std::span(sample.rows).first(sample.rows.size() - 1))
      axis.strides[operand] = kFarStride;
  }
  for (Axis& axis : sample.rows) axis.extent = 1;
  const std::int64_t across = representativeRowCount(problem.rows.size() == 1 ? rowCount : near.extent);
  sample.rows[0].extent = std::max<std::int64_t>(representativeRowCount(rowCount) / across, 1);
  sample.rows.back().extent = near.extent % vector == 0 ? std::max<std::int64_t>(across, vector) : across - 1;
}

}  // namespace

bool supportsAnyLength(const Problem& problem) {
  return problem.cols.size() == 1 && !problem.gathers() && problem.rows.size() <= kMaxRowAxes &&
         boundFor(problem) <= kGreatestBound;
}

std::int64_t leastBound(const Problem& problem) { return std::max(ceilPow2(problem.k), kLeastBound); }

std::int64_t boundFor(const Problem& problem) {
  return std::max(ceilPow2(problem.colCount()), leastBound(problem));
}

Problem representativeFor(const Problem& problem, std::int64_t bound, std::int64_t rowCount) {
  Problem sample = problem;
  sample.isAnyLength = true;
  sample.cols[0].extent = bound;
  if (problem.colCount() <= 1 && problem.k <= 1) {  // Its strides mean nothing, so it may pass for packed.
    for (const int operand : Members(problem.given)) {
      sample.cols[0].strides[operand] = problem.definition->operand(operand).spansRow() ? 0 : 1;
    }
  }
  const bool alongRows = contiguousDim(sample) == Along::rows;
  for (std::int64_t& stride : (alongRows ? sample.rows : sample.cols).back().strides) {
    if (!isExactStride(stride)) stride = kNearStride;
  }
  (alongRows ? generaliseAlongRows : generaliseAlongCols)(sample, problem, rowCount);
  return sample;
}

std::vector<Problem> representativesByLength(const Problem& problem, std::int64_t rowCount) {
  std::vector<Problem> samples;
  for (std::int64_t bound = leastBound(problem); bound <= boundFor(problem); bound *= 2)
    samples.push_back(representativeFor(problem, bound, rowCount));
  return samples;
}

std::vector<Problem> representativesUpTo(const Problem& problem) {
  // With fewer rows, vectors across them may no longer divide their number, and a dim of extent 1 drops out.
  std::vector<Problem> forms{problem};
  if (contiguousDim(problem) == Along::rows) {
    forms.emplace_back(problem).rows.back().extent =
        std::max<std::int64_t>((problem.rows.back().extent - 1) | 1, 3);
  }
  std::vector<Problem> samples;
  for (const Problem& form : forms) {
    for (std::int64_t fewest = 1; fewest == 1 || fewest < problem.rowCount(); fewest *= kRowClassFactor) {
      for (Problem& sample : representativesByLength(form, fewest + 1)) {
        samples.push_back(sample);
        while (sample.rows.size() > 1 && contiguousDim(sample) == Along::cols) {
          sample.rows.pop_back();
          samples.push_back(sample);
        }
      }
    }
  }
  return samples;
}

Problem misalignedFallbackFor(const Problem& sample) {
  Problem loose = sample;
  if (contiguousDim(sample) == Along::rows) return loose;
  for (const int operand : Members(sample.given & ~only(kLead)))
    loose.misalignments[operand] = canPeel(sample) ? 2 : 1;
  loose.rows[0].extent = kFallbackRows;
  return loose;
}

Problem stridedFallbackFor(const Problem& sample, std::int64_t bound) {
  Problem any = sample;
  Axis row{1, {}};
  any.cols = {{bound, {}}};
  for (const int operand : Members(sample.given)) {
    any.misalignments[operand] = 1;
    any.cols[0].strides[operand] = sample.definition->operand(operand).spansRow() ? 0 : kNearStride;
    row.strides[operand] = kFarStride;
  }
  any.rows = {};
  while (any.rows.size() < kMaxRowAxes) any.rows.push_back(row);
  any.rows[0].extent = kFallbackRows;
  return any;
}

bool isStridedFallback(const Problem& sample) {
  return sample.isAnyLength && sample.cols[0].strides[kLead] == kNearStride &&
         sample.rows.size() == kMaxRowAxes;
}

bool supportsAnyK(const Problem& problem) { return problem.definition->kernels && problem.k > 0; }

Problem withAnyK(Problem sample, std::int64_t most) {
  sample.k = most;
  sample.isAnyK = true;
  sample.cols[0].extent = std::max(sample.colCount(), most);
  return sample;
}

std::vector<Problem> fallbacksFor(const Problem& problem) {
  const std::vector<Problem> samples = representativesByLength(problem, problem.rowCount());
  std::vector<Problem> spares;
  if (!problem.batchInvariant) {
    spares.push_back(stridedFallbackFor(samples.back(), boundFor(problem)));
    if (supportsAnyK(problem) && problem.k > 1)
      spares.push_back(withAnyK(spares.back(), ceilPow2(problem.k)));
  }
  for (const Problem& sample : samples) {
    const Problem loose = misalignedFallbackFor(sample);
    if (loose.misalignments != sample.misalignments) spares.push_back(loose);
  }
  return spares;
}

bool covers(const Problem& sample, const Problem& other) {
  const auto takes = [](const Axis& own, const Axis& given, int operand) {
    return !isExactStride(own.strides[operand]) || own.strides[operand] == given.strides[operand];
  };
  bool stands = other.colCount() <= sample.colCount() && other.rows.size() <= sample.rows.size();
  for (const int operand : Members(sample.given))
    stands &= takes(sample.cols[0], other.cols[0], operand) &&
              takes(sample.rows.back(), other.rows.back(), operand);
  return stands;
}

bool matchExactStrides(Problem& given, const Problem& sample) {
  bool conforms = given.cols.size() == 1 && given.rows.size() <= sample.rows.size();
  const auto compare = [&](std::int64_t& stride, std::int64_t wanted, std::int64_t extent) {
    if (!isExactStride(wanted)) return;
    if (extent <= 1) stride = wanted;
    conforms &= stride == wanted;
  };
  for (const int operand : Members(sample.given)) {
    compare(given.cols[0].strides[operand], sample.cols[0].strides[operand],
            given.extentAlong(operand, given.colCount()));
    compare(given.rows.back().strides[operand], sample.rows.back().strides[operand],
            given.rows.back().extent);
  }
  return conforms;
}

}  // namespace xorlane
