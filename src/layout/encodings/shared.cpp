// Layouts of shared memory.
#include "layout/encodings/tile_builder.h"

namespace xorlane {
namespace {

/// The most elements that one box of the tensor memory accelerator has along a dim.
constexpr Word kMaxBox = 256;

LinearLayout swizzledTile(const SwizzledShared& swizzle, int colDim, Word cols, int rowDim, Word rows,
                          bool rotates = false) {
  std::vector<LinearLayout::Basis> bases;
  for (Word col = 1; col < cols; col *= 2) bases.push_back({col, 0});
  for (Word row = 1; row < rows; row *= 2) {
    const Word phase = row / swizzle.perPhase;
    bases.push_back(
        {swizzle.vec * ((phase ^ (rotates ? phase / swizzle.maxPhase : 0)) % swizzle.maxPhase) % cols, row});
  }
  return {{{"offset", bases}}, {{tensorDim(colDim), cols}, {tensorDim(rowDim), rows}}};
}

/// Pads packed 4-bit numbers: of each 16 columns, the upper 8 map to the same elements as the lower 8.
LinearLayout withFp4Padding(const LinearLayout& tile) {
  const DimName col = tile.outs()[0].name;
  const DimName row = tile.outs()[1].name;
  return tile.compose(identity1D(8, col, col) * zeros1D(2, col, col) *
                      identity1D(tile.getOutDimSize(col) / 16, col, col) *
                      identity1D(tile.getOutDimSize(row), row, row));
}

LinearLayout swizzledLayout(const SwizzledShared& encoding, const Shape& shape, bool rotates) {
  TileBuilder tile("SwizzledShared", {"offset"}, shape, encoding.cgaLayout);
  const DimOrder& order = encoding.order;
  tile.requireOrder(order);
  tile.requirePowersOfTwo("{vec, perPhase, maxPhase}", {encoding.vec, encoding.perPhase, encoding.maxPhase});
  if (tile.rank() > 1)
    tile.times(
        swizzledTile(encoding, order[0], tile.extent(order[0]), order[1], tile.extent(order[1]), rotates));
  return tile.finish(order);
}

}  // namespace

LinearLayout layoutOf(const SwizzledShared& encoding, const Shape& shape) {
  return swizzledLayout(encoding, shape, false);
}

LinearLayout toLinearLayout(const RotatingShared& encoding, const Shape& shape) {
  return swizzledLayout(encoding.swizzle, shape, true);
}

LinearLayout partitioned(const Partitions& partitions,
                         const std::function<LinearLayout(const Shape&)>& pieceOnto, const Shape& shape) {
  const TileBuilder checks("partitioned_shared", {"offset"}, shape, {});
  const auto& [count, groups, dim] = partitions;
  checks.requirePowersOfTwo("{numPartitions, numGroups}", {count, groups});
  checks.require(dim < checks.rank() && shape[dim] / count >= groups,
                 "partitionDim must have an element for each piece");
  Shape pieceShape = shape;
  pieceShape[dim] /= count * groups;
  const LinearLayout piece = pieceOnto(pieceShape);
  checks.require(piece.hasInDim("offset"), "the partitionLayout must be an encoding of shared memory");

  // Each block of a cluster cuts its own part of the tensor, so the pieces go below the blocks' bits.
  const DimName name = tensorDim(dim);
  Word inBlock = pieceShape[dim];
  for (int i = 0; i < piece.getInDimSizeLog2("block"); ++i) {
    if (const Word step = piece.getBasis("block", i, name); step != 0)
      inBlock = std::min(inBlock, std::bit_floor(step));
  }
  LinearLayout::Bases bases = piece.getBases();
  for (auto& [in, steps] : bases) {
    for (LinearLayout::Basis& step : steps)
      step[dim] = step[dim] % inBlock + step[dim] / inBlock * inBlock * count * groups;
  }
  bases.push_back({"partition", {}});
  for (Word pieces = 1; pieces < count * groups; pieces *= 2)
    (pieces < count ? bases.back() : bases.front()).second.emplace_back(shape.size()).at(dim) =
        inBlock * pieces;
  return LinearLayout::fromBases(bases, tensorDims(shape.size()));
}

LinearLayout layoutOf(const NvmmaShared& encoding, const Shape& shape) {
  TileBuilder tile("NvmmaShared", {"offset"}, shape, encoding.cgaLayout);
  const Word bytes = encoding.swizzleBytes;
  const Word bits = encoding.elementBitWidth;
  tile.require(bytes == 0 || bytes == 32 || bytes == 64 || bytes == 128, "swizzleBytes is 0, 32, 64 or 128");
  tile.require(bits == 8 || bits == 16 || bits == 32 || bits == 64, "elementBitWidth is 8, 16, 32 or 64");
  tile.require(!encoding.fp4Padded || (bits == 8 && bytes > 0), "fp4Padded needs bytes, and a swizzle");
  DimOrder order = tile.rowMajor();
  if (bytes == 0) {
    for (const int dim : order) tile.growTo(dim, std::min(tile.extent(dim), kMaxBox));
  } else {
    tile.require(tile.rank() >= 2, "a swizzle needs two dims or more");
    if (encoding.transposed) std::ranges::rotate(order, order.end() - 1);
    // A box, which is what one TMA copy moves, is as wide as the swizzle. All of its other dims count as
    // rows, and the pattern repeats every eight rows.
    const Word cols = 8 * bytes / bits;
    LinearLayout::DimValues box{{tensorDim(order[0]), encoding.fp4Padded ? cols / 2 : cols}};
    Word rows = 1;
    for (const int dim : std::span(order).subspan(1)) {
      rows *= box.emplace_back(tensorDim(dim), std::min(tile.extent(dim), kMaxBox)).second;
    }
    tile.require(tile.extent(order[0]) >= box[0].second && rows >= 8,
                 "a block's part must have 8 rows, each as wide as the swizzle");
    const LinearLayout pattern = swizzledTile({128 / bits, 128 / bytes, bytes / 16}, 0, cols, 1, rows);
    tile.times((encoding.fp4Padded ? withFp4Padding(pattern) : pattern).reshapeOuts(box));
  }
  std::ranges::sort(order);
  return tile.finish(order);
}

}  // namespace xorlane
