// The kernels of `groupByExpert`: a stable counting sort of the tokens' choices by expert, in which each
// expert's part of the result is padded to whole blocks.
//
// Each warp takes one run of consecutive choices, and counts them by expert. Sums over those counts give each
// warp its first slot for each expert. The warp then goes through its run again, a choice for each lane, and
// lanes with the same expert take consecutive slots. No slot depends on the order of any atomics.
//
// Take the choices 2 0 2 -1 | 1 2, of two warps, with 3 experts and blocks of 2:
//
//     expert                 0     1     2
//     counts of the warps    1 0   0 1   2 1
//     padded total           2     2     4         So the experts start at the slots 0, 2 and 4.
//     warps' first slots     0 1   2 2   4 6
//     slots                  1 _   4 _   0 2 5 _   Each _ is padding, which is written as 6.
//
// One thread block does all of this for a few thousand choices. For more, a first kernel leaves each thread
// block's counts in scratch memory, and every thread block of the second adds them up for itself. That block
// then sorts a few thousand choices at a time into shared memory, as above, and copies each expert's run from
// there to its slots. The runs fill whole sectors, which single scattered stores would not.
//
// Besides the members in tile/contracts.cuh, the Spec has a Tensor for each operand of
// operations/grouping.cpp, BlockTile (one row over the thread block), kCount (the experts) and kBlock (the
// slots of a block).
#pragma once

#include "../tile/scan.cuh"
#include "../tile/vector.cuh"

namespace xl {

template <class Spec>
class Grouper {
  using Block = typename Spec::BlockTile;
  using Experts = typename Spec::Experts;
  using Slots = typename Spec::Slots;
  using BlockExperts = typename Spec::BlockExperts;
  static constexpr u32 kCount = Spec::kCount, kBlock = Spec::kBlock;
  static constexpr u32 kThreads = Block::kThreads, kLanes = 1 << Block::kLaneSteps,
                       kWarps = kThreads / kLanes;
  using Lanes = LaneSet<kLanes>;

 public:
  XL_FN explicit Grouper(const Arguments& arguments) : arguments_(arguments) {}

  /// The first of two kernels.
  XL_FN void publishCounts() {
    count();
    XL_NO_UNROLL
    for (u32 expert = threadInBlock(); expert < kCount; expert += kThreads)
      countsOfBlock(blockInGrid())[expert] = sumOverWarps(expert);
  }

  /// The second of two kernels.
  XL_FN void groupByTiles() {
    addUpCounts();
    const u32 total = scanExperts([&](u32 expert) { return padded(shared_.sizes[expert]); },
                                  [&](u32 expert, u32 start, u32 /*size*/) {
                                    shared_.next[expert] += start;
                                    shared_.sizes[expert] += start;
                                  });
    XL_NO_UNROLL
    for (u32 expert = warpInGrid(); expert < kCount; expert += warpsInGrid())
      fill<Slots>(shared_.sizes[expert] + lane(), padded(shared_.sizes[expert]), kLanes, choices_);
    padFrom(total);
    if (warpInGrid() == 0 && lane() == 0) store<typename Spec::Total>(0, total);

    const u32 start = blockInGrid() * kWarps * run(), end = lesser(start + kWarps * run(), choices_);
    XL_NO_UNROLL
    for (u32 first = start; first < end; first += kTile) placeTile(first, end);
  }

  /// The only kernel, if there is one thread block. It writes padding everywhere while its choices load, and
  /// then overwrites that.
  XL_FN void group() {
    const u32 first = threadInBlock() * Spec::kRepeats;
    prefetchIf(first < choices_, addressOfChoice(first));
    padFrom(0);
    count();
    const u32 total = scanExperts([&](u32 expert) { return padded(sumOverWarps(expert)); },
                                  [&](u32 expert, u32 start, u32 size) {
                                    fill<BlockExperts>(start / kBlock, (start + size) / kBlock, 1, expert);
                                    startWarpsAt(expert, start);
                                  });
    forEachChoice([&](u32 index, u32 expert) {
      if (const u32 slot = takePlace(expert); expert < kCount) store<Slots>(slot, index);
    });
    if (threadInBlock() == 0) store<typename Spec::Total>(0, total);
  }

 private:
  static constexpr u32 kBatch = Spec::kRepeats * kLanes, kTile = kWarps * kBatch;

  struct Shared {
    /// How many of its choices each warp has for each expert, and later the place for the next one.
    u32 ofWarp[kWarps][kCount];
    /// Only for two kernels: the slot for the thread block's next choice of each expert.
    u32 next[kCount];
    union {
      /// Each expert's number of choices, and then the slot after the last of those.
      u32 sizes[kCount];
      /// The distance from the expert's run in `sorted` to its slots.
      u32 distances[kCount];
    };
    /// A tile's choices by expert, each as `expert * kTile` plus its index in the tile.
    u32 sorted[Spec::kSlices > 1 ? kTile : 1];
    ReduceScratch<Block, u32> scan;
  };

  XL_FN static u32 lane() { return threadInBlock() % kLanes; }
  XL_FN static u32 warp() { return threadInBlock() / kLanes; }
  XL_FN static u32 warpInGrid() { return blockInGrid() * kWarps + warp(); }
  XL_FN static u32 warpsInGrid() { return (Spec::kSlices > 1 ? blocksInGrid() : 1) * kWarps; }
  XL_FN static u32 padded(u32 size) { return (size + kBlock - 1) / kBlock * kBlock; }
  XL_FN u32* countsOfBlock(u32 block) const { return static_cast<u32*>(arguments_.scratch) + block * kCount; }

  template <class Tensor>
  XL_FN void store(u32 index, i64 value) const {
    *addressOf<Tensor>(arguments_, 0, index) = static_cast<typename Tensor::Element>(value);
  }

  /// The choices that each warp of the grid counts.
  XL_FN u32 run() const {
    return ((choices_ + warpsInGrid() - 1) / warpsInGrid() + kLanes - 1) / kLanes * kLanes;
  }

  XL_FN const typename Experts::Element* addressOfChoice(u32 index) const {
    const u32 cols = greater<u32>(Spec::cols(arguments_), 1);
    return addressOf<Experts>(arguments_, index / cols, index % cols);
  }

  /// Loads a warp's batch of choices from `first` on, of which a lane has every kLanes-th. A choice that is
  /// no expert, or lies past `end`, gets `kCount`.
  XL_FN void load(u32 (&experts)[Spec::kRepeats], u32 first, u32 end) const {
    Vector<typename Experts::Element, 1> loaded[Spec::kRepeats];
    // An any-length kernel divides at run time, so it steps from one choice to the next instead.
    const u32 cols = greater<u32>(Spec::cols(arguments_), 1);
    u32 row = (first + lane()) / cols, col = (first + lane()) % cols;
    XL_UNROLL
    for (int i = 0; i < Spec::kRepeats; ++i) {
      const u32 index = first + i * kLanes + lane();
      const auto* address =
          Spec::kAnyLength ? addressOf<Experts>(arguments_, row, col) : addressOfChoice(index);
      loaded[i] = loaded[i].load(index < end, address, -1);
      const bool wraps = col + kLanes % cols >= cols;
      row += kLanes / cols + (wraps ? 1 : 0);
      col += kLanes % cols - (wraps ? cols : 0);
    }
    XL_UNROLL
    for (int i = 0; i < Spec::kRepeats; ++i)
      experts[i] = static_cast<u32>(lesser<u64>(static_cast<u64>(loaded[i][0]), kCount));
  }

  /// Calls `visit(index, expert)` for the warp's run of choices, in order, in all of its lanes together.
  template <class Visit>
  XL_FN void forEachChoice(Visit visit) const {
    const u32 start = warpInGrid() * run(), end = lesser(start + run(), choices_);
    XL_NO_UNROLL
    for (u32 first = start; first < end; first += kBatch) {
      u32 experts[Spec::kRepeats];
      load(experts, first, end);
      XL_UNROLL
      for (int i = 0; i < Spec::kRepeats; ++i) {
        if (i > 0 && first + i * kLanes >= end) break;
        visit(first + i * kLanes + lane(), experts[i]);
      }
    }
  }

  XL_FN void clearWarp() {
    for (u32 expert = lane(); expert < kCount; expert += kLanes) shared_.ofWarp[warp()][expert] = 0;
    syncWarp();
  }

  XL_FN void count() {
    clearWarp();
    forEachChoice([&](u32 /*index*/, u32 expert) {
      if (expert < kCount) addTo(shared_.ofWarp[warp()][expert], 1);
    });
    syncBlock();
  }

  XL_FN u32 sumOverWarps(u32 expert) const {
    return foldSlots<kWarps>([&](int each) { return shared_.ofWarp[each][expert]; },
                             [](u32 a, u32 b) { return a + b; });
  }

  /// Sets `next` to each expert's choices in the earlier thread blocks, and `sizes` to those in all. If there
  /// are fewer experts than threads, several threads share an expert's counts.
  XL_FN void addUpCounts() {
    constexpr u32 kWidth = kCount % 4 == 0 ? 4 : 1, kVectors = kCount / kWidth;
    constexpr u32 kShares = greater<u32>(kThreads / kVectors, 1);
    for (u32 expert = threadInBlock(); expert < kCount; expert += kThreads)
      shared_.next[expert] = shared_.sizes[expert] = 0;
    syncBlock();
    // A call with no choices has no first kernel.
    const u32 blocks = choices_ > 0 ? blocksInGrid() : 0;
    XL_NO_UNROLL
    for (u32 item = threadInBlock(); item < kShares * kVectors; item += kThreads) {
      const u32 first = item % kVectors * kWidth;
      Prefix<u32> sums[kWidth] = {};
      XL_UNROLL_BY(8)
      for (u32 block = item / kVectors; block < blocks; block += kShares) {
        const auto counts = loadVector<kWidth>(true, countsOfBlock(block) + first);
        XL_UNROLL
        for (u32 i = 0; i < kWidth; ++i)
          sums[i] = {sums[i].earlier + (block < blockInGrid() ? counts[i] : 0), sums[i].total + counts[i]};
      }
      XL_UNROLL
      for (u32 i = 0; i < kWidth; ++i) {
        addTo(shared_.next[first + i], sums[i].earlier);
        addTo(shared_.sizes[first + i], sums[i].total);
      }
    }
    syncBlock();
  }

  /// Lays the experts end to end, and returns their total size. One thread calls `sizeOf(expert)` and then
  /// `visit(expert, start, size)` for each. A barrier comes last.
  template <class SizeOf, class Visit>
  XL_FN u32 scanExperts(SizeOf sizeOf, Visit visit) {
    u32 total = 0;
    XL_NO_UNROLL
    for (u32 first = 0; first < kCount; first += kThreads) {
      const u32 expert = first + threadInBlock();
      const u32 size = expert < kCount ? sizeOf(expert) : 0;
      const Prefix<u32> sums = scanBlock<Block>(size, shared_.scan);
      if (expert < kCount) visit(expert, total + sums.earlier, size);
      total += sums.total;
      syncBlock();
    }
    return total;
  }

  /// Replaces the warps' counts of an expert by their first places.
  XL_FN void startWarpsAt(u32 expert, u32 start) {
    XL_UNROLL
    for (auto& counts : shared_.ofWarp) {
      const u32 own = counts[expert];
      counts[expert] = start;
      start += own;
    }
  }

  /// Returns the warp's next place for this lane's expert, and moves that on. All the lanes call this
  /// together.
  XL_FN u32 takePlace(u32 expert) {
    u32* const next = shared_.ofWarp[warp()];
    const bool isExpert = expert < kCount;
    Lanes alike = lanesWithByte(ballot<kLanes>(isExpert), expert % 256);
    if constexpr (kCount > 256) alike = lanesWithByte(alike, expert / 256);
    const u32 earlier = countLanes(alike & ((Lanes{1} << lane()) - 1));
    const u32 place = isExpert ? next[expert] + earlier : 0;
    syncWarp();
    if (isExpert && earlier == 0) next[expert] = place + countLanes(alike);
    syncWarp();
    return place;
  }

  /// Writes the slots of the kTile choices from `first` on. Every block of slots starts with a choice, whose
  /// thread also writes the block's expert.
  XL_FN void placeTile(u32 first, u32 end) {
    u32 experts[Spec::kRepeats], ranks[Spec::kRepeats];
    load(experts, first + warp() * kBatch, end);
    const u32 ahead = first + kTile + threadInBlock() * Spec::kRepeats;
    prefetchIf(ahead < end, addressOfChoice(ahead));
    clearWarp();
    XL_UNROLL
    for (int i = 0; i < Spec::kRepeats; ++i) ranks[i] = takePlace(experts[i]);
    syncBlock();
    const u32 total = scanExperts([&](u32 expert) { return sumOverWarps(expert); },
                                  [&](u32 expert, u32 start, u32 size) {
                                    startWarpsAt(expert, start);
                                    shared_.distances[expert] = shared_.next[expert] - start;
                                    shared_.next[expert] += size;
                                  });
    XL_UNROLL
    for (int i = 0; i < Spec::kRepeats; ++i) {
      if (experts[i] < kCount) {
        shared_.sorted[shared_.ofWarp[warp()][experts[i]] + ranks[i]] =
            experts[i] * kTile + warp() * kBatch + i * kLanes + lane();
      }
    }
    syncBlock();
    XL_UNROLL_BY(4)
    for (u32 place = threadInBlock(); place < total; place += kThreads) {
      const u32 expert = shared_.sorted[place] / kTile, slot = place + shared_.distances[expert];
      store<Slots>(slot, first + shared_.sorted[place] % kTile);
      if (slot % kBlock == 0) store<BlockExperts>(slot / kBlock, expert);
    }
  }

  /// Writes padding to all the slots from `first` on, and -1 for their blocks.
  XL_FN void padFrom(u32 first) const {
    const u32 thread = warpInGrid() * kLanes + lane(), threads = warpsInGrid() * kLanes;
    fill<Slots>(first + thread, static_cast<u32>(Slots::width(arguments_)), threads, choices_);
    fill<BlockExperts>(first / kBlock + thread, static_cast<u32>(BlockExperts::width(arguments_)), threads,
                       -1);
  }

  template <class Tensor>
  XL_FN void fill(u32 first, u32 end, u32 step, i64 value) const {
    XL_NO_UNROLL
    for (u32 index = first; index < end; index += step) store<Tensor>(index, value);
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();
  const u32 choices_ = static_cast<u32>(arguments_.rows * Spec::cols(arguments_));
};

}  // namespace xl
