// Samples of a row, from which the sieve and grid strategies estimate its k-th Entry.
#pragma once

#include "top_k_io.cuh"

namespace xl {

/// A stratified sample of up to `most` of a row's Entries. The row is cut into equal parts, and each part
/// gives one sample, at an offset that follows the golden ratio so that periodic data does not line up with
/// it. The samples' ranks then vary no more than those of a random sample, even in sorted data.
template <class Spec>
class Samples {
  using Entry = typename Spec::Entry;

 public:
  XL_FN Samples(const Arguments& arguments, i64 row, u32 most)
      : arguments_(arguments),
        row_(row),
        length_(static_cast<u32>(lengthOf<Spec>(arguments, row))),
        count_(lesser(most, length_)),
        step_((u64{length_} << 32) / greater(count_, 1U)) {}

  XL_FN u32 count() const { return count_; }

  /// Loads sample `i`, or returns 0 if `i` is `count()` or more.
  XL_FN Entry operator[](u32 i) const {
    const auto col = static_cast<u32>((i * step_ >> 32) + (u64{i * 0x9e3779b9U} * (step_ >> 32) >> 32));
    return TopKIo<Spec>::entryAt(arguments_, row_, col, i < count_);
  }

  /// Returns the rank that the row's k-th Entry is expected to have among the samples, plus `deviations`
  /// standard deviations of the binomial distribution.
  XL_FN f32 rankOf(u32 k, f32 deviations) const {
    const f32 share = static_cast<f32>(lesser(k, length_)) / static_cast<f32>(greater(length_, 1U));
    const f32 mean = share * static_cast<f32>(count_);
    return mean + deviations * (sqrt(mean * greater(1 - share, 0.0F)) + 0.5F);
  }

 private:
  const Arguments& arguments_;
  const i64 row_;
  const u32 length_;
  const u32 count_;
  /// The distance between samples, in fixed point with 32 fractional bits.
  const u64 step_;
};

}  // namespace xl
