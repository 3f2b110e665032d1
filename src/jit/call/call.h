// What the caller asked for, and its translation into a Problem. Nothing here allocates unless it throws.
#pragma once

#include "codegen/problem.h"
#include "xorlane/reduce.h"

namespace xorlane {

/// Null for a tensor that the call does not have.
using Tensors = ByRole<const ConstTensorView*>;

/// All of a call but its tensors.
struct Call {
  Operation operation;
  std::optional<Axes> axes;
  bool causal = false;
  double scale = 1;
  double addend = 0;
};

/// Checks the call's options and types.
void checkTypes(const Call& call, const Tensors& tensors);
/// Checks the call's shapes, and merges its dims into as few rows and columns as their strides allow.
Problem describe(const Call& call, const Tensors& tensors);
/// Checks that no output overlaps itself or another tensor, unless the operation works in place.
void checkOverlaps(const Call& call, const Tensors& tensors);

/// The axis of an operation that takes one, counted from the front.
int axisOf(const Call& call, const ConstTensorView& input);
/// Whether `input` has a first dim, which is not reduced.
bool keepsFirstDim(const Call& call, const ConstTensorView& input);
/// How many rows the call makes of `input`.
std::int64_t rowCountOf(const Call& call, const ConstTensorView& input);

constexpr bool isWritten(int role) { return role < xl::kInput; }

}  // namespace xorlane
