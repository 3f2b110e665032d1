// Where a tile lies in global memory. A dump's types have no strides, so this is inferred from the layout.
#pragma once

#include "xorlane/layout.h"

namespace xorlane {

/// Maps threads to offsets in elements. It assumes that the tile is aligned, that it is contiguous along one
/// dim, and that no two of its rows share a cache line. Two encodings of the same map give the same result.
LinearLayout offsetsInGlobalMemory(const LinearLayout& layout, int elementBits);

}  // namespace xorlane
