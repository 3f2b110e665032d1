#include "codegen/schedule/folding.h"

#include <numeric>

#include "codegen/schedule/tiling.h"

namespace xorlane {
namespace {

/// A subrow must be long enough that its state is a small part of its memory traffic.
constexpr int kShortestSubrow = 256;
/// The device counts the subrows of one slab (one index of the outer dims) in 32 bits.
constexpr std::int64_t kMostInner = 1 << 22;

bool isDense(const Problem& problem, int operand) {
  const Axis& inner = problem.rows.back();
  const Axis& col = problem.cols[0];
  const bool slabsFollow =
      problem.rows.size() == 1 || problem.rows[0].strides[operand] == col.extent * inner.extent;
  return problem.misalignments[operand] == 0 && inner.strides[operand] == 1 &&
         col.strides[operand] == inner.extent && slabsFollow;
}

bool canFold(const Problem& problem) {
  bool can = contiguousDim(problem) == Along::rows && problem.rows.size() <= 2 && problem.cols.size() == 1 &&
             problem.rows.back().extent <= kMostInner && problem.definition->spec.stages == 1 &&
             !problem.isAnyLength && !problem.batchInvariant && !problem.endsAtLength() &&
             !problem.pinsColumns() && !problem.hasScans() && problem.outputs(Per::column) == 0;
  for (const int operand : Members(can ? problem.tiled() : 0)) can &= isDense(problem, operand);
  return can;
}

}  // namespace

int foldsOf(const Problem& problem) {
  if (!canFold(problem)) return 1;
  const std::int64_t innerBytes = problem.rows.back().extent * sizeOf(problem.type(kLead));
  // An inner dim that divides a cache line is already read contiguously, because the next lanes take the next
  // columns. One of whole cache lines needs no folding either.
  if (kLineBytes % innerBytes == 0 || innerBytes % kLineBytes == 0) return 1;
  const auto toFill = [&](std::int64_t bytes) { return bytes / std::gcd(bytes, innerBytes); };
  const std::int64_t wanted = std::max(toFill(kLineBytes), ceilPow2(ceilDiv(8 * kLineBytes, innerBytes)));
  const std::int64_t folds = std::min(wanted, floorPow2(problem.colCount() / kShortestSubrow));
  return folds >= toFill(kSectorBytes) ? static_cast<int>(folds) : 1;
}

Problem folded(const Problem& problem, int folds) {
  if (folds == 1) return problem;
  Problem subrows = problem;
  Axis& col = subrows.cols[0];
  subrows.rows.back().extent *= folds;
  col.extent /= folds;
  for (const int operand : Members(problem.tiled())) {
    col.strides[operand] *= folds;
    if (subrows.rows.size() > 1) subrows.rows[0].strides[operand] = col.extent * col.strides[operand];
  }
  return subrows;
}

}  // namespace xorlane
