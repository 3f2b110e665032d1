// Finds the token at which a row's best tokens reach a goal: the k-th token, the last one that top-p keeps,
// or the one that covers a random point of the kept weight. The answer is exact, and it usually takes one
// read of the candidate chunks. For the 2000th of 151936 tokens:
//
// 1. The maxima or a sample suggest a range that holds the answer (cutoff_guess.cuh).
// 2. One read lists the 3000 or so tokens in that range (list_filler.cuh).
// 3. A histogram of the list (token_histogram.cuh) shows which bin has the answer. If 1960 tokens lie above
//    that bin, the answer is the bin's 40th token.
// 4. The bin's tokens are sorted, and the 40th is taken.
//
// A list of up to 256 tokens skips step 3, and a bin with more than 256 repeats it. If the guess was wrong,
// or the list spilled, the histogram still narrows the range, and the search reads again. A later goal, such
// as the top-p of those 2000 tokens, starts at step 3 or at the sorted tokens, since the list still holds
// them.
#pragma once

#include "cutoff_guess.cuh"
#include "list_filler.cuh"

namespace xl::sampling {

/// Each thread has its own copy of this object. All of the block's threads make each call together.
template <class Spec>
class CutoffSearch {
  using Row = RowSummary<Spec>;
  using Bins = TokenHistogram<Spec>;
  static constexpr int kBlocks = Spec::Tile::kBlocks;

 public:
  struct Shared {
    TokenList<Spec> list;
    typename CutoffGuess<Spec>::Shared guess;
  };

  /// With `mayShare`, all of the cluster's blocks make every call, and they share a long read.
  XL_FN CutoffSearch(const Row& row, CandidateChunks<Spec>& candidates, Shared& shared, bool mayShare)
      : row_(row), candidates_(candidates), shared_(shared), mayShare_(kBlocks > 1 && mayShare) {
    shared.list.histogram.clear();
  }

  /// Returns the best of the `kept` tokens, down to the one that reaches the goal, or all if they fall short.
  /// `kept.weight` may be rough. A later call must start from this call's result, and its goal must be a
  /// weight that the result reaches.
  XL_FN Kept find(Kept kept, Goal goal) {
    TokenList<Spec>& list = shared_.list;
    Range<Entry> range{kept.cutoff, row_.weights().bestEntry()};
    u32 countAbove = 0;
    XL_NO_UNROLL
    for (int guesses = 0;;) {
      if (step_ == Step::guess) range = guess(kept, goal, guesses++);
      if (step_ <= Step::read) read(range, goal);
      if (step_ == Step::count) {
        list.count(list.held(), range, row_.weights(), goal.isByWeight,
                   goal.isByWeight ? above_.weight : above_.count, isShared_);
        const u32 bin = list.histogram.firstReaching(goal.limit);
        if (bin == 0 || (bin == Bins::kBins && range.low > kept.cutoff)) {
          step_ = Step::guess;
          continue;
        }
        range =
            bin < Bins::kBins ? typename Bins::Scale(range).rangeOf(bin) : Range<Entry>{range.low, range.low};
        const Gathered gathered = list.gather(range, row_.weights(), above_, isShared_);
        if (gathered.spilled != 0) {
          step_ = Step::read;
          continue;
        }
        if (gathered.count > kMostSorted) {
          range = {~gathered.ends.values[0], gathered.ends.values[1]};
          continue;
        }
        countAbove = gathered.above.count;
        list.sort(gathered.count, row_.weights(), gathered.above.weight);
      } else if (step_ == Step::sortAll) {
        countAbove = 0;
        list.sortAll(row_.weights());
      }

      const u32 place = goal.isByWeight ? list.histogram.firstReaching(goal.limit)
                                        : static_cast<u32>(goal.limit) - countAbove;
      if (place > list.sortedCount && range.low > kept.cutoff) {
        step_ = Step::guess;
        continue;
      }
      step_ = step_ >= Step::sortAll ? Step::answer : isOpen_ ? Step::count : Step::guess;
      const u32 last = lesser(place, list.sortedCount);
      return {last > 0 ? list.sorted[last - 1] : kept.cutoff, list.histogram.through(last)};
    }
  }

  /// Forgets the listed tokens, so that the next `find` may start from any tokens and have any goal.
  XL_FN void restart() { step_ = Step::guess; }

 private:
  /// What a search does next. `count` stands for steps 3 and 4, and `sortAll` for step 4 on a short list.
  enum class Step : u8 { guess, read, count, sortAll, answer };

  /// A margin of 3.3 deviations misses about one row in 5000. The next guess has four times that margin, and
  /// after a second miss the range has all the kept tokens.
  XL_FN Range<Entry> guess(Kept kept, Goal goal, int misses) const {
    if (misses >= 2 || row_.logits.length <= kMostSorted) return {kept.cutoff, row_.weights().bestEntry()};
    Guess guess{{}, !goal.isByWeight && goal.limit > row_.chunks};
    XL_NO_UNROLL
    do {
      const Items items = guess.needsSample ? ListFiller<Spec>(row_, shared_.list).sample()
                                            : Items{row_.chunks, row_.summaries};
      guess = CutoffGuess<Spec>::from(shared_.list, shared_.guess, items, row_.weights(), goal, kept,
                                      row_.logits.length, Spec::kListed * 3 / 4 * (mayShare_ ? kBlocks : 1),
                                      misses == 0 ? 3.3F : 4 * 3.3F);
    } while (guess.needsSample);
    return guess.range;
  }

  XL_FN void read(Range<Entry> range, Goal goal) {
    isShared_ = mayShare_ && candidates_.areMany(row_, range.low);
    isOpen_ = range.high == row_.weights().bestEntry();
    above_ = ListFiller<Spec>(row_, shared_.list).read(candidates_, range, goal.isByWeight, isShared_);
    step_ = isOpen_ && !isShared_ && shared_.list.found <= kMostSorted ? Step::sortAll : Step::count;
  }

  const Row& row_;
  CandidateChunks<Spec>& candidates_;
  Shared& shared_;
  const bool mayShare_;
  Step step_ = Step::guess;
  /// Whether the cluster's blocks shared the last read, whether its range had the best token, and what it
  /// found above that range.
  bool isShared_ = false;
  bool isOpen_ = false;
  Above above_{};
};

}  // namespace xl::sampling
