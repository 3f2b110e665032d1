// Layouts of Blackwell's tensor memory. That memory has 128 rows, one for each lane of four warps.
#include "layout/encodings/tile_builder.h"

namespace xorlane {
namespace {

TileBuilder start(std::string_view name, const Shape& shape, const Shape& splits, const CgaLayout& cga) {
  TileBuilder tile(name, {"col", "row"}, shape, cga);
  tile.require(tile.rank() == 2, "the shape has two dims");
  tile.requireOneEach("splits", splits);
  tile.require(cga.empty() || splits == Shape{1, 1},
               "a cluster is given by splits or by a cgaLayout, not by both");
  tile.require(shape[0] >= splits[0] && shape[1] >= splits[1], "each block needs a part of the tensor");
  return tile;
}

/// The tile repeats over one block's part of the tensor. The blocks that `splits` gives count as further
/// columns.
LinearLayout finish(TileBuilder& tile, const Shape& splits) {
  tile.growTo(0, tile.extent(0) / splits[0]).growTo(1, tile.extent(1) / splits[1]);
  const LinearLayout layout = tile.finish({0, 1}).transposeIns({"row", "col", "block"});
  return layout.getInDimSize("block") == 1 ? layout.squeezeIn("block") : layout;
}

/// Triton 3.6 lays out two blocks' tiles of 64 rows as one tile of 128, and then exchanges the last row bit
/// with the last column bit.
LinearLayout splitPairOfBlocks(TensorMemory encoding, const Shape& shape) {
  encoding.blockM = 128;
  encoding.splits[0] /= 2;
  const LinearLayout whole = toLinearLayout(encoding, shape);
  LinearLayout::Bases bases = whole.getBases();
  std::vector<LinearLayout::Basis>& cols = bases[1].second;
  const int splitColumnBits = std::countr_zero(encoding.splits[1]);
  if (std::ssize(cols) <= splitColumnBits)
    fail("TensorMemory: twoCTAs needs two columns or more in each block");
  std::swap(bases[0].second.back(), cols[cols.size() - 1 - splitColumnBits]);
  return {bases, whole.getOutDims()};
}

}  // namespace

LinearLayout toLinearLayout(const TensorMemory& encoding, const Shape& shape) {
  TileBuilder tile = start("TensorMemory", shape, encoding.splits, encoding.cgaLayout);
  tile.require(encoding.blockM == 64 || encoding.blockM == 128, "blockM is 64 or 128");
  tile.requirePowersOfTwo("{blockN, colStride}", {encoding.blockN, encoding.colStride});
  const Word rows = tile.extent(0) / encoding.splits[0];
  const Word cols = tile.extent(1) / encoding.splits[1];
  const Word tileCols = std::min(encoding.blockN, cols);
  tile.require(rows >= encoding.blockM, "a block's part has fewer rows than blockM");
  tile.copies("col", encoding.colStride).copies("col", encoding.fp4Padded ? 2 : 1);
  if (encoding.blockM == 128)
    return finish(tile.along("col", tileCols, 1).along("row", 128, 0), encoding.splits);

  // A tile of 64 rows fills half of the memory's 128. In a pair of blocks, the other half has the right half
  // of the tile's columns.
  if (encoding.isForTwoBlocks) {
    if (encoding.splits[0] > 1) return splitPairOfBlocks(encoding, shape);
    tile.require(tileCols >= 2, "twoCTAs needs two columns or more in each block");
    return finish(tile.along("col", tileCols / 2, 1).along("row", 64, 0).along("row", 2, 1), encoding.splits);
  }
  // Otherwise the tile takes half of each warp's lanes. The other half has the next tile, if there is one.
  tile.along("col", tileCols, 1).along("row", 64, 0);
  rows > 64                ? tile.along("row", 2, 0)
  : cols > encoding.blockN ? tile.along("row", 2, 1)
                           : tile.copies("row", 2);
  return finish(tile, encoding.splits).permuteBases("row", {0, 1, 2, 3, 6, 4, 5});
}

LinearLayout toLinearLayout(const TensorMemoryScales& encoding, const Shape& shape) {
  TileBuilder tile = start("TensorMemoryScales", shape, encoding.splits, encoding.cgaLayout);
  const Word rows = tile.extent(0) / encoding.splits[0];
  const Word cols = tile.extent(1) / encoding.splits[1];
  tile.require(encoding.splits == Shape{1, 1} || (rows >= 64 && cols >= 4),
               "a block's part has at least 64 rows and 4 columns");
  tile.along("row", 32, 0).copies("row", 4).along("col", 4, 1).along("col", 2, 0);
  if (encoding.repeatsAlongKFirst) tile.growTo(0, std::min<Word>(rows, 128)).growTo(1, cols);
  return finish(tile, encoding.splits);
}

}  // namespace xorlane
