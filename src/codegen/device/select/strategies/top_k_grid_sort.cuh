// The grid strategy's sort: a merge sort over the whole GPU. The list is the winners that
// top_k_grid_select.cuh found, or the row itself if most of it is wanted.
//
// `sortRuns` sorts runs of the list, one in each block. Each launch of `merge` then merges pairs of runs,
// until one is left. Every block of a merge produces a fixed range of the output, and finds the parts of the
// two inputs that it needs by binary search (the "merge path" method).
//
// For example, a block is to produce places 2 and 3 of the merge of [9, 6, 2] and [8, 7, 1]. The best 2 have
// one Entry from each list, and the best 4 have two from each. The block therefore merges [6] and [7].
//
// The result is exact because the Entries are distinct, so the blocks agree on every split. A merge keeps
// only the first k of each run, since no later Entry can be among the best k.
#pragma once

#include "../top_k/candidate_list.cuh"
#include "top_k_grid_select.cuh"

namespace xl {

/// Two sorted lists of distinct Entries, greatest first.
template <class Entry>
struct SortedPair {
  const Entry* a;
  u32 aCount;
  const Entry* b;
  u32 bCount;

  /// Returns how many of the best `count` Entries of both lists are in `a`.
  XL_FN u32 split(u32 count) const {
    u32 least = count > bCount ? count - bCount : 0;
    u32 most = lesser(count, aCount);
    while (least < most) {
      const u32 middle = least + (most - least) / 2;
      a[middle] > b[count - 1 - middle] ? least = middle + 1 : most = middle;
    }
    return least;
  }
};

template <class Spec>
class GridSort {
  using Block = typename Spec::TeamTile;
  using Entry = typename Spec::Entry;
  using Io = TopKIo<Spec>;
  static constexpr u32 kRun = Spec::kPlacesPerBlock;
  static constexpr u32 kRuns = (Spec::kSortLength + kRun - 1) / kRun;
  static constexpr u32 kEach = greater<u32>(kRun / Block::kThreads, 1);

  struct Merging {
    /// One unused Entry follows each thread's results, so that neighbouring threads write to different banks.
    Entry entries[Block::kThreads * (kEach + 1)];
    u32 splits[2];
  };

 public:
  /// Both kernels have a block for each `kRun` places of each row's list.
  XL_FN explicit GridSort(const Arguments& arguments) : arguments_(arguments) {}

  XL_FN void sortRuns() {
    auto& list = sharedAs<CandidateList<Spec>, Spec::kSharedBytes>();
    const u32 count = lengthFrom(first_, kRun);
    if (count == 0 && Spec::kMerges > 0) return;
    XL_UNROLL_BY(4)
    for (u32 i = threadInBlock(); i < count; i += Block::kThreads) list.candidates[i] = listed(first_ + i);
    syncBlock();
    if constexpr (Spec::kMerges == 0) {
      list.finish(arguments_, row_, 0, k(), count, {});
    } else {
      list.sort(count, k(), [&](u32 place, Entry entry) { scratch_.lists[0][first_ + place] = entry; });
    }
  }

  /// Produces `kRun` places of the merge of one pair of runs. The last merge writes the results.
  XL_FN void merge() {
    const int stage = static_cast<int>(arguments_.stage);
    const u64 width = u64{kRun} << stage;
    const u64 start = first_ & -(2 * width);
    const Entry* const from = scratch_.lists[stage % 2];
    const u64 second = lesser<u64>(start + width, Spec::kSortLength);
    const SortedPair<Entry> pair{from + start, lesser(lengthFrom(start, width), k()), from + second,
                                 lesser(lengthFrom(second, width), k())};
    const u32 end = lesser(pair.aCount + pair.bCount, k());
    const u32 begin = static_cast<u32>(first_ - start);
    const u32 count = begin < end ? lesser(end - begin, kRun) : 0;
    const bool isLast = stage == Spec::kMerges - 1;
    if (count > 0) {
      mergeInShared(pair, begin, count);
      for (u32 i = threadInBlock(); i < count; i += Block::kThreads) {
        const Entry entry = merging().entries[i + i / kEach];
        isLast ? Io::write(arguments_, row_, first_ + i, entry)
               : void(scratch_.lists[1 - stage % 2][first_ + i] = entry);
      }
    }
    if (isLast)
      Io::template pad<Block::kThreads>(arguments_, row_, first_ + count,
                                        lesser<i64>(i64{first_} + kRun, k()));
  }

 private:
  XL_FN static Merging& merging() { return sharedAs<Merging, Spec::kMergeSharedBytes>(); }
  XL_FN u32 k() const { return Spec::k(arguments_); }
  /// Returns how many Entries the list has from `start` on, but no more than `most`.
  XL_FN u32 lengthFrom(u64 start, u64 most) const {
    const auto length = static_cast<u32>(lengthOf<Spec>(arguments_, row_));
    const u64 all = Spec::kRounds > 0 ? lesser(length, k()) : length;
    return static_cast<u32>(start < all ? lesser(all - start, most) : 0);
  }

  XL_FN Entry listed(u32 i) const {
    if constexpr (Spec::kRounds > 0) return scratch_.lists[0][i];
    return Io::entryAt(arguments_, row_, i);
  }

  /// The block loads the parts of both lists that make up its `count` places from `begin` on. Each thread
  /// then finds its own split in shared memory, and merges `kEach` Entries.
  XL_FN static void mergeInShared(const SortedPair<Entry>& pair, u32 begin, u32 count) {
    auto& [entries, splits] = merging();
    const u32 thread = threadInBlock();
    if (thread < 2) splits[thread] = pair.split(begin + thread * count);
    syncBlock();
    const u32 aCount = splits[1] - splits[0];
    XL_UNROLL_BY(4)
    for (u32 i = thread; i < count; i += Block::kThreads)
      entries[i] = *(i < aCount ? pair.a + splits[0] + i : pair.b + (begin - splits[0]) + (i - aCount));
    syncBlock();

    const SortedPair<Entry> own{entries, aCount, entries + aCount, count - aCount};
    const u32 first = lesser(thread * kEach, count);
    u32 a = own.split(first);
    u32 b = first - a;
    Entry merged[kEach];
    XL_UNROLL
    for (Entry& entry : merged) {
      const Entry ofA = a < own.aCount ? own.a[a] : 0;
      const Entry ofB = b < own.bCount ? own.b[b] : 0;
      entry = greater(ofA, ofB);
      ofA > ofB ? ++a : ++b;
    }
    syncBlock();
    XL_UNROLL
    for (u32 i = 0; i < kEach; ++i) entries[thread * (kEach + 1) + i] = merged[i];
    syncBlock();
  }

  const Arguments& arguments_;
  const i64 row_ = arguments_.firstRowTile + blockInGrid() / kRuns;
  const u32 first_ = blockInGrid() % kRuns * kRun;
  GridScratch<Spec>& scratch_ = GridScratch<Spec>::of(arguments_, row_);
};

}  // namespace xl
