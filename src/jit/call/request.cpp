#include "jit/call/request.h"

#include "codegen/schedule/bounded.h"
#include "layout/fail.h"

namespace xorlane {

bool isEmpty(const Problem& problem) {
  const Operation& operation = problem.operation;
  return problem.rowCount() == 0 || (operation.maps() && problem.colCount() == 0) ||
         (operation.kind == Kind::topK && problem.k == 0);
}

Problem Request::check() const {
  checkTypes(call, tensors);
  Problem problem = describe(call, tensors);
  if (schedule.fit == Fit::anyLength && !canBound(problem)) {
    fail(
        "{}: Fit::anyLength needs one run of up to 2^30 elements along the axes, and other dims that merge "
        "into {} or fewer",
        call.operation.name(), xl::kMaxRowAxes);
  }
  return problem;
}

void Request::rehearse(const Context& context, const Problem& problem) const {
  if (isEmpty(problem)) return;
  const std::scoped_lock lock(rehearsalOf(context)->mutex);
  std::vector<Order>& orders = rehearsalOf(context)->orders;
  if (schedule.fit != Fit::anyLength) {
    orders.emplace_back(problem, context.target(), schedule);
    return;
  }
  for (const Problem& sample : samplesUpTo(problem)) orders.emplace_back(sample, context.target(), schedule);
}

void Request::run(const Context& context) const {
  const Problem problem = check();
  if (rehearsalOf(context) != nullptr) {
    rehearse(context, problem);
    return;
  }
  const Device& device = runtimeOf(context).device();
  if (!isEmpty(problem))
    launch(device, *runtimeOf(context).prepare(problem, schedule), call, tensors, problem, problem.rowCount(),
           stream, scratch);
}

}  // namespace xorlane
