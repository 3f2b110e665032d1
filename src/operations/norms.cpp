#include "operations/norm_specs.h"
#include "xorlane/layer_norm.h"

namespace xorlane {
namespace {

enum Norm : std::uint8_t { kRmsNorm, kLayerNorm, kRmsNormBackward, kLayerNormBackward };

NumberSpec layerEpsilon() { return {"epsilon", LayerNormOptions().epsilon, Range::notNegative}; }

/// PyTorch saves `means` and `factors` (the reciprocal standard deviations) from the forward pass, and gives
/// the backward pass no epsilon. So the backward passes can take the factors as an input.
OperandSpec savedFactors() { return {.name = "factors", .per = Per::row, .optional = true}; }

OperationSpec rmsNormSpec() {
  OperationSpec spec = withResidual(
      withRmsOptions({.name = "rmsNorm",
                      .operands = {{.name = "input"},
                                   {.name = "output", .written = true, .inPlaceOf = {"input", "residual"}}},
                      .stateSize = 2,
                      .cost = {.perElement = 5, .perRow = 40}}));
  spec.operands.push_back(optionalOutput("factors", Per::row));
  return spec;
}

OperationSpec layerNormSpec() {
  return {.name = "layerNorm",
          .operands = {{.name = "input"},
                       {.name = "output", .written = true, .inPlaceOf = {"input"}},
                       weightsOperand(),
                       {.name = "bias", .per = Per::column, .optional = true},
                       optionalOutput("means", Per::row),
                       optionalOutput("factors", Per::row)},
          .numbers = {layerEpsilon()},
          .stages = 2,
          .stateSize = 3,
          .cost = {.perElement = 10, .perRow = 40}};
}

OperationSpec rmsNormBackwardSpec() {
  return withRmsOptions(
      {.name = "rmsNormBackward",
       .operands = {{.name = "input"},
                    {.name = "gradient"},
                    {.name = "output", .written = true, .inPlaceOf = {"input", "gradient", "totalGradient"}},
                    optionalOutput("weightGradient", Per::column),
                    {.name = "totalGradient", .optional = true},
                    savedFactors()},
       .stateSize = 3,
       .cost = {.perElement = 12, .perRow = 40}});
}

OperationSpec layerNormBackwardSpec() {
  return {.name = "layerNormBackward",
          .operands = {{.name = "input"},
                       {.name = "gradient"},
                       {.name = "output", .written = true, .inPlaceOf = {"input", "gradient"}},
                       weightsOperand(),
                       optionalOutput("weightGradient", Per::column),
                       optionalOutput("biasGradient", Per::column),
                       savedFactors()},
          .numbers = {layerEpsilon()},
          .stages = 2,
          .stateSize = 5,
          .cost = {.perElement = 20, .perRow = 40}};
}

auto callRmsNorm(auto call, const ConstTensorView& input, const TensorView& output,
                 const RmsNormOptions& options, const std::optional<ConstTensorView>& residual = {},
                 const std::optional<TensorView>& total = {}) {
  return call(families::norms()[kRmsNorm],
              {{"input", input},
               {"output", output},
               {"weights", options.weights},
               {"residual", residual},
               {"total", total},
               {"epsilon", options.epsilon},
               {"weightOffset", options.weightOffset}},
              callOptionsOf(options));
}

auto callLayerNorm(auto call, const ConstTensorView& input, const TensorView& output,
                   const LayerNormOptions& options) {
  return call(families::norms()[kLayerNorm],
              {{"input", input},
               {"output", output},
               {"weights", options.weights},
               {"bias", options.bias},
               {"epsilon", options.epsilon}},
              callOptionsOf(options));
}

auto callNormBackward(auto call, const ConstTensorView& gradient, const ConstTensorView& input,
                      const RmsNormGradients& gradients, const RmsNormOptions& options) {
  return call(families::norms()[kRmsNormBackward],
              {{"input", input},
               {"gradient", gradient},
               {"output", gradients.input},
               {"weightGradient", gradients.weights},
               {"totalGradient", gradients.total},
               {"weights", options.weights},
               {"epsilon", options.epsilon},
               {"weightOffset", options.weightOffset}},
              callOptionsOf(options));
}

auto callNormBackward(auto call, const ConstTensorView& gradient, const ConstTensorView& input,
                      const LayerNormGradients& gradients, const LayerNormOptions& options) {
  return call(families::norms()[kLayerNormBackward],
              {{"input", input},
               {"gradient", gradient},
               {"output", gradients.input},
               {"weights", options.weights},
               {"weightGradient", gradients.weights},
               {"biasGradient", gradients.bias},
               {"epsilon", options.epsilon}},
              callOptionsOf(options));
}

}  // namespace

const std::vector<Operation>& families::norms() {
  static const auto& operations = *new std::vector{
      withBodies("norms.cuh", rmsNormSpec()), withBodies("norms.cuh", layerNormSpec()),
      withBodies("norms.cuh", rmsNormBackwardSpec()), withBodies("norms.cuh", layerNormBackwardSpec())};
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

void addRmsNorm(const Context& context, const ConstTensorView& input, const ConstTensorView& residual,
                const TensorView& output, const TensorView& total, const RmsNormOptions& options) {
  callRmsNorm(runOn(context), input, output, options, residual, total);
}

Plan planAddRmsNorm(const Context& context, const ConstTensorView& input, const ConstTensorView& residual,
                    const TensorView& output, const TensorView& total, const RmsNormOptions& options) {
  return callRmsNorm(planOn(context), input, output, options, residual, total);
}

void layerNorm(const Context& context, const ConstTensorView& input, const TensorView& output,
               const LayerNormOptions& options) {
  callLayerNorm(runOn(context), input, output, options);
}

Plan planLayerNorm(const Context& context, const ConstTensorView& input, const TensorView& output,
                   const LayerNormOptions& options) {
  return callLayerNorm(planOn(context), input, output, options);
}

void rmsNormBackward(const Context& context, const ConstTensorView& gradient, const ConstTensorView& input,
                     const RmsNormGradients& gradients, const RmsNormOptions& options) {
  callNormBackward(runOn(context), gradient, input, gradients, options);
}

Plan planRmsNormBackward(const Context& context, const ConstTensorView& gradient,
                         const ConstTensorView& input, const RmsNormGradients& gradients,
                         const RmsNormOptions& options) {
  return callNormBackward(planOn(context), gradient, input, gradients, options);
}

void layerNormBackward(const Context& context, const ConstTensorView& gradient, const ConstTensorView& input,
                       const LayerNormGradients& gradients, const LayerNormOptions& options) {
  callNormBackward(runOn(context), gradient, input, gradients, options);
}

Plan planLayerNormBackward(const Context& context, const ConstTensorView& gradient,
                           const ConstTensorView& input, const LayerNormGradients& gradients,
                           const LayerNormOptions& options) {
  return callNormBackward(planOn(context), gradient, input, gradients, options);
}

}  // namespace xorlane
