#include "jit/json/text.h"

#include "jit/json/public_types.h"

namespace xorlane {

OperationSpec specFromJson(std::string_view text) { return json::read<OperationSpec>(text, "the spec"); }

std::string signatureAsJson(OperationSpec spec) {
  spec.code = spec.function = spec.fileName = "";
  return json::print(json::valueOf(spec));
}

Schedule scheduleFromJson(std::string_view text) { return json::read<Schedule>(text, "the schedule"); }

}  // namespace xorlane
