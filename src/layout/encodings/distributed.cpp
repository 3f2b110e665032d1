// The encodings that spread a tensor over threads. In the encodings of a matrix product, the last two dims
// are m and n. If there are three dims, the first is the batch.
#include "layout/encodings/tile_builder.h"

namespace xorlane {
namespace {

constexpr Word kWaveSize = 64;
constexpr int kMaxSliceDepth = LinearLayout::kMaxDims;

TileBuilder distributed(std::string_view name, const Shape& shape, const CgaLayout& cga) {
  return {name, {"register", "lane", "warp"}, shape, cga};
}

LinearLayout layoutOf(const Blocked& encoding, const Shape& shape) {
  TileBuilder tile = distributed("Blocked", shape, encoding.cgaLayout);
  tile.requireOneEach("sizePerThread", encoding.sizePerThread);
  tile.requireOneEach("threadsPerWarp", encoding.threadsPerWarp);
  tile.requireOneEach("warpsPerCTA", encoding.warpsPerCTA);
  tile.requireOrder(encoding.order);
  for (const int dim : encoding.order) {
    tile.along("register", encoding.sizePerThread[dim], dim)
        .along("lane", encoding.threadsPerWarp[dim], dim)
        .along("warp", encoding.warpsPerCTA[dim], dim);
  }
  return tile.finish(encoding.order);
}

void check(const TileBuilder& tile, const NvidiaMma& mma) {
  tile.require(mma.version == 2 || mma.version == 3, "the version is 2 or 3");
  const Shape& size = mma.instrShape;
  if (mma.version == 2) {
    tile.require(
        size == Shape{16, 8} || size == Shape{1, 16, 8} || size == Shape{8, 8} || size == Shape{1, 8, 8},
        "version 2 has the instrShape {16, 8} or {8, 8}, with a 1 in front for a batch");
  } else {
    tile.require(tile.rank() == 2 && size.size() == 3 && size[0] == 16 && size[1] >= 8,
                 "version 3 has two dims, and an instrShape {16, n, k}");
  }
}

void check(const TileBuilder& tile, const AmdMfma& mfma) {
  const Shape& size = mfma.instrShape;
  const bool known =
      size.size() >= 2 && (size[0] == size[1] ? size[0] == 16 || size[0] == 32
                                              : size[0] * size[1] == 256 && size[0] + size[1] == 68);
  tile.require(known, "instrShape starts with 32x32, 16x16, 64x4 or 4x64");
  tile.require(mfma.elementBitWidth == 32 || mfma.elementBitWidth == 64, "elementBitWidth is 32 or 64");
}

void check(const TileBuilder& tile, const AmdWmma& wmma) {
  tile.require(wmma.version >= 1 && wmma.version <= 3, "the version is 1, 2 or 3");
  tile.require(!wmma.ctaLayout || wmma.ctaLayout->getOutDimNames() == tensorDims(tile.rank()),
               "the ctaLayout has the tensor's dims");
  const Shape& size = wmma.instrShape;
  tile.require(size.size() == 3 && (size[0] == 16 || (size[0] == 32 && wmma.version > 1)) && size[1] == 16,
               "instrShape is {16, 16, k}, or from version 2 on {32, 16, k}");
}

template <class Matrix>
TileBuilder matrixTile(std::string_view name, const Matrix& encoding, const Shape& shape,
                       const CgaLayout& cga) {
  const TileBuilder tile = distributed(name, shape, cga);
  tile.require(tile.rank() == 2 || tile.rank() == 3, "the shape has two dims, or three with a batch");
  tile.requireOneEach("warpsPerCTA", encoding.warpsPerCTA);
  tile.requirePowersOfTwo("instrShape", encoding.instrShape);
  if constexpr (requires { encoding.tilesPerWarp; }) {
    if (!encoding.tilesPerWarp.empty()) tile.requireOneEach("tilesPerWarp", encoding.tilesPerWarp);
  }
  check(tile, encoding);
  return tile;
}

DimOrder warpOrder(const TileBuilder& tile, const NvidiaMma& mma) {
  return mma.version == 3 ? DimOrder{0, 1} : tile.rowMajor();
}
/// The rows of one instruction's accumulator: 16, or 8 for f64.
Word rowsOf(const NvidiaMma& mma) {
  return mma.version == 3 ? 16 : mma.instrShape[mma.instrShape.size() - 2];
}
Word tilesAlong(const Shape& tilesPerWarp, int dim) { return tilesPerWarp.empty() ? 1 : tilesPerWarp[dim]; }

LinearLayout layoutOf(const NvidiaMma& mma, const Shape& shape) {
  TileBuilder tile = matrixTile("NvidiaMma", mma, shape, mma.cgaLayout);
  const int m = tile.rank() - 2;
  const int n = m + 1;
  tile.along("register", 2, n).along("lane", 4, n).along("lane", 8, m).growTo(m, rowsOf(mma));
  if (mma.version == 3) tile.growTo(n, mma.instrShape[1]);
  for (const int dim : warpOrder(tile, mma)) tile.along("warp", mma.warpsPerCTA[dim], dim);
  return tile.finish(tile.rowMajor());
}

/// AMD's accumulators repeat along n first, and then along m. As in Triton, they repeat over all of n even if
/// a cluster splits it, and their operands repeat over all of k. The registers that would reach into another
/// block's part hold copies.
template <class Matrix>
LinearLayout finishAmd(TileBuilder& tile, const Matrix& encoding) {
  for (const int dim : tile.rowMajor()) {
    if (dim >= tile.rank() - 2) tile.along("register", tilesAlong(encoding.tilesPerWarp, dim), dim);
    tile.along("warp", encoding.warpsPerCTA[dim], dim);
    dim == tile.rank() - 1 ? tile.growTo(dim, tile.wholeExtent(dim)) : tile.grow(dim);
  }
  return tile.finish({});
}

LinearLayout layoutOf(const AmdMfma& mfma, const Shape& shape) {
  TileBuilder tile = matrixTile("AmdMfma", mfma, shape, mfma.cgaLayout);
  const int side = mfma.transposed ? 0 : 1;
  const int across = tile.rank() - 2 + side;
  const int down = tile.rank() - 1 - side;
  const Word width = mfma.instrShape[side];
  tile.along("register", mfma.elementBitWidth == 64 ? 1 : 4, down)
      .along("lane", width, across)
      .along("lane", kWaveSize / width, down);
  return finishAmd(tile.growTo(down, mfma.instrShape[1 - side]), mfma);
}

LinearLayout layoutOf(const AmdWmma& wmma, const Shape& shape) {
  TileBuilder tile = matrixTile("AmdWmma", wmma, shape, wmma.cgaLayout);
  const int across = tile.rank() - (wmma.transposed ? 2 : 1);
  const int down = tile.rank() - (wmma.transposed ? 1 : 2);
  tile.along("register", wmma.version == 1 ? 1 : 8, down).along("lane", 16, across).along("lane", 2, down);
  tile.growTo(down, wmma.instrShape[0]);
  return wmma.ctaLayout ? tile.times(*wmma.ctaLayout).finish(tile.rowMajor()) : finishAmd(tile, wmma);
}

/// An operand of a matrix product. `k` is the dim that is summed over, and `kept` is the dim that the result
/// keeps. `side` is opIdx, and `width` is kWidth.
struct Operand {
  int k;
  int kept;
  int side;
  Word width;
};

DimOrder addWarpTile(TileBuilder& tile, const NvidiaMma& mma, const Operand& operand) {
  // An instruction with 16 rows covers twice as much of k as one with 8 rows.
  const Word repeats = rowsOf(mma) / 8;
  tile.along("lane", 4, operand.k)
      .along("lane", 8, operand.kept)
      .along("register", operand.side == 0 ? repeats : 1, operand.kept);
  return warpOrder(tile.along("register", repeats, operand.k), mma);
}

/// An operand's tiles follow the accumulator's, except that all tiles along k are the same one.
LinearLayout tilesOfOperand(const LinearLayout& ctaLayout, int k) {
  return ctaLayout.resizeOutDim(tensorDim(k), 1).removeZeroBasesAlongDim("register");
}

DimOrder addWarpTile(TileBuilder& tile, const AmdMfma& mfma, const Operand& operand) {
  const Word width = mfma.instrShape[operand.side];
  tile.along("lane", width, operand.kept)
      .along("lane", kWaveSize / width, operand.k)
      .along("register", width == kWaveSize ? 16 : 1, operand.k);
  return tile.growTo(operand.k, tile.wholeExtent(operand.k))
      .along("register", tilesAlong(mfma.tilesPerWarp, operand.kept), operand.kept)
      .rowMajor();
}

DimOrder addWarpTile(TileBuilder& tile, const AmdWmma& wmma, const Operand& operand) {
  tile.along("lane", 16, operand.kept);
  wmma.version == 1 ? tile.copies("lane", 2) : tile.along("lane", 2, operand.k);
  const Word tiles = tilesAlong(wmma.tilesPerWarp, operand.kept);
  const Word depth = std::max(wmma.instrShape[2], tiles > 1 ? tile.wholeExtent(operand.k) : 1);
  // The longer side of a 32x16 instruction is m, or n if it is transposed.
  const Word rows = (operand.side == 1) == wmma.transposed ? wmma.instrShape[0] : 16;
  tile.along("register", depth / 2 / operand.width, operand.k)
      .growTo(operand.kept, rows)
      .along("register", tiles, operand.kept);
  if (wmma.ctaLayout) tile.times(tilesOfOperand(*wmma.ctaLayout, operand.k));
  return tile.rowMajor();
}

template <class Matrix>
LinearLayout operandLayout(const DotOperand& dot, const Matrix& parent, const Shape& shape) {
  if (dot.opIdx != 0 && dot.opIdx != 1) fail("DotOperand: opIdx is 0 or 1, not {}", dot.opIdx);
  const int rank = static_cast<int>(shape.size());
  const Operand operand{rank - 1 - dot.opIdx, rank - 2 + dot.opIdx, dot.opIdx, dot.kWidth};
  // Every warp that works on the same part of the result needs all of k. On NVIDIA, so does every block.
  CgaLayout cga = parent.cgaLayout;
  for (LinearLayout::Basis& step : cga) {
    if (std::is_same_v<Matrix, NvidiaMma> && rank >= 2 && std::ssize(step) == rank) step[operand.k] = 0;
  }
  TileBuilder tile = matrixTile("DotOperand", parent, shape, cga);
  tile.requirePowersOfTwo("kWidth", {dot.kWidth});
  for (const int dim : addWarpTile(tile.along("register", operand.width, operand.k), parent, operand)) {
    dim == operand.k ? tile.copies("warp", parent.warpsPerCTA[dim])
                     : tile.along("warp", parent.warpsPerCTA[dim], dim);
  }
  return tile.finish({operand.k, operand.kept, 0});
}

LinearLayout layoutOf(const DotOperand& dot, const Shape& shape) {
  return std::visit([&](const auto& parent) { return operandLayout(dot, parent, shape); }, dot.parent);
}

LinearLayout layoutOf(const Slice& slice, const Shape& shape) {
  return sliceOf(slice.dim, [&](const Shape& whole) { return toLinearLayout(*slice.parent, whole); }, shape);
}

}  // namespace

LinearLayout sliceOf(int dim, const std::function<LinearLayout(const Shape&)>& parentOnto,
                     const Shape& shape) {
  if (dim < 0 || dim > std::ssize(shape) || shape.size() >= kMaxSliceDepth)
    fail("Slice: dim {} is out of range for a parent of {} dims", dim, shape.size() + 1);
  Shape parentShape = shape;
  parentShape.insert(parentShape.begin() + dim, 1);
  const LinearLayout parent = parentOnto(parentShape);
  if (!parent.hasInDim("register")) fail("Slice: the parent must be a distributed encoding");
  LinearLayout::DimValues sizes;
  for (const Word size : shape) sizes.emplace_back(tensorDim(sizes.size()), size);
  return parent.reshapeOuts(sizes).removeZeroBasesAlongDim("register");
}

LinearLayout operandOfBlocked(int side, Blocked parent, const Shape& shape) {
  if (side > 1 || shape.size() < 2 || parent.sizePerThread.size() != shape.size())
    fail("DotOperand: opIdx is 0 or 1, and the shape has its parent's dims, which are at least two");
  const std::size_t k = shape.size() - 1 - side;
  parent.sizePerThread[k] = shape[k];
  for (LinearLayout::Basis& step : parent.cgaLayout) {
    if (k < step.size()) step[k] = 0;
  }
  return layoutOf(parent, shape);
}

Slice::Slice(int slicedDim, Encoding parentEncoding)
    : dim(slicedDim), parent(std::make_shared<const Encoding>(std::move(parentEncoding))) {}

LinearLayout toLinearLayout(const Encoding& encoding, const Shape& shape) {
  return std::visit([&](const auto& kind) { return layoutOf(kind, shape); }, encoding);
}

}  // namespace xorlane
