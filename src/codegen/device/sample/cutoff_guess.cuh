// Guesses a narrow range of Entries in which a row's tokens reach a goal. A guess decides only how long the
// search takes (cutoff_search.cuh), and never what it finds.
//
// The chunks' maxima come first, since they are at hand. They are distinct tokens, so if the maxima above
// some Entry reach the goal by themselves, the answer is no lower. That settles a top-k of a few hundred, and
// the top-p of a peaked row.
//
// Otherwise the guess comes from a sample. With 4096 of 151936 tokens in the sample, the 2000th best token
// should rank about 54th in it, with a standard deviation of 7. The range then ends at the sample's 82nd
// token, and holds about 3000 of the row's tokens. A weight is measured from the worst token up, because a
// sample says little about the few best tokens, which may have most of the weight.
#pragma once

#include "token_list.cuh"

namespace xl::sampling {

/// The tokens that pass a cutoff.
struct Kept {
  Entry cutoff;
  u64 weight;
};

/// A range that probably holds the answer.
struct Guess {
  Range<Entry> range;
  /// Whether a guess from the maxima is no use, so that a sample should make another.
  bool needsSample;
};

/// Each thread has its own copy of this object. All of the block's threads make each call together.
template <class Spec>
class CutoffGuess {
  using Block = typename Spec::BlockTile;
  using Bins = TokenHistogram<Spec>;

 public:
  using Shared = ReduceScratch<Block, Greatest<Entry, 1>>;

  /// Guesses from `items`, in a row of `length` tokens of which the lists can hold `room`. `deviations` is
  /// the margin to leave round a sample's estimate.
  XL_OUT_OF_LINE static Guess from(TokenList<Spec>& list, Shared& shared, Items items, Weights weights,
                                   Goal goal, Kept kept, u32 length, u32 room, f32 deviations) {
    const bool isSample = items.maxima == nullptr;
    const f32 share = lesser(static_cast<f32>(items.count) * reciprocal(static_cast<f32>(length)), 1.0F);
    CutoffGuess guess{list, items, weights, goal, kept, deviations, isSample, share};
    const Entry best = weights.bestEntry();
    Range<Entry> range{greater(kept.cutoff, goal.isByWeight ? weights.weightlessCutoff() : 0), best};
    const Entry low = guess.lowEnd(shared, range.low);
    const bool isReached = guess.narrow({lesser(low, best), best}, range);
    // A list that has all the better tokens also answers the questions that follow a top-k.
    if (!isSample || (!goal.isByWeight && static_cast<f32>(guess.last_) < share * static_cast<f32>(room)))
      range.high = best;
    return {range, !isSample && !isReached};
  }

 private:
  XL_FN CutoffGuess(TokenList<Spec>& list, Items items, Weights weights, Goal goal, Kept kept, f32 deviations,
                    bool isSample, f32 share)
      : list_(list),
        bins_(list.histogram),
        items_(items),
        weights_(weights),
        goal_(goal),
        kept_(kept),
        deviations_(deviations),
        isSample_(isSample),
        share_(share) {}

  /// Where the first histogram should end. If the goal lies among the best few items, that is at the least of
  /// the threads' best items, and otherwise at the least item.
  XL_FN Entry lowEnd(Shared& shared, Entry least) const {
    const bool isNearTop =
        !isSample_ || (!goal_.isByWeight && static_cast<f32>(goal_.limit) * share_ < Block::kThreads / 2);
    auto seen = Range<Entry>::none();
    list_.entriesOf(items_)([&](const Entry(&entries)[2]) { seen.cover(entries, {least, ~Entry{0}}); });
    Greatest<Entry, 1> low[1] = {{{seen.high == 0 ? 0 : ~(isNearTop ? seen.high : seen.low)}}};
    allReduce<Block>(low, shared, Greatest<Entry, 1>::combiner());
    if (Block::kWarpSteps == 0) syncBlock();
    return ~low[0].values[0];
  }

  /// Narrows `range` by histograms, round by round, and moves the ends of `guess` with it. Returns whether
  /// the items in `range` reach the goal.
  XL_FN bool narrow(Range<Entry> range, Range<Entry>& guess) {
    u64 total = 0;
    XL_NO_UNROLL
    for (bool isFirst = true;; isFirst = false) {
      const typename Bins::Scale scale(range);
      list_.count(items_, range, weights_, goal_.isByWeight, 0, false);
      if (isFirst) total = bins_.through(Bins::kBins);
      first_ = last_ = goal_.limit;
      if (isSample_) setMargins(scale, total);
      const u32 firstBin = bins_.firstReaching(first_),
                lastBin = isSample_ ? bins_.firstReaching(last_) : firstBin;
      const Entry width = range.high - range.low;
      if (firstBin > 0 && firstBin < Bins::kBins) guess.high = range.high = scale.rangeOf(firstBin).high;
      if (lastBin == 0 || lastBin == Bins::kBins) return !isFirst;
      guess.low = range.low = scale.rangeOf(lastBin).low;

      // Another round pays only if the bins at the ends hold many more items than the margins ask for.
      const u64 excess =
          bins_.through(lastBin) - (firstBin > 0 ? bins_.through(firstBin - 1) : 0) - (last_ - first_);
      const u64 slack = !goal_.isByWeight ? (isSample_ ? (last_ - first_) / 8 : last_ / 4) + 8
                        : isSample_       ? (scale.isByLogit() ? (last_ - first_) / 3 : 0)
                                          : 32 * weights_.ofLogit(logitOf(range.low));
      if (excess <= slack || range.high - range.low >= width / 16) return true;
    }
  }

  /// Sets the totals between which the sample's tokens probably pass the row's answer. They add up to
  /// `total`.
  XL_FN void setMargins(const typename Bins::Scale& scale, u64 total) {
    const auto toAmount = [](f32 x) { return static_cast<u64>(x); };
    const auto marginFor = [&](f32 amount, f32 each) {
      const f32 variance = amount * each * (1 - share_);
      return deviations_ * (variance * reciprocalRoot(variance + 1) + each);
    };
    if (!goal_.isByWeight) {
      const f32 rank = static_cast<f32>(goal_.limit) * share_;
      const f32 margin =
          marginFor(rank * greater(1 - rank * reciprocal(static_cast<f32>(items_.count)), 0.0F), 1);
      first_ = toAmount(greater(rank - margin, 0.0F));
      last_ = toAmount(rank + margin);
      return;
    }
    const u64 rowTail = kept_.weight - lesser(goal_.limit, kept_.weight);
    const f32 tail = lesser(static_cast<f32>(rowTail) * share_, static_cast<f32>(total));
    const auto above = [&](f32 weight) { return total - lesser(toAmount(lesser(weight, 0x1p63F)), total); };
    const u32 bin = bins_.firstReaching(greater<u64>(above(tail), 1));
    const Entry near = bin > 0 && bin < Bins::kBins ? scale.rangeOf(bin).high : weights_.bestEntry();
    const f32 margin = marginFor(tail, weights_.ratioOf(logitOf(near)) * weights_.unit + 1);
    first_ = above(tail + margin);
    // This is about `tail - margin` for a small margin, and stays above 0 for a large one.
    last_ = greater<u64>(above(tail * (tail * reciprocal(tail + margin))), 1);
  }

  TokenList<Spec>& list_;
  const Bins& bins_;
  const Items items_;
  const Weights weights_;
  const Goal goal_;
  const Kept kept_;
  const f32 deviations_;
  const bool isSample_;
  /// The share of the row's tokens that a sample has.
  const f32 share_;
  /// The running totals of the items at which the guess starts and ends.
  u64 first_ = 0;
  u64 last_ = 0;
};

}  // namespace xl::sampling
