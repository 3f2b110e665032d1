// Swaps values between pairs of a tile's threads, whose indices differ by a constant xor mask. Two lanes of a
// warp swap by shuffles. Other threads go through shared memory, a few values at a time: each thread writes
// its own, and after a barrier reads those of the other thread, which may be in another block of the cluster.
//
// `Room` has the members kLanes (the warp's size), kSharedAt (the buffer's offset in shared memory) and
// kBytesPerThread (its size).
#pragma once

#include "all_reduce.cuh"

namespace xl {

template <class Tile, class Room, int kMask, class T, int kCount>
XL_FN void swapWithThread(T (&values)[kCount]) {
  if constexpr (kMask < Room::kLanes) {
    XL_UNROLL
    for (T& value : values) value = shuffle(value, kMask);
  } else {
    constexpr int kAtOnce = Room::kBytesPerThread / sizeof(T);
    static_assert(kAtOnce > 0, "this value is too large to be sent to a partner");
    using Buffer = T[kAtOnce][Tile::kThreads];
    Buffer& own = *reinterpret_cast<Buffer*>(static_cast<u8*>(sharedMemory()) + Room::kSharedAt);
    const int other = threadInTile<Tile>() ^ kMask;
    const auto sync = [] {
      if constexpr (kMask >= Tile::kThreads) {
        syncRow<Tile>();
      } else {
        syncBlock();
      }
    };
    XL_UNROLL
    for (int first = 0; first < kCount; first += kAtOnce) {
      XL_UNROLL
      for (int i = 0; i < kAtOnce && first + i < kCount; ++i) own[i][threadInBlock()] = values[first + i];
      sync();
      const Buffer& theirs = kMask >= Tile::kThreads ? inPeer<Tile>(own, other / Tile::kThreads) : own;
      XL_UNROLL
      for (int i = 0; i < kAtOnce && first + i < kCount; ++i)
        values[first + i] = theirs[i][other % Tile::kThreads];
      sync();
    }
  }
}

}  // namespace xl
