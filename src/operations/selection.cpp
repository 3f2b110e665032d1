// Top-k has kernels of its own, in codegen/device/select, and so no body but for `scoreWinners`.
#include <limits>

#include "codegen/program.h"
#include "layout/fail.h"
#include "operations/family.h"
#include "xorlane/top_k.h"

namespace xorlane {
namespace {

constexpr std::int64_t kMostI32 = std::numeric_limits<std::int32_t>::max();

// In the order of the spec. Every call is checked, and a search by name would be a part of its time.
enum TopKOperand : std::uint8_t { kInput, kOutput, kIndices, kLogSumExp, kLengths, kScales, kBias, kPayload };
enum TopKConstant : std::uint8_t { kLargest, kScores, kRenormalize };

void checkScores(const Problem& problem, double scale) {
  const auto scores = static_cast<Scores>(problem.constants[kScores]);
  const bool isRaw = scores == Scores::raw;
  const bool routes = scores >= Scores::softmax;
  const auto needs = [&](bool used, bool allowed, std::string_view option, std::string_view wanted) {
    if (used && !allowed) fail("topK: `{}` goes only with {} scores", option, wanted);
  };
  needs(scale != 1 || problem.has(kScales), !isRaw, "scale", "logProbability, softmax or sigmoid");
  needs(problem.has(kLogSumExp), scores == Scores::logProbability, "logSumExp", "logProbability");
  needs(problem.has(kBias), routes, "bias", "softmax or sigmoid");
  needs(problem.constants[kRenormalize] != 0, routes, "renormalize", "softmax or sigmoid");
  needs(problem.constants[kLargest] == 0, isRaw, "largest = false", "raw");
  if (!isRaw && !problem.has(kOutput)) fail("topK: scores need `values` to be written to");

  const auto require = [&](TopKOperand operand, bool holds, std::string_view wanted) {
    if (problem.has(operand) && !holds) {
      fail("topK: `{}` has type {}, but must have {}", problem.definition->operand(operand).name,
           nameOf(problem.type(operand)), wanted);
    }
  };
  const auto requireLike = [&](TopKOperand operand, TopKOperand other) {
    require(operand, problem.type(operand) == problem.type(other), nameOf(problem.type(other)));
  };
  requireLike(kPayload, kIndices);
  if (isRaw) {
    requireLike(kOutput, kInput);
  } else {
    for (const TopKOperand operand : {kInput, kOutput})
      require(operand, isFloat(problem.type(operand)), "a float type");
  }
}

void checkTopK(const Problem& problem, const ByOperand<double>& numbers) {
  checkScores(problem, numbers[0]);
  const std::int64_t cols = problem.colCount();
  if (problem.k > cols && !problem.has(kLengths))
    fail("topK: k is {}, but rows have only {} elements; with `lengths`, short rows are padded", problem.k,
         cols);
  if (problem.k > kMostI32 / 2) fail("topK: k is {}; the most is {}", problem.k, kMostI32 / 2);
  if (problem.k == 0 && problem.has(kLogSumExp)) fail("topK: `logSumExp` needs a k of 1 or more");
  if (cols - 1 > kMostI32 && problem.type(kIndices) == DType::i32 && !problem.has(kPayload))
    fail("topK: rows of {} elements need i64 indices", cols);
}

OperationSpec topKSpec() {
  return {.name = "topK",
          .operands =
              {{.name = "input", .types = Types::any},
               {.name = "output", .per = Per::place, .types = Types::any, .written = true, .optional = true},
               {.name = "indices", .per = Per::place, .types = Types::indices, .written = true},
               {.name = "logSumExp", .per = Per::row, .written = true, .optional = true},
               lengthsOperand(),
               scalesOperand(),
               {.name = "bias", .per = Per::column, .optional = true},
               {.name = "payload", .per = Per::column, .types = Types::indices, .optional = true}},
          .numbers = {{"scale", 1, Range::positive}},
          .constants = {{"largest", 1},
                        {"scores", 0, 0, static_cast<int>(Scores::sigmoid)},
                        {"renormalize"},
                        {"dividesByScales"}}};
}

/// On the same operands as top-k, whose indices it reads.
const Definition& scoring() {
  static const Operation& operation = *[] {
    OperationSpec spec = topKSpec();
    spec.operands[kIndices].written = false;
    spec.function = "scoreWinners";
    spec.stateSize = 2;
    spec.sharesOrder = true;
    return new Operation(withBodies("selection.cuh", std::move(spec)));
  }();
  return operation.definition();
}

/// An invariant log-probability has the bits of `logSoftmax`, and so its order of summing, which no selection
/// shares. That takes a second read.
Blueprint draftSelection(const Problem& problem, const Target& target, const Schedule& schedule) {
  const auto scores = static_cast<Scores>(problem.constants[kScores]);
  if (!problem.batchInvariant || scores != Scores::logProbability || problem.has(kPayload))
    return draftTopK(problem, target, schedule);
  Problem selecting = problem;
  selecting.constants[kScores] = static_cast<int>(Scores::raw);
  selecting.given &= only(kInput) | only(kIndices) | only(kLengths);
  Problem scored = problem;
  scored.definition = &scoring();
  Blueprint blueprint = draftTopK(selecting, target, schedule);
  blueprint.append(draftRows(scored, target, {}), "scores");
  return blueprint;
}

auto callTopK(auto call, const ConstTensorView& input, const std::optional<TensorView>& values,
              const TensorView& indices, const TopKOptions& options) {
  CallOptions common = callOptionsOf(options);
  common.batchInvariant &= options.scores != Scores::raw;
  return call(families::selection()[0],
              {{"input", input},
               {"output", values},
               {"indices", indices},
               {"logSumExp", options.logSumExp},
               {"lengths", options.lengths},
               {"scales", options.scales},
               {"bias", options.bias},
               {"payload", options.payload},
               {"scale", options.scale},
               {"largest", options.largest},
               {"scores", static_cast<int>(options.scores)},
               {"renormalize", options.renormalize}},
              common);
}

}  // namespace

const std::vector<Operation>& families::selection() {
  static const auto& operations = *new std::vector{Operation(
      std::make_shared<const Definition>(topKSpec(), OwnKernels{draftSelection, checkTopK, "lengths"}))};
  return operations;
}

void topK(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
          const TensorView& indices, const TopKOptions& options) {
  callTopK(runOn(context), input, values, indices, options);
}

Plan planTopK(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
              const TensorView& indices, const TopKOptions& options) {
  return callTopK(planOn(context), input, values, indices, options);
}

}  // namespace xorlane
