// The grid strategy's selection: the whole GPU finds the best k of a very long row, for any k. Blocks
// communicate only between launches, so no block ever waits for another. top_k_grid_sort.cuh then sorts the
// winners if needed.
//
// 1. `bracket` takes samples, and picks two that very likely lie on either side of the k-th Entry.
// 2. `narrowDown` runs once for each round, with a block for each slice. Round 0 reads the row, and copies
//    the Entries in the bracket to the slice's segment in scratch memory. If k is a small part of the row, it
//    copies those above the bracket too (`kKeepsWinners`), and otherwise only counts them. Each round adds
//    the Entries in the current range to a histogram in global memory, and the next round narrows the range
//    to the bin that holds the k-th. Once exactly k Entries reach the range's lower end, each slice counts
//    its winners.
// 3. `emit` writes each slice's winners after those of the earlier slices. If the segments lack them, it
//    reads the row again. A sort does that by itself, and needs only the bound.
//
// For example, take a row of 1,000,000, k = 100,000, and 10,000 samples. The k-th Entry is expected at rank
// 1000 among the samples, give or take 30, so the bracket runs from about the 880th sample to the 1120th.
// About 112,000 Entries go to the segments. About 88,000 of them are above the bracket, and the histograms
// find the 12,000th of the other 24,000.
//
// The result is exact whatever the samples are, because the counts decide. If the k-th Entry proves to be
// outside the bracket, the search moves to the range above or below it. A slice whose segment overflowed
// reads the input again, and so do all slices if their segments lack the new range.
#pragma once

#include "../compact.cuh"
#include "../select.cuh"
#include "../top_k/entry_loader.cuh"
#include "../top_k/samples.cuh"
#include "../top_k/sort_scratch.cuh"

namespace xl {

/// The scratch memory through which the kernels of one row communicate.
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
  u32 bins[Spec::kRounds][1 << Spec::kSearchBinBits];
  u32 aboveBracket;
  /// How many of each slice's Entries belong in its segment, which may be more than it holds.
  u32 reached[Spec::kSlices];
  /// How many of each slice's Entries are above the bracket and were left out of its segment.
  u32 leftOut[Spec::kSlices];
  u32 winners[Spec::kSlices];
  Entry segments[Spec::kSlices][Spec::kSegmentCapacity];
};

template <class Spec>
class GridSelection {
  using Block = typename Spec::TeamTile;
  using Entry = typename Spec::Entry;
  using Io = TopKIo<Spec>;
  using Scratch = GridScratch<Spec>;
  using Search = typename Scratch::Search;
  using Bins = Histogram<Block, Entry, Spec::kSearchBinBits>;
  static constexpr int kSlots = EntryLoader<Spec>::kSlots;
  static constexpr Entry kMaxTrimmed = ~Entry{0} >> Spec::kColShift;

  struct SortAndSearch {
    SortScratch<Spec> sort;
    Scratch search;
  };
  struct Shared {
    Selector<Block, Entry, Spec::kSearchBinBits> selector;
    Compactor<Block> compactor;
  };
  struct Staging : Shared {
    Entry entries[Spec::kStaged];
  };

 public:
  XL_FN GridSelection(const Arguments& arguments, u32 blocksPerRow)
      : arguments_(arguments), loader_(arguments, blocksPerRow) {}

  /// The first kernel, with a block for each row. It also clears the histograms, and the sort's.
  XL_FN void bracket() {
    if constexpr (Spec::kSorts) sortScratch().clear();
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
    scratch_.searches[0] = {range, 0, false, false};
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
    if constexpr (Spec::kSorts && !Spec::kKeepsWinners) {
      if (search.isDone) {
        if (loader_.view.slice == 0 && threadInBlock() == 0)
          sortScratch().bound = untrimmed(search.range.low);
        return;
      }
    }

    const u32 reached = round == 0 ? fillSegment(search) : scratch_.reached[loader_.view.slice];
    Bins& bins = shared_.selector.bins;
    const typename Bins::Scale scale{search.range};
    const Entry beyond = search.isDone ? search.range.low - 1 : search.range.high;
    bins.clear();
    syncBlock();
    const bool readsInput = lacksEntries(search, reached);
    u32 above =
        Spec::kKeepsWinners || readsInput || threadInBlock() != 0 ? 0 : scratch_.leftOut[loader_.view.slice];
    candidates(readsInput, reached)([&](auto& entries) {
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
    const auto put = [&](u32 place, Entry entry) {
      if constexpr (Spec::kSorts) {
        sortScratch().lists[0].set(first + place, entry);
      } else {
        Io::write(arguments_, loader_.view.firstRow, first + place, entry);
      }
    };
    const Entry bound = untrimmed(search.range.low);
    if constexpr (Spec::kKeepsWinners) {
      const u32 reached = scratch_.reached[loader_.view.slice];
      shared_.compactor.compact(candidates(lacksEntries(search, reached), reached), bound, put);
    } else {
      compactInput(bound, put);
    }
    if (!Spec::kSorts && loader_.view.slice == 0)
      Io::template pad<Block::kThreads>(arguments_, loader_.view.firstRow, wanted(), Spec::k(arguments_));
  }

 private:
  XL_FN SortScratch<Spec>& sortScratch() const {
    return SortScratch<Spec>::of(arguments_, loader_.view.firstRow);
  }
  XL_FN Scratch& searchScratch() const {
    if constexpr (Spec::kSorts) {
      return scratchAs<SortAndSearch, Spec::kScratchBytes>(arguments_, loader_.view.firstRow).search;
    } else {
      return scratchAs<Scratch, Spec::kScratchBytes>(arguments_, loader_.view.firstRow);
    }
  }

  XL_FN u32 length() const { return static_cast<u32>(loader_.view.length[0]); }
  XL_FN u32 wanted() const { return lesser<u32>(Spec::k(arguments_), length()); }

  /// A trimmed Entry lacks the constant bits below the column, so that the search spends no round on them.
  XL_FN static Entry trimmed(Entry entry) { return entry >> Spec::kColShift; }
  XL_FN static Entry untrimmed(Entry bits) { return bits << Spec::kColShift; }

  XL_FN auto input() {
    return [this](auto visit) {
      loader_.start();
      int pass = 0;
      loader_.sourceOf([this](int s) { return loader_.at(0, s); })([&](auto& entries) {
        // Where many Entries win, the work between two passes' loads is long enough to hide a prefetch.
        if (!Spec::kKeepsWinners && ++pass < Spec::kPasses) {
          TileView<Spec> next = loader_.view;
          next.moveTo(pass);
          Fragment<Spec, typename Spec::Input>::prefetch(next);
        }
        visit(entries);
      });
    };
  }

  /// Fills the slice's segment. Returns how many Entries belong there, even if they did not all fit.
  XL_FN u32 fillSegment(const Search& search) {
    Entry* const segment = scratch_.segments[loader_.view.slice];
    const Entry low = untrimmed(search.range.low);
    const Entry high = untrimmed(search.range.high) | (untrimmed(1) - 1);
    u32 leftOut = 0;
    u32 count = 0;
    int turn = 0;
    input()([&](const auto& entries) {
      Marks<kSlots> kept(entries, [=](Entry entry) { return entry >= low; });
      if constexpr (!Spec::kKeepsWinners) {
        const Marks<kSlots> above(entries, [=](Entry entry) { return entry > high; });
        kept.remove(above);
        leftOut += above.count();
      }
      const Prefix<u32> prefix = shared_.compactor.scan(kept.count(), turn);
      u32 place = count + prefix.earlier;
      count += prefix.total;
      if (count > Spec::kSegmentCapacity) return;
      XL_UNROLL
      for (int s = 0; s < kSlots; ++s) {
        storeIf(kept.has(s), segment + place, bitCast<Packet<u32, sizeof(Entry) / 4>>(entries[s]));
        place += kept.has(s) ? 1 : 0;
      }
    });
    keepStoresInOrder();
    syncBlock();
    if constexpr (!Spec::kKeepsWinners) leftOut = shared_.compactor.sum(leftOut);
    if (threadInBlock() == 0) {
      scratch_.reached[loader_.view.slice] = count;
      scratch_.leftOut[loader_.view.slice] = leftOut;
    }
    return count;
  }

  /// Calls `put(place, entry)` for the slice's Entries that reach `bound`. They pass through shared memory,
  /// so that neighbouring threads get neighbouring places and their stores coalesce.
  template <class Put>
  XL_FN void compactInput(Entry bound, Put put) {
    Entry* const staged = sharedAs<Staging, Spec::kEmitSharedBytes>().entries;
    constexpr bool kAlwaysFits = Spec::kStaged >= Block::kThreads * kSlots;
    u32 done = 0;
    int turn = 0;
    input()([&](const auto& entries) {
      const Marks<kSlots> winners(entries, [=](Entry entry) { return entry >= bound; });
      const Prefix<u32> prefix = shared_.compactor.scan(winners.count(), turn);
      XL_NO_UNROLL
      for (u32 first = 0; first < prefix.total; first += Spec::kStaged) {
        u32 place = prefix.earlier - first;
        XL_UNROLL
        for (int s = 0; s < kSlots; ++s) {
          if (!winners.has(s)) continue;
          if (kAlwaysFits || place < Spec::kStaged) staged[place] = entries[s];
          ++place;
        }
        syncBlock();
        const u32 count = lesser(prefix.total - first, Spec::kStaged);
        XL_UNROLL_BY(4)
        for (u32 i = threadInBlock(); i < count; i += Block::kThreads) put(done + first + i, staged[i]);
        syncBlock();
        if (kAlwaysFits) break;
      }
      done += prefix.total;
    });
  }

  /// Returns whether the slice's segment may lack Entries of the search's range.
  XL_FN static bool lacksEntries(const Search& search, u32 reached) {
    return search.needsInput || reached > Spec::kSegmentCapacity;
  }

  /// Returns the source of the `reached` Entries in the slice's segment, or else of the slice's input. That
  /// is seldom needed, so it is read one slot at a time, which compiles much sooner than `input` does.
  XL_FN auto candidates(bool readsInput, u32 reached) {
    return [this, readsInput, reached](auto visit) {
      TileView<Spec>& view = loader_.view;
      const u32 count = readsInput ? Spec::kPasses * kSlots * Block::kThreads : reached;
      sourceOf<Block, 4, true>(count, [&](u32 i) {
        if (!readsInput) return scratch_.segments[view.slice][i];
        const u32 step = i / Block::kThreads;
        const int s = static_cast<int>(step % kSlots);
        view.moveTo(static_cast<int>(step / kSlots));
        return Io::entryAt(arguments_, view.firstRow, view.col(0, s), view.owns() && view.holds(0, s));
      })(visit);
    };
  }

  /// Narrows the search by the histogram of a finished round. Every block of the row computes this for
  /// itself, and gets the same result.
  XL_FN Search next(Search search, int round) {
    if (round == 0) search.above = scratch_.aboveBracket;
    if (wanted() == 0) return {{1, 1}, 0, true, search.needsInput};
    if (search.above >= wanted())
      return {{search.range.high + 1, kMaxTrimmed}, 0, false, search.needsInput || !Spec::kKeepsWinners};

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
  Scratch& scratch_ = searchScratch();
};

}  // namespace xl
