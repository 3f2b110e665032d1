// Checks the queries and the keys of a call whose rows are products. codegen/product_operands.h says how a
// Problem holds them.
#pragma once

#include "codegen/device/platform/tensor_map.cuh"
#include "jit/call/call.h"

namespace xorlane {

/// The view that serves as the lead. For queries of Q x D and keys of N x D, it is Q x N, of f32, and has no
/// address. It has the queries' strides along the rows, and a stride of 0 along the axis. Errors start with
/// `who`.
ConstTensorView productsView(std::string_view who, const ConstTensorView& queries,
                             const ConstTensorView& keys, const std::optional<Axes>& axes);

/// Checks the operands that only such a call has. Records their strides along the lead's `dims`, and the
/// depth in the Problem's constants.
void describeProducts(const Call& call, const Tensors& tensors, AxisList& dims, Problem& problem);

/// Where the queries (the lead) or the keys of a launch over `rows` rows lie, for TMA.
xl::TensorGeometry geometryOf(const Problem& problem, const Tensors& tensors, int operand, std::int64_t rows,
                              int boxRows);

}  // namespace xorlane
