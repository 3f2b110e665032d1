// Builds an encoding's layout from the lowest bits up, and then fits it to a tensor.
#pragma once

#include <fmt/ranges.h>

#include <functional>
#include <numeric>

#include "layout/algebra/dims.h"
#include "layout/fail.h"
#include "xorlane/encodings.h"

namespace xorlane {

/// "dim0", "dim1" and so on.
inline DimName tensorDim(std::size_t index) { return fmt::format("dim{}", index); }

inline std::vector<DimName> tensorDims(std::size_t rank) {
  std::vector<DimName> names;
  while (names.size() < rank) names.push_back(tensorDim(names.size()));
  return names;
}

inline Shape shapeOf(const LinearLayout& layout) {
  Shape shape;
  for (const auto& [name, size] : layout.getOutDims()) shape.push_back(size);
  return shape;
}

/// Each call to `along` gives the next bits of an in dim to a tensor's dim. For example, `along("register",
/// 2, 1).along("lane", 4, 1).along("lane", 8, 0)` builds the 8 x 8 tile of `mma.sync`, in which each lane has
/// 2 neighbouring columns. `finish` then repeats or clips the tile to the tensor's shape.
class TileBuilder {
 public:
  /// The tile repeats along the first of `ins`, such as "register". `encoding` is a name for error messages.
  TileBuilder(std::string_view encoding, const std::vector<DimName>& ins, Shape shape, const CgaLayout& cga)
      : encoding_(encoding), first_(ins.front()), inBlock_(std::move(shape)) {
    if (inBlock_.size() > LinearLayout::kMaxDims)
      fail("{}: a tensor has at most {} dims", encoding, LinearLayout::kMaxDims);
    requirePowersOfTwo("shape", inBlock_);
    DimList inDims;
    DimList outDims;
    for (const DimName name : ins) inDims.push_back({name, 0});
    for (int dim = 0; dim < rank(); ++dim) outDims.push_back({tensorDim(dim), 0});
    layout_ = LinearLayout::fromFlatBases(inDims, outDims, {});
    blocks_ = clipped(layoutOfBlocks(cga, namesOf(outDims)));
    for (int dim = 0; dim < rank(); ++dim) inBlock_[dim] /= blocks_.getOutDimSize(tensorDim(dim));
  }

  int rank() const { return static_cast<int>(inBlock_.size()); }
  /// The extent of one block's part of the tensor.
  Word extent(int dim) const { return inBlock_[dim]; }
  Word wholeExtent(int dim) const { return inBlock_[dim] * blocks_.getOutDimSize(tensorDim(dim)); }
  DimOrder rowMajor() const {
    DimOrder order(rank());
    std::iota(order.rbegin(), order.rend(), 0);
    return order;
  }

  void require(bool holds, std::string_view what) const {
    if (!holds) fail("{}: {}", encoding_, what);
  }
  void requirePowersOfTwo(std::string_view name, const Shape& sizes) const {
    if (!std::ranges::all_of(sizes, std::has_single_bit<Word>))
      fail("{}: {} is {}, but must be powers of two", encoding_, name, sizes);
  }
  void requireOneEach(std::string_view name, const Shape& sizes) const {
    if (std::ssize(sizes) != rank())
      fail("{}: {} is {}, but the shape has {} dims", encoding_, name, sizes, rank());
    requirePowersOfTwo(name, sizes);
  }
  void requireOrder(const DimOrder& order) const {
    if (!std::ranges::is_permutation(order, rowMajor()))
      fail("{}: the order {} must name each of {} dims once", encoding_, order, rank());
  }

  /// Extends `in` by a factor of `size`. The new inputs step along `dim`, or with `copies` they hold copies.
  TileBuilder& along(DimName in, Word size, int dim) { return times(identity1D(size, in, tensorDim(dim))); }
  TileBuilder& copies(DimName in, Word size) { return times(zeros1D(size, in, tensorDim(0))); }
  TileBuilder& times(const LinearLayout& major) {
    layout_ = (layout_ * major).transposeOuts(layout_.getOutDimNames());
    return *this;
  }

  /// Repeats the tile along `dim` until it has `size` elements there.
  TileBuilder& growTo(int dim, Word size) {
    return along(first_, size / layout_.getOutDimSize(tensorDim(dim)), dim);
  }
  TileBuilder& grow(int dim) { return growTo(dim, extent(dim)); }

  LinearLayout finish(const DimOrder& growth) {
    for (const int dim : growth) grow(dim);
    return clipped(layout_) * blocks_;
  }

 private:
  LinearLayout layoutOfBlocks(const CgaLayout& cga, const std::vector<DimName>& dims) const {
    try {
      return LinearLayout::fromBases({{"block", cga}}, dims);
    } catch (const ArgumentError&) {
      fail("{}: the cgaLayout {} must have a coordinate for each of {} dims, and skip no block", encoding_,
           cga, rank());
    }
  }

  /// Turns each basis that reaches beyond one block's part of the tensor into zero, so that it makes a copy.
  LinearLayout clipped(LinearLayout layout) const {
    for (int dim = 0; dim < rank(); ++dim) {
      layout =
          layout.resizeOutDim(tensorDim(dim), std::min(extent(dim), layout.getOutDimSize(tensorDim(dim))));
    }
    return layout;
  }

  std::string_view encoding_;
  DimName first_;
  Shape inBlock_;
  LinearLayout layout_;
  LinearLayout blocks_;
};

LinearLayout layoutOf(const SwizzledShared& encoding, const Shape& shape);
LinearLayout layoutOf(const NvmmaShared& encoding, const Shape& shape);

/// The layout of a `Slice`, for any parent. `parentOnto` gives the parent's layout for a shape.
LinearLayout sliceOf(int dim, const std::function<LinearLayout(const Shape&)>& parentOnto,
                     const Shape& shape);
/// AMD's partitioned shared memory. It cuts a tensor along `dim` into `count * groups` pieces, and deals them
/// out in turn to `count` buffers.
struct Partitions {
  Word count = 1;
  Word groups = 1;
  int dim = 0;
};
/// Maps "offset", "block" and "partition" to the tensor. `pieceOnto` gives the layout of one piece.
LinearLayout partitioned(const Partitions& partitions,
                         const std::function<LinearLayout(const Shape&)>& pieceOnto, const Shape& shape);
/// The operand of a matrix product that uses no matrix instructions, in which each thread holds all of k.
LinearLayout operandOfBlocked(int side, Blocked parent, const Shape& shape);
/// Repeats a tile in further registers where the tensor is larger, and makes copies where the tensor is
/// smaller.
LinearLayout fittedTo(const LinearLayout& tile, const Shape& shape);
/// Orders the out dims by the first basis of `in` that steps along each. The remaining dims follow, last
/// first.
DimOrder orderAlong(const LinearLayout& layout, DimName in);

}  // namespace xorlane
