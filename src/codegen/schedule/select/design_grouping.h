// The schedule of `groupByExpert`, whose algorithm is at the head of device/select/group_by_expert.cuh.
#pragma once

#include "codegen/schedule/design.h"

namespace xorlane {

/// The Design's tile gives the size of a block. Its `repeats` are the choices that a thread loads at once,
/// and its `slices` the most blocks. With one slice the call is one kernel, and otherwise two.
Design designGrouping(const Problem& problem, const Target& target, const Schedule& schedule);

}  // namespace xorlane
