// Batch invariance down an outer axis. The order of a row's sum is that of a row along the last axis, but
// neighbouring lanes take neighbouring rows.
#pragma once

#include "codegen/schedule/design.h"

namespace xorlane {

/// A tile that gives each thread the columns that `design` does, and combines the threads in the same
/// tree. None if the rows are not the nearer in memory, or if their lanes do not fit.
std::optional<Tile> turnTile(const Problem& problem, const Target& target, const Design& design,
                             int mostRowLanes);

}  // namespace xorlane
