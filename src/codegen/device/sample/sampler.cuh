// The sampler: it applies a row's filters and draws a token, without sorting the row and usually in one read.
//
// Three ideas carry it.
// - A token's weight is its unnormalised probability as an integer: 2^40 * exp((logit - row's maximum) / T),
//   for the temperature T. Integers add up to the same sum in any order, so no schedule changes a token.
// - Tokens rank by logit, and the lower token wins a tie. Each filter keeps the best so many tokens, so it
//   amounts to a cutoff: the last rank that it keeps (row_settings.cuh).
// - The first read summarises each chunk of 128 consecutive tokens by its maximum and its total weight
//   (row_summary.cuh). A chunk whose maximum fails the cutoff has no token that passes, so a later read
//   visits only the other chunks, which are usually few (candidate_chunks.cuh).
//
// Here is a row with chunks of 4 tokens, in which the best token weighs 16:
//
//     token     0  1  2  3  |   4  5  6  7  |  8  9 10 11
//     weight    1  8  2  1  |  16  3  1  4  |  1  1  1  1
//     maximum   8           |  16           |  1
//     total     12          |  24           |  4             The row weighs 40.
//
// No filter. The chunks' totals are laid end to end, and a random point below 40 picks a chunk: 30 picks the
// middle one, which covers 12 to 35. That chunk alone is read again, and a second point picks a token in it.
//
// Min-p of 0.2. The cutoff is at a weight of 3.2, so the last chunk's total becomes 0. The other two chunks
// are read again and get the totals of their kept tokens, 8 and 20. The draw then goes as above.
//
// Top-k of 2. The best two maxima are 16 and 8, so the best two tokens lie in those two chunks. Their best
// tokens are sorted into a list, here tokens 4 and 1, and top-p and the draw work on that list
// (best_tokens.cuh). For a k above 256, a radix select finds the cutoff (weighted_select.cuh), and the rest
// goes as for min-p.
//
// Top-p of 0.55. A token is kept if the better tokens weigh less than the limit, 0.55 * 40 = 22. Finding
// that cutoff would take several reads, so `draw` uses rejection sampling: it draws as if top-p were off,
// and then tests the token. The summaries bound the weight of the better tokens, which usually decides.
// - Token 4 is accepted: only its own chunk could hold better tokens, and those weigh at most 24 - 16 = 8.
// - Token 5 is rejected: the maxima above it already weigh 16 + 8 = 24. The sampler draws again.
// - Token 1 is undecided: the better tokens weigh from 16 to 12 + 24 - 8 = 28. So the cutoff rises to just
//   above token 1, and the chunks that pass are read again. Their new totals add up to 16, and the token is
//   accepted. Had it been rejected, the next draw would have been among those better tokens.
// Every draw is from a set that includes all the kept tokens, so an accepted token has exactly the filtered
// distribution. `samplingProbs`, and `verifyDrafts` with the draft's probabilities, need the cutoff itself,
// and get it from the radix select (`distribution`).
//
// A row goes to one block, or to a cluster whose blocks share the reads. A split row is summarised by a
// kernel of its own, into scratch memory, and one block then does the rest. Chunks start at the row's first
// token, and only a row's data and settings choose among the cases above. A token is therefore the same
// under every schedule, and a change to any of these steps changes the tokens that a seed gives.
//
// Besides the members in tile/contracts.cuh, the sampler's Spec has these, from print/sampling.cpp:
// - a Tensor for each operand of operations/sampling.cpp, such as Allowed, Counts and Tokens;
// - a function for each setting, such as `topP(arguments, row)`, and `streamOf`, which numbers the random
//   streams of rows that share a seed;
// - kJoint, which says that top-p is measured on the whole row, and not on what min-p and top-k leave;
// - BlockTile, LeaderTile, ChunkTile, RereadTile, CounterTile, kSummaries and kBinBits, which `SamplerDesign`
//   describes (schedule/sample/design_sampling.h).
#pragma once

#include "best_tokens.cuh"
#include "weighted_select.cuh"

namespace xl::sampling {

/// The distribution that a row's filters leave.
struct Distribution {
  /// The last token that is kept.
  Entry cutoff;
  /// The best token's probability.
  f32 bestProbability;
  /// Whether the token of `cutoff` has all the probability. The row's chunk weights are then not valid.
  bool isCertain;
};

/// Works on one row. All the threads of the row's blocks make each call together.
template <class Spec>
class Sampler {
  using Row = RowSummary<Spec>;
  using Tile = typename Spec::Tile;
  /// For the first three rounds, a token that the summaries reject is simply drawn again, which needs no
  /// further read of the row. After that every rejection raises the cutoff, so that a small top-p ends soon
  /// too.
  static constexpr u32 kPlainRedraws = 3;

  struct Shared {
    typename Row::Shared row;
    CandidateChunks<Spec> candidates;
    RandomBits firstBits;
    union {
      BestTokens<Spec> best;
      WeightedRadixSelect<Spec> radixSelect;
    };
  };
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();

 public:
  Row row;
  CandidateChunks<Spec>& candidates = shared_.candidates;

  XL_FN Sampler(const Arguments& arguments, i64 index) : row(arguments, index, shared_.row) {}

  /// Summarises the row for `distribution`, in all of its blocks.
  XL_FN void read() {
    readFor([] { return Tile::kBlocks; });
  }
  /// Summarises the row for `draw`, and returns whether this block takes part in the draw. A greedy row, an
  /// unfiltered row and a small top-k need only the cluster's first block: atomics on another block's shared
  /// memory are so slow that one block finds a small top-k sooner than its cluster.
  XL_FN bool readToDraw(const RandomStream& random) {
    return readFor([&] {
      // The last warp has the least to read, so it computes the first random numbers while the loads arrive.
      if (threadInBlock() == Tile::kThreads - 1) shared_.firstBits = random.bits(0);
      const RowSettings<Spec>& settings = row.settings;
      const bool isPlain = !settings.hasMinPOrTopK() && !settings.hasTopP();
      const bool isSorted = settings.topK() > 0 && settings.topK() <= kMostSorted;
      return settings.isGreedy() || isPlain || isSorted ? 1 : Tile::kBlocks;
    });
  }
  /// Whether the row has a distribution to draw from: its settings are valid, it has no NaN, and some logit
  /// is above -inf.
  XL_FN bool isUsable() const { return isUsable_; }

  /// Draws a token. The loop is the rejection sampling for top-p that the head of this file describes. It
  /// always ends, because each rise of the cutoff leaves fewer tokens, and the best token is always accepted.
  XL_FN u32 draw(const RandomStream& random) {
    if (isCertain()) return certainToken();
    auto [cutoff, sorted, wholeWeight] = applyMinPAndTopK();
    if (sorted > 0) {
      const auto list = weighList(sorted);
      const u64 weight = lastKept(list, sorted, wholeWeight).end;
      return tokenOf(shared_.best.sorted[list.itemAt(uniformBelow(weight, shared_.firstBits.first))]);
    }

    u64 limit = 0;
    u32 token = 0;
    bool cutoffRose = row.settings.hasMinPOrTopK();
    XL_NO_UNROLL
    for (u32 round = 0;; ++round) {
      if (cutoffRose) candidates.reweigh(row, cutoff);
      const RandomBits bits = round == 0 ? shared_.firstBits : random.bits(round);
      const auto chunkWeights = row.chunkWeights();
      if (round == 0) limit = topPLimit(chunkWeights.total(), wholeWeight);
      const u64 weight = chunkWeights.total();
      const u32 chunk = weight > 0 ? chunkWeights.draw(bits.first) : 0;
      // If the cutoff rose to just above the last round's token, `weight` is that of the better tokens.
      if (round > 0 && cutoffRose && weighsLess(cutoff, weight, limit)) return token;

      token = row.drawIn(chunk, cutoff, bits.second);
      if (!row.settings.hasTopP()) return token;
      const f32 logit = row.logits[token];
      const WeightBounds better = row.weightAbove(logit, token);
      if (better.most < limit) return token;
      cutoffRose = better.least < limit || round >= kPlainRedraws;
      if (cutoffRose) cutoff = entryOf(logit, token) + 1;
    }
  }

  /// Finds the exact cutoff, which keeps just the tokens that `draw` can give. Unless the result is certain,
  /// the row's chunk weights then count only those tokens.
  XL_FN Distribution distribution() {
    if (isCertain()) return {entryOf(0, certainToken()), 1, true};
    auto [cutoff, sorted, wholeWeight] = applyMinPAndTopK();
    if (sorted > 0) cutoff = shared_.best.sorted[lastKept(weighList(sorted), sorted, wholeWeight).item];
    // If top-p still has to be applied, the loop runs twice: once to find its limit, and once to weigh what
    // it keeps.
    bool isLast = sorted > 0 || !row.settings.hasTopP();
    XL_NO_UNROLL
    for (bool cutoffRose = row.settings.hasMinPOrTopK();; cutoffRose = isLast = true) {
      if (cutoffRose) candidates.reweigh(row, cutoff);
      const u64 weight = row.chunkWeights().total();
      if (isLast) return {cutoff, row.unit() / static_cast<f32>(weight), false};
      cutoff = shared_.radixSelect.findCutoff(row, candidates, cutoff, topPLimit(weight, wholeWeight),
                                              [&](Entry entry) { return row.weightOf(logitOf(entry)); });
    }
  }

  XL_FN f32 probabilityOf(const Distribution& distribution, f32 logit, u32 token) const {
    if (distribution.isCertain) return token == tokenOf(distribution.cutoff) ? 1 : 0;
    return Cutoff(distribution.cutoff).keeps(logit, token) ? row.ratioOf(logit) * distribution.bestProbability
                                                           : 0;
  }

 private:
  /// What min-p and top-k leave.
  struct Filtered {
    Entry cutoff;
    /// The length of the sorted list, or 0 if there is none. With a list, `cutoff` is only a lower bound.
    u32 sorted;
    /// The weight of the unfiltered row, if top-p is measured on that.
    u64 wholeWeight;
  };

  /// Makes the first read, unless an earlier kernel did. `countReaders()` says how many of the row's blocks
  /// need the summaries. Returns whether this block is one of them.
  template <class CountReaders>
  XL_FN bool readFor(CountReaders countReaders) {
    int readers = 0;
    const auto meanwhile = [&] {
      row.pad();
      return readers = countReaders();
    };
    if constexpr (Spec::kSlices == 1) {
      row.summarise(0, meanwhile);
    } else {
      meanwhile();
    }
    row.awaitSummaries(readers);
    if (static_cast<int>(blockInGrid() % Tile::kBlocks) >= readers) return false;
    isUsable_ = row.findRowMax();
    return true;
  }

  XL_FN bool isCertain() const {
    return !isUsable_ || row.settings.isGreedy() || row.rowMax() == highest<f32>();
  }
  /// The first token with the greatest logit. An unusable row still gives a token that its masks permit,
  /// since an engine that ignores the `valid` flag will feed that token to its grammar.
  XL_FN u32 certainToken() const {
    if (row.rowMax() == lowest<f32>()) return row.firstAllowed();
    return row.firstToken([&](f32 x) { return isUsable_ ? x == row.rowMax() : x != lowest<f32>(); });
  }

  XL_FN Filtered applyMinPAndTopK() {
    const u64 wholeWeight = Spec::kJoint && row.settings.hasTopP() ? row.chunkWeights().total() : 0;
    Entry cutoff = row.settings.minPCutoff(row.rowMax());
    const u32 k = row.settings.topK();
    if (k == 0) return {cutoff, 0, wholeWeight};
    cutoff = greater(cutoff, shared_.best.boundFromChunks(row));
    if (k <= kMostSorted) return {cutoff, shared_.best.sort(row, candidates, cutoff), wholeWeight};
    return {
        shared_.radixSelect.findCutoff(row, candidates, cutoff, k, [](Entry /*entry*/) { return u64{1}; }), 0,
        wholeWeight};
  }

  XL_FN u64 topPLimit(u64 filteredWeight, u64 wholeWeight) const {
    return row.settings.topPLimit(Spec::kJoint ? wholeWeight : filteredWeight);
  }

  XL_FN auto weighList(u32 sorted) const {
    return accumulate<kMostSorted>(row.shared.cumulative, [this, sorted](u32 place) {
      return place < sorted ? row.weightOf(logitOf(shared_.best.sorted[place])) : 0;
    });
  }

  /// The last place of the sorted list that top-p keeps. The interval's end is the weight of the kept tokens.
  template <class List>
  XL_FN CumulativeInterval lastKept(const List& list, u32 sorted, u64 wholeWeight) const {
    const u64 limit = topPLimit(list.total(), wholeWeight);
    return limit <= list.total() ? list.find(limit - 1) : CumulativeInterval{sorted - 1, 0, list.total()};
  }

  /// Whether the tokens that pass `cutoff` weigh less than `limit`. `weight` is their sum by the chunks'
  /// summaries, which is rounded. Only if it is too near the limit are the tokens' own weights added up.
  XL_FN bool weighsLess(Entry cutoff, u64 weight, u64 limit) const {
    if (weight == 0 || weight + row.errorOf(weight) < limit) return true;
    return weight < limit + row.errorOf(weight) && candidates.exactWeight(row, cutoff) < limit;
  }

  bool isUsable_ = false;
};

}  // namespace xl::sampling
