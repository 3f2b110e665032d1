// The layouts that GPU instructions use. An encoding is a few parameters that give a LinearLayout once the
// tensor's shape is known. The parameters and the resulting bases are the same as Triton's.
//
// A distributed encoding spreads a tensor over threads: it maps register, lane, warp and block to dim0, dim1
// and so on. A shared encoding places a tensor in shared memory: it maps offset and block to those dims.
//
// An encoding describes one tile. If the tensor is larger, the tile repeats in further registers. If the
// tensor is smaller, several threads hold copies. For example, `Blocked{{2}, {32}, {1}, {0}}` is a tile of 64
// elements. For the shape {128}, lane 1 holds elements 2, 3, 66 and 67. For the shape {32}, lanes 1 and 17
// both hold elements 2 and 3.
#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "xorlane/layout.h"

namespace xorlane {

/// One power of two for each of the tensor's dims.
using Shape = std::vector<std::uint64_t>;
/// The tensor's dims, the fastest first.
using DimOrder = std::vector<int>;
/// How a cluster of blocks (a CGA, in Triton's words) divides the tensor. For each bit of a block's index, it
/// gives the step along each dim, counted in blocks. It is empty for a single block.
using CgaLayout = std::vector<LinearLayout::Basis>;

/// Each thread holds a small box of elements. The boxes tile a warp, and the warps tile a block (a CTA).
struct Blocked {
  Shape sizePerThread;
  Shape threadsPerWarp;
  Shape warpsPerCTA;
  DimOrder order;
  CgaLayout cgaLayout;
};

/// The accumulator of `mma.sync` (version 2) or `wgmma` (version 3).
struct NvidiaMma {
  int version = 2;
  Shape warpsPerCTA;
  /// For version 2, {16, 8}, or {8, 8} for f64. For version 3, {16, n, k}.
  Shape instrShape{16, 8};
  CgaLayout cgaLayout;
};

/// The accumulator of the matrix instructions of AMD's CDNA GPUs.
struct AmdMfma {
  Shape warpsPerCTA;
  Shape instrShape{32, 32, 8};
  bool transposed = false;
  /// If this is empty, a warp has one tile along each dim.
  Shape tilesPerWarp;
  int elementBitWidth = 32;
  CgaLayout cgaLayout;
};

/// The accumulator of AMD's WMMA instructions. Version 1 is for RDNA3, 2 for RDNA4, and 3 for gfx1250.
struct AmdWmma {
  int version = 2;
  Shape warpsPerCTA;
  Shape instrShape{16, 16, 16};
  bool transposed = false;
  Shape tilesPerWarp;
  CgaLayout cgaLayout;
  /// Maps "register" and "warp" to a block's tiles, as newer versions of Triton do. If it is set,
  /// `warpsPerCTA` is all ones and `tilesPerWarp` is empty.
  std::optional<LinearLayout> ctaLayout;
};

/// The left (0) or right (1) operand of the product that `parent` accumulates.
struct DotOperand {
  int opIdx = 0;
  std::variant<NvidiaMma, AmdMfma, AmdWmma> parent;
  /// The number of consecutive elements along k that a thread holds.
  std::uint64_t kWidth = 2;
};

/// Shared memory in which each row is cut into vectors of `vec` elements. Vector v of row r is stored at
/// position v ^ ((r / perPhase) % maxPhase). With a perPhase of 1 and a maxPhase of 8, row 3 has its vectors
/// in the order 3, 2, 1, 0, 7, 6, 5, 4.
struct SwizzledShared {
  std::uint64_t vec = 1;
  std::uint64_t perPhase = 1;
  std::uint64_t maxPhase = 1;
  DimOrder order;
  CgaLayout cgaLayout;
};

/// The swizzled shared memory that the tensor memory accelerator (TMA) writes and `wgmma` reads.
struct NvmmaShared {
  /// 0, 32, 64 or 128.
  int swizzleBytes = 128;
  int elementBitWidth = 16;
  bool transposed = false;
  CgaLayout cgaLayout;
  /// Each 8 bytes of packed 4-bit numbers take the room of 16.
  bool fp4Padded = false;
};

struct Slice;
using Encoding =
    std::variant<Blocked, NvidiaMma, AmdMfma, AmdWmma, DotOperand, SwizzledShared, NvmmaShared, Slice>;

/// What remains of a distributed encoding once its `dim` is reduced away.
struct Slice {
  Slice(int slicedDim, Encoding parentEncoding);

  int dim;
  std::shared_ptr<const Encoding> parent;
};

LinearLayout toLinearLayout(const Encoding& encoding, const Shape& shape);

// The encodings below are never another encoding's parent, so they are not part of `Encoding`.

/// AMD's variant of SwizzledShared. Its pattern repeats every perPhase * maxPhase rows, and the n-th
/// repetition is also xored with n.
struct RotatingShared {
  SwizzledShared swizzle;
};
LinearLayout toLinearLayout(const RotatingShared& encoding, const Shape& shape);

/// Blackwell's tensor memory. It maps "row" and "col", and with a `cgaLayout` also "block".
struct TensorMemory {
  std::uint64_t blockM = 128;
  std::uint64_t blockN = 128;
  std::uint64_t colStride = 1;
  /// The blocks of a cluster along each dim, as Triton 3.6 gives them. They count as further columns.
  Shape splits{1, 1};
  bool isForTwoBlocks = false;
  CgaLayout cgaLayout;
  /// Each byte of packed 4-bit numbers takes the room of two.
  bool fp4Padded = false;
};
LinearLayout toLinearLayout(const TensorMemory& encoding, const Shape& shape);

struct TensorMemoryScales {
  Shape splits{1, 1};
  CgaLayout cgaLayout;
  /// Whether tiles of 128x4 scales follow each other along k before they do along m or n.
  bool repeatsAlongKFirst = false;
};
LinearLayout toLinearLayout(const TensorMemoryScales& encoding, const Shape& shape);

}  // namespace xorlane
