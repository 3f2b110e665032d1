// A dense tensor is flat memory, however narrow or odd its inner dim. Down an outer axis, several columns
// then count as one, and each row as that many strands, whose states meet as a split row's slices do.
#pragma once

#include "codegen/problem.h"

namespace xorlane {

/// The columns that should count as one, or 1 if the rows cannot fold or would gain nothing.
int foldsOf(const Problem& problem);
/// The aligned Problem whose rows are the strands, less their fringe.
Problem folded(const Problem& problem, int folds);

}  // namespace xorlane
