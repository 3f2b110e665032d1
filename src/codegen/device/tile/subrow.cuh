// Down a narrow or odd inner dim, columns start anywhere. But `kFolds` of them together are a whole number of
// aligned vectors, so a tile sees each row as that many strands: every `kFolds`-th of its elements.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

/// A slab is the `kInner` rows that are interleaved in memory. Its strands count as they lie there.
template <class Spec>
class Subrow {
  static constexpr u32 kInSlab = Spec::kFolds * Spec::kInner;

 public:
  /// A vector lies in one slab, so its strands share the wide division.
  XL_FN Subrow(u64 firstOfVector, int offset)
      : slab_(firstOfVector / kInSlab), within_(static_cast<u32>(firstOfVector % kInSlab) + offset) {}

  XL_FN i64 row() const { return static_cast<i64>(slab_ * Spec::kInner + within_ % Spec::kInner); }
  /// Which of its row's it is.
  XL_FN int fold() const { return static_cast<int>(within_ / Spec::kInner); }
  /// The columns of its slab that come before the first aligned one.
  XL_FN int head() const { return static_cast<int>(-(slab_ * Spec::kCols) % Spec::kFolds); }

 private:
  u64 slab_;
  u32 within_;
};

}  // namespace xl
