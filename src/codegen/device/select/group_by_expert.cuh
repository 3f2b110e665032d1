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
// block's counts in scratch memory, and every thread block of the second adds them up for itself.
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
  static constexpr u32 kCount = Spec::kCount, kBlock = Spec::kBlock;
  static constexpr u32 kThreads = Block::kThreads, kLanes = 1 << Block::kLaneSteps,
                       kWarps = kThreads / kLanes;
  using Lanes = LaneSet<kLanes>;

 public:
  XL_FN explicit Grouper(const Arguments& arguments) : arguments_(arguments) {}

  /// The first of two kernels.
  XL_FN void publishCounts() {
    count([] {});
    XL_NO_UNROLL
    for (u32 expert = threadInBlock(); expert < kCount; expert += kThreads)
      countsOfBlock(blockInGrid())[expert] = sumOverWarps(expert);
  }

  /// A single thread block writes padding everywhere while its choices load, and then overwrites that.
  XL_FN void group() {
    count([&] {
      if constexpr (Spec::kSlices == 1) padFrom(0);
    });
    const u32 total = findFirstSlots();
    place();
    if constexpr (Spec::kSlices > 1) {
      padExperts();
      padFrom(total);
    }
    if (warpInGrid() == 0 && lane() == 0) store<typename Spec::Total>(0, total);
  }

 private:
  struct Shared {
    /// How many of its choices each warp has for each expert, and later the slot for the next one.
    u32 ofWarp[kWarps][kCount];
    /// Each expert's first slot, and its number of choices.
    u32 starts[kCount];
    u32 sizes[kCount];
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

  /// Calls `visit(index, expert)` for the warp's run of choices, in order, in all of its lanes together. A
  /// lane with no choice, or whose choice is no expert, gets `kCount`.
  template <class Visit>
  XL_FN void forEachChoice(Visit visit) const {
    const u32 cols = greater<u32>(Spec::cols(arguments_), 1);
    const u32 run = ((choices_ + warpsInGrid() - 1) / warpsInGrid() + kLanes - 1) / kLanes * kLanes;
    const u32 start = warpInGrid() * run, end = lesser(start + run, choices_);
    XL_NO_UNROLL
    for (u32 first = start; first < end; first += Spec::kRepeats * kLanes) {
      Vector<typename Experts::Element, 1> loaded[Spec::kRepeats];
      XL_UNROLL
      for (int i = 0; i < Spec::kRepeats; ++i) {
        const u32 index = first + i * kLanes + lane();
        loaded[i] =
            loaded[i].load(index < end, addressOf<Experts>(arguments_, index / cols, index % cols), -1);
      }
      XL_UNROLL
      for (int i = 0; i < Spec::kRepeats; ++i) {
        if (i > 0 && first + i * kLanes >= end) break;
        const auto expert = static_cast<u64>(loaded[i][0]);
        visit(first + i * kLanes + lane(), static_cast<u32>(lesser<u64>(expert, kCount)));
      }
    }
  }

  template <class Meanwhile>
  XL_FN void count(Meanwhile meanwhile) {
    const u32 index = threadInBlock() * Spec::kRepeats, cols = greater<u32>(Spec::cols(arguments_), 1);
    prefetchIf(Spec::kSlices == 1 && index < choices_,
               addressOf<Experts>(arguments_, index / cols, index % cols));
    meanwhile();
    u32* const own = shared_.ofWarp[warp()];
    for (u32 expert = lane(); expert < kCount; expert += kLanes) own[expert] = 0;
    syncWarp();
    forEachChoice([&](u32 /*index*/, u32 expert) {
      if (expert < kCount) addTo(own[expert], 1);
    });
    syncBlock();
  }

  XL_FN u32 sumOverWarps(u32 expert) const {
    return foldSlots<kWarps>([&](int each) { return shared_.ofWarp[each][expert]; },
                             [](u32 a, u32 b) { return a + b; });
  }

  /// An expert's choices in the earlier thread blocks, and in all.
  XL_FN Prefix<u32> countOf(u32 expert) const {
    if constexpr (Spec::kSlices == 1) return {0, sumOverWarps(expert)};
    // A call with no tokens has no first kernel.
    const u32 blocks = arguments_.rows > 0 ? blocksInGrid() : 0;
    Prefix<u32> sums{0, 0};
    XL_UNROLL_BY(16)
    for (u32 block = 0; block < blocks; ++block) {
      const u32 count = countsOfBlock(block)[expert];
      sums = {sums.earlier + (block < blockInGrid() ? count : 0), sums.total + count};
    }
    return sums;
  }

  /// Replaces the warps' counts by their first slots, and returns the slots of all the experts.
  XL_FN u32 findFirstSlots() {
    u32 total = 0;
    XL_NO_UNROLL
    for (u32 first = 0; first < kCount; first += kThreads) {
      const u32 expert = first + threadInBlock();
      const Prefix<u32> count = expert < kCount ? countOf(expert) : Prefix<u32>{0, 0};
      const Prefix<u32> slots = scanBlock<Block>(padded(count.total), shared_.scan);
      if (expert < kCount) {
        shared_.starts[expert] = total + slots.earlier;
        shared_.sizes[expert] = count.total;
        if constexpr (Spec::kSlices == 1) {
          const u32 block = (total + slots.earlier) / kBlock;
          fill<typename Spec::BlockExperts>(block, block + padded(count.total) / kBlock, 1, expert);
        }
        u32 next = total + slots.earlier + count.earlier;
        XL_UNROLL
        for (auto& counts : shared_.ofWarp) {
          const u32 own = counts[expert];
          counts[expert] = next;
          next += own;
        }
      }
      total += slots.total;
      syncBlock();
    }
    return total;
  }

  XL_FN void place() {
    u32* const next = shared_.ofWarp[warp()];
    forEachChoice([&](u32 index, u32 expert) {
      const bool isExpert = expert < kCount;
      Lanes alike = lanesWithByte(ballot<kLanes>(isExpert), expert % 256);
      if constexpr (kCount > 256) alike = lanesWithByte(alike, expert / 256);
      const u32 earlier = countLanes(alike & ((Lanes{1} << lane()) - 1));
      const u32 slot = isExpert ? next[expert] + earlier : 0;
      syncWarp();
      if (isExpert && earlier == 0) next[expert] = slot + countLanes(alike);
      if (isExpert) store<typename Spec::Slots>(slot, index);
      syncWarp();
    });
  }

  /// Writes each expert's padding and the names of its blocks. The grid's warps share the experts.
  XL_FN void padExperts() const {
    XL_UNROLL_BY(4)
    for (u32 expert = warpInGrid(); expert < kCount; expert += warpsInGrid()) {
      const u32 start = shared_.starts[expert], size = shared_.sizes[expert], end = start + padded(size);
      fill<typename Spec::Slots>(start + size + lane(), end, kLanes, choices_);
      fill<typename Spec::BlockExperts>(start / kBlock + lane(), end / kBlock, kLanes, expert);
    }
  }
  /// Writes padding to all the slots from `first` on, and -1 for their blocks.
  XL_FN void padFrom(u32 first) const {
    using Slots = typename Spec::Slots;
    using BlockExperts = typename Spec::BlockExperts;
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
