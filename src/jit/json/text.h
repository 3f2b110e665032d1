// The public types as JSON, for the bindings of other languages. The fields have their C++ names.
#pragma once

#include <string>
#include <string_view>

#include "codegen/definition.h"
#include "xorlane/schedule.h"
#include "xorlane/target.h"

namespace xorlane {

OperationSpec specFromJson(std::string_view text);
/// The spec without its body. An operand of top-k or the sampler that has a SpecialShape reports that shape
/// as its `per`, because a caller needs it to lay out the tensor.
std::string signatureAsJson(const Definition& definition);
Schedule scheduleFromJson(std::string_view text);
std::string targetAsJson(const Target& target);
Target targetFromJson(std::string_view text);

}  // namespace xorlane
