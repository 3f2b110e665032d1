// One row's settings, the cutoffs and limits that follow from them, and the row's random numbers.
#pragma once

#include "../platform/philox.cuh"
#include "../select/order.cuh"
#include "../tile/tile_view.cuh"
#include "../tile/vector.cuh"
#include "requests.cuh"

namespace xl::sampling {

/// A token as one integer, with its logit above its inverted index, so that the better token has the greater
/// Entry (select/order.cuh). A cutoff is an Entry too, and a token passes if its Entry is at least the
/// cutoff.
using Entry = u64;
using Ranking = Order<f32, Entry, true>;

XL_FN Entry entryOf(f32 logit, u32 token) { return Ranking::entryOf(Ranking::keyOf(logit), token); }
XL_FN u32 tokenOf(Entry entry) { return static_cast<u32>(Ranking::colOf(entry)); }
XL_FN f32 logitOf(Entry entry) { return Ranking::valueOf(entry); }
/// The cutoff that only logits greater than `logit` pass.
XL_FN Entry cutoffAbove(f32 logit) { return entryOf(logit, 0) + 1; }
/// The cutoff that only masked tokens fail.
XL_FN Entry unmaskedCutoff() { return cutoffAbove(lowest<f32>()); }

/// The least logit with which `token` passes `cutoff`. Adding the token to the cutoff's inverted index
/// carries into the logit just if the token comes later, and so loses a tie.
XL_FN f32 leastLogit(Entry cutoff, u32 token) { return logitOf(cutoff + token); }

/// A setting that the launch gives as a number or as an array, so that one kernel serves both. With an array,
/// the number's word holds its stride (launch_words.h).
template <class T, class Real>
XL_FN T settingOf(const void* array, Number<Real> word, i64 request) {
  const T number = kFloat<T>
                       ? static_cast<T>(word.value)
                       : static_cast<T>(lesser<i64>(greater<i64>(word.whole, lowest<T>()), highest<T>()));
  const u64 address = bitCast<u64>(array) + request * static_cast<u64>(word.whole) * sizeof(T);
  return Vector<T, 1>::load(array != nullptr, bitCast<const T*>(address), number)[0];
}

/// Keeps the settings as they were loaded, and derives the rest on demand, so that the kernel waits for these
/// loads as late as it can.
template <class Spec>
class RowSettings {
 public:
  RowSettings() = default;
  XL_FN RowSettings(const Arguments& arguments, TableRow row, u32 length)
      : temperature_(Spec::temperature(arguments, row.index)),
        topK_(Spec::topK(arguments, row.index)),
        topP_(Spec::topP(arguments, row.index)),
        minP_(Spec::minP(arguments, row.index)),
        repetition_(Spec::repetitionPenalty(arguments, row.index)),
        length_(length) {
    if (!row.exists) temperature_ = notANumber<f32>();
  }

  XL_FN bool isValid() const {
    return temperature_ >= 0 && topP_ == topP_ && minP_ == minP_ && repetition_ > 0;
  }
  XL_FN bool isGreedy() const { return temperature_ == 0 || topK_ == 1 || topP_ <= 0; }
  /// log2(e) / temperature. A difference of logits times this is the log2 of the ratio of their
  /// probabilities.
  XL_FN f32 scale() const {
    constexpr f32 kLog2E = 1.44269504088896340736F, kLeastNormal = 0x1p-126F, kGreatest = 0x1.fffffep127F;
    return lesser(greater(kLog2E * reciprocal(temperature_), kLeastNormal), kGreatest);
  }
  /// Returns 0 if top-k is off, or would keep the whole row.
  XL_FN u32 topK() const { return topK_ > 0 && topK_ < length_ ? static_cast<u32>(topK_) : 0; }
  XL_FN bool hasTopP() const { return topP_ < 1; }
  XL_FN bool hasMinPOrTopK() const { return topK() > 0 || minP_ > 0; }
  /// Whether min-p comes last and that matters, so that top-p must also weigh the tokens that min-p drops.
  XL_FN bool defersMinP() const { return Spec::kMinPLast && minP_ > 0 && hasTopP(); }
  /// Whether top-p is measured on the unfiltered row, although min-p or top-k may drop some of it.
  XL_FN bool measuresWholeRow() const { return Spec::kJoint ? hasTopP() : defersMinP() && topK() == 0; }
  /// Whether the first read must compute the chunks' sums.
  XL_FN bool needsUnfilteredSums() const {
    constexpr bool kMayMeasureWholeRow = Spec::kJoint || Spec::kMinPLast;
    return !isGreedy() && (!hasMinPOrTopK() || (kMayMeasureWholeRow && measuresWholeRow()));
  }

  /// Min-p's cutoff. Masked tokens fail it even if min-p is off.
  XL_FN Entry minPCutoff(f32 rowMax) const {
    const Entry unmasked = unmaskedCutoff();
    if (!(minP_ > 0)) return unmasked;
    // The distance is widened a little, so that rounding cannot drop a token that has exactly the least
    // probability.
    const f32 distance = log2(lesser(minP_, 1.0F)) / scale() * (1 + 0x1p-21F);
    const f32 least = rowMax + distance;
    return greater(least - rowMax < distance ? cutoffAbove(least) : entryOf(least, ~u32{0}), unmasked);
  }

  /// Top-p keeps a token if the better tokens weigh less than this limit, where all tokens weigh `weight`.
  /// The last factor undoes the rounding of p to f32: 0.1 rounds up, and would otherwise keep two of ten
  /// equal tokens.
  XL_FN u64 topPLimit(u64 weight) const {
    if (!hasTopP()) return ~u64{0};
    return static_cast<u64>(static_cast<f64>(weight) * topP_ * (1 - 0x1p-24)) + 1;
  }

 private:
  f32 temperature_;
  i64 topK_;
  f32 topP_;
  f32 minP_;
  f32 repetition_;
  u32 length_;
};

/// The random numbers of `row`, which belongs to the batch's `request`-th request. `ahead` is added to the
/// position, for the steps of speculative decoding. Requests that share one seed get different streams.
template <class Spec>
class RandomStream {
 public:
  XL_FN RandomStream(const Arguments& arguments, i64 row, i64 request, u64 ahead = 0)
      : arguments_(arguments), row_(row), request_(static_cast<u32>(request)), ahead_(ahead) {}

  /// Each round of drawing gets 128 new bits. The seed is loaded only here, since usually just one thread
  /// needs it, and the others should not wait for it.
  XL_FN RandomBits bits(u32 round) const {
    const i64 row = tableRowOf<Spec>(arguments_, row_).index;
    return philox(static_cast<u64>(Spec::seed(arguments_, row)),
                  static_cast<u64>(Spec::position(arguments_, row)) + ahead_,
                  u64{round} << 32 | request_ % Spec::streams(arguments_));
  }

 private:
  const Arguments& arguments_;
  i64 row_;
  u32 request_;
  u64 ahead_;
};

}  // namespace xl::sampling
