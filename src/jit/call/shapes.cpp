#include "jit/call/shapes.h"

#include <algorithm>

#include "layout/fail.h"

namespace xorlane {

Word reducedDims(std::string_view who, const std::optional<Axes>& axes, int rank) {
  if (!axes) return lowMask(rank);
  const int limit = std::max(rank, 1);
  Word dims = 0;
  for (const int axis : *axes) {
    if (axis < -limit || axis >= limit)
      fail("{}: axis {} is out of range for a tensor of {} dims", who, axis, rank);
    const Word dim = bit(axis < 0 ? axis + limit : axis);
    if ((dims & dim) != 0) fail("{}: axis {} is named twice", who, axis);
    dims |= dim;
  }
  return dims & lowMask(rank);
}

Word sharedDimsOf(Per per, Word reduced) {
  return per == Per::sequence ? reduced | reduced >> 1 : per == Per::row ? reduced : 0;
}

Axes leadDimsOf(const OperandSpec& operand, int rank, int leadRank, Word reduced) {
  const Word lacking = rank != leadRank ? sharedDimsOf(operand.per, reduced) : 0;
  const bool hasOnlyAxes =
      operand.per == Per::column && (operand.written || (rank > 0 && rank == std::popcount(reduced)));
  Axes dims;
  for (int dim = 0; dim < leadRank; ++dim) {
    if ((lacking & bit(dim)) == 0 && (!hasOnlyAxes || (reduced & bit(dim)) != 0)) dims.push_back(dim);
  }
  return dims;
}

}  // namespace xorlane
