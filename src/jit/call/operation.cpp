// The way from a call to its launch, its Plan, or its place in a warm-up.
#include "xorlane/operation.h"

#include "codegen/launch_words.h"
#include "codegen/schedule/bounded.h"
#include "jit/call/launch.h"
#include "jit/call/plan_state.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

Problem check(const Call& call, const Tensors& tensors, const Schedule& schedule) {
  checkTypes(call, tensors);
  Problem problem = describe(call, tensors);
  if (schedule.fit == Fit::anyLength && !canBound(problem)) {
    fail(
        "{}: Fit::anyLength needs one run of up to 2^30 elements along the axes, and other dims that merge "
        "into {} or fewer",
        call.name(), kMaxRowAxes);
  }
  return problem;
}

void rehearse(const Context& context, const Problem& problem, const Schedule& schedule) {
  const std::scoped_lock lock(rehearsalOf(context)->mutex);
  std::vector<Order>& orders = rehearsalOf(context)->orders;
  if (schedule.fit != Fit::anyLength) {
    orders.emplace_back(problem, context.target(), schedule);
    return;
  }
  for (const Problem& sample : samplesUpTo(problem)) orders.emplace_back(sample, context.target(), schedule);
}

}  // namespace

Operation::Operation(OperationSpec spec) : Operation(std::make_shared<const Definition>(std::move(spec))) {}

const OperationSpec& Operation::spec() const { return definition_->spec; }

void Operation::operator()(const Context& context, Arguments arguments, const CallOptions& options) const {
  Call call(*definition_, options);
  const Tensors tensors = call.take(arguments);
  const Problem problem = check(call, tensors, options.schedule);
  if (rehearsalOf(context) != nullptr) {
    if (!problem.isEmpty()) rehearse(context, problem, options.schedule);
    return;
  }
  const Device& device = runtimeOf(context).device();
  if (problem.isEmpty()) return;
  const SharedExecutable executable = runtimeOf(context).prepare(problem, options.schedule);
  const std::int64_t rows = problem.rowCount();
  const std::size_t asked = options.allocateScratch ? executable->program.scratch.bytes(rows) : 0;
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
      std::make_shared<Plan::State>(context, definition_, call, check(call, tensors, schedule));
  Problem& problem = state->problem;
  problem.rows[0].extent = std::max<std::int64_t>(problem.rows[0].extent, 1);
  if (problem.isEmpty()) return Plan(state);

  Runtime& runtime = runtimeOf(context);
  if (rehearsalOf(context) != nullptr) {
    rehearse(context, problem, schedule);
    return Plan(state);
  }
  if (schedule.fit == Fit::anyLength) {
    state->sample = sampleFor(problem, boundFor(problem), problem.rowCount());
    state->executables = runtime.prepareEach(samplesByLength(problem, problem.rowCount()), schedule);
  } else {
    state->executables = {runtime.prepare(problem, schedule)};
  }
  state->likeness.emplace(call, tensors, state->executables.back()->program.access.along);
  return Plan(state);
}

}  // namespace xorlane
