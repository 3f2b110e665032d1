// A team finds the places of distinct Entries, greatest first, and calls `emit(place, entry)`.
#pragma once

#include "hand.cuh"

namespace xl {

/// How many of `list[begin]` to `list[end - 1]` are greater than `entry`.
template <int kUnroll, class Entry>
XL_FN u32 countGreater(const Entry* list, u32 begin, u32 end, Entry entry) {
  u32 count = 0;
  XL_UNROLL_BY(kUnroll)
  for (u32 i = begin; i < end; ++i) count += list[i] > entry ? 1 : 0;
  return count;
}

/// For a short list.
template <class Team, class Entry, class Emit>
XL_FN void sortByCounting(const Entry* list, u32 count, Emit emit) {
  XL_NO_UNROLL
  for (u32 i = rankIn<Team>(); i < count; i += kTeamSize<Team>)
    emit(countGreater<8>(list, 0, count, list[i]), list[i]);
}

/// How many of `kCount` Entries, greatest first, are greater than `entry`. The last is not looked at.
template <int kCount, class Entry>
XL_FN u32 searchGreater(const Entry* sorted, Entry entry) {
  u32 above = 0;
  XL_UNROLL
  for (int step = kCount / 2; step > 0; step /= 2) above += sorted[above + step - 1] > entry ? step : 0;
  return above;
}

/// Cuts a range into `kParts` nearly equal parts, the greatest Entries first.
template <class Entry, u32 kParts>
class alignas(sizeof(Entry) == 4 ? 4 : 16) Parts {
 public:
  Parts() = default;
  XL_FN explicit Parts(Range<Entry> range)
      : high_(range.high), shift_(sizeof(Entry) > 4 ? greater(bitWidth(high_ - range.low) - 32, 0) : 0) {
    // Too small by more than the rounding, so that the last Entry falls short of part `kParts`.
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

/// For a long one: deals it into bins, and counts within each. Equal parts of the range make good bins for
/// smooth data. Where ties or a wide range crowd them, each gap between samples of the list gets as many bins
/// instead, which suits any data. Lives in shared memory.
template <class Team, class Entry, int kBinBits, int kSamples>
class BinSorter {
  using Bins = Histogram<Team, Entry, kBinBits>;
  static constexpr u32 kBinsInGap = Bins::kBins / kSamples;
  static constexpr u32 kCrowd = 24;  // Counting within bins of this size costs as much as sampling.

 public:
  /// Of up to `kMost`. It may leave out the places from `k` on. `spare` is aligned to 16 bytes, and has room
  /// for a multiple of four. It may be the list itself; if not, `emit` may write to that. `isCrowded` skips
  /// the equal parts.
  template <int kMost, class Emit>
  XL_FN void sort(Bins& bins, const Entry* list, Entry* spare, u32 count, u32 k, Emit emit,
                  bool isCrowded = false) {
    if (count == 0) return;
    if (rankIn<Team>() == 0) comparisons_ = 0;
    Hand<Team, Entry, kMost> hand(list, count);
    const Range<Entry> all = bins.span(hand.range());
    const Parts<Entry, Bins::kBins> equalParts(all);
    if (!isCrowded) {
      hand.count(bins, equalParts);
      setStarts(bins, k);
      isCrowded = comparisons_ > kCrowd * count;
    }
    if (isCrowded) {
      bins.clear();
      takeSamples(list, count, all);
      hand.count(bins, [&](Entry entry) { return betweenSamples(entry); });
      setStarts(bins, 0);
    }
    if (rankIn<Team>() < -count % 4) spare[count + rankIn<Team>()] = 0;
    hand.deal(bins, spare);

    XL_NO_UNROLL
    for (u32 i = rankIn<Team>(); i < count; i += kTeamSize<Team>) {
      const Entry entry = spare[i];
      const u32 bin = isCrowded ? betweenSamples(entry) : equalParts(entry);
      const u32 start = bins[bin];
      if (start >= k) break;
      emit(placeAmong(spare, start, bins[bin + 1], entry), entry);
    }
  }

 private:
  /// It goes by whole fours, since those of earlier bins are all greater, and those of later ones less.
  XL_FN static u32 placeAmong(const Entry* dealt, u32 start, u32 end, Entry entry) {
    u32 four = start / 4 * 4;
    u32 place = four;
    XL_NO_UNROLL
    do {
      place += countGreater<4>(dealt + four, 0, 4, entry);
    } while ((four += 4) < end);
    return place;
  }

  /// Also notes the work that crowded bins before place `k` would make.
  XL_FN void setStarts(Bins& bins, u32 k) {
    const typename Bins::Share share = bins.ownShare();
    bins.setStarts(share);
    u32 comparisons = 0;
    XL_UNROLL
    for (const u32 count : share.counts) comparisons += count * count;
    if (comparisons > kCrowd * kCrowd && share.before < k) addTo(comparisons_, comparisons);
    syncTeam<Team>();
  }

  XL_FN void takeSamples(const Entry* list, u32 count, Range<Entry> all) {
    const u32 taken = lesser<u32>(kSamples - 1, count);
    XL_NO_UNROLL
    for (u32 i = rankIn<Team>(); i < kSamples; i += kTeamSize<Team>)
      (i < taken ? samples_[i] : floors_[i]) = i < taken ? list[(2 * i + 1) * count / (2 * taken)] : all.low;
    syncTeam<Team>();
    sortByCounting<Team>(samples_, taken, [&](u32 place, Entry sample) { floors_[place] = sample; });
    syncTeam<Team>();
    XL_NO_UNROLL
    for (u32 i = rankIn<Team>(); i < kSamples; i += kTeamSize<Team>)
      gaps_[i] = Parts<Entry, kBinsInGap>({floors_[i], i == 0 ? all.high : floors_[i - 1]});
    syncTeam<Team>();
  }

  XL_FN u32 betweenSamples(Entry entry) const {
    const u32 gap = searchGreater<kSamples>(floors_, entry);
    return gap * kBinsInGap + gaps_[gap](entry);
  }

  Parts<Entry, kBinsInGap> gaps_[kSamples];
  Entry floors_[kSamples];
  Entry samples_[kSamples];
  u32 comparisons_;
};

}  // namespace xl
