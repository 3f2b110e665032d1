// Softmax and log-softmax, and their gradients. The output may be the input, and may have any float type.
#pragma once

#include "xorlane/masked_rows.h"
#include "xorlane/plan.h"
#include "xorlane/schedule.h"

namespace xorlane {

struct SoftmaxOptions {
  int axis = -1;
  /// Multiplies the logits: 1 / temperature. Positive and finite.
  double scale = 1;
  /// A further factor for each row. One that is not positive makes its row NaN.
  std::optional<ConstTensorView> scales;
  /// Broadcast to the input. A float mask is added after scaling; a boolean one keeps the logits where it is
  /// true.
  std::optional<ConstTensorView> mask;
  /// i32 or i64, one a row: the positions from there on are masked.
  std::optional<ConstTensorView> lengths;
  /// The dim before `axis` counts queries, and each sees the keys up to its own. The last query sees all.
  bool causal = false;
  MaskedRows maskedRows = MaskedRows::nan;
  /// A row's bits depend neither on the number of rows nor on its place or alignment.
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

void softmax(const Context& context, const ConstTensorView& input, const TensorView& output,
             const SoftmaxOptions& options = {});
void logSoftmax(const Context& context, const ConstTensorView& input, const TensorView& output,
                const SoftmaxOptions& options = {});

/// The Plan takes `input` and `output`, and `mask`, `lengths` and `scales` if the options have them.
Plan planSoftmax(const Context& context, const ConstTensorView& input, const TensorView& output,
                 const SoftmaxOptions& options = {});
Plan planLogSoftmax(const Context& context, const ConstTensorView& input, const TensorView& output,
                    const SoftmaxOptions& options = {});
inline Plan planSoftmax(const Context& context, const Rows& rows, const SoftmaxOptions& options = {}) {
  return planSoftmax(context, rows.view(), rows.view(), options);
}
inline Plan planLogSoftmax(const Context& context, const Rows& rows, const SoftmaxOptions& options = {}) {
  return planLogSoftmax(context, rows.view(), rows.view(), options);
}

struct SoftmaxBackwardOptions {
  int axis = -1;
  /// Whether the forward pass was `logSoftmax`.
  bool log = false;
  /// As in the forward pass.
  double scale = 1;
  std::optional<ConstTensorView> scales;
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
  /// As in the forward pass. What they mask gets a gradient of 0, and its own gradient is ignored.
  std::optional<ConstTensorView> mask;
  std::optional<ConstTensorView> lengths;
  bool causal = false;
};

/// Writes the gradient of the logits, given the forward pass's result and that result's gradient.
void softmaxBackward(const Context& context, const ConstTensorView& result, const ConstTensorView& gradient,
                     const TensorView& output, const SoftmaxBackwardOptions& options = {});
/// The Plan takes the forward pass's result as `input`, with `gradient` and `output`.
Plan planSoftmaxBackward(const Context& context, const ConstTensorView& result,
                         const ConstTensorView& gradient, const TensorView& output,
                         const SoftmaxBackwardOptions& options = {});

}  // namespace xorlane
