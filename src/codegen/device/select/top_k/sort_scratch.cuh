// The scratch memory of the grid strategy's radix sort (top_k_grid_sort.cuh), which its selection also
// writes.
#pragma once

#include "../look_back.cuh"
#include "top_k_io.cuh"

namespace xl {

constexpr int kDigitBits = 8;
constexpr int kDigitValues = 1 << kDigitBits;

/// An array of Entries, in shared or global memory. `load` is for global memory, and gives 0 if not `wanted`.
template <class Entry, i64 kCount>
class EntryArray {
 public:
  XL_FN Entry operator[](u32 i) const { return entries_[i]; }
  XL_FN Entry load(bool wanted, i64 i) const { return loadVector<1>(wanted, entries_ + i)[0]; }
  XL_FN void set(u32 i, Entry entry) { entries_[i] = entry; }

 private:
  Entry entries_[kCount];
};

/// The low 32 bits of a 128-bit Entry are constant, because its column is shifted up to its Key. Leaving them
/// out saves a quarter of the bytes that a pass moves.
template <i64 kCount>
class EntryArray<u128, kCount> {
 public:
  XL_FN u128 operator[](u32 i) const { return joined(keys_[i], cols_[i]); }
  XL_FN u128 load(bool wanted, i64 i) const { return joined(keys_.load(wanted, i), cols_.load(wanted, i)); }
  XL_FN void set(u32 i, u128 entry) {
    keys_.set(i, static_cast<u64>(entry >> 64));
    cols_.set(i, static_cast<u32>(entry >> 32));
  }

 private:
  XL_FN static u128 joined(u64 key, u32 col) { return u128{key} << 64 | u64{col} << 32; }

  EntryArray<u64, kCount> keys_;
  EntryArray<u32, kCount> cols_;
};

/// One row's scratch memory.
template <class Spec>
struct SortScratch {
  using List = EntryArray<typename Spec::Entry, Spec::kListCapacity>;

  /// Each pass reads one list and writes the other. They take turns with the look-backs too, and each pass
  /// clears the one that it does not use.
  List lists[greater(Spec::kLists, 1)];
  LookBack<Spec::kSortTiles, kDigitValues> lookBacks[2];
  /// How many Entries have each value in each digit.
  u32 counts[Spec::kDigits][kDigitValues];
  /// The next tile of each digit's pass.
  u32 tickets[Spec::kDigits];
  /// Which digits vary: see `GridSort::variationOf`.
  u32 variation;
  /// With `kFilters`, only the Entries that reach this bound are sorted.
  typename Spec::Entry bound;

  XL_FN static SortScratch& of(const Arguments& arguments, i64 row) {
    return scratchAs<SortScratch, Spec::kScratchBytes>(arguments, row);
  }

  /// One block must call this, in a launch before the sort's.
  XL_FN void clear() {
    for (int i = threadInBlock(); i < Spec::kDigits * kDigitValues; i += Spec::TeamTile::kThreads)
      counts[i / kDigitValues][i % kDigitValues] = 0;
    if (threadInBlock() < Spec::kDigits) tickets[threadInBlock()] = 0;
    if (threadInBlock() == 0) variation = 0;
  }
};

}  // namespace xl
