// The sampler's specs, checks and typed functions. It has no body in the row language, since its kernels are
// its own: see codegen/device/sample/sampler.cuh.
#include "xorlane/sampling.h"

#include <limits>

#include "codegen/program.h"
#include "codegen/schedule/sample/design_sampling.h"
#include "layout/fail.h"
#include "operations/family.h"

namespace xorlane {
namespace {

enum SamplingOperation : std::uint8_t { kSample, kSamplingProbs, kVerifyDrafts };

// These indices follow the order of the spec. Every call is checked, so looking them up by name would slow
// it.
enum SamplingNumber : std::uint8_t { kTemperature, kTopK, kTopP, kMinP, kRepetition, kFrequency, kPresence };
enum SamplingOperand : std::uint8_t { kAllowed = 1, kSeen, kCounts, kEnds, kFirstByRow };

/// Checks the operands from `slots` on, which most calls lack.
void checkServing(const Problem& problem) {
  constexpr std::array<std::array<std::string_view, 2>, 6> kNeeds{{{"biasTokens", "biasValues"},
                                                                   {"biasValues", "biasTokens"},
                                                                   {"ranks", "logprobs"},
                                                                   {"topTokens", "logprobs"},
                                                                   {"topTokens", "topLogprobs"},
                                                                   {"topLogprobs", "topTokens"}}};
  for (const auto& [operand, needed] : kNeeds) {
    if (problem.has(operand) && !problem.has(needed))
      fail("{}: `{}` needs `{}`", problem.name(), operand, needed);
  }
  if (problem.has("draftProbs") && problem.has("draftLogits"))
    fail("{}: give `draftProbs` or `draftLogits`, not both", problem.name());
  // A step passes its flag to the second kernel in a spare bit of its token.
  if (problem.has("accepted") && problem.has("valid") && problem.colCount() > 1 << 30 &&
      problem.type(problem.definition->operandNamed("tokens")) == DType::i32)
    fail("{}: with `valid`, rows of more than 2^30 tokens need i64 indices", problem.name());
}

void checkSampling(const Problem& problem, const ByOperand<double>& numbers) {
  const OperationSpec& spec = problem.definition->spec;
  const int settings = problem.definition->settingCount;
  for (int i = 0; i < settings; ++i) {
    if (problem.has(kFirstByRow + i) && numbers[i] != spec.numbers[i].fallback)
      fail("{0}: give `{1}` or `{1}ByRow`, not both", spec.name, spec.numbers[i].name);
  }
  if (const double softcap = numbers[settings]; softcap != 0 && !(softcap >= 0x1p-126 && softcap <= 0x1p126))
    fail("{}: `softcap` must be 0, or from 2^-126 to 2^126; not {}", spec.name, softcap);
  if (problem.given >> problem.definition->slots != 0) checkServing(problem);
  for (const SamplingNumber number : {kTopP, kMinP}) {
    if (numbers[number] > 1)
      fail("{}: `{}` must be from 0 to 1; not {}", spec.name, spec.numbers[number].name, numbers[number]);
  }
  for (const SamplingNumber number : {kRepetition, kFrequency, kPresence}) {
    const bool isByRow = problem.has(kFirstByRow + int{number});
    const bool isUsed = isByRow || numbers[number] != spec.numbers[number].fallback;
    if (isUsed && !problem.has(kCounts) && !(number == kRepetition && problem.has(kSeen)))
      fail("{}: `{}` needs `counts`{}", spec.name,
           isByRow ? spec.operands[kFirstByRow + int{number}].name : spec.numbers[number].name,
           number == kRepetition ? " or `seen`" : "");
  }
  if (problem.colCount() > std::numeric_limits<std::int32_t>::max())
    fail("{}: rows have {} tokens; the most is 2^31 - 1", spec.name, problem.colCount());
}

/// Each setting is a number, and also an operand for calls that give each request its own value. A request is
/// a row, or a sequence of rows if the operation `verifies` drafts. `draws` adds the seed and the position,
/// and `own` are the operands that only this operation has. `slots`, the bias and then `rare` come last,
/// since a call that has none of those launches with fewer words (codegen/launch_words.h).
Operation samplingOperation(std::string name, bool draws, bool verifies, std::vector<OperandSpec> own,
                            std::vector<OperandSpec> rare) {
  OwnKernels kernels{.generate = generateSampling,
                     .check = checkSampling,
                     .lengths = "lengths",
                     .settings = "temperatureByRow",
                     .seeds = "seedByRow",
                     .positions = "positionByRow",
                     .specialShapes = {{"allowed", SpecialShape::bitmask}, {"seen", SpecialShape::bitmask}},
                     .lists = {{"biasTokens", kMostBiasedTokens}, {"biasValues", kMostBiasedTokens}},
                     .slots = "slots",
                     .bySlot = {"seen", "counts", "biasTokens", "biasValues"}};
  OperationSpec spec{
      .name = std::move(name),
      .operands = {{.name = "logits"},
                   {.name = "allowed", .per = Per::group, .types = Types::bitmask, .optional = true},
                   {.name = "seen", .per = Per::group, .types = Types::bitmask, .optional = true},
                   {.name = "counts", .types = Types::integers, .optional = true, .broadcasts = true},
                   {.name = "lengths", .per = Per::row, .types = Types::indices, .optional = true}},
      .numbers = {{"temperature", 1, Range::notNegative},
                  {"topK", 0, Range::whole},
                  {"topP", 1, Range::notNegative},
                  {"minP", 0, Range::notNegative},
                  {"repetitionPenalty", 1, Range::positive},
                  {"frequencyPenalty"},
                  {"presencePenalty"}},
      .constants = {{"joint"}, {"minPLast"}, {"hasSoftcap"}},
      .isExact = true};
  if (draws)
    spec.numbers.insert(spec.numbers.end(), {{"seed", 0, Range::whole}, {"position", 0, Range::whole}});
  for (const NumberSpec& number : spec.numbers) {
    spec.operands.push_back({.name = number.name + "ByRow",
                             .per = Per::row,
                             .types = number.range == Range::whole ? Types::integers : Types::any,
                             .optional = true});
    kernels.bySlot.push_back(spec.operands.back().name);
    if (verifies) kernels.specialShapes.emplace_back(spec.operands.back().name, SpecialShape::sequence);
  }
  kernels.settingCount = static_cast<int>(spec.numbers.size());
  spec.numbers.push_back({"softcap", 0, Range::notNegative, "hasSoftcap"});
  spec.operands.insert(spec.operands.end(), own.begin(), own.end());
  spec.operands.insert(spec.operands.end(),
                       {{.name = "slots", .per = Per::row, .types = Types::indices, .optional = true},
                        {.name = "biasTokens", .per = Per::group, .types = Types::indices, .optional = true},
                        {.name = "biasValues", .per = Per::group, .optional = true}});
  spec.operands.insert(spec.operands.end(), rare.begin(), rare.end());
  if (verifies) {
    for (const char* operand : {"lengths", "accepted", "draftCounts", "slots", "segments", "valid"})
      kernels.specialShapes.emplace_back(operand, SpecialShape::sequence);
    kernels.lackLastStep = {"draftTokens", "draftProbs", "draftLogits"};
    kernels.segments = "segments";
    kernels.ragged = {"logits", "allowed"};
  } else if (draws) {
    kernels.lists.insert(kernels.lists.end(),
                         {{"topLogprobs", kMostSortedTokens}, {"topTokens", kMostSortedTokens}});
    spec.constants.push_back({"filtered"});
  }
  return Operation(std::make_shared<const Definition>(std::move(spec), std::move(kernels)));
}

template <class Number>
Argument eitherOf(std::string_view name, std::string_view byRow, const PerRow<Number>& setting) {
  return setting.tensor ? Argument(byRow, setting.tensor) : Argument(name, setting.number);
}

template <SamplingOperation kOperation>
auto callSampling(auto call, const ConstTensorView& logits, const SamplingOptions& options, auto... own) {
  const Operation& operation = families::sampling()[kOperation];
  if (kOperation == kSamplingProbs && options.valid) fail("samplingProbs: it has no `valid` to write");
  const std::array arguments{
      Argument("logits", logits),
      Argument("allowed", options.allowed),
      Argument("seen", options.seen),
      Argument("counts", options.counts),
      Argument("lengths", options.lengths),
      own...,
      eitherOf("temperature", "temperatureByRow", options.temperature),
      eitherOf("topK", "topKByRow", options.topK),
      eitherOf("topP", "topPByRow", options.topP),
      eitherOf("minP", "minPByRow", options.minP),
      eitherOf("repetitionPenalty", "repetitionPenaltyByRow", options.repetitionPenalty),
      eitherOf("frequencyPenalty", "frequencyPenaltyByRow", options.frequencyPenalty),
      eitherOf("presencePenalty", "presencePenaltyByRow", options.presencePenalty),
      Argument("slots", options.slots),
      Argument("biasTokens", options.biasTokens),
      Argument("biasValues", options.biasValues),
      Argument("softcap", options.softcap),
      Argument("joint", options.joint),
      Argument("minPLast", options.minPLast),
      eitherOf("seed", "seedByRow", options.seed),
      eitherOf("position", "positionByRow", options.position)};
  return call(operation,
              Arguments(arguments.data(), arguments.size() - (kOperation == kSamplingProbs ? 2 : 0)),
              {Axes{options.axis}, false, options.schedule, options.stream, options.scratch});
}

auto callSample(auto call, const ConstTensorView& logits, const TensorView& tokens,
                const SamplingOptions& options) {
  return callSampling<kSample>(call, logits, options, Argument("tokens", tokens),
                               Argument("valid", options.valid));
}

auto callSampleWithLogprobs(auto call, const ConstTensorView& logits, const TensorView& tokens,
                            const Logprobs& logprobs, const SamplingOptions& options) {
  return callSampling<kSample>(
      call, logits, options, Argument("tokens", tokens), Argument("valid", options.valid),
      Argument("logprobs", logprobs.logprobs), Argument("ranks", logprobs.ranks),
      Argument("topLogprobs", logprobs.topLogprobs), Argument("topTokens", logprobs.topTokens),
      Argument("filtered", logprobs.filtered));
}

auto callVerifyDrafts(auto call, const ConstTensorView& logits, const Drafts& drafts,
                      const TensorView& tokens, const TensorView& accepted, const SamplingOptions& options) {
  return callSampling<kVerifyDrafts>(
      call, logits, options, Argument("tokens", tokens), Argument("accepted", accepted),
      Argument("draftTokens", drafts.tokens), Argument("draftProbs", drafts.probs),
      Argument("draftCounts", drafts.counts), Argument("step", true), Argument("segments", drafts.segments),
      Argument("draftLogits", drafts.logits), Argument("valid", options.valid));
}

std::vector<Operation> samplingOperations() {
  const OperandSpec tokens{.name = "tokens", .per = Per::row, .types = Types::columnIndex, .written = true};
  const OperandSpec valid = optionalOutput("valid", Per::row, Types::any);
  return {
      samplingOperation(
          "sample", /*draws=*/true, /*verifies=*/false, {tokens, valid},
          {optionalOutput("logprobs", Per::row), optionalOutput("ranks", Per::row, Types::indices),
           optionalOutput("topLogprobs", Per::place),
           optionalOutput("topTokens", Per::place, Types::indices)}),
      samplingOperation("samplingProbs", /*draws=*/false, /*verifies=*/false,
                        {{.name = "probs", .written = true}}, {}),
      samplingOperation("verifyDrafts", /*draws=*/true, /*verifies=*/true,
                        {tokens,
                         {.name = "accepted", .per = Per::row, .types = Types::indices, .written = true},
                         {.name = "draftTokens", .per = Per::row, .types = Types::indices},
                         {.name = "draftProbs", .optional = true},
                         {.name = "draftCounts", .per = Per::row, .types = Types::indices, .optional = true},
                         {.name = "step", .per = Per::diagonal}},
                        {{.name = "segments", .per = Per::row, .types = Types::indices, .optional = true},
                         {.name = "draftLogits", .optional = true},
                         valid})};
}

}  // namespace

const std::vector<Operation>& families::sampling() {
  static const auto& operations = *new std::vector(samplingOperations());
  return operations;
}

void sample(const Context& context, const ConstTensorView& logits, const TensorView& tokens,
            const SamplingOptions& options) {
  callSample(runOn(context), logits, tokens, options);
}

Plan planSample(const Context& context, const ConstTensorView& logits, const TensorView& tokens,
                const SamplingOptions& options) {
  return callSample(planOn(context), logits, tokens, options);
}

void sampleWithLogprobs(const Context& context, const ConstTensorView& logits, const TensorView& tokens,
                        const Logprobs& logprobs, const SamplingOptions& options) {
  callSampleWithLogprobs(runOn(context), logits, tokens, logprobs, options);
}

Plan planSampleWithLogprobs(const Context& context, const ConstTensorView& logits, const TensorView& tokens,
                            const Logprobs& logprobs, const SamplingOptions& options) {
  return callSampleWithLogprobs(planOn(context), logits, tokens, logprobs, options);
}

void samplingProbs(const Context& context, const ConstTensorView& logits, const TensorView& probs,
                   const SamplingOptions& options) {
  callSampling<kSamplingProbs>(runOn(context), logits, options, Argument("probs", probs));
}

Plan planSamplingProbs(const Context& context, const ConstTensorView& logits, const TensorView& probs,
                       const SamplingOptions& options) {
  return callSampling<kSamplingProbs>(planOn(context), logits, options, Argument("probs", probs));
}

void verifyDrafts(const Context& context, const ConstTensorView& logits, const Drafts& drafts,
                  const TensorView& tokens, const TensorView& accepted, const SamplingOptions& options) {
  callVerifyDrafts(runOn(context), logits, drafts, tokens, accepted, options);
}

Plan planVerifyDrafts(const Context& context, const ConstTensorView& logits, const Drafts& drafts,
                      const TensorView& tokens, const TensorView& accepted, const SamplingOptions& options) {
  return callVerifyDrafts(planOn(context), logits, drafts, tokens, accepted, options);
}

}  // namespace xorlane
