// Exclusive scans over threads, by butterfly steps. The row language's scans (scan/tile_scan.cuh) take those
// steps in the order of a row's columns. The functions here take them in the order of `Tile::indexInRow`.
#pragma once

#include "all_reduce.cuh"

namespace xl {

/// The sum over the earlier threads, and over all. For values of 3, 1 and 2, the third thread gets 4 and 6.
template <class T>
struct Prefix {
  T earlier;
  T total;

  /// One butterfly step, which doubles the threads that this covers. `theirs` is the total of the other half,
  /// which comes before this thread's half if `isSecond`. In the first step, `earlier` is still the identity.
  template <bool kCommutes, class Combine>
  XL_FN void extend(const T& theirs, bool isSecond, bool isFirstStep, Combine combine) {
    const T extended = isFirstStep ? T(theirs) : combine(theirs, earlier);
    earlier = isSecond ? T(extended) : T(earlier);
    const bool swaps = !kCommutes && isSecond;
    total = combine(swaps ? T(theirs) : T(total), swaps ? T(total) : T(theirs));
  }
};

/// Stands for a Tile in which each `kCount` adjacent lanes share a row.
template <int kCount>
struct AdjacentLanes {
  static constexpr int kLaneSteps = kCount > 1 ? AdjacentLanes<kCount / 2>::kLaneSteps + 1 : 0;
  XL_FN static int indexInRow(int thread) { return thread & (kCount - 1); }
  XL_FN static int step(int index) { return index; }
};
template <>
struct AdjacentLanes<0> {
  static constexpr int kLaneSteps = 0;
};

/// Scans the row's lanes in this warp.
template <class Tile, bool kCommutes, class T, class Combine>
XL_FN Prefix<T> scanLanes(const T& value, const T& identity, Combine combine) {
  const int indexInRow = Tile::indexInRow(threadInBlock());
  Prefix<T> prefix{identity, value};
  XL_UNROLL
  for (int i = 0; i < Tile::kLaneSteps; ++i) {
    prefix.template extend<kCommutes>(shuffle(prefix.total, Tile::step(1 << i)), (indexInRow >> i & 1) != 0,
                                      i == 0, combine);
  }
  return prefix;
}
template <class Tile, class T>
XL_FN Prefix<T> scanLanes(T value) {
  return scanLanes<Tile, true>(value, T{0}, [](T a, T b) { return a + b; });
}

/// Scans a block, for a tile of one row. A barrier must come between two uses of the scratch.
template <class Tile, class T>
XL_FN Prefix<T> scanBlock(T value, ReduceScratch<Tile, T>& scratch) {
  const Prefix<T> inWarp = scanLanes<Tile>(value);
  if constexpr (Tile::kWarpSteps == 0) return inWarp;
  scratch.post(0, inWarp.total);
  syncBlock();
  const int indexInRow = Tile::indexInRow(threadInBlock());
  const Prefix<T> ofWarps = combineParts<Tile, Tile::kWarpSteps>(
      indexInRow,
      [&](int i) {
        return Prefix<T>{i < indexInRow >> Tile::kLaneSteps ? scratch.ofWarp(i, 0) : 0, scratch.ofWarp(i, 0)};
      },
      [](Prefix<T> a, Prefix<T> b) { return Prefix<T>{a.earlier + b.earlier, a.total + b.total}; });
  return {ofWarps.earlier + inWarp.earlier, ofWarps.total};
}

/// Replaces each row slot's value by the sum over the row's earlier threads in this block.
template <class Tile>
XL_FN void scanRows(u32 (&values)[Tile::kRowSlots], ReduceScratch<Tile, u32>& scratch) {
  const int thread = threadInBlock();
  const int indexInRow = Tile::indexInRow(thread);
  const int warp = indexInRow >> Tile::kLaneSteps;
  XL_UNROLL
  for (int r = 0; r < Tile::kRowSlots; ++r) {
    const Prefix<u32> prefix = scanLanes<Tile>(values[r]);
    values[r] = prefix.earlier;
    scratch.post(r, prefix.total);
  }
  if constexpr (Tile::kWarpSteps > 0) {
    syncBlock();
    XL_UNROLL
    for (int r = 0; r < Tile::kRowSlots; ++r) {
      const int row = Tile::row(thread, r * Tile::kColSlots);
      values[r] += combineParts<Tile, Tile::kWarpSteps>(
          indexInRow, [&](int i) { return i < warp ? scratch.ofWarp(i, row) : 0; },
          [](u32 a, u32 b) { return a + b; });
    }
  }
}

/// Scans a tile's blocks. All the threads of a block must give the same `own`. `ofBlocks` lies in shared
/// memory, and `barrier` is the mbarrier of the exchange (cluster_exchange.cuh).
template <class Tile>
XL_FN Prefix<u32> scanCluster(u32 own, u32 (&ofBlocks)[Tile::kBlocks], int barrier) {
  if constexpr (Tile::kBlocks == 1) {
    return {0, own};
  } else {
    const int block = threadInTile<Tile>() / Tile::kThreads;
    awaitPeers(barrier, threadInBlock() < Tile::kBlocks
                            ? sendToPeer(own, ofBlocks[block], threadInBlock(), barrier)
                            : 0);
    Prefix<u32> prefix{0, 0};
    XL_UNROLL
    for (int i = 0; i < Tile::kBlocks; ++i) {
      prefix.earlier += i < block ? ofBlocks[i] : 0;
      prefix.total += ofBlocks[i];
    }
    return prefix;
  }
}

}  // namespace xl
