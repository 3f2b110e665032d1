// How an operand's shape follows from the first operand's.
#pragma once

#include "codegen/definition.h"
#include "layout/bits.h"
#include "xorlane/operation.h"

namespace xorlane {

/// Returns a bit for each of `axes` in a tensor of `rank` dims. A scalar counts as a vector of one element.
/// Errors start with `who`.
Word reducedDims(std::string_view who, const std::optional<Axes>& axes, int rank);

/// Returns a bit for each dim along which an operand by row has a single value: the reduced dims, and for an
/// operand by sequence also the dim of steps.
Word sharedDimsOf(const Operand& operand, Word reduced);

/// The lead's dims that an operand of `rank` dims corresponds to. An operand that broadcasts may lack the
/// first of them. A `rank` of -1 stands for the operand's usual shape, without kept dims.
Axes leadDimsOf(const Operand& operand, int rank, int leadRank, Word reduced);

/// The view that serves as the lead if the first operand is packed. It has two columns for each byte.
ConstTensorView unpackedView(std::string_view who, const ConstTensorView& bytes,
                             const std::optional<Axes>& axes);

/// The view that serves as the lead when a call gathers. For `entries` of E x C and an index of T x k, it has
/// the shape T x k x C. Its stride along k is that of one entry, and the kernel multiplies it by the index.
ConstTensorView gatheredView(std::string_view who, const ConstTensorView& entries, const Dims& index,
                             const std::optional<Axes>& axes);

}  // namespace xorlane
