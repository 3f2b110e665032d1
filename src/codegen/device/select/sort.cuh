// A team sorts a list of distinct Entries in shared memory, greatest first.
//
// Because the Entries are distinct, an Entry's place in the sorted list is the number of Entries that are
// greater. Each sort here computes that number and calls `emit(place, entry)`, from any thread and in any
// order. In the list [12, 3, 9, 14], two Entries are greater than 9, so its place is 2.
//
// `sortByCounting` compares each Entry with all the others. `BinSorter` first scatters the list into about as
// many bins as it has Entries, so that each Entry is compared only with the few in its own bin.
#pragma once

#include "thread_items.cuh"

namespace xl {

/// Returns how many of `list[begin]` to `list[end - 1]` are greater than `entry`.
template <int kUnroll, class Entry>
XL_FN u32 countGreater(const Entry* list, u32 begin, u32 end, Entry entry) {
  u32 count = 0;
  XL_UNROLL_BY(kUnroll)
  for (u32 i = begin; i < end; ++i) count += list[i] > entry ? 1 : 0;
  return count;
}

/// Takes count^2 comparisons and no barrier, which is quickest for a short list.
template <class Team, class Entry, class Emit>
XL_FN void sortByCounting(const Entry* list, u32 count, Emit emit) {
  XL_NO_UNROLL
  for (u32 i = indexInTeam<Team>(); i < count; i += kTeamSize<Team>)
    emit(countGreater<8>(list, 0, count, list[i]), list[i]);
}

/// Returns how many of the first `kCount - 1` Entries of `sorted` are greater than `entry`, by binary search.
/// `sorted` is greatest first, and `kCount` is a power of two.
template <int kCount, class Entry>
XL_FN u32 searchGreater(const Entry* sorted, Entry entry) {
  u32 above = 0;
  XL_UNROLL
  for (int step = kCount / 2; step > 0; step /= 2) above += sorted[above + step - 1] > entry ? step : 0;
  return above;
}

/// Maps the Entries of a range to `kParts` nearly equal parts. Part 0 has the greatest Entries. Unlike a
/// Histogram's Scale it multiplies, and so uses all the parts whatever the range's width.
template <class Entry, u32 kParts>
class alignas(sizeof(Entry) == 4 ? 4 : 16) EqualParts {
 public:
  EqualParts() = default;
  XL_FN explicit EqualParts(Range<Entry> range)
      : high_(range.high), shift_(sizeof(Entry) > 4 ? greater(bitWidth(high_ - range.low) - 32, 0) : 0) {
    // The constant is just under 2^32. That outweighs the rounding errors, so that the least Entry never maps
    // to part `kParts`.
    const f32 width = greater<f32>(static_cast<f32>(distanceOf(range.low)), kParts);
    factor_ = static_cast<u32>(kParts * 0x1.ffffp31f * reciprocal(width));
  }

  XL_FN u32 operator()(Entry entry) const { return static_cast<u32>(u64{distanceOf(entry)} * factor_ >> 32); }

 private:
  XL_FN u32 distanceOf(Entry entry) const {
    return static_cast<u32>((high_ - entry) >> (shift_ & kShiftMask));
  }

  static constexpr int kShiftMask = 8 * sizeof(Entry) - 1;
  Entry high_;
  int shift_;
  u32 factor_;
};

/// Sorts a long list by scattering it into bins and counting within each bin. An instance lives in shared
/// memory.
///
/// Equal parts of the range make good bins for smooth data. If ties or outliers crowd a few of those bins,
/// the sorter instead sorts `kSamples - 1` samples of the list, and gives each gap between samples an equal
/// share of the bins.
template <class Team, class Entry, int kBinBits, int kSamples>
class BinSorter {
  using Bins = Histogram<Team, Entry, kBinBits>;
  static constexpr u32 kBinsInGap = Bins::kBins / kSamples;
  /// Counting within bins of this size costs as much as taking the samples.
  static constexpr u32 kCrowd = 24;

 public:
  /// Sorts a list of up to `kMost` Entries. Places from `k` on may or may not be emitted.
  ///
  /// `spare` is working space. It must be aligned to 16 bytes and have room for `count` rounded up to a
  /// multiple of four. It may be the list itself, and if it is not, `emit` may overwrite the list. A caller
  /// that expects ties passes `isCrowded`, which skips the attempt with equal parts.
  template <int kMost, class Emit>
  XL_FN void sort(Bins& bins, const Entry* list, Entry* spare, u32 count, u32 k, Emit emit,
                  bool isCrowded = false) {
    if (count == 0) return;
    if (indexInTeam<Team>() == 0) comparisons_ = 0;
    ThreadItems<Team, Entry, kMost> items(list, count);
    const Range<Entry> all = bins.clearAndFindRange(items.range());
    const EqualParts<Entry, Bins::kBins> equalParts(all);
    if (!isCrowded) {
      items.count(bins, equalParts);
      setStarts(bins, k);
      isCrowded = comparisons_ > kCrowd * count;
    }
    if (isCrowded) {
      bins.clear();
      takeSamples(list, count, all);
      items.count(bins, [&](Entry entry) { return betweenSamples(entry); });
      setStarts(bins, 0);
    }
    if (indexInTeam<Team>() < -count % 4) spare[count + indexInTeam<Team>()] = 0;
    items.scatterByBin(bins, spare);

    XL_NO_UNROLL
    for (u32 i = indexInTeam<Team>(); i < count; i += kTeamSize<Team>) {
      const Entry entry = spare[i];
      const u32 bin = isCrowded ? betweenSamples(entry) : equalParts(entry);
      const u32 start = bins[bin];
      if (start >= k) break;
      emit(placeAmong(spare, start, bins[bin + 1], entry), entry);
    }
  }

 private:
  /// Returns the place of an Entry whose bin is `binned[start]` to `binned[end - 1]`. The loop reads aligned
  /// vectors of four, which may reach into other bins. The count stays right, because the Entries of earlier
  /// bins are all greater and those of later bins are all less.
  XL_FN static u32 placeAmong(const Entry* binned, u32 start, u32 end, Entry entry) {
    u32 four = start / 4 * 4;
    u32 place = four;
    XL_NO_UNROLL
    do {
      place += countGreater<4>(binned + four, 0, 4, entry);
    } while ((four += 4) < end);
    return place;
  }

  /// Turns the counts into starts, and adds to `comparisons_` the work that crowded bins before place `k`
  /// would cause.
  XL_FN void setStarts(Bins& bins, u32 k) {
    const typename Bins::OwnBins own = bins.scanOwnBins();
    bins.setStarts(own);
    u32 comparisons = 0;
    XL_UNROLL
    for (const u32 count : own.counts) comparisons += count * count;
    if (comparisons > kCrowd * kCrowd && own.before < k) addTo(comparisons_, comparisons);
    syncTeam<Team>();
  }

  /// Sorts evenly spaced samples into `splitters_`, and divides each gap between them into bins.
  XL_FN void takeSamples(const Entry* list, u32 count, Range<Entry> all) {
    const u32 taken = lesser<u32>(kSamples - 1, count);
    XL_NO_UNROLL
    for (u32 i = indexInTeam<Team>(); i < kSamples; i += kTeamSize<Team>)
      (i < taken ? samples_[i] : splitters_[i]) =
          i < taken ? list[(2 * i + 1) * count / (2 * taken)] : all.low;
    syncTeam<Team>();
    sortByCounting<Team>(samples_, taken, [&](u32 place, Entry sample) { splitters_[place] = sample; });
    syncTeam<Team>();
    XL_NO_UNROLL
    for (u32 i = indexInTeam<Team>(); i < kSamples; i += kTeamSize<Team>)
      gaps_[i] = EqualParts<Entry, kBinsInGap>({splitters_[i], i == 0 ? all.high : splitters_[i - 1]});
    syncTeam<Team>();
  }

  XL_FN u32 betweenSamples(Entry entry) const {
    const u32 gap = searchGreater<kSamples>(splitters_, entry);
    return gap * kBinsInGap + gaps_[gap](entry);
  }

  EqualParts<Entry, kBinsInGap> gaps_[kSamples];
  Entry splitters_[kSamples];
  Entry samples_[kSamples];
  u32 comparisons_;
};

}  // namespace xl
