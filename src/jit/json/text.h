// The public types as JSON, for the bindings of other languages. The fields have their C++ names.
#pragma once

#include <string>
#include <string_view>

#include "xorlane/operation_spec.h"
#include "xorlane/schedule.h"

namespace xorlane {

OperationSpec specFromJson(std::string_view text);
/// Without its body.
std::string signatureAsJson(OperationSpec spec);
Schedule scheduleFromJson(std::string_view text);

}  // namespace xorlane
