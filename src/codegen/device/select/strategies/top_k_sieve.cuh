// The sieve strategy in one kernel, for a k whose candidates fit in shared memory. top_k_sieve_buckets.cuh
// has the form for longer lists.
//
// 1. Samples of the row give a bound that is very likely a little below the k-th Entry. A row that fits the
//    list gets a bound that every Entry reaches.
// 2. One read of the row lists every Entry that reaches the bound (sieve.cuh).
// 3. A team sorts the list and writes the best k. For unsorted results it may instead select the best k and
//    write them in order of column.
//
// For example, take a row of 10,000, k = 1000, and 500 samples. The k-th Entry is expected at rank 50 among
// the samples, give or take 7. With a margin of 3.75 deviations, rounded up as in `safeRank`, the bound is
// the 78th best sample, so about 1560 Entries are listed.
//
// The result is exact whatever the samples are. The list has the row's best n Entries for some n, and the
// kernel counts n. If n is less than k, or more than the list holds, the team discards the list and runs
// radix selection on the whole row. Misleading samples therefore cost only time.
//
// A block takes one row, or several rows that are neighbours in memory. A cluster takes one row, and its
// first block gathers the other blocks' lists.
#pragma once

#include "../column_order.cuh"
#include "../select.cuh"
#include "../top_k/sieve.cuh"

namespace xl {

template <class Spec>
class SieveTopK {
  using Tile = typename Spec::Tile;
  using Team = typename Spec::TeamTile;
  using Entry = typename Spec::Entry;
  using Io = TopKIo<Spec>;
  using Ranking = typename Io::Ranking;
  static constexpr u32 kListCapacity = Spec::kListCapacity;

  /// One warp finds each row's bound. The samples are few, and in a larger team every warp would pay for
  /// every step.
  using Warps = typename Spec::WarpTile;
  static constexpr int kBoundSelectors = lesser(Tile::kRows, Warps::kRows);

  /// One team's shared memory. A tile of one row sorts its list in place, and needs no `spare` for that.
  struct TeamStorage {
    alignas(16) Entry spare[Spec::kMaxCandidates];
    Selector<Team, Entry, Spec::kBinBits> selector;
    If<Spec::kSorts, BinSorter<Team, Entry, Spec::kBinBits, Spec::kSortSamples>,
       ColumnOrder<Team, Spec::kCols>>
        order;
  };
  struct Shared {
    SieveLists<Spec> lists;
    Entry bounds[Tile::kRows];
    union {
      Selector<Warps, Entry, Spec::kBoundBinBits> boundSelectors[kBoundSelectors];
      TeamStorage teams[Team::kRows];
    };
    u32 ofBlocks[Tile::kBlocks];
  };

 public:
  XL_FN explicit SieveTopK(const Arguments& arguments) : arguments_(arguments), view_(arguments, 1) {}

  XL_FN void run() {
    if constexpr (Tile::kBlocks > 1) joinCluster();
    if (threadInBlock() < Tile::kRows) shared_.lists.counts[threadInBlock()] = 0;
    Sieve<Spec> sieve(view_, findBound());
    XL_NO_UNROLL
    for (int pass = 0; pass < Spec::kPasses && !sieve.endsBefore(pass); ++pass)
      sieve.filterPass(pass, shared_.lists);
    syncBlock();
    if constexpr (Tile::kBlocks > 1) gatherLists();
    if (view_.thread >= Tile::kThreads) return;
    forEachRowOfTeam<Spec, Team>(view_, [&](int r, i64 row) { finish(r, row); });
    if constexpr (Tile::kRows > 1) {
      syncBlock();
      writeAcrossRows<1>(view_, shared_.lists.entries[view_.rowInTile(0)]);
    }
  }

 private:
  XL_FN u32 k() const { return Spec::k(arguments_); }
  XL_FN u32 length(i64 row) const { return static_cast<u32>(lengthOf<Spec>(arguments_, row)); }
  XL_FN TeamStorage& storage() const { return shared_.teams[Team::row(threadInBlock(), 0)]; }
  /// The samples borrow the row's list, which is not needed until the bound is known.
  XL_FN Entry* samplesOf(int r) const { return shared_.lists.entries[r]; }

  /// Returns the bound of this thread's row. A bound of 1 passes every Entry.
  XL_FN Entry findBound() {
    if constexpr (Tile::kBlocks > 1) awaitCluster();
    if constexpr (Spec::kSampleSets == 0) {
      syncBlock();
      return 1;
    } else {
      takeSamples();
      forEachRowOfTeam<Spec, Warps>(view_, [&](int r, i64 row) {
        const SampleSets<Spec> sets(arguments_, row);
        const u32 rank = sets.safeRank(k());
        const auto samples = sourceOf<Warps, 4>(sets.count(), [own = samplesOf(r)](u32 i) { return own[i]; });
        const bool takesAll = length(row) <= kListCapacity || rank > sets.count();
        const Entry bound = takesAll ? 1
                                     : shared_.boundSelectors[Warps::row(threadInBlock(), 0)].raise(
                                           samples, rank, rank + rank / 16 + 1, 1);
        if (indexInTeam<Warps>() == 0) shared_.bounds[r] = bound;
      });
      syncBlock();
      return view_.hasRow(0) ? shared_.bounds[view_.rowInTile(0)] : 1;
    }
  }

  /// Loads the samples into shared memory. Every block of a cluster gets all of them, and finds the same
  /// bound.
  XL_FN void takeSamples() const {
    const auto put = [&](u32 i, Entry best) {
      Entry& sample = samplesOf(view_.rowInTile(0))[i];
      if constexpr (Tile::kBlocks > 1) {
        for (int block = 0; block < Tile::kBlocks; ++block) sendToPeer(best, sample, block, 0);
      } else {
        sample = best;
      }
    };
    if (view_.hasRow(0) && view_.owns()) SampleSets<Spec>(arguments_, view_.row(0)).template take<Tile>(put);
    if constexpr (Tile::kBlocks > 1) {
      awaitPeers(0, threadInBlock() == 0 ? Spec::kSampleSets * sizeof(Entry) : 0);
    } else {
      syncBlock();
    }
  }

  /// Moves a cluster's lists to its first block, unless they would overflow it.
  XL_FN void gatherLists() const {
    const u32 own = shared_.lists.counts[0];
    const Prefix<u32> counts = scanCluster<Tile>(own, shared_.ofBlocks, 1);
    if (view_.thread == 0) shared_.lists.counts[0] = counts.total;
    const bool fits = counts.total <= kListCapacity;
    gatherInFirstBlock<Tile>(shared_.lists.entries[0], fits ? own : 0, counts.earlier,
                             fits ? counts.total : 0, 2);
  }

  /// Turns the list of row `r` into results. With several rows in a tile, the sorted results stay in the list
  /// for `writeAcrossRows`.
  XL_FN void finish(int r, i64 row) {
    Entry* const list = shared_.lists.entries[r];
    const u32 wanted = lesser(k(), length(row));
    u32 count = shared_.lists.counts[r];
    XL_UNROLL_BY(2)
    for (u32 i = indexInTeam<Team>(); i < lesser(count, kListCapacity); i += kTeamSize<Team>)
      list[i] = Ranking::fromRawEntry(list[i]);
    syncTeam<Team>();
    // The bound was too high or too low, so select from the whole row.
    if (count < wanted || count > kListCapacity) {
      Entry bound = 1;
      const auto all =
          sourceOf<Team, 8>(length(row), [&](u32 col) { return Io::entryAt(arguments_, row, col); });
      count = storage().selector.gather(all, wanted, kListCapacity, bound, list, false);
    }
    if constexpr (Spec::kSorts) {
      storage().order.template sort<kListCapacity>(
          storage().selector.bins, list, Tile::kRows > 1 ? storage().spare : list, count, wanted,
          [&](u32 place, Entry entry) {
            if (place < wanted)
              Tile::kRows > 1 ? void(list[place] = entry) : Io::write(arguments_, row, place, entry);
          });
    } else {
      writeByColumn(row, list, count, wanted);
    }
    if (Tile::kRows == 1) Io::template pad<Tile::kThreads>(arguments_, row, wanted, k());
  }

  /// Writes the best `wanted` of the list in order of column. The list's own order comes from atomics, and so
  /// changes from run to run.
  XL_FN void writeByColumn(i64 row, const Entry* list, u32 count, u32 wanted) const {
    Entry* const winners = storage().spare;
    auto& order = storage().order;
    order.clear();
    const auto listed = sourceOf<Team, 2>(count, [=](u32 i) { return list[i]; });
    const Entry bound =
        count > wanted ? storage().selector.exactBound(listed, wanted, winners, Spec::kMaxCandidates) : 1;
    syncBlock();
    listed([&](const auto& entries) {
      XL_UNROLL
      for (const Entry entry : entries) {
        if (entry >= bound) order.add(static_cast<u32>(Ranking::colOf(entry)));
      }
    });
    order.scan();
    for (u32 i = threadInBlock(); i < count; i += Tile::kThreads) {
      if (list[i] >= bound) winners[order.placeOf(static_cast<u32>(Ranking::colOf(list[i])))] = list[i];
    }
    syncBlock();
    for (u32 i = threadInBlock(); i < wanted; i += Tile::kThreads) Io::write(arguments_, row, i, winners[i]);
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();
  TileView<Spec> view_;
};

}  // namespace xl
