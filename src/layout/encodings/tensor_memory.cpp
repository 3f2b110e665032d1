// Layouts of Blackwell's tensor memory, whose 128 rows are the lanes of four warps.
#include "layout/encodings/tile_builder.h"

namespace xorlane {
namespace {

/// The blocks of a cluster count as further columns.
TileBuilder start(std::string_view name, const Shape& shape, const Shape& splits) {
  TileBuilder tile(name, {"col", "row"}, shape, {});
  tile.require(tile.rank() == 2, "the shape has two dims");
  tile.requireOneEach("splits", splits);
  tile.require(shape[0] >= splits[0] && shape[1] >= splits[1], "each block needs a part of the tensor");
  return tile;
}

LinearLayout finish(TileBuilder& tile, const Shape& shape, const Shape& splits) {
  tile.growTo(0, shape[0] / splits[0]).growTo(1, shape[1] / splits[1]);
  return tile.finish({0, 1}).transposeIns({"row", "col", "block"}).squeezeIn("block");
}

}  // namespace

LinearLayout toLinearLayout(const TensorMemory& encoding, const Shape& shape) {
  TileBuilder tile = start("TensorMemory", shape, encoding.splits);
  tile.require(encoding.blockM == 64 || encoding.blockM == 128, "blockM is 64 or 128");
  tile.require(!encoding.isForTwoBlocks || encoding.blockM == 128,
               "twoCTAs is read only with a blockM of 128");
  tile.requirePowersOfTwo("{blockN, colStride}", {encoding.blockN, encoding.colStride});
  const Word rows = shape[0] / encoding.splits[0];
  const Word cols = shape[1] / encoding.splits[1];
  tile.require(rows >= encoding.blockM, "a block's part has fewer rows than blockM");
  tile.copies("col", encoding.colStride).along("col", std::min(encoding.blockN, cols), 1);
  if (encoding.blockM == 128) return finish(tile.along("row", 128, 0), shape, encoding.splits);

  // Such a tile takes half of each warp's lanes. The other half has the next tile, if there is one.
  tile.along("row", 64, 0);
  rows > 64                ? tile.along("row", 2, 0)
  : cols > encoding.blockN ? tile.along("row", 2, 1)
                           : tile.copies("row", 2);
  return finish(tile, shape, encoding.splits).permuteBases("row", {0, 1, 2, 3, 6, 4, 5});
}

LinearLayout toLinearLayout(const TensorMemoryScales& encoding, const Shape& shape) {
  TileBuilder tile = start("TensorMemoryScales", shape, encoding.splits);
  tile.require(encoding.splits == Shape{1, 1} ||
                   (shape[0] / encoding.splits[0] >= 64 && shape[1] / encoding.splits[1] >= 4),
               "a block's part has at least 64 rows and 4 columns");
  tile.along("row", 32, 0).copies("row", 4).along("col", 4, 1).along("col", 2, 0);
  return finish(tile, shape, encoding.splits);
}

}  // namespace xorlane
