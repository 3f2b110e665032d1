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

#include "proposal.cuh"
#include "sampling_kernels.cuh"

namespace xl::sampling {

/// A step passes its token to the second kernel in the `tokens` output. A negative code tells that kernel to
/// reject the draft even if it is the same token. If the call has `valid`, the code's lowest bit also says
/// whether the step had a distribution to draw from.
template <class Spec>
struct Rejection {
  static constexpr int kFlagBits = kPresent<typename Spec::Valid> ? 1 : 0;

  XL_FN static i64 codeOf(u32 token, bool isUsable) {
    return ~(i64{token} << kFlagBits | (isUsable ? kFlagBits : 0));
  }
  XL_FN static i64 tokenIn(i64 code) { return ~code >> kFlagBits; }
  XL_FN static bool isUsable(i64 code) { return code >= 0 || (~code & 1) != 0; }
};

/// Accepts `draft` with probability min(1, target / proposal). Otherwise it draws a token in proportion to
/// the excess, max(target - proposal, 0). A negative `draft` means that the step has none.
///
/// Summing the excess takes a read of both rows, so a few rounds of rejection sampling come first: a token
/// from the summaries is accepted with the probability excess / target. One of them usually succeeds if the
/// two distributions differ much, and if they differ little, few drafts are rejected in the first place.
template <class Spec>
XL_FN i64 keepOrReplace(Sampler<Spec>& sampler, i64 draft, const RandomStream<Spec>& random) {
  using Proposed = typename Proposal<Spec>::Tensor;
  using Chunks = typename CandidateChunks<Spec>::Chunks;
  // The drafts may have been drawn with the same seed and position, so these rounds are ones that `sample`
  // never uses.
  constexpr u32 kTestRound = 1U << 31, kTries = 4;

  const RowSummary<Spec>& row = sampler.row;
  const Logits<Spec>& logits = row.logits;
  Proposal<Spec> drafter(logits.arguments, logits.row);
  if (draft >= 0 && !sampler.isCertain()) drafter.read();
  const Distribution target = sampler.distribution();
  if (target.isCertain) return tokenOf(target.cutoff);
  bool hasProposal = draft >= 0;
  const auto proposed = [&](u32 token) {
    const bool exists = hasProposal && token < logits.length;
    const auto given = Vector<typename Proposed::Element, 1>::load(
        exists, logits.template addressIn<Proposed>(token), drafter.impossible());
    return drafter.probabilityOf(static_cast<f32>(given[0]));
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
    return isRejection ? Rejection<Spec>::codeOf(token, true) : token;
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
      sampler.candidates.template rewriteSums<Proposed>(
          row, target.cutoff, [&](u32 chunk, Values<Chunks>& values) {
            ChunkFragment<Spec, Chunks, Proposed> proposals;
            proposals.load(logits, chunk, hasProposal ? logits.length : 0, drafter.impossible());
            const f32 least = logits.dropLateTies(values, chunk, target.cutoff);
            WeightSum sum(row.weights().unit);
            XL_UNROLL
            for (int s = 0; s < Chunks::kColSlots; ++s) {
              const f32 proposal = drafter.probabilityOf(static_cast<f32>(proposals.at(logits, s)));
              sum.add(excessOf(values.of[s], least, proposal));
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

/// For a split row, this comes before the two kernels below.
template <class Spec>
XL_FN void summariseStep(const Arguments& arguments) {
  const i64 row = rowOfTile<Spec>(arguments, Spec::kSlices);
  const Step<Spec> step(arguments, row);
  if (!step.exists()) return;
  summariseSlice<Spec>(arguments);
  if constexpr (kPresent<typename Spec::DraftLogits>) {
    if (step.hasDraft()) GivenLogits<Spec>(arguments, row).summarise(blockInGrid() % Spec::kSlices);
  }
}

/// The first kernel. Without the draft's probabilities a step is a plain draw, which accepts the draft if it
/// happens to give the same token.
template <class Spec>
XL_FN void verifyStep(const Arguments& arguments) {
  const i64 row = rowOfTile<Spec>(arguments);
  const Step<Spec> step(arguments, row);
  if (!step.exists()) return;
  const RandomStream<Spec> random(arguments, row, row / step.steps, step.index);
  Sampler<Spec> sampler(arguments, row);
  i64 token;
  if constexpr (kPresent<typename Proposal<Spec>::Tensor>) {
    const i64 draft = step.hasDraft() ? *addressOf<typename Spec::DraftTokens>(arguments, row) : -1;
    sampler.read();
    token = keepOrReplace(sampler, draft, random);
  } else {
    if (!sampler.readToDraw(random)) return;
    token = sampler.draw(random);
  }
  writeOnce<Spec, typename Spec::Tokens>(
      arguments, row, sampler.isUsable() ? token : Rejection<Spec>::codeOf(static_cast<u32>(token), false));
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
  const bool isEmpty = kPresent<typename Spec::Segments> && step.drafts < 0;
  if constexpr (kPresent<typename Spec::Valid>)
    *addressOf<typename Spec::Valid>(arguments, first) =
        !isEmpty && Rejection<Spec>::isUsable(*tokenOfStep(accepted));
  if (!isEmpty && *tokenOfStep(accepted) < 0)
    *tokenOfStep(accepted) = Rejection<Spec>::tokenIn(*tokenOfStep(accepted));
  for (i64 i = isEmpty ? 0 : accepted + 1; i < step.steps; ++i) *tokenOfStep(i) = -1;
  *addressOf<typename Spec::Accepted>(arguments, first) = accepted;
}

}  // namespace xl::sampling
