// The exchange of data within a cluster. A block writes to another block's shared memory with `sendToPeer`,
// and the receiver waits on an mbarrier until the bytes that it expects have arrived. A barrier across the
// cluster would work too, but its memory fence takes over half a microsecond. On an H100, avoiding it gains
// up to 4% on a large softmax, and a quarter of the time of one row's top-k.
//
// Every thread of the cluster must call `awaitPeers(barrier, bytes)`, which also synchronises each block. The
// `bytes` of a block's threads must add up to what the block receives. `barrier` picks one of the block's
// `kMbarriers` mbarriers. Two successive exchanges must use different ones, unless a barrier across the
// cluster lies between them, since a fast block could otherwise send into an exchange that has not ended.
#pragma once

#include "../platform/numbers.cuh"

namespace xl {

template <class T>
constexpr bool kCanSend = alignof(T) >= 4;

/// Writes `value` to the variable `shared` of the cluster's block `block`. Returns the bytes sent.
template <class T>
XL_FN u32 sendToPeer(const T& value, T& shared, int block, int barrier) {
  static_assert(kCanSend<T>);
  constexpr int kWords = sizeof(T) / 4;
  constexpr int kAtOnce = lesser<int>(alignof(T) / 4, 4);
  u32 words[kWords];
  XL_COPY(words, &value, sizeof(T));
  XL_UNROLL
  for (int i = 0; i < kWords; i += kAtOnce)
    storeToPeer<kAtOnce>(words + i, reinterpret_cast<u32*>(&shared) + i, block, barrier);
  return sizeof(T);
}

/// Concatenates the lists of a tile's blocks in the first block's `list`. This block has `own` items, the
/// blocks before it have `earlier`, and all have `total`.
template <class Tile, class T>
XL_FN void gatherInFirstBlock(T* list, u32 own, u32 earlier, u32 total, int barrier) {
  const bool isFirst = blockInGrid() % Tile::kBlocks == 0;
  for (u32 i = threadInBlock(); !isFirst && i < own; i += Tile::kThreads)
    sendToPeer(list[i], list[earlier + i], 0, barrier);
  awaitPeers(barrier, isFirst && threadInBlock() == 0 ? (total - own) * sizeof(T) : 0);
}

}  // namespace xl
