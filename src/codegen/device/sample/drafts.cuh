// The kernels of `verifyDrafts`, for speculative decoding. A sequence with n drafts has n + 1 rows of logits,
// one for each step. The first kernel gives every step a token, all in parallel, as if the earlier drafts had
// been accepted. A step accepts its draft by giving that same token. The second kernel ends each sequence at
// its first rejection.
//
// For example, if the drafts are 7, 3, 9 and the steps give 7, 5, 9, 2, then one draft is accepted and the
// sequence's tokens are 7, 5, -1, -1.
//
// The target is the distribution that the row's filters leave, and the proposal is the draft model's.
#pragma once

#include "sampling_kernels.cuh"

namespace xl::sampling {

/// Where a row stands in its sequence.
template <class Spec>
struct Step {
  i64 index;
  i64 steps;
  /// The number of drafts that the sequence has. The step after the last draft gives one more token.
  i64 drafts;

  XL_FN Step(const Arguments& arguments, i64 row)
      : index(Spec::Step::rowOffset(arguments, row)), steps(Spec::steps(arguments)), drafts(steps - 1) {
    if constexpr (kPresent<typename Spec::DraftCounts>)
      drafts = lesser<i64>(greater<i64>(*addressOf<typename Spec::DraftCounts>(arguments, row), 0), drafts);
  }
};

/// A step passes its token to the second kernel in the `tokens` output. The complement of a token is
/// negative, and tells that kernel to reject the draft even if it is the same token.
XL_FN i64 asRejection(u32 token) { return ~i64{token}; }

/// Accepts `draft` with probability min(1, target / proposal). Otherwise it draws a token in proportion to
/// the excess, max(target - proposal, 0). A negative `draft` means that the step has none.
///
/// Summing the excess takes a read of both rows, so a few rounds of rejection sampling come first: a token
/// from the summaries is accepted with the probability excess / target. One of them usually succeeds if the
/// two distributions differ much, and if they differ little, few drafts are rejected in the first place.
template <class Spec>
XL_FN i64 keepOrReplace(Sampler<Spec>& sampler, i64 draft, const RandomStream<Spec>& random) {
  using Proposal = typename Spec::DraftProbs;
  using Chunks = typename CandidateChunks<Spec>::Chunks;
  // The drafts may have been drawn with the same seed and position, so these rounds are ones that `sample`
  // never uses.
  constexpr u32 kTestRound = 1U << 31, kTries = 4;

  const Distribution target = sampler.distribution();
  if (target.isCertain) return tokenOf(target.cutoff);
  const RowSummary<Spec>& row = sampler.row;
  const Logits<Spec>& logits = row.logits;
  bool hasProposal = draft >= 0;
  const auto proposed = [&](u32 token) {
    const bool exists = hasProposal && token < logits.length;
    return static_cast<f32>(
        loadVector<1>(exists, addressOf<Proposal>(logits.arguments, logits.row, token))[0]);
  };
  const auto leastOf = [&](u32 token) { return leastLogit(target.cutoff, token); };
  const auto uniformOf = [](u64 bits) { return static_cast<f64>(bits >> 11) * 0x1p-53; };
  // The draft cannot have come from a proposal that gives it no probability, or more than 1 beyond rounding.
  // Such a proposal is ignored, and a draw from the target itself keeps the distribution right.
  if (const auto token = static_cast<u32>(draft); hasProposal && draft < logits.length) {
    const f32 proposal = proposed(token),
              probability = sampler.probabilityOf(target, logits[token], leastOf(token));
    hasProposal = proposal > 0 && proposal <= 1 + 0x1p-7F;
    if (hasProposal && uniformOf(random.bits(kTestRound).first) * proposal < probability) return token;
  }
  const auto resultOf = [isRejection = !hasProposal](u32 token) {
    return isRejection ? asRejection(token) : token;
  };
  const auto excessOf = [&](f32 logit, f32 least, f32 proposal) {
    return greater(sampler.probabilityOf(target, logit, least) - fmax(proposal, 0.0F), 0.0F);
  };

  // A top-k leaves no chunk weights to try, but it also leaves few chunks to read.
  const Entry weighed = row.settings.minPCutoff(row.rowMax());
  XL_NO_UNROLL
  for (u32 round = row.settings.topK() > 0 ? kTries : 0;; ++round) {
    const bool isTry = round < kTries;
    if (!isTry) {
      // From here on, each chunk's sum is the weight of its excess, on the row's scale and not the chunk's
      // own.
      sampler.candidates.template rewriteSums<Proposal>(
          row, target.cutoff, [&](u32 chunk, Values<Chunks>& values) {
            ChunkFragment<Spec, Chunks, Proposal> proposals;
            proposals.load(logits, chunk, hasProposal ? logits.length : 0);
            const f32 least = logits.dropLateTies(values, chunk, target.cutoff);
            WeightSum sum(row.weights().unit);
            XL_UNROLL
            for (int s = 0; s < Chunks::kColSlots; ++s) {
              sum.add(excessOf(values.of[s], least, static_cast<f32>(proposals.at(logits, s))));
            }
            return static_cast<f32>(reduceLanes<Chunks>(sum.total(), [](u64 a, u64 b) { return a + b; }));
          });
    }
    const auto chunks = row.chunksBy([&](u32 chunk) {
      return isTry ? row.chunkWeight(chunk) : static_cast<u64>(row.summaries[chunk].sum);
    });
    // A rejection can leave no excess only through rounding, or if the proposal sums to more than 1. The next
    // round then draws from the target itself.
    if (chunks.total() == 0) {
      hasProposal = false;
      continue;
    }
    const RandomBits bits = random.bits(kTestRound + 1 + 2 * round);
    const u32 chunk = chunks.draw(bits.first);
    const u32 token = row.drawBy(chunk, bits.second, [&](f32 logit, u32 each) {
      return isTry ? row.weightInChunk(chunk, weighed, logit, each)
                   : row.weights().ofRatio(excessOf(logit, leastOf(each), proposed(each)));
    });
    if (!isTry) return resultOf(token);
    const f32 logit = logits[token], excess = excessOf(logit, leastOf(token), proposed(token));
    const f64 uniform = uniformOf(random.bits(kTestRound + 2 + 2 * round).first);
    if (uniform * sampler.probabilityOf(target, logit, leastOf(token)) < excess) return resultOf(token);
  }
}

/// The first kernel. Without the draft's probabilities a step is a plain draw, which accepts the draft if it
/// happens to give the same token.
template <class Spec>
XL_FN void verifyStep(const Arguments& arguments) {
  const i64 row = rowOfTile<Spec>(arguments);
  const Step<Spec> step(arguments, row);
  if (step.index > step.drafts) return;
  const RandomStream<Spec> random(arguments, row, row / step.steps, step.index);
  Sampler<Spec> sampler(arguments, row);
  i64 token;
  if constexpr (kPresent<typename Spec::DraftProbs>) {
    const i64 draft = step.index < step.drafts ? *addressOf<typename Spec::DraftTokens>(arguments, row) : -1;
    sampler.read();
    token = keepOrReplace(sampler, draft, random);
  } else {
    if (!sampler.readToDraw(random)) return;
    token = sampler.draw(random);
  }
  writeOnce<Spec, typename Spec::Tokens>(arguments, row,
                                         sampler.isUsable() ? token : asRejection(static_cast<u32>(token)));
}

/// The second kernel. It has a thread for each row, and the thread of a sequence's first row does the work.
template <class Spec>
XL_FN void endSequence(const Arguments& arguments) {
  using Rows = typename Spec::RowsTile;
  const i64 first = (arguments.firstRowTile + blockInGrid()) * Rows::kRows + Rows::row(threadInBlock(), 0);
  if (first >= arguments.rows) return;
  const Step<Spec> step(arguments, first);
  if (step.index > 0) return;
  const auto tokenOfStep = [&](i64 i) { return addressOf<typename Spec::Tokens>(arguments, first + i); };
  i64 accepted = 0;
  while (accepted < step.drafts && *tokenOfStep(accepted) >= 0 &&
         *tokenOfStep(accepted) == *addressOf<typename Spec::DraftTokens>(arguments, first + accepted))
    ++accepted;
  if (*tokenOfStep(accepted) < 0) *tokenOfStep(accepted) = ~*tokenOfStep(accepted);
  for (i64 i = accepted + 1; i < step.steps; ++i) *tokenOfStep(i) = -1;
  *addressOf<typename Spec::Accepted>(arguments, first) = accepted;
}

}  // namespace xl::sampling
