#include "operations/family.h"
#include "xorlane/layer_norm.h"
#include "xorlane/rms_norm.h"

namespace xorlane {
namespace {

OperationSpec rmsNormSpec() {
  return {.name = "rmsNorm",
          .operands = {{.name = "input"},
                       {.name = "output", .written = true, .inPlaceOf = {"input"}},
                       {.name = "weights", .per = Per::column, .optional = true, .fallback = 1}},
          .numbers = {{"epsilon", RmsNormOptions().epsilon, Range::notNegative}},
          .stateSize = 2};
}

OperationSpec layerNormSpec() {
  return {.name = "layerNorm",
          .operands = {{.name = "input"},
                       {.name = "output", .written = true, .inPlaceOf = {"input"}},
                       {.name = "weights", .per = Per::column, .optional = true, .fallback = 1},
                       {.name = "bias", .per = Per::column, .optional = true}},
          .numbers = {{"epsilon", LayerNormOptions().epsilon, Range::notNegative}},
          .stages = 2,
          .stateSize = 3};
}

auto callRmsNorm(auto call, const ConstTensorView& input, const TensorView& output,
                 const RmsNormOptions& options) {
  return call(
      families::norms()[0],
      {{"input", input}, {"output", output}, {"weights", options.weights}, {"epsilon", options.epsilon}},
      callOptionsOf(options));
}

auto callLayerNorm(auto call, const ConstTensorView& input, const TensorView& output,
                   const LayerNormOptions& options) {
  return call(families::norms()[1],
              {{"input", input},
               {"output", output},
               {"weights", options.weights},
               {"bias", options.bias},
               {"epsilon", options.epsilon}},
              callOptionsOf(options));
}

}  // namespace

const std::vector<Operation>& families::norms() {
  static const auto& operations =
      *new std::vector{withBodies("norms.cuh", rmsNormSpec()), withBodies("norms.cuh", layerNormSpec())};
  return operations;
}

void rmsNorm(const Context& context, const ConstTensorView& input, const TensorView& output,
             const RmsNormOptions& options) {
  callRmsNorm(runOn(context), input, output, options);
}

Plan planRmsNorm(const Context& context, const ConstTensorView& input, const TensorView& output,
                 const RmsNormOptions& options) {
  return callRmsNorm(planOn(context), input, output, options);
}

void layerNorm(const Context& context, const ConstTensorView& input, const TensorView& output,
               const LayerNormOptions& options) {
  callLayerNorm(runOn(context), input, output, options);
}

Plan planLayerNorm(const Context& context, const ConstTensorView& input, const TensorView& output,
                   const LayerNormOptions& options) {
  return callLayerNorm(planOn(context), input, output, options);
}

}  // namespace xorlane
