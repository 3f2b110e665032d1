// A team finds the best k of a source's Entries by radix selection. team.cuh defines teams and sources.
//
// Each round reads the source twice: once to find the range that the Entries span, and once to count them
// into bins over that range. A prefix sum shows which bin holds the k-th Entry, and the next round looks only
// at that bin. The result is a bound, and a last read copies the Entries that reach the bound to a list.
//
// For example, take the Entries [12, 3, 9, 14, 6, 8, 1, 11], k = 4, and 4 bins. The bins 11-14, 7-10, 3-6 and
// 1-2 count 3, 2, 2 and 1, so the 4th Entry is in 7-10. Five Entries reach the bound 7, and if the list has
// room for five, the search ends. Otherwise a second round over 8-9 gives the bound 9, which exactly four
// reach.
//
// A list is never truncated. If too many Entries reach the bound, the bound rises until they fit. That always
// ends, because the Entries are distinct and each round narrows the range.
#pragma once

#include "sort.cuh"

namespace xl {

/// An instance lives in shared memory.
template <class Team, class Entry, int kBinBits>
class Selector {
  using Bins = Histogram<Team, Entry, kBinBits>;
  /// About n ln(n) Entries reach the least of n threads' maxima, and seldom fewer than this many for each
  /// thread. For a k up to that number, the first round can ignore everything below the least maximum.
  static constexpr u32 kLikelyPerThread = kTeamSize<Team> >= 512 ? 4 : kTeamSize<Team> >= 128 ? 2 : 1;

 public:
  /// The bin that holds the Entry of a wanted rank. `before` counts the Entries in earlier bins, and
  /// `through` adds the bin's own. If the bins hold too few Entries, `bin` is `kBins`.
  struct Crossing {
    u32 bin;
    u32 before;
    u32 through;
  };

  Bins bins;

  /// Copies the Entries that reach `bound` to `list`, in no fixed order, and returns their number. If more
  /// than `most` reach it, `bound` is raised until from `k` to `most` do. With `likelyFits`, the given bound
  /// is tried first, which saves the search if the Entries fit.
  template <class Source>
  XL_FN u32 gather(Source source, u32 k, u32 most, Entry& bound, Entry* list, bool likelyFits) {
    XL_NO_UNROLL
    for (;; likelyFits = false) {
      if (!likelyFits) bound = raise(source, k, most, bound);
      const u32 count = collect(source, bound, list, most);
      if (count <= most) return count;
    }
  }

  /// Returns a bound that from `k` to `most` Entries reach. At least `k` Entries must reach `least`.
  template <class Source>
  XL_FN Entry raise(Source source, u32 k, u32 most, Entry least) {
    return narrowDown(source, k, least, [=](u32 /*before*/, u32 through) { return through <= most; })
        .range.low;
  }

  /// Returns the k-th Entry, which is a bound that exactly `k` reach. The source must have more than `k`
  /// Entries. `list` is working space for `size` Entries.
  template <class Source>
  XL_FN Entry exactBound(Source source, u32 k, Entry* list, u32 size) {
    // Counting among 128 Entries is quicker than another round.
    const u32 few = lesser<u32>(size - 1, 128);
    const Bin bin =
        narrowDown(source, k, 1, [=](u32 before, u32 through) { return through - before <= few; });
    const auto within = [&](auto visit) {
      source([&](auto& entries) {
        XL_UNROLL
        for (Entry& entry : entries) entry = entry <= bin.range.high ? entry : 0;
        visit(entries);
      });
    };
    const u32 count = collect(within, bin.range.low, list, few);
    sortByCounting<Team>(list, count, [&](u32 place, Entry entry) {
      if (bin.before + place == k - 1) list[few] = entry;
    });
    syncTeam<Team>();
    const Entry bound = list[few];
    syncTeam<Team>();
    return bound;
  }

  /// Finds the bin that holds the `rank`-th Entry, counting from 1. A barrier must separate two calls.
  XL_FN Crossing findCrossing(const typename Bins::OwnBins& own, u32 rank) {
    u32 before = own.before;
    const u32 through = before + own.total;
    if (before < rank && rank <= through) {
      XL_UNROLL
      for (int i = 0; i < Bins::kBinsPerThread; ++i) {
        if (before < rank) crossing_ = {Bins::firstOwnBin() + i, before, before + own.counts[i]};
        before += own.counts[i];
      }
    } else if (through < rank && indexInTeam<Team>() == kTeamSize<Team> - 1) {
      crossing_ = {Bins::kBins, through, through};
    }
    syncTeam<Team>();
    return crossing_;
  }

 private:
  struct Bin {
    Range<Entry> range;
    /// The number of Entries above the range.
    u32 before;
  };

  /// Finds ever smaller bins that hold the k-th Entry, until `isDone(before, through)` accepts one. Its
  /// arguments count the Entries above the bin, without and with the bin's own.
  template <class Source, class IsDone>
  XL_FN Bin narrowDown(Source source, u32 k, Entry least, IsDone isDone) {
    Range<Entry> range{least, ~Entry{0}};
    u32 above = 0;
    XL_NO_UNROLL
    for (bool topOnly = k <= kLikelyPerThread * kTeamSize<Team>;; topOnly = false) {
      const typename Bins::Scale scale{bins.clearAndFindRange(ownRange(source, range, topOnly))};
      source([&](const auto& entries) { bins.add(entries, scale); });
      const Crossing crossing = findCrossing(bins.scanOwnBins(), k - above);
      if (crossing.bin == Bins::kBins) {
        // Fewer than k Entries reach the least of the threads' maxima, so the search goes on below it.
        range.high = scale.range.low - 1;
      } else {
        range = scale.rangeOf(crossing.bin);
        if (isDone(above + crossing.before, above + crossing.through))
          return {range, above + crossing.before};
      }
      above += crossing.before;
    }
  }

  /// Returns the range that this thread's Entries within `range` span. With `topOnly`, which needs a `range`
  /// that is open above, it returns only the thread's greatest Entry. The team's bins then end at the least
  /// of the threads' maxima, and so spread over the best few Entries of each thread.
  template <class Source>
  XL_FN static Range<Entry> ownRange(Source source, Range<Entry> range, bool topOnly) {
    auto seen = Range<Entry>::none();
    // One call serves both cases, because each inlined copy of a source adds much compile time. The other
    // passes do keep their own copies: one loop for all of them compiles a fifth sooner, but runs up to 6%
    // slower on an H100.
    source([&](const auto& entries) {
      if (topOnly) {
        XL_UNROLL
        for (const Entry entry : entries) seen.high = greater(seen.high, entry);
      } else {
        seen.cover(entries, range);
      }
    });
    if (topOnly) seen.low = greater(seen.high, range.low);
    return seen;
  }

  /// Returns how many Entries reach `bound`. If that is at most `most`, they are all in `list`.
  template <class Source>
  XL_FN u32 collect(Source source, Entry bound, Entry* list, u32 most) {
    if (indexInTeam<Team>() == 0) count_ = 0;
    syncTeam<Team>();
    source([&](const auto& entries) {
      const u32 passing = countReaching(entries, bound);
      if (passing == 0) return;
      u32 place = addTo(count_, passing);
      if (place + passing > most) return;
      XL_UNROLL
      for (const Entry entry : entries) {
        if (entry >= bound) list[place++] = entry;
      }
    });
    syncTeam<Team>();
    const u32 count = count_;
    syncTeam<Team>();
    return count;
  }

  Crossing crossing_;
  u32 count_;
};

}  // namespace xl
