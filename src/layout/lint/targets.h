// The GPU on which a module's ops are costed.
#pragma once

#include "layout/lint/dump.h"
#include "xorlane/target.h"

namespace xorlane {

/// The module's own target. If it names none, the result is gfx942 for layouts with 64 `lanes`, gfx1100 for a
/// module that uses AMD's ops or encodings, and otherwise sm_90. It is empty for a GPU of another vendor.
std::optional<Target> targetOf(const DumpModule& module, int lanes);

}  // namespace xorlane
