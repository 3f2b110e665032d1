// Times what a call costs the host on an NVIDIA GPU, beside a bare cuLaunchKernel of the same kernel. Prints
// lines of "case;contender;microseconds", which `python -m bench` reads. `launch_bench memory` instead makes
// a million calls over a thousand shapes, and prints the memory in use along the way.
#include <fmt/format.h>
#include <malloc.h>
#include <xorlane/xorlane.h>

#include <algorithm>
#include <chrono>
#include <string_view>

#include "codegen/device/platform/arguments.cuh"
#include "jit/backends/backend.h"
#include "jit/backends/cuda/cuda_api.h"

namespace {

using namespace xorlane;
using gpu::Function;
using gpu::Handle;
using gpu::cuda::api;

constexpr int kRounds = 400;
constexpr int kBatch = 200;  // A longer batch would fill the driver's queue, and so time the GPU.

/// The median over batches, in microseconds. The contenders take turns, so that a drift hits all alike.
template <class... Calls>
auto timeEach(const Context& gpu, Stream stream, Calls... calls) {
  std::array<std::array<double, kRounds>, sizeof...(calls)> times{};
  for (int round = 0; round < kRounds; ++round) {
    auto time = [&, next = times.begin()](auto call) mutable {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < kBatch; ++i) call();
      (*next++)[round] =
          std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() /
          kBatch;
      gpu.synchronize(stream);
    };
    (time(calls), ...);
  }
  std::array<double, sizeof...(calls)> medians{};
  std::ranges::transform(times, medians.begin(),
                         [](auto& all) { return std::ranges::sort(all), all[kRounds / 2]; });
  return medians;
}

template <class OneLine>
void compare(const Context& gpu, Stream stream, const std::string& name, const Plan& plan,
             const Operands& operands, int threads, OneLine oneLine) {
  Handle library = nullptr;
  Handle kernel = nullptr;
  const std::string binary = makeNvrtc(gpu.target())->compile({.source = plan.source()});
  api().loadLibrary(&library, binary.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  api().getKernel(&kernel, library, ("xorlane_" + name).c_str());
  // Both operations' specs begin with these operands, and neither has more words than there are here.
  xl::Launch<float, kMaxOperands, 1, 1> arguments{{.rows = 1}};
  arguments.operands[0] = const_cast<void*>(operands.input.data());
  if (operands.output) arguments.operands[1] = operands.output->data();
  if (operands.indices) arguments.operands[2] = operands.indices->data();
  void* parameter = &arguments;

  const auto [bare, planned, called] = timeEach(
      gpu, stream,
      [&] { api().launch(kernel, 1, 1, 1, threads, 1, 1, 16 << 10, stream, &parameter, nullptr); },
      [&] { plan(operands, stream); }, oneLine);
  fmt::print("{0};cuLaunchKernel;{1}\n{0};xorlane, Plan;{2}\n{0};xorlane;{3}\n", name, bare, planned, called);
}

void timeLaunches(const Context& gpu, Stream stream) {
  const DeviceBuffer x(gpu, DType::f32, {1, 128});
  const DeviceBuffer y(gpu, DType::f32, {1, 128});
  const DeviceBuffer values(gpu, DType::f32, {1, 2});
  const DeviceBuffer indices(gpu, DType::i32, {1, 2});
  compare(gpu, stream, "softmax", planSoftmax(gpu, x, y), {x, y}, 256,
          [&] { softmax(gpu, x, y, {.stream = stream}); });
  compare(gpu, stream, "topK", planTopK(gpu, x, values, indices), {x, values, indices}, 128,
          [&] { topK(gpu, x, values, indices, {.stream = stream}); });
}

void watchMemory(const Context& gpu, Stream stream) {
  constexpr int kShapes = 1000;
  const DeviceBuffer x(gpu, DType::f32, {1 << 22});
  const DeviceBuffer sums(gpu, DType::f32, {8});
  for (int call = 1; call <= 1000 * kShapes; ++call) {
    const std::int64_t shape = call % kShapes;
    const std::int64_t rows = 1 + shape % 4;  // The longest of these are split, and borrow scratch.
    reduce(gpu, Reduction::sum, {x.data(), DType::f32, {rows, 1 + shape * shape}},
           {sums.data(), DType::f32, {rows}}, {.stream = stream});
    if (call != 10 * kShapes && call % (500 * kShapes) != 0) continue;
    gpu.synchronize(stream);
    std::size_t free = 0;
    std::size_t total = 0;
    Function<std::size_t*, std::size_t*>(api().library, "cuMemGetInfo_v2")(&free, &total);
    const struct mallinfo2 heap = mallinfo2();
    const CacheStats stats = gpu.cacheStats();
    fmt::print("after {:7} calls: heap {} KiB, device {} KiB, {} kernels\n", call,
               (heap.uordblks + heap.hblkhd) >> 10, (total - free) >> 10, stats.compiles + stats.diskHits);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const Context gpu({.vendor = Vendor::nvidia});
  Handle context = nullptr;
  Handle stream = nullptr;
  api().retainPrimaryContext(&context, 0);
  api().pushContext(context);
  Function<Handle*, unsigned>(api().library, "cuStreamCreate")(&stream, 1);
  if (argc > 1 && std::string_view(argv[1]) == "memory") {
    watchMemory(gpu, stream);
  } else {
    timeLaunches(gpu, stream);
  }
}
