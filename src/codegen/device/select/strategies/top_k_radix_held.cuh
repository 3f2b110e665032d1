// The radix strategy for a row that fits in the registers of a block or a cluster.
//
// 1. The threads load the row and turn its elements into Keys, which are half the work of Entries.
// 2. RowSelector (row_select.cuh) narrows a range with histograms until exactly k Keys reach a bound. It
//    looks at the columns only if the k-th Key is tied.
// 3. A prefix sum gives each winner an index in a list in shared memory.
// 4. The list is written as it is, or for sorted results the first block gathers and sorts it.
//
// The result is exact because the histograms count every element, and the search ends only when the count is
// exactly k. For example, in the row [7, 5, 5, 2, 5, 1] with k = 3, the histograms find one Key above 5 and
// three equal to it. The columns break that tie, so the winners are columns 0, 1 and 2.
#pragma once

#include "../row_select.cuh"
#include "../sort.cuh"
#include "../top_k/top_k_io.cuh"

namespace xl {

template <class Spec>
class HeldTopK {
  using Tile = typename Spec::Tile;
  using Block = typename Spec::TeamTile;
  using Entry = typename Spec::Entry;
  using Io = TopKIo<Spec>;
  using Ranking = typename Io::Ranking;
  using Key = typename Ranking::Key;
  static constexpr int kSlots = TileView<Spec>::kSlots;
  /// For unsorted indices without values, the list keeps only each Entry's low 32 bits. They have the column,
  /// because the schedule does not shift it in this case.
  static constexpr bool kNeedsKeys = Spec::kSorts || kPresent<typename Spec::Output>;
  using Listed = If<kNeedsKeys, Entry, u32>;

  /// RowSelector's Spec, in which all of a thread's slots, with the repeats and edge elements, form one tile.
  struct AllSlots {
    struct Tile : Spec::Tile {
      static constexpr int kColSlots = kSlots;
      static constexpr int kCols = TileView<Spec>::kPassCols + Spec::kEdgeCols + 1;
    };
    using Team = Block;
    static constexpr int kOwnBinBits = Spec::kOwnBinBits;
  };
  using Selector = RowSelector<AllSlots, Key, true>;

  struct Shared {
    alignas(16) Listed winners[Spec::kMaxCandidates];
    typename Selector::Scratch selector;
    ReduceScratch<Block, u32> counts;
    u32 ofBlocks[Tile::kBlocks];
    If<Spec::kSorts, Histogram<Block, Entry, Spec::kBinBits>, Absent> bins;
    If<Spec::kSorts, BinSorter<Block, Entry, Spec::kBinBits, Spec::kSortSamples>, Absent> sorter;
  };

 public:
  XL_FN explicit HeldTopK(const Arguments& arguments) : arguments_(arguments), view_(arguments, 1) {}

  XL_FN void run() {
    const u32 wanted = lesser<u32>(Spec::k(arguments_), view_.length[0]);
    if (view_.thread < Tile::kThreads)
      Io::template pad<Tile::kThreads>(arguments_, view_.firstRow, wanted, Spec::k(arguments_));
    if (wanted == 0) return;
    prepareAllReduce<Tile>();
    const Prefix<u32> own = listWinners(wanted);
    const auto write = [&](u32 place, Entry entry) { Io::write(arguments_, view_.firstRow, place, entry); };
    syncBlock();
    if constexpr (Spec::kSorts) {
      if constexpr (Tile::kBlocks > 1) {
        gatherInFirstBlock<Tile>(shared_.winners, own.total, own.earlier, wanted, 1);
        if (view_.thread >= Tile::kThreads) return;
      }
      shared_.sorter.template sort<Spec::kMaxCandidates>(shared_.bins, shared_.winners, shared_.winners,
                                                         wanted, wanted, write, isTied_);
    } else {
      XL_UNROLL_BY(4)
      for (u32 i = threadInBlock(); i < own.total; i += Tile::kThreads)
        write(own.earlier + i, shared_.winners[i] | (kNeedsKeys ? 0 : ~Entry{~0U}));
    }
  }

 private:
  /// A slot outside the row gets the least Key, and `listWinners` gives it a column that loses every tie.
  XL_FN Slots<AllSlots, Key> load() const {
    Fragment<Spec, typename Spec::Input> input;
    input.load(view_, Ranking::worst());
    Slots<AllSlots, Key> keys;
    XL_UNROLL
    for (int s = 0; s < kSlots; ++s) keys(0, s) = Ranking::keyOf(input(0, s)) >> Ranking::kSpareBits;
    return keys;
  }

  /// Lists this block's winners in shared memory, in an order that is the same on every run. Returns the
  /// number of winners in the cluster's earlier blocks, and the number in this one.
  XL_FN Prefix<u32> listWinners(u32 wanted) {
    Slots<AllSlots, Key> keys = load();
    Key bound[1];
    const auto colOf = [&](int r, int s) {
      return view_.holds(r, s) ? view_.col(r, s) : AllSlots::Tile::kCols - 1;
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
  /// Whether the k-th Key was tied. RowSelector has then overwritten the Keys, so they must be loaded again.
  bool isTied_ = false;
};

}  // namespace xl
