// Reductions. The output has the input's shape with the reduced axes left out, or kept with extent 1.
#pragma once

#include "xorlane/operation.h"
#include "xorlane/reduction.h"
#include "xorlane/schedule.h"

namespace xorlane {

struct ReduceOptions {
  std::optional<Axes> axes = Axes{-1};
  /// The variance divides by the count minus this.
  double correction = 0;
  /// Makes a row's bits independent of the number of rows, and of the row's position and alignment.
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

/// The Operation of a custom reduction, whose operands are `input` and `output`. Equal expressions give the
/// same Operation, so a repeated call finds its kernel at once.
Operation operationOf(const CustomReduction& reduction);

void reduce(const Context& context, Reduction reduction, const ConstTensorView& input,
            const TensorView& output, const ReduceOptions& options = {});
void reduce(const Context& context, const CustomReduction& reduction, const ConstTensorView& input,
            const TensorView& output, const ReduceOptions& options = {});

Plan planReduce(const Context& context, Reduction reduction, const ConstTensorView& input,
                const TensorView& output, const ReduceOptions& options = {});
Plan planReduce(const Context& context, const CustomReduction& reduction, const ConstTensorView& input,
                const TensorView& output, const ReduceOptions& options = {});
/// The output is a vector of the rows' type, or of i64 for argmax and argmin.
inline Plan planReduce(const Context& context, Reduction reduction, const Rows& rows,
                       const ReduceOptions& options = {}) {
  const DType dtype = reduction >= Reduction::argmax ? DType::i64 : rows.dtype;
  return planReduce(context, reduction, rows.view(), {nullptr, dtype, {rows.rows}}, options);
}

}  // namespace xorlane
