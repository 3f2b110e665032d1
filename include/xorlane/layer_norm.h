#pragma once

#include "xorlane/plan.h"
#include "xorlane/schedule.h"

namespace xorlane {

struct LayerNormOptions {
  int axis = -1;
  /// The weights and the bias may each have any float type. Each is a vector along `axis`, or a tensor that
  /// broadcasts to the input.
  std::optional<ConstTensorView> weights;
  std::optional<ConstTensorView> bias;
  double epsilon = 1e-5;
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

/// (x - mean(x)) / sqrt(variance(x) + epsilon) * weight + bias, rounded once. The output may be the input.
void layerNorm(const Context& context, const ConstTensorView& input, const TensorView& output,
               const LayerNormOptions& options = {});
Plan planLayerNorm(const Context& context, const ConstTensorView& input, const TensorView& output,
                   const LayerNormOptions& options = {});

struct LayerNormGradients {
  /// The input's gradient, which may overwrite the input or the result's gradient.
  TensorView input;
  /// The gradients of the weights and the bias, as vectors along the axis. The rows are summed in a fixed
  /// order, through scratch memory.
  std::optional<TensorView> weights;
  std::optional<TensorView> bias;
};

/// Takes the gradient of the result, and the forward pass's input and options. It needs no saved statistics.
void layerNormBackward(const Context& context, const ConstTensorView& gradient, const ConstTensorView& input,
                       const LayerNormGradients& gradients, const LayerNormOptions& options = {});
/// `Plan::run` takes `input`, `gradient`, `output`, and any of `weights`, `weightGradient` and
/// `biasGradient`.
Plan planLayerNormBackward(const Context& context, const ConstTensorView& gradient,
                           const ConstTensorView& input, const LayerNormGradients& gradients,
                           const LayerNormOptions& options = {});

}  // namespace xorlane
