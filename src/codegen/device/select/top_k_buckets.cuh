// Top-k where a sieve's list is too long for a block, or its row too long to wait for one: a sample sort.
//
// Sorted samples split the best of a row into buckets. Slices of the row are sifted and dealt into those, in
// scratch memory, and a block sorts each. One whose bucket has overflowed selects its places from the row.
#pragma once

#include "compact.cuh"
#include "select.cuh"
#include "sieve.cuh"

namespace xl {

/// With up to this many, a warp's writes to them need no ordering, and a thread adds up their counts itself.
constexpr u32 kFewBuckets = 8;

/// What the kernels leave for each other, for one row.
template <class Spec>
struct Buckets {
  using Entry = typename Spec::Entry;
  /// The least Entry of each. The last is the sieve's bound, and that bucket takes what passes below it too.
  Entry floors[Spec::kBuckets];
  u32 counts[Spec::kBuckets];
  Entry entries[Spec::kBuckets][Spec::kCandidates];
  Entry sorted[Spec::kWriters > 0 ? Spec::kK : 1];

  XL_FN static Buckets& of(const Arguments& arguments, i64 row) {
    return scratchAs<Buckets, Spec::kScratchBytes>(arguments, row);
  }
};

/// A block or a cluster for each row.
template <class Spec>
XL_FN void chooseBuckets(const Arguments& arguments) {
  using Samplers = typename Spec::SamplerTile;
  using Choice = typename Spec::Choice;
  using Block = typename Choice::BlockTile;
  using Entry = typename Spec::Entry;
  struct Shared {
    Entry samples[Spec::kSampleGroups];
    alignas(16) Entry spare[Spec::kSampleGroups];
    Histogram<Block, Entry, Choice::kBinBits> bins;
    BinSorter<Block, Entry, Choice::kBinBits, Choice::kSamples> sorter;
  };
  Shared& shared = sharedAs<Shared, Spec::kChoiceBytes>();
  const i64 row = arguments.firstRowTile + blockInGrid() / Samplers::kBlocks;
  const SampleGroups<Spec> groups(arguments, row);
  if constexpr (Samplers::kBlocks > 1) {
    joinCluster();
    awaitCluster();
  }
  groups.template take<Samplers>([&](u32 i, Entry best) { inPeer<Samplers>(shared.samples[i], 0) = best; });
  syncRow<Samplers>();
  if (blockInGrid() % Samplers::kBlocks != 0) return;
  const u32 last = lesser(groups.safeRank(Spec::k(arguments)), groups.count() + 1);
  shared.sorter.template sort<Spec::kSampleGroups>(
      shared.bins, shared.samples, shared.spare, groups.count(), last,
      [&](u32 place, Entry sample) { shared.samples[place] = sample; });
  syncBlock();
  Buckets<Spec>& buckets = Buckets<Spec>::of(arguments, row);
  for (u32 bucket = threadInBlock(); bucket < Spec::kBuckets; bucket += Block::kThreads) {
    const u32 place = ((bucket + 1) * last - 1) / Spec::kBuckets;
    buckets.floors[bucket] = place < groups.count() ? shared.samples[place] : 1;
    buckets.counts[bucket] = 0;
  }
}

/// A block for each slice of a tile's rows.
template <class Spec>
class Dealer {
  using Tile = typename Spec::Tile;
  using Team = typename Spec::DealerTile;
  using Entry = typename Spec::Entry;
  static constexpr u32 kBuckets = Spec::kBuckets;
  static constexpr int kFloors = 1 << Spec::kBucketBits;
  static constexpr int kParts = Spec::kPartsOfPass;

  struct Desk {
    Entry floors[kFloors];
    Histogram<Team, Entry, Spec::kDealerBinBits> bins;
    u32 targets[kBuckets];  ///< Where the list's part of each bucket goes.
  };
  struct Shared {
    SievedLists<Spec> lists;
    Desk desks[Team::kRows];
  };

 public:
  XL_FN explicit Dealer(const Arguments& arguments) : arguments_(arguments), view_(arguments) {}

  /// Winners may crowd into one slice. Its passes are then taken singly, and if need be in parts.
  XL_FN void run() {
    const i64 row = lesser(view_.row(0), arguments_.rows - 1);
    Sieve<Spec> sieve(view_, Buckets<Spec>::of(arguments_, row).floors[kBuckets - 1]);
    constexpr auto kFirstPart = static_cast<u32>(~0U / ((u64{1} << kParts) - 1));
    int first = 0;
    int passes = Spec::kPasses;
    u32 slots = ~0U;
    XL_NO_UNROLL
    for (;;) {
      if (threadInBlock() < Tile::kRows) shared_.lists.counts[threadInBlock()] = 0;
      syncBlock();
      XL_NO_UNROLL
      for (int pass = first; pass < first + passes && !sieve.endsBefore(pass); ++pass)
        sieve.sift(pass, shared_.lists, slots);
      syncBlock();
      if (fits()) {
        forEachRowOfTeam<Spec, Team>(view_,
                                     [&](int r, i64 own) { deal(r, Buckets<Spec>::of(arguments_, own)); });
        const bool endsPass = slots >> 31 != 0;
        slots = endsPass ? ~0U : slots << 1;
        first += endsPass ? passes : 0;
        if (first == Spec::kPasses) return;
      } else {
        slots = passes > 1 ? ~0U : kFirstPart;
        passes = 1;
      }
      syncBlock();
    }
  }

 private:
  XL_FN bool fits() const {
    return maxOfSlots<Tile::kRows>([&](int r) { return shared_.lists.counts[r]; }) <= Spec::kSieved;
  }

  XL_FN void deal(int r, Buckets<Spec>& buckets) const {
    Desk& desk = shared_.desks[Team::row(threadInBlock(), 0)];
    Entry* const list = shared_.lists.entries[r];
    const u32 count = shared_.lists.counts[r];
    if (count == 0) return;
    for (u32 i = rankIn<Team>(); i < kFloors; i += kTeamSize<Team>)
      desk.floors[i] = i + 1 < kBuckets ? buckets.floors[i] : 0;
    desk.bins.clear();
    Hand<Team, Entry, Spec::kSieved> hand(list, count);
    hand.replace([](Entry draft) { return Winners<Spec>::Ranking::fromDraft(draft); });
    syncTeam<Team>();
    hand.count(desk.bins, [&](Entry entry) { return searchGreater<kFloors>(desk.floors, entry); });
    syncTeam<Team>();
    for (u32 i = rankIn<Team>(); i < kBuckets; i += kTeamSize<Team>)
      desk.targets[i] = addInGrid(buckets.counts[i], desk.bins[i]);

    if constexpr (kBuckets <= kFewBuckets) {
      syncTeam<Team>();
      hand.scatter(desk.targets, [&](u32 bucket, u32 place, Entry entry) {
        if (place < Spec::kCandidates) buckets.entries[bucket][place] = entry;
      });
    } else {
      desk.bins.setStarts(desk.bins.ownShare());
      syncTeam<Team>();
      hand.deal(desk.bins, list);
      writeRuns(desk, list, buckets);
    }
  }

  /// From a list in order of bucket, so that each gets neighbouring writes.
  XL_FN static void writeRuns(Desk& desk, const Entry* list, Buckets<Spec>& buckets) {
    auto& [floors, bins, targets] = desk;
    // As few threads share a bucket as leave none of the team idle.
    constexpr u32 kSharers = greater(kTeamSize<Team> / kFloors, 16);
    for (u32 i = rankIn<Team>() / kSharers; i < kBuckets; i += kTeamSize<Team> / kSharers) {
      const Entry* const run = list + bins[i];
      const u32 target = lesser<u32>(targets[i], Spec::kCandidates);
      const u32 length = lesser<u32>(bins[i + 1] - bins[i], Spec::kCandidates - target);
      XL_UNROLL_BY(2)
      for (u32 j = rankIn<Team>() % kSharers; j < length; j += kSharers)
        buckets.entries[i][target + j] = run[j];
    }
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kDealerBytes>();
  TileView<Spec> view_;
};

/// A block for each bucket of each row.
template <class Spec>
class BucketSort {
  using Block = typename Spec::BlockTile;
  using Entry = typename Spec::Entry;
  using Result = Winners<Spec>;
  static constexpr u32 kRoom = Spec::kCandidates;

  struct Shared {
    alignas(16) Entry spare[kRoom];
    Selector<Block, Entry, Spec::kBinBits> selector;
    BinSorter<Block, Entry, Spec::kBinBits, Spec::kSamples> sorter;
    Compactor<Block> compactor;
  };

 public:
  XL_FN explicit BucketSort(const Arguments& arguments) : arguments_(arguments) {}

  XL_FN void run() {
    const u32 count = buckets_.counts[bucket_];
    const u32 first = inEarlierBuckets();
    const u32 wanted = lesser<u32>(Spec::k(arguments_), length());
    const bool isLast = bucket_ == Spec::kBuckets - 1;
    const u32 end = isLast ? wanted : lesser(first + count, wanted);
    if (isLast && Spec::kWriters == 0)
      Result::template pad<Block::kThreads>(arguments_, row_, wanted, Spec::k(arguments_));
    if (first >= end) return;
    if (count > kRoom || first + count < end) {
      selectFromRow(first, end);
      return;
    }
    shared_.sorter.template sort<kRoom>(shared_.selector.bins, buckets_.entries[bucket_], shared_.spare,
                                        count, end - first, writer(first, end));
  }

 private:
  XL_FN u32 length() const { return static_cast<u32>(lengthOf<Spec>(arguments_, row_)); }

  XL_FN u32 inEarlierBuckets() const {
    if constexpr (Spec::kBuckets > kFewBuckets) {
      return shared_.compactor.sumOf(buckets_.counts, bucket_);
    } else {
      return foldSlots<Spec::kBuckets>([&](u32 i) { return i < bucket_ ? buckets_.counts[i] : 0; },
                                       [](u32 a, u32 b) { return a + b; });
    }
  }

  XL_FN auto writer(u32 first, u32 end) const {
    return [=, &arguments = arguments_, row = row_, sorted = buckets_.sorted](u32 place, Entry entry) {
      if (first + place >= end) return;
      Spec::kWriters > 0 ? void(sorted[first + place] = entry)
                         : Result::write(arguments, row, first + place, entry);
    };
  }

  /// About once in a million buckets, so it is short rather than quick.
  XL_FN void selectFromRow(u32 first, u32 end) const {
    Entry ceiling = bucket_ == 0 ? ~Entry{0} : buckets_.floors[bucket_ - 1] - 1;
    const auto rest = sourceOf<Block, 2>(length(), [&](u32 col) {
      const Entry entry = Result::entryAt(arguments_, row_, col);
      return entry <= ceiling ? entry : 0;
    });
    while (first < end) {
      Entry bound = 1;
      const u32 count = shared_.selector.gather(rest, lesser(end - first, kRoom - kRoom / 4), kRoom, bound,
                                                shared_.spare, false);
      sortByCounting<Block>(shared_.spare, count, writer(first, end));
      syncBlock();
      ceiling = bound - 1;
      first += count;
    }
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kBucketBytes>();
  const i64 row_ = arguments_.firstRowTile + blockInGrid() / Spec::kBuckets;
  const u32 bucket_ = blockInGrid() % Spec::kBuckets;
  Buckets<Spec>& buckets_ = Buckets<Spec>::of(arguments_, row_);
};

/// Down an outer axis, a bucket's own writes would each be to a part of a sector.
template <class Spec>
XL_FN void writeSorted(const Arguments& arguments) {
  const TileView<Spec> view(arguments, Spec::kWriters);
  const i64 row = lesser(view.row(0), arguments.rows - 1);
  writeAcrossRows<Spec::kWriters>(view, Buckets<Spec>::of(arguments, row).sorted);
}

}  // namespace xl
