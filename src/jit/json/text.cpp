#include "jit/json/text.h"

#include "jit/json/public_types.h"

namespace xorlane {

OperationSpec specFromJson(std::string_view text) { return json::read<OperationSpec>(text, "the spec"); }

std::string signatureAsJson(const Definition& definition) {
  OperationSpec spec = definition.spec;
  spec.code = spec.function = spec.fileName = "";
  json::Value signature = json::valueOf(spec);
  for (int i = 0; i < definition.operandCount(); ++i) {
    constexpr std::array kShapeNames{"", "word", "sequence", "key", "offsets", "table", "list", "vector"};
    const Operand& operand = definition.operand(i);
    json::Value& fields = signature["operands"][i];
    if (operand.special != SpecialShape::none)
      fields["per"] = kShapeNames.at(static_cast<std::size_t>(operand.special));
    if (operand.mostItems > 0) fields["mostItems"] = operand.mostItems;
    if (operand.lacksLastStep) fields["lacksLastStep"] = true;
  }
  return json::print(signature);
}

Schedule scheduleFromJson(std::string_view text) { return json::read<Schedule>(text, "the schedule"); }

std::string targetAsJson(const Target& target) { return json::print(json::valueOf(target)); }

Target targetFromJson(std::string_view text) { return json::read<Target>(text, "the target"); }

}  // namespace xorlane
