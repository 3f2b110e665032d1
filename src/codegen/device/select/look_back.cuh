// Prefix sums over the tiles of one launch, by decoupled look-back. Each tile has a count for each of
// `kCounters` counters, and needs the sum of the earlier tiles' counts.
//
// A tile posts its count as soon as it knows it. It then reads the earlier tiles' words, the nearest first,
// and adds them up until it meets a running total. It posts its own running total for the tiles that follow.
// For example, if tiles 0 to 2 have posted "total 5", "count 2" and "count 4", then tile 3 gets 4 + 2 + 5.
// The sum is the same whichever tiles have got as far as their totals.
//
// A tile waits for the earlier tiles' counts. So a block must take its tile's number from an atomic counter,
// as a ticket, and post its counts before it waits. It then waits only for blocks that are already running.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

/// An instance lives in global memory, and an earlier launch must clear it. Totals are less than 2^31.
template <i64 kTiles, int kCounters>
class LookBack {
 public:
  XL_FN void clear(u32 tile, u32 counter) { wordOf(tile, counter) = kEmpty; }
  XL_FN void postCount(u32 tile, u32 counter, u32 count) { storeInGrid(wordOf(tile, counter), count + 1); }
  /// Tile 0 calls this in place of `postCount` and `sumBefore`.
  XL_FN void postTotal(u32 tile, u32 counter, u32 total) {
    storeInGrid(wordOf(tile, counter), total + 1 + kIsTotal);
  }

  /// Returns the running total before a tile that has posted `count`.
  XL_FN u32 sumBefore(u32 tile, u32 counter, u32 count) {
    const u32 sum = lookBack(static_cast<int>(tile) - 1, counter);
    // Every other total is enough. It also makes the host back end, whose blocks run one by one, add counts.
    if (tile % 2 == 0) postTotal(tile, counter, sum + count);
    return sum;
  }

 private:
  /// A word holds a number plus 1, and whether that is a total. Both arrive together, so no fence is needed.
  static constexpr u32 kEmpty = 0, kIsTotal = 1U << 31;
  /// The words that are loaded at once. About ten tiles start in the time of one load.
  static constexpr int kWindow = 8;

  XL_FN u32& wordOf(u32 tile, u32 counter) { return words_[i64{tile} * kCounters + counter]; }

  XL_FN u32 lookBack(int nearest, u32 counter) {
    XL_NO_UNROLL
    for (u32 sum = 0;;) {
      const u32* const first = &wordOf(nearest, counter);
      u32 words[kWindow];
      XL_UNROLL
      for (int i = 0; i < kWindow; ++i) words[i] = i <= nearest ? loadInGrid(first[-i * kCounters]) : kEmpty;
      expect(words[0] != kEmpty, "a wait for a block that has not started");
      XL_UNROLL
      for (const u32 word : words) {
        if (word == kEmpty) break;  // The next window starts with this word.
        sum += word - 1;
        if (word >= kIsTotal) return sum - kIsTotal;
        --nearest;
      }
    }
  }

  u32 words_[kTiles * kCounters];
};

}  // namespace xl
