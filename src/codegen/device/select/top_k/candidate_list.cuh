// A block's list of candidates for a row's results, with what it needs to select, sort and write them. The
// threshold and radix strategies share it.
#pragma once

#include "../select.cuh"
#include "top_k_io.cuh"

namespace xl {

/// An instance lives in shared memory.
template <class Spec>
struct CandidateList {
  using Block = typename Spec::TeamTile;
  using Entry = typename Spec::Entry;
  using Io = TopKIo<Spec>;
  using Key = typename Io::Ranking::Key;
  using Sum = typename Io::Sum;

  union {
    alignas(16) Entry candidates[Spec::kMaxCandidates];
    /// The threshold strategy's chunk maxima, which it has finished with before it lists any candidate.
    Key maxima[greater(Spec::kSharedMaxima, 1)];
  };
  alignas(16) Entry spare[Spec::kMaxCandidates];
  Selector<Block, Entry, Spec::kBinBits> selector;
  If<(Spec::kSortSamples > 0), BinSorter<Block, Entry, Spec::kBinBits, Spec::kSortSamples>, Absent> sorter;

  /// Lists candidates for the `places` places from `first` on, out of a source of `length` Entries, and
  /// returns their number. The source must leave out the Entries above `upperBound`, which this lowers to
  /// skip the earlier places.
  template <class Source>
  XL_FN u32 gather(Source source, Entry& upperBound, u32 first, u32 places, u32 length) {
    if (first >= length) return 0;
    if (Spec::kK > Spec::kPlacesPerBlock && first > 0)
      upperBound = selector.raise(source, first, first, 1) - 1;
    Entry bound = 1;
    return selector.gather(source, places, Spec::kMaxCandidates, bound, candidates,
                           length - first <= Spec::kMaxCandidates);
  }

  /// Calls `emit(place, entry)` for the best `k` of the first `count` candidates.
  template <class Emit>
  XL_FN void sort(u32 count, u32 k, Emit emit) {
    const auto emitBest = [&](u32 place, Entry entry) {
      if (place < k) emit(place, entry);
    };
    if constexpr (Spec::kSortSamples > 0) {
      sorter.template sort<Spec::kMaxCandidates>(selector.bins, candidates, spare, count, k, emitBest);
    } else {
      sortByCounting<Block>(candidates, count, emitBest);
    }
  }

  /// Writes the best `k` of `count` candidates in order, from place `first` of the row on, and pads if there
  /// are fewer than `k`. `sum` and `total` are as for `TopKIo::write`.
  XL_FN void finish(const Arguments& arguments, i64 row, i64 first, u32 k, u32 count, const Sum& sum,
                    typename Spec::Real total = 1) {
    sort(count, k,
         [&](u32 place, Entry entry) { Io::write(arguments, row, first + place, entry, sum, total); });
    Io::template pad<Block::kThreads>(arguments, row, first + count, first + k, sum);
    if (first == 0 && threadInBlock() == 0) Io::writeLogSumExp(arguments, row, sum);
  }
};

}  // namespace xl
