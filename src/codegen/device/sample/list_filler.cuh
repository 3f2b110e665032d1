// The two reads that fill a TokenList: a sample of the row, and all the tokens in a range of Entries.
//
// The second visits only the candidate chunks. It also sums the number and the weight of the tokens above the
// range, in registers. Tokens that do not fit the list are not lost: they spill straight into the histogram,
// which then still shows where to look next.
#pragma once

#include "candidate_chunks.cuh"
#include "token_list.cuh"

namespace xl::sampling {

/// All of the block's threads make each call together.
template <class Spec>
class ListFiller {
  using Row = RowSummary<Spec>;
  using Block = typename Spec::BlockTile;
  using Chunks = typename Spec::RereadTile;

 public:
  XL_FN ListFiller(const Row& row, TokenList<Spec>& list) : row_(row), list_(list) {}

  /// Lists evenly spaced runs of 16 tokens.
  XL_FN Items sample() const {
    constexpr u32 kRun = 16, kRuns = lesser<u32>(Block::kThreads, Spec::kListed / kRun);
    constexpr int kBatch = Logits<Spec>::kHasPenalties || Spec::kListed % (8 * Block::kThreads) != 0 ? 2 : 8;
    const u32 span = greater(row_.logits.length, kRuns * kRun);
    syncBlock();
    XL_NO_UNROLL
    for (u32 first = threadInBlock(); first < kRuns * kRun; first += kBatch * Block::kThreads) {
      u64 tokens[kBatch];
      XL_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const u32 run = first / kRun + i * (Block::kThreads / kRun);
        const u32 token = static_cast<u32>(u64{run} * span / kRuns) + first % kRun;
        tokens[i] = list_.listed(row_.logits[token], token);
      }
      XL_UNROLL
      for (int i = 0; i < kBatch; ++i) list_.tokens[first + i * Block::kThreads] = tokens[i];
    }
    syncBlock();
    return {lesser(row_.logits.length, kRuns * kRun)};
  }

  /// Lists the tokens in `range`. Tokens that tie with an end of the range and lie in its chunk are listed
  /// too, since that saves comparing any token's index.
  XL_FN Above read(CandidateChunks<Spec>& candidates, Range<Entry> range, bool isByWeight,
                   bool isShared) const {
    const bool isOpen = range.high == row_.weights().bestEntry();
    Above above{};
    syncBlock();
    if (threadInBlock() == 0) list_.found = 0;
    candidates.read(row_, range.low, isShared, [&](u32 chunk, const Values<Chunks>& values) {
      u32 inRange = slotsReaching(values, leastLogit(range.low, chunk * Row::kChunk));
      if (!isOpen)
        inRange &= ~addAbove(above, values, leastLogit(range.high + 1, (chunk + 1) * Row::kChunk - 1));
      if (append(chunk, values, inRange)) inRange = 0;
      // The whole warp stays in this loop until every lane is done. Lanes that left it separately could stay
      // diverged, because CUDA 13.0 does not always reconverge them after atomics.
      XL_NO_UNROLL
      for (; inAnyLane<Block>(inRange != 0); inRange &= inRange - 1) {
        if (inRange == 0) continue;
        const u32 token = row_.logits.template tokenAt<Chunks>(chunk, bitWidth(inRange & -inRange) - 1);
        const f32 logit = row_.logits[token];
        if (const Entry entry = entryOf(logit, token); entry >= range.low) {
          list_.histogram.add(
              entry > range.high ? 0 : typename TokenHistogram<Spec>::Scale(range).binOf(entry),
              isByWeight ? row_.weights().ofLogit(logit) : 1);
        }
      }
    });
    syncBlock();
    return above;
  }

 private:
  /// A bit for each slot whose logit is at least `least`. A comparison would take more of the integer pipe,
  /// which bounds this read, than shifting in the sign of a difference does. A zero must be -0 for that.
  XL_FN static u32 slotsReaching(const Values<Chunks>& values, f32 least) {
    least = least == 0 ? -0.0F : least;
    u32 below = ~0U;
    XL_UNROLL
    for (int s = Chunks::kColSlots - 1; s >= 0; --s)
      below = below << 1 | bitCast<u32>(values.of[s] - least) >> 31;
    return ~below;
  }

  /// Like `slotsReaching`, and adds those tokens to `above`.
  XL_FN u32 addAbove(Above& above, const Values<Chunks>& values, f32 least) const {
    const u32 slots = slotsReaching(values, least);
    WeightSum sum(row_.weights().unit);
    XL_UNROLL
    for (const f32 x : values.of) {
      const f32 ratio = row_.weights().ratioOf(x);
      sum.add(x >= least ? ratio : 0);
    }
    above = {above.count + countOnes(slots), above.weight + sum.total()};
    return slots;
  }

  /// Appends the tokens of these slots, unless they do not all fit. Returns whether it did.
  XL_FN bool append(u32 chunk, const Values<Chunks>& values, u32 slots) const {
    const u32 count = countOnes(slots);
    const u32 place = count > 0 ? addTo(list_.found, count) : 0;
    const bool fits = place + count <= Spec::kListed;
    // The places go out in order, so only the first thread that does not fit starts within the list.
    if (!fits && place <= Spec::kListed) list_.fitted = place;
    Appender<u64> appender(list_.tokens + (fits ? place : 0));
    slots = fits ? slots : 0;
    // The compiler would otherwise keep each rotated slot's column in a register for the whole search.
    u32 shift = row_.logits.shift;
    if (Spec::kPeelsHead) makeOpaque(shift, values.of[0]);
    const RowPlace<Spec> rotated{row_.logits.arguments, row_.logits.row, row_.logits.inLogits, shift};
    XL_UNROLL
    for (int s = 0; s < Chunks::kColSlots; ++s)
      appender.appendIf(slots & 1U << s,
                        list_.listed(values.of[s], rotated.template tokenAt<Chunks>(chunk, s)));
    return fits;
  }

  const Row& row_;
  TokenList<Spec>& list_;
};

}  // namespace xl::sampling
