#include <algorithm>

#include "codegen/schedule/any_length.h"
#include "codegen/schedule/segment/design_segments.h"
#include "jit/call/launch.h"
#include "jit/call/plan_state.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

constexpr std::array<std::string_view, 11> kFieldNames{"input",   "output",   "indices", "logSumExp",
                                                       "mask",    "gradient", "weights", "bias",
                                                       "payload", "lengths",  "scales"};
constexpr int kOutputField = 1;
constexpr int kIndicesField = 2;
constexpr int kFirstReadField = 4;

}  // namespace

Plan::State::State(Context on, std::shared_ptr<const Definition> planned, Call arguments, Problem checked)
    : context(std::move(on)),
      definition(std::move(planned)),
      call(std::move(arguments)),
      problem(std::move(checked)) {
  for (int field = 0; field < kFields; ++field) {
    const int operand = definition->operandNamed(kFieldNames.at(field));
    const bool fits = operand >= 0 && definition->operand(operand).per != Per::diagonal &&
                      (!definition->operand(operand).written || (field > 0 && field < kFirstReadField));
    fields_.at(field) = fits ? operand : -1;
  }
  // An operation with other names can still be called as `plan(input, output)`: those stand for its lead and
  // its first output.
  if (fields_[0] < 0) fields_[0] = kLead;
  if (fields_[kOutputField] < 0) fields_[kOutputField] = *Members(problem.given & definition->written);
  if (fields_[kOutputField] >= kMaxOperands) fields_[kOutputField] = -1;
}

void Plan::State::add(Tensors& tensors, int field, const ConstTensorView& view) const {
  if (fields_[field] < 0)
    fail("{}: the Plan takes none as `{}`, but was given {}", call.name(), kFieldNames[field],
         nameOf(view.dtype()));
  tensors.add(fields_[field], view);
}

void Plan::State::run(const Call& made, const Tensors& tensors, Stream stream, Scratch scratch) const {
  if (const std::int64_t rows = signature ? signature->rowsOf(tensors) : 0;
      rows > 0 && fits(*executables.back(), stream)) {
    launch(runtimeOf(context).device(), *executables.back(), made, tensors, problem, rows, stream, scratch);
  } else {
    checkAndRun(made, tensors, stream, scratch);
  }
}

void Plan::State::checkAndRun(const Call& made, const Tensors& tensors, Stream stream,
                              Scratch scratch) const {
  const bool hasKernel = program() != nullptr;
  for (const int operand : Members((problem.given & ~call.diagonal) | tensors.given())) {
    const std::string_view planned =
        !problem.has(operand) ? "none"
                              : nameOf(operand == kLead && problem.hasProducts() ? problem.productType()
                                                                                 : problem.type(operand));
    const std::string_view given =
        (tensors.given() & only(operand)) != 0 ? nameOf(tensors[operand].dtype()) : "none";
    if (planned != given)
      fail("{}: the Plan takes {} as `{}`, but was given {}", call.name(), planned, call.nameOf(operand),
           given);
  }
  Problem given = describe(made, tensors);
  if (given.isEmpty() && (given.rowCount() == 0 || !hasKernel || (representative && given.k == problem.k)))
    return;
  // A kernel that has the first dim inside serves one batch size. Other sizes go to a second kernel, below.
  const bool isOtherBatch = problem.hasFirstDimInside && given.rows != problem.rows && keepsAllButRows(given);
  if (!isOtherBatch && !accepts(given)) {
    fail(
        "{}: the Plan is for {}{}, with the shapes and strides that it was planned with; this is {}, or is "
        "laid out otherwise",
        call.name(), problem.describe(), representative ? " or shorter rows" : "", given.describe());
  }
  const Executable& executable = executableFor(given.colCount());
  const std::optional<int> misaligned = findMisaligned(given, executable.program.access);
  // A folded kernel needs aligned, dense tensors, which a Plan does not promise to require. Other tensors go
  // to a second kernel, below.
  if (misaligned && executable.program.access.folds == 1 && !isOtherBatch) {
    fail("{}: `{}` is less well aligned than the tensor that the Plan was made for; plan with this one",
         call.name(), call.nameOf(*misaligned));
  }
  Runtime& runtime = runtimeOf(context);
  if (!misaligned && !isOtherBatch && fits(executable, stream)) {
    launch(runtime.device(), executable, made, tensors, given, given.rowCount(), stream, scratch);
    return;
  }
  const SharedExecutable other = runtime.prepare(given, schedule, runtime.clusterLimit(stream));
  if (std::ssize(scratch) < other->program.scratchBytes(given, given.rowCount())) scratch = {};
  launch(runtime.device(), *other, made, tensors, given, given.rowCount(), stream, scratch);
}

/// Whether the kernel's clusters fit in `stream`, which may run on a smaller part of the GPU than the Plan
/// was made for.
bool Plan::State::fits(const Executable& executable, Stream stream) const {
  const int cluster = executable.program.cluster;
  return cluster == 1 || cluster <= runtimeOf(context).clusterLimit(stream);
}

bool Plan::State::keepsAllButRows(const Problem& given) const {
  if (executables.empty() || given.k != problem.k || given.constants != problem.constants) return false;
  return representative ? given.colCount() <= problem.colCount()
                        : problem.hasSegments() || given.cols == problem.cols;
}

bool Plan::State::accepts(Problem& given) const {
  if (!keepsAllButRows(given)) return false;
  if (representative) return matchExactStrides(given, *representative);
  if (problem.hasSegments()) {
    Problem planned = forAnySegments(problem);
    const Problem own = forAnySegments(given);
    planned.rows[0].extent = own.rows[0].extent;
    return own.cols == planned.cols && own.rows == planned.rows && own.segments == planned.segments;
  }
  return std::ranges::equal(std::span(given.rows).subspan(1), std::span(problem.rows).subspan(1)) &&
         ((given.rows[0].extent <= 1 && !given.looksUpRows()) ||
          given.rows[0].strides == problem.rows[0].strides);
}

const Program* Plan::State::program() const {
  if (rehearsalOf(context) != nullptr)
    fail("{}: a Plan from inside a warm-up has no kernel; plan again after it", call.name());
  return executables.empty() ? nullptr : &executables.back()->program;
}

const Executable& Plan::State::executableFor(std::int64_t cols) const {
  const int last = static_cast<int>(executables.size()) - 1;
  return *executables[std::clamp(ceilLog2(cols) - ceilLog2(leastBound(problem)), 0, last)];
}

void Plan::operator()(const Operands& operands, Stream stream, Scratch scratch) const {
  Tensors tensors;
  state_->add(tensors, 0, operands.input);
  const auto add = [&](const auto&... fields) {
    int field = 0;
    ((++field, fields ? state_->add(tensors, field, *fields) : void()), ...);
  };
  add(operands.output, operands.indices, operands.logSumExp, operands.mask, operands.gradient,
      operands.weights, operands.bias, operands.payload, operands.lengths, operands.scales);
  state_->run(state_->call, tensors, stream, scratch);
}

void Plan::operator()(const ConstTensorView& input, const TensorView& output, Stream stream) const {
  Tensors tensors;
  state_->add(tensors, 0, input);
  state_->add(tensors, kOutputField, output);
  state_->run(state_->call, tensors, stream, {});
}

void Plan::operator()(const ConstTensorView& input, const TensorView& values, const TensorView& indices,
                      Stream stream) const {
  Tensors tensors;
  state_->add(tensors, 0, input);
  state_->add(tensors, kOutputField, values);
  state_->add(tensors, kIndicesField, indices);
  state_->run(state_->call, tensors, stream, {});
}

void Plan::run(Arguments arguments, Stream stream, Scratch scratch) const {
  const Call& planned = state_->call;
  Call call = planned;
  const Tensors tensors = call.take(arguments);
  const auto refuse = [&](const std::string& name) {
    fail("{}: `{}` is compiled in; make another Plan to change it", call.name(), name);
  };
  if (call.diagonal != planned.diagonal) refuse(call.nameOf(*Members(call.diagonal | planned.diagonal)));
  for (const auto& [number, flag] : call.definition->flags) {
    if (call.constants[flag] != planned.constants[flag]) {
      fail("{}: the Plan's kernel is for a `{}` like {}; make another Plan for {}", call.name(),
           call.definition->spec.numbers[number].name, planned.numbers[number], call.numbers[number]);
    }
  }
  if (const auto [own, other] = std::ranges::mismatch(call.constants, planned.constants);
      own != call.constants.end())
    refuse(call.definition->spec.constants[own - call.constants.begin()].name);
  if (call.definition->kernels && call.numbers != planned.numbers)
    call.definition->kernels->check(state_->problem, call.numbers);
  state_->run(call, tensors, stream, scratch);
}

std::size_t Plan::scratchBytes(const ConstTensorView& input) const {
  const bool hasKernel = state_->program() != nullptr;
  if (state_->problem.gathers() || state_->problem.has(state_->definition->segments))
    return hasKernel ? state_->program()->scratch.bytes(state_->problem.rowCount()) : 0;
  const std::int64_t rows = rowCountOf(state_->call, input);
  if (state_->problem.hasSegments()) {  // This is for as many segments as the Plan was made with.
    Problem given = state_->problem;
    given.cols[0].extent = input.shape()[axisOf(state_->call, input)];
    return hasKernel ? state_->program()->scratchBytes(given, rows) : 0;
  }
  if (state_->problem.hasProducts())  // The queries may broadcast over batches of keys.
    return hasKernel ? state_->program()->scratch.bytes(std::max(rows, state_->problem.rowCount())) : 0;
  const std::int64_t elements = input.size() * (state_->definition->operand(kLead).isPacked() ? 2 : 1);
  return rows > 0 && hasKernel ? state_->executableFor(elements / rows).program.scratch.bytes(rows) : 0;
}

const std::string& Plan::explain() const {
  static const std::string kNothing = "nothing to launch: the result is empty\n";
  const Program* program = state_->program();
  if (program == nullptr) return kNothing;
  std::call_once(state_->explained, [&] {
    state_->explanation = explainWithEstimate(*program, state_->problem, state_->context.target());
  });
  return state_->explanation;
}

Schedule Plan::schedule() const {
  const Program* program = state_->program();
  return program != nullptr ? program->schedule : Schedule{};
}

const std::string& Plan::source() const {
  static const std::string kNothing;
  const Program* program = state_->program();
  return program != nullptr ? program->source : kNothing;
}

}  // namespace xorlane
