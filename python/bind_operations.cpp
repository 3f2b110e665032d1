// Any operation, by the names in its spec.
#include "bindings.h"
#include "xorlane/reduce.h"
#include "xorlane/scores.h"

namespace xorlane::python {
namespace {

using MaybeAxes = const std::optional<std::vector<int>>&;

CallOptions optionsOf(const Schedule& schedule, bool invariant, MaybeAxes axes) {
  return {.axes = axes ? std::optional(Axes(axes->begin(), axes->end())) : kAllAxes,
          .batchInvariant = invariant,
          .schedule = schedule};
}

void bindSpecs(nb::module_& module) {
  nb::enum_<Per>(module, "Per")
      .value("element", Per::element)
      .value("row", Per::row)
      .value("column", Per::column);
  nb::class_<OperandSpec>(module, "Operand")
      .def(
          "__init__",
          [](OperandSpec* self, const std::string& name, Per per, bool written) {
            new (self) OperandSpec{.name = name, .per = per, .written = written};
          },
          "name"_a, "per"_a = Per::element, "written"_a = false);
}

}  // namespace

std::vector<Argument> argumentsOf(const nb::dict& named) {
  std::vector<Argument> arguments;
  arguments.reserve(named.size());
  for (const auto& [key, value] : named) {
    const auto name = nb::cast<std::string_view>(key);
    if (nb::isinstance<TensorView>(value)) {
      arguments.emplace_back(name, nb::cast<const TensorView&>(value));
    } else if (double number = 0; nb::try_cast(value, number)) {
      arguments.emplace_back(name, number);
    } else {
      throw nb::type_error(
          ("`" + std::string(name) + "` must be a number, not " + nb::repr(value).c_str()).c_str());
    }
  }
  return arguments;
}

void bindOperations(nb::module_& module) {
  bindSpecs(module);
  nb::class_<Operation>(module, "Operation")
      .def(
          "__init__",
          [](Operation* self, const std::string& name, const std::vector<OperandSpec>& operands,
             const std::string& code, int stages) {
            new (self) Operation({.name = name, .operands = operands, .code = code, .stages = stages});
          },
          "name"_a, "operands"_a, "code"_a, "stages"_a = 1)
      .def(
          "plan",
          [](const Operation& operation, const Context& context, const Schedule& schedule, bool invariant,
             MaybeAxes axes, const nb::kwargs& named) {
            const std::vector<Argument> arguments = argumentsOf(named);
            const nb::gil_scoped_release whileCompiling;
            return operation.plan(context, arguments, optionsOf(schedule, invariant, axes));
          },
          "context"_a, "schedule"_a, "batch_invariant"_a, "axes"_a.none(), "arguments"_a);
  module.def("built_in", builtInOperation, nb::rv_policy::copy);
  module.def(
      "plan_custom_reduce",
      [](const std::string& map, const std::string& combine, const std::string& identity,
         const std::string& finish, const Context& context, const Schedule& schedule, bool invariant,
         MaybeAxes axes, const TensorView& input, const TensorView& output) {
        const DType type = output.dtype();
        const DType accumulator = sizeOf(type) >= 4 ? type : isFloat(type) ? DType::f32 : DType::i32;
        return planReduce(context, {accumulator, map, combine, identity, finish}, input, output,
                          {.axes = optionsOf(schedule, invariant, axes).axes,
                           .batchInvariant = invariant,
                           .schedule = schedule});
      },
      "map"_a, "combine"_a, "identity"_a, "finish"_a, "context"_a, "schedule"_a, "batch_invariant"_a,
      "axes"_a.none(), "input"_a, "output"_a, nb::call_guard<nb::gil_scoped_release>());

  nb::enum_<Reduction>(module, "Reduction")
      .value("sum", Reduction::sum)
      .value("prod", Reduction::product)
      .value("sum_of_squares", Reduction::sumOfSquares)
      .value("mean", Reduction::mean)
      .value("var", Reduction::variance)
      .value("logsumexp", Reduction::logSumExp)
      .value("max", Reduction::max)
      .value("min", Reduction::min)
      .value("argmax", Reduction::argmax)
      .value("argmin", Reduction::argmin);
  nb::enum_<Scores>(module, "Scores")
      .value("raw", Scores::raw)
      .value("log_probability", Scores::logProbability)
      .value("softmax", Scores::softmax)
      .value("sigmoid", Scores::sigmoid);
}

}  // namespace xorlane::python
