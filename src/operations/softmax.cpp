#include "xorlane/softmax.h"

#include <limits>

#include "operations/family.h"

namespace xorlane {
namespace {

constexpr double kNoLimit = std::numeric_limits<double>::infinity();

/// Adds the scales and the masks, which the forward and backward passes both take.
Operation withOptions(OperationSpec spec) {
  spec.operands.insert(spec.operands.end(),
                       {scalesOperand(),
                        {.name = "mask", .types = Types::masks, .optional = true, .broadcasts = true},
                        lengthsOperand(),
                        {.name = "causal", .per = Per::diagonal, .fallback = kNoLimit}});
  spec.numbers = {{"scale", 1, Range::positive}};
  spec.constants.push_back({"dividesByScales"});
  spec.costsIf = {{"mask", 3}, {"lengths", 3}, {"causal", 3}};
  return withBodies("softmax.cuh", std::move(spec));
}

Operation forward(std::string name, bool sharesOrder) {
  return withOptions(
      {.name = std::move(name),
       .operands = {{.name = "input"}, {.name = "output", .written = true, .inPlaceOf = {"input"}}},
       .constants = {{"zeroesMaskedRows"}},
       .stateSize = 2,
       .sharesOrder = sharesOrder,
       .cost = {.perElement = 10, .perRow = 40}});
}

Operation backward(std::string name) {
  return withOptions({.name = std::move(name),
                      .operands = {{.name = "input"},
                                   {.name = "gradient"},
                                   {.name = "output", .written = true, .inPlaceOf = {"input", "gradient"}}},
                      .stateSize = 1,
                      .cost = {.perElement = 6, .perRow = 40}});
}

auto callForward(auto call, bool log, const ConstTensorView& input, const TensorView& output,
                 const SoftmaxOptions& options) {
  return call(families::softmax()[log ? 1 : 0],
              {{"input", input},
               {"output", output},
               {"scales", options.scales},
               {"mask", options.mask},
               {"lengths", options.lengths},
               {"causal", options.causal},
               {"scale", options.scale},
               {"zeroesMaskedRows", options.maskedRows == MaskedRows::zero}},
              callOptionsOf(options));
}

auto callBackward(auto call, const ConstTensorView& result, const ConstTensorView& gradient,
                  const TensorView& output, const SoftmaxBackwardOptions& options) {
  return call(families::softmax()[options.log ? 3 : 2],
              {{"input", result},
               {"gradient", gradient},
               {"output", output},
               {"scales", options.scales},
               {"mask", options.mask},
               {"lengths", options.lengths},
               {"causal", options.causal},
               {"scale", options.scale}},
              callOptionsOf(options));
}

}  // namespace

const std::vector<Operation>& families::softmax() {
  static const auto& operations =
      *new std::vector{forward("softmax", false), forward("logSoftmax", true), backward("softmaxBackward"),
                       backward("logSoftmaxBackward")};
  return operations;
}

void softmax(const Context& context, const ConstTensorView& input, const TensorView& output,
             const SoftmaxOptions& options) {
  callForward(runOn(context), false, input, output, options);
}

void logSoftmax(const Context& context, const ConstTensorView& input, const TensorView& output,
                const SoftmaxOptions& options) {
  callForward(runOn(context), true, input, output, options);
}

void softmax(const Context& context, const Segments& input, const TensorView& output,
             const SoftmaxOptions& options) {
  callForward(runOn(context, input), false, input.values, output, options);
}

void logSoftmax(const Context& context, const Segments& input, const TensorView& output,
                const SoftmaxOptions& options) {
  callForward(runOn(context, input), true, input.values, output, options);
}

Plan planSoftmax(const Context& context, const ConstTensorView& input, const TensorView& output,
                 const SoftmaxOptions& options) {
  return callForward(planOn(context), false, input, output, options);
}

Plan planLogSoftmax(const Context& context, const ConstTensorView& input, const TensorView& output,
                    const SoftmaxOptions& options) {
  return callForward(planOn(context), true, input, output, options);
}

void softmaxBackward(const Context& context, const ConstTensorView& result, const ConstTensorView& gradient,
                     const TensorView& output, const SoftmaxBackwardOptions& options) {
  callBackward(runOn(context), result, gradient, output, options);
}

Plan planSoftmaxBackward(const Context& context, const ConstTensorView& result,
                         const ConstTensorView& gradient, const TensorView& output,
                         const SoftmaxBackwardOptions& options) {
  return callBackward(planOn(context), result, gradient, output, options);
}

}  // namespace xorlane
