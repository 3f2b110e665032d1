// What the `xorlane` command needs besides the library's public face.
#include <nanobind/stl/filesystem.h>

#include <chrono>
#include <deque>

#include "bound_call.h"
#include "codegen/definition.h"
#include "jit/backends/backend.h"
#include "jit/cache/disk_cache.h"
#include "xorlane/custom_kernel.h"
#include "xorlane/device_buffer.h"
#include "xorlane/reduce.h"

namespace xorlane::python {
namespace {

constexpr const char* kTimingCode = R"(
struct alignas(16) Line { unsigned words[4]; };
extern "C" __global__ void move(const Line* from, Line* to, long long count, int writes) {
  Line held[4] = {};
  const long long first = blockIdx.x * 1024LL + threadIdx.x;
  for (int i = 0; i < 4; ++i) if (first + i * 256 < count) held[i] = from[first + i * 256];
  unsigned seen = 0;
  for (int i = 0; i < 4; ++i) {
    if (writes && first + i * 256 < count) to[first + i * 256] = held[i];
    seen ^= held[i].words[0] ^ held[i].words[1] ^ held[i].words[2] ^ held[i].words[3];
  }
  if (!writes && seen == 0x9e3779b9u) to[0] = held[0];  // Keeps the loads alive.
}
// Noise that is finite in every float type: one bit of each exponent is clear.
extern "C" __global__ void fill(unsigned* words, long long count) {
  const long long i = blockIdx.x * 256LL + threadIdx.x;
  unsigned long long bits = (i + 1) * 0x9e3779b97f4a7c15ull;
  if (i < count) words[i] = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9ull >> 32 & 0xbfffbfffu;
})";

/// Doubles the number of calls until they take long enough to time.
double microsecondsOf(const Context& context, const std::function<void(std::size_t)>& call) {
  call(0);
  for (std::size_t calls = 1;; calls *= 2) {
    context.synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t i = 0; i < calls; ++i) call(i);
    context.synchronize();
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    if (time > std::chrono::milliseconds(50)) return time.count() / static_cast<double>(calls);
  }
}

/// The Plan's time and the floor's. Calls go round several inputs, so that the L2 cache does not hold them.
std::pair<double, double> timePlan(const Context& context, const BoundCall& call) {
  const Plan plan = call.plan(context);
  const ConstTensorView& input = *call.arguments.front().tensor();
  const std::int64_t lines = std::max<std::int64_t>((input.size() * sizeOf(input.dtype()) + 15) / 16, 1);
  const std::int64_t sets = std::clamp<std::int64_t>((25 << 20) / lines, 2, 32);
  const DeviceBuffer inputs(context, DType::u32, {sets, 4 * lines});
  const DeviceBuffer copies(context, DType::u32, {sets, 4 * lines});
  CustomKernel<void*, std::int64_t>(context, {.name = "fill", .code = kTimingCode})(
      (inputs.size() + 255) / 256, nullptr, inputs.data(), inputs.size());
  const auto setOf = [&](const DeviceBuffer& buffer, std::size_t i) {
    return buffer.as<char>() + i % sets * 16 * lines;
  };

  // The input and a result of its size move on with each call. Any other result stays in one buffer.
  TensorView from(nullptr, input.dtype(), input.shape());
  TensorView to = from;
  std::deque<DeviceBuffer> results;
  std::vector<Argument> arguments{{call.arguments.front().name(), from}};
  bool writes = false;
  for (const Argument& argument : std::span(call.arguments).subspan(1)) {
    const ConstTensorView* like = argument.tensor();
    if (like == nullptr) continue;
    const Definition& definition = call.variant().operation.definition();
    const bool isByElement = definition.operand(definition.operandNamed(argument.name())).per == Per::element;
    writes |= isByElement;
    arguments.emplace_back(argument.name(),
                           isByElement ? to : results.emplace_back(context, like->dtype(), like->shape()));
  }
  const CustomKernel<void*, void*, std::int64_t, int> move(context, {.name = "move", .code = kTimingCode});
  return {microsecondsOf(context,
                         [&](std::size_t i) {
                           from = {setOf(inputs, i), input.dtype(), input.shape()};
                           to = {setOf(copies, i), input.dtype(), input.shape()};
                           plan.run(arguments);
                         }),
          microsecondsOf(context, [&](std::size_t i) {
            move((lines + 1023) / 1024, nullptr, setOf(inputs, i), setOf(copies, i), lines, writes ? 1 : 0);
          })};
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
  module.attr("timing_source") = kTimingCode;  // So that the benchmark has the same floor.
  module.def("time_plan", timePlan);
  module.def("default_cache_dir", [] {
    const std::filesystem::path folder = DiskCache::defaultFolder();
    return folder.empty() ? std::nullopt : std::optional(folder);
  });
  module.def("cache_objection", [] { return DiskCache(DiskCache::defaultFolder(), 0).objection(); });
  module.def("run_a_kernel", runAKernel);
  module.def("describe_gpu", [](std::string_view vendor, int ordinal) {
    const std::unique_ptr<Device> gpu = (vendor == "amd" ? makeHipDevice : makeCudaDevice)(ordinal);
    return gpu->name() + ", " + gpu->target().name + ", " + std::to_string(gpu->target().multiprocessors) +
           " multiprocessors";
  });
}

}  // namespace xorlane::python
