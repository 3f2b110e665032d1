#include "xorlane/plan.h"

#include <algorithm>

#include "codegen/schedule/bounded.h"
#include "jit/call/likeness.h"
#include "jit/call/request.h"
#include "layout/fail.h"

namespace xorlane {

struct Plan::State {
  Context context;
  Call call;
  CustomReduction custom;  // What `call` and `problem` point to, if anything.
  Problem problem;
  /// For Fit::anyLength: the strides that are fixed.
  std::optional<Problem> sample;
  /// One, or one for each bound from the least up. None if no row count gives the call anything to write.
  std::vector<SharedExecutable> executables;

  /// Set if there is something to launch.
  std::optional<Likeness> planned;

  void requireMade() const {
    if (rehearsalOf(context) != nullptr)
      fail("{}: a Plan from inside a warm-up has no kernel; plan again after it", call.operation.name());
  }

  void run(const Tensors& tensors, Stream stream, Scratch scratch) const {
    if (const std::int64_t rows = planned ? planned->rowsOf(tensors) : 0; rows > 0) {
      launch(runtimeOf(context).device(), *executables.back(), call, tensors, problem, rows, stream, scratch);
    } else {
      checkAndRun(tensors, stream, scratch);
    }
  }

  void checkAndRun(const Tensors& tensors, Stream stream, Scratch scratch) const {
    const std::string_view name = call.operation.name();
    requireMade();
    for (int i = 0; i < xl::kQueries; ++i) {
      const auto role = static_cast<Role>(i);
      const std::optional<DType> type =
          tensors[role] != nullptr ? std::optional(tensors[role]->dtype()) : std::nullopt;
      if (type == problem.types[role]) continue;
      fail("{}: the Plan takes {} as `{}`, but was given {}", name,
           problem.has(role) ? nameOf(problem.type(role)) : "none", nameOf(role),
           type ? nameOf(*type) : "none");
    }
    Problem given = describe(call, tensors);
    if (isEmpty(given) && (given.rowCount() == 0 || executables.empty() || (sample && given.k == problem.k)))
      return;
    if (!accepts(given)) {
      fail(
          "{}: the Plan is for {}{}, with the shapes and strides that it was planned with; this is {}, or is "
          "laid out otherwise",
          name, problem.describe(), sample ? " or shorter rows" : "", given.describe());
    }
    const Executable& executable = executableFor(given.colCount());
    if (const auto role = findMisaligned(given, executable.program.access)) {
      fail("{}: `{}` is less well aligned than the tensor that the Plan was made for; plan with this one",
           name, nameOf(*role));
    }
    launch(runtimeOf(context).device(), executable, call, tensors, given, given.rowCount(), stream, scratch);
  }

  bool accepts(Problem& given) const {
    if (executables.empty() || given.k != problem.k) return false;
    if (sample) return given.colCount() <= problem.colCount() && conform(given, *sample);
    return given.cols == problem.cols &&
           std::ranges::equal(std::span(given.rows).subspan(1), std::span(problem.rows).subspan(1)) &&
           (given.rows[0].extent == 1 || given.rows[0].strides == problem.rows[0].strides);
  }

  const Executable& executableFor(std::int64_t cols) const {
    const int last = static_cast<int>(executables.size()) - 1;
    return *executables[std::clamp(ceilLog2(cols) - ceilLog2(leastBound(problem)), 0, last)];
  }
};

Plan Request::plan(const Context& context) const {
  if (stream != nullptr || !scratch.empty())
    fail("{}: a Plan takes its stream and scratch with each call, and not in the options",
         call.operation.name());
  const auto state = std::make_shared<Plan::State>(Plan::State{.context = context, .call = call});
  Problem& problem = state->problem = check();
  if (call.operation.custom != nullptr) {
    state->custom = *call.operation.custom;
    state->call.operation.custom = problem.operation.custom = &state->custom;
  }
  problem.rows[0].extent = std::max<std::int64_t>(problem.rows[0].extent, 1);
  if (isEmpty(problem)) return Plan(state);

  Runtime& runtime = runtimeOf(context);
  if (rehearsalOf(context) != nullptr) {
    rehearse(context, problem);
  } else if (schedule.fit == Fit::anyLength) {
    state->sample = sampleFor(problem, boundFor(problem), problem.rowCount());
    state->executables = runtime.prepareEach(samplesByLength(problem, problem.rowCount()), schedule);
  } else {
    state->executables = {runtime.prepare(problem, schedule)};
  }
  if (!state->executables.empty())
    state->planned.emplace(call, tensors, state->executables.back()->program.access.along);
  return Plan(state);
}

void Plan::operator()(const Operands& operands, Stream stream, Scratch scratch) const {
  const auto of = [](const auto& tensor) -> const ConstTensorView* { return tensor ? &*tensor : nullptr; };
  state_->run({of(operands.output), of(operands.indices), of(operands.logSumExp), &operands.input,
               of(operands.mask), of(operands.gradient), of(operands.weights), of(operands.bias),
               of(operands.payload), of(operands.lengths), of(operands.scales)},
              stream, scratch);
}

void Plan::operator()(const ConstTensorView& input, const TensorView& output, Stream stream) const {
  state_->run({&output, nullptr, nullptr, &input}, stream, {});
}

void Plan::operator()(const ConstTensorView& input, const TensorView& values, const TensorView& indices,
                      Stream stream) const {
  state_->run({&values, &indices, nullptr, &input}, stream, {});
}

std::size_t Plan::scratchBytes(const ConstTensorView& input) const {
  state_->requireMade();
  const std::int64_t rows = rowCountOf(state_->call, input);
  if (rows == 0 || state_->executables.empty()) return 0;
  return state_->executableFor(input.size() / rows).program.scratchPerRow * rows;
}

const std::string& Plan::explain() const {
  state_->requireMade();
  static const std::string kNothing = "nothing to launch: the result is empty\n";
  return state_->executables.empty() ? kNothing : state_->executables.back()->program.explanation;
}

const std::string& Plan::source() const {
  state_->requireMade();
  static const std::string kNothing;
  return state_->executables.empty() ? kNothing : state_->executables.back()->program.source;
}

}  // namespace xorlane
