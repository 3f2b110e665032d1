#include "operations/family.h"
#include "xorlane/scan.h"

namespace xorlane {
namespace {

/// `instructions` are those for each element.
Operation builtInScan(const std::string& name, Types input, Types output, int stateSize, int instructions) {
  return withBodies(
      "scanning.cuh",
      {.name = name,
       .operands = {{.name = "input", .types = input},
                    {.name = "output", .types = output, .written = true, .inPlaceOf = {"input"}}},
       .constants = {{"reverse"}},
       .function = name + "Rows",
       .stages = 0,
       .stateSize = stateSize,
       .isExact = output == Types::same,
       .cost = {.perElement = instructions, .perRow = 10 * stateSize},
       .scans = {.forward = 1, .reversedIf = "reverse"}});
}

auto callScan(auto call, Scan kind, const ConstTensorView& input, const TensorView& output,
              const ScanOptions& options) {
  return call(families::scanning().at(static_cast<std::size_t>(kind)),
              {{"input", input}, {"output", output}, {"reverse", options.reverse}}, callOptionsOf(options));
}

}  // namespace

/// The operations are in the order of the enum Scan.
const std::vector<Operation>& families::scanning() {
  static const auto& operations =
      *new std::vector{builtInScan("cumsum", Types::any, Types::sameKind, 1, 5),
                       builtInScan("cumprod", Types::any, Types::sameKind, 2, 14),
                       builtInScan("cummax", Types::any, Types::same, 1, 5),
                       builtInScan("cummin", Types::any, Types::same, 1, 5),
                       builtInScan("logcumsumexp", Types::floats, Types::floats, 2, 40)};
  return operations;
}

void scan(const Context& context, Scan kind, const ConstTensorView& input, const TensorView& output,
          const ScanOptions& options) {
  callScan(runOn(context), kind, input, output, options);
}

Plan planScan(const Context& context, Scan kind, const ConstTensorView& input, const TensorView& output,
              const ScanOptions& options) {
  return callScan(planOn(context), kind, input, output, options);
}

}  // namespace xorlane
