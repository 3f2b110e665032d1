// Finds, for each row of a tile of unsigned words in registers, the bound that exactly k of them reach.
//
// A round counts the words in a range into bins, and narrows the range to the bin in which the k-th falls.
// The first range is fitted to the data, so one or two rounds usually end at the edge of a bin. Each warp
// scans the bins for itself, which spares a barrier. Equal words are told apart by further rounds on their
// columns. The blocks of a cluster, which has one row, send each other their counts.
#pragma once

#include "../tile/registers.cuh"
#include "../tile/scan.cuh"

namespace xl {

/// `Team` lays one row over the threads that must keep in step: a warp, unless rows or their copies span
/// warps.
/// `kExpectsTies` makes it notice many equal words sooner, for a tile of one row.
template <class Spec, class Word, bool kExpectsTies = false>
class RowSelector {
  using Tile = typename Spec::Tile;
  using Team = typename Spec::Team;
  using Words = Slots<Spec, Word>;
  static constexpr int kRowSlots = Tile::kRowSlots;
  static constexpr int kOwnBins = 1 << Spec::kOwnBinBits;
  static constexpr int kBinBits = Spec::kOwnBinBits + Tile::kLaneSteps;
  static constexpr int kCountShift = kBinBits + 1;  // Below a running count goes the number of bins in it.
  struct Bins {
    alignas(16) u32 counts[kOwnBins];
  };

 public:
  struct Scratch {
    Bins bins[Tile::kRows][(1 << Tile::kLaneSteps) + 1];  // The last is for what lies below the others.
    ReduceScratch<Tile, Greatest<Word, 2>> ranges;
    ReduceScratch<Team, Greatest<u32, 1>> unfinished;
    /// Taken in turn, which spares each round a second barrier across the cluster.
    If<(Tile::kBlocks > 1), Bins[2][Tile::kBlocks][1 << Tile::kLaneSteps], Absent> received;
  };

  XL_FN static void sync() { Team::kWarpSteps > 0 ? syncBlock() : syncWarp(); }

  /// For a k from 1 to the row's length. Afterwards a word is among its row's best k if it reaches
  /// `bounds[r]`. Returns whether any were replaced, to tell ties apart by `colOf(r, s)`.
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
          // Without a fitted start, a full bin is no surprise in the first round.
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
  /// Of a round. The range may have many words left, or only one word, which more have than are wanted.
  enum class Outcome : u8 { usual, crowded, tied };

  /// `wanted` more of the words from `high - span` to `high` are among the best. At 0, all of them are.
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

  /// Each of k groups of threads has a word that reaches the least of their maxima.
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

  /// The last bins may reach beyond the range. That does no harm, since the range has all that is wanted.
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

  XL_FN static Outcome narrow(int r, Search& search, const Scratch& scratch) {
    // Finds the most bins from the top that hold no more than is wanted.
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

  /// Shrinks the range to the words that are in it.
  XL_FN static Outcome fitToWords(const Words& words, Search& search, Scratch& scratch) {
    const Word low = search.high - search.span;
    Greatest<Word, 2> gaps[1] = {};  // Inverted, so that a word outside the range wraps round and loses.
    XL_UNROLL
    for (int s = 0; s < Tile::kColSlots; ++s)
      gaps[0] = gaps[0].combine(gaps[0], {{~(search.high - words(0, s)), ~(words(0, s) - low)}});
    prepareAllReduce<Tile>();
    allReduce<Tile>(gaps, scratch.ranges, Greatest<Word, 2>::combiner());
    search = {search.high - ~gaps[0].values[0], search.span - ~gaps[0].values[0] - ~gaps[0].values[1],
              search.wanted};
    return search.span == 0 ? Outcome::tied : Outcome::usual;
  }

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
