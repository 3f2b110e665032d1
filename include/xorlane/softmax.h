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
  /// A further factor for each row. A factor that is not positive makes its row NaN.
  std::optional<ConstTensorView> scales;
  /// The mask is broadcast to the input. A float mask is added after scaling. A boolean mask keeps the logits
  /// where it is true.
  std::optional<ConstTensorView> mask;
  /// One i32 or i64 for each row. The positions from that length on are masked.
  std::optional<ConstTensorView> lengths;
  /// The dim before `axis` counts queries, and each query sees the keys up to its own position. The last
  /// query sees all keys.
  bool causal = false;
  MaskedRows maskedRows = MaskedRows::nan;
  /// Makes a row's bits independent of the number of rows, and of the row's position and alignment.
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
  /// The forward pass's scale and scales.
  double scale = 1;
  std::optional<ConstTensorView> scales;
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
  /// The forward pass's masks. A masked position gets a gradient of 0, and the incoming gradient there is
  /// ignored.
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
