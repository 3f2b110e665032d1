// A thread's best Entries, kept in order in its registers by sorting networks.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

template <class Entry>
XL_FN void putInOrder(Entry& high, Entry& low) {
  const Entry a = high;
  const Entry b = low;
  // One comparison serves both where there is no instruction for a wide maximum.
  high = greater(a, b);
  low = sizeof(Entry) == 4 ? lesser(a, b) : a ^ b ^ high;
}

/// Batcher's odd-even merge of the sorted halves of `kCount` Entries, `kStride` apart. Greatest first.
template <int kCount, int kStride, class Entry>
XL_FN void mergeHalves(Entry* entries) {
  if constexpr (kCount == 2) {
    putInOrder(entries[0], entries[kStride]);
  } else {
    mergeHalves<kCount / 2, 2 * kStride>(entries);
    mergeHalves<kCount / 2, 2 * kStride>(entries + kStride);
    XL_UNROLL
    for (int i = 1; i + 1 < kCount; i += 2) putInOrder(entries[i * kStride], entries[(i + 1) * kStride]);
  }
}

template <int kCount, class Entry>
XL_FN void sortRun(Entry* entries) {
  if constexpr (kCount > 1) {
    sortRun<kCount / 2>(entries);
    sortRun<kCount / 2>(entries + kCount / 2);
    mergeHalves<kCount, 1>(entries);
  }
}

/// Networks are written for a power of two, 2^kRunBits >= kSize. Padding is constant, so it compiles to
/// nothing.
template <class Entry, int kSize, int kRunBits>
struct BestList {
  static constexpr int kRun = 1 << kRunBits;
  Entry entries[kSize];

  /// The best of `entry(0)` to `entry(kCount - 1)`.
  template <int kCount, class EntryOf>
  XL_FN static BestList of(EntryOf entry) {
    BestList best{};
    XL_UNROLL
    for (int first = 0; first < kCount; first += kRun) {
      Entry run[kRun];
      XL_UNROLL
      for (int i = 0; i < kRun; ++i) run[i] = first + i < kCount ? entry(first + i) : 0;
      sortRun<kRun>(run);
      BestList next;
      XL_UNROLL
      for (int i = 0; i < kSize; ++i) next.entries[i] = run[i];
      best = first == 0 ? next : merge(best, next);
    }
    return best;
  }

  /// One list against the other reversed keeps the better half, which falls and then rises. A bitonic merge
  /// puts that in order.
  XL_FN static BestList merge(const BestList& a, const BestList& b) {
    Entry valley[kRun];
    XL_UNROLL
    for (int i = 0; i < kRun; ++i)
      valley[i] = i < kSize ? greater(a.entries[i], b.entries[kSize - 1 - i]) : ~Entry{0};
    XL_UNROLL
    for (int bit = kRunBits - 1; bit >= 0; --bit) {
      XL_UNROLL
      for (int i = 0; i < kRun; ++i) {
        if ((i >> bit & 1) != 0 && i < kSize) putInOrder(valley[i], valley[i ^ 1 << bit]);
      }
    }
    BestList merged;
    XL_UNROLL
    for (int i = 0; i < kSize; ++i) merged.entries[i] = valley[kSize - 1 - i];
    return merged;
  }
};

}  // namespace xl
