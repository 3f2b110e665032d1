// The whole grid finds the best k of a long row, for any k, in kernels that never wait for another block.
//
// A sample brackets the k-th Entry. One read then sifts what reaches the bracket into a segment for each
// slice, and rounds of histograms narrow it down to an exact bound. Nothing is cut short: a slice whose
// segment overflows is read from the input again, and so are all if the bracket lay too high.
#pragma once

#include "compact.cuh"
#include "contenders.cuh"
#include "samples.cuh"
#include "select.cuh"

namespace xl {

/// What the kernels of the grid strategy leave for each other, for one row.
template <class Spec>
struct GridScratch {
  using Entry = typename Spec::Entry;
  struct Search {
    Range<Entry> range;  ///< Of ranks. Once it is done, exactly k reach `range.low`.
    u32 above;
    bool isDone;
    bool needsInput;
  };

  /// At the start of each round.
  Search searches[Spec::kRounds + 1];
  u32 bins[greater(Spec::kRounds, 1)][1 << Spec::kSearchBits];
  u32 aboveBracket;
  u32 sifted[Spec::kSlices];
  u32 winners[Spec::kSlices];
  Entry segments[Spec::kSlices][greater(Spec::kSegment, 1)];
  /// Merges go from one to the other.
  Entry lists[2][Spec::kSorts ? Spec::kListed : 1];

  XL_FN static GridScratch& of(const Arguments& arguments, i64 row) {
    return scratchAs<GridScratch, Spec::kScratchBytes>(arguments, row);
  }
};

template <class Spec>
class GridSelection {
  using Block = typename Spec::BlockTile;
  using Entry = typename Spec::Entry;
  using Result = Winners<Spec>;
  using Scratch = GridScratch<Spec>;
  using Search = typename Scratch::Search;
  using Bins = Histogram<Block, Entry, Spec::kSearchBits>;
  static constexpr Entry kTopRank = ~Entry{0} >> Spec::kColShift;

  struct Shared {
    Selector<Block, Entry, Spec::kSearchBits> selector;
    Compactor<Block> compactor;
  };

 public:
  XL_FN GridSelection(const Arguments& arguments, u32 blocksPerRow)
      : arguments_(arguments), row_(arguments, blocksPerRow) {}

  /// A block for each row.
  XL_FN void bracket() {
    for (int i = threadInBlock(); i < Spec::kRounds * Bins::kBins; i += Block::kThreads)
      scratch_.bins[i / Bins::kBins][i % Bins::kBins] = 0;
    const Samples<Spec> all(arguments_, row_.view.firstRow, Spec::kBracketSamples);
    Entry samples[(Spec::kBracketSamples + Block::kThreads - 1) / Block::kThreads];
    XL_UNROLL
    for (u32 i = 0; i < sizeof(samples) / sizeof(Entry); ++i)
      samples[i] = all[i * Block::kThreads + threadInBlock()];

    Range<Entry> range{1, kTopRank};
    XL_NO_UNROLL
    for (int end = 0; end < 2; ++end) {
      const f32 rank = all.rankOf(wanted(), end == 0 ? Spec::kDeviations : -Spec::kDeviations);
      if (rank < 1 || rank >= all.count()) continue;
      const auto reaching = static_cast<u32>(rank);
      const Entry bound =
          rankOf(shared_.selector.raise([&](auto visit) { visit(samples); }, reaching, reaching, 1));
      range = end == 0 ? Range<Entry>{greater<Entry>(bound, 1), range.high}
                       : Range<Entry>{range.low, greater(bound, range.low)};
    }
    if (threadInBlock() != 0) return;
    scratch_.searches[0] = {range, 0, false, Spec::kSegment == 0};
    scratch_.aboveBracket = 0;
  }

  /// A block for each slice, once for each round and once more. Most rounds find the search done.
  XL_FN void narrowDown() {
    const int round = static_cast<int>(arguments_.stage);
    Search search = scratch_.searches[greater(round - 1, 0)];
    const bool wasDone = search.isDone;
    if (round > 0 && !wasDone) search = next(search, round - 1);
    if (round > 0 && row_.view.slice == 0 && threadInBlock() == 0) scratch_.searches[round] = search;
    if (wasDone) return;

    const u32 sifted = round == 0 ? sift(search) : scratch_.sifted[row_.view.slice];
    Bins& bins = shared_.selector.bins;
    const typename Bins::Scale scale{search.range};
    const Entry beyond = search.isDone ? search.range.low - 1 : search.range.high;
    bins.clear();
    syncBlock();
    u32 above = 0;
    candidates(search, sifted)([&](auto& entries) {
      XL_UNROLL
      for (Entry& entry : entries) {
        entry = rankOf(entry);
        above += entry > beyond ? 1 : 0;
      }
      if (!search.isDone) bins.add(entries, scale);
    });
    above = shared_.compactor.sum(above);
    if (search.isDone) {
      if (threadInBlock() == 0) scratch_.winners[row_.view.slice] = above;
      return;
    }
    if (round == 0 && threadInBlock() == 0) addInGrid(scratch_.aboveBracket, above);
    for (int bin = threadInBlock(); bin < Bins::kBins; bin += Block::kThreads) {
      if (bins[bin] != 0) addInGrid(scratch_.bins[round][bin], bins[bin]);
    }
  }

  /// A block for each slice writes its winners, or lists them to be sorted.
  XL_FN void emit() {
    const Search search = scratch_.searches[Spec::kRounds];
    const u32 first = shared_.compactor.sumOf(scratch_.winners, row_.view.slice);
    const auto source = candidates(search, scratch_.sifted[row_.view.slice]);
    shared_.compactor.compact(source, entryOf(search.range.low), [&](u32 place, Entry entry) {
      Spec::kSorts ? void(scratch_.lists[0][first + place] = entry)
                   : Result::write(arguments_, row_.view.firstRow, first + place, entry);
    });
    if (!Spec::kSorts && row_.view.slice == 0)
      Result::template pad<Block::kThreads>(arguments_, row_.view.firstRow, wanted(), Spec::k(arguments_));
  }

 private:
  XL_FN u32 length() const { return static_cast<u32>(row_.view.length[0]); }
  XL_FN u32 wanted() const { return lesser<u32>(Spec::k(arguments_), length()); }

  /// An Entry without the bits below its column, on which no round should be spent.
  XL_FN static Entry rankOf(Entry entry) { return entry >> Spec::kColShift; }
  XL_FN static Entry entryOf(Entry rank) { return rank << Spec::kColShift; }

  XL_FN auto input() {
    return [this](auto visit) {
      row_.start();
      row_.sourceOf([this](int s) { return row_.at(0, s); })(visit);
    };
  }

  /// Returns how many of the slice's Entries reach the bracket, which may be more than were kept.
  XL_FN u32 sift(const Search& search) {
    Entry* const segment = scratch_.segments[row_.view.slice];
    u32 count = 0;
    if constexpr (Spec::kSegment > 0) {
      count = shared_.compactor.compact(input(), entryOf(search.range.low), [&](u32 place, Entry entry) {
        if (place < Spec::kSegment) segment[place] = entry;
      });
    }
    if (threadInBlock() == 0) scratch_.sifted[row_.view.slice] = count;
    return count;
  }

  /// A source that has all of the slice's Entries from the search's range up.
  XL_FN auto candidates(const Search& search, u32 sifted) {
    return [this, needsInput = search.needsInput, sifted](auto visit) {
      const Entry* const segment = scratch_.segments[row_.view.slice];
      if (Spec::kSegment == 0 || needsInput || sifted > Spec::kSegment) {
        input()(visit);
      } else {
        sourceOf<Block, 4, true>(sifted, [=](u32 i) { return segment[i]; })(visit);
      }
    };
  }

  /// Every block of the row comes to the same, from what all of them counted in that round.
  XL_FN Search next(Search search, int round) {
    if (round == 0) search.above = scratch_.aboveBracket;
    if (wanted() == 0) return {{1, 1}, 0, true, search.needsInput};
    if (search.above >= wanted()) return {{search.range.high + 1, kTopRank}, 0, false, search.needsInput};

    Bins& bins = shared_.selector.bins;
    for (int bin = threadInBlock(); bin < Bins::kBins; bin += Block::kThreads)
      bins[bin] = scratch_.bins[round][bin];
    const auto [bin, before, through] =
        shared_.selector.findCrossing(bins.ownShare(), wanted() - search.above);
    if (bin == Bins::kBins) return {{1, search.range.low - 1}, search.above + before, false, true};
    return {typename Bins::Scale{search.range}.rangeOf(bin), search.above + before,
            search.above + through == wanted(), search.needsInput};
  }

  const Arguments& arguments_;
  Shared& shared_ = sharedAs<Shared, Spec::kSearchBytes>();
  Contenders<Spec> row_;
  Scratch& scratch_ = Scratch::of(arguments_, row_.view.firstRow);
};

}  // namespace xl
