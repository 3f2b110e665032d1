// A table and a bundle both hold these.
#pragma once

#include "jit/json/public_types.h"
#include "jit/tuning/table.h"

namespace xorlane {

XORLANE_JSON_FIELDS(TunedSchedule, problem, own, device, before, after, schedule)

}  // namespace xorlane
