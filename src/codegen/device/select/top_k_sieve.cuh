// Top-k where a sieve's list fits in shared memory. A block takes a row, or several that are neighbours in
// memory. A cluster takes one, and its first block gathers the others' lists.
//
// Now and then the bound proves too high or too low. The row's team then selects from all of it.
#pragma once

#include "column_order.cuh"
#include "select.cuh"
#include "sieve.cuh"

namespace xl {

template <class Spec>
class SieveTopK {
  using Tile = typename Spec::Tile;
  using Team = typename Spec::BlockTile;
  using Entry = typename Spec::Entry;
  using Result = Winners<Spec>;
  using Ranking = typename Result::Ranking;
  static constexpr u32 kSieved = Spec::kSieved;

  /// Each warp finds a row's bound by itself, since each of a larger team's would pay for every step.
  using Warps = typename Spec::WarpTile;
  static constexpr int kBounders = lesser(Tile::kRows, Warps::kRows);

  /// What a team works with. A single row is sorted in place.
  struct Desk {
    alignas(16) Entry spare[Spec::kCandidates];
    Selector<Team, Entry, Spec::kBinBits> selector;
    If<Spec::kSorts, BinSorter<Team, Entry, Spec::kBinBits, Spec::kSamples>, ColumnOrder<Team, Spec::kCols>>
        order;
  };
  struct Shared {
    SievedLists<Spec> lists;
    Entry bounds[Tile::kRows];
    union {
      Selector<Warps, Entry, Spec::kBounderBinBits> bounders[kBounders];
      Desk desks[Team::kRows];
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
      sieve.sift(pass, shared_.lists);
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
  XL_FN Desk& desk() const { return shared_.desks[Team::row(threadInBlock(), 0)]; }
  XL_FN Entry* samplesOf(int r) const { return shared_.lists.entries[r]; }

  /// That of this thread's row.
  XL_FN Entry findBound() {
    if constexpr (Tile::kBlocks > 1) awaitCluster();
    if constexpr (Spec::kSampleGroups == 0) {
      syncBlock();
      return 1;
    } else {
      takeSamples();
      forEachRowOfTeam<Spec, Warps>(view_, [&](int r, i64 row) {
        const SampleGroups<Spec> groups(arguments_, row);
        const u32 rank = groups.safeRank(k());
        const auto samples =
            sourceOf<Warps, 4>(groups.count(), [own = samplesOf(r)](u32 i) { return own[i]; });
        const bool takesAll = length(row) <= kSieved || rank > groups.count();
        const Entry bound = takesAll ? 1
                                     : shared_.bounders[Warps::row(threadInBlock(), 0)].raise(
                                           samples, rank, rank + rank / 16 + 1, 1);
        if (rankIn<Warps>() == 0) shared_.bounds[r] = bound;
      });
      syncBlock();
      return view_.hasRow(0) ? shared_.bounds[view_.rowInTile(0)] : 1;
    }
  }

  /// Each block of a cluster gets them all.
  XL_FN void takeSamples() const {
    const auto put = [&](u32 i, Entry best) {
      Entry& sample = samplesOf(view_.rowInTile(0))[i];
      if constexpr (Tile::kBlocks > 1) {
        for (int block = 0; block < Tile::kBlocks; ++block) sendToPeer(best, sample, block, 0);
      } else {
        sample = best;
      }
    };
    if (view_.hasRow(0) && view_.owns())
      SampleGroups<Spec>(arguments_, view_.row(0)).template take<Tile>(put);
    if constexpr (Tile::kBlocks > 1) {
      awaitPeers(0, threadInBlock() == 0 ? Spec::kSampleGroups * sizeof(Entry) : 0);
    } else {
      syncBlock();
    }
  }

  XL_FN void gatherLists() const {
    const u32 own = shared_.lists.counts[0];
    const Prefix<u32> counts = scanCluster<Tile>(own, shared_.ofBlocks, 1);
    if (view_.thread == 0) shared_.lists.counts[0] = counts.total;
    const bool fits = counts.total <= kSieved;
    gatherInFirstBlock<Tile>(shared_.lists.entries[0], fits ? own : 0, counts.earlier,
                             fits ? counts.total : 0, 2);
  }

  XL_FN void finish(int r, i64 row) {
    Entry* const list = shared_.lists.entries[r];
    const u32 wanted = lesser(k(), length(row));
    u32 count = shared_.lists.counts[r];
    XL_UNROLL_BY(2)
    for (u32 i = rankIn<Team>(); i < lesser(count, kSieved); i += kTeamSize<Team>)
      list[i] = Ranking::fromDraft(list[i]);
    syncTeam<Team>();
    if (count < wanted || count > kSieved) {
      Entry bound = 1;
      const auto all =
          sourceOf<Team, 8>(length(row), [&](u32 col) { return Result::entryAt(arguments_, row, col); });
      count = desk().selector.gather(all, wanted, kSieved, bound, list, false);
    }
    if constexpr (Spec::kSorts) {
      desk().order.template sort<kSieved>(desk().selector.bins, list, Tile::kRows > 1 ? desk().spare : list,
                                          count, wanted, [&](u32 place, Entry entry) {
                                            if (place < wanted)
                                              Tile::kRows > 1 ? void(list[place] = entry)
                                                              : Result::write(arguments_, row, place, entry);
                                          });
    } else {
      writeByColumn(row, list, count, wanted);
    }
    if (Tile::kRows == 1) Result::template pad<Tile::kThreads>(arguments_, row, wanted, k());
  }

  /// The list's own order changes from run to run.
  XL_FN void writeByColumn(i64 row, const Entry* list, u32 count, u32 wanted) const {
    Entry* const winners = desk().spare;
    auto& order = desk().order;
    order.clear();
    const auto listed = sourceOf<Team, 2>(count, [=](u32 i) { return list[i]; });
    const Entry bound =
        count > wanted ? desk().selector.exactBound(listed, wanted, winners, Spec::kCandidates) : 1;
    syncBlock();
    listed([&](const auto& entries) {
      XL_UNROLL
      for (const Entry entry : entries) {
        if (entry >= bound) order.add(static_cast<u32>(Ranking::colOf(entry)));
      }
    });
    order.settle();
    for (u32 i = threadInBlock(); i < count; i += Tile::kThreads) {
      if (list[i] >= bound) winners[order.placeOf(static_cast<u32>(Ranking::colOf(list[i])))] = list[i];
    }
    syncBlock();
    for (u32 i = threadInBlock(); i < wanted; i += Tile::kThreads)
      Result::write(arguments_, row, i, winners[i]);
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSharedBytes>();
  TileView<Spec> view_;
};

}  // namespace xl
