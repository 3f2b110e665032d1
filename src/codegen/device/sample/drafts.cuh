// The kernels of verifyDrafts. The first judges all the steps of all sequences at once, each as if those
// before it had passed. The second ends each sequence at its first refusal.
#pragma once

#include "sampling_kernels.cuh"

namespace xl::sampling {

/// A row as one step of its sequence.
template <class Spec>
struct Step {
  i64 index;
  i64 steps;
  /// Those that the sequence has. Its next step gives one more token.
  i64 drafts;

  XL_FN Step(const Arguments& arguments, i64 row)
      : index(Spec::Step::rowOffset(arguments, row)), steps(Spec::steps(arguments)), drafts(steps - 1) {
    if constexpr (kPresent<typename Spec::DraftCounts>)
      drafts = lesser<i64>(greater<i64>(*addressOf<typename Spec::DraftCounts>(arguments, row), 0), drafts);
  }
};

/// A step passes its token to the second kernel in the `tokens` output. The complement of a token is
/// negative, and tells that kernel to refuse the draft even if it is the same token.
XL_FN i64 refusing(u32 token) { return ~i64{token}; }

/// Keeps `draft` with probability target / proposed, and else draws from what the target has over the
/// proposal.
template <class Spec>
XL_FN i64 keepOrReplace(Sampler<Spec>& sampler, i64 draft, const Dice& dice) {
  using Proposal = typename Spec::DraftProbs;
  using Chunks = typename Rereader<Spec>::Teams;
  // The drafts may have been drawn with the same seed and position, so these are other numbers than theirs.
  constexpr u32 kTestRound = 1U << 31, kDrawRound = kTestRound + 1;

  const Distribution target = sampler.distribution();
  if (target.isCertain) return tokenOf(target.floor);
  const Survey<Spec>& row = sampler.row;
  const Logits<Spec>& logits = row.logits;
  const auto proposed = [&](u32 token) {
    return static_cast<f32>(
        loadVector<1>(token < logits.length, addressOf<Proposal>(logits.arguments, logits.row, token))[0]);
  };
  // The draft cannot have come from a proposal that gives it no probability, or more than 1 and a rounding.
  // Such a proposal says nothing, so only a draw from the target itself keeps the distribution right.
  bool hasProposal = draft >= 0;
  if (const auto token = static_cast<u32>(draft); hasProposal && draft < logits.length) {
    const f64 uniform = static_cast<f64>(dice.roll(kTestRound).first >> 11) * 0x1p-53;
    const f32 proposal = proposed(token);
    hasProposal = proposal > 0 && proposal <= 1 + 0x1p-7F;
    if (hasProposal && uniform * proposal < sampler.probabilityOf(target, logits[token], token)) return token;
  }

  const RandomBits bits = dice.roll(kDrawRound);
  const u32 ofTarget = row.drawIn(row.masses().draw(bits.first), target.floor, bits.second);
  if (!hasProposal) return refusing(ofTarget);

  const auto excessOf = [&](f32 logit, u32 token, f32 proposal) {
    const f32 excess = sampler.probabilityOf(target, logit, token) - fmax(proposal, 0.0F);
    return row.fixed(greater(excess, 0.0F));
  };
  sampler.rereader.rewriteMasses(row, target.floor, [&](u32 chunk, const Values<Chunks>& values) {
    ChunkShare<Spec, Chunks, Proposal> proposals;
    proposals.load(logits.arguments, logits.row, chunk, logits.length);
    const auto add = [](u64 a, u64 b) { return a + b; };
    const u64 own = foldSlots<Chunks::kColSlots>(
        [&](int s) {
          return excessOf(values.of[s], tokenAt<Chunks>(chunk, s), static_cast<f32>(proposals[s]));
        },
        add);
    return static_cast<f32>(reduceLanes<Chunks>(own, add));
  });
  const auto excesses = row.chunksBy([&](u32 chunk) { return static_cast<u64>(row.summaries[chunk].mass); });
  // Only rounding, or a proposal that sums to more than 1, refuses a draft and leaves no excess.
  if (excesses.total() == 0) return ofTarget;
  return row.drawBy(excesses.draw(bits.first), bits.second,
                    [&](f32 logit, u32 token) { return excessOf(logit, token, proposed(token)); });
}

/// A step's token equals its draft if that is accepted. For a draft that was certain, that makes it a plain
/// draw.
template <class Spec>
XL_FN void judgeStep(const Arguments& arguments) {
  const i64 row = rowOfTile<Spec>(arguments);
  const Step<Spec> step(arguments, row);
  if (step.index > step.drafts) return;
  const Dice dice = diceOf<Spec>(arguments, row, row / step.steps, step.index);
  Sampler<Spec> sampler(arguments, row);
  i64 token;
  if constexpr (kPresent<typename Spec::DraftProbs>) {
    const i64 draft = step.index < step.drafts ? *addressOf<typename Spec::DraftTokens>(arguments, row) : -1;
    sampler.read();
    token = keepOrReplace(sampler, draft, dice);
  } else {
    if (!sampler.readToDraw(dice)) return;
    token = sampler.draw(dice);
  }
  writeOnce<Spec, typename Spec::Tokens>(arguments, row,
                                         sampler.isUsable() ? token : refusing(static_cast<u32>(token)));
}

/// A thread for each row, of which each sequence's first does the work.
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
