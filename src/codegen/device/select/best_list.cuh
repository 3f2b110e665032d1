// A thread keeps its best Entries sorted in registers, by means of sorting networks. A network is a fixed
// sequence of compare-exchanges, so it has no branches, and every register index is a compile-time constant.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

/// A compare-exchange. The network numbers its exchanges in `turn`, so that they can alternate between
/// instructions that run on different execution units.
template <class Entry>
XL_FN void putInOrder(Entry& high, Entry& low, int turn) {
  const Entry a = high;
  const Entry b = low;
  high = greater(a, b);
  if constexpr (sizeof(Entry) == 4) {
    low = turn % 3 == 0 ? lesser(a, b) : otherOf(a, b, high);
  } else {
    // There is no instruction for a wide maximum, so this reuses the one comparison that found `high`.
    low = a ^ b ^ high;
  }
}

/// A compare-exchange for the doubles that `asDouble` makes, on which this arithmetic is exact. It needs no
/// comparison, and runs on the f64 units, which are otherwise idle.
XL_FN void putInOrder(f64& high, f64& low, int /*turn*/) {
  const f64 gap = low - high;
  const f64 twiceExcess = gap + fabs(gap);
  high = fma(twiceExcess, 0.5, high);
  low = fma(twiceExcess, -0.5, low);
}

/// Packs an Entry into the fraction of a double, giving a whole number from 2^52 to 2^53 - 1. The Entry's
/// lowest 12 bits must all be set, or else the Entry must be 0.
XL_FN f64 asDouble(u64 entry) { return bitCast<f64>(entry >> 12 | u64{0x433} << 52); }
XL_FN u64 asEntry(f64 packed) {
  const u64 shifted = bitCast<u64>(packed) << 12;
  return shifted == 0 ? 0 : shifted | 0xfff;
}

/// Batcher's odd-even merge of the two sorted halves of `kCount` Entries that lie `kStride` apart. The order
/// is greatest first. Entries from index `used` on are known to be 0, so their exchanges are left out.
template <int kCount, int kStride, class Entry>
XL_FN void mergeHalves(Entry* entries, int used) {
  if constexpr (kCount == 2) {
    if (kStride < used) putInOrder(entries[0], entries[kStride], used + used / 2);
  } else {
    mergeHalves<kCount / 2, 2 * kStride>(entries, used);
    mergeHalves<kCount / 2, 2 * kStride>(entries + kStride, used - kStride);
    XL_UNROLL
    for (int i = 1; i + 1 < kCount; i += 2) {
      if ((i + 1) * kStride < used)
        putInOrder(entries[i * kStride], entries[(i + 1) * kStride], used + i / 2);
    }
  }
}

/// Batcher's odd-even merge sort of `kCount` Entries, where `kCount` is a power of two.
template <int kCount, class Entry>
XL_FN void sortRun(Entry* entries, int used = kCount) {
  if constexpr (kCount > 1) {
    sortRun<kCount / 2>(entries, used);
    sortRun<kCount / 2>(entries + kCount / 2, used - kCount / 2);
    if (used > kCount / 2) mergeHalves<kCount, 1>(entries, used);
  }
}

/// The best `kSize` Entries so far, greatest first. The networks are written for the next power of two,
/// 2^kRunBits. The padding up to that size is constant, so it compiles to nothing.
template <class Entry, int kSize, int kRunBits>
struct BestList {
  /// New Entries are sorted in runs of this length. A longer run would save few exchanges and take many
  /// registers.
  static constexpr int kRun = lesser<int>(1 << kRunBits, 128 / sizeof(Entry));
  Entry entries[kSize];

  /// Adds `entry(0)` to `entry(kCount - 1)`. If the caller knows that the list `isEmpty`, that saves a merge.
  template <int kCount, class EntryOf>
  XL_FN void take(EntryOf entry, bool isEmpty) {
    XL_UNROLL
    for (int first = 0; first < kCount; first += kRun) {
      const int used = lesser(kCount - first, kRun);
      Entry run[kRun];
      XL_UNROLL
      for (int i = 0; i < kRun; ++i) run[i] = i < used ? entry(first + i) : 0;
      sortRun<kRun>(run, used);
      if (isEmpty && first == 0) {
        XL_UNROLL
        for (int i = 0; i < kSize; ++i) entries[i] = i < kRun ? run[i % kRun] : 0;
      } else {
        merge(run, used);
      }
    }
  }

  XL_FN static BestList merged(BestList a, const BestList& b) {
    a.merge(b.entries, kSize);
    return a;
  }

  /// Merges in `count` sorted Entries. The elementwise maximum of one list and the other reversed is the
  /// better half of both. That sequence falls and then rises, so a bitonic merge sorts it. For example, [9,
  /// 4, 3] and [8, 6, 5] give [max(9, 5), max(4, 6), max(3, 8)] = [9, 6, 8], and then [9, 8, 6].
  XL_FN void merge(const Entry* sorted, int count) {
    Entry valley[kSize];
    XL_UNROLL
    for (int i = 0; i < kSize; ++i)
      valley[i] = kSize - 1 - i < count ? greater(entries[i], sorted[kSize - 1 - i]) : entries[i];
    XL_UNROLL
    for (int bit = kRunBits - 1; bit >= 0; --bit) {
      XL_UNROLL
      for (int i = 0; i < kSize; ++i) {
        if ((i >> bit & 1) != 0) putInOrder(valley[i], valley[i ^ 1 << bit], i + i / 2);
      }
    }
    XL_UNROLL
    for (int i = 0; i < kSize; ++i) entries[i] = valley[kSize - 1 - i];
  }
};

}  // namespace xl
