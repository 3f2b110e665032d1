// The bitonic strategy: top-k for any k of a row that fits in the registers of one warp, or of part of one.
//
// Each thread sorts its own Entries. A bitonic network then merges the sorted runs in pairs, by shuffles,
// until one run is left. Once a run has k Entries, each merge drops its worse half, which halves the work of
// the later merges. The result passes through shared memory, so that the stores coalesce.
//
// The result is exact because a sorting network sorts any input, and an Entry is dropped only when k others
// are known to be better. The time does not depend on the data.
//
// For example, two lanes hold [3, 9, 4, 1] and [5, 2, 8, 6], and k = 4.
// 1. Each lane sorts its own Entries: [9, 4, 3, 1] and [8, 6, 5, 2].
// 2. Each lane compares its first two slots with the other's last two, reversed, and keeps the greater:
//    [9, 5] and [8, 6]. These are the better half.
// 3. Another reversed exchange gives the greater of each pair to the first lane: [9, 8] and [5, 6].
// 4. Each lane sorts its slots: [9, 8] and [6, 5].
#pragma once

#include "../best_list.cuh"
#include "../top_k/entry_loader.cuh"

namespace xl {

/// One compare-exchange step between lanes. design_bitonic.cpp derives the steps from a layout.
struct Exchange {
  /// A thread's partner is at its own `indexInRow` xor this mask.
  int partnerXor;
  /// The partner whose `indexInRow` has an odd number of these bits holds the later places, and so keeps the
  /// lesser Entries.
  int laterMask;
  /// Whether the partner's slots are taken in reverse order.
  bool reversesSlots;
  /// Whether both partners keep only the greater Entry of each pair, in half as many slots.
  bool dropsWorseHalf;
  /// Whether this is the merge's last step between lanes. The rest of the merge is within each thread.
  bool endsMerge;
};

template <class Spec>
class BitonicTopK {
  using Tile = typename Spec::Tile;
  using Writers = typename Spec::WriterTile;
  using Entry = typename Spec::Entry;
  static constexpr int kSlots = 1 << Spec::kRunBits;

  struct Shared {
    Entry sorted[Writers::kRows * Writers::kCols];
  };

 public:
  XL_FN explicit BitonicTopK(const Arguments& arguments) : arguments_(arguments), loader_(arguments, 1) {}

  XL_FN void run() {
    loader_.start();
    XL_UNROLL
    for (int s = 0; s < kSlots; ++s) entries_[s] = s < EntryLoader<Spec>::kSlots ? loader_.at(0, s) : 0;
    sortRun<kSlots>(entries_);
    exchangeFrom<0, kSlots>();
    syncBlock();
    XL_UNROLL_BY(4)
    for (int reg = 0; reg < Writers::kRowSlots * Writers::kColSlots; ++reg) {
      const i64 row = loader_.view.firstRow + Writers::row(threadInBlock(), reg);
      const int place = Writers::col(threadInBlock(), reg);
      if (row < arguments_.rows && place < Spec::k(arguments_))
        TopKIo<Spec>::write(arguments_, row, place, sortedAt<typename Spec::WriterAddresses>(reg));
    }
  }

 private:
  template <class Map>
  XL_FN Entry& sortedAt(int reg) const {
    return shared_.sorted[Map::ofThread(threadInBlock()) ^ Map::ofRegister(reg)];
  }

  /// Returns the parity of an 8-bit number. 0x6996 is the table of the parities of 0 to 15.
  XL_FN static bool hasOddBits(int bits) {
    bits ^= bits >> 4;
    return (0x6996 >> (bits & 15) & 1) != 0;
  }

  /// Runs the steps from `kStep` on, and stores the result in shared memory. Each thread has `kCount` Entries
  /// left.
  template <int kStep, int kCount>
  XL_FN void exchangeFrom() {
    if constexpr (kStep == Spec::kExchanges) {
      XL_UNROLL
      for (int s = 0; s < kCount; ++s) sortedAt<typename Spec::SorterAddresses>(s) = entries_[s];
    } else {
      constexpr Exchange kOwn = Spec::exchange(kStep);
      constexpr int kKept = kOwn.dropsWorseHalf ? kCount / 2 : kCount;
      const bool isLater = hasOddBits(Tile::indexInRow(threadInBlock()) & kOwn.laterMask);
      Entry theirs[kKept];
      XL_UNROLL
      for (int s = 0; s < kKept; ++s)
        theirs[s] = shuffle(entries_[kOwn.reversesSlots ? kCount - 1 - s : s], Tile::step(kOwn.partnerXor));
      XL_UNROLL
      for (int s = 0; s < kKept; ++s)
        entries_[s] = (theirs[s] > entries_[s]) != isLater ? theirs[s] : entries_[s];
      if constexpr (kOwn.endsMerge) sortBitonic<kKept>();
      exchangeFrom<kStep + 1, kKept>();
    }
  }

  /// Sorts this thread's `kCount` Entries, which form a bitonic sequence.
  template <int kCount>
  XL_FN void sortBitonic() {
    XL_UNROLL
    for (int bit = Spec::kRunBits - 1; bit >= 0; --bit) {
      XL_UNROLL
      for (int s = 0; s < kCount; ++s) {
        if ((s >> bit & 1) != 0) putInOrder(entries_[s ^ 1 << bit], entries_[s], s + s / 2);
      }
    }
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();
  EntryLoader<Spec> loader_;
  Entry entries_[kSlots];
};

}  // namespace xl
