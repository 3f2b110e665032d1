// Where a tile lies in global memory. A dump's types have no strides, so this is inferred from the layout.
#pragma once

#include "xorlane/layout.h"

namespace xorlane {

/// Maps threads to offsets in elements. The tile is taken as aligned and as contiguous along one dim, with
/// its rows so far apart that no two share a line. The result depends on the map alone, not on how it was
/// spelt.
LinearLayout offsetsInGlobalMemory(const LinearLayout& layout, int elementBits);

}  // namespace xorlane
