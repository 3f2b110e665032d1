// The schedules that differ from a given one by a single change. The tuner climbs from neighbour to
// neighbour.
#pragma once

#include <vector>

#include "codegen/program.h"

namespace xorlane {

/// The distinct kernels for `problem` whose schedules are one change away from that of `from`, or are the
/// default schedules for other row counts or strategies.
std::vector<Program> neighboursOf(const Program& from, const Problem& problem, const Target& target);

}  // namespace xorlane
