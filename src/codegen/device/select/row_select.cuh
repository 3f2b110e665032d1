// Radix selection on a tile that lies in registers: finds, for each row, a bound that exactly k of its
// unsigned words reach. The radix strategy and the device function in block_top_k.cuh both use it.
//
// Each round counts the words of a range into bins in shared memory, and narrows the range to the bin that
// holds the k-th word. The first range is fitted to the data, so after one or two rounds the k-th word is
// usually the last of its bin, which ends the search. Every warp scans the bins for itself, which saves a
// barrier. A cluster has one row, and its blocks send each other their counts.
//
// Unlike Entries, words can be equal. If the range narrows to one value that too many words have, the words
// are replaced so that their columns decide. Take [7, 5, 5, 2, 5, 1] in a tile of 8 columns, and k = 3. The 7
// wins, and two of the three 5s are wanted. Each 5 becomes 8 minus its column, which gives [max, 7, 6, 0, 4,
// 0], and the next round chooses columns 0, 1 and 2.
#pragma once

#include "../tile/registers.cuh"
#include "../tile/scan.cuh"

namespace xl {

/// `Spec` provides:
/// - `Tile`, the layout of the words.
/// - `Team`, a Tile with one row over the threads that must stay in step. That is a warp, unless rows or
///   their copies span warps.
/// - `kOwnBinBits`: each lane of a row scans 2^kOwnBinBits bins.
///
/// `kExpectsTies` adds a step that notices many equal words sooner. It needs a tile of one row.
template <class Spec, class Word, bool kExpectsTies = false>
class RowSelector {
  using Tile = typename Spec::Tile;
  using Team = typename Spec::Team;
  using Words = Slots<Spec, Word>;
  static constexpr int kRowSlots = Tile::kRowSlots;
  static constexpr int kOwnBins = 1 << Spec::kOwnBinBits;
  static constexpr int kBinBits = Spec::kOwnBinBits + Tile::kLaneSteps;
  /// The scan packs two sums into a word: the count of words, shifted by this much, and the count of bins.
  static constexpr int kCountShift = kBinBits + 1;
  struct Bins {
    alignas(16) u32 counts[kOwnBins];
  };

 public:
  struct Scratch {
    /// The extra element at the end of each row takes the words that fall outside the bins.
    Bins bins[Tile::kRows][(1 << Tile::kLaneSteps) + 1];
    ReduceScratch<Tile, Greatest<Word, 2>> ranges;
    ReduceScratch<Team, Greatest<u32, 1>> unfinished;
    /// The other blocks' counts. Rounds alternate between two buffers, which saves a barrier across the
    /// cluster.
    If<(Tile::kBlocks > 1), Bins[2][Tile::kBlocks][1 << Tile::kLaneSteps], Absent> received;
  };

  XL_FN static void sync() { Team::kWarpSteps > 0 ? syncBlock() : syncWarp(); }

  /// `k` must be from 1 to the row's length. Afterwards, `words(r, s)` is among its row's best k exactly if
  /// it reaches `bounds[r]`. Returns whether words were replaced to break ties by their columns, `colOf(r,
  /// s)`.
  template <class ColOf>
  XL_FN static bool select(Words& words, u32 k, Word (&bounds)[kRowSlots], Scratch& scratch, ColOf colOf) {
    bool wereReplaced = false;
    Search searches[kRowSlots];
    clear(scratch);
    start(words, k, searches, scratch);
    if (Tile::kWarpSteps == 0) sync();
    XL_NO_UNROLL
    for (int round = 0;; ++round) {
      XL_UNROLL
      for (int r = 0; r < kRowSlots; ++r) count(words, r, searches[r], scratch);
      sync();
      if constexpr (Tile::kBlocks > 1)
        addUpCluster(scratch.bins[0], scratch.received[round % 2], 1 + round % 2);
      bool goesOn = false;
      XL_UNROLL
      for (int r = 0; r < kRowSlots; ++r) {
        Outcome outcome = narrow(r, searches[r], scratch);
        if constexpr (kExpectsTies) {
          // If k is too large for `start` to fit the range, a crowded bin in the first round is no sign of
          // ties.
          if (outcome == Outcome::crowded && !wereReplaced && (round > 0 || k <= Tile::kThreadsPerRow))
            outcome = fitToWords(words, searches[r], scratch);
        }
        if (outcome == Outcome::tied) {
          breakTies(words, r, searches[r], colOf);
          wereReplaced = true;
        }
        goesOn |= searches[r].wanted > 0;
      }
      if (!inAnyRow(goesOn, scratch)) break;
      sync();
      clear(scratch);
      sync();
    }
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) bounds[r] = searches[r].high - searches[r].span;
    return wereReplaced;
  }

 private:
  /// The result of a round. `crowded` means that many words are left in the range. `tied` means that the
  /// range is a single value, which more words have than are wanted.
  enum class Outcome : u8 { usual, crowded, tied };

  /// The best k still lack `wanted` of the words from `high - span` to `high`. Once `wanted` is 0, the search
  /// is over and `high - span` is the bound.
  struct Search {
    Word high;
    Word span;
    u32 wanted;

    XL_FN int shift() const { return greater(bitWidth(span) - kBinBits, 0); }
  };

  XL_FN static int lane() { return Tile::indexInRow(threadInBlock()) % (1 << Tile::kLaneSteps); }
  XL_FN static bool isCopy() { return Tile::copy(threadInBlock()) != 0; }

  XL_FN static void clear(Scratch& scratch) {
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      if (Tile::indexInRow(threadInBlock()) == lane() && !isCopy()) scratch.bins[Words::row(r)][lane()] = {};
    }
  }

  /// Chooses the first range. Its top is the row's maximum. If the row has at least k threads, they form k or
  /// more subsets, and the least of the subsets' maxima is the bottom, since k words are sure to reach it.
  /// Otherwise the bottom is 0.
  XL_FN static void start(const Words& words, u32 k, Search (&searches)[kRowSlots], Scratch& scratch) {
    Greatest<Word, 2> ends[kRowSlots];
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      Word best = maxOfSlots<Tile::kColSlots>([&](int s) { return words(r, s); });
      XL_UNROLL
      for (int i = 0; i < Tile::kLaneSteps; ++i) {
        if (k > Tile::kThreadsPerRow >> (i + 1)) break;
        best = greater(best, shuffle(best, Tile::step(1 << i)));
      }
      ends[r] = {{best, k <= Tile::kThreadsPerRow ? ~best : ~Word{0}}};
    }
    allReduce<Tile>(ends, scratch.ranges, Greatest<Word, 2>::combiner());
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r)
      searches[r] = {ends[r].values[0], ends[r].values[0] - ~ends[r].values[1], k};
  }

  /// The last bins may extend below the range. That does no harm, because the range has all the wanted words.
  XL_FN static void count(const Words& words, int r, const Search& search, Scratch& scratch) {
    if (isCopy() || (Tile::kRows > 1 && search.wanted == 0)) return;
    u32* bins = reinterpret_cast<u32*>(scratch.bins[Words::row(r)]);
    const int shift = search.shift();
    XL_UNROLL
    for (int s = 0; s < Tile::kColSlots; ++s) {
      countIn(bins, static_cast<u32>(lesser<Word>((search.high - words(r, s)) >> shift, 1 << kBinBits)),
              1 << kBinBits);
    }
  }

  /// Replaces this block's counts by the totals over the cluster.
  template <int kLanes>
  XL_FN static void addUpCluster(Bins* own, Bins (&received)[Tile::kBlocks][kLanes], int box) {
    u32 bytes = 0;
    for (int i = threadInBlock(); i < Tile::kBlocks * kLanes; i += Tile::kThreads)
      bytes +=
          sendToPeer(own[i % kLanes], received[blockInGrid() % Tile::kBlocks][i % kLanes], i / kLanes, box);
    awaitPeers(box, bytes);
    for (int i = threadInBlock(); i < kLanes * kOwnBins; i += Tile::kThreads) {
      const auto ofBlock = [&](int block) { return received[block][i / kOwnBins].counts[i % kOwnBins]; };
      own[i / kOwnBins].counts[i % kOwnBins] =
          foldSlots<Tile::kBlocks>(ofBlock, [](u32 a, u32 b) { return a + b; });
    }
    sync();
  }

  /// Accepts as many bins from the top as hold no more than the wanted number of words. If more words are
  /// still wanted, the next bin becomes the range.
  XL_FN static Outcome narrow(int r, Search& search, const Scratch& scratch) {
    const Bins own = scratch.bins[Words::row(r)][lane()];
    u32 through[kOwnBins];
    XL_UNROLL
    for (int i = 0; i < kOwnBins; ++i)
      through[i] = (i > 0 ? through[i - 1] : 0) + (own.counts[i] << kCountShift) + 1;
    const u32 earlier = scanLanes<Tile>(through[kOwnBins - 1]).earlier;
    const int room = static_cast<int>(((search.wanted + 1) << kCountShift) - earlier);
    u32 fitting = 0;
    XL_UNROLL
    for (int i = 0; i < kOwnBins; ++i) fitting = static_cast<int>(through[i]) < room ? through[i] : fitting;
    const Greatest<u32, 1> most{{room > 0 ? earlier + fitting : 0}};
    const u32 taken = reduceLanes<Tile>(most, Greatest<u32, 1>::combine).values[0];
    if (Tile::kRows > 1 && search.wanted == 0) return Outcome::usual;

    const int shift = search.shift();
    const u32 bins = taken % (1 << kCountShift);
    const Word depth = Word{bins} << shift;
    search.wanted -= taken >> kCountShift;
    if (search.wanted == 0) {
      if (bins <= search.span >> shift) search.span = depth - 1;
      return Outcome::usual;
    }
    search = {search.high - depth, lesser<Word>(search.span - depth, (Word{1} << shift) - 1), search.wanted};
    if (shift == 0) return Outcome::tied;
    const bool isCrowded =
        kExpectsTies && scratch.bins[0][bins / kOwnBins].counts[bins % kOwnBins] > Tile::kCols / 64 + 32;
    return isCrowded ? Outcome::crowded : Outcome::usual;
  }

  /// Shrinks the range to the least and the greatest word in it.
  XL_FN static Outcome fitToWords(const Words& words, Search& search, Scratch& scratch) {
    const Word low = search.high - search.span;
    // These are the distances from the range's two ends, inverted so that the maximum finds the nearest word.
    // The distance of a word beyond that end wraps around, and so loses.
    Greatest<Word, 2> gaps[1] = {};
    XL_UNROLL
    for (int s = 0; s < Tile::kColSlots; ++s)
      gaps[0] = gaps[0].combine(gaps[0], {{~(search.high - words(0, s)), ~(words(0, s) - low)}});
    prepareAllReduce<Tile>();
    allReduce<Tile>(gaps, scratch.ranges, Greatest<Word, 2>::combiner());
    search = {search.high - ~gaps[0].values[0], search.span - ~gaps[0].values[0] - ~gaps[0].values[1],
              search.wanted};
    return search.span == 0 ? Outcome::tied : Outcome::usual;
  }

  /// Replaces each tied word by a number that falls with its column, each better word by the maximum, and
  /// each worse word by 0.
  template <class ColOf>
  XL_FN static void breakTies(Words& words, int r, Search& search, ColOf colOf) {
    XL_UNROLL
    for (int s = 0; s < Tile::kColSlots; ++s) {
      words(r, s) = words(r, s) == search.high  ? Tile::kCols - colOf(r, s)
                    : words(r, s) > search.high ? ~Word{0}
                                                : 0;
    }
    search = {Tile::kCols, Tile::kCols - 1, search.wanted};
  }

  XL_FN static bool inAnyRow(bool holds, Scratch& scratch) {
    if constexpr (Tile::kRows == Tile::kRowSlots) return holds;
    Greatest<u32, 1> any[1] = {{{holds ? 1U : 0U}}};
    allReduce<Team>(any, scratch.unfinished, Greatest<u32, 1>::combiner());
    return any[0].values[0] != 0;
  }
};

}  // namespace xl
