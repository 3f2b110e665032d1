// A team finds the greatest of some distinct Entries, by radix selection over the range that they span.
// No list is ever cut short: when too many Entries qualify, the bound rises until they fit.
#pragma once

#include "sort.cuh"

namespace xl {

/// Lives in shared memory.
template <class Team, class Entry, int kBinBits>
class Selector {
  using Bins = Histogram<Team, Entry, kBinBits>;
  /// The least of n threads' maxima leaves about n ln(n) Entries above it, and seldom fewer than this many
  /// each.
  static constexpr u32 kLikelyPerThread = kTeamSize<Team> >= 512 ? 4 : kTeamSize<Team> >= 128 ? 2 : 1;

 public:
  /// The bin in which the wanted rank falls, and how many Entries lie before its start and before its end.
  /// If there are too few, it is the one past the last.
  struct Crossing {
    u32 bin;
    u32 before;
    u32 through;
  };

  Bins bins;

  /// Copies to `list` the Entries at or above `bound`, raising it if need be so that at least `k` and at most
  /// `most` remain. Returns their number. `likelyFits` makes it worth trying the bound as it stands.
  template <class Source>
  XL_FN u32 gather(Source source, u32 k, u32 most, Entry& bound, Entry* list, bool likelyFits) {
    XL_NO_UNROLL
    for (;; likelyFits = false) {
      if (!likelyFits) bound = raise(source, k, most, bound);
      const u32 count = collect(source, bound, list, most);
      if (count <= most) return count;
    }
  }

  /// A bound that from `k` to `most` Entries reach. At least `k` must reach `least`.
  template <class Source>
  XL_FN Entry raise(Source source, u32 k, u32 most, Entry least) {
    return narrowDown(source, k, least, [=](u32 /*before*/, u32 through) { return through <= most; })
        .range.low;
  }

  /// A bound that exactly `k` Entries reach, of more than that many. It overwrites `list`, of `size`.
  template <class Source>
  XL_FN Entry exactBound(Source source, u32 k, Entry* list, u32 size) {
    const u32 few = lesser<u32>(size - 1, 128);  // Counting among these is quicker than another round.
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

  /// A barrier must come between two calls.
  XL_FN Crossing findCrossing(const typename Bins::Share& share, u32 rank) {
    u32 before = share.before;
    const u32 through = before + share.total;
    if (before < rank && rank <= through) {
      XL_UNROLL
      for (int i = 0; i < Bins::kBinsPerThread; ++i) {
        if (before < rank) crossing_ = {Bins::firstOwnBin() + i, before, before + share.counts[i]};
        before += share.counts[i];
      }
    } else if (through < rank && rankIn<Team>() == kTeamSize<Team> - 1) {
      crossing_ = {Bins::kBins, through, through};
    }
    syncTeam<Team>();
    return crossing_;
  }

 private:
  struct Bin {
    Range<Entry> range;
    u32 before;  ///< The Entries above it.
  };

  /// Finds ever smaller bins that hold the k-th Entry, until `isDone(before, through)` of one.
  template <class Source, class IsDone>
  XL_FN Bin narrowDown(Source source, u32 k, Entry least, IsDone isDone) {
    Range<Entry> range{least, ~Entry{0}};
    u32 above = 0;
    XL_NO_UNROLL
    for (bool topOnly = k <= kLikelyPerThread * kTeamSize<Team>;; topOnly = false) {
      const typename Bins::Scale scale{bins.span(survey(source, range, topOnly))};
      source([&](const auto& entries) { bins.add(entries, scale); });
      const Crossing crossing = findCrossing(bins.ownShare(), k - above);
      if (crossing.bin == Bins::kBins) {
        range.high = scale.range.low - 1;
      } else {
        range = scale.rangeOf(crossing.bin);
        if (isDone(above + crossing.before, above + crossing.through))
          return {range, above + crossing.before};
      }
      above += crossing.before;
    }
  }

  /// What this thread's Entries in `range` span. With `topOnly`, for a range that is open above, just their
  /// greatest: bins then end at the least of the threads' maxima, which a few Entries for each thread reach.
  template <class Source>
  XL_FN static Range<Entry> survey(Source source, Range<Entry> range, bool topOnly) {
    auto seen = Range<Entry>::none();
    // One call serves both, since each inlined copy of a source adds much to the time to compile.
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

  /// Returns how many Entries reach `bound`. They are all in `list`, in no order, unless that is over `most`.
  template <class Source>
  XL_FN u32 collect(Source source, Entry bound, Entry* list, u32 most) {
    if (rankIn<Team>() == 0) count_ = 0;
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
