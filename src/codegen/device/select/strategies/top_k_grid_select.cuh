// The grid strategy's selection: the whole GPU finds the best k of a very long row, for any k. Blocks
// communicate only between launches, so no block ever waits for another. top_k_grid_sort.cuh then sorts the
// winners if needed.
//
// 1. `bracket` takes samples, and picks two that very likely lie on either side of the k-th Entry.
// 2. `narrowDown` runs once for each round, with a block for each slice. Round 0 reads the row, and copies
//    the Entries that reach the bracket's lower end to the slice's segment in scratch memory. Each round adds
//    the Entries in the current range to a histogram in global memory, and the next round narrows the range
//    to the bin that holds the k-th. Once exactly k Entries reach the range's lower end, each slice counts
//    its winners.
// 3. `emit` writes each slice's winners after those of the earlier slices.
//
// For example, take a row of 1,000,000, k = 100,000, and 10,000 samples. The k-th Entry is expected at rank
// 1000 among the samples, give or take 30, so the bracket runs from about the 880th sample to the 1120th.
// About 112,000 Entries go to the segments. About 88,000 of them are above the bracket, and the histograms
// find the 12,000th of the other 24,000.
//
// The result is exact whatever the samples are, because the counts decide. If the k-th Entry proves to be
// outside the bracket, the search moves to the range above or below it. A slice whose segment overflowed
// reads the input again, and so do all slices if the k-th Entry is below the bracket.
#pragma once

#include "../compact.cuh"
#include "../select.cuh"
#include "../top_k/entry_loader.cuh"
#include "../top_k/samples.cuh"

namespace xl {

/// One row's scratch memory, through which the kernels communicate.
template <class Spec>
struct GridScratch {
  using Entry = typename Spec::Entry;
  struct Search {
    /// The range of trimmed Entries that holds the k-th. Once `isDone`, exactly k reach `range.low`.
    Range<Entry> range;
    /// The number of Entries above the range.
    u32 above;
    bool isDone;
    /// Whether the segments lack Entries of the range, so that the slices must read the input.
    bool needsInput;
  };

  /// The state of the search at the start of each round.
  Search searches[Spec::kRounds + 1];
  u32 bins[greater(Spec::kRounds, 1)][1 << Spec::kSearchBinBits];
  u32 aboveBracket;
  /// How many of each slice's Entries reach the bracket, which may be more than its segment holds.
  u32 reached[Spec::kSlices];
  u32 winners[Spec::kSlices];
  Entry segments[Spec::kSlices][greater(Spec::kSegmentCapacity, 1)];
  /// The lists that are sorted. Each merge reads one and writes the other.
  Entry lists[2][Spec::kSorts ? Spec::kSortLength : 1];

  XL_FN static GridScratch& of(const Arguments& arguments, i64 row) {
    return scratchAs<GridScratch, Spec::kScratchBytes>(arguments, row);
  }
};

template <class Spec>
class GridSelection {
  using Block = typename Spec::TeamTile;
  using Entry = typename Spec::Entry;
  using Io = TopKIo<Spec>;
  using Scratch = GridScratch<Spec>;
  using Search = typename Scratch::Search;
  using Bins = Histogram<Block, Entry, Spec::kSearchBinBits>;
  static constexpr Entry kMaxTrimmed = ~Entry{0} >> Spec::kColShift;

  struct Shared {
    Selector<Block, Entry, Spec::kSearchBinBits> selector;
    Compactor<Block> compactor;
  };

 public:
  XL_FN GridSelection(const Arguments& arguments, u32 blocksPerRow)
      : arguments_(arguments), loader_(arguments, blocksPerRow) {}

  /// The first kernel, with a block for each row. It also clears the histograms.
  XL_FN void bracket() {
    for (int i = threadInBlock(); i < Spec::kRounds * Bins::kBins; i += Block::kThreads)
      scratch_.bins[i / Bins::kBins][i % Bins::kBins] = 0;
    const Samples<Spec> all(arguments_, loader_.view.firstRow, Spec::kBracketSamples);
    Entry samples[(Spec::kBracketSamples + Block::kThreads - 1) / Block::kThreads];
    XL_UNROLL
    for (u32 i = 0; i < sizeof(samples) / sizeof(Entry); ++i)
      samples[i] = all[i * Block::kThreads + threadInBlock()];

    Range<Entry> range{1, kMaxTrimmed};
    XL_NO_UNROLL
    for (int end = 0; end < 2; ++end) {
      const f32 rank = all.rankOf(wanted(), end == 0 ? Spec::kDeviations : -Spec::kDeviations);
      if (rank < 1 || rank >= all.count()) continue;
      const auto reaching = static_cast<u32>(rank);
      const Entry bound =
          trimmed(shared_.selector.raise([&](auto visit) { visit(samples); }, reaching, reaching, 1));
      range = end == 0 ? Range<Entry>{greater<Entry>(bound, 1), range.high}
                       : Range<Entry>{range.low, greater(bound, range.low)};
    }
    if (threadInBlock() != 0) return;
    scratch_.searches[0] = {range, 0, false, Spec::kSegmentCapacity == 0};
    scratch_.aboveBracket = 0;
  }

  /// The second kernel, with a block for each slice. It is launched `kRounds + 1` times, which is enough for
  /// any data. Most of those launches find the search done and return at once.
  XL_FN void narrowDown() {
    const int round = static_cast<int>(arguments_.stage);
    Search search = scratch_.searches[greater(round - 1, 0)];
    const bool wasDone = search.isDone;
    if (round > 0 && !wasDone) search = next(search, round - 1);
    if (round > 0 && loader_.view.slice == 0 && threadInBlock() == 0) scratch_.searches[round] = search;
    if (wasDone) return;

    const u32 reached = round == 0 ? fillSegment(search) : scratch_.reached[loader_.view.slice];
    Bins& bins = shared_.selector.bins;
    const typename Bins::Scale scale{search.range};
    const Entry beyond = search.isDone ? search.range.low - 1 : search.range.high;
    bins.clear();
    syncBlock();
    u32 above = 0;
    candidates(search, reached)([&](auto& entries) {
      XL_UNROLL
      for (Entry& entry : entries) {
        entry = trimmed(entry);
        above += entry > beyond ? 1 : 0;
      }
      if (!search.isDone) bins.add(entries, scale);
    });
    above = shared_.compactor.sum(above);
    if (search.isDone) {
      if (threadInBlock() == 0) scratch_.winners[loader_.view.slice] = above;
      return;
    }
    if (round == 0 && threadInBlock() == 0) addInGrid(scratch_.aboveBracket, above);
    for (int bin = threadInBlock(); bin < Bins::kBins; bin += Block::kThreads) {
      if (bins[bin] != 0) addInGrid(scratch_.bins[round][bin], bins[bin]);
    }
  }

  /// The third kernel, with a block for each slice. It writes the slice's winners, or lists them for the
  /// sort.
  XL_FN void emit() {
    const Search search = scratch_.searches[Spec::kRounds];
    const u32 first = shared_.compactor.sumOf(scratch_.winners, loader_.view.slice);
    const auto source = candidates(search, scratch_.reached[loader_.view.slice]);
    shared_.compactor.compact(source, untrimmed(search.range.low), [&](u32 place, Entry entry) {
      Spec::kSorts ? void(scratch_.lists[0][first + place] = entry)
                   : Io::write(arguments_, loader_.view.firstRow, first + place, entry);
    });
    if (!Spec::kSorts && loader_.view.slice == 0)
      Io::template pad<Block::kThreads>(arguments_, loader_.view.firstRow, wanted(), Spec::k(arguments_));
  }

 private:
  XL_FN u32 length() const { return static_cast<u32>(loader_.view.length[0]); }
  XL_FN u32 wanted() const { return lesser<u32>(Spec::k(arguments_), length()); }

  /// A trimmed Entry lacks the constant bits below the column, so that the search spends no round on them.
  XL_FN static Entry trimmed(Entry entry) { return entry >> Spec::kColShift; }
  XL_FN static Entry untrimmed(Entry bits) { return bits << Spec::kColShift; }

  XL_FN auto input() {
    return [this](auto visit) {
      loader_.start();
      loader_.sourceOf([this](int s) { return loader_.at(0, s); })(visit);
    };
  }

  /// Copies the slice's Entries that reach the bracket to its segment. Returns their number, even if they did
  /// not all fit.
  XL_FN u32 fillSegment(const Search& search) {
    Entry* const segment = scratch_.segments[loader_.view.slice];
    u32 count = 0;
    if constexpr (Spec::kSegmentCapacity > 0) {
      count = shared_.compactor.compact(input(), untrimmed(search.range.low), [&](u32 place, Entry entry) {
        if (place < Spec::kSegmentCapacity) segment[place] = entry;
      });
    }
    if (threadInBlock() == 0) scratch_.reached[loader_.view.slice] = count;
    return count;
  }

  /// Returns a source that has at least all of the slice's Entries in and above the search's range.
  XL_FN auto candidates(const Search& search, u32 reached) {
    return [this, needsInput = search.needsInput, reached](auto visit) {
      const Entry* const segment = scratch_.segments[loader_.view.slice];
      if (Spec::kSegmentCapacity == 0 || needsInput || reached > Spec::kSegmentCapacity) {
        input()(visit);
      } else {
        sourceOf<Block, 4, true>(reached, [=](u32 i) { return segment[i]; })(visit);
      }
    };
  }

  /// Narrows the search by the histogram of a finished round. Every block of the row computes this for
  /// itself, and gets the same result.
  XL_FN Search next(Search search, int round) {
    if (round == 0) search.above = scratch_.aboveBracket;
    if (wanted() == 0) return {{1, 1}, 0, true, search.needsInput};
    if (search.above >= wanted()) return {{search.range.high + 1, kMaxTrimmed}, 0, false, search.needsInput};

    Bins& bins = shared_.selector.bins;
    for (int bin = threadInBlock(); bin < Bins::kBins; bin += Block::kThreads)
      bins[bin] = scratch_.bins[round][bin];
    const auto [bin, before, through] =
        shared_.selector.findCrossing(bins.scanOwnBins(), wanted() - search.above);
    if (bin == Bins::kBins) return {{1, search.range.low - 1}, search.above + before, false, true};
    return {typename Bins::Scale{search.range}.rangeOf(bin), search.above + before,
            search.above + through == wanted(), search.needsInput};
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSearchSharedBytes>();
  EntryLoader<Spec> loader_;
  Scratch& scratch_ = Scratch::of(arguments_, loader_.view.firstRow);
};

}  // namespace xl
