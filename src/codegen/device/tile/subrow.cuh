// Folding, which gives aligned vectors to a reduction down an outer axis whose inner dim is narrow or odd.
//
// Take a dense f32 tensor of N x 5, reduced down its first axis. It has 5 rows of N columns, and each column
// is 5 neighbouring elements, so most columns start unaligned. But `kFolds` = 4 columns together are 20
// elements, or 5 aligned vectors. The tile therefore sees the tensor as N / 4 x 20, with 20 subrows. Subrow i
// has every 4th element of row i % 5, from column i / 5 on. The states of a row's subrows are combined
// afterwards, as those of a split row's slices are. schedule/folding.h decides when to fold.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

/// A slab is the `kInner` rows that are interleaved in memory. Its subrows are numbered in the order of
/// memory.
template <class Spec>
class Subrow {
  static constexpr u32 kInSlab = Spec::kFolds * Spec::kInner;

 public:
  /// The subrow `firstOfVector + offset`. A vector lies within one slab, so its subrows share the 64-bit
  /// division.
  XL_FN Subrow(u64 firstOfVector, int offset)
      : slab_(firstOfVector / kInSlab), within_(static_cast<u32>(firstOfVector % kInSlab) + offset) {}

  XL_FN i64 row() const { return static_cast<i64>(slab_ * Spec::kInner + within_ % Spec::kInner); }
  /// Which of its row's `kFolds` subrows this is.
  XL_FN int fold() const { return static_cast<int>(within_ / Spec::kInner); }
  /// The columns of the slab that come before its first aligned column.
  XL_FN int head() const { return static_cast<int>(-(slab_ * Spec::kCols) % Spec::kFolds); }

 private:
  u64 slab_;
  u32 within_;
};

}  // namespace xl
