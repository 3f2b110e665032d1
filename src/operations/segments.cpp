// The forms of operations whose rows are segments. Their kernels are in codegen/device/segment. Top-k of
// segments is a body, in segment_top_k.cuh.
#include "xorlane/segments.h"

#include "codegen/program.h"
#include "codegen/schedule/segment/design_segments.h"
#include "jit/call/call.h"
#include "layout/fail.h"
#include "operations/family.h"

namespace xorlane {
namespace {

constexpr std::string_view kOfSegments = "OfSegments";
/// The winners that one stage of top-k finds, and the most that all its stages may.
constexpr int kWinnersPerStage = 8, kMostWinners = 2048;

OperationSpec withSegmentOffsets(OperationSpec spec) {
  spec.name += kOfSegments;
  spec.operands.push_back({.name = "segmentOffsets", .per = Per::column, .types = Types::indices});
  spec.constants.push_back({"hasSegmentOffsets", 1, 1, 1});
  return spec;
}

void checkTopKOfSegments(const Problem& problem, const ByOperand<double>& numbers) {
  if (problem.constant("scores") != 0)
    fail("{}: top-k of segments cannot apply a softmax or a sigmoid", problem.name());
  for (const char* name : {"lengths", "starts", "payload", "offsets", "pageTable"}) {
    if (problem.has(name)) fail("{}: `{}` does not go with `segmentOffsets`", problem.name(), name);
  }
  if (problem.k > kMostWinners)
    fail("{}: with segments, k may be up to {}, not {}", problem.name(), kMostWinners, problem.k);
  Problem unselected = problem;  // A segment may be shorter than k.
  unselected.k = 0;
  if (const auto& plain = builtInOperation("topK").definition().kernels) plain->check(unselected, numbers);
}

/// The body's stages depend on k, so each Problem gets a Definition of its own.
KernelSet generateTopKOfSegments(const Problem& problem, const Target& target, const Schedule& schedule) {
  const int round = static_cast<int>(std::min<std::int64_t>(problem.k, kWinnersPerStage));
  const bool isWide = sizeOf(problem.type(kLead)) > 4 || hasWideColumns(problem);
  const int entryBytes = isWide ? 16 : 8;
  OperationSpec spec = problem.definition->spec;
  spec.code = printDeviceHeaders({"segment_top_k.cuh"});
  spec.fileName = "segment_top_k.cuh";
  spec.function = "topKOfSegments";
  spec.stages = static_cast<int>(ceilDiv(problem.k, round));
  Problem scored = problem;
  for (const auto& [name, value] : {std::pair{"round", round}, std::pair{"entryBytes", entryBytes}}) {
    scored.constants.at(spec.constants.size()) = value;
    spec.constants.push_back({name, value, value, value});
  }
  const Definition body(std::move(spec));
  scored.definition = &body;
  KernelSet kernelSet = generateSegments(scored, target, schedule, round * entryBytes);
  kernelSet.headers.insert(kernelSet.headers.end(), {"best_list.cuh", "order.cuh"});
  return kernelSet;
}

Operation deriveOfSegments(const Definition& base) {
  std::optional<OwnKernels> kernels;
  if (base.kernels)
    kernels = {.generate = generateTopKOfSegments, .check = checkTopKOfSegments, .padsShortRows = true};
  return Operation(std::make_shared<const Definition>(withSegmentOffsets(base.spec), std::move(kernels)));
}

}  // namespace

/// This family has only the forms of others.
const std::vector<Operation>& families::segments() {
  static const auto& operations = *new std::vector<Operation>;
  return operations;
}

const std::vector<Operation>& builtInsOfSegments() {
  static const auto& operations = *[] {
    auto* all = new std::vector<Operation>;
    for (const auto* family : {&families::reductions(), &families::softmax(), &families::selection()}) {
      for (const Operation& operation : *family) all->push_back(deriveOfSegments(operation.definition()));
    }
    return all;
  }();
  return operations;
}

Operation ofSegments(const Operation& operation) {
  const Definition& base = operation.definition();
  if (base.segmentOffsets >= 0) return operation;
  if (base.productKeys >= 0) fail("segments do not go with products");
  if (!isBuiltIn(base)) return deriveOfSegments(base);
  if (const Operation* derived = findDerived(builtInsOfSegments(), base, kOfSegments)) return *derived;
  fail("{} does not take segments; the reductions, softmax, top-k and your own operations do", base.name());
}

void runOnSegments(const Context& context, const Segments& segments, const Operation& operation,
                   Arguments arguments, const CallOptions& options) {
  std::vector<Argument> all(arguments.begin(), arguments.end());
  all.emplace_back("segmentOffsets", segments.offsets);
  ofSegments(operation)(context, all, options);
}

}  // namespace xorlane
