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
  /// One i32 or i64 for each row. The positions from that length on are masked.
  std::optional<ConstTensorView> lengths;
  /// Makes a row's bits independent of the other rows. A log-probability then also has the same bits as in
  /// `logSoftmax`, `topK` and `crossEntropy` with this option.
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

struct TokenLogprobs {
  /// One value for each token.
  TensorView logprobs;
  /// These two have one value for each row.
  std::optional<TensorView> logSumExp;
  std::optional<TensorView> entropy;
  /// One i32 or i64 for each token: the number of logits that are at least the token's logit.
  std::optional<TensorView> ranks;
};

/// `tokens` are i32 or i64. Each row has one token, or any number of them along the axis. The logits are read
/// once.
void tokenLogprobs(const Context& context, const ConstTensorView& logits, const ConstTensorView& tokens,
                   const TokenLogprobs& results, const TokenLogprobsOptions& options = {});
/// `Plan::run` takes `input`, `tokens`, `output` for the logprobs, and the other tensors by their fields'
/// names.
Plan planTokenLogprobs(const Context& context, const ConstTensorView& logits, const ConstTensorView& tokens,
                       const TokenLogprobs& results, const TokenLogprobsOptions& options = {});

/// The gradients of the forward pass's results. Each has one value for each row, and counts as 0 if it is
/// left out.
struct TokenLogprobsGradients {
  std::optional<ConstTensorView> logprobs;
  std::optional<ConstTensorView> logSumExp;
  std::optional<ConstTensorView> entropy;
};

/// Writes the gradient of the logits, for one token in each row. `output` may be the logits themselves.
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
  /// The loss gains zLoss * logsumexp^2.
  double zLoss = 0;
  /// Unless it is 0, a logit x counts as softcap * tanh(x / softcap).
  double softcap = 0;
  /// One weight for each class.
  std::optional<ConstTensorView> weights;
  /// One i32 or i64 for each row: the number of classes that the row has.
  std::optional<ConstTensorView> lengths;
  /// `scale`, and a further factor for each row in `scales`, multiply the gradient but not the loss.
  double scale = 1;
  std::optional<ConstTensorView> scales;
  bool batchInvariant = false;
  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

/// `targets` (i32 or i64) and `losses` have one value for each row.
void crossEntropy(const Context& context, const ConstTensorView& logits, const ConstTensorView& targets,
                  const TensorView& losses, const CrossEntropyOptions& options = {});
/// Also writes the gradient of each row's loss. `gradient` may be the logits themselves.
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
