// The sampler: it applies a row's filters and draws a token, without sorting the row and usually in one read.
//
// Three ideas carry it.
// - A token's weight is its unnormalised probability as an integer: 2^40 * exp((logit - row's maximum) / T),
//   for the temperature T. Integers add up to the same sum in any order, so no schedule changes a token.
// - Tokens rank by logit, and the lower token wins a tie. Each filter keeps all the tokens from the best one
//   down to some last one, which is its cutoff (row_settings.cuh).
// - The first read summarises each chunk of 128 consecutive tokens by its maximum and its total weight
//   (row_summary.cuh). A chunk whose maximum fails the cutoff has no token that passes, so a later read
//   visits only the other chunks, which are usually few (candidate_chunks.cuh). The row's maximum is not
//   known during the first read, so a chunk's total is summed as integers on the scale of 2^23 for its own
//   maximum, kept as an f32, and rescaled when it is used. It is thus rounded, but in the same way under any
//   schedule. A row that is greedy, or has min-p or top-k, has no use for those totals, and its first read
//   skips them.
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
// (best_tokens.cuh). For a k above 256, a search finds the k-th token instead (cutoff_search.cuh). Top-p and
// the draw are then two more searches, for the token at which the running weight reaches a limit or a random
// point.
//
// Top-p of 0.55. A token is kept if the better tokens weigh less than the limit, 0.55 * 40 = 22. Finding
// that cutoff would take several reads, so `draw` uses rejection sampling: it draws as if top-p were off,
// and then tests the token. The summaries bound the weight of the better tokens, which usually decides.
// - Token 4 is accepted: only its own chunk could hold better tokens, and those weigh at most 24 - 16 = 8.
// - Token 5 is rejected: the maxima above it already weigh 16 + 8 = 24. The sampler draws again.
// - Token 1 is undecided: the better tokens weigh from 16 to 12 + 24 - 8 = 28. So the cutoff rises to just
//   above token 1, and the chunks that pass are read again. Their new totals add up to 16, and the token is
//   accepted. Had it been rejected, the next draw would have been among those better tokens. The totals are
//   rounded, so if they come very near the limit, the search decides.
// Every draw is from a set that includes all the kept tokens, so an accepted token has exactly the filtered
// distribution. `samplingProbs`, and `verifyDrafts` with the draft's probabilities, need the cutoff itself,
// and get it from the search (`distribution`).
//
// With `kMinPLast`, top-p is measured on what top-k alone leaves. Min-p's cutoff does not depend on the other
// filters, so only top-p's limit changes.
//
// A row goes to one block if the batch has enough rows to fill the GPU, and otherwise to a cluster whose
// blocks share the reads. A row is split if its summaries do not fit shared memory, or if a GPU with no
// clusters has few rows: a kernel of its own then summarises it into scratch memory, and one block does the
// rest. Chunks start at the row's first token, and only a row's data and settings choose among the cases
// above. A token is therefore the same under every schedule, and a change to any of these steps changes the
// tokens that a seed gives.
//
// Besides the members in tile/contracts.cuh, the sampler's Spec has these, from print/sampling.cpp:
// - a Tensor for each operand of operations/sampling.cpp, such as Allowed, Counts and Tokens;
// - a function for each setting, such as `topP(arguments, row)`, and `streams`, the number of random
//   streams that the rows which share a seed take in turn;
// - kJoint, which says that top-p is measured on the whole row, and not on what min-p and top-k leave;
// - kMinPLast, kHasSoftcap, and kFiltered, which asks for log-probabilities after the filters;
// - kBySlot and kRagged, with a bit for each operand whose rows are looked up, and the functions `steps`,
//   `slotCount` and `raggedRows` (requests.cuh);
// - Input, kSummarySet and kSummaryBarrier: the Tensor that a RowSummary reads, which of the row's sets of
//   summaries it writes, and the mbarrier with which a cluster exchanges them (plain_row.cuh);
// - the tiles and sizes that `SamplerDesign` describes (schedule/sample/design_sampling.h).
#pragma once

#include "best_tokens.cuh"
#include "cutoff_search.cuh"
#include "plain_row.cuh"

namespace xl::sampling {

/// The distribution that a row's filters leave.
struct Distribution {
  /// The last token that is kept.
  Entry cutoff;
  /// The best token's probability.
  f32 bestProbability;
  /// Whether the token of `cutoff` has all the probability.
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
  /// The rounds whose random bits are made during the first read.
  static constexpr u32 kEarlyRounds = 8;
  /// The first read then also summarises the raw logits, for the row's first block.
  static constexpr bool kReadsRaw = kPresent<typename Spec::Logprobs> && !Spec::kFiltered;
  struct NoRow {
    XL_FN NoRow(const Arguments& /*arguments*/, i64 /*row*/) {}
  };

  struct Shared {
    typename Row::Shared row;
    CandidateChunks<Spec> candidates;
    /// The random bits of the first rounds, and those with which a search draws.
    RandomBits earlyBits[kEarlyRounds];
    u64 searchBits;
    /// A token that `propose` left undecided, or 0.
    Entry undecided;
    union {
      BestTokens<Spec> best;
      typename CutoffSearch<Spec>::Shared search;
    };
  };
  Shared& shared_ = sharedAs<Shared, Spec::kSamplerBytes>();

 public:
  Row row;
  CandidateChunks<Spec>& candidates = shared_.candidates;
  If<kReadsRaw, PlainRow<PlainSpec<Spec>>, NoRow> raw;

  XL_FN Sampler(const Arguments& arguments, i64 index)
      : row(arguments, index, shared_.row), raw(arguments, index) {}

  XL_FN BestTokens<Spec>& best() { return shared_.best; }

  /// Makes the first read of one slice. `meanwhile` is as for `RowSummary::summarise`.
  template <class Meanwhile>
  XL_FN void summarise(u32 slice, Meanwhile meanwhile) {
    row.summarise(slice, meanwhile, [&](u32 chunk, const Values<typename Row::Chunks>& values) {
      if constexpr (kReadsRaw) raw.record(chunk, values, 1);
    });
  }

  /// Summarises the row for `distribution`, in all of its blocks.
  XL_FN void read() {
    readFor([&] {
      row.loadSettings();
      return Tile::kBlocks;
    });
  }
  /// Summarises the row for `draw`, and returns whether this block takes part in the draw. A greedy row, an
  /// unfiltered row and a small top-k need only the cluster's first block: atomics on another block's shared
  /// memory are so slow that one block finds a small top-k sooner than its cluster.
  XL_FN bool readToDraw(const RandomStream<Spec>& random) {
    return readFor([&] {
      // The last warp has the least to read, so it computes the first random numbers while the loads arrive.
      if (const u32 round = Tile::kThreads - 1 - threadInBlock(); round < kEarlyRounds) {
        shared_.earlyBits[round] = random.bits(round);
        if (round == 0) shared_.searchBits = shared_.earlyBits[0].first;
      }
      row.loadSettings();
      const RowSettings<Spec>& settings = row.settings;
      const bool isPlain = !settings.hasMinPOrTopK() && !settings.hasTopP();
      return settings.isGreedy() || isPlain || hasSmallK() ? 1 : Tile::kBlocks;
    });
  }
  /// Whether the row has a distribution to draw from: its settings are valid, it has no NaN, and some logit
  /// is above -inf.
  XL_FN bool isUsable() const { return isUsable_; }

  XL_FN u32 draw(const RandomStream<Spec>& random) {
    if (isCertain()) return certainToken();
    u64 wholeWeight = weighWholeRow();
    Kept kept{row.settings.minPCutoff(row.rowMax()), 0};
    if (const u32 sorted = sortSmallK(kept.cutoff, wholeWeight); sorted > 0) {
      const auto list = weighSorted(sorted);
      const Reached last = lastKept(list, sorted, wholeWeight);
      sortedByDraw_ = Spec::kFiltered ? 0 : sorted;
      if constexpr (Spec::kFiltered) drawnFrom_ = {shared_.best.sorted[last.item], last.total};
      return tokenOf(shared_.best.sorted[list.draw(shared_.searchBits, last.total)]);
    }
    Proposal proposal{0, false};
    if (row.settings.topK() == 0) proposal = propose(random, kept, wholeWeight);
    if (proposal.isAccepted && !Spec::kFiltered) return tokenOf(proposal.entry);
    if (threadInBlock() == 0) shared_.undecided = proposal.entry;
    return tokenOf(search<true>(kept, wholeWeight, Spec::kFiltered && proposal.isAccepted).cutoff);
  }
  /// With `kFiltered`, the tokens that `draw` chose among, in a row that is not certain.
  XL_FN Kept drawnFrom() const { return drawnFrom_; }
  /// Without `kFiltered`, the number of the row's best tokens that `draw` has left in `best()`.
  XL_FN u32 sortedByDraw() const { return sortedByDraw_; }

  XL_FN bool isCertain() const {
    return !isUsable_ || row.settings.isGreedy() || row.rowMax() == highest<f32>();
  }

  /// Finds the exact cutoff, which keeps just the tokens that `draw` can give. Unless the row is certain or
  /// has a top-k, its chunk weights then count the tokens that min-p keeps.
  XL_FN Distribution distribution() {
    if (isCertain()) return {entryOf(0, certainToken()), 1, true};
    u64 wholeWeight = weighWholeRow();
    Kept kept{row.settings.minPCutoff(row.rowMax()), 0};
    if (row.settings.topK() == 0) {
      if (row.settings.hasMinPOrTopK()) candidates.reweigh(row, kept.cutoff);
      kept.weight = row.chunkWeights().total();
    }
    if (const u32 sorted = sortSmallK(kept.cutoff, wholeWeight); sorted > 0) {
      const Reached last = lastKept(weighSorted(sorted), sorted, wholeWeight);
      kept = {shared_.best.sorted[last.item], last.total};
    } else {
      kept = search<false>(kept, wholeWeight, false);
    }
    return {kept.cutoff, row.weights().unit / static_cast<f32>(kept.weight), false};
  }

  /// A token's probability, in a distribution that is not certain. `least` is the token's `leastLogit`.
  XL_FN f32 probabilityOf(const Distribution& distribution, f32 logit, f32 least) const {
    const f32 probability = row.weights().ratioOf(logit) * distribution.bestProbability;
    return logit >= least ? probability : 0;
  }

 private:
  /// The token that the rejection sampling ends with. If it is not accepted, the summaries could not tell.
  struct Proposal {
    Entry entry;
    bool isAccepted;
  };

  XL_FN bool hasSmallK() const { return row.settings.topK() > 0 && row.settings.topK() <= kMostSorted; }

  /// Makes the first read, unless an earlier kernel did. `prepare()` loads the settings, and says how many of
  /// the row's blocks need the summaries. Returns whether this block is one of them.
  template <class Prepare>
  XL_FN bool readFor(Prepare prepare) {
    int readers = 0;
    const auto meanwhile = [&] {
      readers = prepare();
      row.pad();
      if constexpr (kReadsRaw) raw.pad();
      return readers;
    };
    if constexpr (Spec::kSlices == 1) {
      summarise(0, meanwhile);
    } else {
      meanwhile();
    }
    row.awaitSummaries(readers, kReadsRaw && blockInGrid() % Tile::kBlocks == 0 ? 2 : 1);
    if (static_cast<int>(blockInGrid() % Tile::kBlocks) >= readers) return false;
    isUsable_ = row.findRowMax();
    return true;
  }

  /// The first token with the greatest logit. An unusable row still gives a token that its masks permit,
  /// since an engine that ignores the `valid` flag will feed that token to its grammar.
  XL_FN u32 certainToken() const {
    if (row.rowMax() == lowest<f32>()) return row.firstAllowed();
    return row.firstToken([&](f32 x) { return isUsable_ ? x == row.rowMax() : x != lowest<f32>(); });
  }

  /// The weight of the unfiltered row, if top-p is measured on that.
  XL_FN u64 weighWholeRow() const { return row.settings.measuresWholeRow() ? row.chunkWeights().total() : 0; }

  /// `wholeWeight` is that of the unfiltered row, or with a deferred min-p that of the best k tokens.
  XL_FN u64 topPLimit(u64 filteredWeight, u64 wholeWeight) const {
    return row.settings.topPLimit(Spec::kJoint || row.settings.defersMinP() ? wholeWeight : filteredWeight);
  }

  /// The length of the sorted list of a small top-k, or 0 if there is none. With a deferred min-p, the
  /// list is weighed for `wholeWeight` before it is cut at `cutoff`.
  XL_FN u32 sortSmallK(Entry cutoff, u64& wholeWeight) {
    const bool defersMinP = row.settings.defersMinP();
    const u32 sorted =
        hasSmallK() ? shared_.best.sort(row, candidates, defersMinP ? unmaskedCutoff() : cutoff) : 0;
    if (!defersMinP || sorted == 0) return sorted;
    wholeWeight = weighSorted(sorted).total();
    return shared_.best.countPassing(sorted, cutoff);
  }

  XL_FN auto weighSorted(u32 sorted) const {
    return accumulate<kMostSorted>(row.shared.cumulative, [this, sorted](u32 place) {
      return place < sorted ? row.weights().ofLogit(logitOf(shared_.best.sorted[place])) : 0;
    });
  }

  /// The last place of the sorted list that top-p keeps, and the weight of the kept tokens.
  template <class List>
  XL_FN Reached lastKept(const List& list, u32 sorted, u64 wholeWeight) const {
    const u64 limit = topPLimit(list.total(), wholeWeight);
    return limit <= list.total() ? list.reach(limit) : Reached{sorted - 1, list.total()};
  }

  /// Draws from the tokens that pass min-p's cutoff, which `kept` has, and sets their weight. The loop is the
  /// rejection sampling for top-p that the head of this file describes. It always ends, because each rise of
  /// the cutoff leaves fewer tokens, and the best token is always accepted.
  XL_FN Proposal propose(const RandomStream<Spec>& random, Kept& kept, u64 wholeWeight) {
    Entry cutoff = kept.cutoff;
    u64 limit = 0;
    bool cutoffRose = row.settings.hasMinPOrTopK();
    XL_NO_UNROLL
    for (u32 round = 0;; ++round) {
      if (cutoffRose) candidates.reweigh(row, cutoff);
      const RandomBits bits = round < kEarlyRounds ? shared_.earlyBits[round] : random.bits(round);
      const auto chunkWeights = row.chunkWeights();
      const u64 weight = chunkWeights.total();
      if (round == 0) limit = topPLimit(kept.weight = weight, wholeWeight);
      // If the cutoff rose to just above the last round's token, `weight` is that of the better tokens. It is
      // rounded, so it does not decide if it is too near the limit.
      if (round > 0 && cutoffRose && (weight == 0 || weight < limit + row.errorOf(weight))) {
        if (threadInBlock() == 0) shared_.searchBits = bits.first;
        return {cutoff - 1, weight == 0 || weight + row.errorOf(weight) < limit};
      }

      const u32 token = row.drawIn(chunkWeights.draw(bits.first), cutoff, bits.second);
      if (!row.settings.hasTopP()) return {entryOf(0, token), true};
      const f32 logit = row.logits[token];
      const WeightBounds better = row.weightAbove(logit, token);
      if (better.most < limit) return {entryOf(logit, token), true};
      cutoffRose = better.least < limit || round >= kPlainRedraws;
      if (cutoffRose) cutoff = entryOf(logit, token) + 1;
    }
  }

  /// Narrows `kept` by top-k and then by top-p. With `kDraws` it goes on to draw, and the result's cutoff is
  /// the token that is drawn, unless `propose` has already accepted one (`isDrawn`). The searches share one
  /// loop, so that their code is compiled only once.
  template <bool kDraws>
  XL_FN Kept search(Kept kept, u64 wholeWeight, bool isDrawn) {
    enum { kTopK, kTopP, kDraw };
    const u32 k = row.settings.topK();
    const Entry minPCutoff = kept.cutoff;
    bool defersMinP = k > 0 && row.settings.defersMinP();
    if (defersMinP) kept.cutoff = unmaskedCutoff();
    syncBlock();
    CutoffSearch<Spec> cutoffs(row, candidates, shared_.search, !hasSmallK());
    XL_NO_UNROLL
    for (int step = k > 0 ? kTopK : kTopP; step <= (kDraws ? kDraw : kTopP); ++step) {
      u64 limit = k;
      if (step == kTopP) {
        limit = topPLimit(kept.weight, wholeWeight);
        // Without a top-k, the weight is a rounded one.
        if (limit > kept.weight + (k > 0 ? 0 : row.errorOf(kept.weight))) continue;
      } else if (kDraws && step == kDraw) {
        if constexpr (Spec::kFiltered) drawnFrom_ = kept;
        if (isDrawn || shared_.undecided >= kept.cutoff) return {shared_.undecided, 0};
        limit = uniformBelow(kept.weight, shared_.searchBits) + 1;
      }
      kept = cutoffs.find(kept, {limit, step != kTopK});
      if (defersMinP) {
        // These are the best k tokens. If min-p drops some of them, top-k runs again on the rest.
        defersMinP = false;
        wholeWeight = kept.weight;
        if (kept.cutoff >= minPCutoff) continue;
        kept = {minPCutoff, 0};
        cutoffs.restart();
        --step;
      }
    }
    return kept;
  }

  bool isUsable_ = false;
  Kept drawnFrom_{};
  u32 sortedByDraw_ = 0;
};

}  // namespace xl::sampling
