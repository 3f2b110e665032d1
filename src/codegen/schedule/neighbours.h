// The schedules that are one step from a given one, for the tuner to climb along.
#pragma once

#include <vector>

#include "codegen/program.h"

namespace xorlane {

/// The distinct kernels for `problem` whose schedules are one step from `from`'s, or are the usual ones for
/// other row counts or strategies.
std::vector<Program> neighboursOf(const Program& from, const Problem& problem, const Target& target);

}  // namespace xorlane
