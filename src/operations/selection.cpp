// The spec, checks and typed functions of top-k and sorting. Top-k has its own kernels, in
// codegen/device/select. Its only row-language body is `scoreWinners`, in selection.cuh.
#include <fmt/ranges.h>

#include <limits>

#include "codegen/program.h"
#include "codegen/schedule/select/design_top_k.h"
#include "layout/fail.h"
#include "operations/family.h"
#include "xorlane/top_k.h"

namespace xorlane {
namespace {

constexpr std::int64_t kMostI32 = std::numeric_limits<std::int32_t>::max();

// These enums follow the order of the spec. Every call runs the checks, and looking operands up by name would
// add to its time.
enum TopKOperand : std::uint8_t {
  kInput,
  kOutput,
  kIndices,
  kLogSumExp,
  kLengths,
  kScales,
  kBias,
  kPayload,
  kStarts,
  kOffsets,
  kPageTable,
  kTableRows,
  kPadding
};
enum TopKConstant : std::uint8_t {
  kLargest,
  kScores,
  kRenormalize,
  kDividesByScales,
  kSorted,
  kGroups,
  kTopGroups,
  kGroupScoreOf,
  kPageSize
};
constexpr int kMostGroups = 4096;

void checkScores(const Problem& problem, const ByOperand<double>& numbers) {
  const auto scores = static_cast<Scores>(problem.constants[kScores]);
  const bool isRaw = scores == Scores::raw;
  const bool routes = scores >= Scores::softmax;
  const auto needs = [&](bool used, bool allowed, std::string_view option, std::string_view wanted) {
    if (used && !allowed) fail("topK: `{}` goes only with {} scores", option, wanted);
  };
  constexpr std::string_view kRouting = "softmax, sigmoid or sqrtSoftplus";
  needs(numbers[0] != 1 || problem.has(kScales), !isRaw, "scale",
        "logProbability, softmax, sigmoid or sqrtSoftplus");
  needs(problem.has(kLogSumExp), scores == Scores::logProbability, "logSumExp", "logProbability");
  needs(problem.has(kBias), routes, "bias", kRouting);
  needs(problem.has(kPadding), routes, "padding", kRouting);
  needs(problem.constants[kRenormalize] != 0, routes, "renormalize", kRouting);
  needs(problem.constants[kGroups] != 1, routes, "groups", kRouting);
  needs(numbers[1] != 1, routes, "weightScale", kRouting);
  needs(problem.constants[kLargest] == 0, isRaw, "largest = false", "raw");
  needs(problem.has(kStarts), isRaw, "starts", "raw");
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
  require(kPadding, !isFloat(problem.type(kPadding)), "boolean or an integer type");
  requireLike(kPayload, kIndices);
  if (isRaw) {
    requireLike(kOutput, kInput);
  } else {
    for (const TopKOperand operand : {kInput, kOutput})
      require(operand, isFloat(problem.type(operand)), "a float type");
  }
}

void checkGroups(const Problem& problem) {
  const int groups = problem.constants[kGroups];
  const int kept = problem.constants[kTopGroups];
  const std::int64_t experts = problem.colCount();
  if (kept > groups) fail("topK: `topGroups` is {}, but there are only {} `groups`", kept, groups);
  if (groups == 1) return;
  if (experts % groups != 0) fail("topK: {} experts do not make {} equal `groups`", experts, groups);
  if (problem.has(kLengths)) fail("topK: `lengths` do not go with `groups`");
  if (kept == 0 || kept == groups) return;
  const std::int64_t size = experts / groups;
  if (problem.constants[kGroupScoreOf] > size)
    fail("topK: `groupScoreOf` is {}, but a group has only {} experts", problem.constants[kGroupScoreOf],
         size);
  if (problem.k > kept * size)
    fail("topK: k is {}, but the {} `topGroups` have only {} experts", problem.k, kept, kept * size);
}

void checkIndexMaps(const Problem& problem) {
  if (problem.has(kPayload) && (problem.has(kOffsets) || problem.has(kPageTable)))
    fail("topK: `payload` replaces the indices, so it goes with neither `offsets` nor `pageTable`");
  if (!problem.has(kPageTable) && (problem.has(kTableRows) || problem.constants[kPageSize] != 1))
    fail("topK: `{}` needs a `pageTable`", problem.has(kTableRows) ? "tableRows" : "pageSize");
}

void checkTopK(const Problem& problem, const ByOperand<double>& numbers) {
  checkScores(problem, numbers);
  checkGroups(problem);
  checkIndexMaps(problem);
  const std::int64_t cols = problem.colCount();
  if (problem.k > cols && !problem.endsAtLength())
    fail("topK: k is {}, but rows have only {} elements; with `lengths`, short rows are padded", problem.k,
         cols);
  if (problem.k > kMostK) fail("topK: k is {}; the most is {}", problem.k, kMostK);
  if (problem.k == 0 && problem.has(kLogSumExp) && (problem.has(kOffsets) || problem.has(kPageTable)))
    fail("topK: with a k of 0 there are no indices for `offsets` or `pageTable` to map");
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
               {.name = "payload", .per = Per::column, .types = Types::indices, .optional = true},
               {.name = "starts", .per = Per::row, .types = Types::indices, .optional = true},
               {.name = "offsets", .per = Per::row, .types = Types::indices, .optional = true},
               {.name = "pageTable", .per = Per::row, .types = Types::indices, .optional = true},
               {.name = "tableRows", .per = Per::row, .types = Types::indices, .optional = true},
               {.name = "padding", .per = Per::row, .types = Types::any, .optional = true}},
          .numbers = {{"scale", 1, Range::positive}, {"weightScale", 1}},
          .constants = {{"largest", 1},
                        {"scores", 0, 0, static_cast<int>(Scores::sqrtSoftplus)},
                        {"renormalize"},
                        {"dividesByScales"},
                        {"sorted", 1},
                        {"groups", 1, 1, kMostGroups},
                        {"topGroups", 0, 0, kMostGroups},
                        {"groupScoreOf", 2, 1, kMaxNetworkK},
                        {"pageSize", 1, 1, 1 << 30}}};
}

/// The operation that computes the log-probabilities of winners that are already selected. It takes top-k's
/// operands, but reads the indices instead of writing them.
const Definition& scoring() {
  static const Operation& operation = *[] {
    OperationSpec spec = topKSpec();
    spec.operands[kIndices].written = false;
    spec.operands[kIndices].optional = true;
    spec.operands.resize(kStarts);
    spec.function = "scoreWinners";
    spec.stateSize = 2;
    spec.sharesOrder = true;
    return new Operation(withBodies("selection.cuh", std::move(spec)));
  }();
  return operation.definition();
}

/// Generates top-k's kernels, followed by a scoring kernel where the selection cannot compute the
/// log-probabilities itself. That second read is needed in two cases. Under `batchInvariant`, the results
/// must have the bits of `logSoftmax` and hence its order of summation, which no selection kernel has. And
/// a k that is too large for one block is left to the grid or the sieve, which only select.
KernelSet generateSelection(const Problem& problem, const Target& target, const Schedule& schedule) {
  Problem scored = problem;
  scored.definition = &scoring();
  if (problem.k == 0) {  // Only the logsumexp is left to compute.
    scored.given &= ~(only(kOutput) | only(kIndices));
    return generateRows(scored, target, {.dependentLaunch = schedule.dependentLaunch});
  }
  const bool keepsColumns = (problem.given & (only(kPayload) | only(kOffsets) | only(kPageTable))) == 0;
  if (static_cast<Scores>(problem.constants[kScores]) != Scores::logProbability || !keepsColumns)
    return generateTopK(problem, target, schedule);
  Problem selecting = problem;
  selecting.constants[kScores] = static_cast<int>(Scores::raw);
  selecting.constants[kSorted] = 1;
  selecting.given &= only(kInput) | only(kIndices) | only(kLengths);
  const bool onlySelects =
      schedule.strategy >= Strategy::grid ||
      (schedule.strategy == Strategy::automatic && problem.k > maxPlacesPerBlockOf(selecting, target));
  if (!problem.batchInvariant && (!onlySelects || problem.isAnyK))
    return generateTopK(problem, target, schedule);
  KernelSet kernelSet = generateTopK(selecting, target, schedule);
  kernelSet.append(generateRows(scored, target, {}), "scores");
  return kernelSet;
}

auto callTopK(auto call, const ConstTensorView& input, const std::optional<TensorView>& values,
              const TensorView& indices, const TopKOptions& options) {
  CallOptions common = callOptionsOf(options);
  common.batchInvariant &= options.scores != Scores::raw;
  const bool sorted = options.sorted || options.batchInvariant;
  return call(families::selection()[0],
              {{"input", input},
               {"output", values},
               {"indices", indices},
               {"logSumExp", options.logSumExp},
               {"lengths", options.lengths},
               {"scales", options.scales},
               {"bias", options.bias},
               {"payload", options.payload},
               {"starts", options.starts},
               {"offsets", options.offsets},
               {"pageTable", options.pageTable},
               {"tableRows", options.tableRows},
               {"padding", options.padding},
               {"scale", options.scale},
               {"weightScale", options.weightScale},
               {"largest", options.largest},
               {"scores", static_cast<int>(options.scores)},
               {"renormalize", options.renormalize},
               {"sorted", sorted},
               {"groups", options.groups},
               {"topGroups", options.topGroups},
               {"groupScoreOf", options.groupScoreOf},
               {"pageSize", options.pageSize}},
              common);
}

TopKOptions asTopK(const ConstTensorView& input, const TensorView& indices, const SortOptions& options) {
  if (indices.shape() != input.shape())
    fail("sort: `indices` has shape {}, but the input has {}", indices.shape(), input.shape());
  return {.axis = options.axis,
          .largest = options.descending,
          .schedule = options.schedule,
          .stream = options.stream,
          .scratch = options.scratch};
}

}  // namespace

const std::vector<Operation>& families::selection() {
  static const auto& operations = *new std::vector{Operation(std::make_shared<const Definition>(
      topKSpec(), OwnKernels{.generate = generateSelection,
                             .check = checkTopK,
                             .lengths = "lengths",
                             .starts = "starts",
                             .sorted = "sorted",
                             .specialShapes = {{"pageTable", SpecialShape::table}}}))};
  return operations;
}

void topK(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
          const TensorView& indices, const TopKOptions& options) {
  callTopK(runOn(context), input, values, indices, options);
}

void topK(const Context& context, const Products& input, const std::optional<TensorView>& values,
          const TensorView& indices, const TopKOptions& options) {
  callTopK(runOn(context, input), input.queries, values, indices, options);
}

void topK(const Context& context, const Segments& input, const std::optional<TensorView>& values,
          const TensorView& indices, const TopKOptions& options) {
  callTopK(runOn(context, input), input.values, values, indices, options);
}

Plan planTopK(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
              const TensorView& indices, const TopKOptions& options) {
  return callTopK(planOn(context), input, values, indices, options);
}

void sort(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
          const TensorView& indices, const SortOptions& options) {
  topK(context, input, values, indices, asTopK(input, indices, options));
}

Plan planSort(const Context& context, const ConstTensorView& input, const std::optional<TensorView>& values,
              const TensorView& indices, const SortOptions& options) {
  return planTopK(context, input, values, indices, asTopK(input, indices, options));
}

}  // namespace xorlane
