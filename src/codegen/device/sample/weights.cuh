// A token's weight: its probability divided by the best token's, as an integer on a scale where the best
// token has 2^40. Integers add up to the same sum in any order.
#pragma once

#include "row_settings.cuh"

namespace xl::sampling {

/// Adds up to 2047 weights exactly. Converting a float to a 64-bit integer is slow, so a weight is made in
/// two halves of 20 bits instead: adding 1.5 * 2^23 to a float rounds it to an integer, which is left in the
/// low bits.
class WeightSum {
 public:
  XL_FN explicit WeightSum(f32 unit) : highUnit_(unit / kHalf) {}

  /// Adds `ratio` times the unit, rounded to the nearest integer. The ratio is from 0 to 1.
  XL_FN void add(f32 ratio) {
    const f32 high = fma(ratio, highUnit_, kRounder);
    const f32 low = fma(fma(ratio, highUnit_, kRounder - high), kHalf, kRounder);
    high_ += bitCast<u32>(high) - bitCast<u32>(kRounder);
    low_ += bitCast<i32>(low) - bitCast<i32>(kRounder);
  }
  XL_FN u64 total() const { return u64{high_} * static_cast<u32>(kHalf) + low_; }

 private:
  static constexpr f32 kHalf = 0x1p20F, kRounder = 0x1.8p23F;
  f32 highUnit_;
  u32 high_ = 0;
  i32 low_ = 0;
};

/// Turns one row's logits into weights.
struct Weights {
  f32 rowMax;
  /// See `RowSettings::scale`.
  f32 scale;
  /// The weight of the best token.
  f32 unit;

  /// The unit is 2^40, or less if the sum of a very long row could overflow 64 bits.
  XL_FN static f32 unitFor(u32 length) {
    return bitCast<f32>((127 + 63 - greater(bitWidth(length), 23)) << 23);
  }

  /// The probability of a token with logit `x`, divided by the best token's.
  XL_FN f32 ratioOf(f32 x) const { return powerOf2((x - rowMax) * scale); }
  XL_FN u64 ofLogit(f32 x) const { return ofRatio(ratioOf(x)); }
  XL_FN u64 ofRatio(f32 ratio) const {
    WeightSum sum(unit);
    sum.add(ratio);
    return sum.total();
  }
  /// The weight of a sum of ratios, which may be above 1, rounded down.
  XL_FN u64 ofSum(f32 ratios) const { return static_cast<u64>(ratios * unit); }

  /// No token's Entry is greater than this.
  XL_FN Entry bestEntry() const { return entryOf(rowMax, 0); }
  /// A cutoff that only tokens with a weight of 0 fail.
  XL_FN Entry weightlessCutoff() const { return entryOf(rowMax - 43 * reciprocal(scale), ~u32{0}); }
};

}  // namespace xl::sampling
