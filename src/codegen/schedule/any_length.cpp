#include "codegen/schedule/any_length.h"

#include <algorithm>

#include "codegen/launch_words.h"
#include "codegen/schedule/access.h"

namespace xorlane {
namespace {

constexpr std::int64_t kLeastBound = 4;

/// Row counts fall into classes that share a kernel: up to 8, up to 64, up to 512, and so on.
constexpr std::int64_t kRowClassFactor = 8;

/// Fallback kernels are designed for this row count, whatever the warm-up had. A Context finds a stored
/// kernel by its source, so it must be able to generate that source without knowing the warm-up's calls.
constexpr std::int64_t kFallbackRows = 256;

// Placeholders for strides that come at launch. The near one is for the dim along which elements are closest
// in memory, and the far one for all other dims.
constexpr std::int64_t kNearStride = 3;
constexpr std::int64_t kFarStride = 2 * kVectorBytes;

/// The row count that a class is designed for, which is half of its largest: 4, 32, 256, and so on.
std::int64_t representativeRowCount(std::int64_t count) {
  std::int64_t most = kRowClassFactor;
  while (most < count) most *= kRowClassFactor;
  return most / 2;
}

/// Whether `operand` is aligned wherever `anchor` is, at any length of the rows.
bool isInStep(const Problem& problem, int operand, int anchor) {
  const auto stepsAlike = [&](const Axis& axis) { return axis.strides[operand] == axis.strides[anchor]; };
  const int width =
      std::min({widestVector(problem, operand), widestVector(problem, anchor), widestVector(problem, kLead)});
  return (problem.tiled() & only(operand)) != 0 && !problem.isOutOfStep(operand) &&
         std::ranges::all_of(problem.rows, stepsAlike) &&
         (problem.misalignments[operand] - problem.misalignments[anchor]) % width == 0;
}

/// For tensors that are contiguous along the row. A row's start depends on the length, so the anchor
/// (access.h) is taken to be misaligned by 1 element, and so are the tensors that are in step with it. Other
/// tensors get a misalignment of 2, which tells the schedule that they stay unaligned after a peeled head.
void generaliseAlongCols(Problem& representative, const Problem& problem, std::int64_t rowCount) {
  const int preferred = preferredAnchor(representative);
  const int anchor = isInStep(problem, preferred, kLead) ? kLead : preferred;
  for (const int operand : Members(problem.given)) {
    representative.misalignments[operand] =
        isInStep(problem, operand, anchor) || !canPeel(representative) ? 1 : 2;
    for (Axis& axis : representative.rows) axis.strides[operand] = kFarStride;
  }
  for (Axis& axis : representative.rows) axis.extent = 1;
  representative.rows[0].extent = representativeRowCount(rowCount);
}

/// For reductions down an outer axis. Vectors lie across rows, so the length does not affect their alignment.
/// The representative keeps whether the vector width divides each operand's extents, strides and address.
void generaliseAlongRows(Problem& representative, const Problem& problem, std::int64_t rowCount) {
  const int vector = widestVector(problem, kLead);
  const Axis& near = problem.rows.back();
  for (const int operand : Members(problem.given)) {
    const auto isAligned = [&](const Axis& axis) {
      return &axis == &near || axis.strides[operand] % vector == 0;
    };
    representative.misalignments[operand] =
        near.extent % vector == 0 && problem.misalignments[operand] == 0 &&
                std::ranges::all_of(problem.rows, isAligned) && isAligned(problem.cols[0])
            ? 0
            : 1;
    representative.cols[0].strides[operand] = kFarStride;
    for (Axis& axis : std::span(representative.rows).first(representative.rows.size() - 1))
      axis.strides[operand] = kFarStride;
  }
  for (Axis& axis : representative.rows) axis.extent = 1;
  const std::int64_t across = representativeRowCount(problem.rows.size() == 1 ? rowCount : near.extent);
  representative.rows[0].extent = std::max<std::int64_t>(representativeRowCount(rowCount) / across, 1);
  representative.rows.back().extent =
      near.extent % vector == 0 ? std::max<std::int64_t>(across, vector) : across - 1;
}

}  // namespace

bool supportsAnyLength(const Problem& problem) {
  return problem.cols.size() == 1 && !problem.gathers() && !problem.hasProducts() && !problem.hasSegments() &&
         problem.sets() == 1 && problem.rows.size() <= kMaxRowAxes && boundFor(problem) <= kGreatestBound;
}

std::int64_t leastBound(const Problem& problem) { return std::max(ceilPow2(problem.k), kLeastBound); }

std::int64_t boundFor(const Problem& problem) {
  return std::max(ceilPow2(problem.colCount()), leastBound(problem));
}

Problem representativeFor(const Problem& problem, std::int64_t bound, std::int64_t rowCount) {
  Problem representative = problem;
  representative.isAnyLength = true;
  representative.cols[0].extent = bound;
  // A row of one element has no meaningful stride, so it is treated as packed.
  if (problem.colCount() <= 1 && problem.k <= 1) {
    for (const int operand : Members(problem.given)) {
      representative.cols[0].strides[operand] = problem.definition->operand(operand).spansRow() ? 0 : 1;
    }
  }
  const bool alongRows = contiguousDim(representative) == Along::rows;
  for (std::int64_t& stride : (alongRows ? representative.rows : representative.cols).back().strides) {
    if (!isExactStride(stride)) stride = kNearStride;
  }
  (alongRows ? generaliseAlongRows : generaliseAlongCols)(representative, problem, rowCount);
  return representative;
}

std::vector<Problem> representativesByLength(const Problem& problem, std::int64_t rowCount) {
  std::vector<Problem> representatives;
  for (std::int64_t bound = leastBound(problem); bound <= boundFor(problem); bound *= 2)
    representatives.push_back(representativeFor(problem, bound, rowCount));
  return representatives;
}

std::vector<Problem> representativesUpTo(const Problem& problem) {
  // A call with fewer rows may need another kernel in two ways. The vector width may not divide its row
  // count, and a row axis of extent 1 drops out of its Problem.
  std::vector<Problem> forms{problem};
  if (contiguousDim(problem) == Along::rows) {
    forms.emplace_back(problem).rows.back().extent =
        std::max<std::int64_t>((problem.rows.back().extent - 1) | 1, 3);
  }
  std::vector<Problem> representatives;
  for (const Problem& form : forms) {
    for (std::int64_t fewest = 1; fewest == 1 || fewest < problem.rowCount(); fewest *= kRowClassFactor) {
      for (Problem& representative : representativesByLength(form, fewest + 1)) {
        representatives.push_back(representative);
        while (representative.rows.size() > 1 && contiguousDim(representative) == Along::cols) {
          representative.rows.pop_back();
          representatives.push_back(representative);
        }
      }
    }
  }
  return representatives;
}

Problem misalignedFallbackFor(const Problem& representative) {
  Problem misaligned = representative;
  if (contiguousDim(representative) == Along::rows) return misaligned;
  for (const int operand : Members(representative.given))
    misaligned.misalignments[operand] =
        operand == preferredAnchor(representative) || !canPeel(representative) ? 1 : 2;
  misaligned.rows[0].extent = kFallbackRows;
  return misaligned;
}

Problem stridedFallbackFor(const Problem& representative, std::int64_t bound) {
  Problem any = representative;
  Axis row{1, {}};
  any.cols = {{bound, {}}};
  for (const int operand : Members(representative.given)) {
    any.misalignments[operand] = 1;
    any.cols[0].strides[operand] = representative.definition->operand(operand).spansRow() ? 0 : kNearStride;
    row.strides[operand] = kFarStride;
  }
  any.rows = {};
  while (any.rows.size() < kMaxRowAxes) any.rows.push_back(row);
  any.rows[0].extent = kFallbackRows;
  return any;
}

bool isStridedFallback(const Problem& representative) {
  return representative.isAnyLength && representative.cols[0].strides[kLead] == kNearStride &&
         representative.rows.size() == kMaxRowAxes;
}

bool supportsAnyK(const Problem& problem) { return problem.definition->kernels && problem.k > 0; }

Problem withAnyK(Problem representative, std::int64_t most) {
  representative.k = most;
  representative.isAnyK = true;
  representative.cols[0].extent = std::max(representative.colCount(), most);
  return representative;
}

std::vector<Problem> fallbacksFor(const Problem& problem) {
  const std::vector<Problem> representatives = representativesByLength(problem, problem.rowCount());
  std::vector<Problem> fallbacks;
  if (!problem.batchInvariant) {
    fallbacks.push_back(stridedFallbackFor(representatives.back(), boundFor(problem)));
    if (supportsAnyK(problem) && problem.k > 1)
      fallbacks.push_back(withAnyK(fallbacks.back(), ceilPow2(problem.k)));
  }
  for (const Problem& representative : representatives) {
    const Problem misaligned = misalignedFallbackFor(representative);
    if (misaligned.misalignments != representative.misalignments) fallbacks.push_back(misaligned);
  }
  return fallbacks;
}

bool covers(const Problem& representative, const Problem& other) {
  const auto takes = [](const Axis& own, const Axis& given, int operand) {
    return !isExactStride(own.strides[operand]) || own.strides[operand] == given.strides[operand];
  };
  bool stands =
      other.colCount() <= representative.colCount() && other.rows.size() <= representative.rows.size();
  for (const int operand : Members(representative.given))
    stands &= takes(representative.cols[0], other.cols[0], operand) &&
              takes(representative.rows.back(), other.rows.back(), operand);
  return stands;
}

bool matchExactStrides(Problem& given, const Problem& representative) {
  bool conforms = given.cols.size() == 1 && given.rows.size() <= representative.rows.size();
  const auto compare = [&](std::int64_t& stride, std::int64_t wanted, std::int64_t extent) {
    if (!isExactStride(wanted)) return;
    if (extent <= 1) stride = wanted;
    conforms &= stride == wanted;
  };
  for (const int operand : Members(representative.given)) {
    compare(given.cols[0].strides[operand], representative.cols[0].strides[operand],
            given.extentAlong(operand, given.colCount()));
    compare(given.rows.back().strides[operand], representative.rows.back().strides[operand],
            given.rows.back().extent + (given.looksUpRows() ? 1 : 0));
  }
  return conforms;
}

}  // namespace xorlane
