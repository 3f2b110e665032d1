#include <map>
#include <mutex>

#include "jit/fork.h"
#include "operations/family.h"
#include "xorlane/reduce.h"

namespace xorlane {
namespace {

/// Beyond this many custom reductions, the table of known ones is cleared. Their kernels stay in the cache.
constexpr std::size_t kMostCustomReductions = 1024;

/// `instructions` are those for each element.
OperationSpec reductionSpec(const std::string& name, Types input, Types output, int stateSize,
                            int instructions) {
  return {.name = name,
          .operands = {{.name = "input", .types = input},
                       {.name = "output", .per = Per::row, .types = output, .written = true}},
          .function = name + "Rows",
          .stateSize = stateSize,
          .cost = {.perElement = instructions, .perRow = 10 * stateSize}};
}

Operation builtIn(const std::string& name, Types input, Types output, int stateSize, int instructions,
                  std::vector<NumberSpec> numbers = {}) {
  OperationSpec spec = reductionSpec(name, input, output, stateSize, instructions);
  spec.numbers = std::move(numbers);
  spec.ignoresColumnOrder = output != Types::columnIndex;
  spec.isExact = output == Types::same || output == Types::columnIndex;
  return withBodies("reductions.cuh", std::move(spec));
}

auto callReduce(auto call, Reduction reduction, const ConstTensorView& input, const TensorView& output,
                const ReduceOptions& options) {
  const std::array<Argument, 3> arguments{
      {{"input", input}, {"output", output}, {"correction", options.correction}}};
  return call(families::reductions().at(static_cast<std::size_t>(reduction)),
              Arguments(arguments.data(), reduction == Reduction::variance ? 3 : 2), callOptionsOf(options));
}

}  // namespace

Operation operationOf(const CustomReduction& reduction) {
  using Texts = std::tuple<DType, std::string, std::string, std::string, std::string>;
  struct Known {
    ForkSafeMutex mutex;
    std::map<Texts, Operation, std::less<>> operations;
  };
  static Known& known = *new Known;
  const auto texts =
      std::tie(reduction.accumulator, reduction.map, reduction.combine, reduction.identity, reduction.finish);
  const std::scoped_lock lock(known.mutex);
  if (const auto found = known.operations.find(texts); found != known.operations.end()) return found->second;

  OperationSpec spec =
      reductionSpec("customReduction", Types::any, Types::any, sizeOf(reduction.accumulator) > 4 ? 2 : 1, 3);
  // The reducer is printed outside the namespace xl::row, so that the expressions get the compiler's own
  // maths functions and not the row language's.
  spec.code = "}\nnamespace xl {\n" + printCustomReducer(reduction) +
              "}\nnamespace xl::row::body {\n"
              "template <class Row>\n"
              "XL_FN void customReductionRows(Row& row) {\n"
              "  const auto result = together(Custom::of(row.input, row.col));\n"
              "  row.output = wrap<typename decltype(row.output)::Stored>(result);\n"
              "}\n";
  if (known.operations.size() >= kMostCustomReductions) known.operations.clear();
  return known.operations.emplace(texts, Operation(std::move(spec))).first->second;
}

/// The operations are in the order of the enum Reduction.
const std::vector<Operation>& families::reductions() {
  static const auto& operations =
      *new std::vector{builtIn("sum", Types::any, Types::sameKind, 1, 1),
                       builtIn("product", Types::any, Types::sameKind, 1, 1),
                       builtIn("sumOfSquares", Types::any, Types::sameKind, 1, 1),
                       builtIn("mean", Types::floats, Types::floats, 1, 1),
                       builtIn("variance", Types::floats, Types::floats, 4, 4, {{"correction"}}),
                       builtIn("logSumExp", Types::floats, Types::floats, 2, 7),
                       builtIn("max", Types::any, Types::same, 1, 1),
                       builtIn("min", Types::any, Types::same, 1, 1),
                       builtIn("argmax", Types::any, Types::columnIndex, 4, 4),
                       builtIn("argmin", Types::any, Types::columnIndex, 4, 5)};
  return operations;
}

void reduce(const Context& context, Reduction reduction, const ConstTensorView& input,
            const TensorView& output, const ReduceOptions& options) {
  callReduce(runOn(context), reduction, input, output, options);
}

void reduce(const Context& context, Reduction reduction, const Products& input, const TensorView& output,
            const ReduceOptions& options) {
  callReduce(runOn(context, input), reduction, input.queries, output, options);
}

void reduce(const Context& context, Reduction reduction, const Segments& input, const TensorView& output,
            const ReduceOptions& options) {
  callReduce(runOn(context, input), reduction, input.values, output, options);
}

Plan planReduce(const Context& context, Reduction reduction, const ConstTensorView& input,
                const TensorView& output, const ReduceOptions& options) {
  return callReduce(planOn(context), reduction, input, output, options);
}

void reduce(const Context& context, const CustomReduction& reduction, const ConstTensorView& input,
            const TensorView& output, const ReduceOptions& options) {
  operationOf(reduction)(context, {{"input", input}, {"output", output}}, callOptionsOf(options));
}

Plan planReduce(const Context& context, const CustomReduction& reduction, const ConstTensorView& input,
                const TensorView& output, const ReduceOptions& options) {
  return operationOf(reduction).plan(context, {{"input", input}, {"output", output}}, callOptionsOf(options));
}

}  // namespace xorlane
