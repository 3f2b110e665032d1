#include "jit/call/shapes.h"

#include <fmt/ranges.h>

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

Word sharedDimsOf(const Operand& operand, Word reduced) {
  if (operand.special == SpecialShape::sequence) return reduced | reduced >> 1;
  return operand.per == Per::row ? reduced : 0;
}

Axes leadDimsOf(const Operand& operand, int rank, int leadRank, Word reduced) {
  Word lacking = rank != leadRank ? sharedDimsOf(operand, reduced) : 0;
  if (rank >= 0 && rank < leadRank) lacking |= operand.per == Per::place ? reduced : 0;
  if (rank < leadRank && operand.lacksLastDim) lacking |= bit(leadRank - 1);
  const bool hasOnlyAxes = operand.per == Per::column &&
                           (operand.written ? rank != leadRank : rank > 0 && rank == std::popcount(reduced));
  Axes dims;
  for (int dim = 0; dim < leadRank; ++dim) {
    if ((lacking & bit(dim)) == 0 && (!hasOnlyAxes || (reduced & bit(dim)) != 0)) dims.push_back(dim);
  }
  return dims;
}

ConstTensorView unpackedView(std::string_view who, const ConstTensorView& bytes,
                             const std::optional<Axes>& axes) {
  const Word reduced = reducedDims(who, axes, bytes.rank());
  if (!std::has_single_bit(reduced)) fail("{}: a packed array needs one axis, along which it is packed", who);
  Dims shape = bytes.shape();
  shape[bitWidth(reduced) - 1] *= 2;
  return {bytes.data(), bytes.dtype(), shape, bytes.strides()};
}

ConstTensorView gatheredView(std::string_view who, const ConstTensorView& entries, const Dims& index,
                             const std::optional<Axes>& axes) {
  if (entries.rank() != 2 || index.empty()) {
    fail("{}: with an index, `input` must have 2 dims and the index at least 1; their shapes are {} and {}",
         who, entries.shape(), index);
  }
  Dims shape = index;
  shape.push_back(entries.shape()[1]);
  const int rank = static_cast<int>(shape.size());
  if (reducedDims(who, axes, rank) != bit(rank - 2)) fail("{}: with an index, the axis must be -2", who);
  Dims strides;
  for (int dim = 0; dim < rank; ++dim)
    strides.push_back(dim < rank - 2 ? 0 : entries.strides()[dim + 2 - rank]);
  return {entries.data(), entries.dtype(), shape, strides};
}

}  // namespace xorlane
