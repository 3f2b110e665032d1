#include "operations/family.h"
#include "xorlane/layer_norm.h"
#include "xorlane/rms_norm.h"

namespace xorlane {
namespace {

Operation norm(std::string name, bool hasBias, double epsilon, int stages) {
  OperationSpec spec{.name = std::move(name),
                     .operands = {{.name = "input"},
                                  {.name = "output", .written = true, .inPlaceOf = {"input"}},
                                  {.name = "weights", .per = Per::column, .optional = true, .fallback = 1}},
                     .numbers = {{"epsilon", epsilon, Range::notNegative}},
                     .stages = stages,
.stateSize = stages};
  if (hasBias) spec.operands.push_back({.name = "bias", .per = Per::column, .optional = true});
  return withBodies("norms.cuh", std::move(spec));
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
  static const auto& operations = *new std::vector{norm("rmsNorm", false, RmsNormOptions().epsilon, 1),
                                                   norm("layerNorm", true, LayerNormOptions().epsilon, 2)};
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
