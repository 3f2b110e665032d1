// A block finds the places of distinct Entries in shared memory, greatest first, and calls `emit(place,
// entry)`.
#pragma once

#include "histogram.cuh"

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
template <int kThreads, class Entry, class Emit>
XL_FN void sortByCounting(const Entry* list, u32 count, Emit emit) {
  XL_NO_UNROLL
  for (u32 i = threadInBlock(); i < count; i += kThreads)
    emit(countGreater<8>(list, 0, count, list[i]), list[i]);
}

/// For a long one: deals it into bins, and counts within each. Equal parts of the range make good bins for
/// smooth data. Where ties or a wide range crowd one, bins end at samples of the list instead, which suits
/// any data. Lives in shared memory.
template <class Block, class Entry, int kBinBits, int kSamples>
class BinSorter {
  using Bins = Histogram<Block, Entry, kBinBits>;
  static constexpr int kThreads = Block::kThreads;
  static constexpr u32 kCrowd = 96;  // Counting within a bin of this size costs as much as sampling.
  static_assert(kSamples < Bins::kBins);

 public:
  /// May leave out the places from `k` on. `spare` is as long as `list`.
  template <class Emit>
  XL_FN void sort(Bins& bins, const Entry* list, Entry* spare, u32 count, u32 k, Emit emit) {
    const auto source = sourceOf<kThreads, 2>(count, [=](u32 i) { return list[i]; });
    const Range<Entry> all{1, ~Entry{0}};
    if (threadInBlock() == 0) crowded_ = 0;
    auto seen = Range<Entry>::none();
    source([&](const auto& entries) { seen.cover(entries, all); });
    const typename Bins::Scale scale = bins.fit(seen);
    bool sampled = false;
    const auto binOf = [&](Entry entry) { return sampled ? samplesAbove(entry) : scale(entry); };

    XL_NO_UNROLL
    for (;; sampled = true) {
      source([&](const auto& entries) { bins.add(entries, all, binOf); });
      const typename Bins::Share share = bins.ownShare();
      u32 start = share.before;
      XL_UNROLL
      for (int i = 0; i < Bins::kBinsPerThread; start += share.counts[i++]) {
        bins[Bins::firstOwnBin() + i] = start;
        if (!sampled && share.counts[i] > kCrowd && start < k) addTo(crowded_, 1);
      }
      syncBlock();
      if (sampled || crowded_ == 0) break;
      bins.clear();
      takeSamples(list, spare, count);
    }

    // Dealing moves each bin's start to its end, which is the next one's start.
    source([&](const auto& entries) {
      XL_UNROLL
      for (const Entry entry : entries) {
        if (entry != 0) spare[addTo(bins[binOf(entry)], 1)] = entry;
      }
    });
    syncBlock();
    XL_NO_UNROLL
    for (u32 i = threadInBlock(); i < count; i += kThreads) {
      const Entry entry = spare[i];
      const u32 bin = binOf(entry);
      const u32 start = bin == 0 ? 0 : bins[bin - 1];
      if (start < k) emit(start + countGreater<2>(spare, start, bins[bin], entry), entry);
    }
  }

 private:
  XL_FN void takeSamples(const Entry* list, Entry* spare, u32 count) {
    const u32 taken = lesser<u32>(kSamples, count);
    XL_NO_UNROLL
    for (u32 i = threadInBlock(); i < kSamples; i += kThreads) {
      (i < taken ? spare[i] : samples_[i]) = i < taken ? list[i * count / taken] : 0;
    }
    syncBlock();
    sortByCounting<kThreads>(spare, taken, [&](u32 place, Entry sample) { samples_[place] = sample; });
    syncBlock();
  }

  XL_FN u32 samplesAbove(Entry entry) const {
    u32 above = 0;
    XL_UNROLL
    for (int step = kSamples / 2; step > 0; step /= 2) above += samples_[above + step - 1] > entry ? step : 0;
    return above;
  }

  Entry samples_[kSamples];
  u32 crowded_;
};

}  // namespace xl
