#pragma once

#include "xorlane/plan.h"
#include "xorlane/schedule.h"

namespace xorlane {

struct LayerNormOptions {
  int axis = -1;
  /// Each of any float type: a vector along `axis`, or a tensor that broadcasts to the input.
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

}  // namespace xorlane
