#include "xorlane/losses.h"

#include "operations/family.h"

namespace xorlane {
namespace {

enum Loss : std::uint8_t { kTokenLogprobs, kTokenLogprobsBackward, kCrossEntropy };

/// Up to this softcap, 16-bit logits may use `roughTanh`. The constant `hasSoftcap` is 1 up to it, and 2
/// above it.
constexpr double kMostUsualSoftcap = 64;

/// Adds the operands and numbers that all three operations take.
Operation asLoss(OperationSpec spec, Range ofScale) {
  spec.operands.insert(spec.operands.end(), {weightsOperand(), lengthsOperand(), scalesOperand()});
  spec.numbers.insert(
      spec.numbers.end(),
      {{"scale", 1, ofScale}, {"softcap", 0, Range::notNegative, "hasSoftcap", kMostUsualSoftcap}});
  spec.constants.push_back({.name = "hasSoftcap", .most = 2});
  spec.keepsIf = {"hasSoftcap", "lengths"};
  spec.costsIf.insert(spec.costsIf.end(), {{"hasSoftcap", 10}, {"lengths", 3}});
  return withBodies("losses.cuh", std::move(spec));
}

OperandSpec gradientByRow(std::string name) {
  return {.name = std::move(name), .per = Per::row, .optional = true};
}

/// The last three outputs let a caller combine the shards of a vocabulary. `totals` is each row's sum of
/// weight * (logit - maximum).
OperationSpec tokenLogprobsSpec() {
  return {.name = "tokenLogprobs",
          .operands = {{.name = "input"},
                       {.name = "tokens", .per = Per::place, .types = Types::indices},
                       {.name = "output", .per = Per::place, .written = true},
                       optionalOutput("logSumExp", Per::row),
                       optionalOutput("entropy", Per::row),
                       optionalOutput("ranks", Per::place, Types::indices),
                       optionalOutput("maxima", Per::row),
                       optionalOutput("logSums", Per::row),
                       optionalOutput("totals", Per::row)},
          .constants = {{"dividesByScales"}},
          .stateSize = 6,
          .sharesOrder = true,
          .cost = {.perElement = 8, .perRow = 120},
          .costsIf = {{"entropy", 5}, {"ranks", 3}, {"totals", 6}}};
}

OperationSpec tokenLogprobsBackwardSpec() {
  return {.name = "tokenLogprobsBackward",
          .operands = {{.name = "input"},
                       {.name = "tokens", .per = Per::row, .types = Types::indices},
                       {.name = "output", .written = true, .inPlaceOf = {"input"}},
                       gradientByRow("gradient"),
                       gradientByRow("logSumExpGradient"),
                       gradientByRow("entropyGradient"),
                       gradientByRow("totalGradient")},
          .constants = {{"dividesByScales"}},
          .stateSize = 4,
          .cost = {.perElement = 15, .perRow = 120},
          .costsIf = {{"entropyGradient", 9}}};
}

OperationSpec crossEntropySpec() {
  return {.name = "crossEntropy",
          .operands = {{.name = "input"},
                       {.name = "targets", .per = Per::row, .types = Types::indices},
                       {.name = "losses", .per = Per::row, .written = true},
                       {.name = "output", .written = true, .optional = true, .inPlaceOf = {"input"}}},
          .numbers = {{"ignoreIndex", static_cast<double>(CrossEntropyOptions().ignoreIndex), Range::whole},
                      {"labelSmoothing", 0, Range::fraction, "hasSmoothing"},
                      {"zLoss", 0, Range::notNegative, "hasZLoss"}},
          .constants = {{"hasSmoothing"}, {"hasZLoss"}},
          .stateSize = 6,
          .sharesOrder = true,
          .cost = {.perElement = 8, .perRow = 120},
          .costsIf = {{"output", 7}, {"hasSmoothing", 6}}};
}

auto callTokenLogprobs(auto call, const ConstTensorView& logits, const ConstTensorView& tokens,
                       const TokenLogprobs& results, const TokenLogprobsOptions& options) {
  return call(families::losses()[kTokenLogprobs],
              {{"input", logits},
               {"tokens", tokens},
               {"output", results.logprobs},
               {"logSumExp", results.logSumExp},
               {"entropy", results.entropy},
               {"ranks", results.ranks},
               {"lengths", options.lengths},
               {"scales", options.scales},
               {"scale", options.scale},
               {"softcap", options.softcap}},
              callOptionsOf(options));
}

auto callTokenLogprobsBackward(auto call, const ConstTensorView& logits, const ConstTensorView& tokens,
                               const TokenLogprobsGradients& gradients, const TensorView& output,
                               const TokenLogprobsOptions& options) {
  return call(families::losses()[kTokenLogprobsBackward],
              {{"input", logits},
               {"tokens", tokens},
               {"output", output},
               {"gradient", gradients.logprobs},
               {"logSumExpGradient", gradients.logSumExp},
               {"entropyGradient", gradients.entropy},
               {"lengths", options.lengths},
               {"scales", options.scales},
               {"scale", options.scale},
               {"softcap", options.softcap}},
              callOptionsOf(options));
}

auto callCrossEntropy(auto call, const ConstTensorView& logits, const ConstTensorView& targets,
                      const TensorView& losses, const std::optional<TensorView>& gradient,
                      const CrossEntropyOptions& options) {
  return call(families::losses()[kCrossEntropy],
              {{"input", logits},
               {"targets", targets},
               {"losses", losses},
               {"output", gradient},
               {"weights", options.weights},
               {"lengths", options.lengths},
               {"scales", options.scales},
               {"ignoreIndex", options.ignoreIndex},
               {"labelSmoothing", options.labelSmoothing},
               {"zLoss", options.zLoss},
               {"scale", options.scale},
               {"softcap", options.softcap}},
              callOptionsOf(options));
}

}  // namespace

const std::vector<Operation>& families::losses() {
  static const auto& operations = *new std::vector{asLoss(tokenLogprobsSpec(), Range::positive),
                                                   asLoss(tokenLogprobsBackwardSpec(), Range::positive),
                                                   asLoss(crossEntropySpec(), Range::finite)};
  return operations;
}

void tokenLogprobs(const Context& context, const ConstTensorView& logits, const ConstTensorView& tokens,
                   const TokenLogprobs& results, const TokenLogprobsOptions& options) {
  callTokenLogprobs(runOn(context), logits, tokens, results, options);
}

void tokenLogprobs(const Context& context, const Products& logits, const ConstTensorView& tokens,
                   const TokenLogprobs& results, const TokenLogprobsOptions& options) {
  callTokenLogprobs(runOn(context, logits), logits.queries, tokens, results, options);
}

Plan planTokenLogprobs(const Context& context, const ConstTensorView& logits, const ConstTensorView& tokens,
                       const TokenLogprobs& results, const TokenLogprobsOptions& options) {
  return callTokenLogprobs(planOn(context), logits, tokens, results, options);
}

void tokenLogprobsBackward(const Context& context, const ConstTensorView& logits,
                           const ConstTensorView& tokens, const TokenLogprobsGradients& gradients,
                           const TensorView& output, const TokenLogprobsOptions& options) {
  callTokenLogprobsBackward(runOn(context), logits, tokens, gradients, output, options);
}

Plan planTokenLogprobsBackward(const Context& context, const ConstTensorView& logits,
                               const ConstTensorView& tokens, const TokenLogprobsGradients& gradients,
                               const TensorView& output, const TokenLogprobsOptions& options) {
  return callTokenLogprobsBackward(planOn(context), logits, tokens, gradients, output, options);
}

void crossEntropy(const Context& context, const ConstTensorView& logits, const ConstTensorView& targets,
                  const TensorView& losses, const CrossEntropyOptions& options) {
  callCrossEntropy(runOn(context), logits, targets, losses, std::nullopt, options);
}

Plan planCrossEntropy(const Context& context, const ConstTensorView& logits, const ConstTensorView& targets,
                      const TensorView& losses, const CrossEntropyOptions& options) {
  return callCrossEntropy(planOn(context), logits, targets, losses, std::nullopt, options);
}

void crossEntropy(const Context& context, const Products& logits, const ConstTensorView& targets,
                  const TensorView& losses, const CrossEntropyOptions& options) {
  callCrossEntropy(runOn(context, logits), logits.queries, targets, losses, std::nullopt, options);
}

void crossEntropyGrad(const Context& context, const ConstTensorView& logits, const ConstTensorView& targets,
                      const TensorView& losses, const TensorView& gradient,
                      const CrossEntropyOptions& options) {
  callCrossEntropy(runOn(context), logits, targets, losses, gradient, options);
}

Plan planCrossEntropyGrad(const Context& context, const ConstTensorView& logits,
                          const ConstTensorView& targets, const TensorView& losses,
                          const TensorView& gradient, const CrossEntropyOptions& options) {
  return callCrossEntropy(planOn(context), logits, targets, losses, gradient, options);
}

}  // namespace xorlane
