// Batch invariance down an outer axis. A row must be summed in the same order as it would be along the last
// axis, but for coalescing, neighbouring lanes must take neighbouring rows. So the tile is turned: its lowest
// lanes go to the rows.
#pragma once

#include "codegen/schedule/design.h"

namespace xorlane {

/// A tile that gives each thread the same columns as `design` does, and combines the threads in the same
/// tree. There is none if adjacent rows are not nearer in memory than adjacent columns, or if the lanes do
/// not fit.
std::optional<Tile> turnTile(const Problem& problem, const Target& target, const Design& design,
                             int mostRowLanes);

}  // namespace xorlane
