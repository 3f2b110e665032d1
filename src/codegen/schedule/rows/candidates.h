// Lists the ways in which a body's kernels could cover its rows. The cost model picks one of them.
#pragma once

#include <vector>

#include "codegen/schedule/rows/choose_rows.h"

namespace xorlane {

/// A typical call has about 50 candidates. One down an outer axis has several hundred, since the width of its
/// tile is free too.
std::vector<LayoutChoice> candidatesFor(const Problem& problem, const Target& target);

}  // namespace xorlane
