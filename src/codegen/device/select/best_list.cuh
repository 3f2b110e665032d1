// A thread's best Entries, kept in order in its registers by sorting networks.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

/// A network numbers its exchanges, so that they may take turns on different units.
template <class Entry>
XL_FN void putInOrder(Entry& high, Entry& low, int turn) {
  const Entry a = high;
  const Entry b = low;
  high = greater(a, b);
  if constexpr (sizeof(Entry) == 4) {
    low = turn % 3 == 0 ? lesser(a, b) : otherOf(a, b, high);
  } else {
    low = a ^ b ^ high;  // One comparison serves both, as there is no instruction for a wide maximum.
  }
}

/// Exact for the doubles of `asDouble`. It takes no comparison, and only units that are otherwise idle.
XL_FN void putInOrder(f64& high, f64& low, int /*turn*/) {
  const f64 gap = low - high;
  const f64 twiceExcess = gap + fabs(gap);
  high = fma(twiceExcess, 0.5, high);
  low = fma(twiceExcess, -0.5, low);
}

/// An Entry whose lowest 12 bits are all set, as the fraction of a whole number.
XL_FN f64 asDouble(u64 entry) { return bitCast<f64>(entry >> 12 | u64{0x433} << 52); }
XL_FN u64 asEntry(f64 packed) {
  const u64 shifted = bitCast<u64>(packed) << 12;
  return shifted == 0 ? 0 : shifted | 0xfff;
}

/// Batcher's odd-even merge of the sorted halves of `kCount` Entries, `kStride` apart. Greatest first. Those
/// from index `used` on are 0, and so stay where they are.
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

template <int kCount, class Entry>
XL_FN void sortRun(Entry* entries, int used = kCount) {
  if constexpr (kCount > 1) {
    sortRun<kCount / 2>(entries, used);
    sortRun<kCount / 2>(entries + kCount / 2, used - kCount / 2);
    if (used > kCount / 2) mergeHalves<kCount, 1>(entries, used);
  }
}

/// Networks are written for a power of two, 2^kRunBits >= kSize. Padding is constant, so it compiles to
/// nothing.
template <class Entry, int kSize, int kRunBits>
struct BestList {
  /// A longer run would save few exchanges, and take many registers.
  static constexpr int kRun = lesser<int>(1 << kRunBits, 128 / sizeof(Entry));
  Entry entries[kSize];

  /// Takes in `entry(0)` to `entry(kCount - 1)`. That the list `isEmpty` saves a merge.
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

  /// One list against the other reversed keeps the better half, which falls and then rises. A bitonic merge
  /// puts that in order.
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
