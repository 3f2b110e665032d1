#include "operations/family.h"
#include "xorlane/weighted_sum.h"

namespace xorlane {
namespace {

OperationSpec weightedSumSpec() {
  return {.name = "weightedSum",
          .operands = {{.name = "input"},
                       {.name = "weights", .per = Per::column, .lacksLastDim = true},
                       {.name = "output", .per = Per::row, .written = true},
                       {.name = "index",
                        .per = Per::column,
                        .types = Types::indices,
                        .optional = true,
                        .lacksLastDim = true}},
          .stateSize = 1,
          .gather = "index",
          .cost = {.perElement = 2}};
}

auto callWeightedSum(auto call, const ConstTensorView& input, const ConstTensorView& weights,
                     const TensorView& output, const WeightedSumOptions& options) {
  return call(families::combining()[0],
              {{"input", input}, {"weights", weights}, {"output", output}, {"index", options.index}},
              callOptionsOf(options));
}

}  // namespace

const std::vector<Operation>& families::combining() {
  static const auto& operations = *new std::vector{withBodies("combining.cuh", weightedSumSpec())};
  return operations;
}

void weightedSum(const Context& context, const ConstTensorView& input, const ConstTensorView& weights,
                 const TensorView& output, const WeightedSumOptions& options) {
  callWeightedSum(runOn(context), input, weights, output, options);
}

Plan planWeightedSum(const Context& context, const ConstTensorView& input, const ConstTensorView& weights,
                     const TensorView& output, const WeightedSumOptions& options) {
  return callWeightedSum(planOn(context), input, weights, output, options);
}

}  // namespace xorlane
