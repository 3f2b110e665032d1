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
  /// Applies min-p after top-k and top-p, as Hugging Face's transformers does.
  bool minPLast = false;
  /// Unless it is 0, a logit x counts as softcap * tanh(x / softcap), before all else. -inf stays -inf.
  double softcap = 0;

  /// For each row, its row in the tensors of settings, `counts`, `seen` and the bias, as i32 or i64. A row
  /// whose slot is outside those tables, such as -1, is not `valid`.
  std::optional<ConstTensorView> slots;
  /// Up to 1024 tokens for each row, padded with -1, and a value to add to each one's logit before the
  /// penalties. A value of -inf bans its token.
  std::optional<ConstTensorView> biasTokens;
  std::optional<ConstTensorView> biasValues;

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

  /// An output, with a boolean for each row. It is false if the row has no distribution to draw from, and the
  /// row's token is then the first that its masks permit. In `verifyDrafts` it has one for each sequence,
  /// which is about the sequence's last token.
  std::optional<TensorView> valid;

  Schedule schedule;
  Stream stream = nullptr;
  Scratch scratch;
};

/// Draws a token from each row into `tokens`, which is i32 or i64.
void sample(const Context& context, const ConstTensorView& logits, const TensorView& tokens,
            const SamplingOptions& options = {});

/// The outputs of `sampleWithLogprobs` beside the tokens.
struct Logprobs {
  TensorView logprobs;  ///< Of each row's token.
  /// How many logits are at least that of each row's token, as i32 or i64.
  std::optional<TensorView> ranks;
  /// Up to 256 of each row's best tokens, best first, along the axis. Places for which the row has no token
  /// with a probability above 0 get -inf and -1.
  std::optional<TensorView> topLogprobs;
  std::optional<TensorView> topTokens;
  /// Describes the distribution that was drawn from, in place of the softmax of the raw logits.
  bool filtered = false;
};

/// Draws the tokens that `sample` does, and scores them in the same read.
void sampleWithLogprobs(const Context& context, const ConstTensorView& logits, const TensorView& tokens,
                        const Logprobs& logprobs, const SamplingOptions& options = {});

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
  /// In place of `probs`: logits whose softmax they are.
  std::optional<ConstTensorView> logits;
  /// B + 1 offsets, as i32 or i64. The target's logits and `allowed` then have one row for each step that
  /// exists, and sequence b has the rows from offset b up to offset b + 1.
  std::optional<ConstTensorView> segments;
};

/// Speculative decoding, on the target model's B x (n + 1) x V logits. `accepted` gets how many drafts each
/// sequence keeps. `tokens`, B x (n + 1), gets those drafts, one more token, and then -1s. The settings,
/// seeds and `lengths` have one value for each sequence here. With `slots` or `segments`, `counts` and
/// `seen` have one row for each sequence too, and each step's penalties also count the drafts before it.
void verifyDrafts(const Context& context, const ConstTensorView& logits, const Drafts& drafts,
                  const TensorView& tokens, const TensorView& accepted, const SamplingOptions& options = {});

/// `Plan::run` takes the arguments by their names here, and a PerRow's tensor with "ByRow" after its name:
/// `plan.run({{"logits", logits}, {"tokens", tokens}, {"seedByRow", seeds}, {"position", 7}})`.
Plan planSample(const Context& context, const ConstTensorView& logits, const TensorView& tokens,
                const SamplingOptions& options = {});
Plan planSampleWithLogprobs(const Context& context, const ConstTensorView& logits, const TensorView& tokens,
                            const Logprobs& logprobs, const SamplingOptions& options = {});
Plan planSamplingProbs(const Context& context, const ConstTensorView& logits, const TensorView& probs,
                       const SamplingOptions& options = {});
/// The drafts are "draftTokens", "draftProbs", "draftCounts", "draftLogits" and "segments".
Plan planVerifyDrafts(const Context& context, const ConstTensorView& logits, const Drafts& drafts,
                      const TensorView& tokens, const TensorView& accepted,
                      const SamplingOptions& options = {});

}  // namespace xorlane
