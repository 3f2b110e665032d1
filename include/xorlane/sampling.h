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
  /// With a seed for each row, a token depends only on its own row. Rows that share one seed, as a number or
  /// by broadcasting, each get their own stream of random numbers.
  PerRow<std::uint64_t> seed = 0;
  /// The same seed and position give the same random numbers, so advance the position with every token.
  PerRow<std::int64_t> position = 0;

  /// 0 gives the best token.
  PerRow<double> temperature = 1;
  /// Keeps exactly the best k tokens. A k of 0 or less turns it off.
  PerRow<std::int64_t> topK = 0;
  /// Keeps a token if the better tokens have less than this fraction of the probability.
  PerRow<double> topP = 1;
  /// Keeps a token whose probability is at least this fraction of the greatest.
  PerRow<double> minP = 0;
  /// Measures top-p on the whole row, instead of on what min-p and top-k leave.
  bool joint = false;

  /// i32 words, in which bit t % 32 of word t / 32 allows token t.
  std::optional<ConstTensorView> allowed;
  /// Each row's length, as i32 or i64. Later tokens are padding.
  std::optional<ConstTensorView> lengths;
  /// How often each token has been generated, as integers in the shape of the logits. The penalties use it.
  std::optional<ConstTensorView> counts;
  /// The prompt's tokens, as a bitmask like `allowed`. Only the repetition penalty uses it.
  std::optional<ConstTensorView> seen;
  PerRow<double> repetitionPenalty = 1;
  PerRow<double> frequencyPenalty = 0;
  PerRow<double> presencePenalty = 0;

  /// An output of `sample`, with a boolean for each row. It is false if the row has no distribution to draw
  /// from, and the row's token is then the first that its masks permit.
  std::optional<TensorView> valid;

  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

/// Draws a token from each row into `tokens`, which is i32 or i64.
void sample(const Context& context, const ConstTensorView& logits, const TensorView& tokens,
            const SamplingOptions& options = {});
/// Writes the distribution that `sample` draws from. It ignores the seed and the position.
void samplingProbs(const Context& context, const ConstTensorView& logits, const TensorView& probs,
                   const SamplingOptions& options = {});

/// A draft model's n tokens for each of B sequences.
struct Drafts {
  ConstTensorView tokens;  ///< i32 or i64: B x n.
  /// The distributions that the drafts were drawn from, as B x n x V. Without them, each draft counts as
  /// having had a probability of 1.
  std::optional<ConstTensorView> probs;
  /// How many of its n drafts each sequence has, as i32 or i64.
  std::optional<ConstTensorView> counts;
};

/// Speculative decoding, on the target model's B x (n + 1) x V logits. `accepted` gets how many drafts each
/// sequence keeps. `tokens`, B x (n + 1), gets those drafts, one more token, and then -1s. The settings,
/// seeds and `lengths` have one value for each sequence here.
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
