// Fits a layout that is given by its bases to a tensor.
#include "layout/encodings/tile_builder.h"

namespace xorlane {

DimOrder orderAlong(const LinearLayout& layout, DimName in) {
  DimOrder order;
  const auto add = [&](int dim) {
    if (std::ranges::count(order, dim) == 0) order.push_back(dim);
  };
  const int rank = layout.getNumOutDims();
  for (int i = 0; i < layout.getInDimSizeLog2(in); ++i) {
    for (int dim = rank; dim-- > 0;) {
      if (layout.getBasis(in, i)[dim] != 0) add(dim);
    }
  }
  for (int dim = rank; dim-- > 0;) add(dim);
  return order;
}

LinearLayout fittedTo(const LinearLayout& tile, const Shape& shape) {
  const Shape own = shapeOf(tile);
  if (own == shape) return tile;
  if (!tile.hasInDim("register") || (!own.empty() && own.size() != shape.size()))
    fail("the text is of a layout onto {}, but the shape given is {}", describe(tile.outs()), shape);
  TileBuilder builder("the layout", tile.getInDimNames(), shape, {});
  builder.times(tile);
  const LinearLayout fitted = builder.finish(own.empty() ? builder.rowMajor() : orderAlong(tile, "register"));

  // A register bit that stepped beyond the tensor is dropped. One that already made copies in the tile stays.
  std::vector<int> kept;
  for (int i = 0; i < fitted.getInDimSizeLog2("register"); ++i) {
    if (fitted.flatBases("register")[i] != 0 || tile.flatBases("register")[i] == 0) kept.push_back(i);
  }
  return fitted.permuteBases("register", kept);
}

}  // namespace xorlane
