// Top-k for any k of a row that a warp holds, by a sorting network over its lanes and registers. It takes the
// same time on any data.
#pragma once

#include "best_list.cuh"
#include "contenders.cuh"

namespace xl {

/// One step between lanes. design_bitonic.cpp derives them from the layout of the places.
struct Exchange {
  int partner;   ///< The xor of the two ranks.
  int later;     ///< Of the two, the rank with an odd number of these bits has the later places.
  bool mirrors;  ///< The partner's slots count from the other end.
  bool halves;   ///< Both keep only the greater of each pair, in half as many slots.
  bool ends;     ///< What remains of this merge lies in each thread's own slots.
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
  XL_FN explicit BitonicTopK(const Arguments& arguments) : arguments_(arguments), row_(arguments, 1) {}

  XL_FN void run() {
    row_.start();
    XL_UNROLL
    for (int s = 0; s < kSlots; ++s) entries_[s] = s < Contenders<Spec>::kSlots ? row_.at(0, s) : 0;
    sortRun<kSlots>(entries_);
    exchangeFrom<0, kSlots>();
    syncBlock();
    XL_UNROLL_BY(4)
    for (int reg = 0; reg < Writers::kRowSlots * Writers::kColSlots; ++reg) {
      const i64 row = row_.view.firstRow + Writers::row(threadInBlock(), reg);
      const int place = Writers::col(threadInBlock(), reg);
      if (row < arguments_.rows && place < Spec::k(arguments_))
        Winners<Spec>::write(arguments_, row, place, sortedAt<typename Spec::ToWriters>(reg));
    }
  }

 private:
  template <class Map>
  XL_FN Entry& sortedAt(int reg) const {
    return shared_.sorted[Map::ofThread(threadInBlock()) ^ Map::ofRegister(reg)];
  }

  XL_FN static bool hasOddBits(int ofRank) {
    ofRank ^= ofRank >> 4;
    return (0x6996 >> (ofRank & 15) & 1) != 0;
  }

  /// Each thread has `kCount` Entries left.
  template <int kStep, int kCount>
  XL_FN void exchangeFrom() {
    if constexpr (kStep == Spec::kExchanges) {
      XL_UNROLL
      for (int s = 0; s < kCount; ++s) sortedAt<typename Spec::FromSorters>(s) = entries_[s];
    } else {
      constexpr Exchange kOwn = Spec::exchange(kStep);
      constexpr int kKept = kOwn.halves ? kCount / 2 : kCount;
      const bool isLater = hasOddBits(Tile::indexInRow(threadInBlock()) & kOwn.later);
      Entry theirs[kKept];
      XL_UNROLL
      for (int s = 0; s < kKept; ++s)
        theirs[s] = shuffle(entries_[kOwn.mirrors ? kCount - 1 - s : s], Tile::step(kOwn.partner));
      XL_UNROLL
      for (int s = 0; s < kKept; ++s)
        entries_[s] = (theirs[s] > entries_[s]) != isLater ? theirs[s] : entries_[s];
      if constexpr (kOwn.ends) sortBitonic<kKept>();
      exchangeFrom<kStep + 1, kKept>();
    }
  }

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
  Contenders<Spec> row_;
  Entry entries_[kSlots];
};

}  // namespace xl
