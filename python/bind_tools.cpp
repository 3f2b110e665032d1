// The bindings that only the `xorlane` command and the benchmark use.
#include <nanobind/stl/filesystem.h>

#include "bound_call.h"
#include "codegen/schedule/neighbours.h"
#include "jit/backends/backend.h"
#include "jit/cache/disk_cache.h"
#include "jit/json/text.h"
#include "jit/tuning/table.h"
#include "jit/tuning/timing_harness.h"
#include "schedule_caster.h"
#include "xorlane/device_buffer.h"
#include "xorlane/reduce.h"

namespace xorlane::python {
namespace {

RecordedCall record(const Context& context, const BoundCall& call) {
  const std::shared_ptr<Rehearsal> rehearsal = rehearse(context, [&](const Context& on) { call.plan(on); });
  if (rehearsal->calls.empty()) throw ArgumentError("there is nothing to time: the result is empty");
  return std::move(rehearsal->calls.front());
}

/// Compiles the one kernel that the call runs. A warm-up also compiles those that similar calls would need.
SharedExecutable kernelFor(const Context& context, const RecordedCall& recorded) {
  Runtime& runtime = runtimeOf(context);
  return runtime.prepare(recorded.problem, recorded.schedule, runtime.clusterLimit(nullptr));
}

/// The schedules that the tuner would first compare with the call's own.
std::vector<Schedule> candidatesFor(const Context& context, const BoundCall& call) {
  const RecordedCall recorded = record(context, call);
  std::vector<Schedule> schedules;
  if (!whyNotTunable(recorded.problem, recorded.schedule).empty()) return schedules;
  for (const Program& each :
       neighboursOf(kernelFor(context, recorded)->program, recorded.problem, context.target()))
    schedules.push_back(each.schedule);
  return schedules;
}

/// Returns the call's time and the memory floor, which is the time of a kernel that only moves the same
/// bytes.
std::pair<double, double> timeCall(const Context& context, const BoundCall& call) {
  const RecordedCall recorded = record(context, call);
  TimingHarness bench(context, recorded);
  return {bench.microsecondsOf(*kernelFor(context, recorded)), bench.memoryFloorMicroseconds()};
}

void runAKernel(const Context& context) {
  const std::array<float, 3> values{1, 2, 4};
  const DeviceBuffer input(context, DType::f32, {3});
  const DeviceBuffer output(context, DType::f32, {});
  input.upload(values.data());
  reduce(context, Reduction::sum, input, output);
  float sum = 0;
  output.download(&sum);
  if (sum != 7) throw DriverError("a kernel ran, but gave " + std::to_string(sum) + " for 1 + 2 + 4");
}

}  // namespace

void bindTools(nb::module_& module) {
  module.def("time_call", timeCall);
  module.def("compile_call", [](const Context& context, const BoundCall& call) {
    return kernelFor(context, record(context, call))->program.explanation;
  });
  module.def("candidates_for", candidatesFor);
  // With these two, a process compiles for a GPU that another process has opened.
  module.def("target_as_json", [](const Context& context) {
    Target target = context.target();
    target.maxCluster = runtimeOf(context).clusterLimit(nullptr);
    return targetAsJson(target);
  });
  module.def("offline_context_for",
             [](std::string_view json) { return Context::offline(targetFromJson(json)); });
  module.def("built_in_specs", [] {
    std::vector<std::string> specs;
    for (const Operation& operation : builtInOperations())
      specs.push_back(signatureAsJson(operation.definition()));
    return specs;
  });
  module.def("default_cache_dir", [] {
    const std::filesystem::path folder = DiskCache::defaultFolder();
    return folder.empty() ? std::nullopt : std::optional(folder);
  });
  module.def("cache_objection", [] { return DiskCache(DiskCache::defaultFolder(), 0).whyUnusable(); });
  module.def("run_a_kernel", runAKernel);
  module.def("describe_gpu", [](std::string_view vendor, int ordinal) {
    const std::unique_ptr<Device> gpu = (vendor == "amd" ? makeHipDevice : makeCudaDevice)(ordinal);
    return gpu->name() + ", " + gpu->target().name + ", " + std::to_string(gpu->target().multiprocessors) +
           " multiprocessors";
  });
}

}  // namespace xorlane::python
