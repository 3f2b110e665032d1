// What a server reports beside a token: its log-probability and its rank, and the best few tokens with their
// log-probabilities. The row's first block works these out after the draw, from the chunks' summaries.
//
// For the raw logits, the first read has kept a second set of summaries (plain_row.cuh), whose sums add up to
// the softmax's denominator. For the filtered distribution, the draw has found the weight of the kept tokens.
// Either way the best n tokens lie in the n or so chunks with the greatest maxima (best_tokens.cuh). A token
// among those has its rank from their list. Otherwise one more read counts the logits that reach the token's,
// and visits only the chunks whose maximum does.
#pragma once

#include "sampler.cuh"

namespace xl::sampling {

/// Writes one row's outputs. All of the first block's threads make each call together.
template <class Spec>
class LogprobWriter {
  using Block = typename Spec::BlockTile;
  using Chunks = typename Spec::RereadTile;
  using TopTokens = typename Spec::TopTokens;

 public:
  XL_FN LogprobWriter(const Arguments& arguments, i64 row) : arguments_(arguments), row_(row) {}

  XL_FN void write(Sampler<Spec>& sampler, u32 token) const {
    syncBlock();
    if constexpr (Spec::kFiltered) {
      if (sampler.isCertain()) {
        writeToken(0, 1);
        writeBest([&](u32 place) { return place == 0 ? Scored{token, 0} : Scored{-1, lowest<f32>()}; });
      } else {
        score(sampler.row, sampler.candidates, sampler.best(), 0, sampler.row.weights(), sampler.drawnFrom(),
              token);
      }
    } else if (const u64 weight = sampler.raw.weigh(); weight == 0) {
      writeToken(notANumber<f32>(), 0);
      writeBest([](u32 /*place*/) { return Scored{-1, notANumber<f32>()}; });
    } else if constexpr (Logits<Spec>::kAreRaw) {
      score(sampler.row, sampler.candidates, sampler.best(), sampler.sortedByDraw(), sampler.raw.weights(),
            {unmaskedCutoff(), weight}, token);
    } else {
      // The draw is over, so its shared memory is free.
      RawLists& lists = sharedAs<RawLists, Spec::kSamplerBytes>();
      score<PlainSpec<Spec>>(sampler.raw, lists.candidates, lists.best, 0, sampler.raw.weights(),
                             {unmaskedCutoff(), weight}, token);
    }
  }

 private:
  struct Scored {
    i64 token;
    f32 logprob;
  };
  struct RawLists {
    CandidateChunks<PlainSpec<Spec>> candidates;
    BestTokens<PlainSpec<Spec>> best;
  };

  XL_FN u32 places() const {
    if constexpr (kPresent<TopTokens>) return static_cast<u32>(TopTokens::width(arguments_));
    return 0;
  }

  /// `best` already has the best `sorted` tokens.
  template <class Of>
  XL_FN void score(const RowSummary<Of>& row, CandidateChunks<Of>& candidates, BestTokens<Of>& best,
                   u32 sorted, Weights weights, Kept kept, u32 token) const {
    constexpr f32 kLn2 = 0.693147180559945309417F;
    const f32 logOfTotal = log2(static_cast<f32>(kept.weight) * reciprocal(weights.unit));
    const auto logprobOf = [&](f32 x) { return ((x - weights.rowMax) * weights.scale - logOfTotal) * kLn2; };
    const f32 logit = row.logits[token];

    const u32 listed =
        places() <= sorted ? places() : best.sortAtAnyCost(row, candidates, kept.cutoff, places());
    syncBlock();
    writeBest([&](u32 place) {
      if (place >= listed) return Scored{-1, lowest<f32>()};
      return Scored{tokenOf(best.sorted[place]), logprobOf(logitOf(best.sorted[place]))};
    });

    // A logit of -inf is drawn only from a row that is not usable. All of the row's logits reach it.
    u32 rank = row.logits.length;
    if (kPresent<typename Spec::Ranks> && logit > lowest<f32>()) {
      const Entry reaching = greater(kept.cutoff, entryOf(logit, ~u32{0}));
      rank = best.countPassing(listed, reaching);
      if (rank == places()) rank = countPassing(row, candidates, reaching);
    }
    writeToken(logprobOf(logit), rank);
  }

  template <class Of>
  XL_FN static u32 countPassing(const RowSummary<Of>& row, CandidateChunks<Of>& candidates, Entry cutoff) {
    u32 count = 0;
    candidates.read(row, cutoff, false, [&](u32 chunk, Values<Chunks>& values) {
      const f32 least = row.logits.dropLateTies(values, chunk, cutoff);
      XL_UNROLL
      for (const f32 x : values.of) count += x >= least ? 1 : 0;
    });
    return candidates.sumOverBlock(count);
  }

  XL_FN void writeToken(f32 logprob, u32 rank) const {
    if (threadInBlock() != 0) return;
    store<typename Spec::Logprobs>(0, logprob);
    store<typename Spec::Ranks>(0, rank);
  }

  template <class ScoredAt>
  XL_FN void writeBest(ScoredAt scoredAt) const {
    XL_NO_UNROLL
    for (u32 place = threadInBlock(); place < places(); place += Block::kThreads) {
      const Scored scored = scoredAt(place);
      store<TopTokens>(place, scored.token);
      store<typename Spec::TopLogprobs>(place, scored.logprob);
    }
  }

  template <class Tensor, class Value>
  XL_FN void store(u32 place, Value value) const {
    if constexpr (kPresent<Tensor>)
      *addressOf<Tensor>(arguments_, row_, place) = narrow<typename Tensor::Element>(value);
  }

  const Arguments& arguments_;
  const i64 row_;
};

}  // namespace xl::sampling
