// An Operation's call is checked, and is then launched, turned into a Plan, or recorded in a rehearsal.
#include "xorlane/operation.h"

#include "codegen/launch_words.h"
#include "codegen/schedule/any_length.h"
#include "jit/call/launch.h"
#include "jit/call/plan_state.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

void recordInRehearsal(const Context& context, const std::shared_ptr<const Definition>& definition,
                       const Call& call, const Tensors& tensors, const Problem& problem,
                       const CallOptions& options) {
  const Schedule& schedule = options.schedule;
  const Runtime& runtime = runtimeOf(context);
  const int clusterLimit = runtime.clusterLimit(options.stream);
  Rehearsal& rehearsal = *rehearsalOf(context);
  const std::scoped_lock lock(rehearsal.mutex);
  RecordedCall& recorded =
      rehearsal.calls.emplace_back(RecordedCall{definition, call, {}, problem, schedule});
  for (const int operand : Members(tensors.given())) recorded.tensors.emplace_back(operand, tensors[operand]);
  const auto request = [&](const Problem& wanted) {
    rehearsal.requests.push_back(runtime.generateRequest(wanted, schedule, clusterLimit));
  };
  if (schedule.fit != Fit::anyLength) {
    request(problem);
    return;
  }
  for (const Problem& fallback : fallbacksFor(problem)) {
    try {
      request(fallback);
    } catch (const ArgumentError&) {  // NOLINT(bugprone-empty-catch): the caller's schedule may need wide
                                      // accesses.
    }
  }
  std::ranges::for_each(representativesUpTo(problem), request);
}

}  // namespace

Problem checkedProblem(const Call& call, const Tensors& tensors, const Schedule& schedule) {
  checkTypes(call, tensors);
  Problem problem = describe(call, tensors);
  if (schedule.fit == Fit::anyLength && problem.hasProducts())
    fail(
        "{}: Fit::anyLength does not go with products, whose kernels take any number of keys up to a power "
        "of two",
        call.name());
  if (schedule.fit == Fit::anyLength && problem.hasSegments())
    fail("{}: Fit::anyLength does not go with segments, whose kernels take any lengths already", call.name());
  if (schedule.fit == Fit::anyLength && problem.gathers())
    fail("{}: Fit::anyLength does not go with `{}`", call.name(), call.definition->spec.gather);
  if (schedule.fit == Fit::anyLength && problem.sets() > 1)
    fail("{}: Fit::anyLength does not go with a sum over only some of the rows", call.name());
  if (schedule.fit == Fit::anyLength && !supportsAnyLength(problem)) {
    fail(
        "{}: Fit::anyLength needs one run of up to 2^30 elements along the axes, and other dims that merge "
        "into {} or fewer",
        call.name(), kMaxRowAxes);
  }
  return problem;
}

Operation::Operation(OperationSpec spec) : Operation(std::make_shared<const Definition>(std::move(spec))) {}

const OperationSpec& Operation::spec() const { return definition_->spec; }

void Operation::operator()(const Context& context, Arguments arguments, const CallOptions& options) const {
  Call call(*definition_, options);
  const Tensors tensors = call.take(arguments);
  const Problem problem = checkedProblem(call, tensors, options.schedule);
  if (rehearsalOf(context) != nullptr) {
    if (!problem.isEmpty()) recordInRehearsal(context, definition_, call, tensors, problem, options);
    return;
  }
  Runtime& runtime = runtimeOf(context);
  const Device& device = runtime.device();
  if (problem.isEmpty()) return;
  const SharedExecutable executable =
      runtime.prepare(problem, options.schedule, runtime.clusterLimit(options.stream));
  const std::int64_t rows = problem.rowCount();
  const std::size_t asked = options.allocateScratch ? executable->program.scratchBytes(problem, rows) : 0;
  launch(device, *executable, call, tensors, problem, rows, options.stream,
         asked > 0 ? options.allocateScratch(asked) : options.scratch);
}

Plan Operation::plan(const Context& context, Arguments arguments, const CallOptions& options) const {
  if (options.stream != nullptr || !options.scratch.empty() || options.allocateScratch)
    fail("{}: a Plan takes its stream and scratch with each call, and not in the options",
         definition_->name());
  const Schedule& schedule = options.schedule;
  Call call(*definition_, options);
  const Tensors tensors = call.take(arguments);
  const auto state =
      std::make_shared<Plan::State>(context, definition_, call, checkedProblem(call, tensors, schedule));
  Problem& problem = state->problem;
  problem.rows[0].extent = std::max<std::int64_t>(problem.rows[0].extent, 1);
  if (problem.isEmpty()) return Plan(state);

  Runtime& runtime = runtimeOf(context);
  if (rehearsalOf(context) != nullptr) {
    recordInRehearsal(context, definition_, call, tensors, problem, options);
    return Plan(state);
  }
  const int clusterLimit = runtime.clusterLimit(nullptr);
  state->schedule = schedule;
  if (schedule.fit == Fit::anyLength) {
    state->representative = representativeFor(problem, boundFor(problem), problem.rowCount());
    state->executables =
        runtime.prepareEach(representativesByLength(problem, problem.rowCount()), schedule, clusterLimit);
  } else {
    state->executables = {runtime.prepare(problem, schedule, clusterLimit)};
  }
  if (!problem.gathers() && !problem.hasProducts() && !problem.hasSegments() && !problem.looksUpRows() &&
      problem.with(SpecialShape::vector) == 0)
    state->signature.emplace(
        call, tensors,
        state->executables.back()->program.access.along == Along::cols && !state->problem.hasFirstDimInside);
  return Plan(state);
}

}  // namespace xorlane
