// Rows of different lengths, which offsets cut from one axis. docs/segments.md is the manual.
#pragma once

#include "xorlane/reduce.h"
#include "xorlane/softmax.h"
#include "xorlane/top_k.h"

namespace xorlane {

/// Along the call's axis, segment i of `values` runs from `offsets[i]` up to `offsets[i + 1]`.
struct Segments {
  ConstTensorView values;
  /// A vector of i32 or i64 on the device, with one more element than there are segments. They are clamped to
  /// the axis, and a segment that ends before it starts is empty.
  ConstTensorView offsets;
};

/// Returns the form of `operation` in which each segment is a row. It has one more argument, the tensor
/// `segmentOffsets`, and its name ends in "OfSegments". An operand by row keeps the axis, along which it has
/// a value for each segment. An operand by place has two dims there: the segments, and then the places.
///
/// If `operation` is your own, keep the result, as you would any Operation.
Operation ofSegments(const Operation& operation);

// These are the functions of reduce.h, softmax.h and top_k.h, along one axis.

void reduce(const Context& context, Reduction reduction, const Segments& input, const TensorView& output,
            const ReduceOptions& options = {});
void softmax(const Context& context, const Segments& input, const TensorView& output,
             const SoftmaxOptions& options = {});
void logSoftmax(const Context& context, const Segments& input, const TensorView& output,
                const SoftmaxOptions& options = {});
void topK(const Context& context, const Segments& input, const std::optional<TensorView>& values,
          const TensorView& indices, const TopKOptions& options = {});

}  // namespace xorlane
