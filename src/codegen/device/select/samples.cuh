// Samples of a row, from which to guess at its k-th Entry.
#pragma once

#include "winners.cuh"

namespace xl {

/// Up to `most` of a row's Entries. Each is from its own equal part of the row, at a place that no period in
/// the data shares. So their ranks are no more spread than those of random ones, whatever the data.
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

  /// 0 from `count()` on.
  XL_FN Entry operator[](u32 i) const {
    const auto col = static_cast<u32>((i * step_ >> 32) + (u64{i * 0x9e3779b9U} * (step_ >> 32) >> 32));
    return Winners<Spec>::entryAt(arguments_, row_, col, i < count_);
  }

  /// The rank among them of the row's k-th Entry, if it is `deviations` from its mean.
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
  const u64 step_;  // With 32 bits after the point.
};

}  // namespace xl
