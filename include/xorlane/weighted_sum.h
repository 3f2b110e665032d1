#pragma once

#include "xorlane/plan.h"
#include "xorlane/schedule.h"

namespace xorlane {

struct WeightedSumOptions {
  int axis = -2;
  /// An i32 or i64 tensor of [tokens, k] that names each token's entries. The input is then [entries, width].
  /// An index that is out of range, such as -1, is skipped.
  std::optional<ConstTensorView> index;
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

/// Combines each token's experts: an input of [tokens, k, width] and weights of [tokens, k] give [tokens,
/// width].
void weightedSum(const Context& context, const ConstTensorView& input, const ConstTensorView& weights,
                 const TensorView& output, const WeightedSumOptions& options = {});
/// `Plan::run` takes `input`, `weights`, `output` and any `index`.
Plan planWeightedSum(const Context& context, const ConstTensorView& input, const ConstTensorView& weights,
                     const TensorView& output, const WeightedSumOptions& options = {});

}  // namespace xorlane
