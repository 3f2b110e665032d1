// A list of tokens in shared memory, on which the search for a cutoff (cutoff_search.cuh) works instead of
// the row. It can count its tokens into a histogram, gather those of a narrow range, and sort those. If a
// cluster shares a read, each of its blocks has a list of its own part.
//
// The long functions here and in the histogram are called, and not inlined. NVRTC's time grows faster than a
// function's length, and these need nothing but shared memory and a few numbers.
#pragma once

#include "token_histogram.cuh"

namespace xl::sampling {

/// The most tokens that are sorted. With more, counting each one's rank takes longer than a histogram does.
constexpr u32 kMostSorted = 256;

/// Calls `visit(place, entry)` in one thread for each of the Entries. Its place is the number of greater
/// ones, which a few lanes count together.
template <class Spec, class Visit>
XL_FN void forEachPlace(const Entry* entries, u32 count, Visit visit) {
  using Counters = typename Spec::CounterTile;
  const u32 lane = Counters::indexInRow(threadInBlock());
  XL_NO_UNROLL
  for (u32 first = 0; first < count; first += Counters::kRows) {
    const u32 own = first + Counters::row(threadInBlock(), 0);
    const Entry entry = own < count ? entries[own] : 0;
    u32 place = 0;
    XL_UNROLL_BY(4)
    for (u32 i = lane; i < count; i += Counters::kThreadsPerRow) place += entries[i] > entry ? 1 : 0;
    place = reduceLanes<Counters>(place, [](u32 a, u32 b) { return a + b; });
    if (own < count && lane == 0) visit(place, entry);
  }
}

/// An Entry that a chunk's best token certainly reaches. The summary does not say where the maximum lies, so
/// it counts as the chunk's last token, which loses the most ties.
template <class Spec>
XL_FN Entry entryOfMax(f32 max, u32 chunk) {
  return entryOf(max, (chunk + 1) * Spec::ChunkTile::kCols - 1);
}

/// The tokens that lie above a range, or one thread's part of them.
struct Above {
  u32 count;
  u64 weight;
};

/// What `TokenList::gather` found in a range.
struct Gathered {
  /// The complement of the least Entry in the range, and the greatest Entry.
  Greatest<Entry, 2> ends;
  Above above;
  u32 count;
  /// Not 0 if a list lacks some tokens, which makes the other members useless.
  u32 spilled;

  XL_FN static Gathered combine(const Gathered& a, const Gathered& b) {
    return {Greatest<Entry, 2>::combine(a.ends, b.ends),
            {a.above.count + b.above.count, a.above.weight + b.above.weight},
            a.count + b.count,
            a.spilled | b.spilled};
  }
};

/// The tokens that a histogram counts: the first of the list, or else the chunks' maxima.
struct Items {
  u32 count;
  const ChunkSummary* maxima = nullptr;
};

/// Lies in shared memory. All of the block's threads make each call together, and with `isShared` all of the
/// cluster's.
template <class Spec>
class TokenList {
  using Tile = typename Spec::Tile;
  using Block = typename Spec::BlockTile;
  /// A row with fewer bins than `kMostSorted` also has fewer tokens.
  static constexpr u32 kSortable = lesser(kMostSorted, TokenHistogram<Spec>::kBins);

 public:
  TokenHistogram<Spec> histogram;
  /// A listed token is its index above its logit's bits, which is cheaper to write than an Entry.
  u64 tokens[Spec::kListed];
  /// The tokens that were found for the list, and those that it holds if not all of them fit.
  u32 found, fitted;
  Entry sorted[kSortable];
  u32 sortedCount;

  XL_FN static u64 listed(f32 logit, u32 token) { return u64{token} << 32 | bitCast<u32>(logit); }
  XL_FN Items held() const { return {found > Spec::kListed ? fitted : found}; }

  /// The items as a source of Entries (select/team.cuh).
  XL_FN auto entriesOf(Items items) const {
    return sourceOf<Block, 2>(items.count, [this, items](u32 i) {
      return items.maxima != nullptr ? entryOfMax<Spec>(items.maxima[i].max, i) : entryAt(i);
    });
  }

  /// Adds the items that are not below `range` to the histogram, and computes its running totals. Each thread
  /// may bring an amount of its own for bin 0.
  XL_OUT_OF_LINE void count(Items items, Range<Entry> range, Weights weights, bool isByWeight, u64 above,
                            bool isShared) {
    const typename TokenHistogram<Spec>::Scale scale(range);
    entriesOf(items)([&](const Entry(&entries)[2]) {
      XL_UNROLL
      for (const Entry entry : entries) {
        if (entry < range.low) continue;
        const u64 amount = isByWeight ? weights.ofLogit(logitOf(entry)) : 1;
        // Atomics on one address are slow, so a thread sums its part of bin 0 by itself.
        if (entry > range.high) {
          above += amount;
        } else {
          isByWeight ? histogram.add(scale.binOf(entry), amount) : histogram.addOne(scale.binOf(entry));
        }
      }
    });
    if (inAnyLane<Block>(above != 0)) {
      above = reduceLanes<Block>(above, [](u64 a, u64 b) { return a + b; });
      if (threadInBlock() % (1 << Block::kLaneSteps) == 0) histogram.add(0, above);
    }
    if (threadInBlock() == 0) nextGathered_ = 0;
    histogram.accumulate(isShared);
  }

  /// Sorts all of a short list, above which no token lies.
  XL_FN void sortAll(Weights weights) {
    XL_NO_UNROLL
    for (u32 i = threadInBlock(); i < found; i += Block::kThreads) gathered_[i] = entryAt(i);
    syncBlock();
    sort(found, weights, 0);
  }

  /// Sets aside the tokens of `range` for `sort`, if there are few enough. Comes after `count`. Each thread
  /// brings its part of the tokens that lie above the list.
  XL_OUT_OF_LINE Gathered gather(Range<Entry> range, Weights weights, Above above, bool isShared) {
    Entry* const own = Tile::kBlocks > 1 && isShared ? ownGathered_ : gathered_;
    Gathered all[1] = {{{}, above, 0, 0}};
    entriesOf(held())([&](const Entry(&entries)[2]) {
      XL_UNROLL
      for (const Entry entry : entries) {
        if (entry > range.high) {
          ++all[0].above.count;
          all[0].above.weight += weights.ofLogit(logitOf(entry));
        }
        if (!range.has(entry)) continue;
        all[0] = Gathered::combine(all[0], {{{~entry, entry}}, {}, 1, 0});
        if (const u32 place = addTo(nextGathered_, 1); place < kMostSorted) own[place] = entry;
      }
    });
    allReduce<Block>(all, gatheredParts_, [](int /*r*/, const Gathered& a, const Gathered& b) {
      return Gathered::combine(a, {b.ends, b.above, b.count, 0});
    });
    if (Block::kWarpSteps == 0) syncBlock();
    all[0].spilled = found > Spec::kListed ? 1 : 0;
    return Tile::kBlocks > 1 && isShared ? gatherFromCluster(all[0]) : all[0];
  }

  /// Sorts the `count` gathered tokens, best first. Afterwards the histogram has the i-th token's weight in
  /// bin i, counting from 1, and `weightAbove` in bin 0.
  XL_OUT_OF_LINE void sort(u32 count, Weights weights, u64 weightAbove) {
    forEachPlace<Spec>(gathered_, count, [&](u32 place, Entry entry) {
      sorted[place] = entry;
      histogram.set(place + 1, weights.ofLogit(logitOf(entry)));
    });
    if (threadInBlock() == 0) {
      histogram.set(0, weightAbove);
      sortedCount = count;
    }
    histogram.accumulate(false);
  }

 private:
  XL_FN Entry entryAt(u32 i) const {
    return entryOf(bitCast<f32>(static_cast<u32>(tokens[i])), static_cast<u32>(tokens[i] >> 32));
  }

  /// Gives every block the tokens that all the blocks gathered.
  XL_FN Gathered gatherFromCluster(const Gathered& own) {
    if (threadInBlock() < Tile::kBlocks)
      inPeer<Tile>(ofBlocks_[blockInGrid() % Tile::kBlocks], threadInBlock()) = own;
    syncRow<Tile>();
    Gathered all;
    XL_NO_UNROLL
    for (u32 first = 0; first < kMostSorted; first += Block::kThreads) {
      const u32 place = first + threadInBlock();
      int owner = 0;
      u32 start = 0;
      all = {};
      XL_UNROLL_BY(2)
      for (int block = 0; block < Tile::kBlocks; ++block) {
        if (all.count <= place) {
          owner = block;
          start = all.count;
        }
        all = Gathered::combine(all, ofBlocks_[block]);
      }
      if (place < lesser(all.count, kMostSorted))
        gathered_[place] = inPeer<Tile>(ownGathered_[place - start], owner);
    }
    syncBlock();
    awaitReaders<Tile>();
    return all;
  }

  alignas(16) Entry gathered_[kSortable];
  /// In a cluster, this block's part of the gathered tokens, and what each block found.
  Entry ownGathered_[Tile::kBlocks > 1 ? kMostSorted : 1];
  Gathered ofBlocks_[Tile::kBlocks];
  ReduceScratch<Block, Gathered> gatheredParts_;
  u32 nextGathered_;
};

}  // namespace xl::sampling
