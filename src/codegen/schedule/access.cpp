#include "codegen/schedule/access.h"

#include <cstdlib>

namespace xorlane {
namespace {

/// Below this many vectors, a row's fringe would cost more than its vectors save.
constexpr int kFewestVectorsToPeel = 4;

bool endsAtLength(const Problem& problem) {
  return problem.operation.kind == Kind::topK && problem.has(xl::kLengths);
}

/// The widest access, up to `limit`, that is contiguous and aligned in every row. Behind a peeled head the
/// input is aligned, so a tensor is as well aligned as its distance from the input.
int alignedWidth(const Problem& problem, Role role, Along along, bool peeled, int limit) {
  const Axis& inner = (along == Along::rows ? problem.rows : problem.cols).back();
  if (inner.strides[role] != 1) return 1;
  std::int64_t multiples = std::min(limit, widestVector(problem, role));
  multiples |= problem.phases[role] - (peeled ? problem.phases[xl::kInput] : 0);
  for (const AxisList* axes : {&problem.rows, &problem.cols}) {
    for (const Axis& axis : *axes) {
      if (&axis != &inner) multiples |= axis.strides[role] - (peeled ? axis.strides[xl::kInput] : 0);
    }
  }
  // Only the columns' last vector may be incomplete: it goes to the fringe.
  if (along == Along::rows || problem.cols.size() > 1) multiples |= inner.extent;
  return static_cast<int>(multiples & -multiples);
}

}  // namespace

bool canPeel(const Problem& problem) {
  return !problem.operation.batchInvariant && problem.cols.size() == 1 &&
         problem.cols[0].strides[xl::kInput] == 1;
}

Along contiguousDim(const Problem& problem) {
  const Axis& row = problem.rows.back();
  const Axis& col = problem.cols.back();
  const std::int64_t rowStride = std::abs(row.strides[xl::kInput]);
  const bool rowsAreNearer =
      col.extent == 1 || (rowStride != 0 && rowStride < std::abs(col.strides[xl::kInput]));
  return row.extent > 1 && rowsAreNearer && !problem.operation.batchInvariant ? Along::rows : Along::cols;
}

int usefulVector(const Problem& problem, Along along) {
  const int widest = widestVector(problem, xl::kInput);
  if (along == Along::rows)
    return endsAtLength(problem) ? 1 : alignedWidth(problem, xl::kInput, along, false, widest);
  const std::int64_t cols = problem.colCount();
  const int dividing = static_cast<int>((cols | widest) & -(cols | widest));
  const bool isLong = cols >= std::int64_t{kFewestVectorsToPeel} * widest;
  // The layout fixes the order of a sum, so an invariant one may not depend on where the row lies.
  if (problem.operation.batchInvariant) return dividing;
  if (isLong && canPeel(problem)) return widest;
  return alignedWidth(problem, xl::kInput, along, false, isLong ? widest : dividing);
}

Access deriveAccess(const Problem& problem, const Tile& tile) {
  Access access{.along = tile.rows() > 1 ? contiguousDim(problem) : Along::cols,
                .endsAtLength = endsAtLength(problem)};
  const bool alongRows = access.along == Along::rows;
  access.vector = alongRows && access.endsAtLength
                      ? 1
                      : tile.vectorWidth(access.along, widestVector(problem, xl::kInput));
  if (!alongRows) {
    access.peelsHead = canPeel(problem) &&
                       alignedWidth(problem, xl::kInput, access.along, false, access.vector) < access.vector;
    const int longestEdge = access.vector - 1;
    const int tail = access.peelsHead || access.endsAtLength || problem.isBounded
                         ? longestEdge
                         : static_cast<int>(problem.colCount() % access.vector);
    access.fringe = (access.peelsHead ? longestEdge : 0) + tail;
  }
  for (int i = 0; i < xl::kRoles; ++i) {
    const auto role = static_cast<Role>(i);
    access.widths[role] = problem.isElementwise(role)
                              ? alignedWidth(problem, role, access.along, access.peelsHead, access.vector)
                              : 1;
  }
  return access;
}

std::optional<Role> findMisaligned(const Problem& problem, const Access& access) {
  for (int i = 0; i < xl::kRoles; ++i) {
    const auto role = static_cast<Role>(i);
    const int width = access.widths[role];
    if (width > 1 && alignedWidth(problem, role, access.along, access.peelsHead, width) < width) return role;
  }
  return std::nullopt;
}

}  // namespace xorlane
