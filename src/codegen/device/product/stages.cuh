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

/// The numbers of the two buffers that one step multiplies.
struct Stage {
  u32 queries, keys;
};

/// The ring's shared memory.
template <class Spec>
struct Buffers {
  static constexpr u32 kQueryBytes = Spec::Tile::kRows * kChunkBytes,
                       kKeyBytes = Spec::Tile::kCols * kChunkBytes;

  u8 keys[Spec::kBuffers][kKeyBytes];
  u8 queries[Spec::kKeepsQueries ? ProductOperands<Spec>::kChunks : Spec::kBuffers][kQueryBytes];
  u64 filled[Spec::kBuffers];    ///< The mbarrier of each buffer.
  u32 departed[Spec::kBuffers];  ///< The warps that have finished with the step in each buffer.

  /// The hardware's swizzle works on addresses, and repeats every 8 rows. A kernel that has no static shared
  /// memory gets its dynamic shared memory at a multiple of that.
  XL_FN static Buffers& get() {
    static_assert(Spec::kBuffersAt % (8 * kChunkBytes) == 0 &&
                  Spec::kBuffersAt + sizeof(Buffers) <= Spec::kSharedBytes);
    return *reinterpret_cast<Buffers*>(static_cast<u8*>(sharedMemory()) + Spec::kBuffersAt);
  }
  XL_FN static Stage stageOf(u32 buffer, u32 chunk) { return {Spec::kKeepsQueries ? chunk : buffer, buffer}; }
  XL_FN static u32 after(u32 buffer) { return buffer + 1 == Spec::kBuffers ? 0 : buffer + 1; }
};

/// A step of a sweep, which counts from 0.
template <class Spec>
struct Step {
  static constexpr u32 kChunks = ProductOperands<Spec>::kChunks;
  u32 number;

  XL_FN int pass() const { return static_cast<int>(number / kChunks); }
  XL_FN u32 chunk() const { return number % kChunks; }
  XL_FN bool loadsQueries() const { return !Spec::kKeepsQueries || number < kChunks; }
};

/// Both kinds of stages have these members, which the whole block calls:
///   start(view, steps)     Begins a sweep of this many steps.
///   acquire(view, chunk)   Waits for the next step, and returns its Stage.
///   release(view)          Gives up the earliest step that the warp still has.
///   kHoldsTwo              Whether a warp may acquire a step before it releases the last one.
template <class Spec>
class TmaStages {
  using Ring = Buffers<Spec>;
  using View = TileView<Spec>;
  static constexpr u32 kLastWarp = Spec::Tile::kThreads / 32 - 1;

 public:
  static constexpr bool kHoldsTwo = true;

  XL_FN TmaStages() {
    if (threadInBlock() >= Spec::kBuffers) return;
    initMbarrier(Ring::get().filled[threadInBlock()]);
    Ring::get().departed[threadInBlock()] = 0;
    fenceSharedWrites();
  }

  XL_FN void start(const View& view, u32 steps) {
    syncBlock();
    steps_ = steps;
    next_ = Spec::kBuffers;
    releasing_ = reading_;
    if (threadInBlock() != 0) return;
    XL_NO_UNROLL
    for (u32 i = 0; i < Spec::kBuffers; ++i) load(view, {i}, (reading_ + i) % Spec::kBuffers);
  }

  XL_FN Stage acquire(const View& /*view*/, u32 chunk) {
    const u32 buffer = reading_;
    awaitMbarrier(Ring::get().filled[buffer], parity_);
    reading_ = Ring::after(buffer);
    parity_ ^= reading_ == 0 ? 1 : 0;
    return Ring::stageOf(buffer, chunk);
  }

  XL_FN void release(const View& view) {
    if (isLastWarpToCount(Ring::get().departed[releasing_], kLastWarp)) load(view, {next_}, releasing_);
    releasing_ = Ring::after(releasing_);
    ++next_;
  }

 private:
  XL_FN void load(const View& view, Step<Spec> step, u32 buffer) const {
    if (step.number >= steps_) return;
    const auto& maps = Spec::words(view.arguments);
    const Stage stage = Ring::stageOf(buffer, step.chunk());
    u64& filled = Ring::get().filled[buffer];
    const int element = step.chunk() * ProductOperands<Spec>::kPerChunk,
              batch = static_cast<int>(view.batch());
    expectBytes(filled, Ring::kKeyBytes + (step.loadsQueries() ? Ring::kQueryBytes : 0));
    startBoxCopy(maps.keys, element, static_cast<int>(view.originOf(step.pass())),
                 Spec::kKeysVary ? batch : 0, Ring::get().keys[stage.keys], filled);
    if (!step.loadsQueries()) return;
    startBoxCopy(maps.queries, element, static_cast<int>(view.firstRowInBatch()),
                 Spec::kQueriesVary ? batch : 0, Ring::get().queries[stage.queries], filled);
  }

  u32 reading_ = 0, releasing_ = 0;  // Buffers.
  u32 parity_ = 0;
  u32 next_ = 0, steps_ = 0;  // The step that the next release makes room for, and the end of the sweep.
};

template <class Spec>
class ThreadStages {
  using Ring = Buffers<Spec>;
  using Tile = typename Spec::Tile;
  using Operands = ProductOperands<Spec>;
  using View = TileView<Spec>;

 public:
  static constexpr bool kHoldsTwo = false;

  XL_FN void start(const View& view, u32 steps) {
    syncBlock();
    steps_ = steps;
    next_ = reading_ = 0;
    XL_NO_UNROLL
    for (u32 buffer = 0; buffer < Spec::kBuffers - 1; ++buffer) loadNext(view, buffer);
  }

  /// The barrier shows that this step has arrived, and also that all warps have left the previous buffer.
  XL_FN Stage acquire(const View& view, u32 chunk) {
    awaitCopiesBut<Spec::kBuffers - 2>();
    if constexpr (Spec::kInstruction == Instruction::wgmma) fenceSharedWrites();
    syncBlock();
    const u32 buffer = reading_;
    loadNext(view, (buffer == 0 ? Spec::kBuffers : buffer) - 1);
    reading_ = Ring::after(buffer);
    return Ring::stageOf(buffer, chunk);
  }

  XL_FN void release(const View& /*view*/) {}

 private:
  XL_FN void loadNext(const View& view, u32 buffer) {
    const Step<Spec> step{next_++};
    const Stage stage = Ring::stageOf(buffer, step.chunk());
    if (step.number < steps_) {
      const auto origin = view.originOf(step.pass());
      copy<Tile::kCols>(step, Ring::get().keys[stage.keys], [&](int key) {
        return Operands::key(view.arguments, view.firstRow, origin + key, origin + key < view.cols());
      });
      if (step.loadsQueries()) {
        copy<Tile::kRows>(step, Ring::get().queries[stage.queries], [&](int row) {
          return Operands::query(view.arguments, view.firstRow + row, view.hasRowInTile(row));
        });
      }
    }
    commitCopies();
  }

  template <int kVectors, class VectorAt>
  XL_FN static void copy(Step<Spec> step, u8* buffer, VectorAt vectorAt) {
    using Pieces = typename Spec::PieceTile;
    constexpr int kAtOnce = Tile::kThreads / Pieces::kThreadsPerRow;
    const int piece = Pieces::col(threadInBlock(), 0);
    XL_UNROLL_BY(4)
    for (int first = 0; first < kVectors; first += kAtOnce) {
      const int vector = first + Pieces::row(threadInBlock(), 0);
      if (kVectors < kAtOnce && vector >= kVectors) break;
      vectorAt(vector).copyPiece(
          step.chunk() * Operands::kPerChunk + piece * Operands::kPerPiece,
          buffer + (Spec::Swizzle::ofThread(vector) ^ Spec::Swizzle::ofRegister(piece * kPieceBytes)));
    }
  }

  u32 reading_ = 0;           // A buffer.
  u32 next_ = 0, steps_ = 0;  // The next step to load, and the end of the sweep.
};

}  // namespace xl
