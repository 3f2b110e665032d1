// Tokens' log-probabilities and cross-entropy. docs/losses.md has the rules.
#pragma once

#include "xorlane/plan.h"
#include "xorlane/schedule.h"

namespace xorlane {

struct TokenLogprobsOptions {
  int axis = -1;
  /// Multiplies the logits, after any softcap: 1 / temperature. Positive and finite.
  double scale = 1;
  /// A further factor for each row.
  std::optional<ConstTensorView> scales;
  /// Unless it is 0, a logit x counts as softcap * tanh(x / softcap).
  double softcap = 0;
  /// i32 or i64, one a row: the positions from there on are masked.
  std::optional<ConstTensorView> lengths;
  /// Also gives the bits that `logSoftmax`, `topK` and `crossEntropy` do with this option.
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

struct TokenLogprobs {
  /// In the shape of the tokens.
  TensorView logprobs;
  /// One a row.
  std::optional<TensorView> logSumExp;
  std::optional<TensorView> entropy;
  /// i32 or i64, in the shape of the tokens: how many logits are at least the token's.
  std::optional<TensorView> ranks;
};

/// `tokens` are i32 or i64: one a row, or any number along the axis. The logits are read once.
void tokenLogprobs(const Context& context, const ConstTensorView& logits, const ConstTensorView& tokens,
                   const TokenLogprobs& results, const TokenLogprobsOptions& options = {});
/// `Plan::run` takes `input`, `tokens`, `output` for the logprobs, and the other tensors by their fields'
/// names.
Plan planTokenLogprobs(const Context& context, const ConstTensorView& logits, const ConstTensorView& tokens,
                       const TokenLogprobs& results, const TokenLogprobsOptions& options = {});

/// Each has one value a row, and counts as 0 if it is left out.
struct TokenLogprobsGradients {
  std::optional<ConstTensorView> logprobs;
  std::optional<ConstTensorView> logSumExp;
  std::optional<ConstTensorView> entropy;
};

/// Writes the gradient of the logits, which `output` may be, for one token a row.
void tokenLogprobsBackward(const Context& context, const ConstTensorView& logits,
                           const ConstTensorView& tokens, const TokenLogprobsGradients& gradients,
                           const TensorView& output, const TokenLogprobsOptions& options = {});
/// `Plan::run` takes the gradients as `gradient`, `logSumExpGradient` and `entropyGradient`.
Plan planTokenLogprobsBackward(const Context& context, const ConstTensorView& logits,
                               const ConstTensorView& tokens, const TokenLogprobsGradients& gradients,
                               const TensorView& output, const TokenLogprobsOptions& options = {});

struct CrossEntropyOptions {
  int axis = -1;
  /// A row with this target is not read. Its loss and its gradient are 0.
  std::int64_t ignoreIndex = -100;
  /// The share of the target that is spread over all classes, from 0 to 1.
  double labelSmoothing = 0;
  /// Times the square of the logsumexp, it is added to the loss.
  double zLoss = 0;
  /// Unless it is 0, a logit x counts as softcap * tanh(x / softcap).
  double softcap = 0;
  /// One for each class.
  std::optional<ConstTensorView> weights;
  /// i32 or i64, one a row: it has only that many classes.
  std::optional<ConstTensorView> lengths;
  /// Multiply the gradient, but not the loss: a number, and a further factor for each row.
  double scale = 1;
  std::optional<ConstTensorView> scales;
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

/// `targets` are i32 or i64. They and `losses` have one value a row.
void crossEntropy(const Context& context, const ConstTensorView& logits, const ConstTensorView& targets,
                  const TensorView& losses, const CrossEntropyOptions& options = {});
/// Also writes the gradient of each row's loss, which may take the place of the logits.
void crossEntropyGrad(const Context& context, const ConstTensorView& logits, const ConstTensorView& targets,
                      const TensorView& losses, const TensorView& gradient,
                      const CrossEntropyOptions& options = {});

/// `Plan::run` takes `input`, `targets`, `losses`, `output` for the gradient, and the options' tensors.
Plan planCrossEntropy(const Context& context, const ConstTensorView& logits, const ConstTensorView& targets,
                      const TensorView& losses, const CrossEntropyOptions& options = {});
Plan planCrossEntropyGrad(const Context& context, const ConstTensorView& logits,
                          const ConstTensorView& targets, const TensorView& losses,
                          const TensorView& gradient, const CrossEntropyOptions& options = {});

}  // namespace xorlane
