// Moves queries and keys to the tensor cores through a ring of buffers in shared memory.
//
// A step is one chunk of the depth for one pass of 128 keys, and takes one buffer. With a depth of 128 f16
// and 4 buffers, the ring therefore holds two passes. The block multiplies one step while the later ones
// load.
//
// TmaStages has no producer warp, whose registers the consumers would lose. Each warp counts itself out of a
// buffer when it has read it, and the last warp to do so starts the buffer's next copy. So no warp ever waits
// for a slower one until the ring runs dry, and one warpgroup can reduce while the others multiply.
// ThreadStages serves all other GPUs, and operands that TMA cannot take. Its threads copy 16 bytes each, and
// meet at one barrier for each step.
#pragma once

#include "product_spec.cuh"

namespace xl {

/// The order in which a block visits the `count` passes of its slice: 0, step, 2 * step and so on, modulo
/// `count`.
struct PassOrder {
  int count;
  int step = 1;

  /// An order that spreads evenly over the keys from the start: 0, 7, 4, 1, 8, 5, 2, 9, 6, 3 for 10 passes.
  /// Its step is the first number above 0.618 * count that shares no factor with the count.
  XL_FN static PassOrder scattered(int count) {
    for (int step = static_cast<int>(count * 0.618F) + 1; step < count; ++step) {
      int divisor = count;
      for (int rest = step; rest != 0;) {
        const int next = divisor % rest;
        divisor = rest;
        rest = next;
      }
      if (divisor == 1) return {count, step};
    }
    return {count};
  }

  XL_FN int after(int pass) const { return pass + step - (pass + step >= count ? count : 0); }
};

/// The chunk of the queries and the chunk of the keys that one step multiplies.
struct Stage {
  u8* queries;
  u8* keys;
};

/// The buffers, and the position of the next step to load.
template <class Spec>
class StageRing {
 protected:
  using Tile = typename Spec::Tile;
  using Operands = ProductOperands<Spec>;
  static constexpr int kQueryBytes = Tile::kRows * kChunkBytes, kKeyBytes = Tile::kCols * kChunkBytes;
  static constexpr int kQueryBuffers = Spec::kKeepsQueries ? Operands::kChunks : Spec::kBuffers;
  /// The swizzle works on addresses, and repeats every 8 rows.
  static constexpr int kAlignment = 8 * kChunkBytes;

  struct Shared {
    u8 keys[Spec::kBuffers][kKeyBytes];
    u8 queries[kQueryBuffers][kQueryBytes];
    u64 filled[Spec::kBuffers];    ///< The mbarrier of each buffer.
    u32 departed[Spec::kBuffers];  ///< The warps that have finished with the step in each buffer.
  };
  static_assert(Spec::kBuffersAt + kAlignment + sizeof(Shared) <= Spec::kSharedBytes);

  XL_FN static Shared& shared() {
    u8* const start = static_cast<u8*>(sharedMemory()) + Spec::kBuffersAt;
    return *reinterpret_cast<Shared*>(start + -sharedAddressOf(start) % kAlignment);
  }
  XL_FN static Stage stageOf(int buffer, int chunk) {
    return {shared().queries[Spec::kKeepsQueries ? chunk : buffer], shared().keys[buffer]};
  }
  XL_FN static int following(int buffer) { return buffer + 1 == Spec::kBuffers ? 0 : buffer + 1; }

  XL_FN void rewind(PassOrder order) {
    loading_ = reading_;
    passesLeft_ = order.count;
    pass_ = chunk_ = 0;
  }
  /// Calls `load(stage, withQueries)` for the next step if there is one, and moves on.
  template <class Load>
  XL_FN void loadNext(PassOrder order, Load load) {
    if (passesLeft_ == 0) return;
    load(stageOf(loading_, chunk_), !Spec::kKeepsQueries || passesLeft_ == order.count);
    loading_ = following(loading_);
    if (++chunk_ < Operands::kChunks) return;
    chunk_ = 0;
    pass_ = order.after(pass_);
    --passesLeft_;
  }

  int reading_ = 0, loading_ = 0;  // Buffers.
  int pass_ = 0, chunk_ = 0, passesLeft_ = 0;
};

/// Both kinds of stages have these members, which the whole block calls:
///   start(view, order)            Begins a sweep.
///   acquire(view, order, chunk)   Waits for the next step, and returns its Stage.
///   release(view, order)          Gives up the earliest step that the warp still has.
///   kHoldsTwo                     Whether a warp may acquire a step before it releases the last one.
template <class Spec>
class TmaStages : StageRing<Spec> {
  using Ring = StageRing<Spec>;
  using View = TileView<Spec>;
  static constexpr u32 kLastWarp = Spec::Tile::kThreads / 32 - 1;

 public:
  static constexpr bool kHoldsTwo = true;

  XL_FN TmaStages() {
    if (threadInBlock() >= Spec::kBuffers) return;
    initMbarrier(Ring::shared().filled[threadInBlock()]);
    Ring::shared().departed[threadInBlock()] = 0;
    fenceSharedWrites();
  }

  XL_FN void start(const View& view, PassOrder order) {
    syncBlock();
    this->rewind(order);
    XL_NO_UNROLL
    for (int i = 0; i < Spec::kBuffers; ++i) load(view, order, threadInBlock() == 0);
  }

  XL_FN Stage acquire(const View& /*view*/, PassOrder /*order*/, int chunk) {
    const int buffer = this->reading_;
    awaitMbarrier(Ring::shared().filled[buffer], parity_);
    this->reading_ = Ring::following(buffer);
    parity_ ^= this->reading_ == 0 ? 1 : 0;
    syncWarp();
    return Ring::stageOf(buffer, chunk);
  }

  /// The ring is full until the sweep's last step is loading, so the buffer to load is the one to release.
  XL_FN void release(const View& view, PassOrder order) {
    if (this->passesLeft_ == 0) return;
    syncWarp();
    load(view, order,
         threadInBlock() % 32 == 0 &&
             countUpTo(Ring::shared().departed[this->loading_], kLastWarp) == kLastWarp);
    syncWarp();
  }

 private:
  XL_FN void load(const View& view, PassOrder order, bool isIssuer) {
    this->loadNext(order, [&](Stage stage, bool withQueries) {
      if (!isIssuer) return;
      const auto& maps = Spec::words(view.arguments);
      u64& filled = Ring::shared().filled[this->loading_];
      const int element = this->chunk_ * Ring::Operands::kPerChunk, batch = static_cast<int>(view.batch());
      expectBytes(filled, Ring::kKeyBytes + (withQueries ? Ring::kQueryBytes : 0));
      startBoxCopy(maps.keys, element, static_cast<int>(view.originOf(this->pass_)),
                   Spec::kKeysVary ? batch : 0, stage.keys, filled);
      if (!withQueries) return;
      startBoxCopy(maps.queries, element, static_cast<int>(view.firstRowInBatch()),
                   Spec::kQueriesVary ? batch : 0, stage.queries, filled);
    });
  }

  u32 parity_ = 0;
};

template <class Spec>
class ThreadStages : StageRing<Spec> {
  using Ring = StageRing<Spec>;
  using Tile = typename Spec::Tile;
  using Operands = ProductOperands<Spec>;
  using View = TileView<Spec>;

 public:
  static constexpr bool kHoldsTwo = false;

  XL_FN void start(const View& view, PassOrder order) {
    syncBlock();
    this->rewind(order);
    XL_NO_UNROLL
    for (int i = 0; i < Spec::kBuffers - 1; ++i) load(view, order);
  }

  /// The barrier shows that this step has arrived, and also that all warps have left the previous buffer.
  XL_FN Stage acquire(const View& view, PassOrder order, int chunk) {
    awaitCopiesBut<Spec::kBuffers - 2>();
    if constexpr (Spec::kInstruction == Instruction::wgmma) fenceSharedWrites();
    syncBlock();
    load(view, order);
    const int buffer = this->reading_;
    this->reading_ = Ring::following(buffer);
    return Ring::stageOf(buffer, chunk);
  }

  XL_FN void release(const View& /*view*/, PassOrder /*order*/) {}

 private:
  XL_FN void load(const View& view, PassOrder order) {
    this->loadNext(order, [&](Stage stage, bool withQueries) {
      const auto origin = view.originOf(this->pass_);
      copy<Tile::kCols>(stage.keys, [&](int key) {
        return Operands::key(view.arguments, view.firstRow, origin + key, origin + key < view.cols());
      });
      if (!withQueries) return;
      copy<Tile::kRows>(stage.queries, [&](int row) {
        return Operands::query(view.arguments, view.firstRow + row, view.hasRowInTile(row));
      });
    });
    commitCopies();
  }

  template <int kVectors, class VectorAt>
  XL_FN void copy(u8* buffer, VectorAt vectorAt) const {
    using Pieces = typename Spec::PieceTile;
    constexpr int kAtOnce = Tile::kThreads / Pieces::kThreadsPerRow;
    const int piece = Pieces::col(threadInBlock(), 0);
    XL_UNROLL_BY(4)
    for (int first = 0; first < kVectors; first += kAtOnce) {
      const int vector = first + Pieces::row(threadInBlock(), 0);
      if (kVectors < kAtOnce && vector >= kVectors) break;
      vectorAt(vector).copyPiece(
          this->chunk_ * Operands::kPerChunk + piece * Operands::kPerPiece,
          buffer + (Spec::Swizzle::ofThread(vector) ^ Spec::Swizzle::ofRegister(piece * kPieceBytes)));
    }
  }
};

}  // namespace xl
