// The layouts that hardware uses, with Triton's parameters and results.
//
// A distributed encoding maps register, lane, warp and block to dim0, dim1 and so on; a shared one maps
// offset and block. A tile that is smaller than the tensor repeats in registers, and one that is larger holds
// copies.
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
/// For each bit of a block's index in its cluster, its step in blocks along each dim. Empty for one block.
using CgaLayout = std::vector<LinearLayout::Basis>;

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

struct AmdMfma {
  Shape warpsPerCTA;
  Shape instrShape{32, 32, 8};
  bool transposed = false;
  /// Empty for one along each dim.
  Shape tilesPerWarp;
  int elementBitWidth = 32;
  CgaLayout cgaLayout;
};

/// Version 1 is RDNA3's, 2 RDNA4's and 3 gfx1250's.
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
  /// The consecutive elements along k that a thread holds.
  std::uint64_t kWidth = 2;
};

/// Row r has its groups of `vec` elements xored with (r / perPhase) % maxPhase.
struct SwizzledShared {
  std::uint64_t vec = 1;
  std::uint64_t perPhase = 1;
  std::uint64_t maxPhase = 1;
  DimOrder order;
  CgaLayout cgaLayout;
};

/// What the tensor memory accelerator writes and `wgmma` reads.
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

// No other encoding has these as its parent.

/// AMD's: each round of the phases is also xored with its own number.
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
