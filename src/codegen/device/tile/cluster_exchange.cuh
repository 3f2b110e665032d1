// A block writes to another's shared memory, and that one waits for the bytes. A barrier across their cluster
// would serve too, but its memory fence takes over half a microsecond.
//
// All the threads of a cluster call `awaitPeers(box, bytes)`, which is also a barrier of each block. A
// block's threads give what it is due between them. An exchange must not take the same box as the one before
// it, unless the cluster has joined since.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

template <class T>
constexpr bool kCanSend = alignof(T) >= 4;

/// Puts `value` where that block has `shared`. Returns its bytes.
template <class T>
XL_FN u32 sendToPeer(const T& value, T& shared, int block, int box) {
  static_assert(kCanSend<T>);
  constexpr int kWords = sizeof(T) / 4;
  constexpr int kAtOnce = lesser<int>(alignof(T) / 4, 4);
  u32 words[kWords];
  XL_COPY(words, &value, sizeof(T));
  XL_UNROLL
  for (int i = 0; i < kWords; i += kAtOnce)
    storeToPeer<kAtOnce>(words + i, reinterpret_cast<u32*>(&shared) + i, block, box);
  return sizeof(T);
}

/// Makes the first block's `list` all of a tile's, which has `total` items. This block has `own`, which go
/// after `earlier`.
template <class Tile, class T>
XL_FN void gatherInFirstBlock(T* list, u32 own, u32 earlier, u32 total, int box) {
  const bool isFirst = blockInGrid() % Tile::kBlocks == 0;
  for (u32 i = threadInBlock(); !isFirst && i < own; i += Tile::kThreads)
    sendToPeer(list[i], list[earlier + i], 0, box);
  awaitPeers(box, isFirst && threadInBlock() == 0 ? (total - own) * sizeof(T) : 0);
}

}  // namespace xl
