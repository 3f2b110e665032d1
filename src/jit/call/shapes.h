// How an operand's shape follows from the first operand's.
#pragma once

#include "codegen/definition.h"
#include "layout/bits.h"
#include "xorlane/operation.h"

namespace xorlane {

/// A bit for each of `axes` in a tensor of `rank` dims. A scalar counts as a vector of one element. Errors
/// start with `who`.
Word reducedDims(std::string_view who, const std::optional<Axes>& axes, int rank);

/// The dims along which an operand by row or by sequence has one value for all.
Word sharedDimsOf(const Operand& operand, Word reduced);

/// The first operand's dims along which an operand of `rank` dims lies. One that broadcasts may lack the
/// first of them.
Axes leadDimsOf(const Operand& operand, int rank, int leadRank, Word reduced);

/// What a matrix of entries stands for under an index of that shape. Along the axis it steps by one entry.
ConstTensorView gatheredView(std::string_view who, const ConstTensorView& entries, const Dims& index,
                             const std::optional<Axes>& axes);

}  // namespace xorlane
