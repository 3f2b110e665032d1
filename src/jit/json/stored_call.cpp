#include "jit/json/stored_call.h"

#include "jit/call/call.h"
#include "jit/json/public_types.h"
#include "jit/runtime.h"

namespace xorlane {

XORLANE_JSON_FIELDS(StoredCall::Number, name, real, integer)
XORLANE_JSON_FIELDS(StoredCall::Fields, spec, tensors, numbers, axes, batchInvariant, schedule)

std::string StoredCall::textOf(const Operation& operation, Arguments arguments, const CallOptions& options) {
  Fields fields{
      .spec = isBuiltIn(operation.definition()) ? OperationSpec{operation.spec().name} : operation.spec(),
      .axes = options.axes,
      .batchInvariant = options.batchInvariant,
      .schedule = options.schedule};
  for (const Argument& argument : arguments) {
    if (argument.tensor() != nullptr) fields.tensors.emplace_back(argument.name());
    if (const std::optional<double>& number = argument.number())
      fields.numbers.push_back({std::string(argument.name()), *number, argument.integer()});
  }
  return json::print(json::valueOf(fields));
}

StoredCall::StoredCall(std::string_view text)
    : fields_(json::read<Fields>(text, "the stored call")),
      operation_(fields_.spec.operands.empty() ? builtInOperation(fields_.spec.name)
                                               : Operation(fields_.spec)) {
  dropDependentLaunch(fields_.schedule);
}

void StoredCall::run(const Context& context, std::span<const TensorView> tensors, Stream stream) const {
  Scratch given;
  if (tensors.size() == fields_.tensors.size() + 1) {
    given = {static_cast<std::byte*>(tensors.back().data()), static_cast<std::size_t>(tensors.back().size())};
    tensors = tensors.first(fields_.tensors.size());
  }
  if (tensors.size() != fields_.tensors.size())
    fail("{}: the stored call has {} tensors, not {}", fields_.spec.name, fields_.tensors.size(),
         tensors.size());
  std::vector<Argument> arguments;
  arguments.reserve(tensors.size() + fields_.numbers.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) arguments.emplace_back(fields_.tensors[i], tensors[i]);
  for (const auto& [name, real, integer] : fields_.numbers)
    arguments.push_back(integer ? Argument(name, *integer) : Argument(name, real));
  // The scratch buffer may be too small: the program may have been traced for another GPU, or the Context may
  // pick another kernel than the trace expected.
  const auto findScratch = [&](std::size_t bytes) {
    if (bytes <= given.size()) return given;
    void* memory = runtimeOf(context).device().allocateForGraph(bytes, stream);
    return memory != nullptr ? Scratch(static_cast<std::byte*>(memory), bytes) : Scratch();
  };
  operation_(context, arguments,
             {fields_.axes, fields_.batchInvariant, fields_.schedule, stream, {}, std::ref(findScratch)});
}

}  // namespace xorlane
