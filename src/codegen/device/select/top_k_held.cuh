// The radix strategy for a row that the registers of a block or a cluster hold. It
// selects among Keys, which are half the work of Entries, and turns to the columns only if the k-th is tied.
#pragma once

#include "row_select.cuh"
#include "sort.cuh"
#include "winners.cuh"

namespace xl {

template <class Spec>
class HeldTopK {
  using Tile = typename Spec::Tile;
  using Block = typename Spec::BlockTile;
  using Entry = typename Spec::Entry;
  using Result = Winners<Spec>;
  using Ranking = typename Result::Ranking;
  using Key = typename Ranking::Key;
  static constexpr int kSlots = TileView<Spec>::kSlots;
  /// Indices alone need only an Entry's last word, as their columns are not shifted.
  static constexpr bool kNeedsKeys = Spec::kSorts || kPresent<typename Spec::Output>;
  using Listed = If<kNeedsKeys, Entry, u32>;

  /// All of a thread's slots as one tile.
  struct Whole {
    struct Tile : Spec::Tile {
      static constexpr int kColSlots = kSlots;
      static constexpr int kCols = TileView<Spec>::kPassCols + Spec::kEdgeCols + 1;
    };
    using Team = Block;
    static constexpr int kOwnBinBits = Spec::kOwnBinBits;
  };
  using Selector = RowSelector<Whole, Key, true>;

  struct Shared {
    alignas(16) Listed winners[Spec::kCandidates];
    typename Selector::Scratch selector;
    ReduceScratch<Block, u32> counts;
    u32 ofBlocks[Tile::kBlocks];
    If<Spec::kSorts, Histogram<Block, Entry, Spec::kBinBits>, Absent> bins;
    If<Spec::kSorts, BinSorter<Block, Entry, Spec::kBinBits, Spec::kSamples>, Absent> sorter;
  };

 public:
  XL_FN explicit HeldTopK(const Arguments& arguments) : arguments_(arguments), view_(arguments, 1) {}

  XL_FN void run() {
    const u32 wanted = lesser<u32>(Spec::k(arguments_), view_.length[0]);
    if (view_.thread < Tile::kThreads)
      Result::template pad<Tile::kThreads>(arguments_, view_.firstRow, wanted, Spec::k(arguments_));
    if (wanted == 0) return;
    prepareAllReduce<Tile>();
    const Prefix<u32> own = listWinners(wanted);
    const auto write = [&](u32 place, Entry entry) {
      Result::write(arguments_, view_.firstRow, place, entry);
    };
    syncBlock();
    if constexpr (Spec::kSorts) {
      if constexpr (Tile::kBlocks > 1) {
        gatherInFirstBlock<Tile>(shared_.winners, own.total, own.earlier, wanted, 1);
        if (view_.thread >= Tile::kThreads) return;
      }
      shared_.sorter.template sort<Spec::kCandidates>(shared_.bins, shared_.winners, shared_.winners, wanted,
                                                      wanted, write, isTied_);
    } else {
      XL_UNROLL_BY(4)
      for (u32 i = threadInBlock(); i < own.total; i += Tile::kThreads)
        write(own.earlier + i, shared_.winners[i] | (kNeedsKeys ? 0 : ~Entry{~0U}));
    }
  }

 private:
  /// A slot outside the row has the least Key, and loses its ties.
  XL_FN Slots<Whole, Key> load() const {
    Fragment<Spec, typename Spec::Input> input;
    input.load(view_, Ranking::worst());
    Slots<Whole, Key> keys;
    XL_UNROLL
    for (int s = 0; s < kSlots; ++s) keys(0, s) = Ranking::keyOf(input(0, s)) >> Ranking::kSpareBits;
    return keys;
  }

  /// In an order that is the same on every run. Returns the number in earlier blocks, and in this one.
  XL_FN Prefix<u32> listWinners(u32 wanted) {
    Slots<Whole, Key> keys = load();
    Key bound[1];
    const auto colOf = [&](int r, int s) {
      return view_.holds(r, s) ? view_.col(r, s) : Whole::Tile::kCols - 1;
    };
    isTied_ = Selector::select(keys, wanted, bound, shared_.selector, colOf);
    u32 won[(kSlots + 31) / 32] = {};
    u32 count = 0;
    XL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      if (keys(0, s) >= bound[0]) won[s / 32] |= 1U << s % 32;
    }
    XL_UNROLL
    for (const u32 bits : won) count += countOnes(bits);
    if (kNeedsKeys && isTied_) keys = load();
    const Prefix<u32> inBlock = scanBlock<Block>(count, shared_.counts);
    Listed* next = shared_.winners + inBlock.earlier;
    XL_UNROLL
    for (int s = 0; s < kSlots; ++s) {
      const Key key = kNeedsKeys ? keys(0, s) << Ranking::kSpareBits : 0;
      const Entry entry = Ranking::entryOf(key, view_.col(0, s));
      if ((won[s / 32] >> s % 32 & 1) != 0) *next++ = static_cast<Listed>(entry);
    }
    return {scanCluster<Tile>(inBlock.total, shared_.ofBlocks, 0).earlier, inBlock.total};
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();
  TileView<Spec> view_;
  bool isTied_ = false;  // At the k-th, whereupon the Keys have been replaced.
};

}  // namespace xl
