// The JSON fields of a TunedSchedule, which both tuning tables and bundles store.
#pragma once

#include "jit/json/public_types.h"
#include "jit/tuning/table.h"

namespace xorlane {

XORLANE_JSON_FIELDS(TunedSchedule, problem, own, device, before, after, schedule)

}  // namespace xorlane
