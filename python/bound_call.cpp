#include "bound_call.h"

#include "codegen/schedule/any_length.h"
#include "jit/call/call.h"
#include "jit/runtime.h"

namespace xorlane::python {

BoundCall::BoundCall(std::size_t arrays) { arrays_.reserve(arrays); }

void BoundCall::choose(nb::object variant) {
  variantObject_ = std::move(variant);
  variant_ = nb::inst_ptr<Variant>(variantObject_);
  options.batchInvariant = variant_->batchInvariant;
  arguments.reserve(variant_->inputs.size() + variant_->results.size() + variant_->constants.size());
}

template <class Work>
auto BoundCall::withoutGil(Work work) const {
  const auto reworded = [&](const Error& error) {
    return nb::cast<std::string>(variant_->reword(error.what()));
  };
  try {
    const nb::gil_scoped_release gil;
    return work();
  } catch (const ArgumentError& error) {
    throw ArgumentError(reworded(error));
  } catch (const FrozenError& error) {
    throw FrozenError(reworded(error));
  }
}

void BoundCall::check() const {
  withoutGil([&] {
    Call call(variant_->operation.definition(), options);
    checkedProblem(call, call.take(arguments), options.schedule);
  });
}

Plan BoundCall::plan(const Context& context) const {
  return withoutGil([&] { return variant_->operation.plan(context, arguments, planningOptions()); });
}

void BoundCall::planForOtherSeed(const Context& context) const {
  if (variant_->operation.definition().seeds < 0) return;
  const TensorView drawn(nullptr, DType::i64, {});
  std::vector<Argument> others;
  bool differs = false;
  for (const Argument& given : arguments) {
    const bool isNumber = given.name() == "seed";
    const bool isDrawn =
        given.name() == "seedByRow" && given.tensor()->rank() == 0 && given.tensor()->dtype() == DType::i64;
    others.push_back(isNumber ? Argument("seedByRow", drawn) : isDrawn ? Argument("seed", 0) : given);
    differs |= isNumber || isDrawn;
  }
  if (differs) withoutGil([&] { variant_->operation.plan(context, others, planningOptions()); });
}

std::int64_t BoundCall::scratchBytes(const Context& context) const {
  return withoutGil([&]() -> std::int64_t {
    Call call(variant_->operation.definition(), options);
    const Problem problem = checkedProblem(call, call.take(arguments), options.schedule);
    if (problem.isEmpty()) return 0;
    const std::int64_t rows = problem.rowCount();
    const Problem made = options.schedule.fit == Fit::anyLength
                             ? representativeFor(problem, boundFor(problem), rows)
                             : problem;
    return runtimeOf(context)
        .generateRequest(made, options.schedule, context.target().maxCluster)
        .program.scratchBytes(problem, rows);
  });
}

void BoundCall::run(const Context& context, Framework& framework, int gpu, const Plan* plan, bool isForeign) {
  options.stream = framework.stream(gpu);
  // The framework's allocator is quicker than the driver's, and knows about graph capture.
  nb::object scratch;
  const auto allocate = [&](std::size_t bytes) {
    const nb::gil_scoped_acquire gil;
    CachedShape extents;
    scratch = framework.allocate(gpu, {static_cast<std::int64_t>(bytes)}, framework.byte, extents);
    return Scratch(static_cast<std::byte*>(Framework::of(scratch)->read(scratch).view.data()), bytes);
  };
  options.allocateScratch = std::ref(allocate);
  withoutGil([&] {
    if (plan == nullptr) {
      variant_->operation(context, arguments, options);
    } else {
      const std::size_t bytes = plan->scratchBytes(*arguments.front().tensor());
      plan->run(arguments, options.stream, bytes > 0 ? allocate(bytes) : Scratch());
    }
    if (isForeign) context.synchronize(options.stream);
  });
  options.allocateScratch = nullptr;
}

}  // namespace xorlane::python
