// Scans the rows of a tile in the order of their columns, under any layout.
//
// The scan goes up through the bits of a column, from the lowest. The inverse of the layout, which the host
// prints as `Spec::Scans`, says who holds the column that differs by each bit, and so what that bit takes:
//
//   - Bits within a thread's registers make a run, which the thread adds up serially.
//   - A bit that leads to another thread is a butterfly step (tile/scan.cuh) on the runs' totals.
//   - What is left after the first `kBits` bits are the row's parts. If other warps have some, or the row has
//     edge elements or several slices, the parts' totals meet in a table in shared memory. A few lanes scan
//     each row of the table, and get the total of the earlier slices from scan_tree.cuh.
//
// The prefixes then go back down to the runs. For example, take 4096 f32 on 256 threads, with vectors of 4
// and 4 repeats. Bits 0 and 1 make runs of 4, and bits 2 to 6 take 5 shuffles for each run. That leaves 32
// parts of 128 columns, which one warp scans between two barriers.
//
// `Spec::Scans` has these members, from the ScanDesign of schedule/rows/design_scans.h:
//
//   reg(bits), thread(bits)    The xor masks of the register and the thread, for an xor of the column.
//   kBits                      The bits of a column that lie within a part.
//   kRowLanes                  The lanes that scan one row of the table, or 0 if there is no table.
//   kTableAt, kTableStride     The table's offset in shared memory, and the entries from one row to the next.
//   kLanes, kSharedAt, kBytesPerThread
//                              The room for a butterfly step that leaves the warp (tile/swap.cuh).
#pragma once

#include "../row/scans.cuh"
#include "../tile/swap.cuh"
#include "scan_tree.cuh"

namespace xl::row {

template <class Spec, class Rule, int kOptions>
class TileScan {
  using View = TileView<Spec>;
  using Tile = typename Spec::Tile;
  using Scans = typename Spec::Scans;
  using State = typename Rule::State;
  static constexpr int kRowSlots = View::kRowSlots, kBodySlots = View::kBodySlots,
                       kEdgeSlots = View::kEdgeSlots;
  static constexpr bool kIsReverse = (kOptions & kReverse) != 0, kIsExclusive = (kOptions & kExclusive) != 0;
  static_assert(sizeof(State) <= Spec::kStateBytes,
                "a scan carries more than the spec's stateSize; raise it");

 public:
  XL_FN TileScan(const View& view, const Rule& rule, ScanTurn turn) : view_(view), rule_(rule), turn_(turn) {}

  template <class X, class T>
  XL_FN void run(const X& x, T (&results)[kRowSlots * View::kSlots]) {
    endLoads();
    State body[kRowSlots][kBodySlots];
    forEach<View::kSlots>([&](int r, int s) {
      // In a forward scan with no tail, what lies beyond the row comes after every element, and needs no
      // mask. A user's function must never see it.
      const bool masks = kIsReverse || kEdgeSlots > 0 || Rule::kIsUserDefined;
      const bool counts = !masks || (view_.holds(r, s) && (!Rule::kIsUserDefined || view_.hasRow(r)));
      (s < kBodySlots ? body[r][s] : edges_[r][s - kBodySlots]) =
          counts ? static_cast<State>(x(r, s)) : rule_.identity();
    });
    scanFrom<0, 0, !kIsExclusive>(body);
    forEach<View::kSlots>([&](int r, int s) {
      results[r * View::kSlots + s] =
          rule_.finish(s < kBodySlots ? body[r][s] : edges_[r][s - kBodySlots], 0);
    });
  }

 private:
  template <int kCount, class Visit>
  XL_FN static void forEach(Visit visit) {
    XL_UNROLL
    for (int i = 0; i < kRowSlots * kCount; ++i) visit(i / kCount, i % kCount);
  }
  /// The index of the i-th of `count` items in the order of the scan.
  XL_FN static constexpr int inOrder(int i, int count) { return kIsReverse ? count - 1 - i : i; }
  XL_FN auto combiner() const {
    return [this](const State& a, const State& b) -> State { return rule_.combine(a, b); };
  }

  /// Whether a column's bit is just the next bit of the slot, after the `done` that runs have taken.
  XL_FN static constexpr bool isInRun(int bit, int done) {
    return bit < Scans::kBits && Scans::thread(1 << bit) == 0 && Scans::reg(1 << bit) == 1 << done;
  }
  XL_FN static constexpr int endOfRun(int bit, int done) {
    while (isInRun(bit, done)) ++bit, ++done;
    return bit;
  }
  XL_FN static constexpr int startOfRun(int bit, int done) {
    while (bit < Scans::kBits && !isInRun(bit, done)) ++bit;
    return bit;
  }

  template <int kCount>
  XL_FN State totalOf(const State* items) const {
    return foldSlots<kCount>([&](int i) { return items[inOrder(i, kCount)]; }, combiner());
  }
  template <int kCount, bool kInclusive>
  XL_FN void scanSerially(State* items, State carry) const {
    XL_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const State next = rule_.combine(carry, items[inOrder(i, kCount)]);
      items[inOrder(i, kCount)] = kInclusive ? State(next) : State(carry);
      carry = next;
    }
  }

  /// Replaces each item by its prefix in the whole row. Item i is the total of the 2^kBit columns round the
  /// slot `i << kDone`.
  template <int kBit, int kDone, bool kInclusive, int kCount>
  XL_FN void scanFrom(State (&items)[kRowSlots][kCount]) {
    constexpr int kRunEnd = endOfRun(kBit, kDone), kRun = 1 << (kRunEnd - kBit), kRuns = kCount / kRun;
    constexpr int kNowDone = kDone + kRunEnd - kBit, kNextRun = startOfRun(kRunEnd, kNowDone);
    Prefix<State> runs[kRowSlots][kRuns];
    forEach<kRuns>(
        [&](int r, int i) { runs[r][i] = {rule_.identity(), totalOf<kRun>(&items[r][i * kRun])}; });
    stepThrough<kRunEnd, kNextRun, kNowDone, true>(runs);
    State totals[kRowSlots][kRuns];
    // A run's first item can take in the other threads' share at once, which frees that share's registers.
    constexpr bool kHasSteps = kNextRun > kRunEnd;
    forEach<kRuns>([&](int r, int i) {
      totals[r][i] = runs[r][i].total;
      State& first = items[r][i * kRun + inOrder(0, kRun)];
      if constexpr (kHasSteps && kInclusive) first = rule_.combine(runs[r][i].earlier, first);
    });
    if constexpr (kNextRun < Scans::kBits) {
      scanFrom<kNextRun, kNowDone, false>(totals);
    } else if constexpr (Scans::kRowLanes > 0) {
      scanInTable<kNowDone>(totals);
    } else {
      static_assert(kRuns % Spec::kRepeats == 0);
      scanRepeats(totals);
    }
    forEach<kRuns>([&](int r, int i) {
      scanSerially<kRun, kInclusive>(
          &items[r][i * kRun],
          kHasSteps && !kInclusive ? rule_.combine(totals[r][i], runs[r][i].earlier) : State(totals[r][i]));
    });
  }

  /// Takes a butterfly step for each bit from `kBit` up to `kEnd`.
  template <int kBit, int kEnd, int kDone, bool kIsFirst, int kCount>
  XL_FN void stepThrough(Prefix<State> (&runs)[kRowSlots][kCount]) const {
    if constexpr (kBit < kEnd) {
      constexpr int kThread = Scans::thread(1 << kBit), kOther = Scans::reg(1 << kBit) >> kDone;
      State theirs[kRowSlots * kCount];
      forEach<kCount>([&](int r, int i) { theirs[r * kCount + i] = runs[r][i ^ kOther].total; });
      if constexpr (kThread != 0) swapWithThread<Tile, Scans, kThread>(theirs);
      forEach<kCount>([&](int r, int i) {
        const bool isSecond = ((view_.colInPass(view_.thread, r, i << kDone) >> kBit & 1) != 0) != kIsReverse;
        runs[r][i].template extend<!Rule::kIsUserDefined>(theirs[r * kCount + i], isSecond, kIsFirst,
                                                          combiner());
      });
      stepThrough<kBit + 1, kEnd, kDone, false>(runs);
    }
  }

  /// With no table, each repeat is one part, and all of a thread's items in that repeat have its total.
  template <int kCount>
  XL_FN void scanRepeats(State (&totals)[kRowSlots][kCount]) const {
    constexpr int kInRepeat = kCount / Spec::kRepeats;
    XL_UNROLL
    for (int r = 0; r < kRowSlots; ++r) {
      State repeats[Spec::kRepeats];
      XL_UNROLL
      for (int i = 0; i < Spec::kRepeats; ++i) repeats[i] = totals[r][i * kInRepeat];
      scanSerially<Spec::kRepeats, false>(repeats, rule_.identity());
      XL_UNROLL
      for (int i = 0; i < kCount; ++i) totals[r][i] = repeats[i / kInRepeat];
    }
  }

  /// A row of the table has the head's elements, then the parts, and then the tail's elements. The edge slots
  /// that a row does not need hold the identity, and come last.
  static constexpr int kParts = View::kPassCols >> Scans::kBits, kEntries = kParts + Spec::kEdgeCols;
  XL_FN static State& entry(int row, int index) {
    return reinterpret_cast<State*>(static_cast<u8*>(sharedMemory()) +
                                    Scans::kTableAt)[row * Scans::kTableStride + index];
  }
  /// Calls `visit(state, entry, writes, isEdge)` for each of the thread's parts and edge elements.
  template <int kDone, int kCount, class Visit>
  XL_FN void forEachEntry(State (&totals)[kRowSlots][kCount], Visit visit) {
    forEach<kCount>([&](int r, int i) {
      // Most layouts make the second term a constant, which becomes an immediate offset.
      const int own = view_.colInPass(view_.thread, Tile::kColsAdd ? 0 : r, Tile::kColsAdd ? 0 : i << kDone);
      const int more = Tile::kColsAdd ? view_.colInPass(0, r, i << kDone) : 0;
      visit(totals[r][i],
            entry(view_.rowInTile(r), view_.head[r] + (own >> Scans::kBits) + (more >> Scans::kBits)),
            ((own | more) & ((1 << Scans::kBits) - 1)) == 0, false);
    });
    if constexpr (kEdgeSlots > 0) {
      forEach<kEdgeSlots>([&](int r, int i) {
        const int item = view_.edgeItem(kBodySlots + i);
        if (item < Spec::kEdgeCols)
          visit(edges_[r][i], entry(view_.rowInTile(r), item < view_.head[r] ? item : kParts + item), true,
                true);
      });
    }
  }

  /// Each block of a cluster gets the whole table, and scans it for itself.
  template <int kDone, int kCount>
  XL_FN void scanInTable(State (&totals)[kRowSlots][kCount]) {
    // This barrier ends the reads of the last scan's table, and shows that a cluster's blocks have all
    // started.
    if (Tile::kBlocks > 1 || turn_.mayFollowAnother) syncRow<Tile>();
    forEachEntry<kDone>(totals, [&](const State& own, State& shared, bool writes, bool /*isEdge*/) {
      XL_UNROLL
      for (int block = 0; block < Tile::kBlocks; ++block) {
        if (writes && view_.owns()) inPeer<Tile>(shared, block) = own;
      }
    });
    syncRow<Tile>();
    constexpr int kAllLanes = Tile::kRows * Scans::kRowLanes;
    XL_NO_UNROLL
    for (int first = 0; first < kAllLanes; first += Tile::kThreads) {
      if (threadInBlock() < greater(kAllLanes, Scans::kLanes))
        scanTableRow((first + threadInBlock()) >> AdjacentLanes<Scans::kRowLanes>::kLaneSteps);
    }
    syncBlock();
    forEachEntry<kDone>(totals, [&](State& own, const State& shared, bool /*writes*/, bool isEdge) {
      own = isEdge && !kIsExclusive ? rule_.combine(shared, own) : State(shared);
    });
  }

  /// Replaces each entry by the total of all that comes before it. Whole warps call this, so `row` may be
  /// beyond the table.
  XL_FN void scanTableRow(int row) const {
    using Lanes = AdjacentLanes<Scans::kRowLanes>;
    constexpr int kEach = (kEntries + Scans::kRowLanes - 1) / Scans::kRowLanes;
    const int first = Lanes::indexInRow(threadInBlock()) * kEach;
    const auto exists = [&](int i) { return row < Tile::kRows && first + i < kEntries; };
    const auto own = [&](int i) -> State& { return entry(row, inOrder(first + i, kEntries)); };
    State total = exists(0) ? State(own(0)) : rule_.identity();
    XL_UNROLL_BY(8)
    for (int i = 1; i < kEach; ++i) {
      if (exists(i)) total = rule_.combine(total, own(i));
    }
    const Prefix<State> inRow = scanLanes<Lanes, !Rule::kIsUserDefined>(total, rule_.identity(), combiner());
    State carry = inRow.earlier;
    if constexpr (Spec::kSlices > 1) {
      carry = rule_.combine(
          ScanTree<Spec, Rule, kIsReverse>(view_, rule_, turn_, row).totalBefore(inRow.total), carry);
    }
    XL_UNROLL_BY(8)
    for (int i = 0; i < kEach; ++i) {
      if (!exists(i)) break;
      const State next = rule_.combine(carry, own(i));
      own(i) = carry;
      carry = next;
    }
  }

  const View& view_;
  const Rule& rule_;
  const ScanTurn turn_;
  State edges_[kRowSlots][greater(kEdgeSlots, 1)];
};

}  // namespace xl::row
