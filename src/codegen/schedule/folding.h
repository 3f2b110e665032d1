// Folding keeps accesses wide and aligned when an outer axis is reduced over a narrow or odd inner dim.
//
// A dense tensor is flat memory, so it can be seen in another shape. For example, reducing axis 0 of an f32
// tensor of [100000, 3] gives 3 rows whose elements lie 12 bytes apart. Folded 4 times, the tensor is [25000,
// 12], and each column of the 12 new rows is 3 whole vectors. Each original row has become 4 subrows, of
// every 4th element, whose states are combined like those of a split row's slices.
#pragma once

#include "codegen/problem.h"

namespace xorlane {

/// How many subrows each row should become, or 1 if the rows cannot be folded or would gain nothing.
int foldsOf(const Problem& problem);
/// The aligned Problem whose rows are the subrows. It leaves out the last columns if `folds` does not divide
/// their number; those become edge elements.
Problem folded(const Problem& problem, int folds);

}  // namespace xorlane
