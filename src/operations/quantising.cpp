#include "layout/fail.h"
#include "operations/norm_specs.h"
#include "xorlane/rms_norm_fp8.h"

namespace xorlane {
namespace {

OperationSpec quantisingSpec(std::string name, Per scales) {
  return withResidual(
      withRmsOptions({.name = std::move(name),
                      .operands = {{.name = "input"},
                                   {.name = "output", .types = Types::floats8, .written = true},
                                   {.name = "scales", .per = scales, .types = Types::f32, .written = true}},
                      .constants = {{"powerOfTwo"}},
                      .stateSize = 3,
                      .cost = {.perElement = 10, .perRow = 40}}));
}

OperationSpec byRowSpec() {
  OperationSpec spec = quantisingSpec("rmsNormFp8", Per::row);
  spec.operands.push_back({.name = "givenScales", .per = Per::row, .optional = true, .fallback = 1});
  spec.numbers.push_back({"scale", 0, Range::positive, "hasScale"});
  spec.constants.push_back({"hasScale"});
  return spec;
}

OperationSpec byGroupSpec() {
  OperationSpec spec = quantisingSpec("rmsNormFp8InGroups", Per::group);
  spec.constants.push_back({"group", 128, 1, 1024});
  spec.groupSize = "group";
  return spec;
}

auto callRmsNormFp8(auto call, const ConstTensorView& input, const TensorView& values,
                    const TensorView& scales, const RmsNormFp8Options& options) {
  const bool isScaleGiven = options.scale || options.givenScales;
  if (isScaleGiven && (options.group != 0 || options.powerOfTwo))
    fail("rmsNormFp8: a scale that is given goes with neither `group` nor `powerOfTwo`");
  const bool isByGroup = options.group != 0;
  const std::array<Argument, 11> arguments{
      {{"input", input},
       {"output", values},
       {"scales", scales},
       {"weights", options.weights},
       {"residual", options.residual},
       {"total", options.total},
       {"epsilon", options.epsilon},
       {"weightOffset", options.weightOffset},
       {"powerOfTwo", options.powerOfTwo},
       isByGroup ? Argument("group", options.group) : Argument("givenScales", options.givenScales),
       {"scale", options.scale.value_or(0)}}};
  return call(families::quantising()[isByGroup ? 1 : 0],
              {arguments.data(), arguments.size() - (options.scale ? 0 : 1)}, callOptionsOf(options));
}

}  // namespace

const std::vector<Operation>& families::quantising() {
  static const auto& operations = *new std::vector{withBodies("quantising.cuh", byRowSpec()),
                                                   withBodies("quantising.cuh", byGroupSpec())};
  return operations;
}

void rmsNormFp8(const Context& context, const ConstTensorView& input, const TensorView& values,
                const TensorView& scales, const RmsNormFp8Options& options) {
  callRmsNormFp8(runOn(context), input, values, scales, options);
}

Plan planRmsNormFp8(const Context& context, const ConstTensorView& input, const TensorView& values,
                    const TensorView& scales, const RmsNormFp8Options& options) {
  return callRmsNormFp8(planOn(context), input, values, scales, options);
}

}  // namespace xorlane
