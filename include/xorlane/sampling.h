// Draws tokens from logits. docs/sampling.md has the rules.
#pragma once

#include <optional>

#include "xorlane/plan.h"
#include "xorlane/schedule.h"

namespace xorlane {

/// One number for all rows, or a tensor with one for each.
template <class Number>
struct PerRow {
  PerRow(Number forAll) : number(forAll) {}
  PerRow(const ConstTensorView& forEach) : tensor(forEach) {}

  Number number{};
  std::optional<ConstTensorView> tensor;
};

struct SamplingOptions {
  int axis = -1;
  /// With a tensor of seeds, a token depends on its own row alone. Rows that share one seed, as a number or
  /// by broadcasting, each get their own stream.
  PerRow<std::uint64_t> seed = 0;
  /// Each position has other random numbers, so advance it with every token.
  PerRow<std::int64_t> position = 0;

  /// 0 gives the best token.
  PerRow<double> temperature = 1;
  /// 0 or less is off.
  PerRow<std::int64_t> topK = 0;
  PerRow<double> topP = 1;
  PerRow<double> minP = 0;
  /// Measures top-p before min-p and top-k, and not on what they leave.
  bool joint = false;

  /// i32 words, in which bit t % 32 of word t / 32 allows token t.
  std::optional<ConstTensorView> allowed;
  /// i32 or i64, one a row: later tokens are padding.
  std::optional<ConstTensorView> lengths;
  /// Integers: how often each token has been generated.
  std::optional<ConstTensorView> counts;
  /// The tokens of the prompt, as bits like those of `allowed`.
  std::optional<ConstTensorView> seen;
  PerRow<double> repetitionPenalty = 1;
  PerRow<double> frequencyPenalty = 0;
  PerRow<double> presencePenalty = 0;

  /// For `sample`. Booleans, one a row: gets false where a row has no distribution to draw from. Its token is
  /// then the first that its masks permit.
  std::optional<TensorView> valid;

  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

/// `tokens` is i32 or i64, one a row.
void sample(const Context& context, const ConstTensorView& logits, const TensorView& tokens,
            const SamplingOptions& options = {});
/// The distribution that `sample` draws from. It takes no notice of the seed and the position.
void samplingProbs(const Context& context, const ConstTensorView& logits, const TensorView& probs,
                   const SamplingOptions& options = {});

/// A draft model's n tokens for each of B sequences.
struct Drafts {
  ConstTensorView tokens;  ///< i32 or i64: B x n.
  /// B x n x V: what they were drawn from. Without it, each counts as certain.
  std::optional<ConstTensorView> probs;
  /// i32 or i64: how many of its n each sequence has.
  std::optional<ConstTensorView> counts;
};

/// Speculative decoding, on B x (n + 1) x V logits. `accepted` gets how many drafts each sequence keeps.
/// `tokens`, B x (n + 1), gets those, one more, and then -1. What the options have by row is by sequence
/// here.
void verifyDrafts(const Context& context, const ConstTensorView& logits, const Drafts& drafts,
                  const TensorView& tokens, const TensorView& accepted, const SamplingOptions& options = {});

/// `Plan::run` takes the arguments by their names here, and a PerRow's tensor with "ByRow" after its name:
/// `plan.run({{"logits", logits}, {"tokens", tokens}, {"seedByRow", seeds}, {"position", 7}})`.
Plan planSample(const Context& context, const ConstTensorView& logits, const TensorView& tokens,
                const SamplingOptions& options = {});
Plan planSamplingProbs(const Context& context, const ConstTensorView& logits, const TensorView& probs,
                       const SamplingOptions& options = {});
/// The drafts are "draftTokens", "draftProbs" and "draftCounts".
Plan planVerifyDrafts(const Context& context, const ConstTensorView& logits, const Drafts& drafts,
                      const TensorView& tokens, const TensorView& accepted,
                      const SamplingOptions& options = {});

}  // namespace xorlane
