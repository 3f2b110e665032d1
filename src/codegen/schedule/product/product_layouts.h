// The layouts of the kernels of products. Those of the tensor cores are the encodings of encodings.h.
#pragma once

#include "codegen/schedule/product/product_design.h"
#include "xorlane/target.h"

namespace xorlane {

/// A pass has this many keys, and a chunk this many bytes of each vector.
inline constexpr int kPassKeys = 128, kChunkBytes = 128;

/// The rows of the accumulators of one warp.
int warpRowsOf(ProductInstruction instruction, std::int64_t rows, const Target& target);
/// Maps (register, lane, warp) to the (row, col) of each accumulator, with the instruction's own registers.
LinearLayout accumulatorLayout(ProductInstruction instruction, int warps, int warpRows, const Target& target);
/// Fills in the maps that follow from the instruction and the layout of its accumulators.
ProductDesign withLayouts(ProductInstruction instruction, const LinearLayout& accumulators, const Tile& tile,
                          const Target& target);

}  // namespace xorlane
