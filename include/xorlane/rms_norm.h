#pragma once

#include "xorlane/plan.h"
#include "xorlane/schedule.h"

namespace xorlane {

struct RmsNormOptions {
  int axis = -1;
  /// The weights may have any float type. They are a vector along `axis`, or a tensor that broadcasts to the
  /// input.
  std::optional<ConstTensorView> weights;
  double epsilon = 1e-6;
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
  /// This is added to each weight, in f32. Gemma uses 1.
  double weightOffset = 0;
};

/// x / sqrt(mean(x^2) + epsilon) * weight, rounded once. The output may be the input.
void rmsNorm(const Context& context, const ConstTensorView& input, const TensorView& output,
             const RmsNormOptions& options = {});
Plan planRmsNorm(const Context& context, const ConstTensorView& input, const TensorView& output,
                 const RmsNormOptions& options = {});

/// Writes input + residual to `total`, and the norm of that rounded sum to `output`. Each output may
/// overwrite either input.
void addRmsNorm(const Context& context, const ConstTensorView& input, const ConstTensorView& residual,
                const TensorView& output, const TensorView& total, const RmsNormOptions& options = {});
/// `Plan::run` takes `input`, `residual`, `output`, `total` and any `weights`.
Plan planAddRmsNorm(const Context& context, const ConstTensorView& input, const ConstTensorView& residual,
                    const TensorView& output, const TensorView& total, const RmsNormOptions& options = {});

struct RmsNormGradients {
  /// The input's gradient, which may overwrite the input or the result's gradient.
  TensorView input;
  /// The weights' gradient, as a vector along the axis. The rows are summed in a fixed order, through scratch
  /// memory.
  std::optional<TensorView> weights;
  /// For the backward pass of `addRmsNorm`: the gradient of `total`, which is read and added to the input's
  /// gradient.
  std::optional<ConstTensorView> total;
};

/// Takes the gradient of the result, and the forward pass's input and options. It needs no saved statistics.
void rmsNormBackward(const Context& context, const ConstTensorView& gradient, const ConstTensorView& input,
                     const RmsNormGradients& gradients, const RmsNormOptions& options = {});
/// `Plan::run` takes `input`, `gradient`, `output`, and any of `weights`, `weightGradient` and
/// `totalGradient`.
Plan planRmsNormBackward(const Context& context, const ConstTensorView& gradient,
                         const ConstTensorView& input, const RmsNormGradients& gradients,
                         const RmsNormOptions& options = {});

}  // namespace xorlane
