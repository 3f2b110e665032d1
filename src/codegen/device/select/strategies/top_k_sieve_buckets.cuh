// The sieve strategy over many blocks: a sample sort of the best part of a row. It is used when the list of
// top_k_sieve.cuh would not fit one block, or when one block would take too long to read the row.
//
// 1. `chooseSplitters` sorts the row's samples, and picks evenly spaced ones as the lower bounds of buckets.
//    The last bucket's lower bound is the sieve's bound, which is very likely below the k-th Entry.
// 2. `BucketScatter` reads the row once, with a block for each slice. It appends each Entry that passes the
//    bound to its bucket in scratch memory.
// 3. `BucketSort` sorts each bucket with one block. The counts of the earlier buckets give its first place.
// 4. Down an outer axis, `writeSorted` then writes the results with coalesced stores.
//
// For example, let k = 100, let the best samples be 95, 90, 82, 75, 71 and 60, and let the bound be the
// sixth. Three buckets get the lower bounds 90, 75 and 60. If they receive 40, 35 and 45 Entries, their
// blocks write places 0-39, 40-74 and 75-99.
//
// The result is exact whatever the samples are. Every Entry of a bucket beats every Entry of the later
// buckets, and a bucket's count is right even if its Entries did not fit. If a bucket overflowed, or fewer
// than k Entries passed, the block concerned selects its places from the row itself.
#pragma once

#include "../compact.cuh"
#include "../select.cuh"
#include "../top_k/sieve.cuh"

namespace xl {

/// With at most this many buckets, a warp's stores coalesce well enough without first being ordered by
/// bucket, and each thread adds up the buckets' counts by itself.
constexpr u32 kFewBuckets = 8;

/// One row's scratch memory, through which the kernels communicate.
template <class Spec>
struct Buckets {
  using Entry = typename Spec::Entry;
  /// The lower bound of each bucket. The last bucket also takes the few ties that BoundFilter passes
  /// below its bound.
  Entry lowerBounds[Spec::kBuckets];
  /// How many Entries belong in each bucket, which may be more than it holds.
  u32 counts[Spec::kBuckets];
  Entry entries[Spec::kBuckets][Spec::kMaxCandidates];
  /// The results in order, if `writeSorted` writes them.
  Entry sorted[Spec::kWriterBlocks > 0 ? Spec::kK : 1];

  XL_FN static Buckets& of(const Arguments& arguments, i64 row) {
    return scratchAs<Buckets, Spec::kScratchBytes>(arguments, row);
  }
};

/// The first kernel, with a block or a cluster for each row. All blocks load samples, and the first sorts
/// them.
template <class Spec>
XL_FN void chooseSplitters(const Arguments& arguments) {
  using Samplers = typename Spec::SamplerTile;
  using SplitterSort = typename Spec::SplitterSort;
  using Block = typename SplitterSort::TeamTile;
  using Entry = typename Spec::Entry;
  struct Shared {
    Entry samples[Spec::kSampleSets];
    alignas(16) Entry spare[Spec::kSampleSets];
    Histogram<Block, Entry, SplitterSort::kBinBits> bins;
    BinSorter<Block, Entry, SplitterSort::kBinBits, SplitterSort::kSortSamples> sorter;
  };
  Shared& shared = sharedAs<Shared, Spec::kSplitterSharedBytes>();
  const i64 row = arguments.firstRowTile + blockInGrid() / Samplers::kBlocks;
  const SampleSets<Spec> sets(arguments, row);
  if constexpr (Samplers::kBlocks > 1) {
    joinCluster();
    awaitCluster();
  }
  sets.template take<Samplers>([&](u32 i, Entry best) { inPeer<Samplers>(shared.samples[i], 0) = best; });
  syncRow<Samplers>();
  if (blockInGrid() % Samplers::kBlocks != 0) return;
  const u32 last = lesser(sets.safeRank(Spec::k(arguments)), sets.count() + 1);
  shared.sorter.template sort<Spec::kSampleSets>(
      shared.bins, shared.samples, shared.spare, sets.count(), last,
      [&](u32 place, Entry sample) { shared.samples[place] = sample; });
  syncBlock();
  Buckets<Spec>& buckets = Buckets<Spec>::of(arguments, row);
  for (u32 bucket = threadInBlock(); bucket < Spec::kBuckets; bucket += Block::kThreads) {
    const u32 place = ((bucket + 1) * last - 1) / Spec::kBuckets;
    buckets.lowerBounds[bucket] = place < sets.count() ? shared.samples[place] : 1;
    buckets.counts[bucket] = 0;
  }
}

/// The second kernel, with a block for each slice of a row tile. It lists the Entries that pass in shared
/// memory, and then moves them to their buckets with one global atomic for each bucket.
template <class Spec>
class BucketScatter {
  using Tile = typename Spec::Tile;
  using Team = typename Spec::ScatterTile;
  using Entry = typename Spec::Entry;
  static constexpr u32 kBuckets = Spec::kBuckets;
  static constexpr int kPaddedBuckets = 1 << Spec::kBucketBits;
  static constexpr int kParts = Spec::kPartsOfPass;

  struct TeamStorage {
    Entry lowerBounds[kPaddedBuckets];
    Histogram<Team, Entry, Spec::kScatterBinBits> bins;
    /// The offset in each bucket that this team has reserved for its Entries.
    u32 targets[kBuckets];
  };
  struct Shared {
    SieveLists<Spec> lists;
    TeamStorage teams[Team::kRows];
  };

 public:
  XL_FN explicit BucketScatter(const Arguments& arguments) : arguments_(arguments), view_(arguments) {}

  /// The winners may crowd into one slice and overflow its list. The block then starts again and takes one
  /// pass at a time. If a pass overflows too, it takes that pass in `kParts` parts, each of which is sure to
  /// fit.
  XL_FN void run() {
    const i64 row = lesser(view_.row(0), arguments_.rows - 1);
    Sieve<Spec> sieve(view_, Buckets<Spec>::of(arguments_, row).lowerBounds[kBuckets - 1]);
    // A part is a mask of slots with every `kParts`-th bit set. Shifting it left gives the next part.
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
        sieve.filterPass(pass, shared_.lists, slots);
      syncBlock();
      if (fits()) {
        forEachRowOfTeam<Spec, Team>(
            view_, [&](int r, i64 own) { moveToBuckets(r, Buckets<Spec>::of(arguments_, own)); });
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
    return maxOfSlots<Tile::kRows>([&](int r) { return shared_.lists.counts[r]; }) <= Spec::kListCapacity;
  }

  /// Moves the list of row `r` to that row's buckets.
  XL_FN void moveToBuckets(int r, Buckets<Spec>& buckets) const {
    TeamStorage& storage = shared_.teams[Team::row(threadInBlock(), 0)];
    Entry* const list = shared_.lists.entries[r];
    const u32 count = shared_.lists.counts[r];
    if (count == 0) return;
    for (u32 i = indexInTeam<Team>(); i < kPaddedBuckets; i += kTeamSize<Team>)
      storage.lowerBounds[i] = i + 1 < kBuckets ? buckets.lowerBounds[i] : 0;
    storage.bins.clear();
    ThreadItems<Team, Entry, Spec::kListCapacity> items(list, count);
    items.replace([](Entry raw) { return TopKIo<Spec>::Ranking::fromRawEntry(raw); });
    syncTeam<Team>();
    items.count(storage.bins,
                [&](Entry entry) { return searchGreater<kPaddedBuckets>(storage.lowerBounds, entry); });
    syncTeam<Team>();
    for (u32 i = indexInTeam<Team>(); i < kBuckets; i += kTeamSize<Team>)
      storage.targets[i] = addInGrid(buckets.counts[i], storage.bins[i]);

    if constexpr (kBuckets <= kFewBuckets) {
      syncTeam<Team>();
      items.scatter(storage.targets, [&](u32 bucket, u32 place, Entry entry) {
        if (place < Spec::kMaxCandidates) buckets.entries[bucket][place] = entry;
      });
    } else {
      storage.bins.setStarts(storage.bins.scanOwnBins());
      syncTeam<Team>();
      items.scatterByBin(storage.bins, list);
      writeRuns(storage, list, buckets);
    }
  }

  /// Copies a list that is ordered by bucket, so that the stores to each bucket coalesce.
  XL_FN static void writeRuns(TeamStorage& storage, const Entry* list, Buckets<Spec>& buckets) {
    auto& [lowerBounds, bins, targets] = storage;
    // At least 16 threads share a bucket, and more if some of the team would otherwise be idle.
    constexpr u32 kSharers = greater(kTeamSize<Team> / kPaddedBuckets, 16);
    for (u32 i = indexInTeam<Team>() / kSharers; i < kBuckets; i += kTeamSize<Team> / kSharers) {
      const Entry* const run = list + bins[i];
      const u32 target = lesser<u32>(targets[i], Spec::kMaxCandidates);
      const u32 length = lesser<u32>(bins[i + 1] - bins[i], Spec::kMaxCandidates - target);
      XL_UNROLL_BY(2)
      for (u32 j = indexInTeam<Team>() % kSharers; j < length; j += kSharers)
        buckets.entries[i][target + j] = run[j];
    }
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kScatterSharedBytes>();
  TileView<Spec> view_;
};

/// The third kernel, with a block for each bucket of each row.
template <class Spec>
class BucketSort {
  using Block = typename Spec::TeamTile;
  using Entry = typename Spec::Entry;
  using Io = TopKIo<Spec>;
  static constexpr u32 kRoom = Spec::kMaxCandidates;

  struct Shared {
    alignas(16) Entry spare[kRoom];
    Selector<Block, Entry, Spec::kBinBits> selector;
    BinSorter<Block, Entry, Spec::kBinBits, Spec::kSortSamples> sorter;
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
    if (isLast && Spec::kWriterBlocks == 0)
      Io::template pad<Block::kThreads>(arguments_, row_, wanted, Spec::k(arguments_));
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
      Spec::kWriterBlocks > 0 ? void(sorted[first + place] = entry)
                              : Io::write(arguments, row, first + place, entry);
    };
  }

  /// Finds places `first` to `end - 1` without the bucket, by selecting from the row's Entries below the
  /// previous bucket. About one bucket in a million needs this, so the code is short rather than fast.
  XL_FN void selectFromRow(u32 first, u32 end) const {
    Entry upperBound = bucket_ == 0 ? ~Entry{0} : buckets_.lowerBounds[bucket_ - 1] - 1;
    const auto rest = sourceOf<Block, 2>(length(), [&](u32 col) {
      const Entry entry = Io::entryAt(arguments_, row_, col);
      return entry <= upperBound ? entry : 0;
    });
    while (first < end) {
      Entry bound = 1;
      const u32 count = shared_.selector.gather(rest, lesser(end - first, kRoom - kRoom / 4), kRoom, bound,
                                                shared_.spare, false);
      sortByCounting<Block>(shared_.spare, count, writer(first, end));
      syncBlock();
      upperBound = bound - 1;
      first += count;
    }
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kBucketSharedBytes>();
  const i64 row_ = arguments_.firstRowTile + blockInGrid() / Spec::kBuckets;
  const u32 bucket_ = blockInGrid() % Spec::kBuckets;
  Buckets<Spec>& buckets_ = Buckets<Spec>::of(arguments_, row_);
};

/// The last kernel, for an outer axis. There a row's places lie far apart, so each store of a bucket's block
/// would fill only part of a sector.
template <class Spec>
XL_FN void writeSorted(const Arguments& arguments) {
  const TileView<Spec> view(arguments, Spec::kWriterBlocks);
  const i64 row = lesser(view.row(0), arguments.rows - 1);
  writeAcrossRows<Spec::kWriterBlocks>(view, Buckets<Spec>::of(arguments, row).sorted);
}

}  // namespace xl
