// Reduces each row of a tile across the threads that share it. contracts.cuh describes the Tile.
//
// Each thread comes with a State for each of its row slots, and the Tile's steps say whom to combine it with.
// Lane steps are xor shuffles. For the warp steps, each warp writes its part to shared memory, and after one
// barrier every warp combines all the parts. For the block steps, each block sends its part to the others of
// its cluster. A row over 2 blocks of 4 warps of 32 lanes thus takes 5 shuffles, then a combination of 4
// parts, and then one of 2.
//
// A State is any trivially copyable type. The order of the combinations depends only on the Tile.
#pragma once

#include "cluster_exchange.cuh"
#include "tile_view.cuh"

namespace xl {

/// The `value` of the lane whose index is this lane's xor `laneMask`.
template <class T>
XL_FN T shuffle(const T& value, int laneMask) {
  u32 words[(sizeof(T) + 3) / 4] = {};
  XL_COPY(words, &value, sizeof(T));
  XL_UNROLL
  for (u32& word : words) word = shuffleWord(word, laneMask);
  T theirs;
  XL_COPY(&theirs, words, sizeof(T));
  return theirs;
}

/// A State that keeps the maximum of each of `kCount` unsigned values. Complemented values give a minimum.
template <class Word, int kCount>
struct Greatest {
  Word values[kCount];

  XL_FN static Greatest combine(const Greatest& a, const Greatest& b) {
    Greatest both;
    XL_UNROLL
    for (int i = 0; i < kCount; ++i) both.values[i] = greater(a.values[i], b.values[i]);
    return both;
  }
  XL_FN static auto combiner() {
    return [](int /*r*/, const Greatest& a, const Greatest& b) { return combine(a, b); };
  }
};

/// Combines along the Tile's first `kSteps` steps, which stay within the warp. If that is not all of its lane
/// steps, lanes that differ only by the remaining ones must hold the same state.
template <class Tile, int kSteps = Tile::kLaneSteps, class State, class Combine>
XL_FN State reduceLanes(State state, Combine combine) {
  XL_UNROLL
  for (int i = 0; i < kSteps; ++i) state = combine(state, shuffle(state, Tile::step(1 << i)));
  return state;
}

/// A word of more than 32 bits is reduced by halves, the high half first, so that it too can use the
/// instruction for a warp's maximum.
template <class Tile, int kSteps, class Word>
XL_FN Word maxOfLanes(Word word) {
  if constexpr (sizeof(Word) > 4) {
    using Half = Unsigned<sizeof(Word) / 2>;
    constexpr int kHalfBits = 8 * sizeof(Half);
    const auto own = static_cast<Half>(word >> kHalfBits);
    const Half high = maxOfLanes<Tile, kSteps>(own);
    return Word{high} << kHalfBits | maxOfLanes<Tile, kSteps>(own == high ? static_cast<Half>(word) : 0);
  } else if constexpr (Tile::kLaneSteps == kWarpMaxSteps) {
    return maxOfWarp(word);
  } else {
    return reduceLanes<Tile, kSteps>(word, [](Word a, Word b) { return greater(a, b); });
  }
}

template <class Tile, int kSteps = Tile::kLaneSteps, class Word, int kCount, class Combine>
XL_FN Greatest<Word, kCount> reduceLanes(Greatest<Word, kCount> state, Combine /*combine*/) {
  XL_UNROLL
  for (Word& value : state.values) value = maxOfLanes<Tile, kSteps>(value);
  return state;
}

/// The shared memory of one `allReduce`. A barrier must come between two uses.
template <class Tile, class State>
struct ReduceScratch {
  static constexpr int kWarpParts = Tile::kWarpSteps > 0 ? 1 << Tile::kWarpSteps : 0;
  static constexpr int kBlockParts = Tile::kBlockSteps > 0 ? 1 << Tile::kBlockSteps : 0;
  static constexpr int kRowThreadsInBlock = 1 << (Tile::kLaneSteps + Tile::kWarpSteps);
  alignas(16) State parts[greater((kWarpParts + kBlockParts) * Tile::kRows, 1)];

  XL_FN State& ofWarp(int part, int row) { return parts[part * Tile::kRows + row]; }
  XL_FN State& ofBlock(int part, int row) { return ofWarp(kWarpParts + part, row); }

  /// Writes this warp's part of the row in row slot `r`. All of the row's lanes must hold the same `state`.
  XL_FN void post(int r, const State& state) {
    const int thread = threadInTile<Tile>();
    const int indexInRow = Tile::indexInRow(thread) % kRowThreadsInBlock;
    if (Tile::kWarpSteps > 0 && Tile::copy(thread) == 0 && indexInRow % (1 << Tile::kLaneSteps) == 0) {
      ofWarp(indexInRow >> Tile::kLaneSteps, Tile::row(thread, r * Tile::kColSlots)) = state;
    }
  }

  /// Sends this block's part of a row to every `step`-th of the blocks that share the row, starting with the
  /// `first`. Blocks write to each other's memory and never read it, so a block may exit once it has its
  /// result. Returns the bytes sent, which by symmetry are also the bytes to wait for.
  template <bool kSendsToPeers>
  XL_FN u32 sendToCluster(int row, const State& state, int first, int step) {
    const int thread = threadInTile<Tile>();
    State& part = ofBlock(Tile::indexInRow(thread) / kRowThreadsInBlock, row);
    u32 bytes = 0;
    for (int peer = first; Tile::copy(thread) == 0 && peer < kBlockParts; peer += step) {
      const int block = (thread ^ Tile::step(peer * kRowThreadsInBlock)) / Tile::kThreads;
      if constexpr (kSendsToPeers) {
        bytes += sendToPeer(state, part, block, 0);
      } else {
        *static_cast<State*>(inBlock(&part, block)) = state;
      }
    }
    return bytes;
  }
};

/// Must be called once for each `allReduce`. Calling it early in the kernel means that no block later has to
/// wait for another block to start.
template <class Tile>
XL_FN void prepareAllReduce() {
  if constexpr (Tile::kBlockSteps > 0) joinCluster();
}

/// Combines `part(0)` to `part(kCount - 1)` as a tree, within this thread.
template <int kCount, class Part, class Combine>
XL_FN auto combineInThread(Part part, Combine combine) {
  decltype(part(0)) own[kCount];
  XL_UNROLL
  for (int i = 0; i < kCount; ++i) own[i] = part(i);
  return foldPairwise<kCount>(own, combine);
}

/// Combines 2^kSteps parts that all of a row's lanes can read. The lanes share the work, but the tree is the
/// same for any number of lanes, which batch invariance relies on.
template <class Tile, int kSteps, class Part, class Combine>
XL_FN auto combineParts(int indexInRow, Part part, Combine combine) {
  constexpr int kShared = lesser(kSteps, Tile::kLaneSteps);
  constexpr int kOwn = 1 << (kSteps - kShared);
  const auto own = [&](int i) { return part(indexInRow % (1 << kShared) * kOwn + i); };
  return reduceLanes<Tile, kShared>(combineInThread<kOwn>(own, combine), combine);
}

/// The warp and block steps when there are few parts for each lane. Every warp combines the parts of its own
/// rows, so one barrier is enough.
template <bool kSendsToPeers, class Tile, class State, class Combine>
XL_FN void combineInEveryThread(State (&states)[Tile::kRowSlots], ReduceScratch<Tile, State>& scratch,
                                Combine combine) {
  const int thread = threadInTile<Tile>();
  const int indexInRow = Tile::indexInRow(thread);
  const auto forEachRow = [&](auto visit) {
    XL_UNROLL
    for (int r = 0; r < Tile::kRowSlots; ++r) {
      visit(states[r], Tile::row(thread, r * Tile::kColSlots),
            [&](const State& a, const State& b) { return combine(r, a, b); });
    }
  };
  if constexpr (Tile::kWarpSteps > 0) {
    forEachRow([&](State& state, int row, auto merge) {
      state = combineParts<Tile, Tile::kWarpSteps>(
          indexInRow, [&](int i) { return scratch.ofWarp(i, row); }, merge);
    });
  }
  if constexpr (Tile::kBlockSteps > 0) {
    awaitCluster();
    u32 bytes = 0;
    forEachRow([&](State& state, int row, auto /*merge*/) {
      bytes += scratch.template sendToCluster<kSendsToPeers>(
          row, state, indexInRow % scratch.kRowThreadsInBlock, scratch.kRowThreadsInBlock);
    });
    kSendsToPeers ? awaitPeers(0, bytes) : syncCluster();
    forEachRow([&](State& state, int row, auto merge) {
      state = combineParts<Tile, Tile::kBlockSteps>(
          indexInRow, [&](int i) { return scratch.ofBlock(i, row); }, merge);
    });
  }
}

/// The warp and block steps when there are many parts, which every warp would otherwise combine again. The
/// threads that share some rows take one row each, and pass on the results after a second barrier.
template <bool kSendsToPeers, class Tile, class State, class Combine>
XL_FN void combineInOneThread(State (&states)[Tile::kRowSlots], ReduceScratch<Tile, State>& scratch,
                              Combine combine) {
  const int thread = threadInTile<Tile>();
  const int r = Tile::indexInRow(thread) % scratch.kRowThreadsInBlock;
  const int row = Tile::row(thread, r * Tile::kColSlots);
  const bool works = r < Tile::kRowSlots && Tile::copy(thread) == 0;
  const auto merge = [&](const State& a, const State& b) { return combine(r, a, b); };
  State state{};
  if (works)
    state = combineInThread<1 << Tile::kWarpSteps>([&](int i) { return scratch.ofWarp(i, row); }, merge);
  if constexpr (Tile::kBlockSteps > 0) {
    awaitCluster();
    const u32 bytes = works ? scratch.template sendToCluster<kSendsToPeers>(row, state, 0, 1) : 0;
    kSendsToPeers ? awaitPeers(0, bytes) : syncCluster();
    if (works)
      state = combineInThread<1 << Tile::kBlockSteps>([&](int i) { return scratch.ofBlock(i, row); }, merge);
  }
  if (works) scratch.ofWarp(0, row) = state;
  syncBlock();
  XL_UNROLL
  for (int slot = 0; slot < Tile::kRowSlots; ++slot)
    states[slot] = scratch.ofWarp(0, Tile::row(thread, slot * Tile::kColSlots));
}

/// Does the lane steps, and leaves each warp's parts in shared memory for the whole block.
template <class Tile, class State, class Combine>
XL_FN void postWarpParts(State (&states)[Tile::kRowSlots], ReduceScratch<Tile, State>& scratch,
                         Combine combine) {
  XL_UNROLL
  for (int r = 0; r < Tile::kRowSlots; ++r) {
    states[r] =
        reduceLanes<Tile>(states[r], [&](const State& a, const State& b) { return combine(r, a, b); });
    scratch.post(r, states[r]);
  }
  if constexpr (Tile::kWarpSteps > 0) syncBlock();
}

/// Replaces `states[r]` by the combination over all the threads of the row in row slot `r`. `combine(r, a,
/// b)` must commute exactly, so that every thread gets the same bits. With `kFences`, a cluster's blocks
/// afterwards also see everything else that the others wrote.
template <class Tile, bool kFences = false, class State, class Combine>
XL_FN void allReduce(State (&states)[Tile::kRowSlots], ReduceScratch<Tile, State>& scratch, Combine combine) {
  constexpr bool kSendsToPeers = !kFences && kCanSend<State>;
  postWarpParts(states, scratch, combine);
  constexpr int kInEachLane =
      Tile::kRowSlots * ((1 << Tile::kWarpSteps) + (1 << Tile::kBlockSteps)) >> Tile::kLaneSteps;
  if constexpr (Tile::kWarpSteps > 0 && (Tile::kRowSlots > 2 || kInEachLane > 6) &&
                Tile::kRowSlots <= ReduceScratch<Tile, State>::kRowThreadsInBlock) {
    combineInOneThread<kSendsToPeers>(states, scratch, combine);
  } else {
    combineInEveryThread<kSendsToPeers>(states, scratch, combine);
  }
}

/// Like `allReduce` within one block, but only each row's first thread gets the result.
template <class Tile, class State, class Combine>
XL_FN void reduceToFirst(State (&states)[Tile::kRowSlots], ReduceScratch<Tile, State>& scratch,
                         Combine combine) {
  postWarpParts(states, scratch, combine);
  XL_UNROLL
  for (int r = 0; r < Tile::kRowSlots; ++r) {
    if (Tile::kWarpSteps == 0 || Tile::indexInRow(threadInBlock()) != 0) break;
    const int row = Tile::row(threadInBlock(), r * Tile::kColSlots);
    states[r] =
        foldSlots<1 << Tile::kWarpSteps>([&](int i) { return i == 0 ? states[r] : scratch.ofWarp(i, row); },
                                         [&](const State& a, const State& b) { return combine(r, a, b); });
  }
}

/// A barrier over a tile, which may span a cluster.
template <class Tile>
XL_FN void syncRow() {
  if constexpr (Tile::kBlocks > 1) {
    syncCluster();
  } else {
    syncBlock();
  }
}

/// The variable `shared` in the shared memory of another of the tile's blocks.
template <class Tile, class T>
XL_FN T& inPeer(T& shared, int block) {
  if constexpr (Tile::kBlocks > 1) return *static_cast<T*>(inBlock(&shared, block));
  return shared;
}

/// An `allReduce` with its own preparation and barriers, so that it can be called anywhere, and repeatedly on
/// the same scratch.
template <class Tile, class State, class Combine>
XL_FN void combineInRow(State (&states)[Tile::kRowSlots], ReduceScratch<Tile, State>& scratch,
                        Combine combine) {
  syncBlock();
  prepareAllReduce<Tile>();
  allReduce<Tile, true>(states, scratch, combine);
}

/// The block's dynamic shared memory as a T. The schedule computes `kReserved` by its own count of T's
/// members, and the assertion checks that count. The T starts `kOffset` bytes into the memory.
template <class T, int kReserved, int kOffset = 0>
XL_FN T& sharedAs() {
  static_assert(sizeof(T) <= kReserved, "the schedule reserves too little shared memory");
  return *reinterpret_cast<T*>(static_cast<u8*>(sharedMemory()) + kOffset);
}

/// A row's scratch memory as a T, with the same check.
template <class T, i64 kReserved>
XL_FN T& scratchAs(const Arguments& arguments, i64 row) {
  static_assert(sizeof(T) <= kReserved, "the schedule reserves too little scratch memory");
  return *reinterpret_cast<T*>(static_cast<char*>(arguments.scratch) + row * kReserved);
}

}  // namespace xl
