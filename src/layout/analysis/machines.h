// The records of the GPUs that the cost model knows.
#pragma once

#include <vector>

#include "xorlane/target.h"

namespace xorlane {

/// Returns the records that a GPU of this architecture can get, the typical one first.
std::vector<Machine> machinesOf(std::string_view architecture);
/// Returns the record for a GPU that its driver calls `gpuName`, such as "NVIDIA H200".
Machine machineOf(std::string_view architecture, std::string_view gpuName);

}  // namespace xorlane
