// Start here: a map of the device code for rows that are products, and what its `Spec` must provide.
//
// The element in row i and column j is the dot product of query i with key j, which is called a score. A
// block takes a tile of queries, and streams the keys past it, 128 at a time. Each such pass leaves the
// scores in the accumulators, where they are reduced or selected from and then overwritten. The Spec's Tile
// is the layout of those accumulators. Each row lies within one warp, so a pass needs no barrier between
// warps.
//
//   stages.cuh         Moves queries and keys through a ring of buffers in shared memory.
//   multipliers.cuh    Multiplies one buffer: by wgmma, by mma.sync, or in a plain loop.
//   product_tile.cuh   Joins those two into a sweep over the keys, and serves the row language as its input.
//   ranked_tile.cuh    What top-k's two sweeps share.
//   product_sample.cuh Top-k's sweep over a sample of the keys, which gives each row a limit.
//   product_lists.cuh  Top-k's main sweep, which lists the scores that reach that limit.
//   product_top_k.cuh  Top-k's kernels that select from the sample, and from the lists.
//   screening.cuh      What `nearest` adds: bounds on the distances, and their exact values.
//
// The depth is cut into chunks of 128 bytes, and a chunk into 8 pieces of 16 bytes. print/products.cpp prints
// these members, beside those of tile/contracts.cuh:
//   Queries, Keys      Tensors that locate the first element of each vector. Keys has a `rowOffset` for each
//                      batch. `kAccess` is above 1 if whole pieces are aligned.
//   KeyBias            The Tensor of the bias for each key, or `Absent`.
//   kDepth             The elements in each vector.
//   kQueryStep, kKeyStep
//                      The strides between those elements.
//   kScalesProducts, productScale(a)
//                      Whether the scores have a factor, and that factor.
//   kInstruction       What multiplies.
//   Accumulator        The Map from a register of the Tile to the instruction's own number for it.
//   Swizzle            The Map from a byte of a chunk (as the register) and a row (as the thread) to a
//                      buffer's offset.
//   QueryMatrices, KeyMatrices
//                      For mma.sync: Maps from the number of an ldmatrix and a thread to a buffer's offset.
//   PieceTile          A Tile that gives each piece of a vector's chunk to one thread.
//   kBuffers, kBuffersAt
//                      The length of the ring, and its offset in shared memory.
//   kKeepsQueries      Whether all the chunks of the queries stay in shared memory. Otherwise each buffer of
//                      the ring holds a chunk of the queries too.
//   kUsesTma, kQueriesVary, kKeysVary
//                      Whether TMA fills the buffers, and whether each batch has its own queries and keys.
#pragma once

#include "../platform/platform_products.cuh"
#include "../tile/tile_view.cuh"
#include "../tile/vector.cuh"

namespace xl {

enum class Instruction : u8 { wgmma, mma, fma };

[[maybe_unused]] constexpr int kChunkBytes = TensorGeometry::kBoxBytes, kPieceBytes = 16;

/// The sizes of the operands, and access to them in global memory.
template <class Spec>
struct ProductOperands {
  using Element = typename Spec::Keys::Element;
  static constexpr int kPerPiece = kPieceBytes / sizeof(Element), kPerChunk = kChunkBytes / sizeof(Element);
  /// A depth of 0 has one chunk of zeros.
  static constexpr int kChunks = greater((Spec::kDepth + kPerChunk - 1) / kPerChunk, 1);
  static constexpr int kLastChunkBytes = (Spec::kDepth - (kChunks - 1) * kPerChunk) * sizeof(Element);
  using Piece = Vector<Element, kPerPiece>;

  /// One query or key. A vector that does not exist reads as zeros.
  template <class Tensor, int kStep>
  struct Vectors {
    static constexpr bool kIsAligned = Tensor::kAccess > 1 && Spec::kDepth % kPerPiece == 0;
    const Element* first;
    bool exists;

    /// The piece that starts at element `from`.
    XL_FN Piece piece(int from) const {
      if constexpr (kIsAligned) return loadVector<kPerPiece>(exists && from < Spec::kDepth, first + from);
      using Bits = Vector<Unsigned<sizeof(Element)>, kPerPiece>;
      return bitCast<Piece>(Bits::of([&](int i) {
        const bool isInside = exists && from + i < Spec::kDepth;
        return loadVector<1>(isInside, first + i64{from + i} * kStep).packet.words[0];
      }));
    }
    /// Starts to copy that piece to shared memory.
    XL_FN void copyPiece(int from, void* shared) const {
      auto& to = static_cast<Piece*>(shared)->packet;
      if constexpr (kIsAligned) {
        const bool isInside = exists && from < Spec::kDepth;
        startCopy(isInside, first + from, to);
      } else {
        to = piece(from).packet;
      }
    }
  };
  using Query = Vectors<typename Spec::Queries, Spec::kQueryStep>;
  using Key = Vectors<typename Spec::Keys, Spec::kKeyStep>;

  XL_FN static Query query(const Arguments& arguments, i64 row, bool exists = true) {
    return {addressOf<typename Spec::Queries>(arguments, exists ? row : 0), exists};
  }
  /// `row` is any row of the key's batch.
  XL_FN static Key key(const Arguments& arguments, i64 row, i64 col, bool exists = true) {
    return {addressOf<typename Spec::Keys>(arguments, row, exists ? col : 0), exists};
  }
};

}  // namespace xl
