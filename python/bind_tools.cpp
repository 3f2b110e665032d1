// The bindings that only the `xorlane` command and the benchmark use.
#include <nanobind/stl/filesystem.h>

#include "bound_call.h"
#include "jit/backends/backend.h"
#include "jit/cache/disk_cache.h"
#include "jit/json/text.h"
#include "jit/tuning/timing_harness.h"
#include "xorlane/device_buffer.h"
#include "xorlane/reduce.h"

namespace xorlane::python {
namespace {

/// Returns the call's time and the memory floor, which is the time of a kernel that only moves the same
/// bytes.
std::pair<double, double> timeCall(const Context& context, const BoundCall& call) {
  const std::shared_ptr<Rehearsal> rehearsal = rehearse(context, [&](const Context& on) { call.plan(on); });
  if (rehearsal->calls.empty()) throw ArgumentError("there is nothing to time: the result is empty");
  const RecordedCall& recorded = rehearsal->calls.front();
  Runtime& runtime = runtimeOf(context);
  TimingHarness bench(context, recorded);
  return {bench.microsecondsOf(
              *runtime.prepare(recorded.problem, recorded.schedule, runtime.clusterLimit(nullptr))),
          bench.memoryFloorMicroseconds()};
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
