// What one row asks of the sampler.
#pragma once

#include "../select/order.cuh"
#include "../tile/tile_view.cuh"
#include "philox.cuh"

namespace xl::sampling {

/// Tokens rank as in top-k. Each filter keeps the best so many, and so comes down to a floor: the least Entry
/// that it keeps.
using Entry = u64;
using Ranking = Order<f32, Entry, true>;

XL_FN Entry entryOf(f32 logit, u32 token) { return Ranking::entryOf(Ranking::keyOf(logit), token); }
XL_FN u32 tokenOf(Entry entry) { return static_cast<u32>(Ranking::colOf(entry)); }
XL_FN f32 logitOf(Entry entry) { return Ranking::valueOf(entry); }
/// The floor that keeps only greater logits.
XL_FN Entry floorAbove(f32 logit) { return entryOf(logit, 0) + 1; }

/// A floor as it is quickest to compare with.
struct Floor {
  f32 logit;
  u32 lastTie;

  XL_FN Floor(f32 least, u32 token) : logit(least), lastTie(token) {}
  XL_FN explicit Floor(Entry entry) : logit(logitOf(entry)), lastTie(tokenOf(entry)) {}
  XL_FN bool keeps(f32 x, u32 token) const { return x > logit || (x == logit && token <= lastTie); }
};

/// It holds the settings as they were loaded, so that nothing waits for them before it must.
template <class Spec>
class Request {
 public:
  XL_FN Request(const Arguments& arguments, i64 row, u32 length)
      : temperature_(Spec::temperature(arguments, row)),
        topK_(Spec::topK(arguments, row)),
        topP_(Spec::topP(arguments, row)),
        minP_(Spec::minP(arguments, row)),
        repetition_(Spec::repetitionPenalty(arguments, row)),
        length_(length) {}

  XL_FN bool isValid() const {
    return temperature_ >= 0 && topP_ == topP_ && minP_ == minP_ && repetition_ > 0;
  }
  XL_FN bool isGreedy() const { return temperature_ == 0 || topK_ == 1 || topP_ <= 0; }
  /// Times a difference of logits, the log2 of their ratio of probabilities.
  XL_FN f32 scale() const {
    constexpr f32 kLog2E = 1.44269504088896340736F, kLeastNormal = 0x1p-126F, kGreatest = 0x1.fffffep127F;
    return lesser(greater(kLog2E * reciprocal(temperature_), kLeastNormal), kGreatest);
  }
  /// 0 is off.
  XL_FN u32 topK() const { return topK_ > 0 && topK_ < length_ ? static_cast<u32>(topK_) : 0; }
  XL_FN bool hasTopP() const { return topP_ < 1; }
  /// Whether min-p or top-k may drop tokens before top-p is measured.
  XL_FN bool narrows() const { return topK() > 0 || minP_ > 0; }
  XL_FN bool needsWholeMass() const { return !isGreedy() && (!narrows() || (Spec::kJoint && hasTopP())); }

  /// It also drops masked tokens.
  XL_FN Entry minPFloor(f32 greatest) const {
    const Entry unmasked = floorAbove(lowest<f32>());
    if (!(minP_ > 0)) return unmasked;
    // A little further, so that rounding keeps a token with just the least probability.
    const f32 reach = log2(lesser(minP_, 1.0F)) / scale() * (1 + 0x1p-21F);
    const f32 least = greatest + reach;
    return greater(least - greatest < reach ? floorAbove(least) : entryOf(least, ~u32{0}), unmasked);
  }

  /// Top-p keeps a token if the better ones weigh less than this. A p of 0.1 has been rounded up to an f32,
  /// and would keep two of ten equal tokens but for the last factor.
  XL_FN u64 nucleusOf(u64 mass) const {
    if (!hasTopP()) return ~u64{0};
    return static_cast<u64>(static_cast<f64>(mass) * topP_ * (1 - 0x1p-24)) + 1;
  }

 private:
  f32 temperature_;
  i64 topK_;
  f32 topP_;
  f32 minP_;
  f32 repetition_;
  u32 length_;
};

/// A row's random numbers.
struct Dice {
  u64 seed;
  u64 position;
  u32 stream;

  XL_FN RandomBits roll(u32 round) const { return philox(seed, position, u64{round} << 32 | stream); }
};

/// For the token `ahead` of the position of the `request`-th request, which `row` serves. Requests that share
/// a seed get different streams of its numbers.
template <class Spec>
XL_FN Dice diceOf(const Arguments& arguments, i64 row, i64 request, u64 ahead = 0) {
  return {static_cast<u64>(Spec::seed(arguments, row)),
          static_cast<u64>(Spec::position(arguments, row)) + ahead,
          Spec::streamOf(arguments, static_cast<u32>(request))};
}

}  // namespace xl::sampling
